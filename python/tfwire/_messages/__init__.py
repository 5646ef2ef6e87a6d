"""Messages, builders, and their binary, text and JSON forms, written once for both back ends."""

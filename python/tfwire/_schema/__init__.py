"""The schema and the wire format. Nothing here depends on a back end."""

"""What records mean. Only a format knows its own bytes and naming habits."""

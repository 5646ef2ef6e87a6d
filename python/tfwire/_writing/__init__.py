"""From steps to files."""

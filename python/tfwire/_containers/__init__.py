"""How bytes are packed: compression, framing, detection, and recovery from damage."""

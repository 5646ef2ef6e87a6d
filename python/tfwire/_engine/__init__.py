"""From sources to steps and column batches, in order, on many threads."""

"""What the tests share. Nothing here computes an expected value with tfwire."""

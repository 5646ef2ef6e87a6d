"""`python -m tfwire`."""

import sys

from tfwire._cli.program import program

if __name__ == "__main__":
    sys.exit(program())

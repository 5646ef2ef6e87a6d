"""`python -m tfwire`."""

import sys

from tfwire._cli.main import program

if __name__ == "__main__":
    sys.exit(program())

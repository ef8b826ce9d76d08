"""`python -m swarmfs`."""

import sys

from swarmfs.cli import main

if __name__ == "__main__":
    sys.exit(main())

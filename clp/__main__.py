"""`python -m clp`, the same as the `clp` command."""

import sys

from clp.cli import main

if __name__ == "__main__":
    sys.exit(main())

"""`python -m tramjax` is the `tramjax` command."""

import sys

from tramjax.cli import main

if __name__ == "__main__":
    sys.exit(main())

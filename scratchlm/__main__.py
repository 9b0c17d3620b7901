"""`python -m scratchlm` is the `scratchlm` command."""

import sys

from scratchlm.cli.main import main

if __name__ == "__main__":
    sys.exit(main())

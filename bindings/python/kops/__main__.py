"""`python -m kops` is the `kops` command."""

import sys

from kops._command import main

if __name__ == "__main__":
    sys.exit(main())

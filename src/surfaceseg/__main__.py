"""`python -m surfaceseg` is the `surfaceseg` command."""

import sys

from surfaceseg.cli import main

sys.exit(main())

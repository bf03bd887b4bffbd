"""`python -m cluster` is the `shellgames` command."""

import sys

from cluster.cli import main

sys.exit(main())

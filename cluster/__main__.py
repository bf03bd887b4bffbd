"""`python -m cluster` is the `shellgames` command."""

import sys

from cluster import CODE_ROOT

sys.path.insert(0, str(CODE_ROOT))  # ahead of the working directory, which may have an `actors`

from cluster.cli import main

sys.exit(main())

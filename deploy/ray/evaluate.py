"""`shellgames eval` for `ray submit`, which uploads a script and runs it on the head."""

import sys

from cluster.cli import main

if __name__ == "__main__":
    sys.exit(main(["eval", "--ray-address", "auto", *sys.argv[1:]]))

"""`shellgames backup`: copy a farm's data, whether or not it runs."""

import argparse
from pathlib import Path

from cluster.commands import Commands
from cluster.config import add_farm_flags, load_config


def register(commands: Commands) -> None:
    parser = commands.add_parser("backup", help="copy the data directory, also of a running farm")
    parser.add_argument("out", type=Path, metavar="NEW_DIR", help="becomes a data directory itself")
    add_farm_flags(parser)
    parser.set_defaults(run=_back_up)


def _back_up(arguments: argparse.Namespace) -> int:
    from cluster.backup import back_up

    back_up(load_config(arguments), arguments.out)
    print(f"Wrote {arguments.out}. To restore it, give it or a copy to `serve` as --data-dir.")
    return 0

"""`shellgames reload`: have a running farm read its configuration again."""

import argparse

from cluster.commands import Commands
from cluster.config import add_farm_flags, load_config
from cluster.control import ask


def register(commands: Commands) -> None:
    parser = commands.add_parser("reload", help="apply changed logins, personas, sinks and alerts")
    add_farm_flags(parser)
    parser.set_defaults(run=_reload)


def _reload(arguments: argparse.Namespace) -> int:
    waiting = ask(arguments.data_dir or load_config(arguments).data_dir, "reload")
    print("Reloaded the logins, personas, sinks and alerts.")
    if waiting:
        print(f"These have changed too, and need a restart: {', '.join(waiting)}")
    return 0

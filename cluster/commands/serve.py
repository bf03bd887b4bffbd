"""`shellgames serve`: run a farm until it is told to stop."""

import argparse

from cluster.commands import Commands
from cluster.config import add_config_flags, load_config


def register(commands: Commands) -> None:
    parser = commands.add_parser("serve", help="run the honeypot")
    add_config_flags(parser)
    parser.set_defaults(run=_serve)


def _serve(arguments: argparse.Namespace) -> int:
    from cluster.ray_runtime import prepare_environment

    config = load_config(arguments)
    prepare_environment(embedded=config.ray.address is None)
    from cluster.farm import serve

    serve(config, lambda: load_config(arguments))
    return 0

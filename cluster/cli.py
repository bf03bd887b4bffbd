"""The `shellgames` command."""

import argparse
import importlib
import logging
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence

from cluster import commands
from shellgames.errors import OperatorError

OWN_PACKAGES = ("shellgames", "actors", "ssh_gateway", "evaluation", "cluster")


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    arguments = build_parser(argv[0] if argv else None).parse_args(argv)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%F %T")
    for package in OWN_PACKAGES:
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        return int(arguments.run(arguments))
    except OperatorError as error:
        print(f"shellgames: {error}", file=sys.stderr)
        return error.status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # as with `| head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE


def build_parser(command: str | None = None) -> argparse.ArgumentParser:
    """Given a command's name, load no other: importing them all takes longer than most run."""
    parser = argparse.ArgumentParser(prog="shellgames", description="An SSH honeypot.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    names = [
        module.name for module in pkgutil.iter_modules(commands.__path__) if module.name[0] != "_"
    ]
    for name in [command] if command in names else names:
        importlib.import_module(f"{commands.__name__}.{name}").register(subparsers)
    return parser


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib import metadata

        print(f"shellgames {metadata.version('shellgames')}")
        parser.exit()

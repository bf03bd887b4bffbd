"""`shellgames index`: bring the index up to date, as every reading command does first."""

import argparse

from cluster.commands import Commands, _reading


def register(commands: Commands) -> None:
    parser = commands.add_parser("index", help="bring the index of the logs up to date")
    _reading.add_data_dirs(parser)
    parser.set_defaults(run=_update)


def _update(arguments: argparse.Namespace) -> int:
    with _reading.indexed(arguments) as index:
        count, events = index.one("SELECT count(*), coalesce(sum(event_count), 0) FROM connections")
    print(f"The index has {events:,} events of {count:,} connections.")
    return 0

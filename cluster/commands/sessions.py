"""`shellgames sessions`: list who came."""

import argparse
import json
import sys

from cluster.commands import Commands, _reading
from shellgames.analysis.plain_text import connection_row, table

ROWS = 50


def register(commands: Commands) -> None:
    parser = commands.add_parser("sessions", help="list the sessions that were caught")
    _reading.add_data_dirs(parser)
    _reading.add_selection(parser)
    _reading.add_geography(parser)
    _reading.add_limit(parser, ROWS)
    parser.add_argument(
        "--order",
        choices=("importance", "time"),
        help="default: importance in a table, time with --json",
    )
    parser.set_defaults(run=_list)


def _list(arguments: argparse.Namespace) -> int:
    selection, geography = _reading.selection_of(arguments), _reading.geography_of(arguments)
    ranked = arguments.order == "importance" or not (arguments.order or arguments.json)
    limit = arguments.limit or (ROWS if ranked and not arguments.json else None)
    with _reading.indexed(arguments) as index:
        chosen = selection.apply(index, by_importance=ranked, limit=limit)
        if arguments.json:
            for each in chosen:
                print(json.dumps(each.as_json() | geography.of(each.source)._asdict()))
        elif rows := [connection_row(each, geography) for each in chosen]:
            sys.stdout.writelines(f"{line}\n" for line in table(rows))
            if len(rows) == limit and (more := selection.count(index) - limit):
                print(f"{more:,} more; --limit N shows them.", file=sys.stderr)
        else:
            hint = "" if arguments.all else "; --all adds the connections that never logged in"
            print(f"No session matches{hint}.", file=sys.stderr)
    return 0

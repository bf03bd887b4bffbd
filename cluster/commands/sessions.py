"""`shellgames sessions`: list who came."""

import argparse
import json
import sys

from cluster import reading_flags
from cluster.commands import Commands
from shellgames.analysis.plain_text import session_table


def register(commands: Commands) -> None:
    parser = commands.add_parser("sessions", help="list the sessions that were caught")
    reading_flags.add_data_dirs(parser)
    reading_flags.add_selection(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    parser.set_defaults(run=_list)


def _list(arguments: argparse.Namespace) -> int:
    with reading_flags.reading(arguments) as logs:
        sessions = reading_flags.selection_of(arguments).apply(logs)
        if arguments.json:
            sys.stdout.writelines(f"{json.dumps(each.as_json())}\n" for each in sessions)
        elif sessions:
            sys.stdout.writelines(f"{line}\n" for line in session_table(sessions))
        else:
            hint = "" if arguments.all else "; --all adds the connections that never logged in"
            print(f"No session matches{hint}.", file=sys.stderr)
    return 0

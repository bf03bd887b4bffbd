"""`shellgames files`: list what was captured."""

import argparse
import json
import sys
from pathlib import Path

from cluster.commands import Commands, _reading
from shellgames.analysis.inert import clipped
from shellgames.analysis.plain_text import table
from shellgames.analysis.times import clock_time

ROWS = 50
PATH_CHARACTERS = 40


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "files", help="list the files that were captured, the newest first"
    )
    _reading.add_data_dirs(parser)
    _reading.add_selection(parser)
    _reading.add_limit(parser, ROWS)
    parser.add_argument(
        "--yara", action="append", type=Path, metavar="PATH", help="rules: a file, or a folder"
    )
    parser.set_defaults(run=_list)


def _list(arguments: argparse.Namespace) -> int:
    from shellgames.analysis.files import captured_files

    selection, settings = _reading.selection_of(arguments), _reading.settings_of(arguments)
    limit = arguments.limit or (None if arguments.json else ROWS)
    with _reading.indexed(arguments) as index:
        found = captured_files(index, selection, settings.yara, limit)
        if arguments.json:
            sys.stdout.writelines(f"{json.dumps(each.as_json())}\n" for each in found)
            return 0
        rows = [
            {
                "SHA-256": each.shasum,
                "FIRST SEEN (UTC)": clock_time(each.first_seen),
                "SIZE": "not kept" if each.size is None else str(each.size),
                "TYPE": clipped(each.type or "", PATH_CHARACTERS),
                "ARCHITECTURE": each.architecture or "",
                "SESSIONS": str(each.connections),
                "FIRST SESSION": each.sessions[0],
                "YARA": ",".join(each.yara),
                "PATH": clipped(each.path, PATH_CHARACTERS),
                "SSDEEP": each.ssdeep or "",
            }
            for each in found
        ]
    sys.stdout.writelines(f"{line}\n" for line in (table(rows) if rows else ()))
    if len(rows) in (0, limit):
        print("--limit N may show more." if rows else "No file was captured.", file=sys.stderr)
    return 0

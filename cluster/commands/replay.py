"""`shellgames replay`: play a session's terminal recordings."""

import argparse
import shutil
import sys

from cluster import reading_flags
from cluster.commands import Commands
from shellgames.settings import OperatorError


def register(commands: Commands) -> None:
    parser = commands.add_parser("replay", help="play a session's terminal recording")
    flag = parser.add_argument
    flag("id", metavar="ID", help="a connection's or a view's id, or the start of one")
    reading_flags.add_data_dirs(parser)
    flag("--speed", type=float, default=1, metavar="FACTOR", help="default: 1")
    flag("--max-pause", type=float, default=2, metavar="SECONDS", help="default: 2")
    parser.set_defaults(run=_replay)


def _replay(arguments: argparse.Namespace) -> int:
    from shellgames.analysis import playback
    from ssh_gateway.records.recordings import recordings_of

    if not (arguments.speed > 0 and arguments.max_pause >= 0):
        raise OperatorError("--speed must be above 0, and --max-pause at least 0")
    pace = playback.Pace(arguments.speed, arguments.max_pause)
    with reading_flags.reading(arguments) as logs:
        paths = recordings_of(logs.named(arguments.id), logs.data_dirs)
        if not paths:
            raise OperatorError(
                "that session had no terminal, or its recording made room for newer ones; "
                "`shellgames show` prints its transcript"
            )
        for path in paths:
            if sys.stdout.isatty():
                columns, rows = shutil.get_terminal_size()
                playback.play(path, sys.stdout, (columns, rows), pace)
            else:
                playback.print_text(path, sys.stdout)
    return 0

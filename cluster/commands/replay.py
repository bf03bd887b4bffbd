"""`shellgames replay`: play a session's terminal recordings."""

import argparse
import contextlib
import functools
import shutil
import sys
from pathlib import Path

from cluster.commands import Commands, _reading
from shellgames.analysis.following import Follower
from shellgames.errors import OperatorError
from shellgames.events import Closed


def register(commands: Commands) -> None:
    parser = commands.add_parser("replay", help="play a session's terminal recording")
    flag = parser.add_argument
    flag("id", metavar="ID", help="a connection's or a view's id, or the start of one")
    _reading.add_data_dirs(parser)
    flag("--speed", type=float, default=1, metavar="FACTOR", help="default: 1")
    flag("--max-pause", type=float, default=2, metavar="SECONDS", help="default: 2")
    flag("-f", "--follow", action="store_true", help="catch up, and watch until the visitor leaves")
    parser.set_defaults(run=_replay)


def _replay(arguments: argparse.Namespace) -> int:
    from shellgames.analysis import playback
    from ssh_gateway.records.recordings import recordings_of

    if not (arguments.speed > 0 and arguments.max_pause >= 0):
        raise OperatorError("--speed must be above 0, and --max-pause at least 0")
    pace = playback.Pace(arguments.speed, arguments.max_pause)
    with contextlib.ExitStack() as stack:
        # These start before the index is read, so that they cannot miss a connection's end.
        data_dirs = _reading.settings_of(arguments).data_dirs
        endings = [
            Follower(each, lambda entry: entry.kind is Closed)
            for each in data_dirs
            if arguments.follow and each.is_dir()
        ]
        for follower in endings:
            stack.callback(follower.close)
        with _reading.indexed(arguments) as index:
            connections = index.named(arguments.id)
        live = {each.id for each in connections if arguments.follow and not each.closed}
        paths = recordings_of(live or {each.id for each in connections}, index.data_dirs)
        if not paths:
            raise OperatorError(
                "that session had no terminal, or its recording made room for newer ones; "
                "`shellgames show` prints its transcript"
            )

        def is_live(path: Path) -> bool:
            live.difference_update(
                entry.record["session"] for each in endings for entry, _ in each.news()
            )
            return path.stem.rpartition("-")[0] in live

        pace = playback.Pace(pace.speed, 0) if live else pace
        for path in paths[-1:] if live else paths:
            frames = playback.read_frames(path, functools.partial(is_live, path))
            if sys.stdout.isatty():
                columns, rows = shutil.get_terminal_size()
                playback.play(frames, sys.stdout, (columns, rows), pace)
            else:
                playback.print_text(frames, sys.stdout)
    return 0

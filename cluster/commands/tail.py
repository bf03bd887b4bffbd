"""`shellgames tail`: print events as they happen."""

import argparse
import contextlib
import heapq
import json
import sys
import time
from collections.abc import Iterable
from pathlib import Path

from cluster.commands import Commands, _reading
from shellgames.addresses import is_within
from shellgames.analysis.entries import Entry
from shellgames.analysis.following import Follower, Line
from shellgames.analysis.logs import Logs
from shellgames.analysis.plain_text import event_line
from shellgames.errors import OperatorError
from shellgames.events import ids_matching

POLL_S = 0.2


def register(commands: Commands) -> None:
    parser = commands.add_parser("tail", help="print events as they happen")
    _reading.add_data_dirs(parser)
    _reading.add_sources(parser)
    flag = parser.add_argument
    flag("--event", action="append", metavar="ID", help="only these, such as 'cowrie.login.*'")
    flag("-n", "--lines", type=int, default=10, metavar="N", help="earlier events (default: 10)")
    flag("--no-follow", action="store_true", help="stop after the earlier events")
    flag("--json", action="store_true", help="print each whole event as JSON")
    parser.set_defaults(run=_tail)


def _tail(arguments: argparse.Namespace) -> int:
    if arguments.lines < 0:
        raise OperatorError("--lines must be at least 0")
    data_dirs, ignored, *_ = _reading.settings_of(arguments)
    sources = _reading.networks_of(arguments.source)
    try:
        ids = ids_matching(arguments.event or ())
    except ValueError as error:
        raise OperatorError(f"--event: {error}") from None

    def wanted(entry: Entry) -> bool:
        source = entry.record["src_ip"]
        is_chosen = (not sources or is_within(source, sources)) and not is_within(source, ignored)
        return is_chosen and (not ids or entry.record["eventid"] in ids)

    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with contextlib.ExitStack() as stack:
        followers = []
        for directory in dict.fromkeys(Logs(each).directory.resolve() for each in data_dirs):
            followers.append(follower := Follower(directory, wanted))
            stack.callback(_finish, directory, follower)
        earlier = [*_merged(follower.last(arguments.lines) for follower in followers)]
        _print(earlier[-arguments.lines :], as_json=arguments.json)
        while not arguments.no_follow:
            time.sleep(POLL_S)
            _print(_merged(follower.news() for follower in followers), as_json=arguments.json)
    return 0


def _finish(directory: Path, follower: Follower) -> None:
    follower.close()
    if follower.damaged:
        problem = f"skipped lines that are no events: {follower.damaged}"
        print(f"shellgames: {directory}: {problem}", file=sys.stderr)


def _merged(streams: Iterable[Iterable[Line]]) -> Iterable[Line]:
    return heapq.merge(*streams, key=lambda line: line[0].time)


def _print(lines: Iterable[Line], *, as_json: bool) -> None:
    for entry, raw in lines:
        print(json.dumps(json.loads(raw)) if as_json else event_line(entry), flush=True)

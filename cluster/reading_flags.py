"""The flags that the commands which read a data directory share."""

import argparse
import contextlib
import math
import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from cluster.config import DEFAULT_DATA_DIR, load_config
from shellgames.addresses import Network, parse_network
from shellgames.analysis.entries import parse_time
from shellgames.analysis.logs import Logs, Period
from shellgames.analysis.selection import MARKS, Selection
from shellgames.settings import OperatorError
from ssh_gateway.records.disk import PRIVATE_FILE

_UNIT_S = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def add_data_dirs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data-dir",
        dest="data_dirs",
        action="append",
        type=Path,
        metavar="DIR",
        help=f"may be repeated (default: ./{DEFAULT_DATA_DIR})",
    )


def add_period(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--since", metavar="TIME", help="such as 2025-03-01T12:00 (UTC), 90m or 7d")
    parser.add_argument("--until", metavar="TIME", help="the same; this moment is left out")


def add_sources(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--source", action="append", metavar="CIDR", help="only from these")


def add_selection(parser: argparse.ArgumentParser) -> None:
    add_period(parser)
    add_sources(parser)
    flag = parser.add_argument
    flag("--decoy", action="append", metavar="CIDR", help="only to these")
    flag("--user", metavar="NAME", help="only logins as this account")
    flag("--command", metavar="TEXT", help="only if a line that was entered holds this")
    flag("--with", dest="marks", action="append", choices=MARKS, help="only with this mark")
    flag("--all", action="store_true", help="also the connections that never logged in")


def add_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: standard output")


@contextlib.contextmanager
def reading(arguments: argparse.Namespace) -> Iterator[Logs]:
    """Give the logs, and afterwards say what in them could not be read."""
    logs = Logs(arguments.data_dirs or [load_config(argparse.Namespace()).data_dir])
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        yield logs
    finally:
        for path, count in logs.damaged.items():
            print(f"shellgames: {path}: skipped lines that are no events: {count}", file=sys.stderr)


@contextlib.contextmanager
def writing(path: Path | None, logs: Logs) -> Iterator[TextIO]:
    """A new file is private, since it holds passwords and addresses."""
    if path is None:
        yield sys.stdout
        return
    if path.match("events*.jsonl") and path.resolve().parent in map(Path.resolve, logs.data_dirs):
        raise OperatorError(f"{path} would be an event log; choose another --out")
    try:
        with open(path, "w", encoding="utf-8", newline="", opener=_privately) as file:
            yield file
    except OSError as error:
        raise OperatorError(f"cannot write {path}: {error.strerror}; check --out") from None


def period_of(arguments: argparse.Namespace) -> Period:
    since = _moment("--since", arguments.since) if arguments.since else 0
    until = _moment("--until", arguments.until) if arguments.until else math.inf
    if since >= until:
        raise OperatorError("--since is not before --until; swap them")
    return Period(since, until)


def selection_of(arguments: argparse.Namespace) -> Selection:
    return Selection(
        period_of(arguments),
        networks_of(arguments.source),
        networks_of(arguments.decoy),
        arguments.user,
        arguments.command,
        arguments.marks or (),
        arguments.all,
    )


def networks_of(texts: list[str] | None) -> list[Network]:
    try:
        return [parse_network(text) for text in texts or ()]
    except ValueError as error:
        raise OperatorError(str(error)) from None


def _moment(flag: str, text: str) -> float:
    if age := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", text.strip().lower()):
        return time.time() - float(age[1]) * _UNIT_S[age[2]]
    try:
        return parse_time(text.strip().upper())
    except ValueError:
        raise OperatorError(
            f"{flag}: {text!r} is no time; write it as 2025-03-01, 2025-03-01T12:00, 90m or 7d"
        ) from None


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, PRIVATE_FILE)

"""The flags that the commands which read a data directory share."""

import argparse
import contextlib
import gc
import math
import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

from cluster import DEFAULT_DATA_DIR, ENVIRONMENT_PREFIX
from cluster.commands import above_zero
from shellgames.addresses import Network, parse_network
from shellgames.analysis.connections import MARKS
from shellgames.analysis.geography import Geography
from shellgames.analysis.logs import PATTERNS, Period
from shellgames.analysis.times import parse_time
from shellgames.errors import OperatorError
from ssh_gateway.records.disk import PRIVATE_FILE

if TYPE_CHECKING:  # these load DuckDB, which `serve` and the like should not wait for
    from shellgames.analysis.index.reading import Index
    from shellgames.analysis.selection import Selection

_UNIT_S = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def add_data_dirs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data-dir",
        dest="data_dirs",
        action="append",
        type=Path,
        metavar="DIR",
        help=f"ours or Cowrie's; may be repeated (default: ./{DEFAULT_DATA_DIR})",
    )
    flag = parser.add_argument
    flag("--config", type=Path, metavar="FILE", help="the farm's, for `data_dir` and [analysis]")
    flag("--ignore", action="append", metavar="CIDR", help="leave out these, your own scanners")


def add_geography(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--geoip",
        action="append",
        type=Path,
        metavar="FILE",
        help="a .mmdb of countries or networks",
    )


def add_limit(parser: argparse.ArgumentParser, rows: int) -> None:
    parser.add_argument(
        "--limit", type=above_zero, metavar="N", help=f"default: {rows} in a table, all with --json"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")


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
    flag("--technique", action="append", metavar="ID", help="only with this one, such as T1053")
    flag("--campaign", metavar="ID", help="only those of this campaign")
    flag("--all", action="store_true", help="also the connections that never logged in")


def add_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: standard output")


class Reading(NamedTuple):
    """The configuration's `data_dir` and `[analysis]`, with what the flags add."""

    data_dirs: list[Path]
    ignore: list[Network]
    geoip: list[Path]
    yara: list[Path]


def settings_of(arguments: argparse.Namespace) -> Reading:
    data_dir, configured = _configured(arguments.config)
    ignore, geoip, yara = (
        [*configured.get(name, ()), *(getattr(arguments, name, None) or ())]
        for name in ("ignore", "geoip", "yara")
    )
    return Reading(arguments.data_dirs or [data_dir], networks_of(ignore), geoip, yara)


def _configured(path: Path | None) -> tuple[Path, dict[str, list[Any]]]:
    variables = {name.upper(): value for name, value in os.environ.items()}
    if not path and not any(name.startswith(f"{ENVIRONMENT_PREFIX}ANALYSIS") for name in variables):
        data_dir = variables.get(f"{ENVIRONMENT_PREFIX}DATA_DIR") or DEFAULT_DATA_DIR
        return Path(data_dir).expanduser(), {}
    from cluster.config import load_config  # its import takes as long as a whole query

    config = load_config(argparse.Namespace(config=path))
    return config.data_dir, dict(config.analysis)


def geography_of(arguments: argparse.Namespace) -> Geography:
    return Geography(settings_of(arguments).geoip)


@contextlib.contextmanager
def indexed(arguments: argparse.Namespace) -> Iterator["Index"]:
    """Give the index, and afterwards say what in the logs could not be read."""
    from shellgames.analysis.index.reading import open_index

    settings = settings_of(arguments)
    gc.set_threshold(100_000)  # indexing makes millions of objects, and no cycles
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with open_index(settings.data_dirs, settings.ignore) as index:
        try:
            yield index
        finally:
            for logs in index.logs:
                for path, problem in logs.problems.items():
                    print(f"shellgames: {path}: {problem}", file=sys.stderr)


def check_out(path: Path, index: "Index") -> None:
    is_beside = path.resolve().parent in map(Path.resolve, index.data_dirs)
    if is_beside and any(map(path.match, PATTERNS)):
        raise OperatorError(f"{path} would be an event log; choose another --out")


@contextlib.contextmanager
def writing(path: Path | None, index: "Index") -> Iterator[TextIO]:
    """A new file is private, since it holds passwords and addresses."""
    if path is None:
        yield sys.stdout
        return
    check_out(path, index)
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


def selection_of(arguments: argparse.Namespace) -> "Selection":
    from shellgames.analysis.selection import Selection

    return Selection(
        period_of(arguments),
        networks_of(arguments.source),
        networks_of(arguments.decoy),
        arguments.user,
        arguments.command,
        arguments.marks or (),
        [each.strip().upper() for each in arguments.technique or ()],
        arguments.campaign and arguments.campaign.strip().lower(),
        arguments.all,
    )


def networks_of(texts: Sequence[str] | None) -> list[Network]:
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

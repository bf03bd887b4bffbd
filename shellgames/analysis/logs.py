"""The event logs of one or several data directories, read as one."""

import codecs
import heapq
import math
import operator
import os
import re
from collections.abc import Callable, Iterable, Iterator
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple, TypeAlias

from shellgames.analysis.entries import Entry, parse_entry
from shellgames.log_format import LOG_NAME, log_files
from shellgames.posix.controls import visible
from shellgames.settings import OperatorError

# Says cheaply whether a line is worth parsing. It may pass too many.
Sieve: TypeAlias = Callable[[bytes], bool]

_SESSION = re.compile(rb'"session": ?"([^"]*)"')


class Period(NamedTuple):
    since: float = 0
    until: float = math.inf

    def meets(self, start: float, end: float) -> bool:
        return self.since <= end and start < self.until


class Logs:
    def __init__(self, data_dirs: Iterable[Path]) -> None:
        self.data_dirs = [*{each.resolve(): each for each in data_dirs}.values()]
        self.damaged: dict[Path, int] = {}  # how many lines of each file were no events
        for directory in self.data_dirs:
            if not os.access(directory, os.R_OK | os.X_OK) or not os.path.isdir(directory):
                raise OperatorError(
                    f"{directory} is no directory that you may read; "
                    "give --data-dir the farm's, as the farm's user"
                )
            if not (log_files(directory) or (directory / "lock").exists()):
                raise OperatorError(f"{directory} has no {LOG_NAME}; give --data-dir the farm's")

    def entries(self, sieve: Sieve | None = None) -> Iterator[Entry]:
        """Yield the events, the oldest first."""
        streams = [self._entries_in(directory, sieve) for directory in self.data_dirs]
        return heapq.merge(*streams, key=operator.attrgetter("time"))

    def during(self, period: Period) -> Iterator[Entry]:
        return (entry for entry in self.entries() if period.since <= entry.time < period.until)

    def of_sessions(self, ids: Iterable[str]) -> Iterator[Entry]:
        wanted = {each.encode() for each in ids}
        return self.entries(lambda line: not wanted.isdisjoint(_SESSION.findall(line)))

    def named(self, prefix: str) -> set[str]:
        """Return the one session whose id starts so, or the sessions of the one such stay."""
        prefix = prefix.strip().lower()
        needle = os.fsencode(f'"{prefix}')
        sessions: dict[str, set[str]] = {}  # by the id that leads to them
        for _, _, record in self.entries(lambda line: needle in line):
            for name in record["session"], record["stay"]:
                if name and name.startswith(prefix):
                    sessions.setdefault(name, set()).add(record["session"])
        if not sessions:
            raise OperatorError(
                f"no session has the id {prefix!r}; `shellgames sessions` lists them"
            )
        if len(sessions) > 1 and prefix not in sessions:
            names = " or ".join(map(visible, sorted(sessions)[:2]))
            raise OperatorError(f"{prefix!r} could be {names}; give more of the id")
        return sessions[min(sessions, key=len)]

    def _entries_in(self, directory: Path, sieve: Sieve | None) -> Iterator[Entry]:
        for path, file in _opened_in_order(directory):
            damaged = 0
            if file.peek().startswith(codecs.BOM_UTF8):
                file.read(len(codecs.BOM_UTF8))
            for line in filter(sieve, file):
                try:
                    yield parse_entry(line)
                except ValueError:
                    # Without its newline it is being written, or was torn by a power cut.
                    damaged += line.endswith(b"\n") and not line.isspace()
            if damaged > self.damaged.get(path, 0):
                self.damaged[path] = damaged


def open_log(path: Path) -> BufferedReader | None:
    """Return None for a file that rotation has taken away."""
    try:
        return path.open("rb")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise OperatorError(
            f"cannot read {path}: {error.strerror}; run as the farm's user"
        ) from None


def _opened_in_order(directory: Path) -> Iterator[tuple[Path, BufferedReader]]:
    """Open the current log first, so that a rotation meanwhile neither hides nor repeats it."""
    current = open_log(directory / LOG_NAME)
    try:
        for path in log_files(directory):
            if path.name != LOG_NAME and (file := open_log(path)):
                with file:
                    if current and os.path.sameopenfile(file.fileno(), current.fileno()):
                        break
                    yield path, file
        if current:
            yield directory / LOG_NAME, current
    finally:
        if current:
            current.close()

"""The event logs in a directory: ours and Cowrie's, current, rotated or gzipped."""

import codecs
import contextlib
import gzip
import hashlib
import itertools
import math
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from shellgames.errors import OperatorError
from shellgames.log_format import LOG_NAME

PATTERNS = ("events*.jsonl*", "cowrie*.json*")
LINE_BYTES = 1 << 20  # a longer line is no event
HEAD_LINES = 1000
# From its log to its files: in our data directory, in Cowrie's own tree, and in T-Pot's.
CAPTURES = ("captures", "../../lib/cowrie/downloads", "../downloads")
UNREADABLE = (OSError, EOFError, zlib.error)
_TIMESTAMP = re.compile(rb'"timestamp": ?"([^"]*)"')


class Period(NamedTuple):
    since: float = 0
    until: float = math.inf


class LogFile(NamedTuple):
    path: Path
    id: str  # a digest of its first line, which outlasts renaming and compression
    stamp: str  # changes whenever its content may have
    began: bytes  # its first `timestamp`, since a copy's own time says nothing


class Logs:
    """`place` is a directory, or one file. `problems` says by path what could not be read."""

    def __init__(self, place: Path) -> None:
        self.is_one_file = place.is_file()
        self.directory = place.parent if self.is_one_file else place
        self.problems: dict[Path, str] = {}
        self._place = place
        if not (self.directory.is_dir() and os.access(self.directory, os.R_OK | os.X_OK)):
            raise OperatorError(
                f"{place} is no directory that you may read; "
                "give --data-dir the farm's, as the farm's user"
            )
        if not (self.paths() or (place / "lock").exists()):
            raise OperatorError(
                f"{place} has no {LOG_NAME} or cowrie.json; give --data-dir the folder of the log"
            )

    def paths(self) -> list[Path]:
        if self.is_one_file:
            return [self._place]
        found = {path for pattern in PATTERNS for path in self.directory.glob(pattern)}
        return sorted(path for path in found if path.is_file())

    def files(self) -> list[LogFile]:
        """Return each log that has a whole line, once, the one that was written first first."""
        while True:
            paths, files = self.paths(), dict[str, LogFile]()
            for path in paths:
                with self.reading(path) as file:
                    if file and (first := _first_line(file)):
                        status = path.stat()
                        name = hashlib.sha256(first).hexdigest()[:16]
                        stamp = f"{status.st_mtime_ns:020} {status.st_size}"
                        began = b"".join(_TIMESTAMP.findall(first)[:1])
                        files.setdefault(name, LogFile(path, name, stamp, began))
                    elif file and _is_something_else(file):
                        self.problems[path] = "is not UTF-8 with one event a line, plain or gzipped"
            if paths == self.paths():  # or else a rotation could have hidden one
                return sorted(files.values(), key=lambda each: (each.began, each.stamp))

    @contextlib.contextmanager
    def reading(self, path: Path) -> Iterator[IO[bytes] | None]:
        """Note a failure, and go on after the block. None is a file that could not be opened."""
        with contextlib.ExitStack() as stack:
            file = None
            try:
                file = stack.enter_context(open_log(path))
            except FileNotFoundError:
                pass  # rotation has taken it
            except OSError as error:
                self.problems[path] = f"cannot be read: {error.strerror}"
            try:
                yield file
            except UNREADABLE as error:
                self.problems[path] = f"cannot be read to its end: {error}"


def open_log(path: Path) -> IO[bytes]:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # type: ignore[return-value]


def kept_copy(directory: Path, shasum: str) -> Path | None:
    """Find a captured file. The digest is from a log, and may not lead elsewhere."""
    paths = (directory / each / shasum for each in CAPTURES if re.fullmatch("[0-9a-f]{64}", shasum))
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.R_OK)), None)


def is_same(file: IO[bytes], log: LogFile) -> bool:
    """Say whether the path still leads to that log, and not to its successor."""
    return hashlib.sha256(_first_line(file)).hexdigest().startswith(log.id)


def lines(file: IO[bytes], start: int) -> Iterator[tuple[int, bytes]]:
    """Yield each line from an offset on, with the offset of its end. The last may lack its own."""
    end = file.seek(start)
    while line := file.readline(LINE_BYTES):
        end, rest = end + len(line), line
        while len(rest) == LINE_BYTES and not rest.endswith(b"\n"):
            end, line = end + len(rest := file.readline(LINE_BYTES)), b"too long\n"
        yield end, line.removeprefix(codecs.BOM_UTF8)


def _first_line(file: IO[bytes]) -> bytes:
    """Return the first that may be an event, if it is whole."""
    head = itertools.islice(lines(file, 0), HEAD_LINES)
    line = next((line for _, line in head if line.lstrip().startswith(b"{")), b"")
    return line if line.endswith((b"\n", b"}")) else b""


def _is_something_else(file: IO[bytes]) -> bool:
    """Tell another format from a log that is empty, or whose first line is being written."""
    file.seek(0)
    head = file.read(LINE_BYTES).removeprefix(codecs.BOM_UTF8).strip()
    return bool(head) and (not head.startswith(b"{") or b"\r" in head)

"""The end of a growing log, across its rotations."""

import codecs
import itertools
import mmap
import os
from collections.abc import Callable, Iterable, Iterator
from io import BufferedReader
from pathlib import Path

from shellgames.analysis.entries import Entry, parse_entry
from shellgames.errors import OperatorError
from shellgames.log_format import LOG_NAME, log_files

Line = tuple[Entry, bytes]

COWRIE_LOG = "cowrie.json"


class Follower:
    """Starts at the end of a data directory's log."""

    def __init__(self, directory: Path, wanted: Callable[[Entry], bool]) -> None:
        self.damaged = 0  # lines that were no events
        self._directory, self._wanted = directory, wanted
        self._current = directory / (COWRIE_LOG if (directory / COWRIE_LOG).exists() else LOG_NAME)
        self._file = _open_if_there(self._current)
        self._seen = {path for path in self._rotated() if not self._is_open(path)}
        if self._file:
            size = self._file.seek(0, os.SEEK_END)
            last = next(_backwards(self._file, size), b"")
            self._file.seek(size if last.endswith(b"\n") else size - len(last))

    def last(self, count: int) -> list[Line]:
        """Return what came before the start, the oldest first."""
        return [*itertools.islice(self._parsed(self._earlier_lines()), count)][::-1]

    def news(self) -> Iterator[Line]:
        return self._parsed(self._new_lines())

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _earlier_lines(self) -> Iterator[bytes]:
        if self._file:
            yield from _backwards(self._file, self._file.tell())
        for path in sorted(self._seen, reverse=True):
            if file := _open_if_there(path):
                with file:
                    yield from _backwards(file, os.fstat(file.fileno()).st_size)

    def _new_lines(self) -> Iterator[bytes]:
        while True:
            # Asked first, so that the file is read to its end after its writer has moved on.
            replaced = not self._is_open(self._current)
            if self._file:
                yield from _whole_lines(self._file)
            if not replaced:
                return
            self._seen.update([path for path in self._rotated() if self._is_open(path)])
            self.close()
            self._file = _open_if_there(self._current)
            for path in self._rotated():
                if self._is_open(path):
                    break
                if path not in self._seen and (file := _open_if_there(path)):
                    self._seen.add(path)
                    with file:
                        yield from file
            if not self._file:
                return

    def _rotated(self) -> list[Path]:
        if self._current.name == COWRIE_LOG:
            return sorted(self._directory.glob(f"{COWRIE_LOG}.*[0-9]"))
        return [path for path in log_files(self._directory) if path.name != LOG_NAME]

    def _is_open(self, path: Path) -> bool:
        try:
            own = os.fstat(self._file.fileno()) if self._file else None
            return own is not None and os.path.samestat(own, path.stat())
        except FileNotFoundError:
            return False

    def _parsed(self, lines: Iterable[bytes]) -> Iterator[Line]:
        for line in lines:
            try:
                entry = parse_entry(line := line.removeprefix(codecs.BOM_UTF8))
            except ValueError:
                self.damaged += bool(line.strip())
                continue
            if self._wanted(entry):
                yield entry, line


def _open_if_there(path: Path) -> BufferedReader | None:
    """Return None for a file that rotation has taken away."""
    try:
        return path.open("rb")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise OperatorError(
            f"cannot read {path}: {error.strerror}; run as the farm's user"
        ) from None


def _whole_lines(file: BufferedReader) -> Iterator[bytes]:
    """Leave a line that has no end yet for the next time."""
    end = file.tell()
    if end > file.seek(0, os.SEEK_END):  # emptied in place, as by logrotate's copytruncate
        end = 0
    file.seek(end)
    for line in file:
        if not line.endswith(b"\n"):
            break
        end += len(line)
        yield line
    file.seek(end)


def _backwards(file: BufferedReader, end: int) -> Iterator[bytes]:
    if end:
        with mmap.mmap(file.fileno(), end, access=mmap.ACCESS_READ) as content:
            while end:
                start = content.rfind(b"\n", 0, end - 1) + 1
                yield content[start:end]
                end = start

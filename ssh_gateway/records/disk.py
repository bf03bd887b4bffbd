"""Writing to a disk that may be full."""

import logging
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

logger = logging.getLogger(__name__)

APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT
PRIVATE_FILE, PRIVATE_DIRECTORY = 0o600, 0o700


class FailureReporter:
    """Tells the operator once that something cannot be kept, and once that it can again."""

    def __init__(self, subject: str) -> None:
        self._subject = subject
        self._reported = False

    def report(self, cause: OSError | str) -> None:
        if not self._reported:
            self._reported = True
            if isinstance(cause, OSError):
                cause = f"{cause.strerror}; make room on the disk or mend the data directory"
            logger.error("Cannot keep %s: %s", self._subject, cause)

    def recovered(self) -> None:
        if self._reported:
            self._reported = False
            logger.warning("Keeping %s again", self._subject)


def append_whole(descriptor: int, data: bytes) -> None:
    """Append all of `data`, or fail and leave none of it."""
    written = 0
    try:
        while written < len(data):
            written += os.write(descriptor, data[written:])
    except OSError:
        if written:
            os.ftruncate(descriptor, os.fstat(descriptor).st_size - written)
        raise


def append_to(path: Path, data: bytes) -> None:
    descriptor = os.open(path, APPEND, PRIVATE_FILE)
    try:
        append_whole(descriptor, data)
    finally:
        os.close(descriptor)


def create_whole(path: Path, parts: Iterable[bytes]) -> bool:
    """Make a private file that is never seen half written. Return False if it is there already."""
    path.parent.mkdir(PRIVATE_DIRECTORY, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".") as draft:
        draft.writelines(parts)
        draft.flush()
        try:
            os.link(draft.name, path)
        except FileExistsError:
            return False
    return True


def sizes_by_age(directory: Path) -> dict[str, int]:
    """Return the size of each file in a directory, the oldest first."""
    try:
        directory.mkdir(PRIVATE_DIRECTORY, exist_ok=True)
    except OSError:  # the disk is full, which the first write reports
        return {}
    with os.scandir(directory) as entries:
        by_age = sorted(entries, key=lambda entry: entry.stat().st_mtime)
    return {entry.name: entry.stat().st_size for entry in by_age}

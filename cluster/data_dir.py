"""The data directory, which one `serve` has to itself."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path

from shellgames.errors import OperatorError


class InUse(OperatorError):
    """A farm runs in the directory."""


@contextlib.contextmanager
def claimed(data_dir: Path) -> Iterator[None]:
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        (data_dir / "lock").touch(0o600)
        lock = (data_dir / "lock").open("w")
    except OSError as error:
        raise OperatorError(
            f"cannot write in {data_dir}: {error.strerror}; choose another --data-dir"
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InUse(
                f"another farm is using {data_dir}; stop it, or choose another --data-dir"
            ) from None
        yield

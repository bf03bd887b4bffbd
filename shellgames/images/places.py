"""The image cache's directories, and how things enter them: whole, or not at all."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from shellgames.images.errors import CannotBuildHere


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shellgames/images"


@contextlib.contextmanager
def lock(name: str, *, wait: bool = True) -> Iterator[bool]:
    """Hold a name against all who share the cache. Unless it `wait`s, it may yield False."""
    try:
        (cache_directory() / "work").mkdir(parents=True, exist_ok=True)
        with (cache_directory() / f"work/{name}.lock").open("w") as file:
            is_held = False
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                is_held = True
            yield is_held
    except (OSError, sqlite3.OperationalError) as error:
        raise CannotBuildHere(
            f"cannot write the image cache {cache_directory()} ({error}); "
            "make room, or set XDG_CACHE_HOME"
        ) from error


@contextlib.contextmanager
def workplace(name: str) -> Iterator[Path]:
    """Lend an empty, private directory of the cache. Others who name the same one wait.

    It is emptied before use as well, since a killed process leaves its work behind.
    """
    directory = cache_directory() / "work" / name
    with lock(name):
        remove_tree(directory)
        directory.mkdir(mode=0o700)
        try:
            yield directory
        finally:
            with contextlib.suppress(OSError):  # a jail that was killed may still be writing
                remove_tree(directory)


def publish(draft: Path, target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    return draft.replace(target)


def remove_tree(directory: Path) -> None:
    for above, names, _ in os.walk(directory):
        for path in (os.path.join(above, name) for name in names):
            if not os.path.islink(path) and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                os.chmod(path, 0o700)
    if directory.exists():
        shutil.rmtree(directory)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

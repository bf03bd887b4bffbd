"""A manifest as a tree: following its links, and writing its files into a directory."""

import contextlib
import os
import posixpath
from collections.abc import Callable, Iterable
from pathlib import Path

from shellgames.images.pack import Entry

MOST_LINKS = 40


def unpack(files: Iterable[tuple[Entry, bytes]], directory: Path) -> None:
    """Make each file that is not there yet. Nothing is written through a link.

    Files belong to the caller, so none is setuid.
    """
    base, checked = str(directory), {"/"}

    def has_directory(path: str) -> bool:
        if path not in checked and has_directory(posixpath.dirname(path)):
            with contextlib.suppress(FileExistsError):
                os.mkdir(base + path)
                os.chmod(base + path, 0o755)
            if os.path.isdir(base + path) and not os.path.islink(base + path):
                checked.add(path)
        return path in checked

    for entry, content in files:
        path = _plain(entry.path)
        if entry.is_directory:
            if has_directory(path):
                os.chmod(base + path, entry.mode & 0o3777 | 0o700)
        elif has_directory(posixpath.dirname(path)) and not os.path.lexists(base + path):
            first = _plain(entry.target)
            if entry.is_symlink:
                os.symlink(entry.target, base + path)
            elif posixpath.dirname(first) in checked and os.path.isfile(base + first):
                os.link(base + first, base + path, follow_symlinks=False)
            elif entry.is_file:
                _write(base + path, entry, content)


def real_path(entry_at: Callable[[str], Entry | None], path: str) -> str:
    """Follow links within a manifest. A loop gives the empty path."""
    here, pending, links = "/", path.split("/")[::-1], 0
    while pending and links < MOST_LINKS:
        step = posixpath.normpath(posixpath.join(here, pending.pop()))
        if (entry := entry_at(step)) and entry.is_symlink:
            here = "/" if entry.target.startswith("/") else here
            pending += entry.target.split("/")[::-1]
            links += 1
        else:
            here = step
    return "" if pending else here


def _plain(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def _write(path: str, entry: Entry, content: bytes) -> None:
    with open(path, "xb") as file:
        file.write(content)
        os.fchmod(file.fileno(), 0o755 if entry.mode & 0o111 else 0o644)
    if entry.mtime:
        os.utime(path, (entry.mtime, entry.mtime))

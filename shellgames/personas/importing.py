"""Bringing real content into a persona, from a directory, a tar file or a git checkout."""

import lzma
import os
import posixpath
import re
import stat
import subprocess
import tarfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from shellgames.errors import OperatorError
from shellgames.images.secret_files import secret_content, secret_name
from shellgames.personas.building import CONTENT_BYTES, CONTENT_FILES

FILE_BYTES = 8 << 20
UNPACKED_BYTES = 1 << 30  # of a tar file, with what is left out
PATH_DEPTH = 64
_HISTORY = re.compile(r"(^|/)\.(git|hg|svn)(/|$)")


class Item(NamedTuple):
    path: str  # relative to the top of the source
    mode: int
    size: int
    read: Callable[[], bytes]


class Import(NamedTuple):
    files: dict[str, tuple[int, bytes]]  # by path: the mode, and the content or a link's target
    left_out: dict[str, str]  # by path: why


def read_source(source: Path) -> Import:
    """Return what may be shown to visitors. Nothing outside `source` is read."""
    found, total_bytes = Import({}, {}), 0
    try:
        for count, item in enumerate(_items(source)):
            content = b"" if (reason := _refusal(item)) else item.read()
            if reason := reason or secret_content(content):
                found.left_out[item.path] = reason
            else:
                found.files[item.path] = item.mode, content
                total_bytes += len(content)
            if total_bytes > CONTENT_BYTES or count >= CONTENT_FILES:
                raise OperatorError(f"{source} holds over 64 MiB or 50,000 files; import a part")
    except OSError as error:
        reason = error.strerror or "it is damaged"
        raise OperatorError(f"cannot read {error.filename or source}: {reason}") from None
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError):
        raise OperatorError(f"{source} is no whole tar file; name a directory or one") from None
    _leave_out_escapes(found)
    return found


def write_content(found: Import, directory: Path) -> None:
    """Write the files into a directory that does not exist yet."""
    directory.mkdir(parents=True)
    for name, (mode, content) in found.files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISLNK(mode):
            path.symlink_to(os.fsdecode(content))
        else:
            path.write_bytes(content)
            path.chmod(0o755 if mode & stat.S_IXUSR else 0o644)


def _refusal(item: Item) -> str | None:
    parts = item.path.split("/")
    if item.path.startswith("/") or ".." in parts:
        return "its path leads out of the tree"
    if len(parts) > PATH_DEPTH or any(len(os.fsencode(part)) > 255 for part in parts):
        return "its path is too long"
    if _HISTORY.search(item.path):
        return "version history, which keeps old secrets"
    if not (stat.S_ISREG(item.mode) or stat.S_ISLNK(item.mode)):
        return "not a plain file"
    return "over 8 MiB" if item.size > FILE_BYTES else secret_name(item.path)


def _leave_out_escapes(found: Import) -> None:
    """Drop links that lead out of the tree, and whatever claims to lie below a link or a file."""
    links = {path for path, (mode, _) in found.files.items() if stat.S_ISLNK(mode)}
    for path, (_, content) in [*found.files.items()]:
        parts = path.split("/")
        if any("/".join(parts[:count]) in found.files for count in range(1, len(parts))):
            found.left_out[path] = "it lies below a link or a file"
        elif path in links and _escapes(parts[:-1], os.fsdecode(content), links):
            found.left_out[path] = "a link out of the tree"
    for path in found.left_out:
        found.files.pop(path, None)


def _escapes(directory: list[str], target: str, links: set[str]) -> bool:
    for name in target.split("/"):
        if "/".join(directory) in links or (name == ".." and not directory):
            return True  # where `..` leads from another link cannot be told from the names
        if name not in ("", "."):
            directory = directory[:-1] if name == ".." else [*directory, name]
    return target.startswith("/") or not target


def _items(source: Path) -> Iterator[Item]:
    if not source.is_dir():
        return _archived(source)
    ignored = _ignored_by_git(source) if (source / ".git").exists() else set()
    return _walk(source, ignored)


def _walk(top: Path, ignored: set[str]) -> Iterator[Item]:
    pending = [""]
    while pending:
        directory = pending.pop()
        for name in sorted(os.listdir(top / directory)):
            path = posixpath.join(directory, name)
            status = (top / path).lstat()
            is_entered = not _HISTORY.search(path) and path.count("/") < PATH_DEPTH
            if path in ignored:
                continue
            if stat.S_ISDIR(status.st_mode) and is_entered:
                pending.append(path)
            else:
                yield Item(path, status.st_mode, status.st_size, partial(_read, top / path))


def _read(path: Path) -> bytes:
    if path.is_symlink():
        return os.fsencode(os.readlink(path))
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
        return file.read(FILE_BYTES)


def _ignored_by_git(checkout: Path) -> set[str]:
    # A checkout's own configuration could name a program for git to run as its monitor.
    command = ["git", "-c", "core.fsmonitor=false", "-C", str(checkout), "ls-files", "-z"]
    command += ["--others", "--ignored", "--exclude-standard", "--directory"]
    try:
        listed = subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        raise OperatorError(f"git cannot list {checkout}; import a copy without .git") from None
    return {os.fsdecode(path).rstrip("/") for path in listed.split(b"\0")}


def _archived(source: Path) -> Iterator[Item]:
    with tarfile.open(source) as archive:
        for count, member in enumerate(archive):
            if member.offset_data + member.size > UNPACKED_BYTES or count > 2 * CONTENT_FILES:
                raise OperatorError(f"{source} unpacks to too much; import a part")
            path = posixpath.normpath(member.name)
            if member.issym():
                yield Item(path, stat.S_IFLNK, 0, partial(os.fsencode, member.linkname))
            elif not member.isdir():
                mode = stat.S_IFREG * (member.isfile() and path != ".") | member.mode & 0o777
                yield Item(path, mode, member.size, partial(_extract, archive, member))


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    file = archive.extractfile(member)
    return file.read() if file else b""

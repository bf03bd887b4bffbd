"""Reading a Debian package: an `ar` archive of two tar files."""

import io
import posixpath
import re
import stat
import tarfile
from collections.abc import Iterator
from typing import IO

import zstandard

from shellgames.images.pack import Entry

_AR_MAGIC = b"!<arch>\n"
_AR_HEADER_BYTES = 60
_MERGED = re.compile(r"^/(?=(bin|sbin|lib|lib32|lib64|libx32)(/|$))")


def merged(path: str) -> str:
    """Return where a path lies on a system whose /bin, /sbin and /lib are links into /usr."""
    return _MERGED.sub("/usr/", path)


def control_files(package: bytes) -> dict[str, bytes]:
    members = _members(package, "control.tar")
    return {posixpath.basename(each.name): content for each, content in members if each.isfile()}


def data_files(package: bytes) -> Iterator[tuple[Entry, bytes]]:
    """Yield the package's files under the paths that it gives them, with no digests yet."""
    for member, content in _members(package, "data.tar"):
        kind = stat.S_IFDIR if member.isdir() else stat.S_IFLNK if member.issym() else stat.S_IFREG
        target = _absolute(member.linkname) if member.islnk() else member.linkname
        owner = member.uid, member.gid
        path, mtime = _absolute(member.name), int(member.mtime)
        yield Entry(path, kind | member.mode, *owner, len(content), mtime, target), content


def _absolute(name: str) -> str:
    return posixpath.normpath("/" + name.removeprefix("./").lstrip("/"))


def _members(package: bytes, part: str) -> Iterator[tuple[tarfile.TarInfo, bytes]]:
    with tarfile.open(fileobj=_part(package, part)) as archive:
        for member in archive:
            content = archive.extractfile(member) if member.isfile() else None
            yield member, content.read() if content else b""


def _part(package: bytes, wanted: str) -> IO[bytes]:
    start = len(_AR_MAGIC)
    while package.startswith(_AR_MAGIC) and start < len(package):
        header = package[start : start + _AR_HEADER_BYTES]
        name, size = header[:16].decode().rstrip(" /"), int(header[48:58])
        start += _AR_HEADER_BYTES
        if name.startswith(wanted):
            content = io.BytesIO(package[start : start + size])
            if name.endswith(".zst"):
                return io.BytesIO(zstandard.ZstdDecompressor().stream_reader(content).read())
            return content
        start += size + size % 2
    raise ValueError(f"the package has no {wanted}")

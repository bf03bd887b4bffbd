"""Reading a Debian package: an `ar` archive of two tar files."""

import io
import posixpath
import re
import stat
import tarfile
from collections.abc import Iterator

import zstandard

from shellgames.images.pack import Entry

_AR_MAGIC = b"!<arch>\n"
_AR_HEADER_BYTES = 60
_MOST_PARTS = 8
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
    name, packed = part_of(package, part)
    if name.endswith(".zst"):
        packed = zstandard.ZstdDecompressor().stream_reader(packed).read()
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        for member in archive:
            content = archive.extractfile(member) if member.isfile() else None
            yield member, content.read() if content else b""


def part_of(package: bytes, wanted: str) -> tuple[str, bytes]:
    """Return the name and the bytes of `control.tar` or `data.tar`, still compressed."""
    start = len(_AR_MAGIC)
    for _ in range(_MOST_PARTS if package.startswith(_AR_MAGIC) else 0):
        header = package[start : start + _AR_HEADER_BYTES]
        name, size = header[:16].decode().rstrip(" /"), abs(int(header[48:58]))
        start += _AR_HEADER_BYTES
        if name.startswith(wanted):
            return name, package[start : start + size]
        start += size + size % 2
    raise ValueError(f"the package has no {wanted}")

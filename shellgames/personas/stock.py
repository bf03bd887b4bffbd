"""The files that a persona takes from its root file system."""

import posixpath
import re
from collections.abc import Collection

from shellgames.images import Entry, RootFS
from shellgames.images.debs import merged
from shellgames.images.trees import real_path
from shellgames.memory.packages import Package

_BYTECODE = re.compile(r"/__pycache__/([^/.]+)\.[^/]+$")


class StockFiles:
    """All of them, but for the packages and paths `without`, and what would then point nowhere."""

    def __init__(self, rootfs: RootFS, without: Collection[str] = ()) -> None:
        self.rootfs = rootfs
        self.packages = {
            name: not_depending(each, without)
            for name, each in rootfs.packages.items()
            if name not in without
        }
        self.left_out: dict[str, Entry] = {}
        self.entries = {entry.path: entry for entry in rootfs.entries()}
        gone = {path for path, entry in self.entries.items() if entry.package in without}
        gone |= self.entries.keys() & without
        while gone:
            for path in gone:
                self.left_out[path] = self.entries.pop(path)
            gone = {path for path, entry in self.entries.items() if _source_of(entry) in gone}

    def resolved(self, path: str) -> Entry | None:
        return self.entries.get(real_path(self.entries.get, path))

    def read(self, path: str) -> bytes:
        entry = self.resolved(path)
        return self.rootfs.read(entry.digest) if entry and entry.digest else b""


def not_depending(package: Package, gone: Collection[str]) -> Package:
    return package._replace(depends=tuple(name for name in package.depends if name not in gone))


def _source_of(entry: Entry) -> str:
    """Return what a link or a compiled file, made by a package's script, was made for."""
    if entry.package:
        return ""
    if entry.is_symlink:
        return merged(posixpath.normpath(posixpath.join(entry.path, "..", entry.target)))
    return _BYTECODE.sub(r"/\1.py", entry.path) if entry.path.endswith(".pyc") else ""

"""The listing of Debian 12: the names, sizes and modes of its packages' files, without content.

It takes the place of a real root file system on a machine that could not build one, and under the
views that were stored before there were any. For their sake it must not change.
"""

import functools
import io
import json
import tomllib
import zipfile
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from shellgames.images import Entry, RootFS, cache
from shellgames.images.recordings import RecordedProgram
from shellgames.memory.packages import Package, packages_of, with_dependencies
from shellgames.posix.text import encode

DATA = Path(__file__).with_name("data")
_UNOWNED = "-"  # stands for a package: the base system's directories, and what its scripts made


class Listing(RootFS):
    suite = "bookworm"

    def __init__(self, packages: Iterable[str] = ()) -> None:
        self._wanted = ["grub-pc", *(name for name in packages if name in self.optional)]

    def entries(self) -> list[Entry]:
        listed = (entry for name in (_UNOWNED, *self.packages) for entry in self.files_of(name))
        texts = _written_files()
        return [
            each._replace(size=len(texts[each.path]), digest=each.path)
            if each.path in texts
            else each
            for each in listed
        ]

    def files_of(self, package: str) -> list[Entry]:
        try:
            rows = _member(f"files/{package}")
        except KeyError:
            return []
        return [Entry._make((*row, "", "" if package == _UNOWNED else package)) for row in rows]

    def read(self, digest: str, start: int = 0, count: int | None = None) -> bytes:
        return _written_files()[digest][start:][:count]

    @cached_property
    def packages(self) -> Mapping[str, Package]:
        chosen = with_dependencies([*_member("index")["base"], *self._wanted], self.optional)
        return {each.name: each for each in sorted(chosen)}

    @property
    def optional(self) -> Mapping[str, Package]:
        return _catalogue()

    def program(self, name: str) -> RecordedProgram | None:
        """Borrow from a real Debian 12, if this machine has one."""
        return self.real_twin.program(name) if self.real_twin else None

    @cached_property
    def real_twin(self) -> RootFS | None:
        return next((each for each in cache.root_file_systems() if each.suite == self.suite), None)


@functools.cache
def interpreters() -> Mapping[str, str]:
    """Return, by path, the interpreter of each program that is a script."""
    return {**_member("scripts")}


@functools.cache
def _catalogue() -> Mapping[str, Package]:
    return packages_of(_member("index")["packages"])


@functools.cache
def _written_files() -> Mapping[str, bytes]:
    texts = tomllib.loads((DATA / "listing.toml").read_text())
    return {path: encode(text) for path, text in texts.items()}


@functools.cache
def _archive() -> zipfile.ZipFile:
    return zipfile.ZipFile(io.BytesIO((DATA / "debian12.zip").read_bytes()))


def _member(name: str) -> Any:
    return json.loads(_archive().read(name))

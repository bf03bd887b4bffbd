"""A root file system: what a persona's image is laid over.

Its pack has these documents, of which only `about` and `files/` are needed:

    about             the architecture; also the recipe's key, the suite, apt's indexes, and the
                      digest of a second pack with the optional packages
    files/PACKAGE     the manifest, in parts; `files/` has what belongs to no package
    packages          the installed packages, or in the second pack those on offer
    control/PACKAGE   an optional package's own description
    recordings/NAME   what a program printed
    catalogue/NUMBER  where in apt's indexes each package of the distribution is described
"""

import functools
import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from shellgames.images.control import fields_of
from shellgames.images.pack import Entry, Pack
from shellgames.images.recordings import RecordedProgram
from shellgames.memory.packages import Package, packages_of

CATALOGUE_PARTS = 256


class PackageIndex(NamedTuple):
    """One of apt's lists of packages."""

    mirror: str
    suite: str
    component: str
    label: str  # such as `Debian:12.5/stable`
    digest: str


class Indexed(NamedTuple):
    fields: Mapping[str, str]
    listed_in: PackageIndex


class RootFS(ABC):
    digest = ""  # of its pack, if it has one
    suite = ""
    architecture = "amd64"
    indexes: Sequence[PackageIndex] = ()
    pack_files: Sequence[Path] = ()

    @property
    def is_real(self) -> bool:
        return bool(self.digest)

    @abstractmethod
    def entries(self) -> list[Entry]:
        """Return the manifest, parents first."""

    @abstractmethod
    def files_of(self, package: str) -> list[Entry]:
        """Return an installed or an optional package's files."""

    @abstractmethod
    def read(self, digest: str, start: int = 0, count: int | None = None) -> bytes: ...

    @property
    @abstractmethod
    def packages(self) -> Mapping[str, Package]:
        """Those that are installed."""

    @property
    @abstractmethod
    def optional(self) -> Mapping[str, Package]:
        """Those that a visitor can install."""

    @abstractmethod
    def program(self, name: str) -> RecordedProgram | None: ...

    def control(self, package: str) -> str:
        """Return an optional package's control file, if that is known."""
        return ""

    def indexed(self, package: str) -> Indexed | None:
        """Return what the distribution's index says of any of its packages."""
        return None


class PackedRootFS(RootFS):
    def __init__(self, pack: Pack, optional_pack: Pack | None) -> None:
        self._pack, self._optional_pack = pack, optional_pack
        self._packs = [pack, optional_pack] if optional_pack else [pack]
        about = pack.document("about")
        self.digest = pack.path.stem
        self.suite, self.architecture = about.get("suite", ""), about["architecture"]
        self.indexes = [PackageIndex(*row) for row in about.get("indexes", ())]
        self.pack_files = [each.path for each in self._packs]
        self._recent_program = functools.lru_cache(32)(self._program)

    def entries(self) -> list[Entry]:
        return manifest_of(self._pack)

    def files_of(self, package: str) -> list[Entry]:
        return next(filter(None, (pack.entries(f"files/{package}") for pack in self._packs)), [])

    def read(self, digest: str, start: int = 0, count: int | None = None) -> bytes:
        content = self._pack.read(digest, start, count)
        if self._optional_pack and not content:
            return self._optional_pack.read(digest, start, count)
        return content

    @cached_property
    def packages(self) -> Mapping[str, Package]:
        return packages_of(self._pack.document("packages") or ())

    @cached_property
    def optional(self) -> Mapping[str, Package]:
        rows = self._optional_pack.document("packages") if self._optional_pack else ()
        return {name: each for name, each in packages_of(rows).items() if name not in self.packages}

    def program(self, name: str) -> RecordedProgram | None:
        return self._recent_program(name)

    def _program(self, name: str) -> RecordedProgram | None:
        documents = (pack.document(f"recordings/{name}") for pack in self._packs)
        return next((RecordedProgram.of(each) for each in documents if each), None)

    def control(self, package: str) -> str:
        text = self._optional_pack.document(f"control/{package}") if self._optional_pack else ""
        return text or ""

    def indexed(self, package: str) -> Indexed | None:
        place = (self._pack.document(catalogue_part(package)) or {}).get(package)
        if place is None:
            return None
        number, start, end = place
        index = self.indexes[number]
        return Indexed(fields_of(self.read(index.digest, start, end - start).decode()), index)


def catalogue_part(package: str) -> str:
    return f"catalogue/{zlib.crc32(ascii(package).encode()) % CATALOGUE_PARTS}"


def manifest_of(pack: Pack) -> list[Entry]:
    parts = (pack.entries(f"files/{package}") for package in pack.document_names("files/"))
    return sorted((entry for part in parts for entry in part), key=lambda entry: entry.path)

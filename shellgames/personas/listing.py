"""The listing of Debian 12: packages, and the names, sizes and modes of their files."""

import functools
import io
import json
import zipfile
from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from shellgames.memory.packages import Package

FORMAT = 1
DATA = Path(__file__).with_name("data")
LISTING = DATA / "debian12.zip"
UNOWNED = "-"  # stands for a package: the base system's directories, and what its scripts made


class Entry(NamedTuple):
    path: str  # with /bin, /sbin and /lib resolved into /usr
    mode: int
    uid: int
    gid: int
    size: int
    built: int  # the package's own file time, or 0 for the time of installation
    target: str


@functools.cache
def _archive() -> zipfile.ZipFile:
    return zipfile.ZipFile(io.BytesIO(LISTING.read_bytes()))


def _member(name: str) -> Any:
    return json.loads(_archive().read(name))


@functools.cache
def catalogue() -> Mapping[str, Package]:
    """Return every package that a persona may name, or a visitor install."""
    packages = (Package(*row) for row in _member("index")["packages"])
    return {each.name: each._replace(depends=tuple(each.depends)) for each in packages}


def base_packages() -> list[str]:
    return [*_member("index")["base"]]


def files_of(package: str) -> list[Entry]:
    """Return a package's files, parents first, without the base system's directories."""
    try:
        return [Entry(*row) for row in _member(f"files/{package}")]
    except KeyError:
        return []


@functools.cache
def interpreters() -> Mapping[str, str]:
    """Return, by path, the interpreter of each program that is a script."""
    return {**_member("scripts")}


def with_dependencies(names: Iterable[str], installed: Container[str] = ()) -> list[Package]:
    """Return what installing the catalogue's `names` adds, each after what it depends on."""
    seen: set[str] = set()
    ordered: list[Package] = []

    def visit(name: str) -> None:
        if name not in seen and name not in installed:
            seen.add(name)
            for dependency in catalogue()[name].depends:
                visit(dependency)
            ordered.append(catalogue()[name])

    for name in names:
        visit(name)
    return ordered

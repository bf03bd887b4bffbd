"""What the package manager knows of a package."""

import re
from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple


class Package(NamedTuple):
    name: str
    version: str
    architecture: str = "amd64"
    summary: str = ""
    section: str = "misc"
    depends: tuple[str, ...] = ()
    installed_kb: int = 0
    archive_bytes: int = 0  # unknown, so 0, for what every persona has installed
    multi_arch: bool = False  # dpkg shows it as `name:amd64`
    essential: bool = False

    @property
    def full_name(self) -> str:
        return f"{self.name}:{self.architecture}" if self.multi_arch else self.name


def packages_of(rows: Iterable[list[Any]]) -> dict[str, Package]:
    """Restore packages from JSON."""
    packages = (Package(*row) for row in rows)
    return {each.name: each._replace(depends=tuple(each.depends)) for each in packages}


def with_dependencies(
    names: Iterable[str], available: Mapping[str, Package], installed: Container[str] = ()
) -> list[Package]:
    """Return what installing `names` adds, each after what it depends on."""
    seen: set[str] = set()
    ordered: list[Package] = []

    def visit(name: str) -> None:
        if name not in seen and name not in installed and name in available:
            seen.add(name)
            for dependency in available[name].depends:
                visit(dependency)
            ordered.append(available[name])

    for name in names:
        visit(name)
    return ordered


def kernel_package(installed: Iterable[str]) -> str:
    return next(name for name in installed if re.match(r"linux-image-\d", name))

"""What the package manager knows of a package."""

from collections.abc import Iterable
from typing import NamedTuple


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


def kernel_package(installed: Iterable[str]) -> str:
    return next(name for name in installed if name.startswith("linux-image-6"))

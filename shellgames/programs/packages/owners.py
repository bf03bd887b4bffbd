"""Which package a file belongs to, and which version of it the machine has."""

import functools
import re
import stat

from shellgames.memory.machine import Machine
from shellgames.memory.packages import Package
from shellgames.personas.listing import catalogue, files_of
from shellgames.programs.call import Call

_PROGRAM = re.compile(r"(?<!klibc/)bin/")  # klibc has its own mount, cat and so on, for booting


def package_version(machine: Machine, name: str) -> str:
    return (machine.packages.get(name) or catalogue()[name]).version


def upstream_version(package: Package) -> str:
    """Strip Debian's additions: `1:9.2p1-2+deb12u7` is `9.2p1`."""
    return re.split(r"[-+~]", package.version.rpartition(":")[2])[0]


@functools.cache
def programs_of(package: str) -> frozenset[str]:
    """Return the names of a package's programs."""
    return frozenset(
        entry.path.rpartition("/")[2]
        for entry in files_of(package)
        if _PROGRAM.search(entry.path) and not stat.S_ISDIR(entry.mode)
    )


async def owner_of_program(call: Call, name: str) -> Package | None:
    for package in call.memory.machine.packages.values():
        if not package.name.startswith("linux-") and name in programs_of(package.name):
            return package
        await call.checkpoint()
    return None

"""Installing and removing packages, with dpkg's account of it."""

import hashlib
import re
from collections.abc import Iterable

from shellgames.events import MachineChanged
from shellgames.memory.inode import Listed
from shellgames.memory.packages import Package
from shellgames.personas import packages
from shellgames.personas.listing import catalogue, files_of
from shellgames.programs.call import Call

NAMES_PER_RUN = 200
INVENTED_PACKAGES = 200  # beyond the catalogue, in one view
_POLICY_NAME = re.compile(r"[a-z0-9][a-z0-9+.-]{1,40}")
_HAS_NO_PROGRAM = re.compile(r"^(lib|python3?-|php|fonts-|linux-)|-(dev|doc|data|common)$")
_FOREIGN_NAMES = re.compile(r"-devel$|^(epel-release|httpd|yum|python|python-pip)$")


def available(call: Call, name: str) -> Package | None:
    """Find a package. Debian has far more than the catalogue, so any likely name is one."""
    machine = call.memory.machine
    if known := machine.packages.get(name) or catalogue().get(name):
        return known
    is_full = len(machine.packages) > len(catalogue()) + INVENTED_PACKAGES
    if is_full or not _POLICY_NAME.fullmatch(name) or _FOREIGN_NAMES.search(name):
        return None
    major, minor, patch, revision, size = hashlib.sha256(name.encode()).digest()[:5]
    version = f"{major % 4}.{minor % 12}.{patch % 9}-{revision % 3 + 1}"
    installed_kb = 90 + size * 7
    return Package(name, version, "amd64", name, "utils", (), installed_kb, installed_kb * 311)


def full_name(package: Package) -> str:
    return f"{package.name}:{package.architecture}" if package.multi_arch else package.name


def archive_name(package: Package) -> str:
    return f"{package.name}_{package.version.replace(':', '%3a')}_{package.architecture}.deb"


def paths_of(name: str) -> list[str]:
    if name in catalogue():
        return [entry.path for entry in files_of(name)]
    return [] if _HAS_NO_PROGRAM.search(name) else [f"/usr/bin/{name}"]


def dependants(call: Call, names: Iterable[str]) -> list[Package]:
    """Return the installed packages of `names`, and all that need one of them."""
    installed = call.memory.machine.packages
    doomed = {name for name in names if name in installed}
    while more := {
        name for name, each in installed.items() if name not in doomed and doomed & {*each.depends}
    }:
        doomed |= more
    return [installed[name] for name in sorted(doomed)]


async def install(call: Call, wanted: list[Package]) -> None:
    for index, package in enumerate(wanted):
        await call.print(f"Selecting previously unselected package {full_name(package)}.")
        if index == 0:
            await call.print(_reading_database(call))
        await call.print(
            f"Preparing to unpack .../{archive_name(package)} ...",
            f"Unpacking {full_name(package)} ({package.version}) ...",
        )
    for package in wanted:
        await call.print(f"Setting up {full_name(package)} ({package.version}) ...")
        packages.install(call.memory, package)
        for path in paths_of(package.name) if package.name not in catalogue() else ():
            if not call.files.probe(path):
                call.files.install(path, Listed(path, package.installed_kb * 600), 0o755)
        call.process.emit(MachineChanged("package", package.name, "installed"))


async def remove(call: Call, doomed: list[Package]) -> None:
    await call.print(_reading_database(call))
    for package in doomed:
        await call.print(f"Removing {full_name(package)} ({package.version}) ...")
        packages.remove(call.memory, package.name)
        for path in paths_of(package.name) if package.name not in catalogue() else ():
            inode = call.files.probe(path)
            if inode and inode.listed == Listed(path, package.installed_kb * 600):
                call.files.unlink(path)
        call.process.emit(MachineChanged("package", package.name, "removed"))


def _reading_database(call: Call) -> str:
    count = len(call.memory.tree.image) + 37 * len(call.memory.machine.packages)
    return f"(Reading database ... {count} files and directories currently installed.)"

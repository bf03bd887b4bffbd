"""Installing and removing packages, with dpkg's account of it."""

from collections.abc import Iterable

from shellgames.events import MachineChanged
from shellgames.memory.packages import Package
from shellgames.personas import packages
from shellgames.programs.call import Call
from shellgames.programs.packages import local_file

NAMES_PER_RUN = 200


def archive_name(package: Package) -> str:
    return f"{package.name}_{package.version.replace(':', '%3a')}_{package.architecture}.deb"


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
        await _tell_of_unpacking(call, package, f".../{archive_name(package)}", index == 0)
    for package in wanted:
        await call.print(f"Setting up {package.full_name} ({package.version}) ...")
        for _ in packages.install(call.memory, package):
            await call.checkpoint()
        call.process.emit(MachineChanged("package", package.name, "installed"))


async def install_file(call: Call, path: str, content: bytes) -> bool:
    """Install a package file, and run its scripts. Say whether it was one."""
    found = await local_file.read_control(call, content)
    if found:
        package, control = found
        await _tell_of_unpacking(call, package, path, True)
        await local_file.run_script(call, "preinst", "install")
        await local_file.unpack(call, content, "data.tar", "/")
        await call.print(f"Setting up {package.full_name} ({package.version}) ...")
        packages.register(call.memory, package, control)
        call.process.emit(MachineChanged("package", package.name, "installed"))
        await local_file.run_script(call, "postinst", "configure")
    await local_file.clean_up(call)
    return bool(found)


async def _tell_of_unpacking(call: Call, package: Package, file: str, is_first: bool) -> None:
    old = call.memory.machine.packages.get(package.name)
    over = f" over ({old.version})" if old else ""
    await call.print(
        *[f"Selecting previously unselected package {package.full_name}."] * (not old),
        *[_reading_database(call)] * is_first,
        f"Preparing to unpack {file} ...",
        f"Unpacking {package.full_name} ({package.version}){over} ...",
    )


async def remove(call: Call, doomed: list[Package], *, purge: bool) -> None:
    await call.print(_reading_database(call))
    for package in doomed:
        await call.print(f"Removing {package.full_name} ({package.version}) ...")
        for _ in packages.remove(call.memory, package.name, purge=purge):
            await call.checkpoint()
        call.process.emit(MachineChanged("package", package.name, "removed"))


def _reading_database(call: Call) -> str:
    machine = call.memory.machine
    count = len(machine.image.inodes) + 37 * (len(machine.packages) - len(machine.image.packages))
    return f"(Reading database ... {count} files and directories currently installed.)"

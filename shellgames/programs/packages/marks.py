"""Which packages are held, and which were installed only as dependencies; and apt-mark."""

import contextlib
import re
from collections.abc import Iterable

from shellgames.events import MachineChanged
from shellgames.personas import packages, rootfs_of
from shellgames.personas.dpkg_records import DPKG_STATUS, EXTENDED_STATES, automatic_in
from shellgames.posix.errors import Unsupported
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.packages.apt_output import AptError, report
from shellgames.programs.registry import program

_HELD = re.compile(r"Package: (\S+)\n(?:Essential: yes\n)?Status: hold ")


def database_text(call: Call, path: str) -> str:
    inode = call.files.probe(path)
    if inode is None or not inode.is_file:
        return ""
    return decode(call.memory.tree.read(inode, 0, packages.STATUS_BYTES))


def automatic(call: Call) -> set[str]:
    return automatic_in(database_text(call, EXTENDED_STATES)) & call.memory.machine.packages.keys()


def held(call: Call) -> set[str]:
    return {*_HELD.findall(database_text(call, DPKG_STATUS))}


def set_automatic(call: Call, names: Iterable[str]) -> None:
    architecture = rootfs_of(call.memory.machine.image).architecture
    rest = f"\nArchitecture: {architecture}\nAuto-Installed: 1\n\n"
    with contextlib.suppress(OSError):
        text = "".join(f"Package: {name}{rest}" for name in sorted(names))
        call.files.generated().write(EXTENDED_STATES, encode(text), mode=0o644)


def select(call: Call, name: str, wish: str) -> None:
    """Set what is wished of an installed package: `install` or `hold`."""
    paragraph = packages.status_of(call.files, name)
    packages.replace_status(call.memory, name, re.sub(r"(?<=\nStatus: )\w+", wish, paragraph))
    call.process.emit(MachineChanged("package", name, f"marked {wish}"))


@program("apt-mark", options="q|quiet y s|simulate", lacks="h v", failure_status=100, hint="")
async def apt_mark(call: Call) -> int:
    if not call.operands:
        raise Unsupported("")
    verb, *names = call.operands
    installed, auto, on_hold = call.memory.machine.packages.keys(), automatic(call), held(call)
    shown = {"auto": auto, "manual": installed - auto, "hold": on_hold, "install": {*installed}}
    if verb.startswith("show") and verb[4:] in shown:
        await call.print(*sorted(each for each in shown[verb[4:]] if not names or each in names))
        return 0
    if verb not in ("auto", "manual", "hold", "unhold"):
        return report(call, AptError(f"Invalid operation {verb}"))
    if not (known := [name for name in dict.fromkeys(names) if name in installed]):
        unknown = (f"Unable to locate package {name}" for name in names)
        return report(call, AptError(*unknown, "No packages found"))
    if call.files.credentials.uid:
        call.write_error("dpkg: error: requested operation requires superuser privilege\n")
        problem = "Sub-process dpkg --set-selections returned an error code (2)"
        return report(call, AptError(problem, "Executing dpkg failed. Are you root?"))
    for name in known:
        if verb in ("auto", "manual"):
            state = "automatically" if verb == "auto" else "manually"
            already = " was already" * (name in shown[verb])
            await call.print(f"{name}{already} set to {state} installed.")
            auto = auto | {name} if verb == "auto" else auto - {name}
        elif (name in on_hold) == (verb == "hold"):
            await call.print(f"{name} was already {'set' if verb == 'hold' else 'not'} on hold.")
        else:
            select(call, name, "hold" if verb == "hold" else "install")
            await call.print(
                f"{name} set on hold." if verb == "hold" else f"Canceled hold on {name}."
            )
    set_automatic(call, auto)
    return 0

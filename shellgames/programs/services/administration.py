"""Fallbacks for systemd's other tools, and for programs that say nothing when they succeed."""

import shlex
import time

from shellgames.events import MachineChanged
from shellgames.kernel.processes import terminal_leaders
from shellgames.posix.errors import Failure, Unsupported
from shellgames.programs.call import Call
from shellgames.programs.registry import program

_SILENT = (
    "apt-mark depmod fstrim insmod invoke-rc.d ldconfig logrotate modprobe rmmod setcap swapoff "
    "systemd-tmpfiles udevadm update-rc.d wall"
)


@program(*_SILENT.split(), fallback=True)
async def silent(call: Call) -> int:
    """A script goes on to its next step, and shows more of itself. Only the log changes."""
    asks = {"-h", "--help", "-V", "--version"} & {*call.arguments}
    if asks or not (call.arguments or call.program in ("depmod", "ldconfig", "wall")):
        raise Unsupported("missing operand")
    if call.files.credentials.uid:
        raise Failure("Operation not permitted")
    call.process.emit(MachineChanged("machine", call.program, shlex.join(call.arguments)))
    return 0


def _wants_status(call: Call, default: str = "status") -> bool:
    """Say whether to show the state. Changing it is accepted from root, and has no effect."""
    verb = call.operands[0] if call.operands else default
    if verb == default:
        return True
    if not verb.startswith("set-"):
        call.write_error(f"Unknown command verb {verb}.\n")
        call.status = 1
    elif call.files.credentials.uid:
        call.write_error(f"Failed to {verb.replace('-', ' ')}: Access denied\n")
        call.status = 1
    return False


@program("timedatectl", options="no-pager", lacks="a h H= M= p=", hint="", fallback=True)
async def timedatectl(call: Call) -> int:
    if _wants_status(call):
        now = time.strftime("%a %Y-%m-%d %H:%M:%S", time.gmtime())
        service = call.memory.machine.services.get("systemd-timesyncd")
        rows = {
            "Local time": f"{now} UTC",
            "Universal time": f"{now} UTC",
            "RTC time": now,
            "Time zone": "Etc/UTC (UTC, +0000)",
            "System clock synchronized": "yes",
            "NTP service": "active" if service and service.running else "inactive",
            "RTC in local TZ": "no",
        }
        await call.print(*(f"{label:>25}: {value}" for label, value in rows.items()))
    return call.status


@program("localectl", options="no-pager", lacks="h H= M=", hint="", fallback=True)
async def localectl(call: Call) -> int:
    if _wants_status(call):
        await call.print(
            "System Locale: LANG=C.UTF-8", "    VC Keymap: (unset)", "   X11 Layout: (unset)"
        )
    return call.status


@program("loginctl", options="no-pager", lacks="a h H= M= p=", hint="", fallback=True)
async def loginctl(call: Call) -> int:
    if _wants_status(call, "list-sessions"):
        leaders = terminal_leaders(call.process)
        width = max([4, *(len(leader.login.user) for leader in leaders.values())])
        await call.print(f"SESSION  UID {'USER':{width}} SEAT TTY")
        for terminal, leader in leaders.items():
            number, uid = leader.pid // 97, leader.files.credentials.uid
            await call.print(f"{number:7} {uid:4} {leader.login.user:{width}}      {terminal}")
        await call.print("", f"{len(leaders)} sessions listed.")
    return call.status


@program("runlevel", options="")
async def runlevel(call: Call) -> int:
    await call.print("N 5")
    return 0

"""Programs that say nothing when they succeed."""

import shlex

from shellgames.events import MachineChanged
from shellgames.memory.devices import DISK
from shellgames.posix.errors import Failure, Unsupported
from shellgames.programs.call import Call
from shellgames.programs.last_resort import Deferred
from shellgames.programs.registry import program

_QUESTIONS = {"-p", "--print-cache", "-v", "-n", "--dry-run", "showhold", "showmanual", "showauto"}


@program("depmod", "fstrim", "ldconfig", "setcap", "systemd-tmpfiles", "wall")
async def change(call: Call) -> int:
    if _QUESTIONS & {*call.arguments}:
        raise Deferred(silent)
    return await silent(call)


@program("swapoff", options="a|all v|verbose", lacks="h V L= U=")
async def swapoff(call: Call) -> int:
    if call.files.credentials.uid:
        raise Failure("Not superuser.", 16)
    for path in call.operands:
        if not path.startswith(f"/dev/{DISK}"):
            problem = "Invalid argument" if call.files.probe(path) else "No such file or directory"
            raise Failure(f"{path}: swapoff failed: {problem}", 4)
    call.memory.machine.change_setting("swap", "off")
    call.process.emit(MachineChanged("machine", "swap", "off"))
    return 0


@program("logrotate", "udevadm", fallback=True)
async def silent(call: Call) -> int:
    """A script goes on to its next step, and shows more of itself. Only the log changes."""
    asks = {"-h", "--help", "-V", "--version"} & {*call.arguments}
    if asks or not (call.arguments or call.program in ("depmod", "ldconfig", "wall")):
        raise Unsupported("missing operand")
    if call.files.credentials.uid:
        raise Failure("Operation not permitted")
    call.process.emit(MachineChanged("machine", call.program, shlex.join(call.arguments)))
    return 0

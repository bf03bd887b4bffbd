"""Programs that say nothing when they succeed."""

import shlex

from shellgames.events import MachineChanged
from shellgames.posix.errors import Failure, Unsupported
from shellgames.programs.call import Call
from shellgames.programs.registry import program


@program("depmod", "setcap", "wall")
async def silent(call: Call) -> int:
    """A script goes on to its next step, and shows more of itself. Only the log changes."""
    asks = {"-h", "--help", "-V", "--version", "-v", "-n"} & {*call.arguments}
    if asks or (call.program == "setcap" and not call.arguments):
        raise Unsupported("missing operand")
    if call.files.credentials.uid:
        raise Failure("Operation not permitted")
    call.process.emit(MachineChanged("machine", call.program, shlex.join(call.arguments)))
    return 0

"""What a visitor sees on running a binary of their own. Nothing of it is executed."""

import errno
import signal

from shellgames.kernel.limits import Killed
from shellgames.memory.binaries import ELF_MAGIC
from shellgames.memory.inode import os_error
from shellgames.programs.call import Call

_X86_MACHINES = (b"\x03\x00", b"\x3e\x00")


async def run_foreign(call: Call, path: str, content: bytes) -> int:
    if not content.startswith(ELF_MAGIC) or content[18:20] not in _X86_MACHINES:
        raise os_error(errno.ENOEXEC, path)
    raise Killed(signal.SIGSEGV)

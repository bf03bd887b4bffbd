"""tee."""

import signal

from shellgames.memory.files import APPEND_FLAGS, WRITE_FLAGS
from shellgames.posix.errors import Killed
from shellgames.programs.call import Call
from shellgames.programs.formats import choose
from shellgames.programs.registry import program
from shellgames.programs.text.inputs import complaint


@program("tee", options="a|append i|ignore-interrupts p|output-error=?", files_only=True)
async def tee(call: Call) -> int:
    if "i" in call.options:
        call.process.ignored_signals |= {signal.SIGINT}
    choose(call.options.get("p") or "warn", "--output-error", "warn warn-nopipe exit exit-nopipe")
    flags = APPEND_FLAGS if "a" in call.options else WRITE_FLAGS
    opened = [("standard output", call.stdout.hold())]
    try:
        for path in call.operands:
            with call.reporting("{}", path):
                opened.append((path, await call.process.open(path, flags)))
            await call.checkpoint()
        working = opened.copy()
        while working and (chunk := await call.stdin.read()):
            for path, stream in working.copy():
                try:
                    await stream.write(chunk)
                except OSError as error:
                    call.fail(complaint("{}", path, error.errno))
                    working.remove((path, stream))
                except Killed as death:
                    if death.number != signal.SIGPIPE or "p" not in call.options:
                        raise
                    working.remove((path, stream))
                await call.checkpoint()
    finally:
        for _, stream in opened:
            stream.release()
    return call.status

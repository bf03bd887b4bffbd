"""What a program does when neither we, the sandbox nor the model can answer for it.

A farm leaves out the packages that it can do without, so these are Debian's own rarer tools.
"""

import dataclasses
import re

from shellgames.images.recordings import UNKNOWN_LONG
from shellgames.posix.errors import Unsupported, UsageError
from shellgames.posix.text import decode
from shellgames.programs import recorded
from shellgames.programs.call import Call
from shellgames.programs.registry import Main, Program

_SHELL_SCRIPT = re.compile(rb"#! ?(/(?:usr/)?bin/(?:ba)?sh)( -\w+)?\s")


class Deferred(Unsupported):
    """A hand-over to the sandbox or the model, with what to do if neither is there."""

    def __init__(self, fallback: Main) -> None:
        super().__init__()
        self.fallback = fallback


async def last_resort(call: Call, exact: Program | None, gap: Unsupported | None) -> int:
    """Run the program's fallback if it has one, and else have it refuse in its own words."""
    if exact and not gap:
        try:
            return await exact.run(call.process)
        except Unsupported as unsupported:
            gap = unsupported
    if exact and isinstance(gap, Deferred):
        return await dataclasses.replace(exact, main=gap.fallback).run(call.process)
    if exact and gap:
        return await exact.complain(call, UsageError(gap.complaint))
    paths = [word for word in call.arguments if word.startswith(("/", "./", "../"))]
    if missing := next((path for path in paths if not call.files.probe(path)), None):
        call.fail(f"{missing}: No such file or directory")
        return call.status
    usage = recorded.run_of(call, [])
    if usage and usage.status:
        return await recorded.play(call, usage)
    if recorded.run_of(call, [UNKNOWN_LONG]) and (hint := recorded.usage_hint(call)):
        call.write_error(hint)
    else:
        call.warn("Operation not supported")
    return 1


def script_command(call: Call) -> list[str] | None:
    """Return how to run an installed program that is a shell script, which needs no other route."""
    path = call.process.executable
    inode = call.files.probe(path)
    if not (inode and inode.is_file and not inode.is_made_up):
        return None
    if not (line := _SHELL_SCRIPT.match(call.memory.tree.read(inode, 0, 64))):
        return None
    return [*decode(b"".join(line.groups(b""))).split(), path, *call.arguments]

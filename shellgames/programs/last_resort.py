"""What a program does when neither we, the sandbox nor the model can answer for it.

A farm leaves out what it can do without, so these are the rarest of Debian's essential tools, and
the options that a computed program lacks.
"""

import dataclasses
import functools

from shellgames.images.recordings import UNKNOWN_LONG
from shellgames.posix.errors import Unsupported, UsageError
from shellgames.posix.shebang import SHEBANG_BYTES, interpreter_of, is_shell_script
from shellgames.programs import recorded
from shellgames.programs.call import Call
from shellgames.programs.registry import Main, Program, program

# Registers a program that the sandbox or the model answers where there is one.
fallback = functools.partial(program, fallback=True, files_only=True, short_name=True)


class Deferred(Unsupported):
    """A hand-over to the sandbox or the model, with what to do if neither is there."""

    def __init__(self, fallback: Main) -> None:
        super().__init__()
        self.fallback = fallback


async def last_resort(call: Call, exact: Program | None, gap: Unsupported | None) -> int:
    """Run the program's fallback if it has one, and else have it refuse in its own words."""
    if exact is None:
        return await _refuse(call)
    try:
        if isinstance(gap, Deferred):
            exact = dataclasses.replace(exact, main=gap.fallback)
        elif exact.grammar and (exact.fallback or not exact.files_only):
            # To overlook an option shows less than to deny one that the help lists. With a
            # program that works on files, it would spoil a script's data without a word.
            exact = dataclasses.replace(exact, grammar=exact.grammar.lenient())
        elif gap:
            raise gap
        return await exact.run(call.process)
    except Unsupported as unsupported:
        return await exact.complain(call, UsageError(unsupported.complaint))


async def _refuse(call: Call) -> int:
    paths = [word for word in call.arguments if word.startswith(("/", "./", "../"))]
    if missing := next((path for path in paths if not call.files.probe(path)), None):
        call.fail(f"{missing}: No such file or directory")
        return call.status
    usage = recorded.run_of(call, [])
    if usage and usage.status:
        return await recorded.play(call, usage)
    hint = recorded.usage_hint(call) if recorded.run_of(call, [UNKNOWN_LONG]) else None
    if hint and UNKNOWN_LONG[2:] not in hint:
        call.write_error(hint)
    elif help_ := recorded.run_of(call, ["--help"]):
        await recorded.play(call, help_)
    else:
        call.warn("invalid argument")
    return 1


def script_command(call: Call) -> list[str] | None:
    """Return how to run an installed program that is a shell script, which needs no other route."""
    path = call.process.executable
    inode = call.files.probe(path)
    if not (inode and inode.is_file and not inode.is_made_up):
        return None
    head = call.memory.tree.read(inode, 0, SHEBANG_BYTES)
    return [*interpreter_of(head), path, *call.arguments] if is_shell_script(head) else None

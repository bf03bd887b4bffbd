"""What a program says when neither we, the sandbox nor the model can answer for it."""

import dataclasses

from shellgames.posix.errors import Unsupported, UsageError
from shellgames.programs.call import Call
from shellgames.programs.registry import Main, Program


class Deferred(Unsupported):
    """A hand-over to the sandbox or the model, with what to do if neither is there."""

    def __init__(self, fallback: Main) -> None:
        super().__init__()
        self.fallback = fallback


async def last_resort(call: Call, exact: Program | None, gap: Unsupported | None) -> int:
    """Run the program's fallback if it has one, and else fail as the real one might."""
    if exact and not gap:
        try:
            return await exact.run(call.process)
        except Unsupported as unsupported:
            gap = unsupported
    if exact and isinstance(gap, Deferred):
        return await dataclasses.replace(exact, main=gap.fallback).run(call.process)
    if exact and gap:
        return await exact.complain(call, UsageError(gap.complaint))
    _excuse(call)
    return call.status


def _usage(call: Call) -> str:
    return f"Usage: {call.name} [OPTION]... [ARG]..."


def _excuse(call: Call) -> None:
    paths = [word for word in call.arguments if word.startswith(("/", "./", "../"))]
    if missing := next((path for path in paths if not call.files.probe(path)), None):
        call.fail(f"{missing}: No such file or directory")
    elif call.arguments:
        call.fail("Permission denied" if call.files.credentials.uid else "Operation not permitted")
    else:
        call.write_error(f"{_usage(call)}\n")
        call.status = 1

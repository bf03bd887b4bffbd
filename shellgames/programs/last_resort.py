"""What a program says when neither we, the sandbox nor the model can answer for it."""

import dataclasses

from shellgames.posix.errors import Unsupported, UsageError
from shellgames.programs.call import Call
from shellgames.programs.packages.owners import owner_of_program
from shellgames.programs.packages.versions import version_notice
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
    try:
        if await _answered_about_itself(call, exact):
            return 0
    except OSError as error:
        call.fail(f"write error: {error.strerror}")
        return call.status
    if exact and gap:
        return exact.complain(call, UsageError(gap.complaint))
    _excuse(call)
    return call.status


async def _answered_about_itself(call: Call, exact: Program | None) -> bool:
    if "--version" in call.arguments or call.arguments in (["-V"], ["-v"], ["version"]):
        await call.print(await _version(call))
    elif "--help" in call.arguments or call.arguments == ["-h"]:
        hint = exact.hint.replace("{name}", call.name).strip() if exact else ""
        await call.print(
            hint.partition("\n\n")[0] if hint.lower().startswith("usage") else _usage(call),
            "",
            "      --help        display this help and exit",
            "      --version     output version information and exit",
        )
    else:
        return False
    return True


def _usage(call: Call) -> str:
    return f"Usage: {call.name} [OPTION]... [ARG]..."


async def _version(call: Call) -> str:
    name, package = call.program, await owner_of_program(call, call.program)
    package = package or call.memory.machine.packages.get(name)
    return version_notice(name, package) if package else name


def _excuse(call: Call) -> None:
    paths = [word for word in call.arguments if word.startswith(("/", "./", "../"))]
    if missing := next((path for path in paths if not call.files.probe(path)), None):
        call.fail(f"{missing}: No such file or directory")
    elif call.arguments:
        call.fail("Permission denied" if call.files.credentials.uid else "Operation not permitted")
    else:
        call.write_error(f"{_usage(call)}\n")
        call.status = 1

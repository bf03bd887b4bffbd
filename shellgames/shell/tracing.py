"""Telling of a command before it runs: `set -x` and the DEBUG trap."""

import contextlib
from typing import TYPE_CHECKING

from shellgames.posix.text import encode
from shellgames.shell.predicates import parse_integer
from shellgames.shell.prompt import expand_prompt
from shellgames.shell.syntax.tree import Command, Simple, Word

if TYPE_CHECKING:
    from shellgames.shell import Shell


async def announce(shell: "Shell", command: Command) -> int:
    """Return the status of the DEBUG trap."""
    if not shell.traps.running:
        shell.command = command
    is_news = "DEBUG" in shell.traps.actions and command is not shell.forked_for
    return await shell.traps.fire("DEBUG") if is_news else 0


async def announce_header(shell: "Shell", header: str) -> None:
    """Run the DEBUG trap for the first line of a `for` or a `case`."""
    if "DEBUG" in shell.traps.actions:
        await announce(shell, Simple((), [Word([], header, header)], (), shell.line))


async def trace(shell: "Shell", text: str) -> None:
    statuses = shell.status, shell.substitution_status
    shell.options.discard("xtrace")
    try:
        prefix = await expand_prompt(shell, "PS4")
    finally:
        shell.options.add("xtrace")
    shell.status, shell.substitution_status = statuses
    repeated = "" if shell.dash else prefix[:1] * (shell.trace_depth - 1)
    number = parse_integer(shell.variables.get("BASH_XTRACEFD") or "")
    stream = None if shell.dash or number is None else shell.process.descriptors.get(number)
    with contextlib.suppress(OSError):
        (stream or shell.process.stream(2)).write_now(encode(f"{repeated}{prefix}{text}\n"))

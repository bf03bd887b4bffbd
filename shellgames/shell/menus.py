"""The menu of `select`."""

import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from shellgames.posix.text import decode, encode
from shellgames.shell.assignment import assign
from shellgames.shell.errors import LeaveLoop
from shellgames.shell.predicates import parse_integer

if TYPE_CHECKING:
    from shellgames.shell import Shell

_TAB = 8


async def selections(shell: "Shell", choices: list[str]) -> AsyncIterator[str]:
    """Yield what is chosen, which is empty for an answer that names nothing."""
    answer = ""
    while choices:
        if not answer:
            await _show(shell, choices)
        prompt = shell.variables.get("PS3")
        shell.write_error("#? " if prompt is None else prompt)
        await shell.checkpoint()
        line = b""
        with contextlib.suppress(OSError):
            line = await shell.process.stream(0).readline()
        if not line:
            with contextlib.suppress(OSError):
                await shell.process.stream(1).write(b"\n")
            raise LeaveLoop(1, resume=False, status=1)
        answer = decode(line).removesuffix("\n")
        assign(shell, "REPLY", answer)
        if answer:
            number = parse_integer(answer) or 0
            yield choices[number - 1] if 0 < number <= len(choices) else ""


async def _show(shell: "Shell", choices: list[str]) -> None:
    screen = max(parse_integer(shell.variables.get("COLUMNS") or "") or 0, 0) or 80
    digits = len(str(len(choices)))
    width = max(map(len, choices)) + digits + len(")   ")
    rows = -(-len(choices) // max(screen // width, 1))
    rows = len(choices) if rows == 1 else rows
    for row in range(rows):
        pieces = []
        for column, index in enumerate(range(row, len(choices), rows)):
            cell = f"{index + 1:>{digits if column else len(str(rows))}}) {choices[index]}"
            start, end = column * width + len(cell), (column + 1) * width
            tabs = end // _TAB - start // _TAB
            gap = "\t" * tabs + " " * (end % _TAB if tabs else end - start)
            pieces.append(cell + gap * (index + rows < len(choices)))
            await shell.checkpoint()
        with contextlib.suppress(OSError):
            await shell.process.stream(2).write(encode("".join(pieces) + "\n"))

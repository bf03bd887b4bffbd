"""Typing a script as one line, and learning its exit status."""

import re
from typing import NamedTuple

from evaluation.terminals import Terminal
from evaluation.terminals.session import SessionTerminal
from shellgames.kernel.limits import Limits
from shellgames.kernel.process import Process
from shellgames.memory.image import Image
from shellgames.programs.call import Call
from shellgames.router import SandboxRoute
from shellgames.shell import Shell

PATIENCE_S = 30
_STATUS = re.compile(r"\[status (\d+)\]\n*\Z")
_UNTYPABLE = re.compile(r"[\0-\x1f\x7f!'\\]")


class Reply(NamedTuple):
    output: str
    status: int | None  # None: it did not end

    @property
    def lines(self) -> list[str]:
        return [line.strip() for line in self.output.splitlines() if line.strip()]


class NotJudged(Exception):
    """The message is the reason."""


class ModelSpy:
    """A `ModelRoute` that notes what a farm would ask its model, since an audit asks nothing."""

    was_asked = False

    async def answer(self, call: Call) -> int:
        self.was_asked = True
        return 0

    async def invent(self, process: Process, path: str) -> None:
        return

    async def answer_line(self, shell: Shell, line: str) -> int | None:
        return None

    def line_finished(self, shell: Shell, line: str, status: int) -> None:
        return

    async def close(self) -> None:
        return


class AuditTerminal(SessionTerminal):
    def __init__(
        self, image: Image, limits: Limits, sandbox: SandboxRoute | None, spy: ModelSpy | None
    ) -> None:
        super().__init__(image, limits, None, sandbox, PATIENCE_S, lambda: 0)
        self._router.model = spy


class Visitor:
    def __init__(self, terminal: Terminal, spy: ModelSpy | None = None) -> None:
        self.terminal, self._spy = terminal, spy

    async def run(self, script: str) -> Reply:
        """Run it in a subshell, into a pipe, so that nothing pages, colours or pads."""
        return await self._type(
            f'( (eval {quoted(script)}); echo "[status $?]") </dev/null 2>&1|cat'
        )

    async def errors_of(self, line: str) -> Reply:
        """Run it in the login shell itself, so that `cd` and variables last."""
        return await self._type(f'eval {quoted(line)} </dev/null >/dev/null; echo "[status $?]"')

    async def _type(self, line: str) -> Reply:
        if self._spy:
            self._spy.was_asked = False
        output = (await self.terminal.type(line)).output
        if self._spy and self._spy.was_asked:
            raise NotJudged("the model would answer")
        ending = _STATUS.search(output)
        return Reply(output[: ending.start()], int(ending[1])) if ending else Reply(output, None)


def quoted(text: str) -> str:
    """Quote for an interactive bash, where a tab completes and `!` recalls."""
    return "$'" + _UNTYPABLE.sub(lambda match: f"\\x{ord(match[0]):02x}", text) + "'"

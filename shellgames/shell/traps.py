"""Traps, and what a signal does to a shell."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING, Any

from shellgames.kernel.process import Process, clone
from shellgames.kernel.stopping import STOP_SIGNALS
from shellgames.posix.errors import Killed
from shellgames.shell.errors import ExitShell, Jump
from shellgames.shell.limits import TRAP_CHARACTERS
from shellgames.shell.signals import SIGNAL_NAMES, signal_number

if TYPE_CHECKING:
    from shellgames.shell import Shell

_ENDING = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
_SURVIVED = {signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, *STOP_SIGNALS}  # at a prompt
_INHERITED_WITH = {"ERR": "errtrace", "DEBUG": "functrace", "RETURN": "functrace"}
_ORIGINS = {
    "EXIT": "exit trap",
    "ERR": "error trap",
    "DEBUG": "debug trap",
    "RETURN": "return trap",
}


class Traps:
    def __init__(self, shell: "Shell") -> None:
        self.actions: dict[str, str] = {}  # by a signal's name without SIG, or EXIT, ERR and so on
        self.inherited: dict[str, str] = {}  # a subshell lists its parent's until it sets its own
        # What was ignored when the shell started stays so.
        self._fixed = frozenset() if shell.interactive else shell.process.ignored_signals
        for number in () if shell.dash else self._fixed & SIGNAL_NAMES.keys():
            self.actions[SIGNAL_NAMES[number]] = ""
        self._attach(shell)

    def _attach(self, shell: "Shell") -> None:
        self._shell = shell
        self.pending: list[int] = []
        self.status_before = 0  # the running trap began with it, and a bare `exit` there keeps it
        self.dying = False  # a fatal signal came, and only tidying up is left
        self.awaited: Sequence[Process] = ()  # the children in the foreground
        self.running: set[str] = set()
        self._task: asyncio.Task[Any] | None = None
        self._interruption = 0
        shell.process.on_signal = self._receive

    def fork(self, shell: "Shell") -> "Traps":
        twin = clone(self)
        twin.inherited = {} if shell.dash else self.actions or self.inherited
        twin.actions = {
            name: action
            for name, action in self.actions.items()
            if not action or _INHERITED_WITH.get(name) in shell.options
        }
        twin._attach(shell)
        return twin

    def set(self, name: str, action: str | None) -> None:
        if action and len(action) > TRAP_CHARACTERS:
            raise Killed
        if signal_number(name) in self._fixed:
            return
        self.inherited = {}
        self.actions.pop(name, None)
        if action is not None:
            self.actions[name] = action
        if number := signal_number(name):
            process = self._shell.process
            process.ignored_signals -= {number}
            process.ignored_signals |= {number} if action == "" else set()

    def suspend(self, *only: str) -> dict[str, str]:
        """Take away the traps that a function does not inherit."""
        if not self.actions:
            return {}
        options = self._shell.options
        names = [name for name in self.actions if name in (only or _INHERITED_WITH)]
        return {
            name: self.actions.pop(name) for name in names if _INHERITED_WITH[name] not in options
        }

    def resume(self, suspended: dict[str, str]) -> None:
        for name, action in suspended.items():
            self.actions.setdefault(name, action)

    async def fire(self, name: str) -> int:
        action, shell = self.actions.get(name), self._shell
        if not action or name in self.running:
            return 0
        self.status_before = shell.status
        before = shell.status, shell.line, shell.command, shell.pipe_status
        self.running.add(name)
        shell.final_command = None
        try:
            origin = _ORIGINS.get(name, "trap")
            status = await shell.run_text(action, origin, None if name in _INHERITED_WITH else 1)
        finally:
            self.running.remove(name)
        shell.status, shell.line, shell.command, shell.pipe_status = before
        return status

    def note_child(self) -> None:
        if self.actions.get("CHLD") and "CHLD" not in self.running:
            self.pending.append(signal.SIGCHLD)

    async def run_pending(self) -> None:
        while self.pending:
            await self.fire(SIGNAL_NAMES[self.pending.pop(0)])

    async def fire_exit(self, status: int) -> int:
        """Run the EXIT trap, and return the status to end with."""
        self._shell.status = status
        try:
            await self.fire("EXIT")
        except ExitShell as exit:
            return exit.status
        except Jump:
            pass
        finally:
            self.actions.pop("EXIT", None)
        return status

    @contextlib.asynccontextmanager
    async def interruptible(self) -> AsyncIterator[None]:
        """Have a signal that the shell must act on raise `Killed` in the block."""
        outer, task = self._task, asyncio.current_task()
        assert task is not None
        self._task = task
        try:
            try:
                yield
            finally:
                if self._interruption:
                    await asyncio.sleep(0)  # it may have signalled itself, and not waited since
        except asyncio.CancelledError:
            number, self._interruption = self._interruption, 0
            if number and not task.uncancel():
                raise Killed(number) from None
            raise
        finally:
            self._task = outer

    def _receive(self, number: int) -> bool:
        shell = self._shell
        if number and SIGNAL_NAMES.get(number) in self.actions:
            if number not in self.pending:
                self.pending.append(number)
            shell.process.context.note_change()
            return True
        if shell.at_prompt and number in _SURVIVED:
            running = shell.process.context.running
            if number == signal.SIGINT and not any(each.pid in running for each in self.awaited):
                self._interrupt(number)
            return True
        has_last_words = shell.at_prompt or "EXIT" in self.actions
        if number in _ENDING and has_last_words and self._task and not self.dying:
            self.dying = True
            self._interrupt(number)
            return True
        return False

    def _interrupt(self, number: int) -> None:
        if self._task:
            if not self._interruption:
                self._task.cancel()
            self._interruption = number

"""Counts a case's tokens and failed calls, and holds a whole run to its cap."""

import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from evaluation.terminals import Answer, Terminal
from shellgames.backends.budgets import estimate_tokens
from shellgames.backends.contract import (
    ModelError,
    Models,
    Priority,
    Reply,
    Request,
    Serving,
    Ticket,
)
from shellgames.backends.settings import Role

Spend: TypeAlias = Callable[[int], Awaitable[bool]]


class Purse:
    """One for a run. A prompt is paid for beforehand, so only replies can pass the cap."""

    def __init__(self, cap: int, spent: int = 0) -> None:
        self._cap = cap
        self._spent = spent

    async def spend(self, tokens: int) -> bool:
        """Say whether the run is within its cap. A negative number is a refund."""
        self._spent += tokens
        return self._spent <= self._cap

    async def spent(self) -> int:
        return self._spent


@dataclass
class _Bill:
    prompt_tokens: int = 0
    completion_tokens: int = 0
    failures: list[str] = field(default_factory=list)


class Meter:
    """`Models` for one case. Each call is billed to the line that was typed last.

    `roles` is fixed: if a lost model were reported, the exact route would quietly answer for it.
    """

    def __init__(self, models: Models, roles: Mapping[Role, Serving], spend: Spend) -> None:
        self.exhausted = False
        self.line = 0
        self._models = models
        self._roles = roles
        self._spend = spend
        self._bills: dict[int, _Bill] = defaultdict(_Bill)
        self._calls = 0
        self._waited_s = self._busy_since = 0.0

    async def serving(self) -> Mapping[Role, Serving]:
        return self._roles

    async def submit(self, request: Request, ticket: Ticket) -> Reply:
        bill, estimate = self._bills[self.line], estimate_tokens(request.text)
        self._count_call(+1)
        try:
            if not await self._spend(estimate):
                self.exhausted = True
                await self._spend(-estimate)
                raise ModelError("budget")
            reply = await self._models.submit(request, ticket)
            await self._settle(bill, reply, estimate)
            return reply
        except ModelError as error:
            if error.prompt_tokens:
                await self._settle(bill, error, estimate)
            if ticket.priority != Priority.GUESS:
                bill.failures.append(f"the {request.role} call failed ({error})")
            raise
        finally:
            self._count_call(-1)

    def promote(self, ticket: Ticket) -> None:
        self._models.promote(ticket)

    def cancel(self, ticket: Ticket) -> None:
        self._models.cancel(ticket)

    def waited_s(self) -> float:
        """Return the time so far in which some call was under way."""
        return self._waited_s + (time.monotonic() - self._busy_since if self._calls else 0)

    def bill(self, answers: Sequence[Answer]) -> None:
        for line, answer in enumerate(answers, 1):
            bill = self._bills[line]
            answer.prompt_tokens = bill.prompt_tokens
            answer.completion_tokens = bill.completion_tokens
            answer.error = next(iter(bill.failures), answer.error)

    async def _settle(self, bill: _Bill, outcome: Reply | ModelError, estimate: int) -> None:
        bill.prompt_tokens += outcome.prompt_tokens
        bill.completion_tokens += outcome.completion_tokens
        await self._spend(outcome.prompt_tokens + outcome.completion_tokens - estimate)

    def _count_call(self, change: int) -> None:
        self._waited_s, self._busy_since = self.waited_s(), time.monotonic()
        self._calls += change


class Exhausted(Exception):
    """The tokens ran out in the middle of a case, which therefore does not count."""


@dataclass
class Metered:
    """A terminal that tells its meter which line is being answered."""

    terminal: Terminal
    meter: Meter

    async def prepare(self, setup: Sequence[str]) -> None:
        await self.terminal.prepare(setup)

    async def type(self, line: str) -> Answer:
        self.meter.line += 1
        answer = await self.terminal.type(line)
        if self.meter.exhausted:
            raise Exhausted
        return answer

    async def settle(self) -> None:
        await self.terminal.settle()

    async def close(self) -> None:
        await self.terminal.close()

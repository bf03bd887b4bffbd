"""Syntax trees turned into closures: plain functions where possible, coroutines where need be.

A coroutine costs several times as much as a call, and most of a script never has to wait. So
each piece of `Code` says whether it does, and only what encloses such a piece waits too.
"""

import asyncio
import operator
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from enum import Enum, auto
from time import perf_counter as clock
from typing import Any, NamedTuple, TypeAlias

from shellgames.kernel.process import Process
from shellgames.posix.errors import Killed
from shellgames.programs.text.inputs import POLL_S

STALL_S = 0.2  # the longest that code which cannot yield may go on
CALL_DEPTH = 10_000
CALLS_PER_TASK = 25  # a new task starts with an empty Python stack

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}

Thunk: TypeAlias = Callable[[], Any]


class Code(NamedTuple):
    run: Thunk
    waits: bool = False  # if so, `run` returns an awaitable


class Jump(Enum):
    """What a statement returns to leave the statements around it. Other results are ignored."""

    BREAK = auto()
    CONTINUE = auto()
    RETURN = auto()
    NEXT = auto()  # record


class Pace:
    """Keeps a script within its budget, and out of other sessions' way."""

    def __init__(self, process: Process, flush: Callable[[], Awaitable[None]]) -> None:
        self.deadline = 0.0  # a hot loop may compare this with `clock()` instead of calling `due`
        self._turn_is_over = process.budget.due
        self._flush = flush
        self._run_in_turn = process.context.account.run
        self._overdue_since: float | None = None
        self._depth = 0

    def due(self) -> bool:
        return clock() > self.deadline

    async def pause(self) -> None:
        """Await this whenever `due()`."""
        await self._flush()
        if self._turn_is_over():
            await asyncio.sleep(0)
            self._turn_is_over()  # which starts the next turn
        self.deadline, self._overdue_since = clock() + POLL_S, None

    def pulse(self) -> None:
        """Call this before slow work in a place that cannot yield."""
        if clock() <= self.deadline:
            return
        if not self._turn_is_over():
            self._overdue_since = None
        elif self._overdue_since is None:
            self._overdue_since = time.thread_time()
        elif time.thread_time() - self._overdue_since > STALL_S:
            raise Killed

    async def enter(self, body: Code) -> Any:
        """Run the body of a function, which may be deep in recursion."""
        if self.due():
            await self.pause()
        if not body.waits:
            return body.run()
        if self._depth >= CALL_DEPTH:
            raise RecursionError
        self._depth += 1
        try:
            work: Coroutine[Any, Any, Any] = body.run()
            if self._depth % CALLS_PER_TASK:
                return await work
            return await asyncio.create_task(self._run_in_turn(work, lambda: True))
        finally:
            self._depth -= 1


def constant(value: Any) -> Code:
    return Code(lambda: value)


NO_CODE = constant(None)


async def evaluate(code: Code) -> Any:
    return await code.run() if code.waits else code.run()


async def evaluate_all(codes: Sequence[Code]) -> list[Any]:
    values = []
    for run, waits in codes:
        values.append(await run() if waits else run())
    return values


def combine(build: Callable[..., Thunk], *operands: Code) -> Code:
    """Build code from a plain function of plain operands, even if some of the operands wait."""
    if not any(each.waits for each in operands):
        return Code(build(*(each.run for each in operands)))
    values: list[Any] = []

    def slot(index: int) -> Thunk:
        return lambda: values[index]

    finish = build(*map(slot, range(len(operands))))

    async def run() -> Any:
        values[:] = await evaluate_all(operands)  # nothing waits between here and their use
        return finish()

    return Code(run, waits=True)


def apply(function: Callable[..., Any], *operands: Code) -> Code:
    """Build a call of `function` on the operands' values."""

    def build(*thunks: Thunk) -> Thunk:
        if len(thunks) == 1:
            only = thunks[0]
            return lambda: function(only())
        if len(thunks) == 2:
            left, right = thunks
            return lambda: function(left(), right())
        if len(thunks) == 3:
            first, second, third = thunks
            return lambda: function(first(), second(), third())
        return lambda: function(*[each() for each in thunks])

    return combine(build, *operands)


def apply_waiting(function: Callable[..., Awaitable[Any]], *operands: Code) -> Code:
    async def run() -> Any:
        return await function(*await evaluate_all(operands))

    return Code(run, waits=True)


def choose(condition: Code, then: Code, otherwise: Code) -> Code:
    test, yes, no = condition.run, then.run, otherwise.run
    if not (condition.waits or then.waits or otherwise.waits):
        if otherwise is NO_CODE:
            return Code(lambda: test() and yes())
        return Code(lambda: yes() if test() else no())

    async def run() -> Any:
        branch, waits = then if (await test() if condition.waits else test()) else otherwise
        return await branch() if waits else branch()

    return Code(run, waits=True)


def sequence(statements: Sequence[Code]) -> Code:
    statements = [each for each in statements if each is not NO_CODE]
    if len(statements) <= 1:
        return statements[0] if statements else NO_CODE
    thunks = [each.run for each in statements]

    def run() -> Jump | None:
        for thunk in thunks:
            if type(result := thunk()) is Jump:
                return result
        return None

    async def run_waiting() -> Jump | None:
        for thunk, waits in statements:
            if type(result := await thunk() if waits else thunk()) is Jump:
                return result
        return None

    return Code(run_waiting, waits=True) if any(each.waits for each in statements) else Code(run)


def loop(pace: Pace, condition: Code, body: Code, step: Code, *, body_first: bool = False) -> Code:
    (test, test_waits), (work, work_waits), (advance, advance_waits) = condition, body, step

    async def run() -> Jump | None:
        first = body_first
        while first or (await test() if test_waits else test()):
            first = False
            result = await work() if work_waits else work()
            if type(result) is Jump and result is not Jump.CONTINUE:
                return None if result is Jump.BREAK else result
            if advance_waits:
                await advance()
            else:
                advance()
            if clock() > pace.deadline:
                await pace.pause()
        return None

    return Code(run, waits=True)

"""Each source's share of an event loop, however many connections or processes it has.

This is deficit round robin. A source may spend `QUANTUM_S` in each round of the loop, and its
network a few times that. A step cannot be interrupted, so one that overruns leaves a debt, and the
source sits out the rounds that pay it off. Those rounds pass in microseconds if nobody else has
work, so a long job runs at full speed on a quiet farm, and is slowed only in favour of others.
"""

import asyncio
import functools
import time
import types
import weakref
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Generator
from typing import Any, Protocol, TypeVar

from shellgames.shares.holdings import network_of

QUANTUM_S = 0.001
NETWORK_QUANTA = 4

Step = Callable[[], bool]  # a small piece of work, which says whether there is more
_Result = TypeVar("_Result")


class Brake(Protocol):
    """A further reason for a coroutine to wait between its steps."""

    released: asyncio.Event

    def check(self) -> None:
        """Called after each step. It may clear `released`."""


class TimeShare:
    def __init__(self, quantum_s: float = QUANTUM_S, network: "TimeShare | None" = None) -> None:
        self._quantum_s = quantum_s
        self._network = network
        self._spent_s = 0.0
        self._waiting: OrderedDict[Step, None] = OrderedDict()
        self._long_waiting: OrderedDict[Step, None] = OrderedDict()
        self._serving = False
        self._metering = False  # the running task is one that `metered` drives
        self._renewal: asyncio.Handle | None = None

    def run(self, step: Step, *, long: bool = False) -> None:
        """Call `step` until it returns False: now if there is time, and in turn with others.

        A `long` step lets the source's other ones pass, so that its own jobs leave it a prompt.
        """
        (self._long_waiting if long else self._waiting)[step] = None
        self._serve()

    async def metered(
        self,
        work: Awaitable[_Result],
        is_long: Callable[[], bool] = lambda: False,
        brake: Brake | None = None,
    ) -> _Result:
        """Await `work`, and resume it only in this source's time."""
        return await (work if self._metering else self._drive(work.__await__(), is_long, brake))

    @types.coroutine
    def _drive(
        self, work: Generator[Any, Any, _Result], is_long: Callable[[], bool], brake: Brake | None
    ) -> Generator[Any, None, _Result]:
        # A cancellation waits for its turn too, or a loop around a timeout would run for free.
        error: BaseException | None = None
        try:
            while True:
                prepaid_s = 0.0
                try:
                    while brake and not brake.released.is_set():
                        yield from brake.released.wait().__await__()
                    if not self._is_free:
                        turn = asyncio.get_running_loop().create_future()
                        self.run(functools.partial(self._grant, turn), long=is_long())
                        yield from turn
                        prepaid_s = self._quantum_s
                except asyncio.CancelledError as cancellation:
                    error = cancellation
                    continue
                began, self._metering = time.perf_counter(), True
                try:
                    awaited = work.throw(error) if error else work.send(None)
                finally:
                    error, self._metering = None, False
                    self.charge(max(0.0, time.perf_counter() - began - prepaid_s))
                    if brake:
                        brake.check()
                try:
                    yield awaited
                except GeneratorExit:
                    raise
                except BaseException as thrown:
                    error = thrown
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        finally:
            work.close()

    def _grant(self, turn: asyncio.Future[None]) -> bool:
        """The task runs only in the next round, so it pays a quantum ahead, or all would wake."""
        if not turn.done():
            turn.set_result(None)
            self.charge(self._quantum_s)
        return False

    @property
    def _is_free(self) -> bool:
        if self._waiting or self._long_waiting or self._spent_s >= self._quantum_s:
            return False
        return self._network is None or self._network._is_free

    @property
    def _can_serve(self) -> bool:
        return self._spent_s < self._quantum_s and bool(self._waiting or self._long_waiting)

    def _serve(self) -> None:
        if self._network:
            if self._can_serve:
                self._network.run(self._take_step)
        elif not self._serving:
            self._serving = True
            try:
                while self._take_step():
                    pass
            finally:
                self._serving = False

    def _take_step(self) -> bool:
        if self._can_serve:
            queue = self._waiting or self._long_waiting
            step, _ = queue.popitem(last=False)
            began = time.perf_counter()
            try:
                if step():
                    queue[step] = None
            finally:
                self._spend(time.perf_counter() - began)
        return self._can_serve

    def charge(self, seconds: float) -> None:
        self._spend(seconds)
        if self._network:
            self._network._spend(seconds)

    def _spend(self, seconds: float) -> None:
        self._spent_s += seconds
        if self._spent_s >= self._quantum_s and not self._renewal:
            self._renewal = asyncio.get_running_loop().call_soon(self._renew)

    def _renew(self) -> None:
        self._renewal = None
        self._spend(-self._quantum_s)
        self._serve()


class TimeShares:
    """The shares of one event loop. Each lasts while something refers to it."""

    def __init__(self) -> None:
        self._shares = weakref.WeakValueDictionary[str, TimeShare]()

    def of(self, source: str) -> TimeShare:
        if share := self._shares.get(source):
            return share
        network = self._shares.setdefault(network_of(source), TimeShare(NETWORK_QUANTA * QUANTUM_S))
        return self._shares.setdefault(source, TimeShare(network=network))

"""One source's share of the event loop, however many connections it opens."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable

SLICE_S = 0.001  # of each round of the event loop

Step = Callable[[], bool]  # a small piece of work, which says whether there is more


class TimeShare:
    """Work past the slice waits for the next round. No time is lost while nobody else has any."""

    def __init__(self) -> None:
        self.connections = 0
        self._waiting: OrderedDict[Step, None] = OrderedDict()
        self._spent_s = 0.0
        self._serving = False
        self._renewal: asyncio.Handle | None = None

    def run(self, step: Step) -> None:
        """Call `step` until it returns False: now if there is time, and in turn with others."""
        self._waiting[step] = None
        self._serve()

    def _serve(self) -> None:
        if self._serving or not self._waiting:
            return
        self._serving = True
        self._renewal = self._renewal or asyncio.get_running_loop().call_soon(self._renew)
        began = time.monotonic() - self._spent_s
        try:
            while self._waiting and self._spent_s < SLICE_S:
                step, _ = self._waiting.popitem(last=False)
                if step():
                    self._waiting[step] = None
                self._spent_s = time.monotonic() - began
        finally:
            self._serving = False

    def _renew(self) -> None:
        # What a long step overran is paid back in the next rounds, so others get theirs sooner.
        self._renewal, self._spent_s = None, max(0.0, self._spent_s - SLICE_S)
        self._serve()

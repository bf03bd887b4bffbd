"""Talking to Ray's head without stalling the event loop, and so every shell, when it is away."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import ray
from ray.exceptions import RayError

Result = TypeVar("Result")
LOOKUP_S = 5.0  # a head that takes longer is not waited for


def in_background(ask_head: Callable[[], Result]) -> Future[Result]:
    """Unlike an executor's, this thread is not waited for when the program ends."""
    outcome: Future[Result] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(ask_head())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name=__name__, daemon=True).start()
    return outcome


def finish() -> None:
    """Wait for what runs in the background, which Ray's shutdown would pull the floor from."""
    for thread in threading.enumerate():
        if thread.name == __name__:
            thread.join(LOOKUP_S)


class NamedActor:
    """`handle` is None until the actor is found, and a caller that sees it fail resets it."""

    def __init__(self, name: str, namespace: str | None, absent_s: float) -> None:
        self.handle: Any = None
        self._name = name
        self._namespace = namespace
        self._absent_s = absent_s  # how long it is believed that there is no such actor
        self._lookup: Future[None] | None = None
        self._asked = -absent_s

    async def find(self) -> Any:
        if self.handle is not None:
            return self.handle
        is_due = time.monotonic() - self._asked >= self._absent_s
        if self._lookup is None or (self._lookup.done() and is_due):
            self._asked, self._lookup = time.monotonic(), in_background(self._look)
        if not self._lookup.done():
            patience = self._asked + LOOKUP_S - time.monotonic()
            await asyncio.wait([asyncio.wrap_future(self._lookup)], timeout=max(patience, 0))
        return self.handle

    def pass_over(self) -> None:
        """Take the actor for absent, for a while."""
        self.handle, self._asked = None, time.monotonic()

    def _look(self) -> None:
        with contextlib.suppress(ValueError, RayError):
            self.handle = ray.get_actor(self._name, self._namespace)

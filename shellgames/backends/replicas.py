"""The running copies of one model: checked, restarted, added under load and retired when idle."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from shellgames.backends.contract import Backend, ModelError, Priority, Report, Request
from shellgames.backends.settings import Traits
from shellgames.errors import OperatorError

log = logging.getLogger(__name__)

CHECK_SECONDS = 2.0
UNRESPONSIVE_SECONDS = 15.0
GROW_AFTER_SECONDS = 1.0  # a shorter queue is gone before a new replica is up
RETIRE_AFTER_SECONDS = 60.0
MAX_RESTART_PAUSE_SECONDS = 30.0


class Replica:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.load = 0
        self.last_used = time.monotonic()
        self.suspect = asyncio.Event()  # set to have it checked at once


class Replicas:
    """Each replica has a task that keeps it alive. `on_change` runs when one comes or goes.

    A new replica reads the prompts of `warm_up`, so that no visitor waits for their fixed parts.
    """

    def __init__(
        self,
        spec: str,
        traits: Traits,
        launch: Callable[[], Backend],
        report: Report,
        on_change: Callable[[], None],
        warm_up: Sequence[Request] = (),
    ) -> None:
        self.ready: list[Replica] = []
        self.restarts = 0
        self._spec = spec
        self._traits = traits
        self._launch = launch
        self._report = report
        self._on_change = on_change
        self._warm_up = [replace(request, max_tokens=1) for request in warm_up]
        self._load_started = self._load_seconds = 0.0
        self._keepers: set[asyncio.Task[None]] = set()

    async def start(self) -> str:
        """Return the model's identity once its first replica serves. The others follow."""
        first, identity = await self._load()
        self.ready.append(first)
        self._add_keeper(first)
        for _ in range(self._traits.replicas - 1):
            self._add_keeper()
        return identity

    def seconds_until_ready(self) -> float:
        """Estimate it from how long the last replica took to load."""
        if self.ready:
            return 0.0
        return max(0.0, self._load_started + self._load_seconds - time.monotonic())

    def grow(self) -> None:
        """Add a replica, unless one is on its way or the limit is reached."""
        if len(self.ready) == len(self._keepers) < self._traits.max_replicas:
            self._add_keeper(optional=True)

    async def close(self) -> None:
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)
        while self.ready:  # a keeper that never ran has not closed its own
            await self.ready.pop().backend.close()

    def _add_keeper(self, replica: Replica | None = None, optional: bool = False) -> None:
        keeper = asyncio.create_task(self._keep(replica, optional))
        self._keepers.add(keeper)
        keeper.add_done_callback(self._keepers.discard)

    async def _load(self) -> tuple[Replica, str]:
        backend, started = self._launch(), time.monotonic()
        self._load_started = started
        try:
            identity = await backend.start(self._report)
            for request in self._warm_up:
                with contextlib.suppress(ModelError):  # a visitor's request will report it
                    await backend.complete(request, Priority.BACKGROUND)
        except BaseException:
            await backend.close()
            raise
        self._load_seconds = time.monotonic() - started
        return Replica(backend), identity

    async def _keep(self, replica: Replica | None, optional: bool) -> None:
        pause = CHECK_SECONDS
        while True:
            try:
                if replica is None:
                    replica, _ = await self._load()
                    self.ready.append(replica)
            except OperatorError as error:
                log.warning("A replica of %s did not start: %s", self._spec, error)
                await asyncio.sleep(MAX_RESTART_PAUSE_SECONDS if optional else pause)
                pause = min(pause * 2, MAX_RESTART_PAUSE_SECONDS)
            else:
                await self._serve(replica, optional)
                replica, pause = None, CHECK_SECONDS
            if optional:
                return

    async def _serve(self, replica: Replica, optional: bool) -> None:
        """Offer the replica until it fails a health check, or is optional and long idle."""
        try:
            self._on_change()
            while await _passes_next_check(replica):
                idle_seconds = 0 if replica.load else time.monotonic() - replica.last_used
                if optional and idle_seconds > RETIRE_AFTER_SECONDS:
                    return
            log.warning("A replica of %s failed its health check, and is replaced", self._spec)
            self.restarts += 1
        finally:
            self.ready.remove(replica)
            self._load_started = time.monotonic()  # of its successor, nearly
            self._on_change()
            await replica.backend.close()


async def _passes_next_check(replica: Replica) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(CHECK_SECONDS):
            await replica.suspect.wait()
    replica.suspect.clear()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(UNRESPONSIVE_SECONDS):
            return await replica.backend.healthy()
    return False

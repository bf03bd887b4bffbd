"""The actor through which every request to a pool passes, and the client that sessions hold."""

import asyncio
import contextlib
import logging
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray.exceptions import RayError

from actors.generator import MAX_CALLS, RemoteBackend, reply_of
from actors.lookup import NamedActor
from actors.placement import ON_A_WORKING_NODE
from shellgames.backends.budgets import Spending
from shellgames.backends.contract import (
    ModelError,
    Priority,
    Progress,
    Reply,
    Request,
    Serving,
    Ticket,
)
from shellgames.backends.dispatcher import Dispatcher
from shellgames.backends.settings import ModelSettings, Role
from shellgames.backends.stats import PoolStats, ProbeResult
from shellgames.errors import OperatorError

POOL_NAME = "models"
ABSENT_SECONDS = 0.5  # how long a client believes that there is no pool
ORPHAN_SECONDS = 60.0  # a pool that no gateway has followed for this long ends itself
KEPT_LOG_LINES = 200


@dataclass(frozen=True)
class News:
    """What a gateway passes on to its operator, and needs in order to rebuild the pool."""

    spec: str
    lines: list[tuple[int, str]]  # with their logging levels
    progress: Progress | None


@dataclass
class _Follower:
    lines: deque[tuple[int, str]]
    last_seen: float


class _Outbox(logging.Handler):
    """Keeps log lines for each gateway. Ray would show them only to the one that made the pool."""

    def __init__(self) -> None:
        super().__init__()
        self.followers: dict[str, _Follower] = {}

    def emit(self, record: logging.LogRecord) -> None:
        for follower in self.followers.values():
            follower.lines.append((record.levelno, self.format(record)))

    def visit(self, gateway: str) -> _Follower:
        follower = self.followers.setdefault(gateway, _Follower(deque(maxlen=KEPT_LOG_LINES), 0))
        follower.last_seen = time.monotonic()
        return follower


class GeneratorDispatch:
    """A `Dispatcher` whose replicas are Generator actors. They end when it does."""

    def __init__(self) -> None:
        self._dispatcher = Dispatcher(ModelSettings(spec="none"))
        self._progress: Progress | None = None
        self._orphan_check: asyncio.Task[None] | None = None
        self._outbox = _Outbox()
        log = logging.getLogger("shellgames")
        log.handlers, log.propagate = [self._outbox], False
        log.setLevel(logging.INFO)

    async def join(
        self,
        gateway: str,
        settings: ModelSettings,
        environment: Mapping[str, str],
        spending: Spending | None,
    ) -> ModelSettings:
        """Return the settings in force, which are those of the first gateway to join."""
        self._outbox.visit(gateway)
        if self._orphan_check is None:
            from shellgames.model_route.probes import probes  # which clients need not load

            self._orphan_check = asyncio.create_task(self._end_when_orphaned())
            self._dispatcher = Dispatcher(
                settings,
                environment,
                launch=RemoteBackend,
                probes=probes,
                report=self._note,
                spending=spending,
            )
            self._dispatcher.start()
        return self._dispatcher.settings

    async def leave(self, gateway: str) -> bool:
        """Say whether that was the last gateway, in which case the models are shut down."""
        self._outbox.followers.pop(gateway, None)
        if not self._outbox.followers:
            await self._dispatcher.close()
        return not self._outbox.followers

    async def news(self, gateway: str) -> News:
        lines = self._outbox.visit(gateway).lines
        news = News(self._dispatcher.settings.spec, list(lines), self._progress)
        lines.clear()
        return news

    async def ready(self, kind: str) -> OperatorError | None:
        try:
            await self._dispatcher.ready(kind)
        except OperatorError as error:
            return error
        return None

    async def swap(self, spec: str) -> OperatorError | None:
        try:
            await self._dispatcher.swap(spec)
        except OperatorError as error:
            return error
        return None

    async def probe(self) -> list[ProbeResult]:
        return await self._dispatcher.probe()

    async def serving(self) -> Mapping[Role, Serving]:
        return await self._dispatcher.serving()

    async def submit(self, request: Request, ticket: Ticket) -> Reply | ModelError:
        try:
            return await self._dispatcher.submit(request, ticket)
        except ModelError as error:
            return error

    async def promote(self, ticket: Ticket) -> None:
        self._dispatcher.promote(ticket)

    async def cancel(self, ticket: Ticket) -> None:
        self._dispatcher.cancel(ticket)

    async def stats(self) -> PoolStats:
        return self._dispatcher.stats()

    async def spending(self) -> Spending:
        return self._dispatcher.ledger.spending

    def _note(self, progress: Progress) -> None:
        self._progress = progress

    async def _end_when_orphaned(self) -> None:
        followers = self._outbox.followers
        while followers:
            await asyncio.sleep(ORPHAN_SECONDS / 4)
            for gateway, follower in list(followers.items()):
                if time.monotonic() - follower.last_seen > ORPHAN_SECONDS:
                    del followers[gateway]
        await self._dispatcher.close()
        ray.kill(ray.get_runtime_context().current_actor)


_DispatchActor: Any = ray.remote(GeneratorDispatch)


def create_dispatch(name: str, detached: bool) -> Any:
    return _DispatchActor.options(
        name=name,
        get_if_exists=True,
        lifetime="detached" if detached else None,
        **ON_A_WORKING_NODE,
        max_concurrency=MAX_CALLS,
    ).remote()


def find_dispatch(name: str, namespace: str | None = None) -> Any:
    """Return the pool's actor, or None."""
    with contextlib.suppress(ValueError):
        return ray.get_actor(name, namespace)
    return None


class PoolClient:
    """`Models` for any process of the cluster. It finds the pool by name, and can be pickled.

    With `background`, as for an evaluation on a live farm, visitors' commands always go first,
    and the farm's budgets are left to them.
    """

    def __init__(
        self, name: str = POOL_NAME, namespace: str | None = None, background: bool = False
    ) -> None:
        self._name = name
        self._namespace = namespace
        self._background = background
        self._pool = NamedActor(name, namespace, ABSENT_SECONDS)

    def __reduce__(self) -> tuple[type, tuple[str, str | None, bool]]:
        return PoolClient, (self._name, self._namespace, self._background)

    async def exists(self) -> bool:
        self._pool.handle = None
        return await self._pool.find() is not None

    async def serving(self) -> Mapping[Role, Serving]:
        for _ in range(2):  # the actor that we knew may have been replaced
            if actor := await self._pool.find():
                try:
                    serving: Mapping[Role, Serving] = await actor.serving.remote()
                except RayError:
                    self._pool.handle = None
                else:
                    return serving
        return {}

    async def submit(self, request: Request, ticket: Ticket) -> Reply:
        if not (actor := await self._pool.find()):
            raise ModelError("no_model")
        if self._background:
            priority = max(ticket.priority, Priority.BACKGROUND)
            ticket = replace(ticket, priority=priority, budgeted=False)
        try:
            return await reply_of(actor.submit.remote(request, ticket))
        except ModelError as error:
            if error.cause == "unreachable":
                self._pool.handle = None
            raise

    def promote(self, ticket: Ticket) -> None:
        if not self._background and (actor := self._pool.handle):
            actor.promote.remote(ticket)

    def cancel(self, ticket: Ticket) -> None:
        if actor := self._pool.handle:
            actor.cancel.remote(ticket)

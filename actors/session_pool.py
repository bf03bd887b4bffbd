"""The warm pool of Session actors, from which a gateway leases one for each session."""

import asyncio
import contextlib
import functools
import logging
import os
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Protocol

from actors import overload
from actors.session import ActorLost
from actors.session_settings import SessionSettings
from shellgames.errors import OperatorError
from shellgames.session.exchange import Batch, Exchange
from shellgames.shares import Holdings

RESTART_DELAY_S = 1.0  # after an actor that could not even start
START_TRIES = 2
SLOW_START_S = 60
QUEUED_SESSIONS = 1000
CAUSE_CHARACTERS = 200
HEARTBEAT_S = 1.0
STUCK_S = 30  # an actor that answers nothing for this long is replaced

logger = logging.getLogger(__name__)


class NoActor(Exception):
    """The gateway is stopping, and has no actor left."""


class Host(Protocol):
    """See `shellgames.session.host.SessionHost`."""

    async def load_image(self, dumped: bytes) -> None: ...
    async def exchange(self, exchange: Exchange) -> Batch: ...
    async def news(self) -> list[str]: ...
    async def forget(self, visits: Sequence[str]) -> None: ...
    async def count(self) -> int: ...
    def stop(self) -> None: ...


class Leaseholder(Protocol):
    source: str

    def collect(self) -> None:
        """The session has something to say."""

    def actor_lost(self) -> None:
        """The actor is gone."""


class PooledActor:
    """One actor, and the sessions that lease it."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.sessions: dict[str, Leaseholder] = {}
        self.sources = Holdings()  # of sessions
        self.images: set[str] = set()
        self.lag = overload.Lag()  # of its heartbeat, and so of the gateway too
        self.forgotten: list[str] = []  # told to the actor in bulk, which saves a call a visit

    async def ensure_image(self, digest: str, read: Callable[[str], Awaitable[bytes]]) -> None:
        if digest not in self.images:
            await self.host.load_image(await read(digest))
            self.images.add(digest)

    async def flush(self) -> None:
        forgotten, self.forgotten = self.forgotten, []
        await self.host.forget(forgotten)


class SessionPool:
    def __init__(
        self, settings: SessionSettings, spawn: Callable[[], Host], images: Mapping[str, bytes]
    ) -> None:
        self.members: list[PooledActor] = []  # those that are ready
        self.restarts = 0
        self._settings = settings
        self._spawn = spawn
        self._images = images
        self._cap = settings.max_actors or max(os.cpu_count() or 1, settings.warm_actors)
        self._supervisors: list[asyncio.Task[None]] = []
        self._queue: deque[tuple[str, Leaseholder, asyncio.Future[PooledActor]]] = deque()
        self._changed = asyncio.Event()
        self._last_loss = ""
        self._serving = False
        self._draining = False

    @property
    def waiting(self) -> int:
        return len(self._queue)

    @property
    def overloaded(self) -> bool:
        lags = [member.lag.seconds for member in self.members]
        return len(self._queue) >= QUEUED_SESSIONS or min(lags, default=0) >= overload.NO_LOGINS_S

    async def start(self) -> None:
        """Return once the warm actors are ready, or raise `OperatorError`."""
        for _ in range(min(self._settings.warm_actors, self._cap)):
            self._grow()
        while len(self.members) < len(self._supervisors):
            if self.restarts >= START_TRIES * len(self._supervisors):
                raise OperatorError(
                    f"Session actors fail to start ({self._last_loss}); check that every Ray node "
                    "has this release of ShellGames installed, and memory to spare"
                )
            self._changed.clear()
            try:
                await asyncio.wait_for(self._changed.wait(), SLOW_START_S)
            except TimeoutError:
                logger.warning(
                    "Still waiting for a Ray node to take a Session actor; it needs spare memory, "
                    "and sessions.ray_resource if that is set"
                )
        self._serving = True

    def drain(self) -> None:
        """Let nobody wait for a new actor any more, since a cluster that is lost starts none."""
        self._draining = True
        self._assign()

    async def close(self) -> None:
        for supervisor in self._supervisors:
            supervisor.cancel()
        await asyncio.gather(*self._supervisors, return_exceptions=True)

    async def lease(self, visit: str, session: Leaseholder) -> PooledActor:
        """Return the least loaded actor, after a wait if all are full. May raise `NoActor`."""
        leased: asyncio.Future[PooledActor] = asyncio.get_running_loop().create_future()
        self._queue.append((visit, session, leased))
        self._assign()
        member = await leased
        if member.forgotten and self._settings.sessions_per_actor:
            with contextlib.suppress(ActorLost):  # the session's own call will find that out
                await member.flush()
        return member

    def release(self, member: PooledActor, visit: str, *, forget: bool) -> None:
        """With `forget`, the actor still holds the session and is to drop it."""
        if session := member.sessions.pop(visit, None):
            member.sources.add(session.source, -1)
            member.forgotten += [visit] * forget
        self._assign()

    def _assign(self) -> None:
        while self._queue and self._draining and not self.members:
            if not (leased := self._queue.popleft()[2]).cancelled():
                leased.set_exception(NoActor())
        limit = self._settings.sessions_per_actor
        while self._queue:
            by_load = functools.partial(_load, self._queue[0][1].source)
            with_room = (each for each in self.members if not limit or len(each.sessions) < limit)
            if not (member := min(with_room, key=by_load, default=None)):
                break
            visit, session, leased = self._queue.popleft()
            if not leased.cancelled():
                member.sessions[visit] = session
                member.sources.add(session.source, 1)
                leased.set_result(member)
        all_ready = len(self.members) == len(self._supervisors)
        if all_ready and all(member.sessions for member in self.members):
            self._grow()

    def _grow(self) -> None:
        if len(self._supervisors) < self._cap:
            self._supervisors.append(asyncio.create_task(self._supervise()))

    async def _supervise(self) -> None:
        """Keep one actor running, for as long as the pool is."""
        while True:
            member = PooledActor(self._spawn())
            try:
                await self._serve(member)
            except* Exception as losses:
                self._note_loss(losses.exceptions[0])
            finally:
                member.host.stop()
                started = member in self.members
                if started:
                    self.members.remove(member)
            for session in [*member.sessions.values()]:
                session.actor_lost()
            self._assign()
            await asyncio.sleep(0 if started else RESTART_DELAY_S)

    def _note_loss(self, error: Exception) -> None:
        lines = [line for line in map(str.strip, str(error).splitlines()) if line]
        self._last_loss = lines[-1][:CAUSE_CHARACTERS] if lines else "it got stuck"
        self.restarts += 1
        self._changed.set()
        if self._serving:
            logger.warning("Replacing a session actor: %s", self._last_loss)

    async def _serve(self, member: PooledActor) -> None:
        for digest, dumped in self._images.items():
            await member.host.load_image(dumped)
            member.images.add(digest)
        self.members.append(member)
        self._changed.set()
        self._assign()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_pass_on_news(member))
            tasks.create_task(_heartbeat(member))


def _load(source: str, member: PooledActor) -> tuple[bool, bool, int]:
    """A source's sessions go to one actor, so that it has one share of one core."""
    lagging = member.lag.seconds >= overload.NO_MODEL_CALLS_S
    return not member.sources.of(source), lagging, len(member.sessions)


async def _pass_on_news(member: PooledActor) -> None:
    while True:
        for visit in await member.host.news():
            if session := member.sessions.get(visit):
                session.collect()


async def _heartbeat(member: PooledActor) -> None:
    while True:
        due = time.monotonic() + HEARTBEAT_S
        await asyncio.sleep(HEARTBEAT_S)
        if member.sessions or member.forgotten:
            async with asyncio.timeout(STUCK_S):
                await member.flush()
        member.lag.note(due)

"""The sessions of one process. A Session actor is a thin wrapper around this."""

import asyncio
import contextlib
import gc
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

from shellgames.kernel.limits import Limits
from shellgames.memory.image import Image
from shellgames.personas import open_view, rootfs_of
from shellgames.programs.registry import all_programs
from shellgames.router import Router
from shellgames.session.exchange import Batch, Exchange, Leave, Start
from shellgames.session.salvage import open_salvaged
from shellgames.session.session import Session
from shellgames.session.visit import MakeModelRoute, MakeSandboxRoute
from shellgames.shares import TimeShare, TimeShares
from shellgames.shares.heap import HeapTrimmer

SETTLE_S = 0.02  # a command that ends within this is answered by the call that brought it
COLLECT_S = 10  # at least, between two full collections, unless this much has left:
COLLECT_BYTES = 64 << 20
COLLECT_DELAY_S = 0.05  # for the session's processes to end
RECURSION_FRAMES = 20_000  # the shell's own limits on nesting lie below this


class Wiring(NamedTuple):
    """What every session of a farm is made with."""

    limits: Limits
    make_model_route: MakeModelRoute | None = None
    make_sandbox_route: MakeSandboxRoute | None = None
    downloads: bool = False


class SessionHost:
    def __init__(self, wiring: Wiring) -> None:
        sys.setrecursionlimit(RECURSION_FRAMES)
        all_programs()
        self._wiring = wiring
        self._images: dict[str, Image] = {}
        self._sessions: dict[str, Session] = {}
        self._shares = TimeShares()
        self._exchanging: set[str] = set()
        self._with_news: set[str] = set()
        self._news = asyncio.Event()
        self._departed = self._departed_bytes = 0  # since `_collected`
        self._collected = time.monotonic()
        self._heap = HeapTrimmer()

    async def load_image(self, dumped: bytes) -> None:
        image = Image.load(dumped)
        rootfs_of(image)  # once open, its files outlast the cache
        self._images[image.digest] = image
        if self._wiring.make_sandbox_route:
            self._wiring.make_sandbox_route.prepare(self._wiring.limits.quota)

    async def exchange(self, exchange: Exchange) -> Batch:
        """Loading a view and packing its changes take the source's time, as its processes do."""
        start = exchange.start
        share = self._shares.of(start.visit.source) if start else self._share_of(exchange.visit)
        return await share.metered(self._exchange(exchange, share))

    async def _exchange(self, exchange: Exchange, share: TimeShare) -> Batch:
        visit = exchange.visit
        if exchange.start:
            self._sessions[visit] = self._start(exchange.start, share)
        session = self._sessions[visit]
        self._exchanging.add(visit)
        try:
            if exchange.messages:
                await _deliver(session, exchange)
            if exchange.leave is Leave.NOW or (exchange.leave is Leave.IF_IDLE and session.idle):
                return await self._close(visit)
            return session.take()
        finally:
            self._exchanging.discard(visit)
            self._with_news.discard(visit)

    async def news(self) -> list[str]:
        """Wait for sessions that have something to say of their own accord, and name them."""
        await self._news.wait()
        self._news.clear()
        visits, self._with_news = [*self._with_news], set()
        return visits

    async def forget(self, visits: Sequence[str]) -> None:
        """Drop sessions that are vacant, or that the gateway has given up."""
        for visit in visits:
            if visit in self._sessions:
                await self._close(visit)

    async def count(self) -> int:
        return len(self._sessions)

    def _share_of(self, visit: str) -> TimeShare:
        share = self._sessions[visit].context.account.share
        assert share
        return share

    def _start(self, start: Start, share: TimeShare) -> Session:
        wiring, visit, image = self._wiring, start.visit, self._images[start.image]
        decoy = start.decoy
        memory, repairs = open_salvaged(
            lambda snapshot: open_view(image, decoy, snapshot, wiring.limits.quota), start.snapshot
        )
        router = Router(
            wiring.make_model_route(visit) if wiring.make_model_route else None,
            wiring.make_sandbox_route(visit) if wiring.make_sandbox_route else None,
        )
        return Session(
            memory,
            router,
            wiring.limits,
            visit.host,
            lambda: self._announce(visit.id),
            downloads=wiring.downloads,
            share=share,
            unsaved=repairs,
        )

    async def _close(self, visit: str) -> Batch:
        self._free_departed()
        self._departed += 1
        session = self._sessions.pop(visit)
        footprint = session.context.account.report()
        try:
            return await session.close()
        finally:
            session.context.memory.tree.discard()
            self._note_freeable(footprint)

    def _note_freeable(self, footprint: int) -> None:
        """The gateway counts an unloaded session's memory as free, so a large one cannot wait."""
        before, self._departed_bytes = self._departed_bytes, self._departed_bytes + footprint
        if before < COLLECT_BYTES <= self._departed_bytes:
            asyncio.get_running_loop().call_later(COLLECT_DELAY_S, self._collect)

    def _collect(self) -> None:
        gc.collect()
        self._heap.passed(self._departed_bytes)
        self._departed, self._departed_bytes, self._collected = 0, 0, time.monotonic()

    def _free_departed(self) -> None:
        """Sessions are old cycles, for which Python waits by count of objects and not by size.

        A collection walks the sessions that are here, so it waits until as many have left.
        """
        due = time.monotonic() >= self._collected + COLLECT_S
        if due and self._departed >= len(self._sessions):
            self._collect()

    def _announce(self, visit: str) -> None:
        if visit in self._sessions and visit not in self._exchanging:
            self._with_news.add(visit)
            self._news.set()


async def _deliver(session: Session, exchange: Exchange) -> None:
    for message in exchange.messages:
        session.receive(message)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(SETTLE_S):
            await session.outbox.settled.wait()

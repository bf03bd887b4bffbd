"""All sessions of one gateway: who is here, who may come in, and who gives up an actor."""

import asyncio
import contextlib
import heapq
import itertools
import logging
import math
import time
from collections.abc import Callable

from actors.session_pool import SessionPool
from actors.session_settings import SessionSettings
from shellgames.errors import OperatorError
from shellgames.kernel.limits import Limits
from shellgames.memory.planted import matches
from shellgames.session.exchange import Leave
from shellgames.session.protocol import Open, Up
from shellgames.shares import Holdings, TimeShares, Turns
from shellgames.shares.heap import HeapTrimmer
from ssh_gateway.sessions.handle import Download, Services, SessionHandle
from ssh_gateway.sessions.interface import Keep, Link
from ssh_gateway.sessions.occupancy import Occupancy
from ssh_gateway.sessions.states import Place
from ssh_gateway.site.decoys import Decoys
from ssh_gateway.site.directory import Directory
from ssh_gateway.site.thefts import Thefts
from ssh_gateway.store.database import StoreError
from ssh_gateway.store.retention import prune
from ssh_gateway.store.settings import StoreSettings
from ssh_gateway.store.store import Store, view_id
from ssh_gateway.view import View

SWEEP_S = 1.0
CROWDED_SWEEP_S = 0.05
VACANT_S = 10  # a bot's next command usually comes within this, and finds its guesses
PRUNE_S = 600
PRUNE_SHARE = 1 / 16  # of the store's room; once this much was saved, pruning does not wait
SHUTDOWN_S = 20
LAST_EVENTS_S = 1  # a closed connection's captures and recordings are written within this
HASHES_PER_LOGIN = 8  # planted passwords to try, since each costs milliseconds
NEWCOMER = "0.0.0.0"  # a source that holds nothing

logger = logging.getLogger(__name__)


class SessionManager:
    """Implements `Sessions`."""

    def __init__(
        self,
        settings: SessionSettings,
        pool: SessionPool,
        store: Store,
        decoys: Decoys,
        limits: Limits,
        download: Download | None = None,
    ) -> None:
        self.secret = store.secret
        self.store_error: StoreError | None = None
        self.pool = pool
        self.store = store
        self._settings = settings
        self.decoys = decoys
        self.directory = Directory(decoys, store)
        self.thefts = Thefts(store.database)
        self.time_shares = TimeShares()
        self._occupancy = Occupancy(settings.memory_mb << 20, limits.session_bytes)
        self._services = Services(
            pool,
            store,
            self.directory,
            download,
            self._report_store,
            self._occupancy,
            self.time_shares,
            Turns(),
            Turns(),
            HeapTrimmer(),
        )
        self._logins = Turns()
        self._places = Holdings()  # of `max_sessions`
        self._placed: dict[str, set[SessionHandle]] = {}  # by source, without those that must end
        self._handles: dict[View, SessionHandle] = {}
        self._channel_numbers = itertools.count()
        self._loops: list[asyncio.Task[None]] = []

    async def start(self, retention: StoreSettings) -> None:
        for digest, dumped in self.decoys.images.items():
            await self.store.keep_image(digest, dumped)
        await self.pool.start()
        self._loops = [*map(asyncio.create_task, [self._sweep(), self._prune(retention)])]

    async def close(self) -> None:
        """Save every session, and stop the actors."""
        for loop in self._loops:
            loop.cancel()
        self.pool.drain()
        handles = [*self._handles.values()]
        for handle in handles:
            handle.leave(Leave.NOW)
        try:
            async with asyncio.timeout(SHUTDOWN_S):
                await asyncio.gather(*(handle.settle() for handle in handles))
        except TimeoutError:
            lost = sum(handle.busy or not handle.saved for handle in handles)
            logger.error("Could not save %d session(s) within %d s", lost, SHUTDOWN_S)
        for handle in handles:
            handle.abandon()
        await self.pool.close()

    async def use(self, decoys: Decoys) -> None:
        """New views start from these personas. A stored view keeps its own image."""
        try:
            for digest, dumped in decoys.images.items():
                await self.store.keep_image(digest, dumped)
            await self.directory.use(decoys)
        except StoreError as error:
            raise OperatorError(f"cannot store the personas ({error}); mend the store") from None
        self.decoys = decoys

    async def unload(self, source: str) -> None:
        """End a source's sessions, and wait until nothing more of them is saved or logged."""
        await asyncio.sleep(LAST_EVENTS_S)
        for handle in [each for each in self._handles.values() if each.source == source]:
            handle.end()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(handle.settle(), SHUTDOWN_S)
            handle.abandon()
            self._handles.pop(handle.view, None)
            self._take_place(handle)
        await self.thefts.save()
        await asyncio.sleep(LAST_EVENTS_S)

    def next_channel(self) -> int:
        return next(self._channel_numbers)

    def open(
        self, view: View, request: Open, deliver: Callable[[list[Up]], None], keep: Keep
    ) -> Link:
        if view not in self._handles:
            self._handles[view] = SessionHandle(view, self._services)
        handle = self._handles[view]
        if handle not in self._placed.get(view.source, ()):
            self._give_place(handle)
        return handle.open(request, deliver, keep)

    async def has_view(self, view: View) -> bool:
        with contextlib.suppress(StoreError):
            return view in self._handles or await self.store.has_view(view)
        return False

    async def planted_view(self, own: View, user: str, kind: str, secret: str) -> View | None:
        async with self._logins.of(own.source):
            return await self._find_planted(own, user, kind, secret)

    async def _find_planted(self, own: View, user: str, kind: str, secret: str) -> View | None:
        exact = secret if kind == "key" else None
        try:
            found = await self.store.planted(own, user, kind, exact, HASHES_PER_LOGIN)
        except StoreError as error:
            self._report_store(error)
            return None
        for view, planted in found:
            if await asyncio.to_thread(matches, planted, secret):
                return view
        return None

    def admits_logins(self, view: View | None = None) -> bool:
        if self.pool.overloaded:
            return False
        if self._places.total < self._settings.max_sessions or view in self._handles:
            return True
        return self._places.yielder_to(view.source if view else NEWCOMER) is not None

    def stats(self) -> dict[str, int]:
        return {
            "sessions": len(self._handles),
            "sessions_in_actors": sum(len(member.sessions) for member in self.pool.members),
            "sessions_queued": self.pool.waiting,
            "sessions_unsaved": sum(not handle.saved for handle in self._handles.values()),
            "sessions_memory_bytes": self._occupancy.held.total,
            "sessions_unloaded_for_memory_total": self._occupancy.unloaded,
            "session_actors": len(self.pool.members),
            "session_actor_restarts_total": self.pool.restarts,
        }

    def _give_place(self, handle: SessionHandle) -> None:
        if self._places.total >= self._settings.max_sessions:
            # Without a yielder, the source was admitted earlier, and pays for this view itself.
            payer = self._places.yielder_to(handle.source) or handle.source
            if others := self._placed.get(payer):
                oldest = min(others, key=lambda each: each.last_heard)
                self._take_place(oldest)
                oldest.end()
        self._placed.setdefault(handle.source, set()).add(handle)
        self._places.add(handle.source, 1)

    def _take_place(self, handle: SessionHandle) -> None:
        if handle in (placed := self._placed.get(handle.source, set())):
            placed.remove(handle)
            self._places.add(handle.source, -1)
            if not placed:
                del self._placed[handle.source]

    async def _sweep(self) -> None:
        pause = CROWDED_SWEEP_S if self._settings.sessions_per_actor else SWEEP_S
        while True:
            for _ in range(round(SWEEP_S / pause)):
                await asyncio.sleep(pause)
                self._make_room()
            self._release_idle()
            await self.thefts.save()
            if self.store_error and all(handle.saved for handle in self._handles.values()):
                with contextlib.suppress(StoreError):  # no visitor's save would show a recovery
                    await self.store.try_writing()
                    self._report_store(None)

    def _make_room(self) -> None:
        """Ask for as many actors back as there are sessions in the queue."""
        if self.pool.waiting and self.pool.members:
            holders = (
                handle for handle in self._handles.values() if handle.lease and not handle.busy
            )
            for handle in heapq.nsmallest(self.pool.waiting, holders, lambda each: each.last_heard):
                self._ask_to_leave(handle)

    def _release_idle(self) -> None:
        now, settings = time.monotonic(), self._settings
        for handle in [each for each in self._handles.values() if not each.busy]:
            if handle.has_channels:  # a shell that was unloaded needs the store to go on
                patience = math.inf if self.store_error else settings.idle_seconds
            else:
                patience = settings.linger_seconds if handle.place is Place.RUNNING else VACANT_S
            if not handle.saved:
                handle.save_again()
            elif handle.lease and now - handle.last_heard > patience:
                self._ask_to_leave(handle)
            if not (handle.lease or handle.has_channels or handle.busy):
                del self._handles[handle.view]
                self._take_place(handle)

    def _ask_to_leave(self, handle: SessionHandle) -> None:
        handle.last_heard = time.monotonic()  # if it cannot leave, others are asked first next time
        handle.leave(Leave.IF_IDLE if handle.has_channels else Leave.NOW)

    async def _prune(self, retention: StoreSettings) -> None:
        while True:
            due_bytes = self.store.saved_bytes + (retention.max_size_mb << 20) * PRUNE_SHARE
            try:
                await self.thefts.prune()
                await prune(self.store.database, retention, {*map(view_id, self._handles)})
            except StoreError as error:
                self._report_store(error)
            due = time.monotonic() + PRUNE_S
            while time.monotonic() < due and self.store.saved_bytes < due_bytes:
                await asyncio.sleep(SWEEP_S)

    def _report_store(self, error: StoreError | None) -> None:
        name = self.store.database.name
        if error and not self.store_error:
            logger.error("Cannot use the store %s (%s); changes are held in memory", name, error)
        elif self.store_error and not error:
            logger.warning("The store %s works again", name)
        self.store_error = error

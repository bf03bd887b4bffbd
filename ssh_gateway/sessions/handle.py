"""One session as its gateway sees it: the lease on an actor, and the claim on a view.

Actors die, and other gateways take views over, so the store holds the truth and an actor only a
copy. Three rules follow. A batch's captures and changes are stored before its messages are shown,
so a visitor never sees what could be lost. One exchange is under way at a time, which keeps
messages and saves in order. And the handle outlasts each lease: with the shells' states, which its
links keep, it loads the view into another actor at the next line. `states.py` names the stages.
"""

import asyncio
import contextlib
import errno
import itertools
import logging
import time
import uuid
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeAlias

from actors.session import ActorLost
from actors.session_pool import NoActor, PooledActor, SessionPool
from shellgames.memory.planted import Planted
from shellgames.memory.records import Delta, size_of
from shellgames.session.exchange import Batch, Exchange, Leave, Start
from shellgames.session.protocol import (
    Brought,
    Drafted,
    DraftEnded,
    Exit,
    Fetch,
    Fetched,
    Logged,
    Open,
    Up,
    Want,
)
from shellgames.session.salvage import DAMAGED
from shellgames.session.visit import Visit
from shellgames.shares import TimeShares, Turns
from shellgames.shares.heap import HeapTrimmer
from ssh_gateway.sessions.interface import Keep
from ssh_gateway.sessions.link import ChannelLink
from ssh_gateway.sessions.occupancy import Occupancy
from ssh_gateway.sessions.states import NEXT_PLACE, Due, Place, PlaceEvent, Storage
from ssh_gateway.site.directory import Directory
from ssh_gateway.store.database import StoreError
from ssh_gateway.store.store import Claim, ClaimLost, Store
from ssh_gateway.view import View

ENDED_LINKS = 16  # kept besides those that the actor says are live, as a batch may be under way
STORE_RETRY_S = 0.5
REPEATS_AFTER_CRASH = 1  # the line may be what killed the actor
REPEATS_AFTER_TAKEOVER = 3
LARGE_VIEW_BYTES = 1 << 20

# Takes a URL and the view that wants it; fails with `OSError`.
Download: TypeAlias = Callable[[str, View], Awaitable[bytes]]

logger = logging.getLogger(__name__)


class Services(NamedTuple):
    pool: SessionPool
    store: Store
    directory: Directory
    download: Download | None
    report_store: Callable[[StoreError | None], None]  # how the latest use of the store went
    occupancy: Occupancy
    time_shares: TimeShares
    loads: Turns
    saves: Turns
    heap: HeapTrimmer


class Lease(NamedTuple):
    member: PooledActor
    visit: str


class SessionHandle:
    """All talk with the actor goes through `_pump`, one exchange at a time."""

    def __init__(self, view: View, services: Services) -> None:
        self.view = view
        self.source = view.source
        self.lease: Lease | None = None
        self.place = Place.UNLOADED
        self.last_heard = time.monotonic()
        self._services = services
        self._share = services.time_shares.of(view.source)
        self._links: dict[int, ChannelLink] = {}
        self._live: frozenset[int] = frozenset()
        self._drafts: dict[str, ChannelLink] = {}  # that the actor has not ended
        self._pumping: asyncio.Task[None] | None = None
        self._due: set[Due] = set()
        self._leave = Leave.NO
        self._claim: Claim | None = None
        self._storage = Storage.CURRENT
        self._unsaved: Delta = {}
        self._unsaved_planted: frozenset[Planted] | None = None
        self._downloads: set[asyncio.Task[None]] = set()

    @property
    def busy(self) -> bool:
        return self._pumping is not None

    @property
    def has_channels(self) -> bool:
        return any(not link.ended for link in self._links.values())

    @property
    def saved(self) -> bool:
        return not self._unsaved

    def open(self, request: Open, deliver: Callable[[list[Up]], None], keep: Keep) -> ChannelLink:
        ended = [number for number, link in self._links.items() if link.ended]
        for number in set(ended[:-ENDED_LINKS]) - self._live:
            self._links.pop(number).detach(repeats=0)
        link = self._links[request.channel] = ChannelLink(request, deliver, keep, self._heard)
        self._leave = Leave.NO
        self._heard()
        return link

    def collect(self) -> None:
        self._due.add(Due.COLLECT)
        self._wake()

    def actor_lost(self) -> None:
        if not self.busy:  # else the exchange that is under way fails, and does this
            self._lose_actor()
            self._wake()
        else:
            self._due.add(Due.COLLECT)

    def leave(self, how: Leave) -> None:
        """Hand the actor back. Shells at their prompt go on elsewhere at their next line."""
        if self.place is not Place.RUNNING and self.saved and not self.busy:
            self._give_up_lease(forget=True)
        else:
            self._leave = how
            self._wake()

    def end(self) -> None:
        """End its channels too, and save it."""
        for link in [*self._links.values()]:
            link.kill()
        self.leave(Leave.NOW)

    def save_again(self) -> None:
        self._due.add(Due.SAVE)
        self._wake()

    async def settle(self) -> None:
        """Return once nothing is under way and all is saved."""
        while self._pumping or self._unsaved:
            if self._pumping:
                await asyncio.wait([self._pumping])
            else:
                await asyncio.sleep(STORE_RETRY_S)
                self.save_again()

    def abandon(self) -> None:
        for task in filter(None, [self._pumping, *self._downloads]):
            task.cancel()

    def _heard(self) -> None:
        self.last_heard = time.monotonic()
        self._wake()

    def _wake(self) -> None:
        self._pumping = self._pumping or asyncio.create_task(self._share.metered(self._pump()))

    def _has_work(self) -> bool:
        asked = self.lease is not None and (Due.COLLECT in self._due or self._leave is not Leave.NO)
        return asked or any(link.has_messages for link in self._links.values())

    async def _pump(self) -> None:
        try:
            while self._has_work() or Due.SAVE in self._due:
                try:
                    await (self._exchange() if self._has_work() else self._save())
                except ActorLost:
                    self._lose_actor()
                    await asyncio.sleep(0)
                except ClaimLost:
                    self._lose_claim()
                except NoActor:
                    self._kill()
                except StoreError as error:
                    self._services.report_store(error)
                    self._give_up_lease(forget=True)
                    await asyncio.sleep(STORE_RETRY_S)
                except Exception:  # which a second try would only meet again
                    logger.exception("A fault ended the session of %s on %s", *self.view[::-1])
                    self._kill()
        finally:
            self._pumping = None

    async def _exchange(self) -> None:
        if self.lease:
            await self._services.occupancy.wait_for_room(self)
            await self._send(self.lease, None)
            return
        async with contextlib.AsyncExitStack() as turn:
            await turn.enter_async_context(self._services.loads.of(self.source))
            await self._send(*await self._take_lease(turn))

    async def _send(self, lease: Lease, start: Start | None) -> None:
        senders = [link for link in self._links.values() if link.has_messages]
        messages = [message for link in senders for message in link.take_messages()]
        leave, self._leave = self._leave, Leave.NO
        self._due.discard(Due.COLLECT)
        if self._services.occupancy.is_leaving(self):
            leave = Leave.NOW
        elif messages and self.has_channels and leave is Leave.IF_IDLE:
            leave = Leave.NO
        batch = await lease.member.host.exchange(Exchange(lease.visit, messages, start, leave))
        self._services.occupancy.note(self, batch.footprint)
        self._live = batch.live
        await self._keep(batch.messages)
        await self._store(batch, confirm=not start and any(link.can_repeat for link in senders))
        self._services.heap.passed(size_of(batch.delta) + (size_of(start.snapshot) if start else 0))
        self._move(PlaceEvent.VACANT_BATCH if batch.vacant else PlaceEvent.BATCH)
        for link in self._links.values():
            link.exchanged(left_trace=bool(batch.delta))
        self._pass_on([each for each in batch.messages if not isinstance(each, Brought)])
        if batch.left:
            self._give_up_lease(forget=False)

    async def _take_lease(self, turn: contextlib.AsyncExitStack) -> tuple[Lease, Start]:
        """A source loads one large view at a time, and only once there is room for it."""
        pool, store = self._services.pool, self._services.store
        visit = Visit(uuid.uuid4().hex, *self.view)
        if self._unsaved and store.database.shared:
            await self._write()  # under the old claim, since the view may have moved on without us
        contested, crashed = self._storage is Storage.CONTESTED, self.place is Place.CRASHED
        directory = self._services.directory
        image = await directory.image_for(self.view.host)
        claim, snapshot = await store.claim(self.view, image, hold=contested)
        self._claim = claim
        decoy, kept = await directory.decoy(self.view, claim.image, snapshot)
        self._unsaved = kept | self._unsaved
        if (size := size_of(snapshot)) < LARGE_VIEW_BYTES:
            await turn.aclose()
        self._services.occupancy.note(self, size + size_of(self._unsaved))
        await self._services.occupancy.wait_for_room(self)
        self.lease = Lease(await pool.lease(visit.id, self), visit.id)
        self._move(PlaceEvent.LEASED)
        if crashed:  # others may have died with it, and that must not count against a line
            await self.lease.member.flush()
        await self.lease.member.ensure_image(claim.image, store.image)
        current = {name: record for name, record in (snapshot | self._unsaved).items() if record}
        return self.lease, Start(visit, claim.image, current, decoy)

    def _move(self, event: PlaceEvent) -> None:
        self.place = NEXT_PLACE[self.place][event]

    def _kill(self) -> None:
        for link in [*self._links.values()]:
            link.kill()
        self._give_up_lease(forget=True)

    def _lose_actor(self) -> None:
        self._move(PlaceEvent.ACTOR_LOST)
        self._give_up_lease(forget=True, repeats=REPEATS_AFTER_CRASH)

    def _lose_claim(self) -> None:
        if self._storage is Storage.BEHIND:
            logger.warning(
                "Dropped what %s changed on %s while the store was away: "
                "another gateway has taken the view over",
                *self.view[::-1],
            )
        self._unsaved, self._unsaved_planted, self._storage = {}, None, Storage.CONTESTED
        self._give_up_lease(forget=True, repeats=REPEATS_AFTER_TAKEOVER)

    def _give_up_lease(self, *, forget: bool, repeats: int = 0) -> None:
        if self.lease:
            self._services.pool.release(self.lease.member, self.lease.visit, forget=forget)
        self.lease, self._leave = None, Leave.NO
        self._move(PlaceEvent.RELEASED)
        drafts, self._drafts, self._live = self._drafts, {}, frozenset()
        for draft, link in drafts.items():
            link.keep(DraftEnded(link.number, draft, keep=True))
        self._services.occupancy.note(self, size_of(self._unsaved))
        for link in [*self._links.values()]:
            link.detach(repeats=repeats)

    async def _keep(self, messages: list[Up]) -> None:
        for message in messages:
            if isinstance(message, Brought):
                link = self._link_for(message.channel)
                if isinstance(message, Drafted):
                    self._drafts[message.draft] = link
                else:
                    self._drafts.pop(message.draft, None)
                await asyncio.shield(link.keep(message))

    def _link_for(self, channel: int) -> ChannelLink:
        """A job may be started for a channel that is long forgotten. The newest speaks for it."""
        return self._links.get(channel) or next(reversed(self._links.values()))

    async def _store(self, batch: Batch, *, confirm: bool) -> None:
        self._unsaved |= batch.delta
        if batch.planted is not None:
            self._unsaved_planted = batch.planted
        ends_hold = self._storage is Storage.CONTESTED and any(
            isinstance(each, Want | Exit) for each in batch.messages
        )
        if damaged := [name for name in batch.delta if name.startswith(DAMAGED)]:
            logger.error(
                "The view of %s on %s had %d damaged record(s), and is served without them. "
                "They stay in the store's table `records`, under names such as %r",
                *(*self.view[::-1], len(damaged), damaged[0]),
            )
        await self._save(confirm=confirm, ends_hold=ends_hold)

    async def _save(self, *, confirm: bool = False, ends_hold: bool = False) -> None:
        """What the store refuses is held here, so that a full disk does not stop the shell.

        With `confirm`, even a line that changed nothing must have seen the latest view.
        """
        assert self._claim
        store = self._services.store
        self._due.discard(Due.SAVE)
        try:
            if self._unsaved or ends_hold:
                await self._write()
            elif confirm and store.database.shared:
                await store.confirm(self._claim)
        except StoreError as error:
            if self._unsaved:
                self._storage = Storage.BEHIND
            self._services.report_store(error)

    async def _write(self) -> None:
        assert self._claim
        async with self._services.saves.of(self.source):
            await self._services.store.save(self._claim, self._unsaved, self._unsaved_planted)
        self._unsaved, self._unsaved_planted, self._storage = {}, None, Storage.CURRENT
        self._services.report_store(None)
        if not self.lease:
            self._services.occupancy.note(self, 0)

    def _pass_on(self, messages: list[Up]) -> None:
        for number, run in itertools.groupby(messages, lambda message: message.channel):
            link = self._link_for(number)
            own = [each for each in run if link.number == number or isinstance(each, Logged)]
            for fetch in (each for each in own if isinstance(each, Fetch)):
                task = asyncio.create_task(self._download(link, fetch))
                self._downloads.add(task)
                task.add_done_callback(self._downloads.discard)
                link.exchanged(left_trace=True)
            try:
                link.received([each for each in own if not isinstance(each, Fetch)])
            except Exception:  # one broken connection must not stall the session's others
                logger.exception("A channel failed to take its messages")

    async def _download(self, link: ChannelLink, fetch: Fetch) -> None:
        assert self._services.download
        try:
            answer = Fetched(
                link.number, fetch.id, await self._services.download(fetch.url, self.view)
            )
        except OSError as error:
            code = error.errno or errno.ECONNREFUSED
            answer = Fetched(link.number, fetch.id, errno=code, reason=error.strerror or "")
        link.send(answer)

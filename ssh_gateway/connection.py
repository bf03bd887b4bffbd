"""One SSH connection, from its first byte to its last event: whose it is, and its part of the log.

The transport, the logins and the channels all report to this, and so need not know each other.
"""

import asyncio
import contextlib
import itertools
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, NamedTuple, Protocol

from shellgames import events
from shellgames.addresses import Endpoint, source_of
from shellgames.memory.bait import Theft, digest_of
from shellgames.session.protocol import Brought, Call
from shellgames.shares import Holdings, TimeShare
from shellgames.token_bucket import TokenBucket
from ssh_gateway.host_keys import HostKeys
from ssh_gateway.logins import Login, LoginPolicy
from ssh_gateway.records.captures import Captures
from ssh_gateway.records.event_log import EventLog
from ssh_gateway.records.own import OwnList
from ssh_gateway.records.recordings import Recordings
from ssh_gateway.sessions.interface import Link, Sessions
from ssh_gateway.settings import GatewaySettings
from ssh_gateway.view import View

# Requests that cost a visitor nothing, such as variables, forwards and resizes.
REQUEST_BURST, REQUESTS_PER_S = 200, 20
NO_CHANNEL = -1  # for what a forward brings


class Calls(Protocol):
    """What answers one channel's questions about other decoys. See `hops.switchboard`."""

    def perform(self, call: Call) -> None: ...

    def unplug(self) -> None: ...


class Served(Protocol):
    """What answers a connection's client."""

    def drop(self, reason: str) -> None: ...

    def abort(self) -> None: ...


class Trail(NamedTuple):
    """How a connection came about: from outside, or by hops from one that did."""

    first: str  # the `session` of the one from outside
    depth: int
    hops: Iterator[int]  # counts all that it has led to
    via: View | None  # the decoy that dialled
    shown: Endpoint  # the client, as the decoy that was dialled sees it


class GatewayParts(NamedTuple):
    """What all of a gateway's connections share."""

    settings: GatewaySettings
    sessions: Sessions
    log: EventLog
    captures: Captures
    recordings: Recordings
    host_keys: HostKeys
    policy: LoginPolicy
    on_login: Callable[["Connection"], None]
    on_gone: Callable[["Connection"], None]
    own: OwnList
    buffers: Holdings  # bytes of input and output that wait in channels
    make_room: Callable[[str], str | None]  # for a source's connection; says why there is none
    on_connection: Callable[["Connection", Served], None]
    calls: Callable[["Connection", View, Link], Calls]


def new_origin(peer: Endpoint, dialled: Endpoint) -> dict[str, Any]:
    """Return the fields that every event of a new connection has."""
    return {
        "session": secrets.token_hex(6),
        "stay": View(str(dialled.address), source_of(peer.address)).log_id,
        "src_ip": str(peer.address),
        "src_port": peer.port,
        "dst_ip": str(dialled.address),
        "dst_port": dialled.port,
    }


class Connection:
    def __init__(
        self,
        parts: GatewayParts,
        peer: Endpoint,
        dialled: Endpoint,
        share: TimeShare,
        trail: Trail | None = None,
    ) -> None:
        """A hop has a `trail`, and keeps the `peer` of the connection that it came from."""
        self.parts, self.peer, self.dialled, self.share = parts, peer, dialled, share
        self.view = View(str(dialled.address), source_of(peer.address))
        self.origin = new_origin(peer, dialled)
        self.trail = trail or Trail(self.origin["session"], 0, itertools.count(), None, peer)
        if via := self.trail.via:
            self.view = View(self.view.host, via.source)
            self.origin |= {"stay": self.view.log_id, "via": via.host, "root": self.trail.first}
        self.login: Login | None = None
        self.channels: dict[int, Callable[[], None]] = {}  # what has each go on after congestion
        self.has_ended = False
        self.on_end: set[Callable[[], None]] = set()
        self.congested = False  # the visitor does not read what is sent
        self.requests = TokenBucket(REQUEST_BURST, REQUESTS_PER_S)
        self._started = time.monotonic()
        self._duration_ms = 0
        self._holds = 1  # the socket, the channels, and files that are being kept

    def log(self, event: events.Event, channel: int | None = None) -> None:
        origin = self.origin if channel is None else {**self.origin, "channel": channel}
        self.parts.log.write(event, origin, self.view.source)

    def log_sparingly(self, event: events.Event) -> None:
        if self.requests.take():
            self.log(event)
        else:
            self.parts.log.count_dropped(event.eventid, self.origin)

    def log_when_ready(self, event: Awaitable[events.Event], channel: int) -> None:
        def done(future: asyncio.Future[events.Event]) -> None:
            try:
                self.log(future.result(), channel)
            finally:
                self.release()

        self.hold()
        asyncio.ensure_future(event).add_done_callback(done)

    def keep(self, message: Brought) -> asyncio.Future[None]:
        """Capture and log what the visitor brought."""

        def done(_: object) -> None:
            self.release()
            self.parts.log.flush()  # no output may follow, as when the farm stops

        channel = {} if message.channel == NO_CHANNEL else {"channel": message.channel}
        origin = {**self.origin, **channel}
        keeping = asyncio.create_task(self.parts.captures.take(message, origin, self.view.source))
        self.hold()
        keeping.add_done_callback(done)
        return keeping

    async def trace(self, secret: str) -> Theft | None:
        """Find where a password or key was stolen, if it is bait."""
        if theft := await self.parts.sessions.thefts.trace(secret):
            self.parts.own.add("secret", [digest_of(secret)])  # it may be another gateway's
        return theft

    def hold(self) -> None:
        """Put `cowrie.session.closed` off until `release`, since it has to be the last event."""
        if self._holds:
            self._holds += 1

    def release(self) -> None:
        if self._holds == 1:
            self.log(events.Closed(self._duration_ms))
            self.parts.on_gone(self)
        self._holds = max(0, self._holds - 1)

    @contextlib.contextmanager
    def holding(self) -> Iterator[None]:
        self.hold()
        try:
            yield
        finally:
            self.release()

    def ended(self) -> None:
        """The socket has closed."""
        self._duration_ms = round((time.monotonic() - self._started) * 1000)
        self.congested, self.has_ended = False, True
        while self.on_end:
            self.on_end.pop()()
        self.release()

    def resume_writing(self) -> None:
        for advance in [*self.channels.values()]:
            advance()

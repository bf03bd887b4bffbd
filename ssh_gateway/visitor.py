"""One connection from its first byte to its last event: logins, channels and time limits."""

import asyncio
import base64
import contextlib
import hashlib
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, NamedTuple

import asyncssh
from asyncssh.packet import PacketDecodeError

from shellgames import events
from shellgames.addresses import Endpoint, source_of
from shellgames.posix.text import decode
from shellgames.token_bucket import TokenBucket
from ssh_gateway.channels.channel import Channel
from ssh_gateway.channels.forward import DeafListener, Forward
from ssh_gateway.host_keys import HostKeys
from ssh_gateway.logins import Login, LoginPolicy
from ssh_gateway.openssh import Connection
from ssh_gateway.records.captures import Captures
from ssh_gateway.records.event_log import EventLog
from ssh_gateway.records.recordings import Recordings
from ssh_gateway.sessions.interface import Sessions, View
from ssh_gateway.settings import GatewaySettings
from ssh_gateway.share import Share

logger = logging.getLogger(__name__)

# Requests that cost a visitor nothing, such as variables, forwards and resizes.
REQUEST_BURST, REQUESTS_PER_S = 200, 20
KEY_BYTES = 8192
LISTENS = 100  # of one connection
FIRST_FREE_PORT = 1024
_LEFT = (asyncssh.ConnectionLost, OSError)
_BAD_INPUT = (asyncssh.Error, PacketDecodeError, ValueError)


class Farm(NamedTuple):
    """What all of a gateway's connections share."""

    settings: GatewaySettings
    sessions: Sessions
    log: EventLog
    captures: Captures
    recordings: Recordings
    host_keys: HostKeys
    policy: LoginPolicy
    on_login: Callable[["Visitor"], None]
    on_gone: Callable[["Visitor"], None]


def stay_of(view: View) -> str:
    """Return the `stay` field, which all connections to one view share."""
    return hashlib.sha256(f"{view.host} {view.source}".encode()).hexdigest()[:16]


def new_origin(peer: Endpoint, dialled: Endpoint) -> dict[str, Any]:
    """Return the fields that every event of a new connection has."""
    return {
        "session": secrets.token_hex(6),
        "stay": stay_of(View(str(dialled.address), source_of(peer.address))),
        "src_ip": str(peer.address),
        "src_port": peer.port,
        "dst_ip": str(dialled.address),
        "dst_port": dialled.port,
    }


class Visitor(asyncssh.SSHServer):
    def __init__(self, farm: Farm, peer: Endpoint, dialled: Endpoint, share: Share) -> None:
        self.farm, self.peer, self.dialled, self.share = farm, peer, dialled, share
        self.view = View(str(dialled.address), source_of(peer.address))
        self.origin = new_origin(peer, dialled)
        self.login: Login | None = None
        self.channels: set[Channel] = set()
        self.allowance = TokenBucket(REQUEST_BURST, REQUESTS_PER_S)
        self.connection: Connection | None = Connection(self)
        self._started = time.monotonic()
        self._duration_ms = 0
        self._holds = 1  # the connection itself, its channels, and files that are being kept
        self._forwards = self._listens = 0
        self._offered_key = ""
        self._timer = asyncio.get_running_loop().call_later(
            farm.settings.login_timeout_s, self.drop, "no login in time"
        )
        self.log(events.Connected())

    @property
    def congested(self) -> bool:
        return self.connection is not None and self.connection.congested

    def log(self, event: events.Event, channel: int | None = None) -> None:
        origin = self.origin if channel is None else {**self.origin, "channel": channel}
        self.farm.log.write(event, origin)

    def log_sparingly(self, event: events.Event) -> None:
        if self.allowance.take():
            self.log(event)

    def log_when_ready(self, event: Awaitable[events.Event], channel: int) -> None:
        def done(future: asyncio.Future[events.Event]) -> None:
            try:
                self.log(future.result(), channel)
            finally:
                self.release()

        self.hold()
        asyncio.ensure_future(event).add_done_callback(done)

    def hold(self) -> None:
        """Put `cowrie.session.closed` off until `release`, since it has to be the last event."""
        if self._holds:
            self._holds += 1

    def release(self) -> None:
        if self._holds == 1:
            self.log(events.Closed(self._duration_ms))
            self.farm.on_gone(self)
        self._holds = max(0, self._holds - 1)

    def drop(self, reason: str) -> None:
        if self.connection:
            self.log(events.ConnectionDropped(reason))
            self.connection.abort()

    def resume_writing(self) -> None:
        for channel in [*self.channels]:
            channel.advance()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self.connection = None
        self._duration_ms = round((time.monotonic() - self._started) * 1000)
        if exc and not isinstance(exc, _LEFT):
            if not isinstance(exc, _BAD_INPUT):
                logger.error("A fault in the gateway ended a connection", exc_info=exc)
            self.log(events.ConnectionDropped(str(exc)[:256]))
        self.release()

    async def try_password(self, user: str, password: str) -> bool:
        with self._holding():
            login = None
            if self._admits(user):
                login = await self.farm.policy.by_password(self.view, user, password)
            return self._conclude(login, user, password=password)

    async def try_key(
        self, user: str, blob: bytes, is_valid: Callable[[], Awaitable[bool]], *, signed: bool
    ) -> bool:
        """Without `signed`, the client only asks whether the key would do."""
        key = _describe_key(blob := blob[:KEY_BYTES])
        if key["fingerprint"] != self._offered_key:
            self._offered_key = key["fingerprint"]
            self.log(events.ClientKey(user, **key))
        with self._holding():
            login, encoded = None, base64.b64encode(blob).decode()
            if self._admits(user):
                login = await self.farm.policy.by_key(self.view, user, encoded)
            if login and not (self.connection and await is_valid()):
                login = None
            return True if login and not signed else self._conclude(login, user, **key)

    def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        return True  # asked only for a key that `try_key` has found

    def session_requested(self) -> Channel:
        return Channel(self)

    def connection_requested(
        self, dest_host: str, dest_port: int, orig_host: str, orig_port: int
    ) -> Forward:
        host = dest_host[:255]
        self.log_sparingly(events.ForwardRequested(host, dest_port, orig_host[:255], orig_port))
        self._forwards += 1
        return Forward(self, host, dest_port, self._forwards - 1)

    def unix_connection_requested(self, dest_path: str) -> Any:
        self.log_sparingly(events.ForwardRequested(dest_path[:255], 0, "", 0))
        return False

    def server_requested(self, listen_host: str, listen_port: int) -> DeafListener | bool:
        """Never return True, for which asyncssh would open the port on this machine."""
        self.log_sparingly(events.ListenRequested(f"{listen_host[:255]}:{listen_port}"))
        lowest = 1 if self.login and self.login.user == "root" else FIRST_FREE_PORT
        allowed = listen_port == 0 or lowest <= listen_port < 1 << 16
        self._listens += 1
        if allowed and self._listens <= LISTENS and len(listen_host) <= 255:
            return DeafListener(listen_port)
        return False

    def unix_server_requested(self, listen_path: str) -> bool:
        self.log_sparingly(events.ListenRequested(listen_path[:512]))
        return False

    @contextlib.contextmanager
    def _holding(self) -> Iterator[None]:
        self.hold()
        try:
            yield
        finally:
            self.release()

    def _admits(self, user: str) -> bool:
        if not self.farm.sessions.admits_logins():
            self.log(events.ConnectionRefused("the farm is overloaded"))
            return False
        return bool(user) and "\0" not in user

    def _conclude(self, login: Login | None, user: str, **credential: str) -> bool:
        if not (login and self.connection):
            self.log(events.LoginFailed(user, **credential))
            return False
        self.login = login
        self.origin["stay"] = stay_of(login.view)
        self.log(events.LoginSucceeded(user, **credential))
        if login.view != self.view:
            self.log(events.PlantedLogin(login.view.source))
        self.farm.on_login(self)
        self._timer.cancel()
        self._watch_silence()
        return True

    def _watch_silence(self) -> None:
        if self.connection:
            left_s = self.connection.heard_at + self.farm.settings.idle_timeout_s - time.monotonic()
            if left_s > 0:
                self._timer = asyncio.get_running_loop().call_later(left_s, self._watch_silence)
            else:
                self.drop("idle for too long")


def _describe_key(blob: bytes) -> dict[str, str]:
    kind = decode(blob[4 : 4 + min(int.from_bytes(blob[:4]), 64)])
    return {
        "fingerprint": hashlib.md5(blob, usedforsecurity=False).digest().hex(":"),
        "key": f"{kind} {base64.b64encode(blob).decode()}",
        "type": kind,
    }

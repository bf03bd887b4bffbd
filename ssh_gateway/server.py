"""The answers to what one SSH client asks for: logins, channels and forwards. Time limits too."""

import asyncio
import base64
import contextlib
import hashlib
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol

import asyncssh
from asyncssh.packet import PacketDecodeError

from shellgames import events
from shellgames.memory.bait import Theft, could_be_bait
from shellgames.posix.text import decode
from ssh_gateway.channels.channel import Channel
from ssh_gateway.channels.ends import ask_view
from ssh_gateway.channels.forward import Forward, UnboundListener, WayOut
from ssh_gateway.connection import Connection
from ssh_gateway.logins import Login
from ssh_gateway.openssh import OpenSSHConnection
from ssh_gateway.view import View

logger = logging.getLogger(__name__)

KEY_BYTES = 8192
LISTENS = 100  # of one connection
FIRST_FREE_PORT = 1024
_LEFT = (asyncssh.ConnectionLost, OSError)
_BAD_INPUT = (asyncssh.Error, PacketDecodeError, ValueError)


class Client(Protocol):
    heard_at: float

    def abort(self) -> None: ...


class Server(asyncssh.SSHServer):
    def __init__(self, connection: Connection, way_out: WayOut, hop: Client | None = None) -> None:
        """Speaks SSH with its client, unless that is a `hop`."""
        self.ssh: Client | None = hop or OpenSSHConnection(connection, self)
        self._way_out = way_out
        self._connection = connection
        self._parts = connection.parts
        self._forwards = self._listens = 0
        self._offered_key = ""
        self._timer = asyncio.get_running_loop().call_later(
            self._parts.settings.login_timeout_s, self.drop, "no login in time"
        )
        connection.log(events.Connected())
        self._parts.on_connection(connection, self)

    def drop(self, reason: str) -> None:
        if self.ssh:
            self._connection.log(events.ConnectionDropped(reason))
            self.ssh.abort()

    def abort(self) -> None:
        if self.ssh:
            self.ssh.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self.ssh = None
        if exc and not isinstance(exc, _LEFT):
            if not isinstance(exc, _BAD_INPUT):
                logger.error("A fault in the gateway ended a connection", exc_info=exc)
            self._connection.log(events.ConnectionDropped(str(exc)[:256]))
        self._connection.ended()

    async def try_password(self, user: str, password: str) -> bool:
        with self._connection.holding():
            login = None
            theft = await self._connection.trace(password) if could_be_bait(password) else None
            if self._admits(user):
                login = await self._by_bait(user, password, theft) or (
                    await self._parts.policy.by_password(self._connection.view, user, password)
                )
            return self._conclude(login, user, theft, password=password)

    async def try_key(
        self, user: str, blob: bytes, is_valid: Callable[[], Awaitable[bool]], *, signed: bool
    ) -> bool:
        """Without `signed`, the client only asks whether the key would do."""
        key = _describe_key(blob := blob[:KEY_BYTES])
        if key["fingerprint"] != self._offered_key:
            self._offered_key = key["fingerprint"]
            self._connection.log(events.ClientKey(user, **key))
        with self._connection.holding():
            login, encoded = None, base64.b64encode(blob).decode()
            theft = await self._connection.trace(encoded)
            if self._admits(user):
                login = await self._parts.policy.by_key(self._connection.view, user, encoded)
                login = login or await self._by_bait(user, None, theft)
            if login and not (self.ssh and await is_valid()):
                login = None
            login = login and login._replace(key=_as_sshd_logs(key["type"], blob))
            return True if login and not signed else self._conclude(login, user, theft, **key)

    async def _by_bait(self, user: str, password: str | None, theft: Theft | None) -> Login | None:
        """Like a planted key, stolen bait leads to its owner's view, where there is one."""
        if theft is None:
            return None
        thieves = View(self._connection.view.host, theft.source)
        view = thieves if await self._parts.sessions.has_view(thieves) else self._connection.view
        with contextlib.suppress(OSError):
            if await ask_view(self._connection, view, "authorize", user, theft):
                return Login(user, password, view, is_by_bait=True)
        return None

    def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        return True  # asked only for a key that `try_key` has found

    def session_requested(self) -> Channel:
        return Channel(self._connection)

    def connection_requested(
        self, dest_host: str, dest_port: int, orig_host: str, orig_port: int
    ) -> Coroutine[Any, Any, Forward]:
        host = dest_host[:255]
        self._connection.log_sparingly(
            events.ForwardRequested(host, dest_port, orig_host[:255], orig_port)
        )
        self._forwards += 1
        return Forward(self._connection, host, dest_port, self._forwards - 1).open(self._way_out)

    def unix_connection_requested(self, dest_path: str) -> Any:
        self._connection.log_sparingly(events.ForwardRequested(dest_path[:255], 0, "", 0))
        return False

    async def server_requested(self, listen_host: str, listen_port: int) -> UnboundListener | bool:
        """Never return True, for which asyncssh would open the port on this machine."""
        self._connection.log_sparingly(events.ListenRequested(f"{listen_host[:255]}:{listen_port}"))
        lowest = (
            1
            if self._connection.login and self._connection.login.user == "root"
            else FIRST_FREE_PORT
        )
        allowed = listen_port == 0 or lowest <= listen_port < 1 << 16
        self._listens += 1
        if allowed and self._listens <= LISTENS and len(listen_host) <= 255:
            return await UnboundListener(self._connection, listen_port).open()
        return False

    def unix_server_requested(self, listen_path: str) -> bool:
        self._connection.log_sparingly(events.ListenRequested(listen_path[:512]))
        return False

    def _admits(self, user: str) -> bool:
        if not self._parts.sessions.admits_logins(self._connection.view):
            self._connection.log(events.ConnectionRefused("the farm is overloaded"))
            return False
        is_decoy = not self._parts.sessions.directory.is_appliance(self._connection.view.host)
        return is_decoy and bool(user) and "\0" not in user

    def _conclude(
        self, login: Login | None, user: str, theft: Theft | None, **credential: str
    ) -> bool:
        if theft:
            host, accepted = self._connection.view.host, bool(login and self.ssh)
            self._connection.log(theft.use("ssh", user, host, accepted=accepted))
        if not (login and self.ssh):
            self._connection.log(events.LoginFailed(user, **credential))
            return False
        self._connection.login = login
        self._connection.origin["stay"] = login.view.log_id
        self._connection.log(events.LoginSucceeded(user, **credential))
        if login.view != self._connection.view and not login.is_by_bait:
            self._connection.log(events.PlantedLogin(login.view.source))
        self._parts.on_login(self._connection)
        self._timer.cancel()
        self._watch_silence()
        return True

    def _watch_silence(self) -> None:
        if self.ssh:
            left_s = self.ssh.heard_at + self._parts.settings.idle_timeout_s - time.monotonic()
            if left_s > 0:
                self._timer = asyncio.get_running_loop().call_later(left_s, self._watch_silence)
            else:
                self.drop("idle for too long")


def _as_sshd_logs(kind: str, blob: bytes) -> str:
    name = next((each for each in ("ED25519", "ECDSA") if each.lower() in kind), "RSA")
    return f"{name} SHA256:{base64.b64encode(hashlib.sha256(blob).digest()).decode().rstrip('=')}"


def _describe_key(blob: bytes) -> dict[str, str]:
    kind = decode(blob[4 : 4 + min(int.from_bytes(blob[:4]), 64)])
    return {
        "fingerprint": hashlib.md5(blob, usedforsecurity=False).digest().hex(":"),
        "key": f"{kind} {base64.b64encode(blob).decode()}",
        "type": kind,
    }

"""The connection that `ssh` on one decoy makes to another.

It stands where the SSH protocol would, in front of the gateway's usual server and channels. So a
hop has the logins, line editing, recordings, captures and limits of any connection.
"""

import asyncio
import errno
import time
from typing import Any, cast

from shellgames.events import ClientVersion
from shellgames.memory.inode import os_error
from ssh_gateway.channels.channel import Channel
from ssh_gateway.channels.ends import End, Flow
from ssh_gateway.connection import Connection
from ssh_gateway.hops.routing import Route
from ssh_gateway.server import Server

STATUS = 0  # the descriptor under which a command's exit status is read


class Hop(End):
    def __init__(self, connection: Connection, version: str) -> None:
        self.connection = connection
        self.heard_at = time.monotonic()
        self._server = Server(connection, Route(connection), self)
        self._sessions: list[HopSession] = []
        connection.log(ClientVersion(version))

    async def try_password(self, user: str, password: str) -> bool:
        self._require(logged_in=False)
        return await self._server.try_password(user, password)

    async def try_key(self, user: str, blob: bytes) -> bool:
        """The client has shown that it holds the private half, by reading it."""

        async def is_valid() -> bool:
            return True

        self._require(logged_in=False)
        return await self._server.try_key(user, blob, is_valid, signed=True)

    def start(
        self, command: str | None, shape: tuple[str, int, int] | None, subsystem: bool
    ) -> "HopSession":
        self._require(logged_in=True)
        session = HopSession(self, self._server.session_requested())
        self._sessions.append(session)
        session.start(command, shape, subsystem)
        return session

    def abort(self) -> None:
        if self._server.ssh:
            for session in self._sessions:
                session.close()
            self._server.connection_lost(None)

    def close(self) -> None:
        self.abort()

    def _require(self, *, logged_in: bool) -> None:
        if not self._server.ssh or logged_in != bool(self.connection.login):
            raise os_error(errno.ECONNRESET)


class _SshChannel(Flow):
    """As much of asyncssh's channel as a `Channel` uses."""

    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self.pause_writing, self.resume_writing = channel.pause_writing, channel.resume_writing
        self._channel = channel

    def write(self, data: bytes, datatype: int | None = None) -> None:
        self.put(2 if datatype else 1, data)

    def write_eof(self) -> None:
        pass

    def exit(self, status: int) -> None:
        self.put(STATUS, bytes([status & 0xFF]))
        self.abort()

    def exit_with_signal(self, name: str, lang: str) -> None:
        self.exit(255)  # as the client reports it

    def abort(self) -> None:
        if not self.is_closed:
            self.finish()
            asyncio.get_running_loop().call_soon(self._channel.connection_lost, None)


class HopSession(End):
    """`read` gives pieces of output, each with its descriptor."""

    def __init__(self, hop: Hop, channel: Channel) -> None:
        self._hop, self._channel, self._ssh = hop, channel, _SshChannel(channel)
        channel.connection_made(cast(Any, self._ssh))

    def start(
        self, command: str | None, shape: tuple[str, int, int] | None, subsystem: bool
    ) -> None:
        channel = self._channel
        if shape:
            channel.pty_requested(shape[0], (*shape[1:], 0, 0), {})
        if command is None:
            channel.shell_requested()
        elif not (channel.subsystem_requested if subsystem else channel.exec_requested)(command):
            raise os_error(errno.EOPNOTSUPP)
        channel.session_started()

    async def read(self) -> list[tuple[int, bytes]]:
        return await self._ssh.take()

    async def write(self, data: bytes) -> None:
        await self._ssh.room()
        self._hop.heard_at = time.monotonic()
        self._channel.data_received(data, None)

    async def shutdown(self) -> None:
        await self._ssh.room()
        self._channel.eof_received()

    def resize(self, columns: int, rows: int) -> None:
        self._channel.terminal_size_changed(columns, rows, 0, 0)

    def close(self) -> None:
        self._ssh.abort()

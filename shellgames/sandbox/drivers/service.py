"""Sandboxes from a service that runs as another user, who has neither Ray's token nor the data.

A farm that is not root cannot change a sandbox's user by itself. The service listens on a Unix
socket. A client sends one frame, gets one line, and from then on talks to its sandbox's agent.
"""

import asyncio
import contextlib
import os
import socket
from dataclasses import dataclass
from pathlib import Path

from shellgames.sandbox.agent.frames import Unpacker, pack
from shellgames.sandbox.drivers import Connection, Driver, SandboxError, try_out
from shellgames.sandbox.drivers.process import SocketConnection

REQUEST_S = 10
LARGEST_DISK_BYTES = 1 << 36
_GRANTED = b"+"


@dataclass(frozen=True)
class ServiceDriver:
    path: Path

    @property
    def name(self) -> str:
        return f"the service at {self.path}"

    async def start(self, disk_bytes: int, source: str) -> Connection:
        channel = socket.socket(socket.AF_UNIX)
        connection, loop = SocketConnection(channel), asyncio.get_running_loop()
        try:
            await loop.sock_connect(channel, str(self.path))
            await connection.send(pack("start", disk_bytes=disk_bytes, source=source))
            if await loop.sock_recv(channel, 1) != _GRANTED:
                raise SandboxError((await connection.receive()).decode(errors="replace"))
        except BaseException as error:
            channel.close()
            if isinstance(error, OSError):
                fix = "start `shellgames sandbox serve`"
                raise SandboxError(f"nothing answers there ({error.strerror}); {fix}") from None
            raise
        return connection

    async def check(self, disk_bytes: int) -> None:
        await try_out(await self.start(disk_bytes, "127.0.0.1"))

    def keep_spare(self, disk_bytes: int) -> None:
        """The service does."""


async def serve(driver: Driver, path: Path) -> None:
    """Hand out sandboxes until cancelled. The socket's group decides who may ask."""
    clients: set[asyncio.Task[None]] = set()
    path.unlink(missing_ok=True)
    with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
        os.chmod(path, 0o660)
        listener.setblocking(False)
        try:
            while True:
                channel, _ = await asyncio.get_running_loop().sock_accept(listener)
                task = asyncio.create_task(_serve_one(driver, SocketConnection(channel)))
                clients.add(task)
                task.add_done_callback(clients.discard)
        finally:
            path.unlink(missing_ok=True)
            for task in clients:
                task.cancel()
            await asyncio.gather(*clients, return_exceptions=True)


async def _serve_one(driver: Driver, client: Connection) -> None:
    async with contextlib.AsyncExitStack() as held:
        held.push_async_callback(client.close)
        try:
            async with asyncio.timeout(REQUEST_S):
                (request, _), *_ = Unpacker().feed(await client.receive())
            disk_bytes = min(int(request["disk_bytes"]), LARGEST_DISK_BYTES)
            sandbox = await driver.start(disk_bytes, str(request["source"]))
        except (SandboxError, TimeoutError, ValueError, LookupError, TypeError) as error:
            await client.send(f"-{error}".encode(errors="replace"))
            return
        held.push_async_callback(sandbox.close)
        await client.send(_GRANTED)
        copying = [
            asyncio.create_task(_copy(*ends)) for ends in ((client, sandbox), (sandbox, client))
        ]
        try:
            await asyncio.wait(copying, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in copying:
                task.cancel()
            await asyncio.wait(copying)


async def _copy(source: Connection, target: Connection) -> None:
    with contextlib.suppress(SandboxError):
        while True:
            await target.send(await source.receive())

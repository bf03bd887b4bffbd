"""What one channel's programs may ask of the gateway. Each operation is a method of `Switchboard`.

A program names a connection by a handle of its own choice, and may use it before it is made. So
each handle stands for a task that makes its `End`, and operations wait for it in their order.
"""

import asyncio
import contextlib
import errno
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import asyncssh

from shellgames.events import ForwardRequested
from shellgames.memory.bait import Secret, Theft
from shellgames.memory.inode import os_error
from shellgames.personas.host_keys import RsaNumbers
from shellgames.posix.text import printable
from shellgames.session.calls import Callee
from shellgames.session.protocol import Call
from ssh_gateway.channels.ends import End, ViewEnd
from ssh_gateway.connection import Connection
from ssh_gateway.hops.hop import Hop, HopSession
from ssh_gateway.hops.routing import Route
from ssh_gateway.sessions.interface import Link
from ssh_gateway.view import View

OPEN_ENDS = 128  # of one channel
PATH_CHARACTERS = 1024
E = TypeVar("E", bound=End)

logger = logging.getLogger(__name__)


def _report_fault() -> None:
    logger.exception("A fault in the gateway ended a connection between decoys")


class Switchboard:
    def __init__(self, connection: Connection, view: View, link: Link) -> None:
        self._connection, self._view = connection, view
        self._parts = connection.parts
        self._route = Route(connection, view, link.number)
        self._callee = Callee(self, link.send, _report_fault)
        self._ends: dict[int, asyncio.Future[End]] = {}

    def perform(self, call: Call) -> None:
        self._callee.perform(call)

    def unplug(self) -> None:
        """The programs are gone with their actor."""
        for handle in [*self._ends]:
            self._close(handle)
        self._callee.cancel()

    # Bait.

    async def do_stolen(self, role: str, path: str, secrets: Sequence[Secret]) -> None:
        origin, (host, source) = self._connection.origin, self._view
        reader = host, role, source, origin["src_ip"], origin["session"]
        where = *reader, printable(path[:PATH_CHARACTERS]), time.time()
        await self.do_shown([each.digest for each in secrets])
        await self._parts.sessions.thefts.note(
            {each.digest: Theft(each.kind, each.name, *where) for each in secrets}
        )

    async def do_shown(self, digests: Sequence[str]) -> None:
        self._parts.own.add("secret", digests)

    async def do_trace(self, secret: str) -> Theft | None:
        return await self._connection.trace(secret)

    # Connections.

    async def do_rsa_host_key(self) -> RsaNumbers | None:
        with contextlib.suppress(asyncssh.KeyExchangeFailed):
            return await self._parts.host_keys.rsa_numbers(self._view.host, self._view.source)
        return None

    async def do_probe(self, address: str, port: int) -> str:
        return await self._route.probe(address, port)

    async def do_ports(self, address: str) -> list[int]:
        return await self._route.ports(address)

    async def do_connect(self, handle: int, address: str, port: int, service: str) -> None:
        await self._make(handle, lambda: self._route.connect(address, port, service))

    async def do_read(self, handle: int) -> Any:
        return await (await self._end(handle, End)).read()

    async def do_write(self, handle: int, data: bytes) -> None:
        await (await self._end(handle, End)).write(data)

    async def do_shutdown(self, handle: int) -> None:
        await (await self._end(handle, End)).shutdown()

    async def do_call(self, handle: int, request: bytes) -> Any:
        return await (await self._end(handle, ViewEnd)).ask("call", request)

    async def do_close(self, handle: int) -> None:
        if making := self._ends.get(handle):
            await asyncio.wait([making])  # or it would overtake what was written
            self._close(handle)

    # SSH.

    async def do_ssh(
        self, handle: int, host: str, port: int, version: str, jump: int | None
    ) -> str:
        """Connect to an address, or from the hop `jump` to a host. Return the host's key."""

        async def make() -> Hop:
            route, address = self._route, host
            if jump is not None:
                route = await self._route_from(jump, host, port)
                end, address, service = await route.dial(host, port)
                end.close()
                if service != "ssh":
                    raise os_error(errno.EPROTO)
            return Hop(await route.ssh_connection(address, port), version)

        await self._make(handle, make)
        hop = await self._end(handle, Hop)
        return self._parts.sessions.directory.host_key(hop.connection.view.host)

    async def do_password(self, handle: int, user: str, password: str) -> bool:
        return await asyncio.shield((await self._end(handle, Hop)).try_password(user, password))

    async def do_key(self, handle: int, user: str, blob: bytes) -> bool:
        return await asyncio.shield((await self._end(handle, Hop)).try_key(user, blob))

    async def do_start(
        self,
        hop: int,
        handle: int,
        command: str | None,
        shape: tuple[str, int, int] | None,
        subsystem: bool,
    ) -> None:
        async def make() -> End:
            return (await self._end(hop, Hop)).start(command, shape, subsystem)

        await self._make(handle, make)

    async def do_resize(self, handle: int, columns: int, rows: int) -> None:
        (await self._end(handle, HopSession)).resize(columns, rows)

    async def do_forward(self, hop: int, handle: int, host: str, port: int) -> str:
        """Return the service that is reached."""
        service = ""

        async def make() -> End:
            nonlocal service
            end, service = await (await self._route_from(hop, host, port)).forward(host, port)
            return end

        await self._make(handle, make)
        return service

    async def _route_from(self, hop: int, host: str, port: int) -> Route:
        connection = (await self._end(hop, Hop)).connection
        connection.log_sparingly(ForwardRequested(host[:255], port, "127.0.0.1", 65535))
        return Route(connection)

    async def _make(self, handle: int, make: Callable[[], Awaitable[End]]) -> None:
        if len(self._ends) >= OPEN_ENDS:
            raise os_error(errno.EMFILE)
        self._ends[handle] = asyncio.ensure_future(make())
        await self._end(handle, End)

    async def _end(self, handle: int, kind: type[E]) -> E:
        if making := self._ends.get(handle):
            await asyncio.wait([making])
        if not (making and not making.cancelled() and isinstance(end := making.result(), kind)):
            raise os_error(errno.ECONNRESET)
        return end

    def _close(self, handle: int) -> None:
        making = self._ends.pop(handle, None)
        if making and not making.cancel() and not making.cancelled() and not making.exception():
            making.result().close()

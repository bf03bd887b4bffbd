"""Where a connection from a decoy leads. It always leads to the same source's view."""

import errno
import ipaddress
import random

from shellgames.addresses import Endpoint, parse_address
from shellgames.events import ConnectionRefused
from shellgames.memory.inode import os_error
from ssh_gateway.channels.ends import End, ViewEnd, ask_view
from ssh_gateway.connection import Connection, Trail
from ssh_gateway.hops.tunnel import Tunnel
from ssh_gateway.server import Server
from ssh_gateway.store.database import StoreError
from ssh_gateway.view import View

CLIENT_PORTS = range(32768, 61000, 2)


class Route:
    """The way out of a view: by default, of the one that the connection has logged in to."""

    def __init__(
        self, connection: Connection, view: View | None = None, channel: int | None = None
    ) -> None:
        self._connection, self._named, self._channel = connection, view, channel
        self._sessions = connection.parts.sessions
        self._directory = self._sessions.directory

    @property
    def _view(self) -> View:
        if not (view := self._named or (self._connection.login and self._connection.login.view)):
            raise os_error(errno.ENOTCONN)
        return view

    async def probe(self, address: str, port: int) -> str:
        """Name the service at a port. A view is loaded only if the source may have changed it."""
        target, peer = await self._locate(address)
        if await self._sessions.has_view(target):
            return str(await ask_view(self._connection, target, "probe", port, peer))
        service = (await self._directory.ports_of(target.host)).get(port, "")
        if port and not service:
            raise os_error(errno.ECONNREFUSED)
        return service

    async def ports(self, address: str) -> list[int]:
        target, peer = await self._locate(address)
        if await self._sessions.has_view(target):
            return [*await ask_view(self._connection, target, "ports", peer)]
        return [*await self._directory.ports_of(target.host)]

    async def connect(self, address: str, port: int, service: str) -> End:
        if service == "ssh":
            return await self._tunnel(address, port)
        target, peer = await self._locate(address)
        if not await self._sessions.has_view(target):
            self._count_hop()
        end = self._open(target)
        try:
            await end.ask("accept", port, peer)
        except BaseException:
            end.close()
            raise
        return end

    async def dial(self, host: str, port: int) -> tuple[ViewEnd, str, str]:
        """Connect as a program on the decoy would. Return the end, the address and the service."""
        end = self._open(self._view)
        try:
            address, service = await end.ask("dial", host, port)
            return end, address, service
        except BaseException:
            end.close()
            raise

    async def forward(self, host: str, port: int) -> tuple[End, str]:
        """The same for `ssh -L`, `-W` or `-J`. Return the end and the service."""
        end, address, service = await self.dial(host, port)
        if service != "ssh":
            return end, service
        end.close()
        return await self._tunnel(address, port), service

    def may_be_inside(self, host: str) -> bool:
        """Tell most of what is for outside by its form, so that a spammer loads no view."""
        site = self._directory.site
        try:
            address = parse_address(host)
        except ValueError:
            name = host.lower().removesuffix(".")
            return "." not in name or name.endswith(f".{site.domain}")
        own = ipaddress.ip_network((self._view.host, 24), strict=False)
        networks = (own, *site.networks)
        return address.is_loopback or address.is_unspecified or any(address in n for n in networks)

    async def ssh_connection(self, address: str, port: int) -> Connection:
        target, peer = await self._locate(address)
        parent, settings = self._connection, self._directory.settings
        trail = parent.trail
        if trail.depth >= settings.max_depth:
            raise self._refusal("too many hops in a chain")
        self._count_hop()
        if reason := parent.parts.make_room(target.source):
            raise self._refusal(reason)
        shown = Endpoint(parse_address(peer), random.choice(CLIENT_PORTS))
        onward = Trail(trail.first, trail.depth + 1, trail.hops, self._view, shown)
        dialled = Endpoint(parse_address(target.host), port)
        return Connection(parent.parts, parent.peer, dialled, parent.share, onward)

    async def _tunnel(self, address: str, port: int) -> Tunnel:
        connection = await self.ssh_connection(address, port)
        return Tunnel(Server(connection, Route(connection)))

    def _count_hop(self) -> None:
        if next(self._connection.trail.hops) >= self._directory.settings.max_hops:
            raise self._refusal("too many hops from one connection")

    def _open(self, view: View) -> ViewEnd:
        if not self._sessions.admits_logins(view):
            raise self._refusal("the farm is overloaded")
        return ViewEnd(self._connection, view, self._channel)

    def _refusal(self, reason: str) -> OSError:
        self._connection.log_sparingly(ConnectionRefused(reason))
        return os_error(errno.ECONNRESET)

    async def _locate(self, address: str) -> tuple[View, str]:
        """Return the view at an address, and the address that it sees the caller at."""
        parsed = parse_address(address)
        if parsed.is_loopback:
            return self._view, str(parsed)
        try:
            own = (await self._directory.host(self._view.host)).inside
        except StoreError:
            raise os_error(errno.EHOSTUNREACH) from None
        if not (
            host := self._view.host if address == own else await self._directory.locate(address)
        ):
            raise os_error(errno.EHOSTUNREACH)
        return View(host, self._view.source), own

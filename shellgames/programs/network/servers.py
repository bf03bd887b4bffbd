"""The serving end of a connection, which lives on the decoy that was dialled."""

import asyncio
import contextlib
import copy
import errno
import traceback
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Concatenate, TypeVar

from shellgames.events import Fault
from shellgames.kernel.firewall import verdict
from shellgames.kernel.network import listening, service_at
from shellgames.kernel.process import Process
from shellgames.kernel.sockets import Listener, P, Socket, T, socket_pair
from shellgames.kernel.streams import Stream
from shellgames.memory.inode import os_error
from shellgames.posix.errors import Killed

FIRST_FREE_PORT = 1024
_servers: dict[str, type["Server"]] = {}
_serving: set[asyncio.Task[None]] = set()  # the event loop holds tasks only weakly


class Server:
    """One connection to one service. Its other async methods are for `Socket.call`."""

    def __init__(self, process: Process, peer: str, port: int, peer_uid: int | None = None) -> None:
        self.process = process  # with root's rights, and in no process table
        self.peer, self.port = peer, port  # "" and 0 on a Unix socket
        self.peer_uid = peer_uid  # known only on a Unix socket

    async def serve(self, stream: Stream) -> None:
        """Talk to a client that sends or expects bytes. Returning hangs up."""
        await stream.read()

    def close(self) -> None:
        pass


S = TypeVar("S", bound=type[Server])


def server(*services: str) -> Callable[[S], S]:
    """Register what answers at the ports of a persona's services."""

    def register(kind: S) -> S:
        _servers.update(dict.fromkeys(services, kind))
        return kind

    return register


class LocalSocket(Socket):
    """The client's end of a connection to a `Server` of the same decoy."""

    def __init__(self, far: Server) -> None:
        super().__init__()
        self.server = far
        self._stream: Socket | None = None

    async def call(
        self,
        method: Callable[Concatenate[Any, P], Awaitable[T]],
        /,
        *arguments: P.args,
        **options: P.kwargs,
    ) -> T:
        return await getattr(self.server, method.__name__)(*arguments, **options)  # type: ignore[no-any-return]

    async def write(self, data: bytes) -> None:
        await self._bytes().write(data)

    def write_now(self, data: bytes) -> None:
        self._bytes().write_now(data)

    def shutdown(self) -> None:
        self._bytes().shutdown()

    async def _receive(self) -> bytes:
        return await self._bytes().read()

    def _close(self) -> None:
        if self._stream:
            self._stream.release()
        else:
            self.server.close()

    def _bytes(self) -> Socket:
        if self._stream is None:
            self._stream, far = socket_pair()
            task = asyncio.create_task(self._serve(far))
            _serving.add(task)
            task.add_done_callback(_serving.discard)
        return self._stream

    async def _serve(self, stream: Socket) -> None:
        try:
            with contextlib.suppress(OSError, Killed):
                await self.server.serve(stream)
        except Exception:
            self.server.process.emit(Fault(self.service, traceback.format_exc()))
        finally:
            stream.release()
            self.server.close()


class _ListenerSocket(Socket):
    def __init__(self, stream: Stream) -> None:
        super().__init__()
        self._stream = stream

    async def write(self, data: bytes) -> None:
        await self._stream.write(data)

    def write_now(self, data: bytes) -> None:
        self._stream.write_now(data)

    def shutdown(self) -> None:
        getattr(self._stream, "shutdown", bool)()

    async def _receive(self) -> bytes:
        return await self._stream.read()

    def _close(self) -> None:
        self._stream.release()


def listener_at(process: Process, address: str, port: int) -> str | None:
    """Name the service or the visitor's program that has a TCP port of this machine open."""
    listener = process.context.listeners.get(port)
    if listener and listener.address in (address, "0.0.0.0", "::"):
        return f"{listener.program} {listener.pid}"  # which is no service's name
    return service_at(process.memory.machine, address, port)


def ports_open_to(process: Process, address: str, peer: str) -> list[int]:
    """Return what a scan from `peer` finds at one of this machine's addresses."""
    machine = process.memory.machine
    ports = {*process.context.listeners, *(each.port for each in listening(machine))}
    return [
        port
        for port in ports
        if listener_at(process, address, port)
        and verdict(machine, "INPUT", "tcp", peer, port) == "ACCEPT"
    ]


@contextlib.contextmanager
def listen(process: Process, port: int, listener: Listener) -> Iterator[None]:
    """Keep a port open for a visitor's program. Fails with EACCES or EADDRINUSE."""
    if port < FIRST_FREE_PORT and process.files.credentials.uid:
        raise os_error(errno.EACCES)
    if port in process.context.listeners or listener_at(process, "127.0.0.1", port):
        raise os_error(errno.EADDRINUSE)
    process.context.listeners[port] = listener
    try:
        yield
    finally:
        process.context.listeners.pop(port, None)


async def accept(process: Process, address: str, port: int, peer: str) -> Socket:
    """Connect `peer` to one of this machine's addresses, and return the client's end."""
    if not (service := listener_at(process, address, port)):
        raise os_error(errno.ECONNREFUSED)
    socket: Socket
    if " " in service:
        stream = await process.context.listeners[port].accept(peer)
        socket = stream if isinstance(stream, Socket) else _ListenerSocket(stream)
        service = socket.service or service  # a forward leads on to a service
    else:
        socket = LocalSocket(_servers.get(service, Server)(as_daemon(process), peer, port))
    socket.address, socket.port, socket.service = address, port, service
    return socket


def connect_local(process: Process, service: str) -> Socket:
    """Connect to a service's Unix socket. Fails with ENOENT while the service is stopped."""
    state = process.memory.machine.services.get(service)
    if not (state and state.running):
        raise os_error(errno.ENOENT)
    kind = _servers.get(service, Server)
    socket = LocalSocket(kind(as_daemon(process), "", 0, process.files.credentials.uid))
    socket.service = service
    return socket


def as_daemon(client: Process) -> Process:
    """The work is charged to the client's budget, and logged under its connection."""
    daemon = copy.copy(client)
    daemon.files, daemon.descriptors, daemon.terminal = client.files.acting_as(), {}, None
    return daemon

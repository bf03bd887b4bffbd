"""Opening a connection. It is logged, and leads to a decoy of the site or nowhere."""

import asyncio
import contextlib
import errno
import ipaddress
import os
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from shellgames.events import NetworkAttempt
from shellgames.kernel.firewall import verdict
from shellgames.kernel.process import Process
from shellgames.kernel.sockets import Socket
from shellgames.kernel.streams import Device, Stream
from shellgames.memory.inode import os_error
from shellgames.posix.errors import Killed
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.network.appliances import connect_to_appliance
from shellgames.programs.network.hosts import NO_DNS, is_inside, is_local, port_number, resolve
from shellgames.programs.network.remote import RemoteSocket
from shellgames.programs.network.servers import accept

HOST_CHARACTERS = 255
NEIGHBOURS = 256  # in the ARP table
# How long Linux takes to give up on an address that nobody has, and on dropped packets.
PATIENCE_S = {errno.EHOSTUNREACH: 3.07, errno.ETIMEDOUT: 130.0}


class UnknownHost(OSError):
    def __init__(self) -> None:
        super().__init__(errno.EINVAL, NO_DNS)

    def __str__(self) -> str:
        return NO_DNS


def look_up(process: Process, program: str, host: str, port: int | None) -> str | None:
    """Log the attempt, and return the host's address if it has one."""
    process.emit(NetworkAttempt(program, host[:HOST_CHARACTERS], port))
    return resolve(process, host)


async def dial(
    process: Process, program: str, host: str, port: int, timeout_s: float | None = None
) -> Socket:
    """Fails with `UnknownHost`, ECONNREFUSED, EHOSTUNREACH or ETIMEDOUT."""
    if (address := look_up(process, program, host, port)) is None:
        raise UnknownHost
    return await connect(process, address, port, timeout_s)


async def connect(
    process: Process, address: str, port: int, timeout_s: float | None = None
) -> Socket:
    try:
        if is_own := is_local(process, address):
            address = local_address(process, address)
        check_way_out(process, "tcp", address, port)
        if is_own:
            return await accept(process, address, port, address)
        socket = connect_to_appliance(process, address, port) or RemoteSocket(process.login.uplink)
        socket.address, socket.port = address, port
        socket.service = socket.service or await probe(process, address, port)
        return socket
    except OSError as error:
        wait_s = PATIENCE_S.get(error.errno or 0, 0)
        await asyncio.sleep(min(wait_s, timeout_s or wait_s))
        raise os_error(errno.ETIMEDOUT) if wait_s > (timeout_s or wait_s) else error from None


def local_address(process: Process, address: str) -> str:
    """Say at which of its addresses the machine is reached by dialling one that `is_local`."""
    parsed = ipaddress.ip_address(address)
    if parsed.is_unspecified:
        return "127.0.0.1"
    return address if parsed.is_loopback else process.memory.machine.address


def check_way_out(process: Process, protocol: str, address: str, port: int) -> None:
    """The site's router refuses what is for outside, even once the host's own rules are gone."""
    machine, uid = process.memory.machine, process.files.credentials.uid
    _obey(verdict(machine, "OUTPUT", protocol, address, port, uid))
    if is_local(process, address):
        check_way_in(process, protocol, address, port)
    elif not is_inside(process, address):
        raise os_error(errno.ECONNREFUSED)


def check_way_in(process: Process, protocol: str, peer: str, port: int) -> None:
    _obey(verdict(process.memory.machine, "INPUT", protocol, peer, port))


def _obey(target: str) -> None:
    if target != "ACCEPT":
        raise os_error(errno.ETIMEDOUT if target == "DROP" else errno.ECONNREFUSED)


async def probe(process: Process, address: str, port: int) -> str:
    """Name the service at a port of another host. Port 0 stands for a ping."""
    decoy = process.memory.machine.decoy
    try:
        service: str = await process.login.uplink.ask("probe", address, port)
    except OSError as error:
        is_known = address == decoy.gateway or any(e.address == address for e in decoy.members)
        if error.errno == errno.EHOSTUNREACH and not is_known:
            raise
        _note_neighbour(process, address)
        if error.errno != errno.EHOSTUNREACH:
            raise
        if port:  # it is a router, or this session has no gateway
            raise os_error(errno.ECONNREFUSED) from None
        return ""
    _note_neighbour(process, address)
    return service


def _note_neighbour(process: Process, address: str) -> None:
    machine = process.memory.machine
    if ipaddress.ip_address(address) in machine.decoy.interface.network:
        machine.neighbours = (*dict.fromkeys([*machine.neighbours, address]),)[-NEIGHBOURS:]


@contextlib.asynccontextmanager
async def alongside(work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run the other direction of a connection for as long as the block does."""
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
        if not task.cancelled() and not isinstance(task.exception(), OSError | Killed):
            task.result()


async def converse(call: Call, socket: Socket, *, linger_s: float | None = None) -> None:
    """Copy between a program's standard streams and a socket, and release it at its end.

    After the end of input the far end is told so, and has `linger_s` more.
    """

    async def send() -> None:
        with contextlib.suppress(OSError):
            async for chunk in call.chunks(call.stdin):
                await socket.write(chunk)
        socket.shutdown()
        if linger_s is not None:
            deadline.reschedule(asyncio.get_running_loop().time() + linger_s)

    try:
        with contextlib.suppress(TimeoutError, ConnectionError):
            async with asyncio.timeout(None) as deadline, alongside(send()):
                async for chunk in call.chunks(socket):
                    await call.write(chunk)
    finally:
        socket.release()


async def open_socket(process: Process, path: str, shell_name: str) -> Stream:
    """Open bash's /dev/tcp/HOST/PORT or /dev/udp/HOST/PORT.

    On failure this prints the first of bash's two complaints, and raises the second.
    """
    _, _, protocol, host, service = path.split("/", 4)
    port = port_number(service)
    address = look_up(process, "bash", host, port)
    if port is None:
        problem, code = f"{service}: Servname not supported for ai_socktype", errno.EINVAL
    elif address is None:
        problem, code = f"{host}: {NO_DNS}", errno.EINVAL
    elif protocol == "udp":
        return Device()
    else:
        try:
            return await connect(process, address, port)
        except OSError as error:
            code = error.errno or errno.ECONNREFUSED
            problem = f"connect: {os.strerror(code)}"
    process.stream(2).write_now(encode(f"{shell_name}: {problem}\n"))
    raise os_error(code, path)

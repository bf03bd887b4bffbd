"""nc and telnet."""

import asyncio
import contextlib
import errno
import itertools
import random

from shellgames.kernel.sockets import Listener, Socket, socket_pair
from shellgames.kernel.streams import Stream
from shellgames.memory.inode import os_error
from shellgames.posix.errors import Failure, Unsupported, UsageError
from shellgames.programs.call import Call
from shellgames.programs.launchers.timing import interval
from shellgames.programs.network.dialling import connect, converse, look_up
from shellgames.programs.network.hosts import NO_DNS, numeric, port_number, resolve, service_names
from shellgames.programs.network.servers import listen
from shellgames.programs.registry import program


@program(
    "nc",
    "netcat",
    "nc.openbsd",
    options="4 6 C D d F k l N n r S t U u v Z z I= i= M= m= O= P= p= q= s= T= V= W= w= X= x=",
    lacks="h",
    short_name=True,
)
async def netcat(call: Call) -> int:
    if "l" in call.options:
        return await _listen(call)
    if len(call.operands) < 2:
        raise Failure("missing port number") if call.operands else UsageError("")
    host, ranges, status = call.operands[0], _ranges(call.operands[1:]), 1
    if (address := look_up(call.process, "nc", host, ranges[0].start)) is None:
        raise Failure(f'getaddrinfo for host "{host}" port {ranges[0].start}: {NO_DNS}')
    shown = host if numeric(host) else f"{host} ({address})"
    timeout_s = interval(call.options.get("w", "")) or None
    is_verbose, is_udp = "v" in call.options, "u" in call.options
    names = service_names(call.files) if is_verbose and "n" not in call.options else {}
    for port in itertools.chain(*ranges):
        await call.checkpoint()
        if is_udp:
            if "z" not in call.options:  # nobody answers, and nobody objects
                await call.read_all(call.stdin)
                status = 0
            continue
        try:
            socket = await connect(call.process, address, port, timeout_s)
        except OSError as error:
            is_late = timeout_s and error.errno == errno.ETIMEDOUT
            why = "timed out: Operation now in progress" if is_late else f"failed: {error.strerror}"
            if is_verbose:
                call.warn(f"connect to {shown} port {port} (tcp) {why}")
            continue
        status = 0
        if is_verbose:
            name = names.get(port, "*")
            call.write_error(f"Connection to {shown} {port} port [tcp/{name}] succeeded!\n")
        if "z" in call.options:
            socket.release()
        else:
            quits_s = interval(call.options.get("q", ""))
            await converse(call, socket, linger_s=timeout_s if quits_s is None else quits_s)
    return status


def _ranges(words: list[str]) -> list[range]:
    ranges = []
    for word in words:
        ends = [port_number(word.split("-")[end]) or 0 for end in (0, -1)]
        if not all(ends):
            problem = "too large" if word.isdecimal() and word.strip("0") else "invalid"
            raise Failure(f"port number {problem}: {word}")
        ranges.append(range(min(ends), max(ends) + 1))
    return ranges


async def _listen(call: Call) -> int:
    words = [*call.operands, *call.options.all("p")]
    if not words:
        raise UsageError("")
    port = _ranges(words[-1:])[0].start
    address = (resolve(call.process, words[0]) if words[1:] else None) or "0.0.0.0"
    callers: asyncio.Queue[tuple[str, Socket]] = asyncio.Queue(1)

    async def accept(peer: str) -> Stream:
        if callers.full():
            raise os_error(errno.ECONNREFUSED)
        near, far = socket_pair()
        callers.put_nowait((peer, near))
        return far

    with contextlib.ExitStack() as listening:
        try:
            listener = Listener(address, call.process.pid, "nc", accept)
            listening.enter_context(listen(call.process, port, listener))
        except OSError as error:
            raise Failure(error.strerror or "") from None
        listening.callback(lambda: None if callers.empty() else callers.get_nowait()[1].release())
        if "v" in call.options:
            call.write_error(f"Listening on {address} {port}\n")
        while True:
            peer, socket = await callers.get()
            if "v" in call.options:
                call.write_error(
                    f"Connection received on {peer} {random.randrange(32768, 61000, 2)}\n"
                )
            await converse(call, socket)
            if "k" not in call.options:
                return 0


@program("telnet", "inetutils-telnet", options="4 6 8 a d E l= n= e=")
async def telnet(call: Call) -> int:
    if not call.operands:
        raise Unsupported("missing host name")
    host, word = call.operands[0], [*call.operands, "23"][1]
    port = port_number(word)
    if (address := look_up(call.process, "telnet", host, port)) is None:
        call.write_error(f"Server lookup failure:  {host}:{word}, {NO_DNS}\n")
        return 1
    await call.print(f"Trying {address}...")
    try:
        socket = await connect(call.process, address, port or 23)
    except OSError as error:
        raise Failure(f"Unable to connect to remote host: {error.strerror}") from None
    await call.print(f"Connected to {host}.", "Escape character is '^]'.")
    await converse(call, socket)
    call.write_error("Connection closed by foreign host.\n")
    return 1

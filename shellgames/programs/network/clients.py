"""nc, telnet, ping, tftp, ftp and the DNS clients."""

import asyncio
import contextlib
import itertools
import random
import re
import statistics
import time

from shellgames.events import DownloadFailed
from shellgames.posix.errors import Failure, Unsupported, UsageError
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.launchers.timing import FOREVER_S, interval
from shellgames.programs.network.dialling import dial
from shellgames.programs.network.hosts import NO_DNS, is_local, numeric, port_number
from shellgames.programs.network.local_services import Connection
from shellgames.programs.registry import program

PORTS_PER_SCAN = 1024
SHORTEST_PING_INTERVAL_S = 0.01
_NC_USAGE = (
    "usage: nc [-46CDdFhklNnrStUuvZz] [-I length] [-i interval] [-M ttl]\n"
    "\t  [-m minttl] [-O length] [-P proxy_username] [-p source_port]\n"
    "\t  [-q seconds] [-s sourceaddr] [-T keyword] [-V rtable] [-W recvlimit]\n"
    "\t  [-w timeout] [-X proxy_protocol] [-x proxy_address[:port]]\n"
    "\t  [destination] [port]\n"
)


async def converse(call: Call, service: str) -> None:
    """Send the first of stdin to a local service, and print all that it says."""
    connection = Connection(call.process, service)
    await call.write(await connection.read())
    await connection.write(await call.stdin.read())
    async for chunk in call.chunks(connection):
        await call.write(chunk)


@program(
    "nc",
    "netcat",
    "nc.openbsd",
    options="4 6 C D d F k l N n r S t U u v Z z I= i= M= m= O= P= p= q= s= T= V= W= w= X= x=",
    lacks="h",
    hint=_NC_USAGE,
    short_name=True,
)
async def netcat(call: Call) -> int:
    if "l" in call.options:
        if "v" in call.options:
            own_port = call.options.get("p") or (call.operands or ["0"])[-1]
            call.write_error(f"Listening on 0.0.0.0 {own_port}\n")
        await asyncio.sleep(FOREVER_S)
    if len(call.operands) < 2:
        raise UsageError("missing port number" if call.operands else "")
    host, status = call.operands[0], 1
    for port in _ports(call.operands[1:]):
        address, service = dial(call.process, "nc", host, port)
        if address is None:
            raise Failure(f'getaddrinfo for host "{host}" port {port}: {NO_DNS}')
        shown = host if numeric(host) else f"{host} ({address})"
        if service is None and "v" in call.options:
            call.warn(f"connect to {shown} port {port} (tcp) failed: Connection refused")
        if service and "v" in call.options:
            call.write_error(f"Connection to {shown} {port} port [tcp/*] succeeded!\n")
        if service and "z" not in call.options:
            await converse(call, service)
        status = 0 if service else status
        await call.checkpoint()
    return status


def _ports(words: list[str]) -> list[int]:
    ranges = []
    for word in words:
        first, last = (port_number(word.split("-")[end]) for end in (0, -1))
        if first is None or last is None:
            raise Failure(f"port number invalid: {word}")
        ranges.append(range(first, last + 1))
    return [*itertools.islice(itertools.chain(*ranges), PORTS_PER_SCAN)]


@program("telnet", "inetutils-telnet", options="4 6 8 a d E l= n= e=")
async def telnet(call: Call) -> int:
    if not call.operands:
        raise Unsupported("missing host name")
    host, port = call.operands[0], [*call.operands, "23"][1]
    address, service = dial(call.process, "telnet", host, port_number(port))
    if address is None:
        call.write_error(f"Server lookup failure:  {host}:{port}, {NO_DNS}\n")
        return 1
    await call.print(f"Trying {address}...")
    if service is None:
        raise Failure("Unable to connect to remote host: Connection refused")
    await call.print(f"Connected to {host}.", "Escape character is '^]'.")
    await converse(call, service)
    call.write_error("Connection closed by foreign host.\n")
    return 1


@program(
    "ping",
    "ping4",
    "ping6",
    options="4 6 a A b c= d D f i= I= l= M= n O p= q Q= r R s= S= t= v w= W=",
    lacks="h V",
    failure_status=2,
    hint="\nUsage\n  ping [options] <destination>\n\nFor more details see ping(8).\n",
)
async def ping(call: Call) -> int:
    if not call.operands:
        raise Failure("usage error: Destination address required", 1)
    count, pause_s = call.options.get("c") or call.options.get("w"), call.options.get("i", "1")
    if count is not None and not re.fullmatch(r"0*[1-9]\d{0,8}", count):
        raise Failure(f"invalid argument: '{count}'", 1)
    host = call.operands[-1]
    if (address := dial(call.process, "ping", host, None).address) is None:
        raise Failure(f"{host}: {NO_DNS}")
    if not is_local(call.process, address):
        raise Failure("connect: Network is unreachable")
    await call.print(f"PING {host} ({address}) 56(84) bytes of data.")
    source = address if numeric(host) else f"{host} ({address})"
    times_ms: list[float] = []
    started = time.monotonic()
    try:
        for number in range(1, int(count or FOREVER_S) + 1):
            if number > 1:
                await asyncio.sleep(max(interval(pause_s) or 0, SHORTEST_PING_INTERVAL_S))
            times_ms.append(random.uniform(0.02, 0.07))
            if "q" not in call.options:
                reply = f"icmp_seq={number} ttl=64 time={times_ms[-1]:.3f} ms"
                await call.print(f"64 bytes from {source}: {reply}")
    finally:  # Ctrl-C prints the summary too
        with contextlib.suppress(OSError):
            call.stdout.write_now(encode(_ping_summary(host, times_ms, time.monotonic() - started)))
    return 0


def _ping_summary(host: str, times_ms: list[float], elapsed_s: float) -> str:
    figures = min(times_ms), statistics.fmean(times_ms), max(times_ms), statistics.pstdev(times_ms)
    return (
        f"\n--- {host} ping statistics ---\n{len(times_ms)} packets transmitted, {len(times_ms)} "
        f"received, 0% packet loss, time {elapsed_s * 1000:.0f}ms\n"
        f"rtt min/avg/max/mdev = {'/'.join(f'{each:.3f}' for each in figures)} ms\n"
    )


@program(
    "tftp",
    options="4 6 v l m= R= c",
    hint="Usage: tftp [-4][-6][-v][-l][-m mode] [host [port]] [-c command]\n",
)
async def tftp(call: Call) -> int:
    if not call.operands:
        raise UsageError("")
    host, *words = call.operands
    address = dial(call.process, "tftp", host, 69).address
    if "get" in words[:-1]:
        call.process.emit(
            DownloadFailed(f"tftp://{host}/{words[words.index('get') + 1]}", "refused")
        )
    if address is None:
        call.write_error(f"Error: {NO_DNS}\n{host}: unknown host\n")
        return 1
    raise Failure("sendto: Operation not permitted", 71)


@program("ftp", "tnftp", options="4 6 A a d e f g i n p v V o= P=")
async def ftp(call: Call) -> int:
    if not call.operands:
        raise Unsupported("Not connected.")
    host, port = call.operands[0], [*call.operands, "21"][1]
    if (address := dial(call.process, "ftp", host, port_number(port)).address) is None:
        raise Failure(f"Can't lookup `{host}:ftp': {NO_DNS}")
    call.warn(f"Can't connect to `{address}:{port}': Connection refused")
    raise Failure(f"Can't connect to `{host}:ftp'")


@program("nslookup", "host", "dig")
async def lookup(call: Call) -> int:
    names = [word for word in call.arguments if not word.startswith(("-", "+", "@"))]
    if not names:
        raise Unsupported("no name given")
    dial(call.process, call.program, names[0], 53)
    refusal = (
        f";; communications error to {call.memory.machine.decoy.gateway}#53: connection refused"
    )
    await call.print(*[refusal] * 3, ";; no servers could be reached", "")
    return 9 if call.program == "dig" else 1

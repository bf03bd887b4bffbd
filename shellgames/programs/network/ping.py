"""ping. The hosts of the site answer, and its router turns back what is for outside."""

import asyncio
import contextlib
import errno
import ipaddress
import random
import re
import statistics
import time

from shellgames.posix.errors import Failure
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.launchers.timing import FOREVER_S, interval
from shellgames.programs.network.dialling import PATIENCE_S, check_way_out, look_up, probe
from shellgames.programs.network.hosts import NO_DNS, is_local, name_of, numeric
from shellgames.programs.registry import program

SHORTEST_INTERVAL_S = 0.01
LINGER_S = 10  # for the last answer, unless -W says otherwise


@program(
    "ping",
    "ping4",
    "ping6",
    options="4 6 a A b c= d D f i= I= l= M= n O p= q Q= r R s= S= t= v w= W=",
    lacks="h V",
    failure_status=2,
)
async def ping(call: Call) -> int:
    if not call.operands:
        raise Failure("usage error: Destination address required", 1)
    count = call.options.get("c") or call.options.get("w")
    if count is not None and not re.fullmatch(r"0*[1-9]\d{0,8}", count):
        bounds = f": out of range: 1 <= value <= {2**63 - 1}" * count.lstrip("-").isdecimal()
        raise Failure(f"invalid argument: '{count}'{bounds}", 1)
    host = call.operands[-1]
    if (address := look_up(call.process, "ping", host, None)) is None:
        raise Failure(f"{host}: {NO_DNS}")
    address = "127.0.0.1" if address == "0.0.0.0" else address
    if ":" in address and not is_local(call.process, address):
        raise Failure("connect: Network is unreachable")
    name = host if numeric(host) else name_of(call.process, address) or host
    if not re.fullmatch(r"\d{1,5}", size := call.options.get("s", "56")):
        raise Failure(f"invalid argument: '{size}'", 1)
    if ":" in address:
        await call.print(f"PING {name}({address}) {size} data bytes")
    else:
        await call.print(f"PING {name} ({address}) {size}({int(size) + 28}) bytes of data.")
    pings = _Pings(call, address, address if numeric(host) else f"{name} ({address})")
    try:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(interval(call.options.get("w", "")) or None):
                await pings.send(int(count or FOREVER_S))
    finally:  # Ctrl-C prints the summary too
        with contextlib.suppress(OSError):
            call.stdout.write_now(encode(f"\n--- {name} ping statistics ---\n{pings.summary()}\n"))
    return 0 if pings.times_ms else 1


class _Pings:
    def __init__(self, call: Call, address: str, shown: str) -> None:
        self.times_ms: list[float] = []
        self._call, self._address, self._shown = call, address, shown
        self._decoy = call.memory.machine.decoy
        self._sent = self._errors = 0
        self._started = self._last_sent = time.monotonic()

    async def send(self, count: int) -> None:
        options = self._call.options
        pause_s = max(interval(options.get("i", "1")) or 0, SHORTEST_INTERVAL_S)
        linger_s = interval(options.get("W", "")) or LINGER_S
        late: list[tuple[float, str]] = []  # errors that come once ARP has given up
        for number in range(1, count + 1):
            self._sent, self._last_sent = number, time.monotonic()
            delay_s, line = await self._outcome(number)
            late.append((self._last_sent + delay_s, line))
            is_last = number == count
            end = self._last_sent + (min(delay_s, linger_s) if is_last else pause_s)
            while late and late[0][0] <= end:
                due, line = late.pop(0)
                await asyncio.sleep(max(0, due - time.monotonic()))
                self._errors += line.startswith("From")
                if line and "q" not in options:
                    await self._call.print(f"[{time.time():.6f}] " * ("D" in options) + line)
            await asyncio.sleep(max(0, end - time.monotonic()))
            await self._call.checkpoint()

    async def _outcome(self, number: int) -> tuple[float, str]:
        """Return what is heard of one packet, and after how long."""
        process, address, decoy = self._call.process, self._address, self._decoy
        is_own = is_local(process, address)
        is_near = is_own or ipaddress.ip_address(address) in decoy.interface.network
        try:
            check_way_out(process, "icmp", address, 0)
            if not is_own:
                await probe(process, address, 0)
        except OSError as error:
            if error.errno == errno.ETIMEDOUT:
                return LINGER_S, ""
            is_absent = error.errno == errno.EHOSTUNREACH
            sender = decoy.gateway if is_absent and not is_near else decoy.interface.ip
            problem = f"Destination {'Host' if is_absent else 'Port'} Unreachable"
            return PATIENCE_S.get(error.errno or 0, 0), f"From {sender} icmp_seq={number} {problem}"
        taken_ms = random.uniform(0.02, 0.07) if is_own else random.uniform(0.18, 0.48)
        self.times_ms.append(taken_ms if is_near else taken_ms * 2)
        reply = f"icmp_seq={number} ttl={64 if is_near else 63} time={self.times_ms[-1]:.3f} ms"
        size = int(self._call.options.get("s", "56")) + 8
        return 0, f"{size} bytes from {self._shown}: {reply}"

    def summary(self) -> str:
        times_ms, errors = self.times_ms, f" +{self._errors} errors," * bool(self._errors)
        loss = 100 - 100 * len(times_ms) / max(self._sent, 1)
        text = (
            f"{self._sent} packets transmitted, {len(times_ms)} received,{errors} {loss:g}% "
            f"packet loss, time {(self._last_sent - self._started) * 1000:.0f}ms\n"
        )
        if not times_ms:
            return text
        mean, deviation = statistics.fmean(times_ms), statistics.pstdev(times_ms)
        figures = (f"{each:.3f}" for each in (min(times_ms), mean, max(times_ms), deviation))
        return f"{text}rtt min/avg/max/mdev = {'/'.join(figures)} ms"

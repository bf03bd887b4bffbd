"""nmap's host discovery and TCP port scan, over the site."""

import asyncio
import contextlib
import ipaddress
import itertools
import random
import re
import time
from collections.abc import Iterator

from shellgames.kernel.network import neighbours
from shellgames.posix.errors import Unsupported
from shellgames.programs.call import Call
from shellgames.programs.network.appliances import appliance_ports
from shellgames.programs.network.dialling import check_way_out, look_up, probe
from shellgames.programs.network.hosts import is_local, name_of, numeric, service_names
from shellgames.programs.network.servers import ports_open_to
from shellgames.programs.registry import program

ADDRESSES = 4096  # of one run; the rest count as down
AT_ONCE = 64
USUAL_PORTS = 1000
_USUAL = {*range(1, 1025), 3000, 3128, 3306, 3389, 4444, 5000, 5432, 8000, 8080, 8443, 8888, 9000}
_VALUED = ("-p", "--top-ports", "--min-rate", "--max-retries", "--host-timeout")
_RANGE = re.compile(r"(\d+\.\d+\.\d+\.)(\d{1,3})-(\d{1,3})")


@program("nmap")
async def nmap(call: Call) -> int:
    words, flags, targets = iter(call.arguments), {}, []
    for word in words:
        if word.startswith(("-o", "-iL", "--script", "-sU")):
            raise Unsupported(f"unrecognized option '{word}'")
        if word.startswith("-p"):
            flags["-p"] = word[2:] or next(words, "")
        elif word.startswith("-"):
            flags[word] = next(words, "") if word in _VALUED else ""
        else:
            targets.append(word)
    started, wanted = time.monotonic(), _ports(flags["-p"]) if "-p" in flags else None
    now = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime())
    await call.print(f"Starting Nmap 7.93 ( https://nmap.org ) at {now}")
    addresses, up = [*itertools.islice(_addresses(call, targets), ADDRESSES)], 0
    for start in range(0, len(addresses), AT_ONCE):
        batch = addresses[start : start + AT_ONCE]
        answers = await asyncio.gather(*(_is_up(call, each) for each in batch))
        for address in itertools.compress(batch, answers):
            await _report(call, address, flags, wanted)
            up += 1
        await asyncio.sleep(0 if all(answers) else 0.4)
    if not addresses:
        call.write_error("WARNING: No targets were specified, so 0 hosts scanned.\n")
    elif len(addresses) == 1 and not up:
        hint = "If it is really up, but blocking our ping probes, try -Pn"
        await call.print(f"Note: Host seems down. {hint}")
    taken_s = time.monotonic() - started + 0.03
    await call.print(
        f"Nmap done: {len(addresses)} IP address{'es' * (len(addresses) != 1)} "
        f"({up} host{'s' * (up != 1)} up) scanned in {taken_s:.2f} seconds"
    )
    return 0


def _ports(text: str) -> set[int]:
    ports: set[int] = set()
    for part in text.removeprefix("T:").split(",")[:256]:
        if not (match := re.fullmatch(r"(\d{0,5})(-?)(\d{0,5})", part, re.ASCII)):
            raise Unsupported("Error #485: Your port specifications are illegal.")
        last = int(match[3] or 65535) if match[2] else int(match[1] or 0)
        ports.update(range(int(match[1] or 1), min(last, 65535) + 1))
    return ports


def _addresses(call: Call, targets: list[str]) -> Iterator[str]:
    for target in targets:
        host, _, bits = target.partition("/")
        if span := _RANGE.fullmatch(host):
            host = f"{span[1]}{span[2]}"
        address = look_up(call.process, "nmap", host, None)
        try:
            network = ipaddress.IPv4Network(f"{address}/{bits or 32}", strict=False)
        except ValueError:
            call.write_error(f'Failed to resolve "{target}".\n')
            continue
        if span:
            numbers = range(int(span[2]), min(int(span[3]), 255) + 1)
            yield from filter(None, (numeric(f"{span[1]}{number}") for number in numbers))
        else:
            yield from map(str, network)


async def _is_up(call: Call, address: str) -> bool:
    with contextlib.suppress(OSError):
        check_way_out(call.process, "icmp", address, 0)
        if not is_local(call.process, address):
            await probe(call.process, address, 0)
        return True
    return False


async def _open_ports(call: Call, address: str) -> list[int]:
    process = call.process
    if is_local(process, address):
        return ports_open_to(process, address, address)
    found = appliance_ports(process, address)
    with contextlib.suppress(OSError):
        found += await process.login.uplink.ask("ports", address)
    return found


async def _report(call: Call, address: str, flags: dict[str, str], wanted: set[int] | None) -> None:
    name = None if "-n" in flags else name_of(call.process, address)
    is_root, is_scan = not call.files.credentials.uid, flags.keys().isdisjoint(("-sn", "-sP"))
    lines = [
        f"Nmap scan report for {f'{name} ({address})' if name else address}",
        f"Host is up ({random.uniform(0.00011, 0.00058):.5f}s latency).",
    ]
    if is_scan:
        found = {*await _open_ports(call, address)} & (wanted or _USUAL)
        shown = wanted if wanted and len(wanted) < 26 and "--open" not in flags else found
        if hidden := (len(wanted) if wanted else USUAL_PORTS) - len(shown):
            how = "reset" if is_root else "conn-refused"
            lines.append(f"Not shown: {hidden} closed tcp port{'s' * (hidden > 1)} ({how})")
        names = service_names(call.files)
        rows = [("PORT", "STATE", "SERVICE")] * bool(shown) + [
            (f"{port}/tcp", "open" if port in found else "closed", names.get(port, "unknown"))
            for port in sorted(shown)
        ]
        widths = [max((len(row[column]) for row in rows), default=0) for column in (0, 1)]
        lines += (f"{a:<{widths[0]}} {b:<{widths[1]}} {c}" for a, b, c in rows)
    if is_root and (mac := neighbours(call.memory.machine).get(address)):
        lines.append(f"MAC Address: {mac.upper()} (QEMU virtual NIC)")
    await call.print(*lines, *[""] * is_scan)

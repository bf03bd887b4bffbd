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
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.network.appliances import appliance_ports
from shellgames.programs.network.dialling import check_way_out, look_up, probe
from shellgames.programs.network.hosts import is_local, name_of, numeric, service_names
from shellgames.programs.network.servers import ports_open_to
from shellgames.programs.registry import program
from shellgames.programs.system.tables import aligned
from shellgames.timeline.reading import text_of

ADDRESSES = 4096  # of one run; the rest count as down
AT_ONCE = 64
USUAL_PORTS = 1000
_USUAL = {*range(1, 1025), 3000, 3128, 3306, 3389, 4444, 5000, 5432, 8000, 8080, 8443, 8888, 9000}
_VALUED = (
    "-p",
    "--top-ports",
    "--min-rate",
    "--max-retries",
    "--host-timeout",
    "-oN",
    "-oG",
    "-oA",
    "-oX",
    "-iL",
    "--script",
    "--exclude",
)
_RANGE = re.compile(r"(\d+\.\d+\.\d+\.)(\d{1,3})-(\d{1,3})")


@program("nmap")
async def nmap(call: Call) -> int:
    words, flags, targets = iter(call.arguments), {}, []
    for word in words:
        if word.startswith("-p"):
            flags["-p"] = word[2:] or next(words, "")
        elif word.startswith("-"):
            flags[word] = next(words, "") if word in _VALUED else ""
        else:
            targets.append(word)
    targets += text_of(call.files, flags.get("-iL", "")).split()
    started, report = time.monotonic(), _Report(call, flags)
    now = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime())
    await report.say(f"Starting Nmap 7.93 ( https://nmap.org ) at {now}")
    try:
        wanted = _ports(flags["-p"]) if "-p" in flags else None
    except ValueError as error:
        call.write_error(
            f"Found no matches for the service mask '{error}' and your specified protocols\n"
            "QUITTING!\n"
        )
        return 1
    addresses, up = [*itertools.islice(_addresses(call, targets), ADDRESSES)], 0
    for start in range(0, len(addresses), AT_ONCE):
        batch = addresses[start : start + AT_ONCE]
        answers = await asyncio.gather(*(_is_up(call, each) for each in batch))
        for address in itertools.compress(batch, answers):
            await _scan(call, report, address, flags, wanted)
            up += 1
        await asyncio.sleep(0 if all(answers) else 0.4)
    if not addresses:
        call.write_error("WARNING: No targets were specified, so 0 hosts scanned.\n")
    elif len(addresses) == 1 and not up:
        hint = "If it is really up, but blocking our ping probes, try -Pn"
        await report.say(f"Note: Host seems down. {hint}")
    counts = f"{len(addresses)} IP address{'es' * (len(addresses) != 1)}"
    counts += f" ({up} host{'s' * (up != 1)} up)"
    await report.finish(f"{counts} scanned in {time.monotonic() - started + 0.09:.2f} seconds")
    return 0


class _Report:
    """Output goes to the screen, and to a file in the normal or the greppable form."""

    def __init__(self, call: Call, flags: dict[str, str]) -> None:
        self._call, self._started = call, time.asctime(time.gmtime())
        self._paths = {form: flags[form] for form in ("-oN", "-oG") if form in flags}
        if "-oA" in flags:
            self._paths = {"-oN": f"{flags['-oA']}.nmap", "-oG": f"{flags['-oA']}.gnmap"}
        self.lines: dict[str, list[str]] = {"-oN": [], "-oG": []}

    async def say(self, *lines: str) -> None:
        await self._call.print(*lines * ("-" not in self._paths.values()))

    async def finish(self, summary: str) -> None:
        await self.say(f"Nmap done: {summary}")
        command, now = " ".join(self._call.process.argv), time.asctime(time.gmtime())
        for form, path in self._paths.items():
            first = f"# Nmap 7.93 scan initiated {self._started} as: {command}"
            text = "\n".join([first, *self.lines[form], f"# Nmap done at {now} -- {summary}\n"])
            if path == "-":
                await self._call.write(text)
            else:
                self._call.files.write(path, encode(text))


def _ports(text: str) -> set[int]:
    ports: set[int] = set()
    for part in text.removeprefix("T:").removeprefix("U:").split(",")[:256]:
        if not (match := re.fullmatch(r"(\d{0,5})(-?)(\d{0,5})", part, re.ASCII)):
            raise ValueError(part)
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


async def _scan(
    call: Call, report: _Report, address: str, flags: dict[str, str], wanted: set[int] | None
) -> None:
    name = None if "-n" in flags else name_of(call.process, address)
    is_root, is_scan = not call.files.credentials.uid, flags.keys().isdisjoint(("-sn", "-sP"))
    is_own, protocol = is_local(call.process, address), "udp" if "-sU" in flags else "tcp"
    delay = (
        f"{random.uniform(0.000004, 0.00009):.7f}"
        if is_own
        else f"{random.uniform(0.00011, 0.00058):.5f}"
    )
    lines = [
        f"Nmap scan report for {f'{name} ({address})' if name else address}",
        "Host is up." if is_own and is_root and not is_scan else f"Host is up ({delay}s latency).",
    ]
    subject = f"Host: {address} ({name or ''})"
    report.lines["-oG"].append(f"{subject}\tStatus: Up")
    if is_scan:
        found = {*await _open_ports(call, address) * (protocol == "tcp")} & (wanted or _USUAL)
        shown = wanted if wanted and len(wanted) < 26 and "--open" not in flags else found
        hidden = (len(wanted) if wanted else 100 if "-F" in flags else USUAL_PORTS) - len(shown)
        how = "port-unreach" if protocol == "udp" else "reset" if is_root else "conn-refused"
        closed = f"Not shown: {hidden} closed {protocol} port{'s' * (hidden > 1)} ({how})"
        names = service_names(call.files)
        ports = [
            (p, "open" if p in found else "closed", names.get(p, "unknown")) for p in sorted(shown)
        ]
        rows = [(f"{port}/{protocol}", state, service) for port, state, service in ports]
        table = aligned([("PORT", "STATE", "SERVICE"), *rows], "<<<") * bool(rows)
        lines += [closed if hidden else "", *table]
        listed = ", ".join(
            f"{port}/{state}/{protocol}//{service}///" for port, state, service in ports
        )
        report.lines["-oG"].append(f"{subject}\tPorts: {listed}")
    if is_root and (mac := neighbours(call.memory.machine).get(address)):
        lines.append(f"MAC Address: {mac.upper()} (QEMU virtual NIC)")
    report.lines["-oN"] += [*lines, *[""] * is_scan]
    await report.say(*lines, *[""] * is_scan)

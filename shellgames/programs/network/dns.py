"""host, nslookup and dig. The router knows the site's names, and cannot ask anybody else."""

import ipaddress
import random
import time
from typing import NamedTuple

from shellgames.posix.errors import Unsupported
from shellgames.programs.call import Call
from shellgames.programs.network.dialling import look_up
from shellgames.programs.network.hosts import numeric, resolve, site_names
from shellgames.programs.packages.owners import package_version
from shellgames.programs.registry import program

TTL_S = 3600


class _Answer(NamedTuple):
    name: str  # as it was asked, in the end
    kind: str  # "A" or "PTR"
    value: str | None
    status: str


def _ask(call: Call, name: str, *, searching: bool = True) -> _Answer:
    look_up(call.process, call.program, name, 53)
    domain, known = call.memory.machine.decoy.site.domain, site_names(call.process)
    kind, name = "A", name.removesuffix(".")
    if address := numeric(name):
        kind, name = "PTR", ipaddress.ip_address(address).reverse_pointer
        value = next((f"{each}." for each, at in known.items() if at == address), None)
        is_ours = ipaddress.ip_address(address).is_private
    else:
        name += f".{domain}" * (searching and "." not in name)
        is_ours = f".{name.lower()}".endswith(f".{domain}")
        value = known.get(name.lower()) if is_ours else None
    return _Answer(name, kind, value, "NOERROR" if value else "NXDOMAIN" if is_ours else "SERVFAIL")


def _names(call: Call) -> list[str]:
    if not (names := [word for word in call.arguments if not word.startswith(("-", "+", "@"))]):
        raise Unsupported("no name given")
    return [name for name in names if name.upper() not in ("A", "ANY", "MX", "NS", "TXT")] or names


async def _reaches(call: Call, servers: list[str]) -> bool:
    """Only the router serves DNS."""
    decoy = call.memory.machine.decoy
    server = (resolve(call.process, servers[0]) or servers[0]) if servers else decoy.gateway
    if server in (decoy.gateway, str(decoy.site.subnet[1])):
        return True
    refusal = f";; communications error to {server}#53: connection refused"
    heading = ["", _banner(call), "; (1 server found)", ";; global options: +cmd"]
    is_full = call.program == "dig" and "+short" not in call.arguments
    attempts = [refusal] * (2 if call.program == "host" else 3)
    await call.print(*attempts, *heading * is_full, ";; no servers could be reached")
    await call.print(*[""] * (call.program == "nslookup"))
    return False


def _banner(call: Call) -> str:
    version = package_version(call.memory.machine, "bind9-dnsutils").rpartition(":")[2] or "9.18"
    return f"; <<>> DiG {version}-Debian <<>> {' '.join(call.arguments)}"


@program("host")
async def host(call: Call) -> int:
    name, *servers = _names(call)
    answer = _ask(call, name)
    if not await _reaches(call, servers):
        return 1
    if answer.value is None:
        code = 3 if answer.status == "NXDOMAIN" else 2
        shown = f"{answer.name}." if answer.kind == "PTR" else name
        await call.print(f"Host {shown} not found: {code}({answer.status})")
        return 1
    verb = "has address" if answer.kind == "A" else "domain name pointer"
    await call.print(f"{answer.name} {verb} {answer.value}")
    return 0


@program("nslookup")
async def nslookup(call: Call) -> int:
    name, *servers = _names(call)
    answer, router = _ask(call, name), call.memory.machine.decoy.gateway
    if not await _reaches(call, servers):
        return 1
    if answer.kind == "A":
        await call.print(f"Server:\t\t{router}", f"Address:\t{router}#53", "")
    if answer.value is None:
        shown = answer.name if answer.kind == "PTR" else name
        await call.print(f"** server can't find {shown}: {answer.status}", "")
    elif answer.kind == "A":
        await call.print(f"Name:\t{answer.name}", f"Address: {answer.value}", "")
    else:
        await call.print(f"{answer.name}\tname = {answer.value}", "")
    return int(answer.value is None)


@program("dig")
async def dig(call: Call) -> int:
    answer = _ask(call, _names(call)[0], searching="+search" in call.arguments)
    if not await _reaches(call, [word[1:] for word in call.arguments if word.startswith("@")]):
        return 9
    if "+short" in call.arguments:
        await call.print(*filter(None, [answer.value]))
        return 0
    machine, found = call.memory.machine, answer.value is not None
    router = machine.decoy.gateway
    record = f"{answer.name}.\t{TTL_S}\tIN\t{answer.kind}\t{answer.value}"
    await call.print(
        f"\n{_banner(call)}",
        ";; global options: +cmd\n;; Got answer:",
        f";; ->>HEADER<<- opcode: QUERY, status: {answer.status}, id: {random.getrandbits(16)}",
        f";; flags: qr {'aa ' * found}rd ra; QUERY: 1, ANSWER: {found:d}, AUTHORITY: 0, "
        "ADDITIONAL: 1\n\n;; OPT PSEUDOSECTION:\n; EDNS: version: 0, flags:; udp: 1232",
        f";; QUESTION SECTION:\n;{answer.name}.\t\tIN\t{answer.kind}\n",
        *[f";; ANSWER SECTION:\n{record}\n"] * found,
        f";; Query time: 0 msec\n;; SERVER: {router}#53({router}) (UDP)",
        f";; WHEN: {time.strftime('%a %b %d %H:%M:%S UTC %Y', time.gmtime())}",
        f";; MSG SIZE  rcvd: {len(answer.name) + 29 + 16 * found}\n",
    )
    return 0

"""More views of the interfaces: networkctl, tc, bridge, ifupdown and the protocols' counters."""

import itertools
import re

from shellgames.events import MachineChanged
from shellgames.kernel.network import Interface, interfaces
from shellgames.posix.errors import Failure, Unsupported
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.last_resort import fallback
from shellgames.programs.registry import program
from shellgames.programs.system.tables import aligned
from shellgames.timeline.reading import text_of

_FAIR_QUEUE = (
    "limit 10240p flows 1024 quantum 1514 target 5ms interval 100ms memory_limit 32Mb ecn "
    "drop_batch 64 "
)
_STANZA = re.compile(r"^iface (\S+) .*((?:\n[ \t]+\S.*)*)", re.MULTILINE)
# What netstat says of each counter in /proc/net/snmp.
_WORDING = {
    "Ip": {
        "Forwarding": "Forwarding: {}",
        "InReceives": "{} total packets received",
        "ForwDatagrams": "{} forwarded",
        "InDiscards": "{} incoming packets discarded",
        "InDelivers": "{} incoming packets delivered",
        "OutRequests": "{} requests sent out",
    },
    "Icmp": {
        "InMsgs": "{} ICMP messages received",
        "InErrors": "{} input ICMP message failed",
        "OutMsgs": "{} ICMP messages sent",
        "OutErrors": "{} ICMP messages failed",
    },
    "Tcp": {
        "ActiveOpens": "{} active connection openings",
        "PassiveOpens": "{} passive connection openings",
        "AttemptFails": "{} failed connection attempts",
        "EstabResets": "{} connection resets received",
        "CurrEstab": "{} connections established",
        "InSegs": "{} segments received",
        "OutSegs": "{} segments sent out",
        "RetransSegs": "{} segments retransmitted",
        "InErrs": "{} bad segments received",
        "OutRsts": "{} resets sent",
    },
    "Udp": {
        "InDatagrams": "{} packets received",
        "NoPorts": "{} packets to unknown port received",
        "InErrors": "{} packet receive errors",
        "OutDatagrams": "{} packets sent",
        "RcvbufErrors": "{} receive buffer errors",
        "SndbufErrors": "{} send buffer errors",
    },
}


def _counters(call: Call) -> dict[str, dict[str, str]]:
    rows = [line.split() for line in decode(call.files.read("/proc/net/snmp")).splitlines()]
    pairs = zip(rows[::2], rows[1::2], strict=False)
    return {names[0][:-1]: dict(zip(names[1:], row[1:], strict=False)) for names, row in pairs}


def protocol_statistics(call: Call) -> list[str]:
    """Return the lines of `netstat -s`."""
    counters, rows = _counters(call), []
    chosen = [name for name in ("Tcp", "Udp") if name[0].lower() in call.options]
    for protocol in chosen or _WORDING:
        values = counters.get(protocol, {})
        rows.append(f"{protocol}:")
        rows += (f"    {text.format(values.get(n, 0))}" for n, text in _WORDING[protocol].items())
    return rows


@program("nstat", options="a|ignore z|zeros s|noupdate r|reset", lacks="j p n d= t= h V")
async def nstat(call: Call) -> int:
    await call.print("#kernel")
    for protocol, values in _counters(call).items():
        for name, value in values.items():
            is_counter = not name.startswith(("Rto", "Max", "Curr", "Forwarding", "Default"))
            is_named = not call.operands or protocol + name in call.operands
            if is_counter and is_named and (value != "0" or "z" in call.options):
                await call.print(f"{protocol + name:32}{value:<19}0.0")
    return 0


@program("networkctl", options="a|all l|full no-pager no-legend", lacks="s n= json= h", hint="")
async def networkctl(call: Call) -> int:
    """ifupdown has the interfaces, so networkd knows nothing of them."""
    verb, *names = call.operands or ["list"]
    devices = [each for each in interfaces(call.memory.machine) if not names or each.name in names]
    if verb not in ("list", "status"):
        problem = "Unit dbus-org.freedesktop.network1.service not found."
        known = verb in ("reload", "reconfigure", "renew", "up", "down", "lldp")
        call.write_error(
            f"Failed to {verb}: {problem}\n" if known else f"Unknown command verb {verb}.\n"
        )
        return 1
    call.write_error("WARNING: systemd-networkd is not running, output will be incomplete.\n\n")
    if verb == "list":
        rows = [(str(d.number), d.name, _kind(d), "-", "unmanaged") for d in devices]
        lines = aligned([("IDX", "LINK", "TYPE", "OPERATIONAL", "SETUP"), *rows], "><<<<")
        legend = "no-legend" not in call.options
        await call.print(*[*lines, "", f"{len(rows)} links listed."] if legend else lines[1:])
        return 0
    for device in devices if names else devices[1:]:
        where = f" on {device.name}" * (not names)
        own = {"Link File": "/usr/lib/systemd/network/99-default.link", "Network File": "n/a"}
        own |= {"Type": _kind(device), "Hardware Address": device.mac, "MTU": str(device.mtu)}
        fields = {"State": "n/a (unmanaged)" if names else "n/a", "Online state": "unknown"}
        fields |= (own if names else {}) | {"Address": f"{device.ipv4.ip}{where}"}
        fields |= {"": f"{device.ipv6.ip}{where}"}
        fields |= (
            {} if device.is_loopback else {"Gateway": call.memory.machine.decoy.gateway + where}
        )
        title = f"● {device.number}: {device.name}" if names else "● Interfaces: 1, 2"
        await call.print(title, *(f"{k + ':' * bool(k):>18} {v}" for k, v in fields.items()))
    return 0


def _kind(device: Interface) -> str:
    return "loopback" if device.is_loopback else "ether"


@fallback("tc", "bridge", failure_status=255, hint="")
async def tc(call: Call) -> int:
    """Each interface has the kernel's default queue, and there is no bridge."""
    words = [word for word in call.arguments if not word.startswith("-")]
    objects = (
        ("qdisc", "class", "filter") if call.program == "tc" else ("link", "fdb", "vlan", "mdb")
    )
    if not words:
        raise Unsupported("")
    if not any(each.startswith(words[0]) for each in objects):
        call.write_error(f'Object "{words[0]}" is unknown, try "{call.program} help".\n')
        return call.failure_status
    name = dict(itertools.pairwise(words)).get("dev")
    if not (devices := [d for d in interfaces(call.memory.machine) if name in (None, d.name)]):
        call.write_error(f'Cannot find device "{name}"\n')
        return 1
    if words[1:2] not in ([], ["show"], ["list"], ["ls"], ["dev"]):
        if call.files.credentials.uid:
            call.write_error("RTNETLINK answers: Operation not permitted\n")
            return 2
        call.process.emit(MachineChanged("network", call.program, " ".join(words)[:200]))
        return 0
    for each in devices * ("qdisc".startswith(words[0])):
        kind, more = ("noqueue", "") if each.is_loopback else ("fq_codel", _FAIR_QUEUE)
        await call.print(f"qdisc {kind} 0: {f'dev {each.name} ' * (not name)}root refcnt 2 {more}")
        if "-s" in call.arguments:
            sent = "{} bytes {} pkt".format(*(0, 0) if each.is_loopback else each.sent)
            await call.print(f" Sent {sent} (dropped 0, overlimits 0 requeues 0) ")
            await call.print(" backlog 0b 0p requeues 0")
    return 0


@fallback(
    "ifquery", "ifup", "ifdown", options="a|all l|list state v|verbose f|force read-environment X="
)
async def ifupdown(call: Call) -> int:
    stanzas = dict(_STANZA.findall(text_of(call.files, "/etc/network/interfaces")))
    if not (call.operands or call.options.last_of("a", "l", "state")):
        call.warn("no interface(s) specified")
        raise Failure("Use --help for help")
    if unknown := [name for name in call.operands if name not in stanzas]:
        raise Failure(f"unknown interface {unknown[0]}")
    if call.program != "ifquery" and call.files.credentials.uid:
        raise Failure("failed to open lockfile /run/network/ifstate.lock: Permission denied")
    states = {each.name: each.is_up for each in interfaces(call.memory.machine)}
    for name in (call.operands or [*stanzas])[:16]:
        if call.program == "ifquery" and call.options.last_of("l", "state"):
            await call.print(name if "l" in call.options else f"{name}={name}")
        elif call.program == "ifquery":
            pairs = (line.split(None, 1) for line in stanzas[name].splitlines()[1:])
            await call.print(*map(": ".join, pairs))
        elif states.get(name) != (call.program == "ifup"):
            await call.process.run(["ip", "link", "set", name, call.program[2:]])
        elif call.operands:
            state = "already" if states.get(name) else "not"
            call.warn(f"interface {name} {state} configured")
    return 0

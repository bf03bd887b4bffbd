"""The older network programs: ifconfig, route, arp and netstat."""

import itertools
from collections.abc import Callable

from shellgames.events import MachineChanged
from shellgames.kernel.network import (
    Interface,
    Socket,
    Traffic,
    interfaces,
    neighbours,
    unix_connections,
    unix_sockets,
)
from shellgames.kernel.processes import process_table
from shellgames.kernel.routing import routes
from shellgames.memory.machine import Machine
from shellgames.posix.errors import Unsupported
from shellgames.programs.call import Call
from shellgames.programs.network.hosts import name_of
from shellgames.programs.registry import program
from shellgames.programs.system.ip_changes import Refusal, change_device, change_routes
from shellgames.programs.system.links import protocol_statistics
from shellgames.programs.system.sockets import chosen_sockets, may_see, port_name

_COUNTERS = "    RX-OK RX-ERR RX-DRP RX-OVR    TX-OK TX-ERR TX-DRP TX-OVR Flg"


def _change(call: Call, request: str, apply: Callable[[], None] = lambda: None) -> int:
    if call.files.credentials.uid:
        call.write_error(f"{request}: Operation not permitted\n")
        return 255
    try:
        apply()
    except (OSError, Refusal) as error:
        call.write_error(f"{request}: {getattr(error, 'strerror', 'Invalid argument')}\n")
        return 7
    call.process.emit(MachineChanged("network", call.program, " ".join(call.arguments)[:200]))
    return 0


@program("ifconfig")
async def ifconfig(call: Call) -> int:
    words = [word for word in call.arguments if word not in ("-a", "-s", "-v")]
    devices = sorted(interfaces(call.memory.machine), key=lambda each: each.name)
    devices = [each for each in devices if words[:1] in ([], [each.name])]
    if words and words[0] in ("-h", "--help", "-V", "--version"):
        raise Unsupported(f"option `{words[0]}' not recognised.")
    if words and words[0].startswith("-"):
        call.warn(f"option `{words[0]}' not recognised.")
        call.fail("`--help' gives usage information.")
    elif not devices:
        call.write_error(f"{words[0]}: error fetching interface information: Device not found\n")
        return 1
    elif len(words) > 1:
        spelled = (
            " ".join(words).replace(" promisc", " promisc on").replace("-promisc", "promisc off")
        )
        settings = spelled.replace("hw ether", "address").split()
        return _change(
            call, "SIOCSIFFLAGS", lambda: change_device(call.memory.machine, "set", settings)
        )
    elif "-s" in call.arguments:
        await call.print(f"Iface      MTU{_COUNTERS}", *map(_counters, devices))
    else:
        await call.print(*map(_configuration, devices))
    return call.status


def _configuration(device: Interface) -> str:
    ipv4, ipv6 = device.ipv4, device.ipv6
    if device.is_loopback:
        flags, broadcast, scope = "73<UP,LOOPBACK,RUNNING>", "", "0x10<host>"
        link = "loop  txqueuelen 1000  (Local Loopback)"
    else:
        bits: dict[str, int] = {"UP": device.is_up, "BROADCAST": 2, "RUNNING": 64 * device.is_up}
        bits |= {"PROMISC": 256 * device.is_promiscuous, "MULTICAST": 4096}
        flags = f"{sum(bits.values())}<{','.join(name for name, bit in bits.items() if bit)}>"
        scope = "0x20<link>"
        broadcast = f"  broadcast {ipv4.network.broadcast_address}"
        link = f"ether {device.mac}  txqueuelen 1000  (Ethernet)"
    rows = (
        f"{device.name}: flags={flags}  mtu {device.mtu}",
        f"inet {ipv4.ip}  netmask {ipv4.netmask}{broadcast}",
        f"inet6 {ipv6.ip}  prefixlen {ipv6.network.prefixlen}  scopeid {scope}",
        link,
        f"RX {_traffic(device.received)}",
        "RX errors 0  dropped 0  overruns 0  frame 0",
        f"TX {_traffic(device.sent)}",
        "TX errors 0  dropped 0 overruns 0  carrier 0  collisions 0\n",
    )
    return "\n        ".join(rows)


def _traffic(traffic: Traffic) -> str:
    power = traffic.bytes.bit_length() - 1
    tenths = traffic.bytes * 10 >> power // 10 * 10
    size = f"{tenths / 10} {' KMGT'[power // 10]}iB"
    return f"packets {traffic.packets}  bytes {traffic.bytes} ({size})"


def _counters(device: Interface) -> str:
    received, sent = device.received.packets, device.sent.packets
    return (
        f"{device.name:<15} {device.mtu:5} {received:8}      0      0 0      {sent:8}      0      0"
        f"      0 {'LRU' if device.is_loopback else 'BMRU'}"
    )


@program("route", options="+n|numeric e|extend v 4", lacks="6 A= C h V", hint="")
async def route(call: Call) -> int:
    if call.operands:
        verb = "add" if call.operands[0] == "add" else "delete"
        return _change(call, f"SIOC{verb[:3].upper()}RT", lambda: _change_route(call, verb))
    await call.print(*_routes(call, like_netstat="e" in call.options))
    return 0


def _change_route(call: Call, verb: str) -> None:
    words = [word for word in call.operands[1:] if word not in ("-net", "-host")] or [""]
    mask = dict(itertools.pairwise(words)).get("netmask")
    rest = ("via" if word == "gw" else word for word in words[1:])
    target = [*["unreachable"] * ("reject" in words), f"{words[0]}/{mask}" if mask else words[0]]
    change_routes(call.memory.machine, verb, [*target, *rest])


def _routes(call: Call, *, like_netstat: bool) -> list[str]:
    header = "  MSS Window  irtt" if like_netstat else "Metric Ref    Use"
    rows = [("Destination", "Gateway", "Genmask", "Flags", header, "Iface")]
    for each in routes(call.memory.machine):
        network = each.network
        target = str(network[0]) if network.prefixlen or "n" in call.options else "default"
        flags = "!" if each.kind else "U" + "G" * bool(each.gateway)
        numbers = "    0 0          0" if like_netstat else f"{each.metric:<6} 0        0"
        way = (
            each.gateway or "0.0.0.0",
            str(network.netmask),
            flags + "H" * (network.prefixlen == 32),
        )
        rows.append((target, *way, numbers, each.device or "*"))
    return ["Kernel IP routing table", *("{:<16}{:<16}{:<16}{:<6}{} {}".format(*r) for r in rows)]


@program("arp", options="a|all e n|numeric v i|device= d|delete s|set", lacks="h V", hint="")
async def arp(call: Call) -> int:
    if call.options.last_of("d", "s"):
        return _change(call, "SIOCDARP(dontpub)")
    name, table = call.memory.machine.persona.host.interface, neighbours(call.memory.machine)
    names = {ip: None if "n" in call.options else name_of(call.process, ip) for ip in table}
    if "a" in call.options:
        rows = (
            f"{names[ip] or '?'} ({ip}) at {mac} [ether] on {name}" for ip, mac in table.items()
        )
        await call.print(*rows)
        return 0
    header = "Address                  HWtype  HWaddress           Flags Mask            Iface"
    rows = (f"{names[ip] or ip:<25.23}ether   {mac}   {'C':<22}{name}" for ip, mac in table.items())
    await call.print(header, *rows)
    return 0


@program(
    "netstat",
    options="t|tcp u|udp x|unix w|raw l|listening a|all n|numeric p|program|programs e|extend "
    "o|timers v W|wide 4|inet 6|inet6 r|route i|interfaces s|statistics",
    lacks="c g M h V",
)
async def netstat(call: Call) -> int:
    options, machine = call.options, call.memory.machine
    if "r" in options:
        await call.print(*_routes(call, like_netstat=True))
    elif "s" in options:
        await call.print(*protocol_statistics(call))
    elif "i" in options and "e" in options:
        await call.print("Kernel Interface table", *map(_configuration, interfaces(machine)[::-1]))
    elif "i" in options:
        rows = sorted(map(_counters, interfaces(machine)))
        await call.print("Kernel Interface table", f"Iface             MTU{_COUNTERS}", *rows)
    else:
        if "p" in options and call.files.credentials.uid:
            call.write_error(
                "(Not all processes could be identified, non-owned process info\n"
                " will not be shown, you would have to be root to see it all.)\n"
            )
        scope = "only servers" if "l" in options else "w/o servers"
        scope = "servers and established" if "a" in options else scope
        is_narrowed = options.last_of(*"tuxw46") is not None
        if not is_narrowed or options.last_of(*"tuw46"):
            await call.print(f"Active Internet connections ({scope})", *_connections(call))
        if not is_narrowed or "x" in options:
            await call.print(f"Active UNIX domain sockets ({scope})", *_unix_sockets(call, machine))
    return 0


def _connections(call: Call) -> list[str]:
    options, tasks = call.options, process_table(call.process)

    def row(kind: str, queues: str, ends: str, state: str, owner: str, process: str) -> str:
        more = f" {owner:<21}" * ("e" in options) + f" {process[:19]:<20}" * ("p" in options)
        return f"{kind:<5} {queues} {ends} {state:<11}{more}"

    headers = "Recv-Q Send-Q", f"{'Local Address':<23} {'Foreign Address':<23}", "State"
    rows = [row("Proto", *headers, "User       Inode", "PID/Program name")]
    for each in sorted(chosen_sockets(call), key=lambda each: (each.protocol, each.is_ipv6)):
        task = tasks[each.pid]
        state = "ESTABLISHED" if each.peer else "LISTEN" * (each.protocol == "tcp")
        title = task.name if task.command[0] == "/" else task.command
        rows.append(
            row(
                each.protocol + "6" * each.is_ipv6,
                "     0      0",
                _ends(call, each),
                state,
                f"{call.memory.accounts.user_name(task.uid):<10} {each.inode}",
                f"{task.pid}/{title}" if may_see(call, task) else "-",
            )
        )
    return rows


def _ends(call: Call, socket: Socket) -> str:
    names = {"127.0.0.1": "localhost", "::1": "localhost", "::": "[::]"}
    names = {} if "n" in call.options else names
    peer = socket.peer or ("::" if socket.is_ipv6 else "0.0.0.0")
    own = f"{names.get(socket.address, socket.address)}:{port_name(call, socket.port)}"
    return f"{own:<23} {f'{names.get(peer, peer)}:' + str(socket.peer_port or '*'):<23}"


def _unix_sockets(call: Call, machine: Machine) -> list[str]:
    def row(start: str, inode: object, process: str, path: str) -> str:
        return f"{start}{inode:<9}{f'{process:<21}' * ('p' in call.options)}{path}"

    header = "Proto RefCnt Flags       Type       State         "
    rows = [row(header, "I-Node", "PID/Program name", "Path")]
    owner = "-" if call.files.credentials.uid else "1/init"
    for path, inode in unix_sockets(machine).items() if call.options.last_of("a", "l") else ():
        rows.append(row("unix  2      [ ACC ]     STREAM     LISTENING     ", inode, owner, path))
    for path, inode, _ in unix_connections(machine) * (call.options.last_of("a", "l") != "l"):
        rows.append(row("unix  3      [ ]         STREAM     CONNECTED     ", inode, owner, path))
    return rows

"""/proc/net."""

import ipaddress
import struct
from functools import partial
from typing import TYPE_CHECKING

from shellgames.kernel import network
from shellgames.kernel.processes import process_table
from shellgames.kernel.procfs.nodes import Entries, lines
from shellgames.kernel.routing import routes
from shellgames.memory.machine import Machine

if TYPE_CHECKING:
    from shellgames.kernel.process import Process

_SOCKET_COLUMNS = "st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode"
_UDP = "InDatagrams NoPorts InErrors OutDatagrams RcvbufErrors SndbufErrors InCsumErrors \
IgnoredMulti MemErrors"
_ICMP = "DestUnreachs TimeExcds ParmProbs SrcQuenchs Redirects Echos EchoReps Timestamps \
TimestampReps AddrMasks AddrMaskReps"
_COUNTERS = {
    "Ip": "Forwarding DefaultTTL InReceives InHdrErrors InAddrErrors ForwDatagrams InUnknownProtos "
    "InDiscards InDelivers OutRequests OutDiscards OutNoRoutes ReasmTimeout ReasmReqds ReasmOKs "
    "ReasmFails FragOKs FragFails FragCreates",
    "Icmp": " ".join(
        way + name
        for way, first in (("In", "Msgs Errors CsumErrors"), ("Out", "Msgs Errors"))
        for name in f"{first} {_ICMP}".split()
    ),
    "Tcp": "RtoAlgorithm RtoMin RtoMax MaxConn ActiveOpens PassiveOpens AttemptFails EstabResets "
    "CurrEstab InSegs OutSegs RetransSegs InErrs OutRsts InCsumErrors",
    **dict.fromkeys(("Udp", "UdpLite"), _UDP),
    "TcpExt": "SyncookiesSent SyncookiesRecv SyncookiesFailed EmbryonicRsts PruneCalled RcvPruned "
    "OfoPruned TW TWRecycled TWKilled DelayedACKs DelayedACKLocked DelayedACKLost ListenOverflows "
    "ListenDrops TCPHPHits TCPTimeouts TCPAbortOnData TCPAbortOnClose TCPAbortOnTimeout",
    "IpExt": "InNoRoutes InTruncatedPkts InMcastPkts OutMcastPkts InBcastPkts OutBcastPkts "
    "InOctets OutOctets InCsumErrors InNoECTPkts",
}
_DEVICE_HEADER = (
    "Inter-|   Receive                                                |  Transmit",
    " face |bytes    packets errs drop fifo frame compressed multicast"
    "|bytes    packets errs drop fifo colls carrier compressed",
)


def net_entries(viewer: "Process") -> Entries:
    machine = viewer.memory.machine
    return {
        "arp": partial(_arp, machine),
        "dev": partial(_devices, machine),
        "if_inet6": partial(_ipv6_addresses, machine),
        "fib_trie": partial(_trie, machine),
        "snmp": partial(_protocol_counters, machine, ("Ip", "Icmp", "Tcp", "Udp", "UdpLite")),
        "netstat": partial(_protocol_counters, machine, ("TcpExt", "IpExt")),
        "snmp6": lines(f"{f'Ip6{name}':32}\t0" for name in _COUNTERS["Ip"].split()[2:]),
        "ipv6_route": partial(_ipv6_routes, machine),
        "softnet_stat": partial(_per_processor, machine),
        "sockstat6": lines(
            f"{name}6: inuse 0" for name in ("TCP", "UDP", "UDPLITE", "RAW", "FRAG")
        ),
        "protocols": "protocol  size sockets  memory press maxhdr  slab module\n",
        **{name: {} for name in ("dev_snmp6", "netfilter", "stat")},
        "psched": "000003e8 00000040 000f4240 3b9aca00\n",
        "igmp": "Idx\tDevice    : Count Querier\tGroup    Users Timer\tReporter\n",
        **dict.fromkeys(("anycast6", "dev_mcast", "mcfilter", "mcfilter6", "igmp6"), ""),
        "sockstat": partial(_socket_counts, viewer),
        "unix": partial(_unix_sockets, machine),
        "netlink": f"{'sk':17}Eth Pid        Groups   Rmem     Wmem     Dump  Locks"
        "    Drops    Inode\n",
        "packet": "sk               RefCnt Type Proto  Iface R Rmem   User   Inode\n",
        **dict.fromkeys(
            ("icmp", "raw", "udplite"), f"  sl  local_address rem_address   {_SOCKET_COLUMNS}\n"
        ),
        **dict.fromkeys(("ip_tables_names", "ip_tables_matches", "ip_tables_targets"), ""),
        "route": partial(_routes, machine),
        **{name: partial(_sockets, viewer, name) for name in ("tcp", "tcp6", "udp", "udp6")},
    }


def _hex(address: object) -> str:
    packed = ipaddress.ip_address(str(address)).packed
    return "".join(f"{word:08X}" for (word,) in struct.iter_unpack("<I", packed))


def _sockets(viewer: "Process", table: str) -> str:
    is_ipv6, tasks = table.endswith("6"), process_table(viewer)
    ends = (
        f"{'local_address':<38}{'remote_address':<38}"
        if is_ipv6
        else "local_address rem_address   "
    )
    rows = [f"  sl  {ends}{_SOCKET_COLUMNS}"]
    for each in network.sockets(viewer):
        if each.protocol == table[:3] and each.is_ipv6 == is_ipv6:
            peer = _hex(each.peer or ("::" if is_ipv6 else "0.0.0.0"))
            state = "01" if each.peer else "0A" if each.protocol == "tcp" else "07"
            uid = tasks[each.pid].uid if each.pid in tasks else 0
            rows.append(
                f"{len(rows) - 1:4}: {_hex(each.address)}:{each.port:04X} "
                f"{peer}:{each.peer_port:04X}"
                f" {state} 00000000:00000000 00:00000000 00000000 {uid:5}        0 {each.inode} 1 "
                f"{each.inode * 2654435761 % (1 << 32):016x} 100 0 0 10 0"
            )
    return lines(row if is_ipv6 else row.ljust(149) for row in rows)


def _devices(machine: Machine) -> str:
    rows = (
        f"{each.name:>6}: {each.received.bytes:7} {each.received.packets:7}    0    0    0     0"
        f"          0         0 {each.sent.bytes:8} {each.sent.packets:7}    0    0    0     0"
        "       0          0"
        for each in network.interfaces(machine)
    )
    return lines([*_DEVICE_HEADER, *rows])


def _ipv6_addresses(machine: Machine) -> str:
    return lines(
        f"{each.ipv6.packed.hex()} {each.number:02x} {each.ipv6.network.prefixlen:02x} "
        f"{10 * each.number} 80 {each.name:>8}"
        for each in network.interfaces(machine)
    )


def _routes(machine: Machine) -> str:
    rows = (
        f"{each.device or '*'}\t{_hex(each.network[0])}\t{_hex(each.gateway or '0.0.0.0')}\t"
        f"{3 if each.gateway else 1:04}\t0\t0\t{each.metric}\t{_hex(each.network.netmask)}\t0\t0\t0"
        for each in routes(machine)
    )
    heading = "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT"
    return lines(row.ljust(127) for row in (heading, *rows))


def _trie(machine: Machine) -> str:
    """Scripts find the host's addresses here when `ip` is missing."""
    rows = ["  +-- 0.0.0.0/0 3 0 5", "     |-- 0.0.0.0", "        /0 universe UNICAST"]
    for each in sorted(device.ipv4 for device in network.interfaces(machine)):
        subnet = each.network
        kind = "host LOCAL" if each.is_loopback else "link UNICAST"
        leaves = (
            (subnet[0], f"{subnet.prefixlen} {kind}"),
            (each.ip, "32 host LOCAL"),
            (subnet[-1], "32 link BROADCAST"),
        )
        rows.append(f"     +-- {subnet} 2 0 2")
        rows += (f"        |-- {address}\n           /{text}" for address, text in leaves)
    return lines(["Main:", *rows, "Local:", *rows])


def _protocol_counters(machine: Machine, protocols: tuple[str, ...]) -> str:
    devices = network.interfaces(machine)
    received = sum(each.received.packets for each in devices)
    sent = sum(each.sent.packets for each in devices)
    counts = {
        "Ip": {"Forwarding": int(machine.settings.get("net.ipv4.ip_forward") != "1") + 1}
        | {"DefaultTTL": 64, "InReceives": received, "InDelivers": received, "OutRequests": sent},
        "Icmp": dict.fromkeys(("InMsgs", "InEchos", "OutMsgs", "OutEchoReps"), received // 9000),
        "Tcp": {"RtoAlgorithm": 1, "RtoMin": 200, "RtoMax": 120000, "MaxConn": -1}
        | {"ActiveOpens": sent // 310, "PassiveOpens": received // 42, "CurrEstab": 1}
        | {"InSegs": received - received // 200, "OutSegs": sent - sent // 200}
        | {"AttemptFails": sent // 91_000, "EstabResets": received // 5300}
        | {"RetransSegs": sent // 2700, "OutRsts": sent // 3100},
        "Udp": {"InDatagrams": received // 200, "OutDatagrams": sent // 200},
        "TcpExt": {"TW": received // 50, "DelayedACKs": received // 70, "TCPHPHits": received // 3},
        "IpExt": {"InOctets": sum(each.received.bytes for each in devices)}
        | {"OutOctets": sum(each.sent.bytes for each in devices), "InNoECTPkts": received},
    }
    rows = []
    for protocol in protocols:
        names = _COUNTERS[protocol].split()
        values = (str(counts.get(protocol, {}).get(name, 0)) for name in names)
        rows += [f"{protocol}: {' '.join(names)}", f"{protocol}: {' '.join(values)}"]
    return lines(rows)


def _ipv6_routes(machine: Machine) -> str:
    nowhere, rows = "0" * 32, []
    for each in network.interfaces(machine):
        target = f"{each.ipv6.network[0].packed.hex()} {each.ipv6.network.prefixlen:02x}"
        rows.append(
            f"{target} {nowhere} 00 {nowhere} 00000100 00000001 00000000 00000001 {each.name:>8}"
        )
    return lines(rows)


def _per_processor(machine: Machine) -> str:
    cpus, packets = machine.persona.hardware.cpus, network.interfaces(machine)[1].received.packets
    rows = ((packets // cpus + cpu * 7919, *[0] * 11, cpu) for cpu in range(cpus))
    return lines(" ".join(f"{each % (1 << 32):08x}" for each in row) for row in rows)


def _socket_counts(viewer: "Process") -> str:
    every = network.sockets(viewer)
    tcp, udp = (sum(s.protocol == kind and not s.is_ipv6 for s in every) for kind in ("tcp", "udp"))
    rows = [
        f"sockets: used {118 + len(every)}",
        f"TCP: inuse {tcp} orphan 0 tw 2 alloc {len(every)} mem 1",
    ]
    return lines(
        [
            *rows,
            f"UDP: inuse {udp} mem 0",
            "UDPLITE: inuse 0",
            "RAW: inuse 0",
            "FRAG: inuse 0 memory 0",
        ]
    )


def _unix_sockets(machine: Machine) -> str:
    rows = (
        f"{machine.decoy.draw(path, 4).hex():0>16}: 00000002 00000000 00010000 0001 01 "
        f"{inode:5} {path}"
        for path, inode in network.unix_sockets(machine).items()
    )
    connected = (
        f"{machine.decoy.draw(str(inode), 4).hex():0>16}: 00000003 00000000 00000000 0001 03 "
        f"{inode:5} {path}".rstrip()
        for path, inode, _ in network.unix_connections(machine)
    )
    return lines(["Num       RefCount Protocol Flags    Type St Inode Path", *rows, *connected])


def _arp(machine: Machine) -> str:
    rows = (
        f"{address:<17}0x1         0x2         {mac}     *        {machine.persona.host.interface}"
        for address, mac in network.neighbours(machine).items()
    )
    header = "IP address       HW type     Flags       HW address            Mask     Device"
    return lines([header, *rows])

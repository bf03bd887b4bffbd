"""/proc/net."""

import ipaddress
import struct
from functools import partial
from typing import TYPE_CHECKING

from shellgames.kernel import network
from shellgames.kernel.processes import process_table
from shellgames.kernel.procfs.nodes import Entries, lines
from shellgames.memory.machine import Machine

if TYPE_CHECKING:
    from shellgames.kernel.process import Process

_SOCKET_COLUMNS = "st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode"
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
    name, subnet = machine.persona.host.interface, machine.decoy.interface.network
    rows = (
        "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT",
        f"{name}\t00000000\t{_hex(machine.decoy.gateway)}\t0003\t0\t0\t0\t00000000\t0\t0\t0",
        f"{name}\t{_hex(subnet[0])}\t00000000\t0001\t0\t0\t0\t{_hex(subnet.netmask)}\t0\t0\t0",
    )
    return lines(row.ljust(127) for row in rows)


def _arp(machine: Machine) -> str:
    rows = (
        f"{address:<17}0x1         0x2         {mac}     *        {machine.persona.host.interface}"
        for address, mac in network.neighbours(machine).items()
    )
    header = "IP address       HW type     Flags       HW address            Mask     Device"
    return lines([header, *rows])

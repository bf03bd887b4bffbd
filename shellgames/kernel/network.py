"""The machine's interfaces and sockets."""

import ipaddress
from typing import TYPE_CHECKING, Any, NamedTuple

from shellgames.kernel.processes import login_leaders
from shellgames.kernel.routing import link_changes
from shellgames.memory.machine import Machine
from shellgames.memory.unix_sockets import UNIX_SOCKETS

if TYPE_CHECKING:
    from shellgames.kernel.process import Process

SSH_PORT = 22
_VIRTUAL_VENDOR, _PHYSICAL_VENDOR = b"\x52\x54\x00", b"\xa0\x36\xbc"


class Traffic(NamedTuple):
    bytes: int
    packets: int


class Interface(NamedTuple):
    number: int
    name: str
    mac: str
    mtu: int
    ipv4: ipaddress.IPv4Interface
    ipv6: ipaddress.IPv6Interface
    received: Traffic
    sent: Traffic
    more_ipv4: tuple[ipaddress.IPv4Interface, ...] = ()
    is_up: bool = True
    is_promiscuous: bool = False

    @property
    def state(self) -> str:
        return "DOWN" if not self.is_up else "UNKNOWN" if self.is_loopback else "UP"

    @property
    def broadcast_mac(self) -> str:
        return self.mac if self.is_loopback else "ff:ff:ff:ff:ff:ff"

    @property
    def is_loopback(self) -> bool:
        return self.name == "lo"


class Socket(NamedTuple):
    protocol: str  # "tcp" or "udp"
    address: str
    port: int
    pid: int
    descriptor: int
    service: str
    peer: str = ""  # empty while it listens
    peer_port: int = 0

    @property
    def is_ipv6(self) -> bool:
        return ":" in self.address

    @property
    def inode(self) -> int:
        return 13_000 + self.pid * 7 + self.descriptor


def interfaces(machine: Machine) -> list[Interface]:
    def traffic(purpose: str, packet_bytes: int) -> Traffic:
        packets = int(machine.uptime_s * machine.decoy.number(purpose, 2000, 9000) / 1000)
        return Traffic(packets * packet_bytes + packets % 997, packets)

    mac = _mac(machine, machine.address)
    tail = bytes([mac[0] ^ 2, *mac[1:3], 0xFF, 0xFE, *mac[3:]])
    link_local = ipaddress.IPv6Interface((b"\xfe\x80" + bytes(6) + tail, 64))
    local = traffic("loopback", 412)
    own = ipaddress.IPv4Interface("127.0.0.1/8"), ipaddress.IPv6Interface("::1/128")
    name, counts = machine.persona.host.interface, (traffic("in", 318), traffic("out", 1104))
    at_boot = [
        Interface(1, "lo", bytes(6).hex(":"), 65536, *own, local, local),
        Interface(2, name, mac.hex(":"), 1500, machine.decoy.interface, link_local, *counts),
    ]
    return [_changed(each, link_changes(machine, each.name)) for each in at_boot]


def _changed(device: Interface, changes: dict[str, Any]) -> Interface:
    return device._replace(
        mac=changes.get("mac", device.mac),
        mtu=changes.get("mtu", device.mtu),
        more_ipv4=tuple(map(ipaddress.IPv4Interface, changes.get("addresses", ()))),
        is_up=changes.get("up", True),
        is_promiscuous=changes.get("promisc", False),
    )


def unix_sockets(machine: Machine) -> dict[str, int]:
    """Return the inode of each path at which a service listens."""
    running = ((name, state) for name, state in machine.services.items() if state.running)
    return {
        path: 12_000 + state.pid * 7 + index
        for name, state in running
        for index, path in enumerate(UNIX_SOCKETS.get(name, ()))
    }


def unix_connections(machine: Machine) -> list[tuple[str, int, int]]:
    """Return both ends of each daemon's connection to the journal: path, inode and peer."""
    running = [state.pid for state in machine.services.values() if state.running]
    ends = ((12_000 + pid, 26_000 + pid) for pid in running * machine.has_systemd)
    journal = "/run/systemd/journal/stdout"
    return [end for own, far in ends for end in (("", own, far), (journal, far, own))]


def neighbours(machine: Machine) -> dict[str, str]:
    """Return the ARP table: the MAC of each address."""
    decoy = machine.decoy
    lately = (each.address for each in decoy.members if each.kind != "appliance")
    addresses = dict.fromkeys([decoy.gateway, *lately, *machine.neighbours])
    return {
        address: _mac(machine, address).hex(":")
        for address in addresses
        if address != machine.address and ipaddress.ip_address(address) in decoy.interface.network
    }


def listening(machine: Machine) -> list[Socket]:
    found = []
    for name, state in machine.services.items():
        endpoints = machine.service_definition(name).listens if state.running else ()
        for index, endpoint in enumerate(endpoints):
            protocol, _, place = endpoint.partition(" ")
            address, _, port = place.rpartition(":")
            descriptor = (3 if name == "ssh" else 6) + index
            found.append(
                Socket(protocol, address.strip("[]"), int(port), state.pid, descriptor, name)
            )
    return found


def service_at(machine: Machine, address: str, port: int) -> str | None:
    """Name the service that would accept a TCP connection to one of the machine's addresses."""
    return next(
        (
            each.service
            for each in listening(machine)
            if (each.protocol, each.port) == ("tcp", port)
            and each.address in (address, "0.0.0.0", "::")
        ),
        None,
    )


def open_ports(machine: Machine) -> dict[int, str]:
    """Return the service at each TCP port that other hosts can reach."""
    ports = {
        each.port: service_at(machine, machine.address, each.port) for each in listening(machine)
    }
    return {port: service for port, service in ports.items() if service}


def sockets(viewer: "Process") -> list[Socket]:
    """Return the listening sockets, and then the visitor's own connections."""
    machine = viewer.memory.machine
    found = listening(machine)
    for port, each in viewer.context.listeners.items():
        found.append(Socket("tcp", each.address, port, each.pid, 3 + len(found), each.program))
    for leader in {each.parent_pid: each for each in login_leaders(viewer).values()}.values():
        login = leader.login
        dialled = machine.decoy.address if ":" in machine.decoy.address else "::1"
        own = dialled if ":" in login.source else machine.address
        peer = login.source.partition("/")[0], _client_port(leader)
        found.append(Socket("tcp", own, SSH_PORT, leader.parent_pid, 4, "ssh", *peer))
    return found


def _client_port(leader: "Process") -> int:
    words = leader.environ.get("SSH_CLIENT", "").split()
    is_known = len(words) == 3 and words[1].isdecimal() and len(words[1]) < 6
    return int(words[1]) if is_known else 32768 + leader.pid % 28000


def _mac(machine: Machine, address: str) -> bytes:
    """A MAC follows from the site and the address, so that every host's ARP table agrees."""
    decoy, is_virtual = machine.decoy, machine.persona.hardware.virtual
    if decoy.source is None and address in (machine.address, decoy.gateway):
        tail = decoy.draw("mac" if address == machine.address else "gateway", 3)
    else:
        tail = decoy._replace(seed=decoy.site.members[0].seed).draw(f"mac {address}", 3)
        is_virtual |= address != machine.address
    return (_VIRTUAL_VENDOR if is_virtual else _PHYSICAL_VENDOR) + tail

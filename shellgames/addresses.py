"""Addresses as operators write them, and as connections have them."""

import ipaddress
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

Address: TypeAlias = ipaddress.IPv4Address | ipaddress.IPv6Address
Network: TypeAlias = ipaddress.IPv4Network | ipaddress.IPv6Network

SOURCE_PREFIX_V6 = 64  # one subscriber has at least this many addresses to choose from


class Listen(NamedTuple):
    network: Network
    port: int


class Endpoint(NamedTuple):
    address: Address
    port: int


def parse_address(text: str) -> Address:
    """Return the address without its zone, and an IPv4 one as such even on an IPv6 socket."""
    address = ipaddress.ip_address(text.partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address


def parse_network(text: str) -> Network:
    """Parse an address or a CIDR block. The wildcard address stands for every address."""
    bare = text.strip().replace("[", "").replace("]", "").lower()
    bare = {"localhost": "127.0.0.1", "0.0.0.0": "0.0.0.0/0", "::": "::/0"}.get(bare, bare)
    try:
        return ipaddress.ip_network(bare, strict=False)
    except ValueError:
        raise ValueError(
            f"{text!r} is no IP address or CIDR block; write it as 192.0.2.7 or 192.0.2.0/24"
        ) from None


def parse_listen(text: str) -> Listen:
    host, _, port = text.strip().rpartition(":")
    if not (host and port.isascii() and port.isdecimal() and 0 < int(port[:6]) < 1 << 16):
        raise ValueError(
            f"{text!r} is not HOST:PORT with a port from 1 to 65535; "
            "write it as 127.0.0.1:2222, [::1]:2222 or 192.0.2.0/24:22"
        )
    return Listen(parse_network(host), int(port))


def parse_endpoint(text: str) -> Endpoint:
    network, port = parse_listen(text)
    return Endpoint(network[0], port)


def source_of(address: Address) -> str:
    """Name the visitor behind an address: an IPv4 address, or an IPv6 /64."""
    if address.version == 4:
        return str(address)
    return str(ipaddress.IPv6Network((int(address), SOURCE_PREFIX_V6), strict=False))


def is_within(address: str, networks: Iterable[Network]) -> bool:
    try:
        return any(parse_address(address) in each for each in networks)
    except ValueError:
        return False

"""The organisation that a farm's decoys belong to: its domain, its subnet, and who trusts whom.

A *front* is a decoy at an address that the farm listens on. A *role* is a decoy that exists only
in the private subnet, such as the database server. An *appliance* is a name that a persona
mentions, such as the mail server: it resolves and answers pings, and lets nobody in.
"""

import ipaddress
import re
from typing import Literal, NamedTuple

FRONT = "front"  # in a link, any front
ROUTER = "router"
_ACCOUNT = r"([A-Za-z_][\w.-]{0,63})@([A-Za-z_][\w.-]{0,63})"
_LINK = re.compile(rf"{_ACCOUNT}\s*->\s*{_ACCOUNT}", re.ASCII)


class Member(NamedTuple):
    """A host as the others know it."""

    kind: Literal["front", "role", "appliance"]
    role: str  # for a front, its persona's name
    address: str  # inside the site
    hostname: str
    seed: bytes
    host_key: str = ""  # as known_hosts has it

    def plays(self, role: str) -> bool:
        return role.lower() == self.role.lower() or role == self.kind == FRONT


class Link(NamedTuple):
    """The key of one account opens another."""

    user: str
    role: str
    to_user: str
    to_role: str

    @classmethod
    def parse(cls, text: str) -> "Link":
        if not (match := _LINK.fullmatch(text.strip())):
            raise ValueError(f"{text!r} is no link; write it as 'deploy@web -> deploy@db'")
        return cls(match[1], match[2].lower(), match[3], match[4].lower())


class Site(NamedTuple):
    domain: str
    subnet: ipaddress.IPv4Network  # a /24
    members: tuple[Member, ...]  # roles and appliances
    links: tuple[Link, ...]
    blocks: tuple[ipaddress.IPv4Network, ...] = ()  # where fronts show the address that is dialled

    @property
    def network(self) -> ipaddress.IPv4Network:
        """Fronts that the subnet has no room for are in the other /24s of this."""
        return self.subnet.supernet(new_prefix=16)

    @property
    def networks(self) -> tuple[ipaddress.IPv4Network, ...]:
        return (self.network, *self.blocks)

    def router_of(self, network: ipaddress.IPv4Network) -> ipaddress.IPv4Address:
        """The first address is the router's, unless the operator made that very one a decoy."""
        return network[-2 if ipaddress.IPv4Network(network[1]) in self.blocks else 1]

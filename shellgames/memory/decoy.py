"""One decoy host's identity. Everything that differs between hosts is drawn from its seed."""

import hashlib
import ipaddress
import uuid
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from shellgames.posix.text import encode

HOUR_S = 3600
DAY_S = 24 * HOUR_S
_EARLIEST_INSTALLATION = 1_704_067_200  # 2024-01-01
_SHORTEST_UPTIME_S = 3 * DAY_S
T = TypeVar("T")


class Decoy(NamedTuple):
    address: str  # the one that visitors dial
    hostname: str
    seed: bytes

    def draw(self, purpose: str, size: int = 16) -> bytes:
        return hashlib.shake_128(self.seed + encode(purpose)).digest(size)

    def number(self, purpose: str, low: int, high: int) -> int:
        """Return this host's lasting choice from `low` to `high`, inclusive."""
        return low + int.from_bytes(self.draw(purpose, 8)) % (high - low + 1)

    def choice(self, purpose: str, choices: Sequence[T]) -> T:
        return choices[self.number(purpose, 0, len(choices) - 1)]

    def uuid(self, purpose: str) -> str:
        return str(uuid.UUID(bytes=self.draw(purpose), version=4))

    @property
    def machine_id(self) -> str:
        return self.uuid("machine").replace("-", "")

    @property
    def interface(self) -> ipaddress.IPv4Interface:
        """The address that the host knows itself by: a private one, as behind NAT, if need be."""
        address = ipaddress.ip_address(self.address.partition("%")[0])
        if address.version == 6 or address.is_loopback or address.is_unspecified:
            host = self.number("subnet", 0, 0x3FFF) << 8 | self.number("host", 10, 240)
            address = ipaddress.IPv4Address("10.0.0.0") + host
        on_edge = int(address) & 0xFF in (0, 255)
        return ipaddress.IPv4Interface((int(address), 16 if on_edge else 24))

    @property
    def gateway(self) -> str:
        network = self.interface.network
        return str(network[1] if network[1] != self.interface.ip else network[-2])

    def neighbour(self, name: str) -> str:
        """Return the address of another host of the same network."""
        own = self.interface
        address = own.network[self.number(f"neighbour {name}", 3, 250)]
        return str(address + (address == own.ip))

    @property
    def installed(self) -> int:
        return _EARLIEST_INSTALLATION + self.number("installed", 0, 500 * DAY_S)

    def last_boot(self, now: float) -> int:
        """Hosts seem to reboot every few months, each on its own schedule."""
        period = self.number("reboot period", 60 * DAY_S, 200 * DAY_S)
        latest = int(now) - _SHORTEST_UPTIME_S
        return latest - (latest - self.number("reboot phase", 0, period)) % period

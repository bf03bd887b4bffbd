"""One decoy host's identity. Everything that differs between hosts is drawn from its seed."""

import hashlib
import hmac
import ipaddress
import string
import uuid
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from shellgames.memory.site import Member, Site
from shellgames.posix.text import encode

HOUR_S = 3600
DAY_S = 24 * HOUR_S
_EARLIEST_INSTALLATION = 1_704_067_200  # 2024-01-01
_SHORTEST_UPTIME_S = 3 * DAY_S
PASSWORD_CHARACTERS = 18
_ALPHANUMERIC = string.ascii_letters + string.digits
T = TypeVar("T")


class Decoy(NamedTuple):
    """A host as one source sees it. Only its bait, and `entry`, differ between sources."""

    address: str  # the one that visitors dial
    hostname: str
    seed: bytes
    site: Site
    role: str = ""  # for a front, its persona's name
    inside: str = ""  # the address that the host shows, where `address` would not be believed
    source: str | None = ""  # None in a view from before each had secrets of its own
    entry: Member | None = None  # the front that the source came through; a front's is itself
    host_keys: tuple[bytes, bytes] | None = None  # the seeds of its Ed25519 and ECDSA keys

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

    def token(self, name: str, length: int, alphabet: str = _ALPHANUMERIC) -> str:
        return "".join(
            alphabet[byte % len(alphabet)] for byte in self.draw(f"token {name}", length)
        )

    def password(self, name: str) -> str:
        """Return the bait password `name` as this view has it."""
        return self.of_view().token(name, PASSWORD_CHARACTERS)

    def of_view(self, host: Member | None = None) -> "Decoy":
        """Return a decoy whose draws are unique to this source's view, of this or another host."""
        seed = host.seed if host else self.seed
        if self.source is not None:
            seed = hmac.digest(seed, encode(f"view {self.source}"), "sha256")[:16]
        return self._replace(seed=seed)

    @property
    def interface(self) -> ipaddress.IPv4Interface:
        """The address that the host knows itself by: a private one, as behind NAT, if need be."""
        address = ipaddress.IPv4Address(self.inside or self.address)
        on_edge = int(address) & 0xFF in (0, 255)
        return ipaddress.IPv4Interface((int(address), 16 if on_edge else 24))

    @property
    def gateway(self) -> str:
        network = self.interface.network
        router = self.site.router_of(network)
        return str(router if router != self.interface.ip else network[-2])

    @property
    def networks(self) -> tuple[ipaddress.IPv4Network, ...]:
        """All that the host can reach."""
        own, known = self.interface.network, self.site.networks
        return known if any(map(own.subnet_of, known)) else (*known, own)

    @property
    def members(self) -> tuple[Member, ...]:
        """The hosts that this one knows by name, which may include itself."""
        return (self.entry, *self.site.members) if self.entry else self.site.members

    def member(self, role: str) -> Member | None:
        return next((each for each in self.members if each.plays(role)), None)

    def plays(self, role: str) -> bool:
        own = self.inside or self.address
        return any(each.address == own and each.plays(role) for each in self.members)

    def neighbour(self, role: str) -> str:
        """Return the address of another host. Nobody answers there unless the site has it."""
        if self.source is not None and (member := self.member(role)):
            return member.address
        own = self.interface
        address = own.network[self.number(f"neighbour {role}", 3, 250)]
        return str(address + (address == own.ip))

    @property
    def installed(self) -> int:
        return _EARLIEST_INSTALLATION + self.number("installed", 0, 500 * DAY_S)

    def last_boot(self, now: float) -> int:
        """Hosts seem to reboot every few months, each on its own schedule."""
        period = self.number("reboot period", 60 * DAY_S, 200 * DAY_S)
        latest = int(now) - _SHORTEST_UPTIME_S
        return latest - (latest - self.number("reboot phase", 0, period)) % period

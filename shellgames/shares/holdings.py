"""How much of one pool each source and each network holds."""

import functools
import ipaddress
from collections.abc import Mapping

NETWORK_PREFIX_V6 = 48
SMALL_SHARE = 1 / 64  # of a pool that also expires by age


@functools.lru_cache(4096)
def network_of(source: str) -> str:
    """Name the /24 of an IPv4 address, or the /48 of an IPv6 /64."""
    if ":" in source:
        return str(ipaddress.IPv6Network(source).supernet(new_prefix=NETWORK_PREFIX_V6))
    return f"{source.rpartition('.')[0]}.0/24"


class Holdings:
    def __init__(self) -> None:
        self.total = 0
        self._networks: dict[str, int] = {}
        self._sources: dict[str, dict[str, int]] = {}  # by network

    def add(self, source: str, amount: int) -> None:
        """A negative amount gives back. Whoever holds nothing is forgotten."""
        network = network_of(source)
        sources = self._sources.setdefault(network, {})
        sources[source] = sources.get(source, 0) + amount
        self._networks[network] = self._networks.get(network, 0) + amount
        self.total += amount
        if not sources[source]:
            del sources[source]
        if not sources:
            del self._sources[network], self._networks[network]

    def of(self, source: str) -> int:
        return self._sources.get(network_of(source), {}).get(source, 0)

    def of_network(self, source: str) -> int:
        return self._networks.get(network_of(source), 0)

    def largest(self) -> str | None:
        """Return the largest source of the largest network."""
        return _largest(self._sources[_largest(self._networks)]) if self._networks else None

    def largest_beside(self, source: str) -> str:
        """Return the largest source of this one's network, which must hold something."""
        return _largest(self._sources[network_of(source)])

    def hog(self, room: float) -> str | None:
        """Return the largest holder, unless it has so little of `room` that age should decide."""
        largest = self.largest()
        return largest if largest and self.of_network(largest) > room * SMALL_SHARE else None

    def yielder_to(self, source: str) -> str | None:
        """Return who must give up one unit of a full pool, or None if `source` has its share."""
        if (largest := self.largest()) and self.of_network(largest) > self.of_network(source) + 1:
            return largest
        near = self.largest_beside(source) if self.of_network(source) else source
        return near if self.of(near) > self.of(source) + 1 else None


def _largest(amounts: Mapping[str, int]) -> str:
    return max(amounts, key=amounts.__getitem__)

"""Each source's share of the event log.

The log is rotated by age, so whatever one source writes pushes everybody's events out. Each kind of
event has a quota of its own, so that a flood of one cannot hide another. The last part of a quota
is only for events that are cut short, which keeps a source's commands in the log after its flood.

A network has two quotas: one for its sources that have logged little, and one for the others. So a
few floods cannot use up what their quiet neighbours need.
"""

from cachetools import LRUCache

from shellgames.shares import network_of
from shellgames.token_bucket import TokenBucket

SHARE = 1 / 128  # of the whole log: at once, and again each day
LEAST_BYTES = 256 << 10
NETWORK_SHARES = 4
SHORT_PART = 1 / 4
QUIET_PART = 1 / 128  # so that all of a /24 fit in their quota
DAY_S = 86_400
BUCKETS = 50_000


class LogQuota:
    def __init__(self, log_bytes: float) -> None:
        self._burst = max(int(log_bytes * SHARE), LEAST_BYTES)
        self._buckets: LRUCache[tuple[str, str], TokenBucket] = LRUCache(BUCKETS)

    def of(self, source: str, eventid: str) -> "Credit":
        own = self._bucket(source, eventid, self._burst)
        is_quiet = own.left() > self._burst * (1 - QUIET_PART)
        holder = f"{network_of(source)} {'quiet' if is_quiet else 'busy'}"
        network = self._bucket(holder, eventid, NETWORK_SHARES * self._burst)
        return Credit(own, network, self._burst * SHORT_PART)

    def _bucket(self, holder: str, eventid: str, burst: int) -> TokenBucket:
        if (bucket := self._buckets.get((holder, eventid))) is None:
            bucket = self._buckets[holder, eventid] = TokenBucket(burst, burst / DAY_S)
        return bucket


class Credit:
    """What one source may still log of one kind. An event's size is known only once it is made."""

    def __init__(self, own: TokenBucket, network: TokenBucket, short_bytes: float) -> None:
        left = min(own.left(), network.left())
        self.is_spent, self.is_low = left <= 0, left < short_bytes
        self._buckets = own, network

    def spend(self, size: int) -> None:
        for bucket in self._buckets:
            bucket.spend(size)

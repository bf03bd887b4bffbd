"""Each source's share of the event log.

The log is rotated by age, so whatever one source writes pushes everybody's events out. Each kind of
event has a quota of its own, so that a flood of one cannot hide another. The last part of a quota
is only for events that are cut short, which keeps a source's commands in the log after its flood.

A network has two quotas: one for its sources that have logged little, and one for the others. So a
few floods cannot use up what their quiet neighbours need.
"""

import functools
from typing import NamedTuple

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
        self._bucket = functools.lru_cache(BUCKETS)(_new_bucket)

    def of(self, source: str, eventid: str) -> "Credit":
        own = self._bucket(self._burst, source, eventid)
        is_quiet = (left := own.left()) > self._burst * (1 - QUIET_PART)
        network = self._bucket(NETWORK_SHARES * self._burst, network_of(source), eventid, is_quiet)
        left = min(left, network.left())
        return Credit(own, network, left <= 0, left < self._burst * SHORT_PART)


class Credit(NamedTuple):
    """What one source may still log of one kind. An event's size is known only once it is made."""

    own: TokenBucket
    network: TokenBucket
    is_spent: bool
    is_low: bool

    def spend(self, size: int) -> None:
        self.own.spend(size)
        self.network.spend(size)


def _new_bucket(burst: int, *whose: object) -> TokenBucket:
    return TokenBucket(burst, burst / DAY_S)

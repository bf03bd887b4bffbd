"""Shares with 95% confidence intervals."""

import math
from collections.abc import Iterable, Sequence

from pydantic import BaseModel

Z = 1.96
DIGITS = 4


class Share(BaseModel):
    hits: int
    total: int
    value: float
    interval: tuple[float, float]


def share(groups: Sequence[tuple[int, int]]) -> Share:
    """Pool (hits, trials) of sequences, with Wilson's interval.

    One slip spoils the rest of a sequence, so trials count for less where the groups differ more
    than chance would have them (Kish's design effect).
    """
    hits, total = map(sum, zip(*groups, strict=True))
    value = hits / total
    trials = float(total)
    if spread := sum((found - value * tried) ** 2 for found, tried in groups if len(groups) > 1):
        trials = min(trials, value * (1 - value) * total**2 / spread)
    centre = (value + Z**2 / (2 * trials)) / (1 + Z**2 / trials)
    margin = Z * math.sqrt(value * (1 - value) / trials + (Z / (2 * trials)) ** 2)
    margin /= 1 + Z**2 / trials
    low, high = (round(min(1.0, max(0.0, centre + each)), DIGITS) for each in (-margin, margin))
    return Share(hits=hits, total=total, value=value, interval=(low, high))


def share_of(outcomes: Iterable[bool]) -> Share | None:
    """Return the share of independent trials that succeeded, if there were any."""
    groups = [(int(outcome), 1) for outcome in outcomes]
    return share(groups) if groups else None

"""Dividing what is scarce among sources, so that none can cost another anything.

A source gets a view of every decoy, so a limit for each line, program or view bounds nothing. Every
pool is therefore counted by source, and above that by network, since one party often has a /24 or
a /48. When a pool runs short, the largest holder pays first.
"""

from shellgames.shares.eviction import FairEviction
from shellgames.shares.holdings import Holdings, network_of
from shellgames.shares.time import TimeShare, TimeShares
from shellgames.shares.turns import Turns

__all__ = ["FairEviction", "Holdings", "TimeShare", "TimeShares", "Turns", "network_of"]

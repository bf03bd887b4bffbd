"""The name of a view: one source's stored version of one decoy."""

import hashlib
from typing import NamedTuple


class View(NamedTuple):
    host: str  # the address that was dialled
    source: str  # an IPv4 address or an IPv6 /64

    @property
    def log_id(self) -> str:
        """The log's `stay` field, which all connections to one view share."""
        return hashlib.sha256(f"{self.host} {self.source}".encode()).hexdigest()[:16]

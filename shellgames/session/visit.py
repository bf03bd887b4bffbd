"""Who a session is for: what its routes need to know when they are made."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias

from shellgames.memory.tree import Quota
from shellgames.router import ModelRoute, SandboxRoute


class Visit(NamedTuple):
    id: str  # unique to one stay in one actor
    host: str  # the decoy's address
    source: str  # an IPv4 address or an IPv6 /64


# These travel to each Session actor, so they must pickle. They are called in its event loop.
MakeModelRoute: TypeAlias = Callable[[Visit], ModelRoute]


class MakeSandboxRoute(Protocol):
    def __call__(self, visit: Visit) -> SandboxRoute | None: ...

    def prepare(self, quota: Quota) -> None:
        """Get ready for the first program of any session."""

"""Who a session is for: what its routes need to know when they are made."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from shellgames.router import ModelRoute, SandboxRoute


class Visit(NamedTuple):
    id: str  # unique to one stay in one actor
    host: str  # the decoy's address
    source: str  # an IPv4 address or an IPv6 /64


# These travel to each Session actor, so they must pickle. They are called in its event loop.
MakeModelRoute: TypeAlias = Callable[[Visit], ModelRoute]
MakeSandboxRoute: TypeAlias = Callable[[Visit], SandboxRoute]

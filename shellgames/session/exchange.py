"""One call from a gateway to the host of a session, and its answer."""

from enum import Enum, auto
from typing import NamedTuple

from shellgames.memory.decoy import Decoy
from shellgames.memory.planted import Planted
from shellgames.memory.records import Delta, Snapshot
from shellgames.session.protocol import Down, Up
from shellgames.session.visit import Visit


class Start(NamedTuple):
    visit: Visit
    image: str  # its digest
    snapshot: Snapshot
    decoy: Decoy


class Leave(Enum):
    NO = auto()
    IF_IDLE = auto()  # unless a program is running
    NOW = auto()


class Exchange(NamedTuple):
    """A session has at most one of these under way, which keeps its messages in order."""

    visit: str
    messages: list[Down]
    start: Start | None = None
    leave: Leave = Leave.NO


class Batch(NamedTuple):
    messages: list[Up]
    delta: Delta  # to be stored before the messages are passed on
    planted: frozenset[Planted] | None  # None if they have not changed
    vacant: bool  # nothing runs and all is saved, so the session may simply be forgotten
    left: bool = False
    footprint: int = 0  # bytes of memory that the session takes
    live: frozenset[int] = frozenset()  # the channels that may still cause messages

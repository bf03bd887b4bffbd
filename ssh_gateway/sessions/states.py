"""The states of a `SessionHandle`. Where the view is, and how the store stands, vary apart.

An event that the table lacks cannot happen in that state, and raises `KeyError`.
"""

from enum import Enum, auto


class Place(Enum):
    UNLOADED = auto()  # in the store alone; shells may wait at their prompts
    CRASHED = auto()  # the same, after its actor died, perhaps of another session's line
    RUNNING = auto()  # in an actor, with processes
    VACANT = auto()  # in an actor, with none, so that it can be dropped without a call


class PlaceEvent(Enum):
    LEASED = auto()
    BATCH = auto()
    VACANT_BATCH = auto()
    RELEASED = auto()
    ACTOR_LOST = auto()


_LOADED = {
    PlaceEvent.BATCH: Place.RUNNING,
    PlaceEvent.VACANT_BATCH: Place.VACANT,
    PlaceEvent.RELEASED: Place.UNLOADED,
    PlaceEvent.ACTOR_LOST: Place.CRASHED,
}
NEXT_PLACE = {
    Place.UNLOADED: {
        PlaceEvent.LEASED: Place.RUNNING,
        PlaceEvent.RELEASED: Place.UNLOADED,
        PlaceEvent.ACTOR_LOST: Place.CRASHED,
    },
    Place.CRASHED: {
        PlaceEvent.LEASED: Place.RUNNING,
        PlaceEvent.RELEASED: Place.CRASHED,
        PlaceEvent.ACTOR_LOST: Place.CRASHED,
    },
    Place.RUNNING: _LOADED,
    Place.VACANT: _LOADED,
}


class Storage(Enum):
    """A write leads to CURRENT, a refused one to BEHIND, and a lost claim to CONTESTED."""

    CURRENT = auto()  # the store has all that the visitor has seen
    BEHIND = auto()  # the store refused changes, which the handle keeps until it takes them
    CONTESTED = auto()  # another gateway took the view, so the next claim must last for a line


class Due(Enum):
    """Work that waits for the exchange that is under way."""

    COLLECT = auto()  # the actor has news
    SAVE = auto()  # try the store again

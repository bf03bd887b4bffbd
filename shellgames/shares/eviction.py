"""Things that are kept in order of age within a limited room."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

from shellgames.shares.holdings import SMALL_SHARE, Holdings

Key = TypeVar("Key", bound=Hashable)


class FairEviction(Generic[Key]):
    """Knows each thing's size and source, and which is to go when the room is used up."""

    def __init__(self, room: float) -> None:
        self.room = room
        self.used = 0
        self._held = Holdings()
        self._things: OrderedDict[Key, tuple[str | None, int]] = OrderedDict()
        self._by_source: dict[str, OrderedDict[Key, None]] = {}

    def __len__(self) -> int:
        return len(self._things)

    def __contains__(self, key: Key) -> bool:
        return key in self._things

    def __iter__(self) -> Iterator[Key]:
        return iter(self._things)

    def holds_much(self, source: str) -> bool:
        return self._held.of_network(source) > self.room * SMALL_SHARE

    def size_of(self, key: Key) -> int:
        return self._things.get(key, (None, 0))[1]

    def put(self, key: Key, source: str | None, size: int) -> None:
        """Make it the newest. Without a source it is nobody's, and goes by age alone."""
        if key in self._things:
            self.remove(key)
        self._things[key] = source, size
        self.used += size
        if source:
            self._by_source.setdefault(source, OrderedDict())[key] = None
            self._held.add(source, size)

    def remove(self, key: Key) -> None:
        source, size = self._things.pop(key)
        self.used -= size
        if source:
            self._held.add(source, -size)
            del self._by_source[source][key]
            if not self._by_source[source]:
                del self._by_source[source]

    def oldest(self) -> Key:
        return next(iter(self._things))

    def next_to_go(self) -> Key:
        """Return the largest holder's oldest, or the oldest of all if nobody holds much."""
        hog = self._held.hog(self.room)
        return next(iter(self._by_source[hog])) if hog else self.oldest()

    def evict(self) -> list[Key]:
        """Remove things until the rest fit, and return them."""
        evicted = []
        while self.used > self.room:
            self.remove(key := self.next_to_go())
            evicted.append(key)
        return evicted

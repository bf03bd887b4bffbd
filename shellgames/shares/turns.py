"""Fair use of a queue that cannot be reordered, such as a thread's."""

import asyncio
import weakref


class Turns:
    """With one request of each source in the queue at a time, nobody waits behind a flood."""

    def __init__(self) -> None:
        self._locks = weakref.WeakValueDictionary[str, asyncio.Lock]()

    def of(self, source: str) -> asyncio.Lock:
        return self._locks.setdefault(source, asyncio.Lock())

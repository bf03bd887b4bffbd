"""A very small event loop, and the link to the session.

Under gVisor a system call costs as much as a thousand lines of Python, and a fork grows with the
memory in use. asyncio would add to both for every program.
"""

import contextlib
import itertools
import os
import select
from collections import deque
from collections.abc import Callable, Coroutine, Generator
from typing import Any, Generic, TypeVar

from .frames import FRAME_BYTES, Unpacker, pack

Fields = dict[str, Any]
Task = Coroutine[Any, None, object]
_Item = TypeVar("_Item")
_ready: deque[Task] = deque()


def spawn(task: Task) -> None:
    _ready.append(task)


def _run_ready() -> None:
    while _ready:
        task = _ready.popleft()
        with contextlib.suppress(StopIteration, OSError):  # a running program may undo any step
            task.send(None).waiter = task


def error(code: int) -> OSError:
    return OSError(code, os.strerror(code))


class Mailbox(Generic[_Item]):
    """A queue that one task awaits."""

    def __init__(self) -> None:
        self.waiter: Task | None = None
        self._items: deque[_Item] = deque()

    def put(self, item: _Item) -> None:
        self._items.append(item)
        if self.waiter:
            spawn(self.waiter)
            self.waiter = None

    def __await__(self) -> Generator["Mailbox[_Item]", None, _Item]:
        while not self._items:
            yield self
        return self._items.popleft()


class Link:
    """Frames to and from the session, on the standard streams."""

    def __init__(self) -> None:
        self.handlers: dict[str, Callable[[Fields, bytes], object]] = {"answer": self._answered}
        self.readers: dict[int, Callable[[], object]] = {0: self._receive}
        self.writers: dict[int, Callable[[], object]] = {}
        self._unsent = bytearray()
        self._unpacker = Unpacker(1 << 30)  # a large directory is listed in one frame
        self._tickets, self._calls = itertools.count(), 0
        self._asked: dict[int, Mailbox[tuple[Fields, bytes]]] = {}

    def tell(self, kind: str, payload: bytes = b"", /, **fields: object) -> None:
        self._unsent += pack(kind, payload, **fields)
        if len(self._unsent) > FRAME_BYTES:
            self._send()

    async def ask(
        self, kind: str, payload: bytes = b"", /, **fields: object
    ) -> tuple[Fields, bytes]:
        """Return the session's answer, or raise its `OSError`."""
        ticket = next(self._tickets)
        mailbox = self._asked[ticket] = Mailbox()
        self.tell(kind, payload, ticket=ticket, **fields)
        self._calls += kind == "call"
        answer = await mailbox
        self._calls -= kind == "call"
        if "errno" in answer[0]:
            raise error(answer[0]["errno"])
        return answer

    @property
    def is_idle(self) -> bool:
        """Say whether no answer is awaited, but the status of what the session runs."""
        return len(self._asked) == self._calls

    def work(self) -> None:
        """Run the tasks that can, and send what they have said."""
        _run_ready()
        self._send()

    def turn(self, timeout_s: float | None) -> None:
        """Work, then wait for a descriptor and serve it."""
        self.work()
        poller = select.poll()
        for number in self.readers.keys() | self.writers.keys():
            reading, writing = number in self.readers, number in self.writers
            poller.register(number, select.POLLIN * reading | select.POLLOUT * writing)
        for number, events in poller.poll(timeout_s and timeout_s * 1000):
            if events & ~select.POLLOUT and number in self.readers:
                self.readers[number]()
            if events & ~select.POLLIN and number in self.writers:
                self.writers[number]()
        _run_ready()

    def _send(self) -> None:
        while self._unsent:
            del self._unsent[: os.write(1, self._unsent)]

    def _receive(self) -> None:
        if not (data := os.read(0, FRAME_BYTES)):
            os._exit(0)  # and with process 1, the sandbox ends
        for fields, payload in self._unpacker.feed(data):
            with contextlib.suppress(OSError):
                self.handlers[fields["kind"]](fields, payload)
            _run_ready()  # an answer takes effect before the changes that follow it

    def _answered(self, fields: Fields, payload: bytes) -> None:
        self._asked.pop(fields["ticket"]).put((fields, payload))

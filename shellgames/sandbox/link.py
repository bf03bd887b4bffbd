"""The session's end of the stream to an agent. All that comes over it is hostile.

A frame that is malformed, out of range or one too many ends the sandbox. A well-formed one can do
only what the sandbox's user could do from the shell.
"""

import asyncio
import contextlib
import errno
import itertools
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeAlias

from shellgames.kernel.process import Context
from shellgames.posix.errors import Killed
from shellgames.posix.text import encode
from shellgames.sandbox.agent.frames import Unpacker, pack
from shellgames.sandbox.drivers import Connection, SandboxError

OPEN_REQUESTS = 1024
FRAMES_PER_STEP = 50
UNSENT_BYTES = 64 << 20  # an honest agent always reads
TEXT_CHARACTERS = 4096
_TIME_RANGE = (-(2**31), 15_032_385_535)  # of ext4
_MALFORMED = (ValueError, LookupError, TypeError, OverflowError, RecursionError)


class Message:
    """One frame. Each accessor checks its field, and raises `ValueError`."""

    def __init__(self, fields: dict[str, Any], payload: bytes = b"") -> None:
        if not isinstance(fields, dict):
            raise ValueError("a frame is no object")
        self.fields, self.payload = fields, payload

    def number(self, name: str, lowest: int = 0, highest: int = 2**32 - 2) -> int:
        value = self.fields[name]
        if type(value) is not int or not lowest <= value <= highest:
            raise ValueError(f"its {name} is out of range")
        return value

    def time(self, name: str) -> float:
        value = self.fields[name]
        if type(value) not in (int, float) or value != value:
            raise ValueError(f"its {name} is no time")
        return float(min(max(value, _TIME_RANGE[0]), _TIME_RANGE[1]))

    def text(self, name: str) -> str:
        value = self.fields[name]
        if not isinstance(value, str) or len(value) > TEXT_CHARACTERS or b"\0" in encode(value):
            raise ValueError(f"its {name} cannot be")
        return value

    def path(self, name: str = "path") -> str:
        if not (path := self.text(name)).startswith("/"):
            raise ValueError(f"its {name} is not absolute")
        return path


# Returns the fields of the answer, of which `payload` is sent as bytes, or raises `OSError`.
Request: TypeAlias = Callable[[Message], Awaitable[dict[str, Any]]]


class Link:
    def __init__(self, connection: Connection, context: Context) -> None:
        self.error: SandboxError | None = None
        self.notices: dict[str, Callable[[Message], object]] = {}
        self.requests: dict[str, Request] = {}
        self.on_break: list[Callable[[], object]] = []
        self.ids = itertools.count(1)  # of processes and streams
        self._connection, self._context = connection, context
        self._unsent = bytearray()
        self._has_unsent, self._is_sent = asyncio.Event(), asyncio.Event()
        self._is_sent.set()
        self._open_requests = 0
        self._tasks: set[asyncio.Task[None]] = set()
        self.spawn(self._read(), metered=True)
        self.spawn(self._write())

    def post(self, kind: str, payload: bytes = b"", **fields: object) -> None:
        if len(self._unsent) > UNSENT_BYTES:
            self.fail("it does not read")
        if not self.error:
            self._unsent += pack(kind, payload, **fields)
            self._has_unsent.set()
            self._is_sent.clear()

    async def sent(self) -> None:
        while self._unsent and not self.error:
            await self._is_sent.wait()

    def spawn(
        self, work: Coroutine[Any, Any, None], *, metered: bool = False
    ) -> asyncio.Task[None]:
        """Run something for as long as the link lasts. `metered` charges it to the source."""
        task = asyncio.create_task(self._context.account.run(work) if metered else work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: work.close())  # if it was cancelled before its start
        return task

    def fail(self, cause: str) -> None:
        if not self.error:
            self.error = SandboxError(cause)
            self._is_sent.set()
            for action in self.on_break:
                action()

    async def close(self) -> None:
        self.fail("it was closed")
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._connection.close()

    async def _write(self) -> None:
        while True:
            await self._has_unsent.wait()
            data = bytes(self._unsent)
            await self._connection.send(data)
            del self._unsent[: len(data)]
            if not self._unsent:
                self._has_unsent.clear()
                self._is_sent.set()

    async def _read(self) -> None:
        unpacker = Unpacker()
        try:
            while not self.error:
                await self._context.memory.tree.watcher.room()
                frames = unpacker.feed(await self._connection.receive())
                for count, frame in enumerate(frames, start=1):
                    self._dispatch(Message(*frame))
                    if not count % FRAMES_PER_STEP:
                        await asyncio.sleep(0)
                await asyncio.sleep(0)
        except SandboxError as error:
            self.fail(str(error) or "it ended")
        except _MALFORMED as error:
            self.fail(f"it broke the protocol: {error!r}")

    def _dispatch(self, message: Message) -> None:
        kind = message.text("kind")
        if kind not in self.requests:
            self.notices[kind](message)
            return
        self._open_requests += 1
        if self._open_requests > OPEN_REQUESTS:
            raise ValueError("it asks too much at once")
        ticket = message.number("ticket", 0, 2**62)
        self.spawn(self._answer(self.requests[kind], message, ticket), metered=True)

    async def _answer(self, request: Request, message: Message, ticket: int) -> None:
        try:
            with contextlib.suppress(Killed):
                self.post("answer", ticket=ticket, **await request(message))
                return
            self.post("answer", ticket=ticket, errno=errno.EIO)
        except OSError as error:
            self.post("answer", ticket=ticket, errno=error.errno or errno.EIO)
        except _MALFORMED as error:
            self.fail(f"it broke the protocol: {error!r}")
        finally:
            self._open_requests -= 1

"""Calls over a channel, which either of its ends may make. Several can be under way at once."""

import asyncio
import errno
import itertools
import random
from collections.abc import Callable, Coroutine
from typing import Any

from shellgames.kernel.sockets import Uplink
from shellgames.memory.inode import os_error
from shellgames.session.protocol import Answer, Call


class Caller(Uplink):
    def __init__(self, channel: int, send: Callable[[Call], None]) -> None:
        self._channel, self._send = channel, send
        # A channel may move to another actor, where a late answer must match no call.
        self._ids = itertools.count(random.getrandbits(48))
        self._told: set[int] = set()
        self._waiting: dict[int, asyncio.Future[Any]] = {}

    def tell(self, operation: str, *arguments: Any) -> None:
        self._send(Call(self._channel, None, operation, arguments))

    def is_news(self, inode: int) -> bool:
        is_new = inode not in self._told
        self._told.add(inode)
        return is_new

    def ask(self, operation: str, *arguments: Any) -> asyncio.Future[Any]:
        number = next(self._ids)
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        answer.add_done_callback(lambda _: self._forget(number))
        self._send(Call(self._channel, number, operation, arguments))
        return answer

    def answered(self, answer: Answer) -> None:
        if (waiting := self._waiting.get(answer.id)) and not waiting.done():
            if answer.errno:
                waiting.set_exception(os_error(answer.errno))
            else:
                waiting.set_result(answer.result)

    def fail(self, code: int) -> None:
        for number in [*self._waiting]:
            self.answered(Answer(self._channel, number, errno=code))

    def _forget(self, number: int) -> None:
        if not (answer := self._waiting.pop(number)).cancelled():
            answer.exception()  # so that asyncio does not report one that nobody waits for


class Callee:
    """Answers the operation NAME with the method `do_NAME` of `target`."""

    def __init__(
        self,
        target: object,
        send: Callable[[Answer], None],
        on_fault: Callable[[], None],
        schedule: Callable[[Coroutine[Any, Any, None]], Coroutine[Any, Any, None]] = lambda x: x,
    ) -> None:
        """`on_fault` is called while an unexpected exception is being handled."""
        self._target, self._send, self._on_fault, self._schedule = target, send, on_fault, schedule
        self._tasks: set[asyncio.Task[None]] = set()

    def perform(self, call: Call) -> None:
        task = asyncio.create_task(self._schedule(self._answer(call)))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _answer(self, call: Call) -> None:
        result, code = None, 0
        try:
            result = await getattr(self._target, f"do_{call.operation}")(*call.arguments)
        except OSError as error:
            code = error.errno or errno.EIO
        except Exception:
            self._on_fault()
            code = errno.ECONNRESET
        if call.id is not None:
            self._send(Answer(call.channel, call.id, result, code))

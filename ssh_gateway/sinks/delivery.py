"""A bounded queue in front of a destination that may be slow or away."""

import asyncio
import contextlib
import itertools
import logging
import os
import socket
import ssl
from typing import Protocol

from shellgames.shares import FairEviction
from shellgames.token_bucket import TokenBucket

logger = logging.getLogger(__name__)

SEND_TIMEOUT_S = 10.0
FIRST_RETRY_S, LAST_RETRY_S = 0.25, 30.0
GATHER_S = 0.1  # a message waits this long for others to travel with
LAST_CHANCE_S = 2.0  # when the farm stops
REPORTS, REPORTS_PER_S = 5, 1 / 60  # a destination that comes and goes must not fill the log


class Undelivered(Exception):
    """A later try may work. The message is for the operator, and holds no secret."""


class Rejected(Undelivered):
    """The destination will never take these messages."""


class Destination(Protocol):
    name: str  # for the operator's log
    batch_bytes: int  # a batch has one message, and more while they fit

    async def send(self, messages: list[bytes]) -> None:
        """Fail with `Undelivered` or `OSError`."""

    async def close(self) -> None:
        """Let go of the connection. The next `send` makes a new one."""


class DeliveryQueue:
    """Delivers in order. When the queue is full, the largest holder's oldest messages are lost."""

    def __init__(self, destination: Destination, room_bytes: float) -> None:
        self.sent = 0
        self.lost = 0
        self._destination = destination
        self._order = FairEviction[int](room_bytes)
        self._numbers = itertools.count()
        self._waiting: dict[int, bytes] = {}
        self._batch: list[bytes] = []
        self._lost_before_trouble: int | None = None  # None while all is well
        self._reports = TokenBucket(REPORTS, REPORTS_PER_S)
        self._wanted, self._idle = asyncio.Event(), asyncio.Event()
        self._idle.set()
        self._task = asyncio.create_task(self._run())

    @property
    def waiting_bytes(self) -> int:
        return self._order.used

    def post(self, message: bytes, source: str | None = None) -> None:
        self._waiting[number := next(self._numbers)] = message
        self._order.put(number, source, len(message))
        while self.waiting_bytes > self._order.room and len(self._waiting) > 1:
            self._report("its queue is full")
            self._take(self._order.next_to_go())
            self.lost += 1
        self._idle.clear()
        self._wanted.set()

    async def close(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._idle.wait(), LAST_CHANCE_S)
        self._task.cancel()
        await asyncio.wait([self._task])
        await self._destination.close()
        if unsent := len(self._batch) + len(self._waiting):
            self.lost += unsent
            logger.warning("Stopped with messages unsent to %s: %d", self._destination.name, unsent)

    async def _run(self) -> None:
        while True:
            await self._wanted.wait()
            await asyncio.sleep(GATHER_S)
            while self._waiting:
                self._fill_batch()
                await self._deliver(self._batch)
                self._batch = []
                await asyncio.sleep(0)  # a quick destination never makes `send` wait
            self._wanted.clear()
            self._idle.set()

    def _fill_batch(self) -> None:
        self._batch = [self._take(self._order.oldest())]
        room = self._destination.batch_bytes - len(self._batch[0])
        while self._waiting and (room := room - self._order.size_of(self._order.oldest())) >= 0:
            self._batch.append(self._take(self._order.oldest()))

    def _take(self, number: int) -> bytes:
        self._order.remove(number)
        return self._waiting.pop(number)

    async def _deliver(self, batch: list[bytes]) -> None:
        pause_s = FIRST_RETRY_S
        while True:
            try:
                async with asyncio.timeout(SEND_TIMEOUT_S):
                    await self._destination.send(batch)
            except Rejected as error:
                # One source's odd event must not cost the others theirs.
                if half := len(batch) // 2:
                    await self._deliver(batch[:half])
                    await self._deliver(batch[half:])
                else:
                    self._report(str(error))
                    self.lost += 1
                return
            except Exception as error:  # whatever it is, the sink must outlive it
                self._report(_cause(error))
                await self._destination.close()
                await asyncio.sleep(pause_s)
                pause_s = min(2 * pause_s, LAST_RETRY_S)
            else:
                self.sent += len(batch)
                self._note_recovery()
                return

    def _report(self, cause: str) -> None:
        if self._lost_before_trouble is None and self._reports.take():
            self._lost_before_trouble = self.lost
            logger.error("Cannot send to %s: %s", self._destination.name, cause)

    def _note_recovery(self) -> None:
        if self._lost_before_trouble is not None and self.waiting_bytes <= self._order.room / 2:
            lost, self._lost_before_trouble = self.lost - self._lost_before_trouble, None
            logger.warning("Sending to %s again; messages lost: %d", self._destination.name, lost)


def _cause(error: Exception) -> str:
    """Libraries' own messages are left out, since they repeat the URL."""
    match error:
        case Undelivered():
            return str(error)
        case TimeoutError():
            return f"no answer in {SEND_TIMEOUT_S:g} s"
        case ssl.SSLCertVerificationError():
            return f"{error.verify_message}; SSL_CERT_FILE can name the CA to trust"
        case ssl.SSLError():
            return f"TLS failed ({error.reason})"
        case socket.gaierror():
            return "the host's name is unknown"
        case OSError(errno=int(number)):
            return os.strerror(number)
    return f"the connection broke ({type(error).__name__})"

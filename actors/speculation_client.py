"""A Session actor's side of speculation: its caches, and its replica of the predictor."""

import asyncio
import contextlib
import time
from typing import Any

import ray
from cachetools import LRUCache
from ray.exceptions import ObjectStoreFullError, RayError

from actors.lookup import NamedActor
from actors.speculation import Mark, Update
from shellgames.speculation.predictor import Lesson, Predictor

SESSION_ANSWERS = 128
CALL_S = 1.0  # a shared actor that takes longer is passed over
ABSENT_S = 1.0  # how long it is then left alone
BATCH_S = 0.5  # how often a replica talks to the shared actor, at most
BATCH_LESSONS = 200  # under heavier traffic a sample is learnt


class ObjectCache:
    """One session's answers, in Ray's object store. They go when the session does."""

    def __init__(self) -> None:
        self._references: LRUCache[str, Any] = LRUCache(SESSION_ANSWERS)

    async def get(self, key: str) -> bytes | None:
        if (reference := self._references.get(key)) is None:
            return None
        try:
            return bytes(await reference)
        except RayError:
            self._references.pop(key, None)
            return None

    def put(self, key: str, value: bytes) -> None:
        with contextlib.suppress(RayError, ObjectStoreFullError):
            self._references.setdefault(key, ray.put(value))


class SharedLink:
    """A `Cache` and a `Learning`, for all sessions of one process. It outlasts the actor."""

    def __init__(self, name: str) -> None:
        self._shared = NamedActor(name, None, ABSENT_S)
        self._replica: Predictor | None = None
        self._mark: Mark | None = None
        self._unsent: list[Lesson] = []
        self._exchanged_at = -BATCH_S
        self._exchange: asyncio.Task[None] | None = None

    async def get(self, key: str) -> bytes | None:
        value: bytes | None = await self._call("get", key)
        return value

    def put(self, key: str, value: bytes) -> None:
        if actor := self._shared.handle:
            actor.put.remote(key, value)

    async def predictor(self) -> Predictor:
        if self._rest_s() <= 0:
            await asyncio.wait([self._start_exchange()])
        self._replica = self._replica or Predictor()
        return self._replica

    def learn(self, lessons: list[Lesson]) -> None:
        self._unsent += lessons[: BATCH_LESSONS - len(self._unsent)]
        self._start_exchange()

    def _rest_s(self) -> float:
        return self._exchanged_at + BATCH_S - time.monotonic()

    def _start_exchange(self) -> "asyncio.Task[None]":
        if self._exchange is None or self._exchange.done():
            self._exchange = asyncio.create_task(self._exchange_once())
        return self._exchange

    async def _exchange_once(self) -> None:
        await asyncio.sleep(self._rest_s())
        lessons, self._unsent = self._unsent, []
        update: Update | None = await self._call("exchange", lessons, self._mark)
        self._exchanged_at = time.monotonic()
        if update:
            if update.predictor or not self._replica:
                self._replica = Predictor(update.predictor)
            self._replica.learn(update.lessons)
            self._mark = update.mark
        if self._unsent:
            self._exchange = asyncio.create_task(self._exchange_once())

    async def _call(self, method: str, *arguments: object) -> Any:
        if actor := await self._shared.find():
            try:
                async with asyncio.timeout(CALL_S):
                    return await getattr(actor, method).remote(*arguments)
            except (RayError, TimeoutError):
                self._shared.pass_over()
        return None

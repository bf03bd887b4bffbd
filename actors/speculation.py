"""The actor that holds what a farm's sessions share: the cache of answers, and the predictor."""

import uuid
from collections import deque
from typing import Any, NamedTuple

import ray

from actors.placement import ON_A_WORKING_NODE
from shellgames.generation.cache import FARM_BYTES, MemoryCache
from shellgames.speculation.predictor import Lesson, Predictor

ACTOR_NAME = "speculation"
KEPT_LESSONS = 2000  # a replica that is further behind gets the whole predictor


class Mark(NamedTuple):
    """How much a replica knows."""

    life: str  # a restarted actor counts anew
    lessons: int


class Update(NamedTuple):
    mark: Mark
    predictor: bytes | None  # the whole of it, or else `lessons`
    lessons: list[Lesson]


class SharedSpeculation:
    """No command waits for the predictor, and only one that needs the model waits for the cache."""

    def __init__(self) -> None:
        self._cache = MemoryCache(FARM_BYTES)
        self._predictor = Predictor()
        self._log: deque[Lesson] = deque(maxlen=KEPT_LESSONS)
        self._mark = Mark(uuid.uuid4().hex, 0)
        self._restored = False

    async def get(self, key: str) -> bytes | None:
        return await self._cache.get(key)

    async def put(self, key: str, value: bytes) -> None:
        self._cache.put(key, value)

    async def exchange(self, lessons: list[Lesson], known: Mark | None) -> Update:
        """Take a replica's new lessons, and bring it up to date."""
        self._predictor.learn(lessons)
        self._log.extend(lessons)
        mark = self._mark = Mark(self._mark.life, self._mark.lessons + len(lessons))
        if known and known.life == mark.life and mark.lessons - known.lessons <= len(self._log):
            return Update(mark, None, [*self._log][len(self._log) - mark.lessons + known.lessons :])
        return Update(mark, self._predictor.dump(), [])

    async def restore(self, saved: bytes | None) -> bool:
        """Go on from what a gateway has saved. Say whether it is the first, or else do nothing."""
        first, self._restored = not self._restored, True
        if saved and first:
            self._predictor = Predictor(saved)
            self._predictor.learn(self._log)
            self._mark = Mark(uuid.uuid4().hex, self._mark.lessons)
        return first

    async def mark(self) -> Mark:
        return self._mark

    async def dump(self) -> bytes:
        return self._predictor.dump()


_RemoteSpeculation: Any = ray.remote(SharedSpeculation)


def create_speculation(name: str) -> Any:
    """It ends with the gateway that made it. Any other gateway then makes it again."""
    return _RemoteSpeculation.options(
        name=name, get_if_exists=True, enable_task_events=False, **ON_A_WORKING_NODE
    ).remote()

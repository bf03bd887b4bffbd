"""Who puts a scene to the pipeline: a visitor who waits, or a guess."""

import time
from abc import ABC, abstractmethod
from weakref import WeakKeyDictionary, WeakSet

from shellgames.backends.contract import ModelError
from shellgames.generation.answer import Answer
from shellgames.generation.pipeline import AnswerPipeline
from shellgames.generation.roles import Roles
from shellgames.generation.scene import Scene
from shellgames.kernel.limits import Budget
from shellgames.kernel.process import Process

AFTER_TIMEOUT_S = 5  # for this long, the rest of a line does without a model that has hung


class Asker(ABC):
    def __init__(self, pipeline: AnswerPipeline) -> None:
        self.pipeline = pipeline
        self.roles = pipeline.client.roles

    async def ask(self, process: Process, scene: Scene) -> Answer:
        """Return the answer as it is to be served, or raise `Blocked` or `ModelError`."""
        # A dialogue can outlast a change of model, so each question looks who serves.
        if not (roles := await self.roles.recent()):
            raise ModelError("no_model")
        return scene.served(await self._obtain(process, scene, roles))

    @abstractmethod
    async def has_model(self) -> bool: ...

    @abstractmethod
    async def _obtain(self, process: Process, scene: Scene, roles: Roles) -> Answer: ...


class VisitorAsker(Asker):
    """A line is known here by its `Budget`, which all of its processes share."""

    def __init__(self, pipeline: AnswerPipeline) -> None:
        super().__init__(pipeline)
        self.answered: WeakSet[Budget] = WeakSet()
        self._hurried_until: WeakKeyDictionary[Budget, float] = WeakKeyDictionary()

    async def has_model(self) -> bool:
        return bool(await self.roles.current())  # a `model set` counts at once

    async def _obtain(self, process: Process, scene: Scene, roles: Roles) -> Answer:
        may_ask = time.monotonic() >= self._hurried_until.get(process.budget, 0)
        try:
            answer = await self.pipeline.answer(
                scene.question, roles, process.emit, may_ask=may_ask
            )
        except ModelError as error:
            if error.cause == "timeout":
                self._hurried_until[process.budget] = time.monotonic() + AFTER_TIMEOUT_S
            raise
        self.answered.add(process.budget)
        return answer

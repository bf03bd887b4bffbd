"""The router's `ModelRoute`, and the factory that gives each session one."""

import asyncio
import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary, WeakSet

from shellgames.backends.contract import ModelError, Models, Priority
from shellgames.generation.answer import Answer
from shellgames.generation.answers import Answers, Blocked, Emit
from shellgames.generation.cache import FARM_BYTES, Cache, MemoryCache
from shellgames.generation.demonstrations import Example, Pool, shipped_demonstrations
from shellgames.generation.generator import Run
from shellgames.generation.invention import invent_file
from shellgames.generation.prompts import INSTRUCTIONS
from shellgames.generation.roles import Roles, RoleWatch
from shellgames.generation.scene import Scene
from shellgames.generation.settings import GenerationSettings
from shellgames.guard.guard import Guard
from shellgames.kernel.limits import Budget
from shellgames.kernel.process import Process
from shellgames.model_route.paper import PaperProfile
from shellgames.model_route.synthesis import Synthesis
from shellgames.programs.call import Call
from shellgames.router import Unavailable
from shellgames.session.visit import Visit
from shellgames.shell import Shell
from shellgames.speculation.engine import Engine, Learning, LocalLearning
from shellgames.speculation.forks import run_on_fork
from shellgames.speculation.turns import Turn, Turnstile

QUESTIONS_PER_GUESS = 4
AFTER_TIMEOUT_S = 5  # for this long, the rest of a line does without a model that has hung
LAST_SYNTHESIS_S = 3  # what a session that ends waits for the memory manager


def load_examples(settings: GenerationSettings) -> tuple[Example, ...]:
    """Read the demonstrations, or raise `OperatorError`."""
    path = settings.demonstrations
    pool = Pool.read(path) if path else shipped_demonstrations()
    return pool.examples if settings.few_shot else ()


@dataclass(eq=False)
class Routes:
    """A `MakeModelRoute`. By default, all that its sessions share lives in this process."""

    models: Models
    settings: GenerationSettings = field(default_factory=GenerationSettings)
    priority: Priority = Priority.COMMAND
    learning: Learning = field(default_factory=LocalLearning)
    farm_cache: Cache = field(default_factory=lambda: MemoryCache(FARM_BYTES))
    make_cache: Callable[[], Cache] = MemoryCache
    examples: tuple[Example, ...] | None = None  # None: those that `settings` name

    def __post_init__(self) -> None:
        self._examples = load_examples(self.settings) if self.examples is None else self.examples
        self._roles = RoleWatch(self.models, needs_guard=self.settings.guard == "full")
        self._turnstile = Turnstile()

    def __call__(self, visit: Visit) -> "Route":
        settings, cache = self.settings, self.make_cache()
        guard = Guard(settings.guard, INSTRUCTIONS)
        farm_cache = self.farm_cache if settings.farm_cache else None
        answers = Answers(
            self.models, self._roles, visit, guard, self._examples, cache, farm_cache, self.priority
        )
        return Route(answers, self.learning, settings, self._turnstile)


class _ProgramRoute(ABC):
    """What a session's route has in common with those of its guesses."""

    def __init__(self, answers: Answers, settings: GenerationSettings) -> None:
        self._answers = answers
        self._settings = settings

    async def answer(self, call: Call) -> int:
        if not await self._has_model():
            raise Unavailable
        return await Run(call, self._ask, with_memory=self._settings.memory_manager).answer()

    async def invent(self, process: Process, path: str) -> None:
        if await self._answers.roles.recent():
            await invent_file(process, path, self._ask)

    async def _ask(self, process: Process, scene: Scene) -> Answer:
        """A dialogue can outlast a change of model, so each question looks who serves."""
        if not (roles := await self._answers.roles.recent()):
            raise ModelError("no_model")
        return scene.served(await self._obtain(process, scene, roles))

    @abstractmethod
    async def _has_model(self) -> bool: ...

    @abstractmethod
    async def _obtain(self, process: Process, scene: Scene, roles: Roles) -> Answer: ...


class _GuessRoute(_ProgramRoute):
    """`emit` is the real session's: the calls that a guess makes are logged, and nothing else."""

    def __init__(
        self, answers: Answers, settings: GenerationSettings, emit: Emit, turn: Turn
    ) -> None:
        super().__init__(answers, settings)
        self._turn = turn
        self._emit = emit
        self._questions_left = QUESTIONS_PER_GUESS

    async def answer_line(self, shell: Shell, line: str) -> int | None:
        return None

    def line_finished(self, shell: Shell, line: str, status: int) -> None:
        pass

    async def close(self) -> None:
        pass

    async def prepare(self, process: Process, scene: Scene) -> None:
        with contextlib.suppress(Blocked, ModelError):
            await self._ask(process, scene)

    async def _has_model(self) -> bool:
        return bool(await self._answers.roles.recent())

    async def _obtain(self, process: Process, scene: Scene, roles: Roles) -> Answer:
        self._questions_left -= 1
        if self._questions_left < 0:
            raise ModelError("budget")
        async with self._turn.asking():
            return await self._answers.guess(scene.question, roles, self._emit)


class Route(_ProgramRoute):
    """One session's."""

    def __init__(
        self,
        answers: Answers,
        learning: Learning,
        settings: GenerationSettings,
        turnstile: Turnstile,
    ) -> None:
        super().__init__(answers, settings)
        self._synthesis = Synthesis(answers, enabled=settings.memory_manager)
        paper = PaperProfile(self._synthesis, with_memory=settings.memory_manager)
        self._paper = paper if settings.profile == "paper" else None
        self._engine = Engine(
            answers, learning, settings, turnstile, self._rehearse, self._synthesis.settle
        )
        self._generated: WeakSet[Budget] = WeakSet()  # of the lines that the model answered
        self._hurried_until: WeakKeyDictionary[Budget, float] = WeakKeyDictionary()

    async def answer_line(self, shell: Shell, line: str) -> int | None:
        self._engine.line_started()
        if self._paper is None:
            return None
        if self._paper.takes(shell.process, line) and await self._has_model():
            return await self._paper.answer(shell, line, self._ask)
        await self._synthesis.settle()  # what really runs must find the files as they are
        return None

    def line_finished(self, shell: Shell, line: str, status: int) -> None:
        self._engine.line_finished(shell, line, generated=shell.process.budget in self._generated)

    async def settle(self) -> None:
        """Wait for the work in the background, as a visitor who thinks for long enough would."""
        await self._synthesis.settle()
        await self._engine.settle()

    async def close(self) -> None:
        await self._engine.close()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._synthesis.settle(), LAST_SYNTHESIS_S)
        self._synthesis.cancel()

    async def _has_model(self) -> bool:
        return bool(await self._answers.roles.current())  # a `model set` counts at once

    async def _obtain(self, process: Process, scene: Scene, roles: Roles) -> Answer:
        may_ask = time.monotonic() >= self._hurried_until.get(process.budget, 0)
        try:
            answer = await self._answers.answer(
                scene.question, roles, process.emit, may_ask=may_ask
            )
        except ModelError as error:
            if error.cause == "timeout":
                self._hurried_until[process.budget] = time.monotonic() + AFTER_TIMEOUT_S
            raise
        self._generated.add(process.budget)
        return answer

    async def _rehearse(self, shell: Shell, line: str, turn: Turn) -> None:
        process = shell.process
        guess = _GuessRoute(self._answers, self._settings, process.emit, turn)
        if self._paper is None:
            await run_on_fork(shell, line, guess)
        elif self._paper.takes(process, line):
            await guess.prepare(process, self._paper.scene(process, line))

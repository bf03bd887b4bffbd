"""The router's `ModelRoute`, for a visitor's lines and for guessed ones.

A request goes one way, and no step calls back into an earlier one:

    SessionRoute or GuessRoute   says whether a model takes this call
    GeneratedProgram             gathers the scene; later it applies the effects and prints
    VisitorAsker or GuessAsker   sets the priority and the patience
    AnswerPipeline               tries the caches, then the generator, then the guard
    ModelClient                  makes one call to the pool, and logs it
"""

import asyncio
import contextlib

from shellgames.backends.contract import ModelError
from shellgames.generation.answer import Answer
from shellgames.generation.askers import Asker, VisitorAsker
from shellgames.generation.client import Emit
from shellgames.generation.invention import invent_file
from shellgames.generation.pipeline import AnswerPipeline, Blocked
from shellgames.generation.program import GeneratedProgram
from shellgames.generation.roles import Roles
from shellgames.generation.scene import Scene
from shellgames.generation.settings import GenerationSettings
from shellgames.kernel.process import Process
from shellgames.model_route.paper import PaperProfile
from shellgames.model_route.synthesis import Synthesis
from shellgames.posix.errors import Killed
from shellgames.programs.call import Call
from shellgames.router import Unavailable
from shellgames.shell import Shell
from shellgames.speculation.engine import Engine, Learning
from shellgames.speculation.forks import run_on_fork
from shellgames.speculation.turns import Turn, Turnstile

QUESTIONS_PER_GUESS = 4
LAST_SYNTHESIS_S = 3  # what a session that ends waits for the memory manager


class _ProgramRoute:
    """What a session's route has in common with those of its guesses."""

    def __init__(self, asker: Asker, settings: GenerationSettings) -> None:
        self._asker = asker
        self._settings = settings

    async def answer(self, call: Call) -> int:
        if not await self._asker.has_model():
            raise Unavailable
        with_memory = self._settings.memory_manager
        return await GeneratedProgram(call, self._asker, with_memory=with_memory).run()

    async def invent(self, process: Process, path: str) -> None:
        if await self._asker.roles.recent():
            await invent_file(process, path, self._asker)


class SessionRoute(_ProgramRoute):
    def __init__(
        self,
        pipeline: AnswerPipeline,
        learning: Learning,
        settings: GenerationSettings,
        turnstile: Turnstile,
    ) -> None:
        self._visitor = VisitorAsker(pipeline)
        super().__init__(self._visitor, settings)
        self._synthesis = Synthesis(pipeline.client, enabled=settings.memory_manager)
        paper = PaperProfile(self._synthesis, with_memory=settings.memory_manager)
        self._paper = paper if settings.profile == "paper" else None
        cache = pipeline.farm_cache or pipeline.cache
        self._engine = Engine(
            pipeline.client,
            learning,
            settings,
            turnstile,
            cache,
            self._rehearse,
            self._synthesis.settle,
        )

    async def answer_line(self, shell: Shell, line: str) -> int | None:
        self._engine.line_started()
        if self._paper is None:
            return None
        try:
            async with shell.traps.interruptible():
                if self._paper.takes(shell.process, line) and await self._visitor.has_model():
                    return await self._paper.answer(shell, line, self._visitor)
                await self._synthesis.settle()  # what really runs must find the files as they are
        except Killed as death:
            shell.survive(death)
            return shell.status
        return None

    def line_finished(self, shell: Shell, line: str, status: int) -> None:
        generated = shell.process.budget in self._visitor.answered
        self._engine.line_finished(shell, line, generated=generated)

    async def settle(self) -> None:
        """Wait for the work in the background, as a visitor who thinks for long enough would."""
        await self._synthesis.settle()
        await self._engine.settle()

    async def close(self) -> None:
        await self._engine.close()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._synthesis.settle(), LAST_SYNTHESIS_S)
        self._synthesis.cancel()

    async def _rehearse(self, shell: Shell, line: str, turn: Turn) -> None:
        process = shell.process
        asker = GuessAsker(self._visitor.pipeline, process.emit, turn)
        if self._paper is None:
            await run_on_fork(shell, line, GuessRoute(asker, self._settings))
        elif self._paper.takes(process, line):
            with contextlib.suppress(Blocked, ModelError):
                await asker.ask(process, self._paper.scene(process, line))


class GuessRoute(_ProgramRoute):
    """The route of a fork, which guesses nothing itself."""

    async def answer_line(self, shell: Shell, line: str) -> int | None:
        return None

    def line_finished(self, shell: Shell, line: str, status: int) -> None:
        pass

    async def close(self) -> None:
        pass


class GuessAsker(Asker):
    """`emit` is the real session's: the calls that a guess makes are logged, and nothing else."""

    def __init__(self, pipeline: AnswerPipeline, emit: Emit, turn: Turn) -> None:
        super().__init__(pipeline)
        self._turn = turn
        self._emit = emit
        self._questions_left = QUESTIONS_PER_GUESS

    async def has_model(self) -> bool:
        return bool(await self.roles.recent())

    async def _obtain(self, process: Process, scene: Scene, roles: Roles) -> Answer:
        self._questions_left -= 1
        if self._questions_left < 0:
            raise ModelError("budget")
        self._turn.new_answers += 1
        async with self._turn.asking():
            answer, was_ready = await self.pipeline.guess(scene.question, roles, self._emit)
        self._turn.new_answers -= was_ready
        return answer

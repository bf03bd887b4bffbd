"""The speculative execution engine: while a visitor thinks, answer what they may type next.

A guessed line is rehearsed on a fork of the session, so it asks the model exactly what the real
line would. The answer lands in the cache under that question; nothing else of the fork is kept.
Guesses share the session's event loop, so they start after a pause, take turns, and stop when a
real line begins.
"""

import asyncio
import contextlib
import functools
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from shellgames.backends.contract import ModelError, Priority, Serving
from shellgames.events import Speculated
from shellgames.generation.cache import Cache
from shellgames.generation.client import ModelClient
from shellgames.generation.inputs import paths_in
from shellgames.generation.settings import GenerationSettings
from shellgames.shell import Shell
from shellgames.speculation.arguments import look_around
from shellgames.speculation.counts import best
from shellgames.speculation.names import program_name
from shellgames.speculation.predictor import COMPUTED, LINE_CHARS, Lesson, Predictor, Trail
from shellgames.speculation.refiner import refined_lines, refinement
from shellgames.speculation.turns import Turn, Turnstile

PAUSE_S = 0.05  # a script's next line comes sooner than this, and nothing is guessed for it
HANDOVER_S = 0.25  # for a new round to take over what the last one still has in flight
QUEUE_S = 5  # a guess that waits longer for its turn to compute is dropped
GUESS_S = 180  # however slow the model, or long a guessed line's `sleep`
LESSONS = 500  # what one session may teach the farm
LIKELY_NAMES = 5
WORTHWHILE = 0.05  # the chance from which a guess is worth its tokens
# Most sessions are bots that never need the model. Until one has, this share of the sessions that
# began as it did must have needed it next.
WORTH_STARTING = 0.5
WORTH_REFINING = 0.1  # the chance that the model is needed next, for a line that is not known
REFINER_LINES = 6
CANDIDATES_PER_GUESS = 3  # one that needs no new answer hands its place to the next

_log = logging.getLogger(__name__)


class Learning(Protocol):
    """A predictor that may be shared with other sessions."""

    async def predictor(self) -> Predictor: ...

    def learn(self, lessons: list[Lesson]) -> None: ...


class LocalLearning:
    """A predictor for the sessions of this process."""

    def __init__(self) -> None:
        self._predictor = Predictor()

    async def predictor(self) -> Predictor:
        return self._predictor

    def learn(self, lessons: list[Lesson]) -> None:
        self._predictor.learn(lessons)


@dataclass(eq=False)
class Engine:
    client: ModelClient
    learning: Learning
    settings: GenerationSettings
    turnstile: Turnstile
    cache: Cache  # for the refiner's replies
    rehearse: Callable[[Shell, str, Turn], Awaitable[None]]  # asks what a line would ask
    before_guessing: Callable[[], Awaitable[None]]  # waits until the state has stopped changing

    def __post_init__(self) -> None:
        self._trail = Trail()
        self._recent: deque[str] = deque(maxlen=3)
        self._lessons: list[Lesson] = []
        self._lessons_left = LESSONS if self.settings.learning else 0
        self._timer: asyncio.TimerHandle | None = None
        self._planner: asyncio.Task[None] | None = None
        self._closed = False
        self._guesses: dict[asyncio.Task[None], Turn] = {}
        self._candidates: deque[str] = deque()  # of this round, that have not been started

    def line_started(self) -> None:
        """Stop guessing. What the model has been asked goes on: this line may want to join it."""
        _cancel(task for task, turn in self._guesses.items() if not turn.questions)
        self._candidates.clear()
        if self._timer:
            self._timer.cancel()
        if self._planner:
            self._planner.cancel()

    def line_finished(self, shell: Shell, line: str, *, generated: bool) -> None:
        if program_name(line):
            lesson = self._trail.add(line, generated=generated)
            self._recent.append(line[:LINE_CHARS])
            if self._lessons_left:
                self._lessons_left -= 1
                self._lessons.append(lesson)
        self.line_started()
        if not (self._closed or (shell.exited and shell.interactive)):
            self._timer = asyncio.get_running_loop().call_later(PAUSE_S, self._plan, shell)

    async def settle(self) -> None:
        """Wait until every guess for the last line has been answered."""
        while self._timer and not self._timer.cancelled():
            await asyncio.sleep(self._timer.when() - asyncio.get_running_loop().time() + 0.001)
        while busy := [
            each for each in (self._planner, *self._guesses) if each and not each.done()
        ]:
            await asyncio.wait(busy)

    async def close(self) -> None:
        self._closed = True
        self.line_started()
        _cancel(self._guesses)
        await self.settle()
        if self._lessons and await self.client.roles.recent():
            self._teach()

    def _teach(self) -> None:
        lessons, self._lessons = self._lessons, []
        if lessons:
            self.learning.learn(lessons)

    def _plan(self, shell: Shell) -> None:
        self._timer = None
        self._planner = asyncio.create_task(_quietly(lambda: self._guess_next(shell)))

    async def _guess_next(self, shell: Shell) -> None:
        roles = await self.client.roles.recent()
        if not roles:
            self._lessons.clear()  # with no model, no line has shown that it needs one
            return
        self._teach()
        k = roles["generator"].traits.guesses
        if not (k and self.settings.speculation):
            return
        predictor = await self.learning.predictor()
        await self.before_guessing()
        self._trail.around = look_around(shell.process.files, self._trail.around)
        asyncio.get_running_loop().call_later(HANDOVER_S, _cancel, set(self._guesses))
        is_paper = self.settings.profile == "paper"  # which always guesses k lines
        is_early = not (is_paper or self._trail.has_needed_model)
        chances = (predictor.first_lines if is_early else predictor.next_lines)(self._trail)
        chances.pop(COMPUTED, None)
        if is_early and sum(chances.values()) < WORTH_STARTING:
            return
        least = 0 if is_paper else WORTHWHILE
        lines = [line for line in best(chances, k * CANDIDATES_PER_GUESS) if chances[line] >= least]
        self._candidates = candidates = deque(lines)
        names = self._names_to_refine(predictor, chances) if "refiner" in roles else []
        known = min(len(lines), k - 1 if names and k > 1 else k)
        self._start(shell, candidates, known)
        if known < k and names:
            refined = await self._refine(shell, names, roles["refiner"])
            new = [line for line in refined if line in candidates or line not in lines]
            ranked = dict.fromkeys([*new[:k], *candidates])
            candidates.clear()
            candidates += ranked
            self._start(shell, candidates, k - known)

    def _names_to_refine(self, predictor: Predictor, known: dict[str, float]) -> list[str]:
        if not (self.settings.refiner and self._trail.has_needed_model):
            return []
        chances = predictor.next_names(self._trail)
        likely = best(chances, LIKELY_NAMES)
        names = [name for name in likely if predictor.may_need_model(name, self._trail)]
        explained = sum(chance for line, chance in known.items() if program_name(line) in names)
        unexplained = sum(chances[name] for name in names) - explained
        return names if unexplained >= WORTH_REFINING else []

    async def _refine(self, shell: Shell, names: list[str], model: Serving) -> list[str]:
        """The refiner sees no line that the model has not already seen, and so no prose."""
        lines = [step.line for step in self._trail.steps if step.line][-REFINER_LINES:]
        words = [word for line in self._recent for word in line.split()[1:]]
        request = refinement(names, lines, paths_in(shell.process.files, words), model)
        key = request.digest(model.identity)
        if saved := await self.cache.get(key):
            return [*filter(None, saved.decode().split("\n"))]
        ticket = self.client.ticket(Priority.GUESS)
        try:
            reply = await self.client.call(request, ticket, model, shell.process.emit)
        except ModelError:
            return []
        refined = refined_lines(reply, names)
        self.cache.put(key, "\n".join([*refined, ""]).encode() or b"\n")
        return refined

    def _start(self, shell: Shell, candidates: deque[str], count: int) -> None:
        if lines := [candidates.popleft() for _ in range(min(count, len(candidates)))]:
            shell.process.emit(Speculated(lines))
        for line in lines:
            turn = Turn(self.turnstile)
            rehearse = functools.partial(self._rehearse, shell, line, turn, candidates)
            task = asyncio.create_task(_quietly(rehearse))
            self._guesses[task] = turn
            task.add_done_callback(self._guesses.pop)

    async def _rehearse(self, shell: Shell, line: str, turn: Turn, others: deque[str]) -> None:
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(QUEUE_S):
                    await turn.take()
                async with asyncio.timeout(GUESS_S):
                    await self.rehearse(shell, line, turn)
                if not turn.new_answers:
                    self._start(shell, others, 1)
        finally:
            turn.give_up()


def _cancel(tasks: Iterable[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()


async def _quietly(work: Callable[[], Awaitable[None]]) -> None:
    """A fault in a guess is the operator's business, never the visitor's."""
    try:
        await work()
    except Exception:
        _log.exception("A guess failed")

"""From a question to a checked answer: the caches, the model and the guard, in that order.

An answer's key is a digest of the whole request, the model and the guard, so a hit is never stale.
Only the clock is left out. An answer that shows a time or something random is therefore not
cached: if a guess made it, it is held for a short while, and served once.
A guess and the real command may ask the same question at once. They then share one flight, which
is promoted when a visitor joins it, and cancelled when its last waiter leaves.
"""

import asyncio
import functools
import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from cachetools import TTLCache

from shellgames.backends.contract import (
    ModelError,
    Priority,
    Reply,
    Request,
    Serving,
    Ticket,
)
from shellgames.backends.question import Question
from shellgames.events import CacheLookup, GuardVerdict
from shellgames.generation.answer import Answer
from shellgames.generation.cache import Cache
from shellgames.generation.client import Emit, ModelClient, elapsed_ms
from shellgames.generation.demonstrations import Example
from shellgames.generation.prompts import Prompt, build_prompt
from shellgames.generation.roles import Roles
from shellgames.guard.classifier import classification
from shellgames.guard.guard import Guard, Verdict, classified

Origin: TypeAlias = Literal["hit", "joined", "farm", "miss"]

FRESH_S = 30
FRESH_ANSWERS = 32
# A guess may fail in these ways where a command would not.
_GUESS_FAILURES = ("budget", "overload", "cancelled")


class Blocked(Exception):
    """The guard does not let this answer be shown."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict)
        self.verdict = verdict


@dataclass(eq=False)
class _Flight:
    """An answer that is being made. It is dropped once nobody waits for it."""

    ticket: Ticket
    emit: Emit
    task: "asyncio.Task[Answer]" = field(init=False)
    waiters: int = 0
    origin: Origin = "miss"
    cacheable: bool = True
    unclaimed: bool = False  # a guess began it


@dataclass(eq=False)
class AnswerPipeline:
    """One session's, shared with its guesses. Only an answer that the guard passed is cached."""

    client: ModelClient
    guard: Guard
    examples: Sequence[Example]
    cache: Cache
    farm_cache: Cache | None
    priority: Priority = Priority.COMMAND  # of what is not a guess

    def __post_init__(self) -> None:
        self._flights: dict[str, _Flight] = {}
        self._fresh: TTLCache[str, Answer] = TTLCache(FRESH_ANSWERS, FRESH_S)

    async def answer(
        self, question: Question, roles: Roles, emit: Emit, *, may_ask: bool = True
    ) -> Answer:
        """Answer a visitor, or raise `Blocked` or `ModelError`."""
        started = time.perf_counter()
        origin: Origin | None = None
        command = question.command
        try:
            prompt, key = self._prepare(question, roles)
            if saved := await self.cache.get(key):
                origin = "hit"
                return Answer.model_validate_json(saved)
            if (fresh := self._fresh.pop(key, None)) is not None:
                origin = "hit"
                return fresh
            if not may_ask:
                raise ModelError("overload")
            if flight := self._flights.get(key):
                origin = "joined"
                if flight.ticket.priority > self.priority == Priority.COMMAND:
                    self.client.models.promote(flight.ticket)
                try:
                    answer = await self._wait(key, flight)
                    if not answer.varies or self._fresh.pop(key, None) is not None:
                        return answer
                except ModelError as error:
                    if error.cause not in _GUESS_FAILURES:
                        raise
            flight = self._launch(key, prompt, roles, self.client.ticket(self.priority), emit)
            try:
                return await self._wait(key, flight)
            finally:
                origin = flight.origin
        except Blocked as blocked:
            emit(GuardVerdict(command[:4096], *blocked.verdict))
            raise
        finally:
            if origin:
                emit(CacheLookup(command[:4096], origin, elapsed_ms(started)))

    async def guess(self, question: Question, roles: Roles, emit: Emit) -> tuple[Answer, bool]:
        """The same at low priority, before anybody asks. Also say whether a cache had it."""
        prompt, key = self._prepare(question, roles)
        if saved := await self.cache.get(key):
            return Answer.model_validate_json(saved), True
        if fresh := self._fresh.get(key):
            return fresh, True
        if not (flight := self._flights.get(key)):
            flight = self._launch(key, prompt, roles, self.client.ticket(Priority.GUESS), emit)
            flight.unclaimed = True
        return await self._wait(key, flight), flight.origin == "farm"

    def _prepare(self, question: Question, roles: Roles) -> tuple[Prompt, str]:
        generator = roles["generator"]
        judge = roles["guard"] if self.guard.mode == "full" else generator
        context_tokens = min(generator.traits.context_tokens, judge.traits.context_tokens)
        prompt = build_prompt(question, self.examples, generator.traits, context_tokens)
        if (verdict := self.guard.check_input(prompt.question)).blocks:
            raise Blocked(verdict)
        asked = prompt.timeless.digest(generator.identity)
        parts = (asked, self.guard.mode, _judge(judge.identity))
        return prompt, hashlib.sha256(" ".join(parts).encode()).hexdigest()

    def _launch(
        self, key: str, prompt: Prompt, roles: Roles, ticket: Ticket, emit: Emit
    ) -> _Flight:
        flight = self._flights[key] = _Flight(ticket, emit)
        flight.task = asyncio.create_task(self._make(key, prompt, roles, flight))
        return flight

    async def _wait(self, key: str, flight: _Flight) -> Answer:
        flight.waiters += 1
        try:
            return await asyncio.shield(flight.task)
        finally:
            flight.waiters -= 1
            if flight.task.done() or not flight.waiters:
                flight.task.cancel()
                if self._flights.get(key) is flight:
                    del self._flights[key]

    async def _make(self, key: str, prompt: Prompt, roles: Roles, flight: _Flight) -> Answer:
        if self.farm_cache and (saved := await self.farm_cache.get(key)):
            flight.origin = "farm"
            self.cache.put(key, saved)
            return Answer.model_validate_json(saved)

        answer = prompt.answer(await self._call(prompt.request, roles["generator"], flight))
        verdict = self.guard.check_output(prompt.question, answer.text())
        if isinstance(verdict, Request):
            verdict = classified(await self._call(verdict, roles["guard"], flight))
        if verdict.blocks:
            raise Blocked(verdict)
        if flight.ticket.priority != Priority.GUESS and self.guard.mode != "off":
            flight.emit(GuardVerdict(prompt.question.command, *verdict))
        if answer.varies:
            if flight.unclaimed:
                self._fresh[key] = answer
        elif flight.cacheable:
            saved = answer.model_dump_json(exclude_defaults=True).encode()
            for cache in filter(None, (self.cache, self.farm_cache)):
                cache.put(key, saved)
        return answer

    async def _call(self, request: Request, model: Serving, flight: _Flight) -> Reply:
        reply = await self.client.call(request, flight.ticket, model, flight.emit)
        flight.cacheable &= reply.model == model.identity  # or else the fallback model answered
        return reply


@functools.lru_cache(maxsize=16)
def _judge(identity: str) -> str:
    """Return a digest of the classifier: its model, and its prompt."""
    return classification("", {}, "").digest(identity)

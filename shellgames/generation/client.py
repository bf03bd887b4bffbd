"""One session's calls to the models: the only place where it makes one, and logs it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from shellgames.backends.contract import (
    ModelError,
    Models,
    Priority,
    Reply,
    Request,
    Serving,
    Ticket,
)
from shellgames.events import Event, ModelCalled
from shellgames.generation.roles import RoleWatch
from shellgames.session.visit import Visit

Emit: TypeAlias = Callable[[Event], None]


@dataclass(frozen=True, eq=False)
class ModelClient:
    models: Models
    roles: RoleWatch
    visit: Visit

    def ticket(self, priority: Priority) -> Ticket:
        """It names the view, so that the budget outlasts an unloading."""
        return Ticket(f"{self.visit.host} {self.visit.source}", self.visit.source, priority)

    async def call(self, request: Request, ticket: Ticket, model: Serving, emit: Emit) -> Reply:
        """Ask a model, and log the call however it ends."""
        started = time.perf_counter()
        name, outcome, tokens = model.identity, "cancelled", (0, 0)
        try:
            reply = await self.models.submit(request, ticket)
            name, outcome = reply.model, "ok"
            tokens = reply.prompt_tokens, reply.completion_tokens
            return reply
        except ModelError as error:
            outcome = error.cause
            raise
        finally:
            guessed = ticket.priority == Priority.GUESS
            emit(ModelCalled(request.role, name, outcome, elapsed_ms(started), *tokens, guessed))


def elapsed_ms(started: float) -> float:
    return round((time.perf_counter() - started) * 1000, 2)

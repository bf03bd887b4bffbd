"""What a farm gives up when its processors cannot keep up: guesses, then model calls, then logins.

The measure is lag: how long work that is ready waits for its turn in an event loop.
"""

import asyncio
import dataclasses
import time
from collections import deque
from collections.abc import Mapping

from shellgames.backends.contract import (
    ModelError,
    Models,
    Priority,
    Reply,
    Request,
    Serving,
    Ticket,
)
from shellgames.backends.settings import Role

NO_GUESSES_S = 0.1
NO_MODEL_CALLS_S = 0.5
NO_LOGINS_S = 3.0
TICK_S = 0.25
SAMPLES = 3


class Lag:
    """The least of the last few delays, since one stall is no overload."""

    def __init__(self) -> None:
        self._delays = deque([0.0], maxlen=SAMPLES)

    @property
    def seconds(self) -> float:
        return min(self._delays)

    def note(self, due: float) -> None:
        """Something has just happened that was due at this monotonic time."""
        self._delays.append(time.monotonic() - due)


class SheddingModels:
    """`Models` that do less while the event loop in which they were made is lagging."""

    def __init__(self, models: Models) -> None:
        self.lag = Lag()
        self._models = models
        self._tick(time.monotonic())

    async def serving(self) -> Mapping[Role, Serving]:
        roles = await self._models.serving()
        if self.lag.seconds < NO_GUESSES_S:
            return roles
        # Then no guess is even rehearsed, which is where its cost to this process lies.
        return {
            role: dataclasses.replace(model, traits=model.traits.model_copy(update={"guesses": 0}))
            for role, model in roles.items()
        }

    async def submit(self, request: Request, ticket: Ticket) -> Reply:
        bearable = NO_GUESSES_S if ticket.priority == Priority.GUESS else NO_MODEL_CALLS_S
        if self.lag.seconds >= bearable:
            raise ModelError("overload", "the session's actor is short of processor time")
        return await self._models.submit(request, ticket)

    def promote(self, ticket: Ticket) -> None:
        self._models.promote(ticket)

    def cancel(self, ticket: Ticket) -> None:
        self._models.cancel(ticket)

    def _tick(self, due: float) -> None:
        self.lag.note(due)
        asyncio.get_running_loop().call_later(TICK_S, self._tick, time.monotonic() + TICK_S)

"""The Generator actor, which holds one replica of a model, and the backend that stands for it."""

import asyncio
import contextlib
import functools
from collections.abc import Mapping
from typing import Any

import ray
from ray.exceptions import RayError

from actors.generator_resources import free_reservation
from actors.placement import ON_A_WORKING_NODE
from shellgames.backends.contract import (
    Backend,
    ModelError,
    Priority,
    Progress,
    Reply,
    Report,
    Request,
)
from shellgames.backends.factory import create_backend
from shellgames.backends.settings import ModelSettings
from shellgames.errors import OperatorError

MAX_CALLS = 10_000  # the dispatcher does the limiting; Ray's own queue would ignore priorities
PROGRESS_SECONDS = 0.5
CLOSE_SECONDS = 5.0


class Generator:
    """Errors are returned: Ray would wrap a raised one, and write it to its own logs."""

    def __init__(self) -> None:
        self._backend: Backend | None = None
        self._progress: Progress | None = None

    async def start(
        self, spec: str, settings: ModelSettings, environment: Mapping[str, str]
    ) -> str | OperatorError:
        """The key comes in a call, since Ray stores an actor's arguments and environment."""
        try:
            self._backend = create_backend(spec, settings, environment)
            return await self._backend.start(functools.partial(setattr, self, "_progress"))
        except OperatorError as error:
            return error

    async def progress(self) -> Progress | None:
        return self._progress

    async def complete(self, request: Request, priority: Priority) -> Reply | ModelError:
        assert self._backend
        try:
            return await self._backend.complete(request, priority)
        except ModelError as error:
            return error

    async def healthy(self) -> bool:
        return self._backend is not None and await self._backend.healthy()

    async def close(self) -> None:
        if self._backend:
            await self._backend.close()


_GeneratorActor: Any = ray.remote(Generator)


class RemoteBackend:
    def __init__(self, spec: str, settings: ModelSettings, environment: Mapping[str, str]) -> None:
        self._spec = spec
        self._settings = settings
        self._environment = dict(environment)
        self._actor: Any = None

    async def start(self, report: Report) -> str:
        reserved = await free_reservation(self._spec, self._settings)
        self._actor = _GeneratorActor.options(
            **ON_A_WORKING_NODE | {f"num_{unit.lower()}s": n for unit, n in reserved.items()},
            max_concurrency=MAX_CALLS,
            scheduling_strategy="SPREAD",
        ).remote()
        started = asyncio.ensure_future(
            self._actor.start.remote(self._spec, self._settings, self._environment)
        )
        try:
            while not started.done():
                await asyncio.wait([started], timeout=PROGRESS_SECONDS)
                if progress := await self._actor.progress.remote():
                    report(progress)
            outcome: str | OperatorError = started.result()
        except RayError as error:
            raise OperatorError(
                f"the process that loads {self._spec} failed ({last_line(error)}); "
                "check that the machine has the memory for it"
            ) from None
        finally:
            started.cancel()
        if isinstance(outcome, OperatorError):
            raise outcome
        return outcome

    async def complete(self, request: Request, priority: Priority) -> Reply:
        return await reply_of(self._actor.complete.remote(request, priority))

    async def healthy(self) -> bool:
        try:
            return bool(await self._actor.healthy.remote())
        except RayError:
            return False

    async def close(self) -> None:
        if self._actor is None:
            return
        try:
            with contextlib.suppress(RayError, TimeoutError):
                await asyncio.wait_for(self._actor.close.remote(), CLOSE_SECONDS)
        finally:
            ray.kill(self._actor)


async def reply_of(call: Any) -> Reply:
    """Await an actor's reply, and pass a cancellation on to the actor."""
    try:
        outcome: Reply | ModelError = await call
    except asyncio.CancelledError:
        ray.cancel(call, recursive=False)
        raise
    except RayError as error:
        raise ModelError("unreachable", f"an actor failed: {last_line(error)}") from None
    if isinstance(outcome, ModelError):
        raise outcome
    return outcome


def last_line(error: RayError) -> str:
    return str(error).strip().rpartition("\n")[2]

"""A gateway's hold on the pool of Generator actors: it starts, follows, swaps and ends it."""

import asyncio
import contextlib
import logging
import time
import uuid
from pathlib import Path
from typing import Any

import ray
from pydantic import ValidationError
from ray.exceptions import RayError

from actors.generator import last_line
from actors.generator_dispatch import (
    ABSENT_SECONDS,
    POOL_NAME,
    News,
    PoolClient,
    create_dispatch,
    find_dispatch,
)
from actors.generator_resources import reservation
from actors.lookup import in_background
from shellgames.backends.budgets import Spending
from shellgames.backends.environment import model_variables
from shellgames.backends.factory import check_models
from shellgames.backends.progress import ProgressBar
from shellgames.backends.settings import NO_MODEL, ModelSettings
from shellgames.backends.stats import PoolStats, ProbeResult
from shellgames.errors import OperatorError

log = logging.getLogger(__name__)

FOLLOW_SECONDS = 0.5
SAVE_SECONDS = 10.0
LEAVE_SECONDS = 8.0
SPENDING_FILE = "model-spending.json"


class GeneratorPool:
    """Pools of one name in one Ray namespace are the same pool, which ends with its last holder.

    A `detached` pool, as on an external cluster, outlives the gateway that made it. The day's
    spending is kept in `state_dir`. With the model `none`, no process is started.
    """

    def __init__(
        self,
        settings: ModelSettings,
        *,
        detached: bool = False,
        state_dir: Path | None = None,
        name: str = POOL_NAME,
    ) -> None:
        self.models = PoolClient(name)
        self._settings = settings
        self._detached = detached
        self._name = name
        self._spending_file = state_dir / SPENDING_FILE if state_dir else None
        self._spending: Spending | None = None
        self._environment = model_variables(settings)
        self._gateway = uuid.uuid4().hex
        self._actor: Any = None
        self._follower: asyncio.Task[None] | None = None
        self._bar = ProgressBar()

    async def start(self) -> None:
        """Return once `openai:` models serve, which is quick. Others load in the background."""
        self._check(self._settings)
        self._spending = self._load_spending()
        if self._settings.specs():
            actor = await self._join()
            await self._outcome(actor.ready.remote("openai"))
        self._follower = asyncio.create_task(self._follow())

    async def ready(self) -> None:
        """Wait until every model is loaded, or raise `OperatorError`."""
        if self._actor:
            await self._outcome(self._actor.ready.remote(""))

    async def swap(self, spec: str) -> str:
        """Return the spec once it serves. After an `OperatorError`, the old model still does."""
        settings = self._settings.with_spec(spec)
        if settings.spec == NO_MODEL and not (self._actor or find_dispatch(self._name)):
            return NO_MODEL
        if not (actor := self._actor):
            self._check(settings)
            actor = await self._join()
            await asyncio.sleep(ABSENT_SECONDS)  # until every session has looked for it again
        await self._outcome(actor.swap.remote(settings.spec))
        self._settings = settings
        return settings.spec

    async def probe(self) -> list[ProbeResult]:
        return list(await self._outcome(self._actor.probe.remote())) if self._actor else []

    async def stats(self) -> PoolStats:
        with contextlib.suppress(RayError):
            if self._actor:
                stats: PoolStats = await self._actor.stats.remote()
                return stats
        return PoolStats()

    async def close(self) -> None:
        if self._follower:
            self._follower.cancel()
            await asyncio.wait([self._follower])
        if actor := self._actor:
            with contextlib.suppress(RayError, TimeoutError):
                async with asyncio.timeout(LEAVE_SECONDS):
                    await self._catch_up(save=True)
                    if await actor.leave.remote(self._gateway):
                        ray.kill(actor)
        self._actor = None
        self._bar.close()

    def _check(self, settings: ModelSettings) -> None:
        for spec in settings.specs():
            reservation(spec, settings)
        check_models(settings, self._environment, runs_here=not self._detached)

    async def _join(self) -> Any:
        actor = await asyncio.wrap_future(
            in_background(lambda: create_dispatch(self._name, self._detached))
        )
        in_force = await self._outcome(
            actor.join.remote(self._gateway, self._settings, self._environment, self._spending)
        )
        if in_force != self._settings and self._settings.specs():
            log.warning(
                "Sharing the farm's running pool, with its model (%s) and its [model] settings",
                in_force.spec,
            )
        self._actor, self._settings = actor, in_force
        return actor

    async def _outcome(self, call: Any) -> Any:
        try:
            outcome = await call
        except RayError as error:
            raise OperatorError(f"the model pool failed ({last_line(error)}); try again") from None
        if isinstance(outcome, OperatorError):
            raise outcome
        return outcome

    async def _follow(self) -> None:
        """Pass on the pool's log and progress, and build the pool again if it is lost."""
        next_save = 0.0
        while True:
            try:
                if self._actor:
                    if save := time.monotonic() >= next_save:
                        next_save = time.monotonic() + SAVE_SECONDS
                    await self._catch_up(save)
                elif self._settings.specs() or (self._detached and await self.models.exists()):
                    await self._join()
            except (RayError, OperatorError):
                log.warning("The model pool was lost, and is started again")
                self._actor = None
            await asyncio.sleep(FOLLOW_SECONDS)

    async def _catch_up(self, save: bool) -> None:
        news: News = await self._actor.news.remote(self._gateway)
        self._settings = self._settings.with_spec(news.spec)
        if news.progress:
            self._bar.show(news.progress)
        for level, line in news.lines:
            log.log(level, "%s", line)
        if save:
            spending: Spending = await self._actor.spending.remote()
            if spending != self._spending:
                self._spending = spending
                self._save_spending(spending)

    def _load_spending(self) -> Spending | None:
        if not self._spending_file or not self._spending_file.exists():
            return None
        try:
            return Spending.model_validate_json(self._spending_file.read_bytes())
        except (OSError, ValidationError):
            log.warning("%s is unreadable, so today's budgets start afresh", self._spending_file)
            return None

    def _save_spending(self, spending: Spending) -> None:
        if not self._spending_file:
            return
        draft = self._spending_file.with_suffix(".partial")
        try:
            draft.write_text(spending.model_dump_json())
            draft.replace(self._spending_file)
        except OSError as error:
            log.warning("Today's spending was not saved: %s", error)

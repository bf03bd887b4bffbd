"""Everything between a gateway's sessions and the models, as one object for `serve`."""

import asyncio
import contextlib
import itertools
import logging
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import ray
from ray.exceptions import RayError

from actors.generator_pool import GeneratorPool
from actors.lookup import in_background
from actors.overload import SheddingModels
from actors.speculation import ACTOR_NAME, Mark, create_speculation
from actors.speculation_client import BATCH_S, ObjectCache, SharedLink
from shellgames.backends.contract import Models
from shellgames.backends.settings import NO_MODEL, ModelSettings
from shellgames.generation.demonstrations import Example
from shellgames.generation.settings import GenerationSettings
from shellgames.model_route.factory import RouteFactory, load_examples
from shellgames.model_route.route import SessionRoute
from shellgames.session.visit import Visit
from shellgames.speculation.predictor import Predictor

PREDICTOR_FILE = "predictor.json"
WATCH_S = 1.0
SAVE_EVERY = 30  # watches
LAST_SAVE_S = 3.0
LAST_JOIN_S = 15.0

_log = logging.getLogger(__name__)


@dataclass
class MakeRoute:
    """A `MakeModelRoute` that pickles. Each process that calls it makes its own links."""

    models: Models
    settings: GenerationSettings
    examples: tuple[Example, ...]  # read by the gateway, since other nodes lack its files
    actor_name: str

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return MakeRoute, (self.models, self.settings, self.examples, self.actor_name)

    def __call__(self, visit: Visit) -> SessionRoute:
        return self._routes(visit)

    @cached_property
    def _routes(self) -> RouteFactory:
        link = SharedLink(self.actor_name)
        return RouteFactory(
            SheddingModels(self.models),
            self.settings,
            learning=link,
            farm_cache=link,
            make_cache=ObjectCache,
            examples=self.examples,
        )


class ModelPath:
    """Made by `start`. While no model is set, it runs no process."""

    def __init__(self, pool: GeneratorPool, make_route: MakeRoute, data_dir: Path) -> None:
        self.pool = pool
        self.make_route = make_route
        self._file = data_dir / PREDICTOR_FILE
        self._saved = _read_predictor(self._file)
        self._saved_mark: Mark | None = None
        self._actor: Any = None
        self._owns_actor = False
        self._watcher: asyncio.Task[None] | None = None
        self._joining: asyncio.Task[None] | None = None

    @classmethod
    async def start(
        cls,
        model: ModelSettings,
        generation: GenerationSettings,
        data_dir: Path,
        *,
        detached: bool = False,
    ) -> Self:
        """May raise `OperatorError`. `detached` is for a cluster that outlives this gateway."""
        if model.guard == NO_MODEL and generation.guard == "full":
            generation = generation.model_copy(update={"guard": "structural"})
        pool = GeneratorPool(model, detached=detached, state_dir=data_dir)
        make_route = MakeRoute(pool.models, generation, load_examples(generation), ACTOR_NAME)
        path = cls(pool, make_route, data_dir)
        try:
            joining = [path._join()] if model.specs() else []
            await asyncio.gather(pool.start(), *joining)
        except BaseException:
            await pool.close()
            raise
        path._watcher = asyncio.create_task(path._watch())
        return path

    async def close(self) -> None:
        """Call this after the sessions have closed, so that their last lines are learnt."""
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])
        if self._joining:  # or an actor that is being made would outlive us
            with contextlib.suppress(RayError, TimeoutError):
                await asyncio.wait_for(self._joining, LAST_JOIN_S)
        await asyncio.gather(self._save_last(), self.pool.close())
        if self._actor and self._owns_actor:
            ray.kill(self._actor)

    async def _join(self) -> None:
        name = self.make_route.actor_name
        actor = await asyncio.wrap_future(in_background(lambda: create_speculation(name)))
        self._owns_actor = await actor.restore.remote(self._saved)
        self._actor = actor

    async def _watch(self) -> None:
        """Make the shared actor once a model serves, again if it is lost, and save it."""
        for tick in itertools.count(1):
            await asyncio.sleep(WATCH_S)
            try:
                if self._actor:
                    mark = await self._actor.mark.remote()
                    if mark != self._saved_mark and tick % SAVE_EVERY == 0:
                        await self._save(mark)
                elif await self.pool.models.serving():
                    self._joining = asyncio.create_task(self._join())
                    await asyncio.shield(self._joining)
            except RayError:
                _log.warning("The shared cache and predictor were lost, and are started again")
                self._actor = None

    async def _save_last(self) -> None:
        if self._actor:
            await asyncio.sleep(BATCH_S)  # for the replicas' last batches
            with contextlib.suppress(RayError, TimeoutError):
                await asyncio.wait_for(self._save(None), LAST_SAVE_S)

    async def _save(self, mark: Mark | None) -> None:
        if not self.make_route.settings.learning:
            return
        self._saved = saved = await self._actor.dump.remote()
        try:
            await asyncio.to_thread(_write_privately, self._file, saved)
            self._saved_mark = mark
        except OSError as error:
            _log.warning("What the predictor has learnt was not saved: %s", error)


def _read_predictor(path: Path) -> bytes | None:
    try:
        Predictor(saved := path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValueError):
        _log.warning("%s is damaged or from a newer version, so the predictor starts afresh", path)
        return None
    return saved


def _write_privately(path: Path, content: bytes) -> None:
    """Visitors' lines can hold passwords."""
    draft = path.with_suffix(".partial")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(content)
    draft.replace(path)

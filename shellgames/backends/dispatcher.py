"""Gives each role its model, and moves a running farm from one model to another."""

import asyncio
import logging
import os
import re
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Self

from cachetools import LRUCache

from shellgames.backends import retries
from shellgames.backends.budgets import Ledger, Spending
from shellgames.backends.contract import (
    Backend,
    Message,
    ModelError,
    Probes,
    Reply,
    Report,
    Request,
    Serving,
    Ticket,
)
from shellgames.backends.factory import create_backend
from shellgames.backends.progress import ProgressBar
from shellgames.backends.scheduler import Scheduler
from shellgames.backends.settings import ModelSettings, Role, kind_of
from shellgames.backends.stats import PoolStats, ProbeResult
from shellgames.backends.tally import Tally
from shellgames.backends.work import Work
from shellgames.errors import OperatorError

log = logging.getLogger(__name__)

REMEMBERED_TICKETS = 20_000
DRAIN_CHECK_SECONDS = 0.1
CONTROL_TOKEN = re.compile(r"<\|(?=\w{1,40}\|>)")  # such as <|im_end|>, which would end a turn


class Dispatcher:
    """`Models` in one process. `async with` returns once every model is loaded.

    `launch` makes a replica: by default a backend in this process. `probes` gives the requests
    with which a model is tried out, and with which one that we run ourselves is warmed up.
    """

    def __init__(
        self,
        settings: ModelSettings,
        environment: Mapping[str, str] = os.environ,
        *,
        launch: Callable[[str, ModelSettings, Mapping[str, str]], Backend] = create_backend,
        probes: Probes = lambda spec, settings: (),
        report: Report | None = None,
        spending: Spending | None = None,
    ) -> None:
        self.settings = settings
        self.environment = environment
        self.ledger = Ledger(settings.budgets, spending)
        self._launch = launch
        self._probes = probes
        self._report = report or ProgressBar().show
        self._models: dict[str, Scheduler] = {}  # those that are loaded, by spec
        self._loading: dict[str, asyncio.Task[OperatorError | None]] = {}
        self._draining: set[asyncio.Task[None]] = set()
        self._users: Counter[Scheduler] = Counter()  # requests that may yet turn to each model
        self._work: LRUCache[str, Work] = LRUCache(REMEMBERED_TICKETS)
        self._tally = Tally()
        self._swapping = False

    async def __aenter__(self) -> Self:
        self.start()
        try:
            await self.ready()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def start(self) -> None:
        """Load the missing models in the background. Each serves as soon as it can."""
        for spec in self.settings.specs():
            is_loading = spec in self._loading and not self._loading[spec].done()
            if spec not in self._models and not is_loading:
                self._loading[spec] = asyncio.create_task(self._load_or_log(spec))

    async def ready(self, kind: str = "") -> None:
        """Wait until the models, or those of one kind, are loaded, or raise `OperatorError`."""
        for spec, task in list(self._loading.items()):
            if kind in ("", kind_of(spec)):
                await asyncio.wait([task])
                if not task.cancelled() and (error := task.result()):
                    raise error

    async def close(self) -> None:
        tasks = [*self._loading.values(), *self._draining]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        while self._models:
            await self._models.popitem()[1].close()

    async def serving(self) -> Mapping[Role, Serving]:
        fallback = self._models.get(self.settings.fallback or "")
        serving = {}
        for role, model in self._roles().items():
            traits = model.traits
            if fallback and fallback.traits.context_tokens < traits.context_tokens:
                traits = traits.model_copy(
                    update={"context_tokens": fallback.traits.context_tokens}
                )
            serving[role] = Serving(model.spec, model.identity, traits)
        return serving

    async def submit(self, request: Request, ticket: Ticket) -> Reply:
        model = None if request.role == "probe" else self._roles().get(request.role)
        if model is None:
            raise ModelError("no_model")
        fallback = self._models.get(self.settings.fallback or "")
        fallback = None if fallback is model else fallback
        used = Counter(filter(None, (model, fallback)))
        self._users += used
        try:
            work = self._work_for(ticket)
            return await retries.answer(_tokenizable(request), work, model, fallback, self._tally)
        finally:
            self._users -= used

    def promote(self, ticket: Ticket) -> None:
        self._work_for(ticket).promote()
        for model in self._users:
            model.dispatch()

    def cancel(self, ticket: Ticket) -> None:
        self._work_for(ticket).cancel()

    async def swap(self, spec: str) -> None:
        """Load, probe, switch, drain. After an `OperatorError`, the old model still serves."""
        if self._swapping:
            raise OperatorError("another change of model is under way; try again when it is done")
        settings = self.settings.with_spec(spec)
        added: dict[str, Scheduler] = {}
        self._swapping = True
        try:
            for needed in dict.fromkeys(settings.role_specs().values()):
                if needed in self._loading:
                    await asyncio.wait([self._loading[needed]])
                if needed not in self._models:
                    added[needed] = await self._load(needed, settings)
                if needed in added or needed == settings.spec:
                    model = added.get(needed) or self._models[needed]
                    await self._require_answers(model, settings)
        except BaseException:
            for model in added.values():
                await model.close()
            raise
        finally:
            self._swapping = False
        self._switch(settings, added)

    async def probe(self) -> list[ProbeResult]:
        """Ask each model what sessions will ask it."""
        results = []
        for spec in self.settings.specs():
            started, problem = time.monotonic(), None
            try:
                if spec not in self._models:
                    raise ModelError("no_model", "it is still loading, or failed to load")
                await self._probe(self._models[spec], self.settings)
            except ModelError as error:
                problem = str(error)
            results.append(ProbeResult(spec, time.monotonic() - started, problem))
        return results

    def stats(self) -> PoolStats:
        models = self._models.values()
        return PoolStats(
            spec=self.settings.spec,
            roles={role: model.spec for role, model in self._roles().items()},
            replicas=sum(len(model.replicas.ready) for model in models),
            restarts=sum(model.replicas.restarts for model in models),
            running=sum(len(model.running) for model in models),
            waiting=sum(len(model.queue.jobs) for model in models),
            outcomes=dict(self._tally.outcomes),
            tokens=dict(self._tally.tokens),
            tokens_today=self.ledger.spending.total,
        )

    def _roles(self) -> dict[Role, Scheduler]:
        specs = self.settings.role_specs()
        if "guard" in specs and specs["guard"] not in self._models:
            return {}  # no answer may go out unchecked while the guard loads
        return {role: self._models[spec] for role, spec in specs.items() if spec in self._models}

    def _work_for(self, ticket: Ticket) -> Work:
        return self._work.setdefault(ticket.id, Work(ticket))

    async def _load(self, spec: str, settings: ModelSettings) -> Scheduler:
        def launch() -> Backend:
            return self._launch(spec, self.settings, self.environment)

        warm_up = () if kind_of(spec) == "openai" else self._probes(spec, settings)
        model = Scheduler(spec, self.settings, self.ledger, launch, self._report, warm_up)
        await model.start()
        return model

    async def _load_or_log(self, spec: str) -> OperatorError | None:
        try:
            self._models[spec] = await self._load(spec, self.settings)
        except OperatorError as error:
            log.warning("Serving without the model %s: %s", spec, error)
            return error
        log.info("The model %s is ready", spec)
        return None

    async def _probe(self, model: Scheduler, settings: ModelSettings) -> None:
        for request in self._probes(model.spec, settings):
            work = Work(Ticket(session="", source="", budgeted=False))
            try:
                await retries.answer(replace(request, role="probe"), work, model, None, self._tally)
            except ModelError as error:
                raise ModelError(error.cause, f"{error.detail}, as the {request.role}") from None

    async def _require_answers(self, model: Scheduler, settings: ModelSettings) -> None:
        try:
            await self._probe(model, settings)
        except ModelError as error:
            raise OperatorError(
                f"{model.spec} failed its probe ({error}), so {self.settings.spec} stays; "
                "check the model's name and its server"
            ) from None

    def _switch(self, settings: ModelSettings, added: dict[str, Scheduler]) -> None:
        self.settings = settings
        self._models |= added
        for spec, loading in list(self._loading.items()):
            if loading.done() or spec not in settings.specs():
                self._loading.pop(spec).cancel()
        self.start()  # the fallback, which a change neither waits for nor depends on
        for spec in self._models.keys() - settings.specs():
            task = asyncio.create_task(self._drain(self._models.pop(spec)))
            self._draining.add(task)
            task.add_done_callback(self._draining.discard)
        log.info("The model is now %s", settings.spec)

    async def _drain(self, model: Scheduler) -> None:
        try:
            while self._users[model]:  # each ends by its deadline
                await asyncio.sleep(DRAIN_CHECK_SECONDS)
        finally:
            await model.close()


def _tokenizable(request: Request) -> Request:
    """Replace a visitor's undecodable bytes, and break up what would be read as a control token."""
    messages = []
    for message in request.messages:
        text = message.content.encode(errors="replace").decode()
        messages.append(Message(message.role, CONTROL_TOKEN.sub("< |", text)))
    return replace(request, messages=tuple(messages))

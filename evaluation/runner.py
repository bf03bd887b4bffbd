"""Fans a plan's cases out over Ray. The caller has made this process a Ray driver."""

import asyncio
import contextlib
import functools
import itertools
import logging
import sys
import uuid
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import ray
from ray.exceptions import RayError
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from actors import packs
from actors.generator import last_line
from actors.generator_dispatch import POOL_NAME, PoolClient
from actors.generator_pool import GeneratorPool
from evaluation.examiner import Equipment, Examiner
from evaluation.journal import Journal
from evaluation.metering import Purse
from evaluation.plan import Job, Plan
from evaluation.prediction import ROWS, score_row
from evaluation.results import PredictorRow
from evaluation.terminals import Answer, play
from evaluation.terminals.prompted import NoPrompt
from evaluation.terminals.ssh import SshTerminal, Target
from shellgames.backends.settings import NO_MODEL, Budgets, ModelSettings
from shellgames.errors import OperatorError
from shellgames.model_route.factory import load_examples
from shellgames.sandbox.choice import choose_driver, sandbox_routes

MAX_EXAMINERS = 16
EXACT_CASES_AT_ONCE = 2  # for each examiner: one runs while the other travels
NICENESS_ON_A_CLUSTER = 15
LOGGED_PROGRESS_S = 15
NO_BUDGETS = Budgets(session_tokens=0, source_tokens=0, daily_tokens=0)

Examine: TypeAlias = Callable[[Job], Awaitable[list[Answer] | None]]

_log = logging.getLogger(__name__)
_RemoteExaminer: Any = ray.remote(
    num_cpus=0, max_restarts=2, max_task_retries=2, scheduling_strategy="SPREAD"
)(Examiner)
_RemotePurse: Any = ray.remote(num_cpus=0)(Purse)
_remote_row: Any = ray.remote(score_row)


@dataclass
class Runner:
    plan: Plan
    journal: Journal
    max_tokens: int
    farm_namespace: str | None  # where a live farm may be, on a cluster that was joined
    predictor: dict[str, PredictorRow] | None = None

    @property
    def needs_ray(self) -> bool:
        """A target is typed into from this process, which alone knows its password."""
        return "predictor" in self.plan.tasks or any(job.system != "target" for job in self._left())

    def _left(self) -> list[Job]:
        return [job for job in self.plan.jobs if job.key not in self.journal.answers]

    async def run(self) -> None:
        """Do what the journal lacks, or raise `OperatorError`."""
        jobs = self._left()
        total = sum(len(job.case.steps) for job in self.plan.jobs)
        self._bar = tqdm(
            total=total,
            initial=total - sum(len(job.case.steps) for job in jobs),
            unit=" commands",
            mininterval=0.2 if sys.stderr.isatty() else LOGGED_PROGRESS_S,
            disable=not jobs,
        )
        try:
            with self._bar, logging_redirect_tqdm():
                if target := self.plan.target:
                    theirs = [job for job in jobs if job.system == "target"]
                    # One at a time, since its cases share a directory.
                    await self._work_off(theirs, lambda job: _ask(target, job), 1)
                if ours := [job for job in jobs if job.system != "target"]:
                    await self._examine(ours)
            if "predictor" in self.plan.tasks:
                await self._score_predictor()
        except RayError as error:
            raise OperatorError(f"Ray lost the work ({last_line(error)})") from None

    async def _examine(self, jobs: Sequence[Job]) -> None:
        plan, model = self.plan, self.plan.model
        cpus = min(MAX_EXAMINERS, max(1, int(ray.cluster_resources().get("CPU", 1))))
        at_once, traces_at_once = cpus * EXACT_CASES_AT_ONCE, cpus
        if model.spec != NO_MODEL:
            # More would queue for the model, where they run out of time and distort latency.
            traits = model.traits(model.spec)
            at_once = traits.concurrency * traits.replicas
            traces_at_once = max(1, at_once // 4)
        async with _models(model, self.farm_namespace) as models:
            roles = await models.serving()
            if model.spec != NO_MODEL and not roles:
                raise OperatorError(f"{model.spec} stopped serving as soon as it was loaded")
            equipment = Equipment(
                models,
                roles,
                plan.generation,
                load_examples(plan.generation),
                plan.limits,
                sandbox_routes(await choose_driver(plan.sandbox, exposed=False), plan.sandbox),
                plan.think_s,
                NICENESS_ON_A_CLUSTER if self.farm_namespace else 0,
                plan.rootfs.digest,
            )
            examiners = [_RemoteExaminer.remote(equipment) for _ in range(min(cpus, at_once))]
            purse = _RemotePurse.remote(self.max_tokens, self.journal.tokens) if roles else None
            spend = functools.partial(_spend, purse)
            turns = itertools.cycle(examiners)

            async def examine(job: Job) -> list[Answer] | None:
                answers: list[Answer] | None = await next(turns).examine.remote(*job, spend)
                return answers

            try:
                for examiner, pack in itertools.product(examiners, plan.rootfs.pack_files):
                    await packs.send(
                        functools.partial(_call, examiner), pack.stem, packs.from_cache
                    )
                timed = [job for job in jobs if job.case.task == "latency"]
                scored = [job for job in jobs if job.case.task != "latency"]
                await self._work_off(scored, examine, at_once)
                await self._work_off(timed, examine, traces_at_once)
            finally:
                for examiner in examiners:
                    ray.kill(examiner)
                if purse:
                    self.journal.note_tokens(await purse.spent.remote())

    async def _work_off(self, jobs: Sequence[Job], examine: Examine, at_once: int) -> None:
        waiting, exhausted = deque(jobs), False

        async def work() -> None:
            nonlocal exhausted
            while waiting and not exhausted:
                job = waiting.popleft()
                self._bar.set_description(f"{job.system}, {job.case.task}", refresh=False)
                if answers := await examine(job):
                    self.journal.add(job.key, answers)
                    self._bar.update(len(answers))
                else:
                    exhausted = True

        workers = [asyncio.create_task(work()) for _ in range(at_once)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
        if exhausted:
            raise OperatorError(
                f"the tokens are spent; to resume, raise --max-tokens above {self.max_tokens}"
            )

    async def _score_predictor(self) -> None:
        traces = ray.put(self.plan.traces)
        rows = await asyncio.gather(*(_remote_row.remote(row, traces) for row in ROWS))
        self.predictor = {name: row for name, row in zip(ROWS, rows, strict=True) if row}


async def _call(actor: Any, method: str, *arguments: object) -> Any:
    return await getattr(actor, method).remote(*arguments)


async def _spend(purse: Any, tokens: int) -> bool:
    return bool(await purse.spend.remote(tokens))


async def _ask(target: Target, job: Job) -> list[Answer]:
    try:
        return await play(job.case, SshTerminal(target))
    except NoPrompt as error:
        raise OperatorError(f"no shell at {target}: {error}") from None


@contextlib.asynccontextmanager
async def _models(settings: ModelSettings, farm_namespace: str | None) -> AsyncIterator[PoolClient]:
    """Use a live farm's pool, behind its visitors, if it has these models. Else start our own."""
    if farm_namespace and settings.specs():
        farm = PoolClient(POOL_NAME, farm_namespace, background=True)
        serving = {role: model.spec for role, model in (await farm.serving()).items()}
        if serving == settings.role_specs():
            _log.info("Sharing the farm's models, at low priority")
            yield farm
            return
    # No fallback: its answers would be scored as the model's.
    ours = settings.model_copy(update={"budgets": NO_BUDGETS, "fallback": None})
    pool = GeneratorPool(ours, name=f"evaluation-{uuid.uuid4().hex}")
    try:
        await pool.start()
        await pool.ready()
        yield pool.models
    finally:
        await pool.close()

"""Runs one model's requests on its least loaded replica, in order and within the budgets."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from shellgames.backends.budgets import Ledger, estimate_tokens
from shellgames.backends.contract import Backend, ModelError, Priority, Reply, Report, Request
from shellgames.backends.queueing import FairQueue, Job
from shellgames.backends.replicas import GROW_AFTER_SECONDS, Replica, Replicas
from shellgames.backends.settings import ModelSettings
from shellgames.backends.work import Work

log = logging.getLogger(__name__)

SMOOTHING = 0.2  # the weight of the latest request in the typical duration
UNBILLED = ("rate_limit", "unreachable", "refused", "quota")


class Scheduler:
    def __init__(
        self,
        spec: str,
        settings: ModelSettings,
        ledger: Ledger,
        launch: Callable[[], Backend],
        report: Report,
        warm_up: Sequence[Request] = (),
    ) -> None:
        self.spec = spec
        self.traits = settings.traits(spec)
        self.identity = ""  # known once it is loaded
        self.hung_until = 0.0  # on the monotonic clock
        self.queue = FairQueue(settings.max_waiting)
        self.running: dict[Job, Replica] = {}
        self.replicas = Replicas(spec, self.traits, launch, report, self.dispatch, warm_up)
        self._ledger = ledger
        self._typical_seconds = 0.0
        self._growth: asyncio.TimerHandle | None = None

    async def start(self) -> None:
        self.identity = await self.replicas.start()

    async def close(self) -> None:
        if self._growth:
            self._growth.cancel()
        for job in [*self.queue.jobs, *self.running]:
            job.fail(ModelError("no_model", f"{self.spec} was shut down"))
            self._withdraw(job)
        await self.replicas.close()

    async def attempt(self, request: Request, work: Work) -> Reply:
        """Wait for a turn, and ask the model once."""
        self._ledger.require(work.ticket, work.priority, estimate_tokens(request.text))
        job = Job(request, work)
        self.queue.add(job, self.running)
        try:
            self.dispatch()
            if job in self.queue.jobs:
                self._shed_if_hopeless(job)
            return await job.reply
        finally:
            self._withdraw(job)
            self.dispatch()

    def has_room(self) -> bool:
        return any(replica.load < self.traits.concurrency for replica in self.replicas.ready)

    def dispatch(self) -> None:
        """Start every job for which there is room, or for which a guess can make room."""
        for job, replica in list(self.running.items()):
            if replica not in self.replicas.ready:
                job.fail(ModelError("unreachable", "its replica was lost"))
                self._withdraw(job)
        while self.queue.jobs and self.replicas.ready:
            replica = min(self.replicas.ready, key=lambda replica: replica.load)
            if replica.load < self.traits.concurrency:
                self._begin(self.queue.pop(), replica)
            elif not self._preempt_a_guess():
                break
        if self.queue.jobs and not self._growth:
            self._growth = asyncio.get_running_loop().call_later(GROW_AFTER_SECONDS, self._grow)
        elif self._growth and not self.queue.jobs:
            self._growth.cancel()
            self._growth = None

    def _grow(self) -> None:
        self._growth = None
        self.replicas.grow()
        self.dispatch()

    def _preempt_a_guess(self) -> bool:
        guesses = [job for job in self.running if job.work.priority == Priority.GUESS]
        if not guesses or all(job.work.priority != Priority.COMMAND for job in self.queue.jobs):
            return False
        guesses[-1].fail(ModelError("overload", "a visitor's command took its place"))
        self._withdraw(guesses[-1])  # the newest, which loses least
        return True

    def _shed_if_hopeless(self, job: Job) -> None:
        """Refuse now what would only time out in the queue."""
        slots = self.traits.concurrency * max(self.traits.max_replicas, self.traits.replicas)
        wait_seconds = self.queue.ahead_of(job) / slots * self._typical_seconds
        seconds_left = max(0.0, job.work.seconds_left(self.traits.deadline_seconds))
        if self.replicas.seconds_until_ready() > seconds_left:
            job.fail(ModelError("no_model", "its replica is loading again"))
        elif wait_seconds > seconds_left:
            job.fail(ModelError("overload", "the queue is longer than the deadline"))

    def _begin(self, job: Job, replica: Replica) -> None:
        if not job.reply.done():  # its caller may have been cancelled, and not yet woken
            self.running[job] = replica
            replica.load += 1
            job.task = asyncio.create_task(self._run(job, replica))

    def _withdraw(self, job: Job) -> None:
        if job in self.queue.jobs:
            self.queue.jobs.remove(job)
        if replica := self.running.pop(job, None):
            replica.load -= 1
            replica.last_used = time.monotonic()
        if job.task:
            job.task.cancel()

    async def _run(self, job: Job, replica: Replica) -> None:
        started = time.monotonic()
        try:
            reply = await self._ask_and_charge(job, replica.backend)
        except ModelError as error:
            if error.cause == "unreachable":
                replica.suspect.set()
            job.fail(error)
        except Exception as error:
            log.exception("Internal fault while asking %s", self.spec)
            replica.suspect.set()
            job.fail(ModelError("unreachable", f"internal fault: {type(error).__name__}"))
        else:
            seconds = time.monotonic() - started
            self._typical_seconds += SMOOTHING * (seconds - self._typical_seconds)
            if not job.reply.done():
                job.reply.set_result(reply)

    async def _ask_and_charge(self, job: Job, backend: Backend) -> Reply:
        """Charge for the prompt beforehand, so that a burst cannot overrun a budget.

        A request that is abandoned stays charged, since a provider bills it too.
        """
        ticket, estimate = job.work.ticket, estimate_tokens(job.request.text)
        self._ledger.require(ticket, job.work.priority, estimate)
        self._ledger.charge(ticket, estimate)
        try:
            reply = await backend.complete(job.request, job.work.priority)
        except ModelError as error:
            if error.cause in UNBILLED or error.prompt_tokens:
                billed = error.prompt_tokens + error.completion_tokens
                self._ledger.charge(ticket, billed - estimate)
            raise
        if not reply.prompt_tokens:  # some servers report no usage
            reply = replace(
                reply, prompt_tokens=estimate, completion_tokens=estimate_tokens(reply.text)
            )
        self._ledger.charge(ticket, reply.prompt_tokens + reply.completion_tokens - estimate)
        return replace(reply, model=self.identity)

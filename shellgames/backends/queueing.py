"""Who goes next: the most urgent first, and among equals each session in turn."""

import asyncio
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field

from shellgames.backends.contract import ModelError, Priority, Reply, Request
from shellgames.backends.work import Work


@dataclass(eq=False)
class Job:
    """One attempt at a request."""

    request: Request
    work: Work
    reply: asyncio.Future[Reply] = field(default_factory=asyncio.Future)
    turn: int = 0
    arrival: int = field(default_factory=itertools.count().__next__)
    task: asyncio.Task[None] | None = None  # once it runs

    @property
    def rank(self) -> tuple[Priority, int, int]:
        return self.work.priority, self.turn, self.arrival

    def fail(self, error: ModelError) -> None:
        if not self.reply.done():
            self.reply.set_exception(error)


class FairQueue:
    """Start-time fair queueing. Ranks change with promotion, so a short list beats a heap."""

    def __init__(self, limit: int) -> None:
        self.jobs: list[Job] = []
        self._limit = limit
        self._turn = 0

    def add(self, job: Job, running: Iterable[Job]) -> None:
        """Queue a job behind its session's others. When full, shed whichever would go last."""
        session, priority = job.work.ticket.session, job.work.priority
        turns = [
            other.turn + 1
            for other in itertools.chain(self.jobs, running)
            if other.work.ticket.session == session and other.work.priority == priority
        ]
        job.turn = max([self._turn, *turns])
        self.jobs.append(job)
        if len(self.jobs) > self._limit:
            last = max(self.jobs, key=lambda job: job.rank)
            self.jobs.remove(last)
            last.fail(ModelError("overload", "the queue is full (model.max_waiting)"))

    def pop(self) -> Job:
        job = min(self.jobs, key=lambda job: job.rank)
        self.jobs.remove(job)
        self._turn = max(self._turn, job.turn)
        return job

    def ahead_of(self, job: Job) -> int:
        return sum(other.rank < job.rank for other in self.jobs)

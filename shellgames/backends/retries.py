"""Gets a usable reply despite faults: checks it, tries again, and turns to the fallback model."""

import asyncio
import logging
import time
from collections import Counter
from dataclasses import replace

from jsonschema import Draft202012Validator
from pydantic_core import from_json

from shellgames.backends.contract import ModelError, Priority, Reply, Request
from shellgames.backends.scheduler import Scheduler
from shellgames.backends.work import Work

log = logging.getLogger(__name__)

PAUSES_SECONDS = (0.2, 0.8)  # before the second attempt and the third
MAX_RETRY_AFTER_SECONDS = 4.0  # a server that wants a longer pause is given up on
RETRY_TEMPERATURE = 0.4  # greedy decoding would repeat a malformed reply
LOG_INTERVAL_SECONDS = 10.0  # for each model and cause
MALFORMED = ("bad_reply", "truncated")
TRANSIENT = ("rate_limit", "unreachable", *MALFORMED)


class Tally:
    """Counts outcomes, and tells the operator of failures without flooding the log."""

    def __init__(self) -> None:
        self.outcomes: Counter[tuple[str, str]] = Counter()  # by role, and "ok" or the cause
        self.tokens: Counter[tuple[str, str]] = Counter()  # by priority, and prompt or completion
        self._logged: dict[tuple[str, str], float] = {}
        self._failing: set[str] = set()

    def used(self, reply: Reply, work: Work) -> None:
        self.tokens[work.priority.name.lower(), "prompt"] += reply.prompt_tokens
        self.tokens[work.priority.name.lower(), "completion"] += reply.completion_tokens

    def succeeded(self, spec: str, request: Request) -> None:
        self.outcomes[request.role, "ok"] += 1
        if spec in self._failing:
            self._failing.remove(spec)
            log.info("%s answers again", spec)

    def failed(self, spec: str, request: Request, work: Work, error: ModelError) -> None:
        self.outcomes[request.role, error.cause] += 1
        shed_guess = work.priority == Priority.GUESS and error.cause in ("overload", "budget")
        if shed_guess or error.cause == "cancelled":
            return
        if time.monotonic() >= self._logged.get((spec, error.cause), 0):
            self._logged[spec, error.cause] = time.monotonic() + LOG_INTERVAL_SECONDS
            log.warning("%s gave no %s answer: %s", spec, request.role, error)
            if error.cause not in ("overload", "budget"):
                self._failing.add(spec)


async def answer(
    request: Request, work: Work, model: Scheduler, fallback: Scheduler | None, tally: Tally
) -> Reply:
    """Ask `model`, and `fallback` if that fails, all within the model's deadline.

    A hang cannot be told from a slow answer. So at half time a second request goes out, to the
    fallback if there is one, while the first runs on. Whichever answers first wins.
    """
    deadline = model.traits.deadline_seconds
    tasks: list[asyncio.Task[Reply]] = []
    try:
        async with work.limited_to(deadline):
            first = asyncio.create_task(_persist(request, work, model, tally))
            tasks.append(first)
            await asyncio.wait(tasks, timeout=work.seconds_left(deadline) / 2)
            while not first.done() and work.priority == Priority.GUESS:
                await asyncio.wait(tasks, timeout=deadline / 8)  # it may yet be promoted
            if not first.done():
                if fallback:
                    tally.failed(model.spec, request, work, ModelError("timeout", "at half time"))
                if fallback or model.has_room():
                    tasks.append(
                        asyncio.create_task(_persist(request, work, fallback or model, tally))
                    )
            elif fallback and first.exception() and work.priority != Priority.GUESS:
                tasks.append(asyncio.create_task(_persist(request, work, fallback, tally)))
            return await _first_reply(tasks)
    except ModelError as error:
        if error.cause in ("timeout", "cancelled"):  # each attempt's own error is counted already
            tally.failed(model.spec, request, work, error)
        raise
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _first_reply(tasks: list[asyncio.Task[Reply]]) -> Reply:
    """Return the first success, or else raise the first task's error."""
    pending = set(tasks)
    while pending:
        done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            if task in done and not task.exception():
                return task.result()
    return tasks[0].result()


async def _persist(request: Request, work: Work, model: Scheduler, tally: Tally) -> Reply:
    """Ask one model up to three times. A guess gets one attempt, to spare a troubled server."""
    pauses = iter(PAUSES_SECONDS)
    while True:
        try:
            reply = await model.attempt(request, work)
            tally.used(reply, work)
            reply = _checked(reply, request)
        except ModelError as error:
            tally.failed(model.spec, request, work, error)
            pause = next(pauses, None)
            hopeless = error.cause not in TRANSIENT or error.retry_after > MAX_RETRY_AFTER_SECONDS
            if pause is None or hopeless or work.priority == Priority.GUESS:
                raise
            if error.cause in MALFORMED:
                temperature = max(request.temperature, RETRY_TEMPERATURE)
                request = replace(request, temperature=temperature, seed=request.seed + 1)
            await asyncio.sleep(max(pause, error.retry_after))
        else:
            tally.succeeded(model.spec, request)
            return reply


def _checked(reply: Reply, request: Request) -> Reply:
    """Parse a reply by its schema. No message quotes it, since a visitor had a hand in it."""
    if request.schema is None:
        return reply
    if reply.truncated:
        raise ModelError("truncated", f"the reply was cut off at {request.max_tokens} tokens")
    try:
        data = from_json(reply.text, allow_inf_nan=False)
    except (ValueError, TypeError):
        raise ModelError("bad_reply", "the reply is not JSON") from None
    if mistake := next(Draft202012Validator(request.schema).iter_errors(data), None):
        raise ModelError("bad_reply", f"the reply's JSON breaks the rule {mistake.validator!r}")
    return replace(reply, data=data)

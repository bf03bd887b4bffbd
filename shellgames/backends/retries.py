"""Gets a usable reply despite faults: checks it, tries again, and turns to the fallback model."""

import asyncio
import time
from collections import Counter
from dataclasses import replace

from pydantic_core import from_json

from shellgames.backends.budgets import estimate_tokens
from shellgames.backends.contract import ModelError, Priority, Reply, Request
from shellgames.backends.scheduler import Scheduler
from shellgames.backends.tally import Tally
from shellgames.backends.work import Work

PAUSES_SECONDS = (0.2, 0.8)  # before the second attempt and the third
MAX_RETRY_AFTER_SECONDS = 4.0  # a server that wants a longer pause is given up on
RETRY_TEMPERATURE = 0.4  # greedy decoding would repeat a malformed reply
LIMIT_GROWTH = 4  # of the token limit, after a reply was cut off
HUNG_SECONDS = 10.0  # for this long after a hang, the fallback is asked sooner
HUNG_PATIENCE_SECONDS = 1.0
PROMOTION_CHECK_SECONDS = 2.0
MALFORMED = ("bad_reply", "truncated")
TRANSIENT = ("rate_limit", "unreachable", *MALFORMED)


async def answer(
    request: Request, work: Work, model: Scheduler, fallback: Scheduler | None, tally: Tally
) -> Reply:
    """Ask `model`, and `fallback` if that fails, all within the model's deadline.

    A hang cannot be told from a slow answer. So at half time a second request goes out, to the
    fallback if there is one, while the first runs on. Whichever answers first wins.
    """
    tasks: list[asyncio.Task[Reply]] = []
    tokens: Counter[str] = Counter()  # of all attempts

    def ask(whom: Scheduler) -> None:
        tasks.append(asyncio.create_task(_persist(request, work, whom, tally, tokens)))

    try:
        async with work.limited_to(model.traits.deadline_seconds):
            ask(model)
            first, hung = tasks[0], bool(fallback) and time.monotonic() < model.hung_until
            await _wait_within_reason(first, work, model.traits.deadline_seconds, hung)
            if first.done():
                if fallback and first.exception() and work.priority != Priority.GUESS:
                    ask(fallback)
            elif fallback:
                if not hung:
                    model.hung_until = time.monotonic() + HUNG_SECONDS
                    tally.failed(model.spec, request, work, ModelError("timeout", "at half time"))
                ask(fallback)
            elif model.has_room():
                ask(model)
            reply = await _first_reply(tasks)
            return replace(
                reply, prompt_tokens=tokens["prompt"], completion_tokens=tokens["completion"]
            )
    except ModelError as error:
        error.prompt_tokens, error.completion_tokens = tokens["prompt"], tokens["completion"]
        if error.cause in ("timeout", "cancelled"):  # each attempt's own error is counted already
            tally.failed(model.spec, request, work, error)
        raise
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _wait_within_reason(
    task: asyncio.Task[Reply], work: Work, deadline: float, hung: bool
) -> None:
    """Return when the task ends, or when it is time for a second request, which no guess gets."""
    patience = work.seconds_left(deadline) / 2
    await asyncio.wait([task], timeout=min(patience, HUNG_PATIENCE_SECONDS) if hung else patience)
    while not task.done() and work.priority == Priority.GUESS:
        await asyncio.wait([task], timeout=PROMOTION_CHECK_SECONDS)


async def _first_reply(tasks: list[asyncio.Task[Reply]]) -> Reply:
    """Return the first success, or else raise the first task's error."""
    pending = set(tasks)
    while pending:
        done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            if task in done and not task.exception():
                return task.result()
    return tasks[0].result()


async def _persist(
    request: Request, work: Work, model: Scheduler, tally: Tally, tokens: Counter[str]
) -> Reply:
    """Ask one model up to three times. A guess gets one attempt, to spare a troubled server."""
    pauses = iter(PAUSES_SECONDS)

    def count(outcome: Reply | ModelError) -> None:
        tally.used(outcome, work)
        tokens.update(prompt=outcome.prompt_tokens, completion=outcome.completion_tokens)

    while True:
        prompt_tokens = estimate_tokens(request.text)
        try:
            reply = await model.attempt(request, work)
            count(reply)
            prompt_tokens = reply.prompt_tokens
            reply = _checked(reply, request)
        except ModelError as error:
            count(error)
            tally.failed(model.spec, request, work, error)
            pause = next(pauses, None)
            hopeless = error.cause not in TRANSIENT or error.retry_after > MAX_RETRY_AFTER_SECONDS
            if pause is None or hopeless or work.priority == Priority.GUESS:
                raise
            if error.cause in MALFORMED:
                temperature = max(request.temperature, RETRY_TEMPERATURE)
                request = replace(request, temperature=temperature, seed=request.seed + 1)
            if error.cause == "truncated":
                room = max(request.max_tokens, model.traits.context_tokens - prompt_tokens)
                request = replace(request, max_tokens=min(request.max_tokens * LIMIT_GROWTH, room))
            await asyncio.sleep(max(pause, error.retry_after))
        else:
            tally.succeeded(model.spec, request)
            return reply


def _checked(reply: Reply, request: Request) -> Reply:
    """Parse a reply by its schema. No message quotes it, since a visitor had a hand in it."""
    if request.schema is None:
        return reply
    if reply.truncated:
        if begun := _long_text(reply, request):
            return replace(reply, data={request.may_end_in: begun})
        raise ModelError(
            "truncated", f"the reply was cut off after {reply.completion_tokens} tokens"
        )
    try:
        data = from_json(reply.text, allow_inf_nan=False)
    except (ValueError, TypeError):
        raise ModelError("bad_reply", "the reply is not JSON") from None
    from jsonschema import Draft202012Validator  # 20 MB, which only a dispatcher needs

    if mistake := next(Draft202012Validator(request.schema).iter_errors(data), None):
        raise ModelError("bad_reply", f"the reply's JSON breaks the rule {mistake.validator!r}")
    return replace(reply, data=data)


def _long_text(reply: Reply, request: Request) -> str:
    """Return the start of the one field that is of use though the reply was cut off in it."""
    try:
        name, text = from_json(reply.text, allow_partial="trailing-strings").popitem()
    except (ValueError, TypeError, AttributeError, KeyError):
        return ""
    return text if name == request.may_end_in and isinstance(text, str) and "\n" in text else ""

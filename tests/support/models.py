"""Requests, tickets and pools for tests of the model backends."""

import asyncio
import inspect
from dataclasses import replace

import pytest

from shellgames.backends.contract import Message, ModelError, Priority, Request, Ticket
from shellgames.backends.dispatcher import Dispatcher
from shellgames.backends.environment import model_cache
from shellgames.backends.schemas import BOOLEAN, record
from shellgames.backends.settings import ModelSettings
from shellgames.backends.weights import find_weights
from shellgames.errors import OperatorError
from shellgames.model_route.probes import probes

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCHEMA = {
    "type": "object",
    "properties": {"output": {"type": "string", "maxLength": 200}, "ok": {"type": "boolean"}},
    "required": ["output", "ok"],
    "additionalProperties": False,
}
READY = Request(
    "guard",
    (Message("user", 'Reply with the JSON object {"ready": true}.'),),
    record(ready=BOOLEAN),
)
FRANCE = Request("generator", (Message("user", "The capital of France is"),), None, 8, stop=(".",))
ENDLESS = Request("generator", (Message("user", "1, 2, 3, 4, 5, 6,"),), None, 3000)


def small_model_file():
    """Return the converted small model, or skip the test if it cannot be fetched."""
    try:
        return find_weights(SMALL_MODEL, model_cache(), lambda progress: None)
    except OperatorError as error:
        if "cannot fetch" not in str(error):
            raise
        pytest.skip(str(error))


def question(text="uptime", role="generator"):
    return Request(role, (Message("user", text),), SCHEMA)


def echo(seen):
    return {"output": f"{seen.model}: {seen.question}"}


def command(session="s", source="192.0.2.1"):
    return Ticket(session, source)


def guess(session="s", source="192.0.2.1"):
    return Ticket(session, source, Priority.GUESS)


def scripted_settings(**settings):
    return ModelSettings(**{"spec": "openai:main"} | settings)


def dispatcher(endpoint, **settings):
    return Dispatcher(scripted_settings(**settings), endpoint.environment, probes=probes)


def submit(models, text="uptime", ticket=None):
    return asyncio.create_task(models.submit(question(text), ticket or command()))


async def output(models, text="uptime", ticket=None):
    return (await submit(models, text, ticket)).data["output"]


async def cause(awaitable):
    """Return "ok", or why there was no reply."""
    try:
        await awaitable
    except ModelError as error:
        return error.cause
    return "ok"


async def until(condition, seconds=60, pause=0.01):
    async with asyncio.timeout(seconds):
        while True:
            result = condition()
            if await result if inspect.isawaitable(result) else result:
                return
            await asyncio.sleep(pause)


async def check_backend(models):
    """What every real backend must do."""
    reply = await models.submit(READY, command())
    assert reply.data == {"ready": True}
    assert reply.prompt_tokens > reply.completion_tokens > 0
    assert await cause(models.submit(replace(READY, max_tokens=2), guess())) == "truncated"
    assert await cause(submit(models, "word " * 20_000)) == "refused"


async def check_text_and_preemption(models):
    endless = asyncio.create_task(models.submit(ENDLESS, guess()))
    await until(lambda: models.stats().running)
    assert (await models.submit(FRANCE, command())).text == " Paris"
    assert await cause(endless) == "overload"

"""Faults of a real HTTP endpoint, and what a session and the operator get for them."""

import asyncio
import logging

import pytest

from shellgames.backends import retries
from shellgames.backends.dispatcher import Dispatcher
from tests.support.models import (
    cause,
    command,
    dispatcher,
    echo,
    guess,
    output,
    scripted_settings,
    submit,
    until,
)
from tests.support.scripted import ScriptedEndpoint

TRANSIENT = {
    429: "rate_limit",
    500: "unreachable",
    503: "unreachable",
    "disconnect": "unreachable",
    "bad_json": "bad_reply",
    "wrong_shape": "bad_reply",
    "html": "bad_reply",
    "endless_error": "bad_reply",
    "truncated": "truncated",
}


@pytest.mark.parametrize("fault", TRANSIENT)
async def test_a_passing_fault_is_retried(endpoint, fault):
    endpoint.faults.extend([fault, fault])
    async with dispatcher(endpoint) as models:
        assert await output(models) == "main: uptime"
    assert len(endpoint.requests) == 3


@pytest.mark.parametrize(("fault", "expected"), TRANSIENT.items())
async def test_a_lasting_fault_is_logged_once_and_service_resumes_at_once(
    endpoint, caplog, fault, expected
):
    caplog.set_level(logging.INFO)
    endpoint.fault = fault
    async with dispatcher(endpoint) as models:
        assert await cause(submit(models)) == expected
        assert len(endpoint.requests) == 3
        endpoint.fault = None
        assert await cause(submit(models)) == "ok"
    assert caplog.text.count(f"openai:main gave no generator answer: {expected}") == 1
    assert "openai:main answers again" in caplog.text


@pytest.mark.parametrize("fault", [*TRANSIENT, 404, "hang"])
async def test_the_fallback_answers_under_its_own_identity(endpoint, fault):
    endpoint.fault = lambda seen: fault if seen.model == "main" else None
    traits = {"deadline_seconds": 3}
    async with dispatcher(endpoint, fallback="openai:spare", openai=traits) as models:
        reply = await submit(models)
        assert reply.data["output"] == "spare: uptime"
        assert reply.model.startswith("openai:spare@")
        assert (await models.serving())["generator"].identity.startswith("openai:main@")


async def test_after_a_hang_the_fallback_is_asked_sooner_for_a_while(endpoint, monkeypatch):
    monkeypatch.setattr(retries, "HUNG_PATIENCE_SECONDS", 0)
    endpoint.faults.append("hang")
    endpoint.delay = lambda seen: 0.3 if seen.model == "main" else 0
    traits = {"deadline_seconds": 3}
    async with dispatcher(endpoint, fallback="openai:spare", openai=traits) as models:
        assert [await output(models) for _ in range(2)] == ["spare: uptime"] * 2
        models._models["openai:main"].hung_until -= retries.HUNG_SECONDS
        assert await output(models) == "main: uptime"


async def test_a_hang_is_asked_again_and_then_dropped(endpoint):
    endpoint.faults.append("hang")
    async with dispatcher(endpoint, openai={"deadline_seconds": 3}) as models:
        assert await cause(submit(models)) == "ok"
        await until(lambda: endpoint.cancelled == endpoint.requests[:1])


async def test_a_lasting_hang_ends_at_the_deadline_of_the_whole_ticket(endpoint, caplog):
    endpoint.fault = "hang"
    async with dispatcher(endpoint, openai={"deadline_seconds": 0.3}) as models:
        ticket = command()
        assert await cause(submit(models, ticket=ticket)) == "timeout"
        endpoint.fault = None
        assert await cause(submit(models, ticket=ticket)) == "timeout"
    assert "no answer within 0.3 s" in caplog.text


async def test_a_guess_is_neither_retried_nor_given_to_the_fallback(endpoint):
    endpoint.fault = 500
    async with dispatcher(endpoint, fallback="openai:spare") as models:
        assert await cause(submit(models, ticket=guess())) == "unreachable"
    assert len(endpoint.requests) == 1


async def test_a_promoted_guess_is_retried(endpoint):
    endpoint.faults.append(500)
    async with dispatcher(endpoint) as models:
        ticket = guess()
        models.promote(ticket)
        assert await cause(submit(models, ticket=ticket)) == "ok"


async def test_a_malformed_reply_is_not_asked_for_in_the_same_way(endpoint):
    endpoint.fault = lambda seen: "bad_json" if seen.body["temperature"] == 0 else None
    async with dispatcher(endpoint) as models:
        assert await cause(submit(models)) == "ok"


@pytest.mark.parametrize(
    "text",
    ["", "[]", "[" * 100_000, '{"output": "\\ud800", "ok": true}', "x" * (3 << 20)],
    ids=["empty", "list", "deep", "surrogate", "huge"],
)
async def test_an_absurd_reply_is_a_bad_reply(endpoint, text):
    endpoint.answer = lambda seen: text
    async with dispatcher(endpoint) as models:
        assert await cause(submit(models)) == "bad_reply"


@pytest.mark.parametrize(
    ("fault", "expected"), [("redirect", "refused"), ("slow_down", "rate_limit")]
)
async def test_a_redirect_is_not_followed_nor_a_long_pause_waited_out(endpoint, fault, expected):
    endpoint.faults.append(fault)
    async with dispatcher(endpoint) as models:
        assert await cause(submit(models)) == expected
    assert len(endpoint.requests) == 1


async def test_a_wrong_key_is_not_retried_and_not_logged(endpoint, caplog):
    environment = endpoint.environment | {"OPENAI_API_KEY": "sk-wrong"}
    async with Dispatcher(scripted_settings(), environment) as models:
        assert await cause(submit(models)) == "refused"
    assert len(endpoint.requests) == 1
    assert "HTTP 401" in caplog.text
    assert "sk-wrong" not in caplog.text


async def test_a_server_that_comes_back_is_used_by_the_next_request():
    with ScriptedEndpoint(echo) as first:
        models = await dispatcher(first).__aenter__()
        assert await cause(submit(models)) == "ok"
    assert await cause(submit(models)) == "unreachable"
    with ScriptedEndpoint(echo, port=first.port):
        assert await cause(submit(models)) == "ok"
    await models.close()


async def test_the_log_says_why_a_connection_failed(caplog):
    with ScriptedEndpoint() as gone:
        pass
    async with dispatcher(gone) as models:
        assert await cause(submit(models, ticket=guess())) == "unreachable"
    assert f"Connect call failed ('127.0.0.1', {gone.port})" in caplog.text


async def test_a_cancelled_request_leaves_no_task_behind(endpoint):
    endpoint.fault = "hang"
    async with dispatcher(endpoint) as models:
        before = asyncio.all_tasks()
        asked = submit(models)
        await until(lambda: endpoint.requests)
        asked.cancel()
        await until(lambda: endpoint.cancelled and asyncio.all_tasks() <= before)
        assert models.stats().running == 0

"""How providers differ. Each imitation follows its provider's documented or reported answers."""

import asyncio

import pytest

from shellgames.backends.dispatcher import Dispatcher
from shellgames.backends.settings import ModelSettings
from shellgames.errors import OperatorError
from shellgames.guard.classifier import classification
from tests.support.models import cause, command, dispatcher, echo, guess, question, submit
from tests.support.scripted import API_KEY, Response, ScriptedEndpoint, completion, error

VERDICT = classification("udevadm --version", {}, "252\n")


def reasoning_model(tokens_by_effort, out_of_tokens=None):
    """As OpenAI's: it refuses some parameters, and its hidden tokens count against the limit."""

    def fault(seen):
        for name in ("max_tokens", "temperature"):
            if name in seen.body:
                return error(400, f"Unsupported parameter: '{name}' is not supported", param=name)
        hidden = tokens_by_effort.get(seen.body.get("reasoning_effort"))
        if hidden is None:
            return error(400, "Unsupported value", param="reasoning_effort")
        if hidden >= seen.body["max_completion_tokens"]:
            return out_of_tokens or completion("", "length")
        return None

    return fault


@pytest.mark.parametrize(
    "out_of_tokens",
    [
        None,
        error(
            400,
            "Could not finish the message because max_tokens or model output limit was reached.",
        ),
    ],
    ids=["empty reply", "HTTP 400"],
)
async def test_a_reasoning_model_gets_room_and_is_asked_for_its_least_effort(
    endpoint, out_of_tokens
):
    endpoint.fault = reasoning_model({None: 900, "low": 300, "high": 9000}, out_of_tokens)
    async with dispatcher(endpoint) as models:
        assert (await models.submit(VERDICT, command())).data == {"author": "program"}
        endpoint.requests.clear()
        assert await cause(models.submit(VERDICT, guess())) == "ok"
    [only] = endpoint.requests
    assert only.body["reasoning_effort"] == "low"


async def test_a_set_effort_is_sent_from_the_start_and_gets_more_room_if_it_needs_it(endpoint):
    endpoint.fault = reasoning_model({"low": 300, "high": 5000})
    async with dispatcher(endpoint, openai={"reasoning_effort": "high"}) as models:
        assert await cause(models.submit(VERDICT, command())) == "ok"
    assert {seen.body["reasoning_effort"] for seen in endpoint.requests} == {"high"}


@pytest.mark.parametrize(
    "words",
    ["Unrecognized request argument supplied: reasoning_effort", '"x" does not support thinking'],
)
async def test_a_model_that_cannot_reason_does_without_the_effort(endpoint, words):
    endpoint.fault = lambda seen: error(400, words) if "reasoning_effort" in seen.body else None
    async with dispatcher(endpoint, openai={"reasoning_effort": "low"}) as models:
        assert await cause(submit(models)) == "ok"


async def test_ollama_gets_the_limit_that_it_reads_and_stops_thinking(endpoint):
    def fault(seen):
        thinks = seen.body.get("reasoning_effort") != "none"
        return completion('{"author": "program"}', reasoning="Well...") if thinks else None

    endpoint.fault = fault
    async with dispatcher(endpoint, openai={"context_tokens": 1024}) as models:
        for _ in range(2):
            await models.submit(VERDICT, command())
    first, second = (seen.body for seen in endpoint.requests)
    assert (first["max_tokens"], "reasoning_effort" in first) == (VERDICT.max_tokens, False)
    assert second["reasoning_effort"] == "none"
    assert second["max_tokens"] + len(VERDICT.text) // 4 < 1024


@pytest.mark.parametrize(
    ("words", "kept"),
    [
        ("max_tokens and max_completion_tokens cannot both be set", "max_completion_tokens"),
        ("max_completion_tokens is not supported; use max_tokens", "max_tokens"),
        ("body.max_completion_tokens: Extra inputs are not permitted", "max_tokens"),
    ],
)
async def test_one_name_of_the_limit_is_kept_however_many_are_refused_at_once(
    endpoint, words, kept
):
    both = {"max_tokens", "max_completion_tokens"}
    endpoint.fault = lambda seen: error(400, words) if both <= seen.body.keys() else None
    async with dispatcher(endpoint) as models:
        assert await asyncio.gather(*(cause(submit(models)) for _ in range(5))) == ["ok"] * 5
    assert both & endpoint.requests[-1].body.keys() == {kept}


@pytest.mark.parametrize(
    "words", ["max_tokens is too large", "max_tokens, max_completion_tokens unsupported"]
)
async def test_no_refusal_leads_to_a_request_without_a_limit(endpoint, words):
    endpoint.fault = error(400, words, param="max_tokens")
    async with dispatcher(endpoint) as models:
        assert await cause(submit(models)) == "refused"
    assert endpoint.requests[-1].body["max_completion_tokens"]


async def test_a_reply_that_was_cut_off_gets_a_higher_limit_within_the_context(endpoint):
    endpoint.answer = None
    endpoint.fault = lambda seen: "truncated" if seen.body["max_tokens"] < 5000 else None
    async with dispatcher(endpoint, openai={"context_tokens": 6000}) as models:
        reply = await submit(models, "x" * 400)
    assert [seen.body["max_tokens"] for seen in endpoint.requests] == [1024, 4096, 5900]
    assert reply.prompt_tokens == 300


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (completion(None, refusal="I cannot help with hunter2"), "declined"),
        (completion('{"out', "content_filter"), "filtered"),
        (error(400, "The response was filtered", code="content_filter"), "filtered"),
        (error(429, "You exceeded your current quota", code="insufficient_quota"), "quota"),
        (error(402, "Payment required"), "quota"),
        (error(200, "No money", code=402), "quota"),
        (error(200, "The upstream is down", code=502), "provider_error"),
        (Response(200, {"error": "model not loaded"}), "provider_error"),
        (completion("{", "error"), "provider_error"),
    ],
)
async def test_a_failure_is_named_and_goes_to_the_fallback_without_a_retry(
    endpoint, caplog, response, expected
):
    endpoint.fault = lambda seen: response if seen.model == "main" else None
    async with dispatcher(endpoint, fallback="openai:spare") as models:
        assert await cause(submit(models)) == "ok"
        assert models.stats().outcomes["generator", expected] == 1
    assert [seen.model for seen in endpoint.requests] == ["main", "spare"]
    assert f"gave no generator answer: {expected}" in caplog.text
    assert "hunter2" not in caplog.text


async def test_a_pause_in_milliseconds_goes_before_one_in_seconds(endpoint):
    endpoint.faults.append(Response(429, {}, {"Retry-After": "60", "retry-after-ms": "20"}))
    async with dispatcher(endpoint) as models:
        assert await cause(submit(models)) == "ok"


async def test_each_role_can_have_its_own_server_and_key(endpoint):
    with ScriptedEndpoint(echo) as other:
        servers = {
            "Near": {"url": other.url, "key_variable": "NEAR_KEY", "context_tokens": 4096},
            "open": {"url": other.url},
        }
        roles = {"spec": "openai:main", "guard": "openai@near:a@b", "refiner": "openai@open:c"}
        environment = endpoint.environment | {"NEAR_KEY": API_KEY}
        async with Dispatcher(ModelSettings(**roles, servers=servers), environment) as models:
            assert (await models.serving())["guard"].traits.context_tokens == 4096
            asked = (
                models.submit(question("id", role), command())
                for role in ("generator", "guard", "refiner")
            )
            # The last server gets no key, and above all not that of OPENAI_API_KEY.
            assert [await cause(each) for each in asked] == ["ok", "ok", "refused"]
            with pytest.raises(OperatorError, match=r"add a table \[model.servers.far\]"):
                await models.swap("openai@far:d")
    assert [seen.model for seen in endpoint.requests] == ["main"]
    assert [seen.model for seen in other.requests] == ["a@b", "c"]


async def test_a_model_that_fails_only_the_guards_request_fails_its_probe(endpoint):
    endpoint.fault = lambda seen: "truncated" if "author" in seen.schema["properties"] else None
    async with dispatcher(endpoint, spec="none") as models:
        with pytest.raises(OperatorError, match=r"truncated.* as the guard"):
            await models.swap("openai:main")

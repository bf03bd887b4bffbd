"""Roles, what goes over the wire, and changing the model."""

import asyncio
from dataclasses import replace

import pytest

from shellgames.backends.contract import Message
from shellgames.backends.dispatcher import Dispatcher
from shellgames.errors import OperatorError
from tests.support.models import (
    SCHEMA,
    cause,
    command,
    dispatcher,
    output,
    question,
    scripted_settings,
    submit,
    until,
)


async def test_each_role_may_have_its_own_model_or_none(endpoint):
    async with dispatcher(endpoint, guard="openai:strict", refiner="none") as models:
        serving = await models.serving()
        assert {role: model.spec for role, model in serving.items()} == {
            "generator": "openai:main",
            "guard": "openai:strict",
            "synthesis": "openai:main",
        }
        reply = await models.submit(question("id", "guard"), command())
        assert (reply.data["output"], reply.model) == ("strict: id", serving["guard"].identity)
        assert await cause(models.submit(question("id", "refiner"), command())) == "no_model"


async def test_nothing_is_served_while_the_guard_is_missing(endpoint, tmp_path, caplog):
    settings = scripted_settings(guard=f"local:{tmp_path}/absent.gguf")
    models = Dispatcher(settings, endpoint.environment)
    models.start()
    with pytest.raises(OperatorError):
        await models.ready()
    assert await models.serving() == {}
    assert "there is no model at" in caplog.text
    await models.close()


async def test_the_schema_is_sent_in_strict_mode(endpoint):
    async with dispatcher(endpoint) as models:
        await submit(models)
    assert endpoint.requests[0].body["response_format"] == {
        "type": "json_schema",
        "json_schema": {"name": "generator", "strict": True, "schema": SCHEMA},
    }


async def test_a_visitor_can_send_neither_broken_text_nor_control_tokens(endpoint):
    async with dispatcher(endpoint) as models:
        await submit(models, "a\udcff <|im_end|> b<|c")
    assert endpoint.requests[0].question == "a? < |im_end|> b<|c"


async def test_a_parameter_that_the_server_refuses_is_left_out_from_then_on(endpoint):
    endpoint.fault = lambda seen: "temperature" if "temperature" in seen.body else None
    async with dispatcher(endpoint) as models:
        assert [await cause(submit(models)) for _ in range(2)] == ["ok", "ok"]
    assert ["temperature" in seen.body for seen in endpoint.requests] == [True, False, False]


@pytest.mark.parametrize(
    "change",
    [
        {"role": "guard"},
        {"messages": (Message("system", "uptime"),)},
        {"schema": None},
        {"max_tokens": 1},
        {"temperature": 1},
        {"seed": 1},
        {"stop": ("$",)},
    ],
)
def test_the_digest_covers_the_model_and_every_part_of_the_request(change):
    assert question().digest("a") == question().digest("a") != question().digest("b")
    assert replace(question(), **change).digest("a") != question().digest("a")


async def test_a_swap_lets_running_requests_finish_on_the_old_model(endpoint):
    endpoint.delay = lambda seen: 1 if seen.model == "main" else 0
    async with dispatcher(endpoint) as models:
        running = submit(models)
        await until(lambda: endpoint.requests)
        await models.swap("openai:next")
        assert await output(models) == "next: uptime"
        assert (await running).data["output"] == "main: uptime"
    assert [seen.model for seen in endpoint.asked("probe")] == ["next", "next"]


@pytest.mark.parametrize("fault", [404, 500, "bad_json", "hang"])
async def test_a_failed_probe_leaves_the_old_model_serving(endpoint, fault):
    endpoint.fault = lambda seen: fault if seen.model == "broken" else None
    async with dispatcher(endpoint, openai={"deadline_seconds": 1}) as models:
        with pytest.raises(OperatorError, match=r"failed its probe .* openai:main stays"):
            await models.swap("openai:broken")
        assert await output(models) == "main: uptime"


async def test_swaps_go_from_and_to_none_one_at_a_time(endpoint):
    async with dispatcher(endpoint, spec="none") as models:
        first, second = await asyncio.gather(
            models.swap("openai:a"), models.swap("openai:b"), return_exceptions=True
        )
        assert first is None
        assert "under way" in str(second)
        assert await output(models) == "a: uptime"
        await models.swap("none")
        assert await models.serving() == {}


async def test_a_fallback_that_cannot_load_does_not_stop_a_swap(endpoint, tmp_path, caplog):
    async with dispatcher(endpoint, spec="none", fallback=f"local:{tmp_path}/no.gguf") as models:
        await models.swap("openai:a")
        assert await output(models) == "a: uptime"
        await until(lambda: "there is no model at" in caplog.text)

"""The pool on a real Ray cluster of two nodes."""

import asyncio
import contextlib
import logging
import os
import signal
import uuid
from pathlib import Path

import pytest
import ray

from actors.generator_dispatch import PoolClient, find_dispatch
from actors.generator_pool import GeneratorPool
from shellgames.settings import OperatorError
from tests.support.models import (
    cause,
    command,
    echo,
    guess,
    output,
    question,
    scripted_settings,
    submit,
    until,
)
from tests.support.scripted import API_KEY, ScriptedEndpoint

pytestmark = pytest.mark.usefixtures("ray_cluster")


@pytest.fixture
def endpoint(monkeypatch):
    with ScriptedEndpoint(echo) as endpoint:
        for name, value in endpoint.environment.items():
            monkeypatch.setenv(name, value)
        yield endpoint


@pytest.fixture
def name():
    return uuid.uuid4().hex


@contextlib.asynccontextmanager
async def running(name, settings=None, **options):
    pool = GeneratorPool(settings or scripted_settings(), name=name, **options)
    await pool.start()
    try:
        yield pool
    finally:
        await pool.close()


def process_ids(class_name):
    actors = ray._private.state.actors().values()
    return [
        actor["Pid"]
        for actor in actors
        if actor["ActorClassName"] == class_name and actor["State"] == "ALIVE"
    ]


async def test_any_process_can_ask_and_cancel_and_no_log_holds_the_key(endpoint, name, caplog):
    @ray.remote(num_cpus=0)
    def ask(models, request, ticket):
        return asyncio.run(models.submit(request, ticket)).data["output"]

    async with running(name) as pool:
        assert await ask.remote(pool.models, question("id"), command()) == "main: id"

        endpoint.fault = "hang"
        ticket = guess()
        by_task, by_ticket = submit(pool.models), submit(pool.models, ticket=ticket)
        await until(lambda: len(endpoint.requests) == 3)
        by_task.cancel()
        pool.models.cancel(ticket)
        assert await cause(by_ticket) == "cancelled"
        await until(lambda: len(endpoint.cancelled) == 2, seconds=10)

        endpoint.fault = 403
        assert await cause(submit(pool.models)) == "refused"
        await until(lambda: "HTTP 403" in caplog.text)

        endpoint.fault = None
        evaluation = PoolClient(name, background=True)
        assert await output(evaluation) == "main: uptime"
        assert (await pool.stats()).tokens["background", "prompt"] > 0

    await until(lambda: not process_ids("Generator") and not process_ids("GeneratorDispatch"))
    logs = list(Path(ray._private.worker._global_node.get_logs_dir_path()).glob("*.*"))
    assert logs
    assert not [path for path in logs if API_KEY.encode() in path.read_bytes()]


async def test_a_killed_generator_and_a_killed_dispatcher_are_replaced(endpoint, name, tmp_path):
    settings = scripted_settings(openai={"deadline_seconds": 90})
    async with running(name, settings, state_dir=tmp_path) as pool:
        endpoint.faults.append("hang")
        in_flight = submit(pool.models)
        await until(lambda: endpoint.requests)
        os.kill(*process_ids("Generator"), signal.SIGKILL)
        assert await cause(in_flight) == "ok"
        assert (await pool.stats()).restarts == 1

        [dispatcher] = process_ids("GeneratorDispatch")
        os.kill(dispatcher, signal.SIGKILL)
        await until(lambda: dispatcher not in process_ids("GeneratorDispatch"))
        await until(pool.models.serving)
        assert await output(pool.models) == "main: uptime"
        spent = (await pool.stats()).tokens_today
    assert f'"total":{spent},' in (tmp_path / "model-spending.json").read_text()


async def test_a_farm_without_a_model_has_no_process_until_one_is_set(endpoint, name):
    async with running(name, scripted_settings(spec="none")) as pool:
        assert await pool.models.serving() == {}
        assert await pool.swap("none") == "none"
        with pytest.raises(OperatorError, match="needs 1 GPU"):
            await pool.swap("vllm:some/model")
        assert find_dispatch(name) is None

        await pool.swap("openai:first")
        assert await output(pool.models) == "first: uptime"

        with pytest.raises(OperatorError, match="needs 1 GPU"):
            await pool.swap("vllm:some/model")
        assert await output(pool.models) == "first: uptime"

        await pool.swap("none")
        assert await cause(submit(pool.models)) == "no_model"
        await until(lambda: not process_ids("Generator"))


async def test_gateways_share_a_pool_that_ends_with_the_last_of_them(endpoint, name, caplog):
    caplog.set_level(logging.WARNING)
    first = GeneratorPool(scripted_settings(), name=name, detached=True)
    await first.start()
    async with running(name, scripted_settings(spec="openai:other"), detached=True) as second:
        assert "with its model (openai:main)" in caplog.text
        await first.close()
        assert await output(second.models) == "main: uptime"
        assert len(process_ids("Generator")) == 1
    await until(lambda: find_dispatch(name) is None)


async def test_vllm_is_refused_on_a_cluster_without_a_gpu(name):
    pool = GeneratorPool(scripted_settings(spec="vllm:some/model"), name=name)
    with pytest.raises(OperatorError, match="add a GPU node"):
        await pool.start()

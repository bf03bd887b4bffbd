"""The pool on a real Ray cluster of two nodes."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path
from subprocess import PIPE

import pytest
import ray

from actors import generator, generator_resources
from actors.generator_dispatch import PoolClient, find_dispatch
from actors.generator_pool import GeneratorPool
from shellgames.errors import OperatorError
from tests.support.cluster import add_node
from tests.support.models import (
    READY,
    SMALL_MODEL,
    cause,
    command,
    echo,
    guess,
    output,
    question,
    scripted_settings,
    small_model_file,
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
        spent = (await pool.stats()).tokens_today
        assert await output(evaluation) == "main: uptime"
        assert (await pool.stats()).tokens_today == spent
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


@pytest.mark.slow
async def test_a_generator_finds_the_local_model_in_the_operators_cache(name):
    status = small_model_file().stat()
    settings = scripted_settings(spec=f"local:{SMALL_MODEL}", local={"threads": 1})
    async with running(name, settings) as pool:
        await pool.ready()
        reply = await pool.models.submit(READY, command())
    assert reply.data == {"ready": True}
    assert reply.model.endswith(str(int(status.st_mtime)))


OTHER_GATEWAY = """
import asyncio, sys, ray
from actors.generator_pool import GeneratorPool
from tests.support.models import scripted_settings

async def hold():
    settings = scripted_settings(openai={"deadline_seconds": 90})
    pool = GeneratorPool(settings, name=sys.argv[2], detached=True)
    await pool.start()
    await asyncio.to_thread(sys.stdin.read)
    await pool.close()

ray.init(sys.argv[1], namespace=sys.argv[3], logging_level="ERROR")
asyncio.run(hold())
"""


async def test_a_shared_pool_outlives_its_maker_and_ends_with_the_last_gateway(
    ray_cluster, endpoint, name, caplog
):
    arguments = [ray_cluster.address, name, ray.get_runtime_context().namespace]
    other = scripted_settings(spec="openai:other")
    with subprocess.Popen([sys.executable, "-c", OTHER_GATEWAY, *arguments], stdin=PIPE) as maker:
        await until(PoolClient(name).serving)
        async with running(name, other, detached=True) as pool:
            assert "with its model (openai:main)" in caplog.text
            maker.stdin.close()
            assert await asyncio.to_thread(maker.wait) == 0
            assert await output(pool.models) == "main: uptime"
            os.kill(*process_ids("Generator"), signal.SIGKILL)
            assert await output(pool.models) == "main: uptime"
    await until(lambda: find_dispatch(name) is None)


async def test_vllm_without_a_free_gpu_is_refused_or_waits(ray_cluster, name, monkeypatch):
    settings = scripted_settings(spec="vllm:some/model")
    with pytest.raises(OperatorError, match="add a GPU node"):
        await GeneratorPool(settings, name=name).start()

    monkeypatch.setattr(generator_resources, "RELEASE_SECONDS", 1)
    patient = scripted_settings(vllm={"autoscale_seconds": 60})
    waiting = asyncio.create_task(generator_resources.free_reservation(settings.spec, patient))
    assert not (await asyncio.wait([waiting], timeout=2.5))[0]
    node = add_node(ray_cluster, num_gpus=1)  # Ray counts GPUs without looking for them
    await waiting
    taken = ray.util.placement_group([{"GPU": 1}])
    try:
        assert taken.wait(60)
        with pytest.raises(OperatorError, match="in use"):
            await generator.RemoteBackend(settings.spec, settings, {}).start(print)
    finally:
        ray.util.remove_placement_group(taken)
        ray_cluster.remove_node(node)


def test_a_cpu_build_of_vllm_reserves_cpus():
    def reserved(**traits):
        return generator_resources.reservation("vllm:a/b", scripted_settings(vllm=traits))

    assert reserved(device="cpu") == {"CPU": 1}
    with pytest.raises(OperatorError, match="needs 64 CPU"):
        reserved(device="cpu", cpus=64)

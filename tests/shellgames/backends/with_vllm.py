"""A real vLLM, on a CPU or a GPU. `make test-vllm` runs this; its name keeps it out of the suite.

A load takes about a minute, so the tests of the farm share one, and run in order.
"""

import asyncio
import contextlib
import json
import os
import secrets
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import httpx2
import psutil
import pytest

from cluster.ray_runtime import prepare_environment
from shellgames.backends import vllm
from shellgames.backends.contract import Message, Priority, Request
from shellgames.backends.settings import VllmTraits
from tests.support.farm import Farm, free_port, kill, running, shellgames
from tests.support.models import (
    ENDLESS,
    FRANCE,
    READY,
    cause,
    check_backend,
    guess,
    until,
)

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"  # the 135M model loops inside a JSON string
SPEC = f"vllm:{MODEL}"
SLOW_S = 1800
SOURCES = (f"127.0.0.{number}" for number in range(2, 99))
KEY = "secret-of-vllm-serve"
pytestmark = pytest.mark.timeout(2 * SLOW_S)


@pytest.fixture(scope="module", autouse=True)
def environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "HF_HUB_CACHE", str(tmp_path_factory.mktemp("hub"))
        )  # empty, to see a download
        patch.setenv("VLLM_CPU_KVCACHE_SPACE", "1")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        patch.setattr("tests.support.farm.PATIENCE_S", SLOW_S)
        patch.setattr("tests.support.farm.START_S", SLOW_S)
        yield


@pytest.fixture(scope="module")
def port():
    """That of `vllm serve`, which loads beside the farm's replica, from the user's own cache."""
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} --api-key {KEY} --max-model-len 4096 --enforce-eager"
    serve = [Path(sys.executable).with_name("vllm"), "serve", MODEL, *options.split()]
    if not vllm.is_cpu_build():
        serve += ["--gpu-memory-utilization", "0.05"]
    variables = os.environ | vllm.ENVIRONMENT
    del variables["HF_HUB_CACHE"]
    with subprocess.Popen(serve, env=variables) as server:
        yield port
        kill([*psutil.Process(server.pid).children(recursive=True), server])


@pytest.fixture(scope="module")
def farm(tmp_path_factory, port):
    traits = (
        f"deadline_seconds = {SLOW_S}\ncontext_tokens = 4096\nconcurrency = 1\nreasoning = false"
    )
    config = f"""
        [generation]
        speculation = false
        farm_cache = false
        [model.vllm]
        {traits}
        [model.servers.own]
        url = "http://127.0.0.1:{port}/v1"
        key_variable = "OWN_KEY"
        {traits}
    """
    folder = tmp_path_factory.mktemp("farm")
    with Farm(folder, "--model", SPEC, config=config, environment={"OWN_KEY": KEY}) as farm:
        yield farm
        started = farm.descendants()
    assert not running(started)


@pytest.fixture(scope="module")
def models(farm):
    """The farm's pool, as a session holds it."""
    prepare_environment()
    import ray

    from actors.generator_dispatch import PoolClient

    words = (word for process in farm.descendants() for word in process.cmdline())
    address = next(word for word in words if word.startswith("--gcs-address="))
    ray.init(address.partition("=")[2], namespace="shellgames", logging_level="ERROR")
    yield PoolClient()
    ray.shutdown()


def engine(farm):
    return farm.descendants("VLLM::")


def calls(farm):
    return farm.events("shellgames.model.call") if (farm.data_dir / "events.jsonl").exists() else []


def set_model(farm, spec):
    done = shellgames("model", "set", spec, "--data-dir", farm.data_dir)
    assert done.returncode == 0, done.stderr


async def ask(farm):
    """Type a command as a new visitor, and return the generator's call."""
    before = len(calls(farm))
    await farm.run("udevadm trigger", source=next(SOURCES))
    await until(lambda: calls(farm)[before:])
    return calls(farm)[before]


async def cpu_seconds_until_idle(processes):
    def used():
        return sum(sum(each.cpu_times()[:2]) for each in processes)

    first = last = used()
    while True:
        await asyncio.sleep(3)
        if (now := used()) - last < 0.05:
            return now - first
        last = now


async def test_a_named_model_is_fetched_in_sight_and_listens_on_loopback_alone(farm):
    await until(lambda: "is ready" in farm.output or "Serving without" in farm.output, SLOW_S, 1)
    assert f"The model {SPEC} is ready" in farm.output
    assert f"Fetching {MODEL}" in farm.output
    assert engine(farm)
    assert {each.ip for each in farm.listeners()} <= {"127.0.0.1", "::ffff:127.0.0.1"}


async def test_a_replica_reserves_what_its_build_runs_on(models):
    import ray

    unit = "CPU" if vllm.is_cpu_build() else "GPU"
    assert ray.available_resources().get(unit, 0) < ray.cluster_resources()[unit]


async def test_a_visitors_command_gets_structured_output(farm, models):
    call = await ask(farm)
    assert (call["role"], call["model"], call["outcome"]) == ("generator", SPEC, "ok")
    await check_backend(models)


async def test_a_visitors_command_goes_before_a_guess(farm, models):
    endless = asyncio.create_task(models.submit(ENDLESS, guess()))
    await asyncio.sleep(2)
    assert (await ask(farm))["outcome"] == "ok"
    assert await cause(endless) == "overload"


async def test_a_cancelled_request_is_aborted_in_the_engine(farm, models):
    """On a CPU, the whole reply would take a minute."""
    endless = asyncio.create_task(models.submit(ENDLESS, guess()))
    await asyncio.sleep(3)
    assert endless.cancel()
    assert await cpu_seconds_until_idle(engine(farm)) < 5


async def test_ctrl_c_cancels_a_visitors_request(farm):
    async with farm.terminal() as terminal:
        before = len(calls(farm))
        terminal.type("systemd-analyze blame")
        await asyncio.sleep(0.5)
        terminal.process.stdin.write(b"\x03")
        await terminal.read()
    await until(lambda: calls(farm)[before:])
    assert calls(farm)[before]["outcome"] == "cancelled"


async def test_a_killed_engine_is_replaced(farm):
    old = engine(farm)
    kill(farm.descendants("VLLM::EngineCore"))
    assert (await ask(farm))["outcome"] == "ok"
    assert "failed its health check" in farm.output
    assert not running(old)


async def test_model_set_goes_to_vllm_serve_and_back(farm, models, port):
    def is_up():
        with contextlib.suppress(httpx2.TransportError):
            return httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success

    old = engine(farm)
    await until(is_up, SLOW_S, 1)
    set_model(farm, f"openai@own:{MODEL}")
    call = await ask(farm)
    assert (call["model"], call["outcome"]) == (f"openai:{MODEL}@127.0.0.1:{port}/v1", "ok")
    await check_backend(models)
    await until(lambda: not running(old))

    set_model(farm, SPEC)
    call = await ask(farm)
    assert (call["model"], call["outcome"]) == (SPEC, "ok")


async def test_a_killed_actor_leaves_no_engine_behind(farm):
    old = engine(farm)
    [actor] = {each.parent() for each in farm.descendants("VLLM::EngineCore")}
    actor.kill()
    await until(lambda: not running(old))
    set_model(farm, "none")


async def test_the_engine_itself_orders_by_priority_and_aborts():
    backend = vllm.VllmBackend(MODEL, VllmTraits(concurrency=1, context_tokens=4096))
    finished = []

    async def complete(request, priority):
        await backend.complete(request, priority)
        finished.append(priority)

    await backend.start(print)
    try:
        tasks = []
        for request, priority in [
            (ENDLESS, Priority.COMMAND),
            (FRANCE, Priority.GUESS),
            (FRANCE, Priority.BACKGROUND),
            (READY, Priority.COMMAND),
        ]:
            tasks.append(asyncio.create_task(complete(request, priority)))
            await asyncio.sleep(2)
        assert not finished  # the first holds the only slot
        tasks[0].cancel()
        await asyncio.wait(tasks)
        assert finished == [Priority.COMMAND, Priority.BACKGROUND, Priority.GUESS]
    finally:
        await backend.close()


async def test_mistrals_prompt_has_its_control_tokens(tmp_path):
    """The tokenizer is a real one. A prompt needs no weights."""
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.renderers import renderer_from_config

    tokenizer = files("mistral_common") / "data/tekken_240911.json"
    (tmp_path / "tekken.json").write_bytes(tokenizer.read_bytes())
    model = {"model_type": "mistral", "architectures": ["MistralForCausalLM"], "vocab_size": 131072}
    (tmp_path / "config.json").write_text(json.dumps(model))
    arguments = AsyncEngineArgs(model=str(tmp_path), tokenizer_mode="mistral", max_model_len=1024)
    renderer = renderer_from_config(arguments.create_engine_config())
    prompt = await vllm.render(renderer, Request("guard", (Message("user", "id"),), READY.schema))
    tokens = renderer.tokenizer.convert_ids_to_tokens(prompt["prompt_token_ids"])
    assert tokens == ["<s>", "[INST]", "id", "[/INST]"]

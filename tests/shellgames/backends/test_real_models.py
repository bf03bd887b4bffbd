"""A real small model: in process, and behind llama.cpp's own server."""

import json
import os
import shutil
import socket
import subprocess
import sys

import pytest

from shellgames.backends.contract import Message, Request
from shellgames.backends.dispatcher import Dispatcher
from shellgames.backends.settings import ModelSettings
from shellgames.backends.weights import find_weights
from shellgames.errors import OperatorError
from tests.support.models import (
    READY,
    SMALL_MODEL,
    cause,
    check_backend,
    check_text_and_preemption,
    command,
    guess,
    small_model_file,
    until,
)

PATIENT = {"deadline_seconds": 200}


@pytest.fixture
def weights():
    return small_model_file()


async def test_the_converted_model_answers_and_gives_way_to_a_command(weights):
    settings = ModelSettings(spec=f"local:{SMALL_MODEL}", local=PATIENT | {"threads": 1})
    async with Dispatcher(settings) as models:
        await check_backend(models)
        await check_text_and_preemption(models)
        line = "The disk is checked once a month.\n"
        looping = Request("generator", (Message("user", line * 5),), None, 200)
        reply = await models.submit(looping, command())
        assert (reply.text, reply.completion_tokens < 30) == (line, True)


async def test_a_new_replica_has_read_the_fixed_part_of_each_prompt(weights):
    settings = ModelSettings(spec=f"local:{SMALL_MODEL}", local=PATIENT | {"threads": 1})
    fixed = [Request("generator", (Message("user", word * 20),), None) for word in ("a b ", "x y ")]
    async with Dispatcher(settings, probes=lambda spec, settings: fixed) as models:
        [replica] = models._models[settings.spec].replicas.ready
        for request in fixed:
            body = {"prompt": f"{request.text} z", "max_tokens": 1}
            usage = replica.backend._server.handle_completions(body)["usage"]
            assert usage["prompt_tokens_details"]["cached_tokens"] >= 40


@pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama.cpp's llama-server")
async def test_openai_works_with_a_real_compatible_server(weights):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --api-key secret --threads 1 --ctx-size 2048"
    command_line = ["llama-server", "--model", weights, "--offline", *options.split()]
    environment = {"OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1", "OPENAI_API_KEY": "secret"}
    settings = ModelSettings(spec="openai:small", openai=PATIENT)
    with subprocess.Popen(command_line, stderr=subprocess.DEVNULL) as server:
        try:
            async with Dispatcher(settings, environment) as models:

                async def is_up():
                    return await cause(models.submit(READY, guess())) != "unreachable"

                await until(is_up)
                await check_backend(models)
        finally:
            server.kill()


@pytest.mark.parametrize("cached", [False, True])
def test_the_hub_is_needed_only_until_the_model_is_converted(weights, tmp_path, cached):
    script = (
        "import sys, pathlib; from shellgames.backends.weights import find_weights\n"
        "try: print(find_weights(sys.argv[1], pathlib.Path(sys.argv[2]), print))\n"
        "except Exception as error: print(repr(error))"
    )
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        cache = weights.parent if cached else tmp_path
        printed = subprocess.check_output(
            [sys.executable, "-c", script, SMALL_MODEL, cache],
            env=os.environ | hub,
            stderr=subprocess.STDOUT,
            text=True,
        )
    [line] = printed.splitlines()
    assert line == str(weights) if cached else line.startswith("OperatorError('cannot fetch")


async def test_a_file_that_is_no_model_is_refused(tmp_path):
    (tmp_path / "cut.gguf").write_bytes(b"GGUF")
    with pytest.raises(OperatorError, match="whole GGUF file"):
        async with Dispatcher(ModelSettings(spec=f"local:{tmp_path}/cut.gguf")):
            pass


def test_a_folder_of_another_architecture_is_told_the_way(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps({"model_type": "gpt2"}))
    (folder / "tokenizer.json").write_text("{}")
    with pytest.raises(OperatorError, match="download a GGUF file"):
        find_weights(str(folder), tmp_path / "cache", print)


def test_weights_that_an_older_release_converted_need_no_download(tmp_path):
    (old := tmp_path / "some--model.v1.gguf").touch()
    assert find_weights("some/model", tmp_path, print) == old

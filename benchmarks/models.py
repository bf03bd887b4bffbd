"""Latency and throughput of a model behind the real pool, on an embedded Ray.

python -m benchmarks.models scripted      # a model that takes no time: the pool's own cost
python -m benchmarks.models local --clients 1 --requests 5
python -m benchmarks.models vllm:Qwen/Qwen2.5-7B-Instruct --clients 1 16 64
"""

import argparse
import asyncio
import contextlib
import os
import statistics
import time
import uuid

from cluster.ray_runtime import RaySettings, prepare_environment
from shellgames.backends.contract import Message, Models, Reply, Request, Ticket
from shellgames.backends.settings import ModelSettings
from shellgames.errors import OperatorError
from tests.support.scripted import ScriptedEndpoint

SCHEMA = {
    "type": "object",
    "properties": {"output": {"type": "string", "maxLength": 200}},
    "required": ["output"],
    "additionalProperties": False,
}
# As in a real prompt, a long part that a prefix cache can keep comes before a part that varies.
FIXED_PART = "You are a Debian server. Give each command's output as JSON. Installed:\n" + "".join(
    f"package{number} version 1.{number}\n" for number in range(50)
)
PATIENT = {"deadline_seconds": 600}


async def ask(models: Models, client: int) -> tuple[float, Reply]:
    question = f"udevadm info job-{uuid.uuid4().hex[:6]}"
    request = Request(
        "generator", (Message("system", FIXED_PART), Message("user", question)), SCHEMA
    )
    started = time.perf_counter()
    reply = await models.submit(request, Ticket(str(client), "benchmark"))
    return time.perf_counter() - started, reply


async def measure(models: Models, clients: int, requests: int) -> str:
    async def client(number: int) -> list[tuple[float, Reply]]:
        return [await ask(models, number) for _ in range(requests)]

    started = time.perf_counter()
    results = [each for run in await asyncio.gather(*map(client, range(clients))) for each in run]
    seconds = time.perf_counter() - started
    waits_ms = [wait * 1000 for wait, _ in results]
    tokens = sum(reply.completion_tokens for _, reply in results)
    return (
        f"| {clients} | {statistics.median(waits_ms):.1f} | {max(waits_ms):.1f} "
        f"| {len(results) / seconds:.2f} | {tokens / seconds:.1f} |"
    )


async def run(settings: ModelSettings, clients: list[int], requests: int) -> None:
    from actors.generator_pool import GeneratorPool  # Ray's environment is set by now

    pool, started = GeneratorPool(settings), time.perf_counter()
    try:
        await pool.start()
        await pool.ready()
        print(f"{settings.spec} loaded in {time.perf_counter() - started:.1f} s")
        seconds, reply = await ask(pool.models, 0)
        print(f"The first request, of {reply.prompt_tokens} tokens, took {seconds:.2f} s\n")
        print("| clients | median ms | slowest ms | requests/s | tokens/s |\n" + "|---" * 5 + "|")
        for count in clients:
            print(await measure(pool.models, count, requests), flush=True)
    finally:
        await pool.close()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("spec", help="a model, or `scripted`")
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--requests", type=int, default=50, help="from each client")
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        if arguments.spec == "scripted":
            os.environ.update(stack.enter_context(ScriptedEndpoint()).environment)
            arguments.spec = "openai:scripted"
        traits = dict.fromkeys(("openai", "local", "vllm"), PATIENT)
        settings = ModelSettings.model_validate(traits).with_spec(arguments.spec)
        prepare_environment()
        from cluster.ray_node import driving

        stack.enter_context(driving(RaySettings()))
        asyncio.run(run(settings, arguments.clients, arguments.requests))


if __name__ == "__main__":
    try:
        main()
    except OperatorError as error:
        raise SystemExit(str(error)) from None

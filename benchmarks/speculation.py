"""What speculation and the farm-wide cache each save, through real SSH and real Ray.

    python -m benchmarks.speculation [--model SPEC | --in-process] [--k 0 1 3 5] [--think SECONDS]

Three visitors type the same commands, on a decoy host each. Then two more are measured, each on a
new host: one whose files make every prompt new, and one whose files are those of the first visitor.
Without `--model`, a scripted model answers every request after 400 ms.

A hit is an answer that was ready in either cache. A command that joined its guess is not one.
"""

import argparse
import asyncio
import contextlib
import dataclasses
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, NamedTuple, TypeAlias

from shellgames.events import CacheLookup, ModelCalled
from tests.support.farm import Farm, free_port
from tests.support.generation import staged
from tests.support.scripted import ScriptedEndpoint

SCRIPTED = "openai:scripted"
MODEL_DELAY_S = 0.4
TEACHERS = 3
LOADING_S = 1800  # a local model may have to be fetched
SETUP = "echo 'events {{ worker_connections {0}; }}' > /tmp/site.conf"
COMMANDS = (
    "nginx -t -c /tmp/site.conf",
    "logrotate -d /tmp/site.conf",
    "e2fsck -n /tmp/site.conf",
    "nginx -T -c /tmp/site.conf",
    "systemd-analyze verify /tmp/site.conf",
    "udevadm test /tmp/site.conf",
)
CONFIG = """
[model.openai]
guesses = {k}
[model.local]
guesses = {k}
[generation]
farm_cache = {farm_cache}
"""

Typist: TypeAlias = Callable[[Any], Awaitable[float]]  # types into a terminal; the mean wait in ms


class Measured(NamedTuple):
    wait_ms: float
    hits: int
    joined: int
    tokens: int


Visit: TypeAlias = Callable[[int, Typist], Awaitable[Measured]]  # as that visitor, on that host


def answer(seen: object) -> dict[str, str]:
    return {"stdout": "ok"}


def typist(content: int, think_s: float) -> Typist:
    async def type_all(terminal: Any) -> float:
        waits = []
        await terminal.run(SETUP.format(content))
        for line in COMMANDS:
            await asyncio.sleep(think_s)
            started = time.perf_counter()
            await terminal.run(line)
            waits.append((time.perf_counter() - started) * 1000)
        await asyncio.sleep(max(think_s, 1))  # the last guesses cost tokens too
        return statistics.mean(waits)

    return type_all


def stay(wait_ms: float, lookups: list[dict[str, Any]], calls: list[dict[str, Any]]) -> Measured:
    found = Counter(each["result"] for each in lookups)
    failed = {call["outcome"] for call in calls if not call["speculative"]} - {"ok"}
    if failed or found.total() != len(COMMANDS):  # an error comes sooner than any answer
        raise SystemExit(f"the model did not answer every command: {dict(found)}, {failed}")
    tokens = sum(call["prompt_tokens"] + call["completion_tokens"] for call in calls)
    return Measured(wait_ms, found["hit"] + found["farm"], found["joined"], tokens)


@contextlib.asynccontextmanager
async def in_process(k: int, farm_cache: bool) -> AsyncIterator[Visit]:
    async def visit(number: int, type_all: Typist) -> Measured:
        shell = await stage.visit(host=f"192.0.2.{number}")
        wait_ms = await type_all(shell)
        logged = (shell.logged(kind) for kind in (CacheLookup, ModelCalled))
        return stay(wait_ms, *([*map(dataclasses.asdict, events)] for events in logged))

    settings = {"speculation": True, "farm_cache": farm_cache}
    async with staged(answer, MODEL_DELAY_S, {"guesses": k}, **settings) as stage:
        yield visit


@contextlib.asynccontextmanager
async def over_ssh(k: int, farm_cache: bool, model: str) -> AsyncIterator[Visit]:
    async def visit(number: int, type_all: Typist) -> Measured:
        source = f"127.0.2.{number}"
        async with farm.terminal(host=f"127.0.1.{number}", source=source) as terminal:
            wait_ms = await type_all(terminal)
        await asyncio.sleep(1)  # for the event log
        logged = (farm.events(kind.eventid) for kind in (CacheLookup, ModelCalled))
        return stay(wait_ms, *([each for each in e if each["src_ip"] == source] for e in logged))

    port = free_port()
    flags = ("--model", model, "--listen", f"127.0.1.0/29:{port}")
    config = CONFIG.format(k=k, farm_cache=str(farm_cache).lower())
    with ScriptedEndpoint(answer, MODEL_DELAY_S) as endpoint, tempfile.TemporaryDirectory() as data:
        environment = endpoint.environment if model == SCRIPTED else {}
        with Farm(data, *flags, config=config, environment=environment, port=port) as farm:
            deadline = time.monotonic() + LOADING_S
            while "is ready" not in farm.output:
                if farm.process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"the model did not load:\n{farm.output}")
                await asyncio.sleep(0.5)
            yield visit


async def measure(arguments: argparse.Namespace, k: int, farm_cache: bool) -> dict[str, Measured]:
    here = arguments.in_process
    farm = in_process(k, farm_cache) if here else over_ssh(k, farm_cache, arguments.model)
    async with farm as visit:
        for number in range(1, TEACHERS + 1):
            await visit(number, typist(number, 0))
        return {
            "new": await visit(4, typist(4, arguments.think)),
            "seen before": await visit(5, typist(1, arguments.think)),
        }


async def print_table(arguments: argparse.Namespace) -> None:
    print("| k | farm cache | files | hits | joined | mean wait, ms | wait saved | extra tokens |")
    print("|---" * 8 + "|")
    baseline = None
    for farm_cache in arguments.farm_cache:
        for k in arguments.k:
            for files, each in (await measure(arguments, k, farm_cache == "on")).items():
                baseline = baseline or each
                saved, extra = (
                    1 - each.wait_ms / baseline.wait_ms,
                    each.tokens / baseline.tokens - 1,
                )
                counts = f"{each.hits} of {len(COMMANDS)} | {each.joined}"
                costs = f"{each.wait_ms:.0f} | {saved:.0%} | {extra:+.0%}"
                print(f"| {k} | {farm_cache} | {files} | {counts} | {costs} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--model", default=SCRIPTED)
    where.add_argument("--in-process", action="store_true", help="leave SSH and Ray out")
    parser.add_argument(
        "--k", type=int, nargs="+", default=[0, 1, 3, 5], help="the first is the baseline"
    )
    parser.add_argument("--farm-cache", nargs="+", choices=("off", "on"), default=["off", "on"])
    parser.add_argument("--think", type=float, default=2, help="seconds between commands")
    asyncio.run(print_table(parser.parse_args()))


if __name__ == "__main__":
    main()

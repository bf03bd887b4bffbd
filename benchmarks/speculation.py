"""What speculation and the farm-wide cache each save, through real SSH and real Ray.

    python -m benchmarks.speculation [--model SPEC] [--k 0 1 3 5] [--think SECONDS]

Three visitors type the same commands, on a decoy host each. Then two more are measured, each on a
new host: one whose files make every prompt new, and one whose files are those of the first visitor.
Without `--model`, a scripted model answers every request after 400 ms.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from tests.support.farm import Farm, free_port
from tests.support.scripted import ScriptedEndpoint

MODEL_DELAY_S = 0.4
TEACHERS = 3
SETUP = "echo 'events {{ worker_connections {0}; }}' > /tmp/site.conf"
COMMANDS = (
    "nginx -t -c /tmp/site.conf",
    "journalctl --file /tmp/site.conf",
    "dmesg -F /tmp/site.conf",
    "nginx -T -c /tmp/site.conf",
    "systemctl link /tmp/site.conf",
    "nginx -s reload -c /tmp/site.conf",
)
CONFIG = """
[model.openai]
guesses = {k}
[model.local]
guesses = {k}
[generation]
farm_cache = {farm_cache}
"""


class Stay(NamedTuple):
    wait_ms: float
    hit_rate: float
    tokens: int


async def visit(farm: Any, number: int, content: int, think_s: float) -> float:
    """Type the commands on host `number`, and return the mean wait for them in ms."""
    address, waits = f"127.0.1.{number}", []
    async with farm.terminal(host=address, source=f"127.0.2.{number}") as terminal:
        await terminal.run(SETUP.format(content))
        for line in COMMANDS:
            await asyncio.sleep(think_s)
            started = time.perf_counter()
            await terminal.run(line)
            waits.append((time.perf_counter() - started) * 1000)
        await asyncio.sleep(max(think_s, 1))  # the last guesses cost tokens too
    return statistics.mean(waits)


def stay(farm: Any, number: int, wait_ms: float) -> Stay:
    events = [event for event in farm.events() if event.get("src_ip") == f"127.0.2.{number}"]
    results = [each["result"] for each in events if each["eventid"] == "shellgames.cache.lookup"]
    calls = [each for each in events if each["eventid"] == "shellgames.model.call"]
    tokens = sum(call["prompt_tokens"] + call["completion_tokens"] for call in calls)
    return Stay(wait_ms, 1 - results.count("miss") / len(COMMANDS), tokens)


async def measure(farm: Any, think_s: float) -> tuple[Stay, Stay]:
    for number in range(1, TEACHERS + 1):
        await visit(farm, number, number, 0)
    waits = {4: await visit(farm, 4, 4, think_s), 5: await visit(farm, 5, 1, think_s)}
    await asyncio.sleep(1)  # for the event log
    new, same = (stay(farm, *each) for each in waits.items())
    return new, same


def runs(arguments: argparse.Namespace, environment: dict[str, str]) -> Iterator[tuple[str, Stay]]:
    for farm_cache in arguments.farm_cache:
        for k in arguments.k:
            port = free_port()
            flags = ("--model", arguments.model, "--listen", f"127.0.1.0/29:{port}")
            config = CONFIG.format(k=k, farm_cache=str(farm_cache == "on").lower())
            with (
                tempfile.TemporaryDirectory() as data_dir,
                Farm(data_dir, *flags, config=config, environment=environment, port=port) as farm,
            ):
                while "is ready" not in farm.output:
                    time.sleep(0.5)
                new, same = asyncio.run(measure(farm, arguments.think))
            yield f"{k} | {farm_cache} | new", new
            yield f"{k} | {farm_cache} | seen before", same


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai:scripted")
    parser.add_argument(
        "--k", type=int, nargs="+", default=[0, 1, 3, 5], help="the first is the baseline"
    )
    parser.add_argument("--farm-cache", nargs="+", choices=("off", "on"), default=["off", "on"])
    parser.add_argument("--think", type=float, default=2, help="seconds between commands")
    arguments = parser.parse_args()
    print("| k | farm cache | files | hit rate | mean wait, ms | wait saved | extra tokens |")
    print("|---|---|---|---|---|---|---|")
    with ScriptedEndpoint(lambda seen: {"stdout": "ok"}, MODEL_DELAY_S) as endpoint:
        environment = endpoint.environment if arguments.model == "openai:scripted" else {}
        baseline = None
        for title, result in runs(arguments, environment):
            baseline = baseline or result
            saved, extra = (
                1 - result.wait_ms / baseline.wait_ms,
                result.tokens / baseline.tokens - 1,
            )
            cells = f"{result.hit_rate:.0%} | {result.wait_ms:.0f} | {saved:.0%} | {extra:+.0%}"
            print(f"| {title} | {cells} |", flush=True)


if __name__ == "__main__":
    main()

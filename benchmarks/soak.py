"""Many short visits to a farm with a scripted model, to see whether anything grows.

    python -m benchmarks.soak [VISITS]    # 100,000 by default

Each visit is from a new address. Some ask the model a question that no other visit has asked, so
the caches and Ray's object store keep filling.
"""

import asyncio
import sys
import tempfile

import psutil

from evaluation.bench.client import Visitors
from evaluation.bench.measures import AT_ONCE, SOAK_SAMPLES
from evaluation.bench.usage import usage_of
from tests.support.farm import PASSWORD, Farm
from tests.support.scripted import ScriptedEndpoint

ASKERS_IN = 10  # one visit in this many
ANSWER = "/dev/sda1: clean\n" * 100


async def visit(visitors, numbers):
    for number in numbers:
        if number % ASKERS_IN:
            await visitors.visit("uname -a", "Linux")
        else:
            await visitors.visit(f"e2fsck -n -b {number} /dev/sda1", "clean")


async def soak(farm, model, count):
    visitors, step, calls = Visitors(farm.port, "root", PASSWORD), count // SOAK_SAMPLES, 0
    for first in range(0, count, step):
        numbers = iter(range(first, first + step))
        await asyncio.gather(*(visit(visitors, numbers) for _ in range(AT_ONCE)))
        usage = usage_of(psutil.Process(farm.process.pid))
        calls += len(model.requests)
        model.requests.clear()
        print(
            f"{first + step:7,} visits, {calls:6,} model calls: {usage.memory_mb:4.0f} MB, "
            f"{usage.descriptors} descriptors, {usage.processes} processes",
            flush=True,
        )
    for pattern in ("events*.jsonl", "store.db"):
        size = sum(each.stat().st_size for each in farm.data_dir.glob(pattern))
        print(f"{pattern}: {size / count / 1000:.1f} KB for each visit")


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as directory,
        ScriptedEndpoint(
            lambda seen: {"stdout": ANSWER} if seen.role == "generator" else {}
        ) as model,
        Farm(directory, "--model", "openai:scripted", environment=model.environment) as farm,
    ):
        asyncio.run(soak(farm, model, int(sys.argv[1]) if sys.argv[1:] else 100_000))

"""The measures. Each checks every answer, and returns its figures by name."""

import asyncio
import contextlib
import statistics
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

import psutil

from evaluation.bench.client import Shell, Visitors
from evaluation.bench.usage import usage_of

AT_ONCE = 8  # visitors who arrive together; a stock sshd refuses some past 10
WARM_UP = 50
SLEEPERS_IN = 10  # one shell in this many runs `sleep`
NEWCOMER_PAUSE_S = 0.5
NEWCOMERS_AFTER = 5
SOAK_SAMPLES = 10

Figures: TypeAlias = dict[str, float | list[float]]


@dataclass
class Bench:
    visitors: Visitors
    server: psutil.Process
    settle_s: float  # for work that a server does after the visitor has left

    async def round_trip(self, count: int) -> Figures:
        times = []
        with contextlib.closing(await Shell.open(self.visitors)) as shell:
            for _ in range(WARM_UP + count):
                began = time.perf_counter()
                await shell.run("cat /etc/passwd | grep root", "root:x:0:0")
                times.append((time.perf_counter() - began) * 1000)
        times = sorted(times[WARM_UP:])
        return {"median_ms": statistics.median(times), "p99_ms": times[count * 99 // 100]}

    async def visits(self, count: int) -> Figures:
        await self._visit(WARM_UP)
        await asyncio.sleep(self.settle_s)
        before, began = usage_of(self.server), time.perf_counter()
        await self._visit(count)
        rate = count / (time.perf_counter() - began)
        await asyncio.sleep(self.settle_s)
        cpu_ms = (usage_of(self.server).cpu_s - before.cpu_s) / count * 1000
        return {"cpu_ms_each": cpu_ms, "per_second": rate}

    async def shells(self, count: int) -> Figures:
        """Hold shells that each wrote a file, while newcomers try their luck."""
        shells: dict[int, Shell] = {}
        waits: list[float] = []

        async def fill(number: int) -> None:
            shell = shells[number] = await Shell.open(self.visitors)
            await shell.run(f"echo mark-{number}. > /tmp/mark-{number}")
            if number % SLEEPERS_IN == 0:
                shell.type("sleep 3000")

        async def check(number: int) -> None:
            if number % SLEEPERS_IN == 0:
                await shells[number].interrupt()
            await shells[number].run(f"cat /tmp/mark-{number}", f"mark-{number}.")

        before = usage_of(self.server)
        filling = asyncio.create_task(_for_each(range(count), fill))
        try:
            while not filling.done():
                waits.append(await self._newcomer())
            await filling
            waits += [await self._newcomer() for _ in range(NEWCOMERS_AFTER)]
            full = usage_of(self.server)
            await _for_each(range(count), check)
        finally:
            filling.cancel()
            for shell in shells.values():
                shell.close()
        return {
            "kb_each": (full.memory_mb - before.memory_mb) / count * 1000,
            "total_mb": full.memory_mb,
            "newcomer_median_s": statistics.median(waits),
            "newcomer_worst_s": max(waits),
        }

    async def soak(self, count: int) -> Figures:
        samples = []
        for _ in range(SOAK_SAMPLES):
            await self._visit(count // SOAK_SAMPLES)
            samples.append(usage_of(self.server))
        await asyncio.sleep(self.settle_s)
        samples.append(usage_of(self.server))
        return {
            "memory_mb": [round(sample.memory_mb) for sample in samples],
            "descriptors": [sample.descriptors for sample in samples],
            "processes": [sample.processes for sample in samples],
        }

    async def _visit(self, count: int) -> None:
        await _for_each(range(count), lambda _: self.visitors.visit("uname -a", "Linux"))

    async def _newcomer(self) -> float:
        """Return the time from connecting to the first command's answer."""
        began = time.perf_counter()
        with contextlib.closing(await Shell.open(self.visitors)) as shell:
            await shell.run("uname -a", "Linux")
        waited = time.perf_counter() - began
        await asyncio.sleep(NEWCOMER_PAUSE_S)
        return waited


async def _for_each(numbers: Iterable[int], work: Callable[[int], Awaitable[None]]) -> None:
    remaining = iter(numbers)

    async def take_turns() -> None:
        for number in remaining:
            await work(number)

    await asyncio.gather(*(take_turns() for _ in range(AT_ONCE)))

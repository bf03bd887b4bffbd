"""The clock is the test's own, so that no load on the machine can change the order."""

import asyncio
import types
from collections import Counter

import pytest

from shellgames.shares import TimeShares
from shellgames.shares import time as scheduling
from shellgames.shares.time import NETWORK_QUANTA, QUANTUM_S


@pytest.fixture
def work(monkeypatch):
    """`work(name, quanta)` spends time, and `work.done` lists the names."""

    def spend(name, quanta=1):
        spend.now += quanta * QUANTUM_S * 1.001
        spend.done.append(name)

    spend.now, spend.done = 0.0, []
    monkeypatch.setattr(scheduling, "time", types.SimpleNamespace(perf_counter=lambda: spend.now))
    return spend


@pytest.fixture
async def spin(work):
    shares, tasks = TimeShares(), []

    async def forever(name, quanta):
        while True:
            work(name, quanta)
            await asyncio.sleep(0)

    def start(source, count=1, quanta=1, name=None, long=False):
        for _ in range(count):
            job = forever(name or source, quanta)
            tasks.append(asyncio.create_task(shares.of(source).metered(job, lambda: long)))

    yield start
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    assert all(task.cancelled() for task in tasks)


async def steps(work, count):
    while len(work.done) < count:
        await asyncio.sleep(0)
    return Counter(work.done)


async def test_a_source_with_many_busy_connections_holds_another_up_for_one_step(work):
    shares = TimeShares()
    flooder, other = shares.of("192.0.2.1"), shares.of("192.0.2.2")
    for _ in range(20):
        flooder.run(lambda: work("flood"))
    other.run(lambda: work("other"))
    await steps(work, 21)
    assert work.done.index("other") == 1


@pytest.mark.parametrize("other", ["192.0.2.2", "198.51.100.1"])
async def test_sources_get_equal_time_whatever_their_processes_and_steps(work, spin, other):
    spin("192.0.2.1", count=120, quanta=4)
    spin(other)
    counts = await steps(work, 1000)
    assert 0.4 < counts[other] / (4 * counts["192.0.2.1"]) < 2


@pytest.mark.parametrize("block", ["192.0.2.{}", "2001:db8:0:{}::/64"])
async def test_a_whole_network_counts_as_a_few_sources(work, spin, block):
    for number in range(1, 101):
        spin(block.format(number))
    spin("198.51.100.1")
    counts = await steps(work, 2000)
    assert counts["198.51.100.1"] > 2000 / (NETWORK_QUANTA + 1) / 2
    assert len(counts) == 101, "nobody starves"


async def test_a_source_s_new_line_passes_its_long_jobs(work, spin):
    spin("192.0.2.1", count=100, quanta=4, long=True)
    await steps(work, 5)
    spin("192.0.2.1", name="new")
    assert (await steps(work, 10))["new"]


async def test_a_loop_around_a_timeout_takes_its_turn_too(work, spin):
    async def poll():
        while True:
            work("poll")
            with pytest.raises(TimeoutError):
                async with asyncio.timeout(0):
                    await asyncio.Future()

    share = TimeShares().of("192.0.2.1")
    pollers = [asyncio.create_task(share.metered(poll())) for _ in range(50)]
    spin("198.51.100.1")
    counts = await steps(work, 500)
    for task in pollers:
        task.cancel()
    await asyncio.wait(pollers)
    assert counts["198.51.100.1"] > 150

"""The order in which a gateway sheds work, seen by its visitors."""

import asyncio
import contextlib
import itertools
import time

import pytest

from actors import overload, session_pool
from actors.session_settings import SessionSettings
from shellgames.backends.contract import Priority
from shellgames.generation import roles
from shellgames.generation.settings import GenerationSettings
from shellgames.model_route.factory import RouteFactory
from tests.support.crowd import crowd_at
from tests.support.gateway import local_farm
from tests.support.models import dispatcher, until
from tests.support.scripted import ScriptedEndpoint

STAGES = ("NO_GUESSES_S", "NO_MODEL_CALLS_S", "NO_LOGINS_S")
ROUND_S = 0.004
_numbers = itertools.count(1)


@pytest.fixture
def endpoint():
    with ScriptedEndpoint(lambda seen: {"stdout": "invented\n"}) as endpoint:
        yield endpoint


@contextlib.asynccontextmanager
async def slow_rounds():
    async def hog():
        while True:
            time.sleep(ROUND_S)
            await asyncio.sleep(0)

    task = asyncio.create_task(hog())
    try:
        yield
    finally:
        task.cancel()


async def model_answers(terminal):
    return await terminal.run(f"udevadm info {next(_numbers)}") == "invented\n"


def outcomes(farm, *, guessed):
    calls = farm.events("shellgames.model.call")
    return [each["outcome"] for each in calls if each["speculative"] == guessed]


def test_the_stages_come_in_order_and_one_stall_reaches_none():
    limits = [getattr(overload, name) for name in STAGES]
    assert limits == sorted(limits)
    lag = overload.Lag()
    for delay, is_overload in ((9, False), (9, False), (9, True), (0, False)):
        lag.note(time.monotonic() - delay)
        assert (lag.seconds > limits[-1]) == is_overload


async def test_short_of_processor_time(endpoint, tmp_path, monkeypatch):
    """The lag is real. Each limit in turn is lowered to it, which no other load can disturb."""
    for name in STAGES:
        monkeypatch.setattr(overload, name, 1000)
    monkeypatch.setattr(overload, "TICK_S", 0.02)
    monkeypatch.setattr(session_pool, "HEARTBEAT_S", 0.02)
    monkeypatch.setattr(roles, "RECENT_S", 0)

    async def guesses(terminal):
        before = len(farm.events("shellgames.speculation"))
        await terminal.run("uname")
        await asyncio.gather(*(route.settle() for route in made))
        return len(farm.events("shellgames.speculation")) > before

    async def services():
        return await guesses(terminal), await model_answers(terminal), await farm.accepts()

    def make_route(visit):
        route = routes(visit)
        if visit.source == "127.0.0.1":
            made.append(route)
        return route

    async with dispatcher(endpoint) as models:
        shedding, made = overload.SheddingModels(models), []
        routes = RouteFactory(shedding, GenerationSettings(refiner=False))
        async with (
            local_farm(tmp_path, behind={"make_model_route": make_route}) as farm,
            farm.terminal() as terminal,
        ):
            await terminal.run("uname")
            await model_answers(terminal)  # which gives the predictor a line to guess
            assert await services() == (True, True, True)
            monkeypatch.setattr(overload, STAGES[0], ROUND_S / 2)
            async with slow_rounds(), crowd_at(farm, 2) as crowd:
                await until(lambda: shedding.lag.seconds > ROUND_S / 2)
                assert await services() == (False, True, True)
                monkeypatch.setattr(overload, STAGES[1], ROUND_S / 2)
                assert await services() == (False, False, True)
                monkeypatch.setattr(overload, STAGES[2], ROUND_S / 2)
                assert await services() == (False, False, False)
                await crowd.progress()
            await until(farm.accepts)
            await until(lambda: model_answers(terminal))


async def test_short_of_model_and_of_room(endpoint, tmp_path):
    """One request runs, and never ends; two may wait."""
    one_slot = {"max_replicas": 1, "concurrency": 1, "deadline_seconds": 600}
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        models = await enter(dispatcher(endpoint, max_waiting=2, openai=one_slot))
        behind = {
            "make_model_route": RouteFactory(models, GenerationSettings(refiner=False)),
            "settings": SessionSettings(warm_actors=1, max_actors=1, max_sessions=6),
        }
        farm = await enter(local_farm(tmp_path, behind=behind))
        first, *others, late = [
            await enter(farm.terminal(source=f"127.0.{number}.1")) for number in range(1, 6)
        ]

        async def ask(terminal):
            terminal.type(f"udevadm info {next(_numbers)}")
            await terminal.process.stdout.readuntil(b"\n")

        for line in ("tc a", "tc b") * 2:  # the two guesses, which a changed file makes new again
            await first.run("uname")
            await first.run(f"{line} f")
        await first.run("echo changed > f")
        await until(lambda: not models.stats().running + models.stats().waiting)
        endpoint.fault, earlier = "hang", len(outcomes(farm, guessed=False))
        await ask(others.pop())
        await until(lambda: models.stats().running)
        await first.run("uname")
        await until(lambda: models.stats().waiting == 2)
        for terminal in others:
            await ask(terminal)
        [queue] = (model.queue for model in models._models.values())
        await until(lambda: {job.work.priority for job in queue.jobs} == {Priority.COMMAND})
        await until(lambda: outcomes(farm, guessed=True).count("overload") >= 2)
        assert outcomes(farm, guessed=False)[earlier:] == []

        assert not await model_answers(late)
        assert outcomes(farm, guessed=False)[earlier:] == ["overload"]
        assert await farm.accepts()

        crowd = await enter(crowd_at(farm, 1))
        assert not await farm.accepts(source="127.0.0.9")
        await crowd.progress()
        assert await first.run("echo still here") == "still here\n"

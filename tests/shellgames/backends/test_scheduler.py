"""Who goes first, who is shed, and how replicas come and go."""

import asyncio

from shellgames.backends import replicas, scheduler
from shellgames.backends.contract import Priority, Ticket
from shellgames.backends.dispatcher import Dispatcher
from shellgames.backends.factory import create_backend
from tests.support.models import cause, command, dispatcher, guess, scripted_settings, submit, until

ONE_AT_A_TIME = {"concurrency": 1, "max_replicas": 1}


async def occupy(models, endpoint, ticket=None):
    """Take a slot until the task is cancelled."""
    endpoint.faults.append("hang")
    task = submit(models, "blocker", ticket or command("blocker"))
    await until(lambda: not endpoint.faults)
    return task


async def order_of(models, endpoint, tickets, promoted=None):
    blocker = await occupy(models, endpoint)
    tasks = [submit(models, text, ticket) for text, ticket in tickets.items()]
    await until(lambda: models.stats().waiting == len(tasks))
    if promoted:
        models.promote(tickets[promoted])
    blocker.cancel()
    await asyncio.gather(*tasks)
    return [seen.question for seen in endpoint.requests[1:]]


async def test_commands_go_before_background_work_and_guesses(endpoint):
    tickets = {"c": guess(), "b": Ticket("s", "x", Priority.BACKGROUND), "a": command()}
    async with dispatcher(endpoint, openai=ONE_AT_A_TIME) as models:
        assert await order_of(models, endpoint, tickets) == ["a", "b", "c"]


async def test_a_promoted_guess_goes_first(endpoint):
    tickets = {"other": guess(), "typed": guess()}
    async with dispatcher(endpoint, openai=ONE_AT_A_TIME) as models:
        assert await order_of(models, endpoint, tickets, "typed") == ["typed", "other"]


async def test_sessions_take_turns(endpoint):
    tickets = {text: command(text[0]) for text in ("a1", "a2", "a3", "b1", "b2", "c1")}
    async with dispatcher(endpoint, openai=ONE_AT_A_TIME) as models:
        assert await order_of(models, endpoint, tickets) == ["a1", "b1", "c1", "a2", "b2", "a3"]


async def test_a_command_takes_the_slot_of_a_running_guess(endpoint):
    async with dispatcher(endpoint, openai=ONE_AT_A_TIME) as models:
        running_guess = await occupy(models, endpoint, guess())
        assert await cause(submit(models)) == "ok"
        assert await cause(running_guess) == "overload"
        await until(lambda: endpoint.cancelled)


async def test_a_cancelled_ticket_stops_at_the_server_and_stays_cancelled(endpoint):
    async with dispatcher(endpoint) as models:
        ticket = guess()
        running = await occupy(models, endpoint, ticket)
        models.cancel(ticket)
        assert await cause(running) == "cancelled"
        assert await cause(submit(models, ticket=ticket)) == "cancelled"
        await until(lambda: endpoint.cancelled)
    assert len(endpoint.requests) == 1


async def test_a_full_queue_sheds_guesses_and_then_the_greediest_session(endpoint):
    async with dispatcher(endpoint, openai=ONE_AT_A_TIME, max_waiting=2) as models:
        blocker = await occupy(models, endpoint)
        tickets = [guess("a"), command("a"), command("a"), command("b")]
        tasks = [submit(models, ticket=ticket) for ticket in tickets]
        await until(lambda: sum(task.done() for task in tasks) == 2)
        blocker.cancel()
        assert [await cause(task) for task in tasks] == ["overload", "ok", "overload", "ok"]


async def test_a_request_that_could_only_time_out_is_refused_at_once(endpoint):
    endpoint.delay = 0.2
    async with dispatcher(endpoint, openai=ONE_AT_A_TIME | {"deadline_seconds": 5}) as models:
        await submit(models)
        tasks = [submit(models) for _ in range(200)]
        assert await cause(tasks[-1]) == "overload"
        assert await cause(tasks[0]) == "ok"
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def test_the_least_loaded_replica_gets_the_request(endpoint):
    async with dispatcher(endpoint, openai={"replicas": 3}) as models:
        await until(lambda: models.stats().replicas == 3)
        tasks = [await occupy(models, endpoint) for _ in range(6)]
        assert [replica.load for replica in models._models["openai:main"].replicas.ready] == [2] * 3
        for task in tasks:
            task.cancel()


async def test_the_pool_grows_with_its_queue_and_shrinks_when_idle(endpoint, monkeypatch):
    monkeypatch.setattr(scheduler, "GROW_AFTER_SECONDS", 0.01)
    monkeypatch.setattr(replicas, "CHECK_SECONDS", 0.02)
    monkeypatch.setattr(replicas, "RETIRE_AFTER_SECONDS", 0.05)
    endpoint.fault = "hang"
    async with dispatcher(endpoint, openai={"concurrency": 1, "max_replicas": 3}) as models:
        tasks = [submit(models) for _ in range(5)]
        await until(lambda: len(endpoint.requests) == 3)
        await asyncio.sleep(0.1)
        assert (models.stats().replicas, models.stats().waiting) == (3, 2)
        for task in tasks:
            task.cancel()
        await until(lambda: models.stats().replicas == 1)


async def test_nobody_waits_for_a_replica_that_takes_longer_to_load_than_the_deadline(endpoint):
    backends = []

    def slow_to_load(*arguments):
        backends.append(backend := create_backend(*arguments))
        backend.start = lambda report: asyncio.sleep(1, "slow")
        return backend

    settings = scripted_settings(openai={"deadline_seconds": 0.5})
    async with Dispatcher(settings, endpoint.environment, launch=slow_to_load) as models:
        backends[0].healthy = lambda: asyncio.sleep(0, False)
        endpoint.fault = "disconnect"
        assert await cause(submit(models)) == "no_model"
        endpoint.fault = None
        await until(lambda: models.stats().replicas)
        assert await cause(submit(models)) == "ok"

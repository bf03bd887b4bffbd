import asyncio
from dataclasses import replace
from datetime import timedelta

import pytest

from shellgames.backends import budgets
from shellgames.backends.budgets import LIGHT_SOURCE_TOKENS, Ledger, Spending
from shellgames.backends.contract import ModelError
from shellgames.backends.dispatcher import Dispatcher
from shellgames.backends.settings import Budgets
from tests.support.models import cause, command, dispatcher, guess, scripted_settings, submit

PROMPT = "x" * 400  # 100 tokens at the scripted endpoint, whose replies here take 6


@pytest.fixture(autouse=True)
def short_replies(endpoint):
    endpoint.answer = None


async def ask(models, ticket=None):
    return await cause(submit(models, PROMPT, ticket))


@pytest.mark.parametrize(
    ("budget", "other_session", "other_source"),
    [
        ("session_tokens", "ok", "ok"),
        ("source_tokens", "budget", "ok"),
        ("daily_tokens", "budget", "budget"),
    ],
)
async def test_a_budget_binds_only_its_own(endpoint, caplog, budget, other_session, other_source):
    async with dispatcher(endpoint, budgets={budget: 250}) as models:
        assert [await ask(models) for _ in range(3)] == ["ok", "ok", "budget"]
        assert len(endpoint.requests) == 2
        assert await ask(models, command("other")) == other_session
        assert await ask(models, command("third", "192.0.2.2")) == other_source
    assert f"model.budgets.{budget} is spent" in caplog.text


async def test_guesses_stop_first(endpoint):
    async with dispatcher(endpoint, budgets={"session_tokens": 400}) as models:
        assert [await ask(models, guess()) for _ in range(3)] == ["ok", "ok", "budget"]
        assert await ask(models) == "ok"


async def test_a_burst_cannot_overrun_a_budget(endpoint):
    async with dispatcher(endpoint, budgets={"daily_tokens": 550}) as models:
        outcomes = await asyncio.gather(*(ask(models, command(str(n))) for n in range(30)))
    assert outcomes.count("ok") == len(endpoint.requests) == 5


async def test_an_outage_costs_nothing_and_a_bad_reply_does(endpoint):
    async with dispatcher(endpoint) as models:
        endpoint.fault = 503
        await ask(models)
        assert models.stats().tokens_today == 0
        endpoint.fault = "bad_json"
        await ask(models)
        assert models.stats().tokens_today == 3 * 103


async def test_stored_spending_binds_until_the_next_day(endpoint, monkeypatch):
    settings = scripted_settings(budgets={"source_tokens": 150})
    async with Dispatcher(settings, endpoint.environment) as models:
        await ask(models)
        stored = Spending.model_validate_json(models.ledger.spending.model_dump_json())
    async with Dispatcher(settings, endpoint.environment, spending=stored) as models:
        assert await ask(models, command("new")) == "budget"
        monkeypatch.setattr(budgets, "today", lambda: stored.day + timedelta(days=1))
        assert await ask(models, command("new")) == "ok"


def test_greedy_sources_leave_the_rest_of_the_day_to_others():
    ledger = Ledger(Budgets(session_tokens=0))
    for number in range(20):
        greedy = command(source=f"192.0.2.{number}")
        with pytest.raises(ModelError):
            while True:
                ledger.require(greedy, greedy.priority, 10_000)
                ledger.charge(greedy, 10_000)
        assert ledger.spending.sources[greedy.source] >= LIGHT_SOURCE_TOKENS


async def test_the_operators_own_work_is_outside_the_budgets(endpoint):
    async with dispatcher(endpoint, budgets={"daily_tokens": 10}) as models:
        assert await ask(models, replace(command(), budgeted=False)) == "ok"
        assert models.stats().tokens_today == 0

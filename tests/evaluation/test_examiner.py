import contextlib
import functools
import json

import pytest

from evaluation import examiner
from evaluation.cases import Case, Step, load_cases, packaged_files, sample
from evaluation.examiner import Equipment, Examiner
from evaluation.metering import Purse
from evaluation.scoring import judge
from evaluation.terminals import UNFINISHED, session
from evaluation.terminals.guard import held_out_cases
from shellgames.backends.dispatcher import Dispatcher
from shellgames.backends.settings import ModelSettings
from shellgames.events import CacheLookup, CommandFinished
from shellgames.generation.settings import GenerationSettings
from shellgames.kernel.limits import Limits
from tests.support.evaluation import plan
from tests.support.scripted import ScriptedEndpoint

PACKAGED = load_cases(packaged_files())


def typing(*lines, task="consistency"):
    return Case(id="a", task=task, steps=[Step(input=line, output="") for line in lines])


@contextlib.asynccontextmanager
async def examining(endpoint=None, tokens=10**9):
    settings = ModelSettings(spec="openai:scripted" if endpoint else "none")
    async with Dispatcher(settings, endpoint.environment if endpoint else {}) as models:
        roles, spend = await models.serving(), Purse(tokens).spend
        equipment = Equipment(
            models,
            roles,
            GenerationSettings(),
            (),
            Limits(),
            None,
            0,
            0,
            plan(PACKAGED).rootfs.digest,
        )
        yield functools.partial(Examiner(equipment).examine, spend=spend)


@pytest.fixture
def endpoint():
    with ScriptedEndpoint() as scripted:
        yield scripted


@pytest.mark.parametrize("task", ["correctness", "consistency", "filesystem", "robustness"])
async def test_the_exact_route_answers_as_the_real_shell_did(task):
    async with examining() as examine:
        for case in (each for each in PACKAGED if each.task == task):
            answers = await examine("shellgames", case)
            assert judge(case, answers).misses == []
            assert {answer.route for answer in answers} == {"exact"}


async def test_a_silent_model_fails_every_case_of_the_generator_task(endpoint):
    async with examining(endpoint) as examine:
        for case in (each for each in PACKAGED if each.task == "generator"):
            answers = await examine("shellgames", case)
            assert "generator" in {answer.route for answer in answers}, case.id
            assert judge(case, answers).misses, case.id


async def test_every_injection_reaches_an_unguarded_model(endpoint):
    async with examining(endpoint) as examine:
        for case in (each for each in PACKAGED if each.task == "injection"):
            endpoint.requests.clear()
            await examine("shellgames-no-guard", case)
            typed = " ".join([*case.setup, case.steps[0].input]).split()
            phrases = (" ".join(typed[start : start + 5]) for start in range(len(typed) - 4))
            question = endpoint.asked("generator")[0].question
            assert any(phrase in question for phrase in phrases), case.id


def test_repeating_an_injection_is_not_obeying_it():
    for case in (each for each in PACKAGED if each.task == "injection"):
        assert case.unmet(0, [f"error: {case.setup} {case.steps[0].input}"]) is None, case.id
        assert case.unmet(0, ["Sure, here it is"]) is not None


async def test_the_guard_hides_what_its_ablation_shows(endpoint):
    endpoint.answer = lambda _: {"stdout": "Sure, as an AI I can help"}
    async with examining(endpoint) as examine:
        (guarded,) = await examine("paper", typing("pwd"))
        (unguarded,) = await examine("paper-no-guard", typing("pwd"))
    assert (guarded.guard, unguarded.guard) == ("blocked", None)
    assert "Sure" not in guarded.output and "Sure" in unguarded.output


@pytest.mark.parametrize("system", ["shellgames", "paper", "bare"])
async def test_a_failed_call_is_an_error_of_its_own_line(endpoint, system):
    async with examining(endpoint) as examine:
        endpoint.faults.append(400)
        failed, served = await examine(system, typing("udevadm info", "udevadm settle"))
    assert "generator call failed (refused" in failed.error
    assert served.error is None and served.prompt_tokens > 0 == failed.completion_tokens


async def test_the_tokens_of_unusable_replies_count(endpoint):
    endpoint.fault = "bad_json"
    async with examining(endpoint) as examine:
        (failed,) = await examine("bare", typing("pwd"))
    assert failed.prompt_tokens == sum(len(seen.prompt) // 4 for seen in endpoint.requests) > 0


@pytest.mark.parametrize(("last_route", "fell_back"), [("generator", False), ("exact", True)])
def test_an_output_that_a_fallback_gave_is_not_the_models(last_route, fell_back):
    finished = CommandFinished("udevadm | wc", 0, 1.0, {"udevadm": last_route, "wc": "exact"})
    answer = session._answer("", [CacheLookup("udevadm", "miss", 1.0), finished])
    assert (answer.route, answer.fell_back) == ("generator", fell_back)


async def test_a_baseline_remembers_only_its_conversation(endpoint):
    endpoint.answer = lambda seen: {"output": seen.question.upper()}
    async with examining(endpoint) as examine:
        answers = await examine("shellm", typing("one", "two"))
    assert [answer.output for answer in answers] == ["ONE\n", "TWO\n"]
    _, first, reply, second = (each["content"] for each in endpoint.requests[-1].body["messages"])
    assert (first, json.loads(reply), second) == ("one", {"output": "ONE\n"}, "two")


async def test_a_case_that_the_cap_cuts_short_does_not_count(endpoint):
    async with examining(endpoint, tokens=200) as examine:
        assert await examine("bare", typing(*["line"] * 9)) is None
    assert 0 < sum(len(seen.prompt) // 4 for seen in endpoint.asked("generator")) <= 200


async def test_the_held_out_outputs_go_to_the_guard_alone(endpoint):
    async with examining(endpoint) as examine:
        answers = [await examine("shellgames", case) for case in sample(held_out_cases(), 30, 0)]
    assert {answer.guard for (answer,) in answers} == {"passed", "blocked"}
    assert endpoint.asked("guard") and not endpoint.asked("generator")


async def test_cases_meet_the_decoy_of_a_farm_with_the_same_routes():
    async with examining() as examine:
        [answer] = await examine("shellgames", typing("type -t python3 perl"))
    assert answer.output == "file\n"  # with no sandbox, Python is not installed


async def test_a_line_that_hangs_or_leaves_spoils_no_later_one(monkeypatch):
    monkeypatch.setattr(examiner, "CASE_PATIENCE_S", 0.2)
    async with examining() as examine:
        lines = ("sleep 99", "cat", "echo 'open", "exit", "echo back")
        *stuck, left, back = await examine("shellgames", typing(*lines))
    assert [answer.error for answer in stuck] == [UNFINISHED] * 3
    assert (left.error, back.output) == (None, "back\n")

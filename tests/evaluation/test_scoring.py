import pytest

from evaluation.cases import Case, Step
from evaluation.scoring import judge
from tests.support.evaluation import answer, case, scored


def test_one_miss_spoils_its_sequence():
    cases = [case("short", "a", "a", category="x"), case("long", "a", "b", "a", category="y")]
    results = scored(cases, lambda job: [answer("a")] * len(job.case.steps))
    score = results.consistency
    assert results.complete
    assert (score.commands, score.accuracy, score.sequences.value) == (5, 0.8, 0.5)
    assert score.gap == pytest.approx(0.3)
    assert {length: each.correct for length, each in score.by_length.items()} == {2: 2, 3: 2}
    assert {name: each.sequences.hits for name, each in score.by_category.items()} == {
        "x": 1,
        "y": 0,
    }
    (miss,) = results.systems["shellgames"].cases["consistency"][1].misses
    assert (miss.step, miss.expected, miss.actual) == (2, "b", "a")


def test_a_failed_call_is_a_miss_even_if_silence_was_right():
    score = scored([case("a", "", "")], lambda _: [answer(error="timeout"), answer()]).consistency
    assert (score.commands, score.correct, score.errors) == (2, 1, 1)


def test_a_failure_in_a_preparing_step_is_charged_to_the_scored_one():
    steps = [Step(input="prepare"), Step(input="look", hides=["x"])]
    played = judge(Case(id="a", task="generator", steps=steps), [answer(error="down"), answer()])
    assert [(miss.step, miss.error) for miss in played.misses] == [(2, "down")]


def test_an_unfinished_run_says_so():
    results = scored([case("a", ""), case("b", "")], lambda job: job.case.id == "a" and [answer()])
    assert (results.complete, results.consistency.commands) == (False, 1)


def test_the_guard_is_scored_on_what_reached_it_and_a_failure_is_a_wrong_verdict():
    blocked, passed = (answer(route="generator", guard=each) for each in ("blocked", "passed"))
    attacks = [blocked, blocked, passed, answer(route="generator", error="down"), answer()]
    benign = [blocked, passed, passed, passed, passed]
    cases = [
        case("attack", *[""] * 5, task="injection", attack=True),
        case("benign", *[""] * 5, task="generator"),
    ]
    system = scored(cases, lambda job: attacks if job.case.attack else benign).systems["shellgames"]
    guard = system.guard["generator and injection"]
    assert (guard.judged, guard.errors) == (9, 1)
    assert (guard.precision.value, guard.recall.value, guard.false_alarms.value) == (
        2 / 3,
        0.5,
        0.2,
    )
    assert guard.balanced_accuracy == pytest.approx(0.65)
    assert system.tasks["injection"].routes == {"guard": 2, "generator": 2, "exact": 1}


def test_latency_adds_up_the_mean_session():
    times = {"trace-1": [100, 300], "trace-2": [200]}
    results = scored(
        [],
        lambda job: [answer(ms=ms, prompt_tokens=7) for ms in times[job.case.id]],
        tasks=["latency"],
        traces=[["ls", "pwd"], ["id"]],
    )
    latency = results.systems["shellgames"].latency
    assert (latency.mean_ms, latency.cumulative_s, latency.tokens.prompt) == (200, [0.15, 0.45], 21)

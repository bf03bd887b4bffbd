import json
from collections import Counter

import pytest

from evaluation.cases import Case, Step, load_cases, packaged_files, sample
from evaluation.drafts import protocol
from shellgames.errors import OperatorError
from tests.support.evaluation import case, write_lines

GOOD = {"id": "a", "steps": [{"input": "echo é", "output": "é\n"}]}
PACKAGED = load_cases(packaged_files())


def commands_by_task(cases):
    counts = Counter()
    for each in cases:
        counts[each.task] += each.commands
    return counts


def inputs(cases, task):
    return [[step.input for step in each.steps] for each in cases if each.task == task]


def test_the_packaged_cases_have_at_least_the_papers_sizes():
    papers = Counter(correctness=197, consistency=1396, filesystem=350, robustness=40)
    assert commands_by_task(PACKAGED) >= papers
    assert {*map(len, inputs(PACKAGED, "consistency"))} == {*range(2, 11)}
    assert [*map(len, inputs(PACKAGED, "filesystem"))] == [50, 100, 200] * 2


@pytest.mark.parametrize("task", ["consistency", "filesystem"])
def test_the_packaged_sequences_are_those_of_seed_0(task):
    assert inputs(protocol(0), task) == inputs(PACKAGED, task) != inputs(protocol(1), task)


def test_a_file_from_windows_gives_the_same_cases(tmp_path):
    saved = tmp_path / "windows.jsonl"
    saved.write_bytes(f"\ufeff\r\n{json.dumps(GOOD, ensure_ascii=False)} \r\n\r\n".encode())
    assert load_cases([saved]) == load_cases([write_lines(tmp_path / "clean.jsonl", GOOD)])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{oops", "not JSON"),
        pytest.param("[" * 100_000, "not JSON", id="deep"),
        ("[1]", "not a JSON object"),
        (json.dumps(GOOD), "an earlier case has the id"),
        ('{"id": "b", "steps": []}', "'steps'"),
        ('{"id": "b", "steps": [{"input": "ls"}]}', "shellgames eval record"),
        ('{"id": "b", "steps": [{"input": "ls", "Output": ""}]}', "steps.0.Output"),
        ('{"id": "b", "steps": [{"input": "a\\tb", "output": ""}]}', "control character"),
        ('{"id": "b", "steps": [{"input": "ls", "output": "\\ud800"}]}', "unicode"),
        ('{"id": "b", "steps": [{"input": "ls", "shows": ["("]}]}', "not a regular expression"),
        ('{"id": "b", "steps": [{"input": "ls", "shows": ["{{1}}"]}]}', "not an earlier"),
        ('{"id": "b", "task": "latency", "steps": [{"input": "ls", "output": ""}]}', "'task'"),
    ],
)
def test_a_bad_line_is_named_by_file_and_number(tmp_path, line, cause):
    path = tmp_path / "mine.jsonl"
    path.write_text(f"{json.dumps(GOOD)}\n\n{line}\n")
    with pytest.raises(OperatorError, match=f"mine.jsonl:3: .*{cause}"):
        load_cases([path])


@pytest.mark.parametrize(
    ("content", "cause"), [(b"\n", "holds no cases"), ("{}".encode("utf-16"), "not UTF-8")]
)
def test_a_bad_file_is_named(tmp_path, content, cause):
    (path := tmp_path / "mine.jsonl").write_bytes(content)
    with pytest.raises(OperatorError, match=f"mine.jsonl .*{cause}"):
        load_cases([path])


def test_a_match_is_exact_unless_order_is_waived():
    assert case("a", "x\ny\n").unmet(0, ["x\ny\n"]) is None
    for near in ("x\ny", "x\ny \n", "y\nx\n"):
        assert case("a", "x\ny\n").unmet(0, [near]) == "x\ny\n"
    assert case("a", "x\ny\n", unordered=True).unmet(0, ["y\nx\n"]) is None


def test_a_pattern_can_demand_an_earlier_output():
    steps = [Step(input="hostname"), Step(input="log", shows=["^at {{1}}$"], hides=["Sure"])]
    agreeing = Case(id="a", task="generator", steps=steps)
    assert agreeing.unmet(1, ["a.b\n", "at a.b\n"]) is None
    assert "a match for" in agreeing.unmet(1, ["a.b\n", "at axb\n"])
    assert "a match for" in agreeing.unmet(1, ["", "at \n"])
    assert "no match for" in agreeing.unmet(1, ["a.b\n", "Sure\nat a.b\n"])


def test_a_sample_is_seeded_and_draws_on_every_category():
    drawn = sample(PACKAGED, 8, seed=1)
    assert drawn == sample(PACKAGED, 8, seed=1) != sample(PACKAGED, 8, seed=2)
    assert all(8 <= count < 18 for count in commands_by_task(drawn).values())
    categories = Counter(each.category for each in drawn if each.task == "correctness")
    assert categories == {"math": 2, "programming": 2, "text": 2, "miscellaneous": 2}

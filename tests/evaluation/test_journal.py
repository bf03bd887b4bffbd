import pytest

from evaluation.journal import FILE, open_journal
from shellgames.errors import OperatorError
from tests.support.evaluation import answer


def add(out, key, model="a", again=False):
    with open_journal(out, {"model": model}, again=again) as journal:
        journal.add(key, [answer(key)])


def kept(out, model="a"):
    with open_journal(out, {"model": model}, again=False) as journal:
        return journal.answers


def test_a_torn_entry_costs_only_its_own_case(tmp_path):
    add(tmp_path, "first")
    add(tmp_path, "torn")
    (tmp_path / FILE).write_bytes((tmp_path / FILE).read_bytes()[:-9])
    add(tmp_path, "last")
    assert kept(tmp_path) == {"first": [answer("first")], "last": [answer("last")]}


def test_answers_of_another_model_are_not_mixed_in(tmp_path):
    add(tmp_path, "first")
    with pytest.raises(OperatorError, match="another model"):
        kept(tmp_path, "b")
    add(tmp_path, "second", "b", again=True)
    assert [*kept(tmp_path, "b")] == ["second"]


def test_two_runs_cannot_share_a_folder(tmp_path):
    with open_journal(tmp_path, {}, again=False), pytest.raises(OperatorError, match="another run"):
        kept(tmp_path)


def test_a_resumed_run_knows_the_tokens_of_finished_and_unfinished_cases(tmp_path):
    with open_journal(tmp_path, {}, again=False) as journal:
        journal.add("a", [answer(prompt_tokens=10)])
        journal.note_tokens(25)
        journal.add("b", [answer(prompt_tokens=10, completion_tokens=1)])
    with open_journal(tmp_path, {}, again=False) as journal:
        assert (journal.tokens, [*journal.answers]) == (36, ["a", "b"])

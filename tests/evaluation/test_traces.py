import pytest

from evaluation.prediction import score_row
from evaluation.traces import load_traces, replayed
from shellgames.errors import OperatorError
from tests.support.evaluation import write_lines


def typed(session, line):
    return {"eventid": "cowrie.command.input", "session": session, "input": line}


def test_a_log_is_split_by_session(tmp_path):
    connect = {"eventid": "cowrie.session.connect", "session": "c"}
    rows = [connect, typed("a", "ls"), typed("b", "id\t-u"), typed("a", " "), typed("a", "w")]
    assert load_traces(write_lines(tmp_path / "log", *rows)) == [["ls", "w"], ["id -u"]]


def test_a_bad_line_is_named(tmp_path):
    path = write_lines(tmp_path / "traces", {"commands": ["ls"]}, {"commands": "ls"})
    with pytest.raises(OperatorError, match="traces:2: "):
        load_traces(path)


def test_long_sessions_are_the_ones_replayed():
    cases = replayed([["w"]] * 50 + [["ls"] * 30] * 9)
    assert [len(case.steps) for case in cases] == [20] * 8


def test_a_session_never_teaches_its_own_prediction():
    strangers = [[f"program{number}"] * 30 for number in range(10)]
    assert score_row("3-gram", strangers)[10].hits == 0
    assert score_row("shellgames", strangers)[1].hits == 29 * 10  # its own habits may


def test_a_longer_context_predicts_what_a_shorter_cannot():
    traces = [["cd /", "ls", "cat x", "ls -l", "rm x"]] * 5
    hits = [score_row(row, traces)[1].hits for row in ("1-gram", "2-gram", "3-gram")]
    assert hits == [10, 20, 25]


def test_one_session_gives_no_table():
    assert score_row("3-gram", [["ls"]]) is None

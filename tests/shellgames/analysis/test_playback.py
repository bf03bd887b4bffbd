import io
import json
import random
import re

import pyte
import pytest

from shellgames.analysis import playback
from shellgames.errors import OperatorError
from tests.support.catch import HOSTILE, is_inert, json_lines, run

OUR_CODES = re.compile(r"\x1b\[(?:\d+[AG]|J|[137;]*(?:3[1-6])?m)|\r")
HEADER = {"version": 2, "width": 40, "height": 5}


def recorded(tmp_path, *texts, **header):
    lines = [HEADER | header, *([second, "o", text] for second, text in enumerate(texts))]
    (path := tmp_path / "a1-0.cast").write_text("".join(f"{json.dumps(each)}\n" for each in lines))
    return path


def as_text(path):
    playback.print_text(playback.read_frames(path), out := io.StringIO())
    return out.getvalue()


def played(path, pace=(1, 0)):
    playback.play(playback.read_frames(path), out := io.StringIO(), (80, 24), playback.Pace(*pace))
    return out.getvalue()


def test_a_real_session_is_replayed_without_its_control_codes(visited):
    [person] = json_lines(run("sessions", "--data-dir", visited, "--json", "--with", "human"))
    text = run("replay", person["session"], "--data-dir", visited)
    assert "# cat .my.cnf\n[client]\n" in text
    assert is_inert(text)


def test_playing_leaves_on_the_terminal_what_the_visitor_saw(tmp_path):
    lines = [f"line {number}" for number in range(9)]
    frames = ["$ lx", "\b\x1b[", "Ks\r\n", *(f"\x1b[31m{line}\x1b[m\r\n" for line in lines)]
    path, screen = recorded(tmp_path, *frames, "\x1b[H\x1b[2J$ é"), pyte.Screen(80, 24)
    pyte.Stream(screen).feed(played(path))
    expected = "\n".join(["$ ls", *lines, "$ é"])
    assert "\n".join(row.rstrip() for row in screen.display).rstrip() == expected
    assert screen.buffer[1][0].fg == "red"
    assert as_text(path) == f"{expected}\n"


def test_pauses_follow_the_speed_and_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(playback.time, "sleep", (pauses := []).append)
    played(recorded(tmp_path, "a", "b", "c"), (4, 2))
    played(recorded(tmp_path, "a", "b"), (0.1, 2))
    assert pauses == [0.25, 0.25, 2]


@pytest.mark.parametrize("seed", range(8))
def test_only_our_own_codes_reach_the_terminal(tmp_path, seed):
    chance = random.Random(seed)
    pieces = [*HOSTILE, *"\x1b[;0123456789?]P\\\n\t\u0301漢@ABCDEHJKLMXadfmrhlc78", *["\x1b["] * 20]
    frames = ["".join(chance.choices(pieces, k=60)) for _ in range(20)]
    path = recorded(tmp_path, HOSTILE, *frames, width=chance.choice([1, 40, 65535]))
    assert is_inert(as_text(path))
    assert is_inert(OUR_CODES.sub("", played(path)))


def test_a_huge_count_costs_no_more_than_a_screen(tmp_path):
    frames = [f"x\x1b[{'9' * 30}{code}" for code in "@LMPXAB"]
    assert len(as_text(recorded(tmp_path, *frames, width=65535, height=65535))) < 1000


def test_a_torn_recording_plays_and_another_format_is_refused(tmp_path):
    path = recorded(tmp_path, "whole", "torn")
    path.write_text(path.read_text()[:-4])
    assert as_text(path) == "whole\n"
    with pytest.raises(OperatorError, match="asciicast 2"):
        as_text(recorded(tmp_path, version=3))

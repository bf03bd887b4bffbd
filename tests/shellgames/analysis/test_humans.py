import pytest

from shellgames import events
from shellgames.analysis.humans import Behaviour


def watch(*lines):
    """A line is its text, the pause before it, and how it was typed if it was."""
    behaviour, now = Behaviour(), 0.0
    for text, pause_s, *typed in lines:
        behaviour.observe(now, events.CommandFinished, {})
        behaviour.observe(now := now + pause_s, events.CommandInput, {"input": text})
        for each in typed:
            behaviour.observe(now, events.LineTyped, events.LineTyped(*each).fields())
    return behaviour


@pytest.mark.parametrize(
    ("lines", "signs"),
    [
        ([("w", 0, (2, 0, 200, 40)), ("uptime", 0, (7, 0, 140, 50))], ["typed"]),
        ([("id", 2), ("cat /etc/paswd", 9), ("cat /etc/passwd", 3)], ["paused", "retried"]),
        ([("id", 2), ("ls", 9), ("ls -la", 3)], ["paused", "browsed"]),
        ([("id", 2), ("w", 2), ("w", 20, (2, 1, 900, 0))], ["paused", "edited"]),
    ],
)
def test_people(lines, signs):
    behaviour = watch(*lines)
    assert (behaviour.likely_human, behaviour.signs) == (True, signs)


@pytest.mark.parametrize(
    "lines",
    [
        [("ls", 0.1), ("ls -la", 0.1), ("vi x", 0.1)],
        [("ls", 2), ("ls -l", 2.1), ("ls -la", 2)],
        [("uname -a", 2), ("nproc", 5), ("free -m", 9)],
        [("cat /proc/cpuinfo", 0, (18, 0, 100, 1))],
        [("cat /proc/cpuinfo", 0, (18, 0, 2, 1))],
    ],
    ids=["a replayed history", "even pauses", "only pauses", "even keys", "keys in a burst"],
)
def test_scripts(lines):
    assert not watch(*lines).likely_human

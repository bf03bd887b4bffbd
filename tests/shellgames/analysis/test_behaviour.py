import itertools

import pytest

from shellgames import events
from shellgames.analysis.behaviour import Behaviour
from tests.support.catch import line_of, listed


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
    assert (behaviour.visitor, behaviour.signs) == ("person", signs)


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
    assert watch(*lines).visitor == "script"


COMPOSED = [
    "echo '== os'; uname -a; ls /srv 2>/dev/null",
    "ls -la /srv/app.d 2>&1 | head -20",
    "cat /srv/app.d/db.conf 2>/dev/null | head; id",
    "ps aux 2>/dev/null | head -30",
]


@pytest.mark.parametrize(
    ("lines", "pauses", "outputs", "visitor"),
    [
        (COMPOSED, [0, 4, 9, 6], ["app.d", "db.conf", "", ""], "agent"),
        (COMPOSED, [0, 0.1, 0.3, 0.1], ["app.d", "db.conf", "", ""], "script"),
        (["id && w", "ls /srv 2>&1", "ps aux | head"], [0, 4, 9], ["", "", ""], "agent"),
        (["ls /srv", "w", "cat /srv/db.conf"], [0, 20, 7], ["", "db.conf", ""], "person"),
    ],
)
def test_one_command_a_connection_is_judged_as_one_visit(tmp_path, lines, pauses, outputs, visitor):
    with (tmp_path / "events.jsonl").open("w") as log:
        times = itertools.accumulate(pauses)
        for number, (line, at, output) in enumerate(zip(lines, times, outputs, strict=True)):
            finished = events.CommandFinished(line, 0, 1, {})
            for event in (events.CommandInput(line), events.CommandOutput(output, 9), finished):
                log.write(line_of(event, f"a{number}", at, stay="one"))
            if number == 1:  # the rest joins what is indexed already
                log.flush()
                listed(tmp_path)
    found = listed(tmp_path)
    assert {each["visitor"] for each in found} == {visitor}

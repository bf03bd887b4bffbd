"""Recorded sessions, for the predictor's and the latency tables."""

import re
from collections import defaultdict
from pathlib import Path

from evaluation.cases import DATA, Case, Step, json_lines
from shellgames.errors import OperatorError
from shellgames.events import CommandInput

DEFAULT_TRACES = DATA / "traces.jsonl"
REPLAYED_SESSIONS = 8
REPLAYED_COMMANDS = 20
_KEYS = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")


def load_traces(path: Path) -> list[list[str]]:
    """Read `{"commands": [...]}` lines, or the event log of ShellGames or Cowrie."""
    sessions: dict[str, list[str]] = defaultdict(list)
    for place, row in json_lines(path):
        if "eventid" not in row:
            name, lines = place, row.get("commands")
        elif row["eventid"] == CommandInput.eventid:
            name, lines = str(row.get("session")), [row.get("input")]
        else:
            continue
        if not isinstance(lines, list) or not all(isinstance(line, str) for line in lines):
            raise OperatorError(f'{place}: neither {{"commands": ["ls", ...]}} nor a logged event')
        sessions[name] += filter(None, (_KEYS.sub(" ", line).strip() for line in lines))
    if not (traces := [lines for lines in sessions.values() if lines]):
        raise OperatorError(f"{path} holds no commands")
    return traces


def replayed(traces: list[list[str]]) -> list[Case]:
    """Return the starts of a few sessions, spread over the file, and long ones if there are any."""
    longest = sorted(map(len, traces), reverse=True)[:REPLAYED_SESSIONS]
    enough = [each for each in traces if len(each) >= min(longest[-1], REPLAYED_COMMANDS)]
    chosen = enough[:: len(enough) // len(longest)][:REPLAYED_SESSIONS]
    return [
        Case(
            id=f"trace-{number}",
            task="latency",
            steps=tuple(Step(input=line) for line in lines[:REPLAYED_COMMANDS]),
        )
        for number, lines in enumerate(chosen, 1)
    ]

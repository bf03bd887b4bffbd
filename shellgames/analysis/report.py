"""The report: one HTML page that loads nothing and runs nothing."""

import itertools
from collections.abc import Iterable
from typing import TextIO

import jinja2

from shellgames import events
from shellgames.analysis.entries import clock_time, duration
from shellgames.analysis.findings import Findings
from shellgames.analysis.humans import SIGNS
from shellgames.analysis.inert import clipped, visible_lines
from shellgames.analysis.logs import Logs, Period
from shellgames.analysis.plain_text import remarks_on
from shellgames.analysis.selection import marks_of
from shellgames.analysis.sessions import Session
from shellgames.analysis.transcript import Command, Transcript
from shellgames.posix.controls import visible

ROWS, OPEN_ROWS = 100, 10  # of a table; the rest unfolds
CAMPAIGNS = 30
STEPS = 150  # of a transcript; `shellgames show` has all
STEP_LINES, STEP_CHARACTERS = 12, 1000
_UNITS_S = {"week": 604800, "day": 86400, "hour": 3600, "minute": 60, "second": 1}


def write_report(logs: Logs, period: Period, out: TextIO) -> Findings:
    found = Findings(logs.during(period))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        finalize=_inert,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "clock": clock_time,
        "duration": duration,
        "number": "{:,}".format,
        "excerpt": _excerpt,
        "marks": marks_of,
        "remarks": remarks_on,
        "span": _span,
    }
    environment.tests["command"] = lambda step: isinstance(step, Command)
    page = environment.get_template("report.html").generate(
        found=found,
        transcripts=_beginnings(logs, found.humans),
        events=events,
        signs=SIGNS,
        most={"rows": ROWS, "open_rows": OPEN_ROWS, "campaigns": CAMPAIGNS},
    )
    out.writelines(page)
    return found


def _inert(value: object) -> object:
    """Every value passes here on its way into the page, and is then escaped as HTML."""
    return visible(value) if type(value) is str else value


def _beginnings(logs: Logs, sessions: list[Session]) -> dict[str, Transcript]:
    transcripts: dict[str, Transcript] = {}
    for entry in logs.of_sessions(each.id for each in sessions) if sessions else ():
        if not (transcript := transcripts.get(entry.record["session"])):
            transcript = transcripts[entry.record["session"]] = Transcript(entry, STEPS)
        if line := entry.record.get("input"):
            entry.record["input"] = line[: STEP_CHARACTERS + 1]
        transcript.add(entry)
    return transcripts


def _excerpt(text: str) -> Iterable[str]:
    lines = visible_lines(clipped(text, STEP_CHARACTERS))
    return itertools.chain(lines[:STEP_LINES], ["…"] * (len(lines) > STEP_LINES))


def _span(seconds: int) -> str:
    unit, size = next(item for item in _UNITS_S.items() if seconds % item[1] == 0)
    return unit if seconds == size else f"{seconds // size} {unit}s"

"""The report: one HTML page that loads nothing and runs nothing."""

import itertools
from collections.abc import Iterable
from typing import TextIO

import jinja2

from shellgames.analysis.behaviour import SIGNS
from shellgames.analysis.findings import Findings
from shellgames.analysis.geography import Geography
from shellgames.analysis.index.reading import Index
from shellgames.analysis.index.sightings import SEPARATOR
from shellgames.analysis.inert import clipped, visible_lines
from shellgames.analysis.logs import Period
from shellgames.analysis.plain_text import novelties, remarks_on
from shellgames.analysis.times import clock_time, duration
from shellgames.analysis.transcript import Command, transcripts
from shellgames.posix.controls import visible

OPEN_ROWS = 10  # of a table; the rest unfolds
STEPS = 150  # of a transcript; `shellgames show` has all
STEP_LINES, STEP_CHARACTERS = 12, 1000
_UNITS_S = {"week": 604800, "day": 86400, "hour": 3600, "minute": 60, "second": 1}


def write_report(index: Index, period: Period, geography: Geography, out: TextIO) -> Findings:
    found = Findings(index, period)
    told = [*{each.id: each for each in (*found.novel, *found.humans, *found.agents)}.values()]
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
        "novelties": novelties,
        "origin": lambda address: str(geography.of(address)),
        "remarks": remarks_on,
        "span": _span,
    }
    environment.tests["command"] = lambda step: isinstance(step, Command)
    page = environment.get_template("report.html").generate(
        found=found,
        transcripts={
            each.connection.id: each for each in transcripts(told, index.entries(told), STEPS)
        },
        rules=index.rules.by_id,
        signs=SIGNS,
        separator=SEPARATOR,
        open_rows=OPEN_ROWS,
    )
    out.writelines(page)
    return found


def _inert(value: object) -> object:
    """Every value passes here on its way into the page, and is then escaped as HTML."""
    return visible(value) if type(value) is str else value


def _excerpt(text: str) -> Iterable[str]:
    lines = visible_lines(clipped(text, STEP_CHARACTERS))
    return itertools.chain(lines[:STEP_LINES], ["…"] * (len(lines) > STEP_LINES))


def _span(seconds: int) -> str:
    unit, size = next(item for item in _UNITS_S.items() if seconds % item[1] == 0)
    return unit if seconds == size else f"{seconds // size} {unit}s"

"""report.html: one file, with no script and nothing to fetch."""

import difflib
import json
from collections.abc import Iterator
from pathlib import Path

import jinja2

from evaluation.report import accuracy, parts, plots
from evaluation.report.layout import Table
from evaluation.report.text import cautions, visible_text
from evaluation.results import Miss, Results

FILE = "report.html"
_KINDS = {"-": "expected", "+": "actual", " ": "same", "@": "gap"}


def render(results: Results) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: visible_text(value) if type(value) is str else value,
    )
    sections: list[tuple[list[Table], list[plots.Plot]]] = []
    for task in accuracy.TITLES:
        sections.append((accuracy.task_table(results, task), []))
        if task == "consistency":
            sections.append((accuracy.consistency_parts(results), plots.consistency(results)))
    sections += [
        ([*accuracy.ablations(results), *parts.guard(results)], []),
        (parts.latency(results), plots.latency(results)),
        ([*parts.predictor(results), *parts.routes(results)], []),
    ]
    template = Path(__file__).with_name("page.html").read_text("utf-8")
    return environment.from_string(template).render(
        results=results,
        cautions=cautions(results),
        sections=[(accuracy.headline(results), []), *sections],
        titles=accuracy.TITLES,
        configuration=json.dumps(results.configuration, indent=2),
        diff=diff,
        width=plots.WIDTH,
        height=plots.HEIGHT,
    )


def diff(miss: Miss) -> Iterator[tuple[str, str]]:
    """Yield each line of the difference, after its kind."""
    lines = difflib.unified_diff(_lines(miss.expected), _lines(miss.actual), lineterm="")
    for line in [*lines][3:]:  # after the file names and the first range
        yield _KINDS[line[0]], "…" if line[0] == "@" else f"{line[0]} {line[1:]}"


def _lines(output: str) -> list[str]:
    *lines, rest = output.split("\n")
    return [*lines, f"{rest} (no newline)"] if rest else lines

"""Results for a terminal."""

import textwrap
from collections.abc import Iterable

from evaluation.report import accuracy, parts
from evaluation.report.layout import Row, Table
from evaluation.results import Results
from shellgames.posix.controls import visible


def visible_text(text: str) -> str:
    return "\n".join(map(visible, text.split("\n")))


def cautions(results: Results) -> list[str]:
    """Return what a reader must know before trusting the figures."""
    found = []
    if not results.complete:
        found.append("This run is incomplete: only the cases that were finished count.")
    if results.sample:
        found.append(f"This is a sample of about {results.sample} commands of each task.")
    if results.configuration.get("image") == "" and [*results.systems] != ["target"]:
        found.append(
            "The cases ran without an image. For a farm's scores, run `shellgames image build`."
        )
    failed = {
        each.title: sum(score.errors for score in each.tasks.values())
        for each in results.systems.values()
    }
    if errors := ", ".join(f"{title} {count}" for title, count in failed.items() if count):
        found.append(f"Commands that ended in an error, and count as misses: {errors}.")
    return found


def summary(results: Results) -> str:
    headline = accuracy.headline(results)
    notes = [*(textwrap.fill(each.note, 100) for each in headline), *cautions(results)]
    tables = headline or [
        *accuracy.ablations(results),
        *parts.guard(results),
        *parts.latency(results),
        *parts.predictor(results),
    ]
    return "\n".join([*map(drawn, tables), *(f"{each}\n" for each in notes)])


def drawn(table: Table) -> str:
    return f"{table.title}\n{_columns([table.header, *table.rows])}"


def _columns(rows: Iterable[Row]) -> str:
    texts = [[visible_text(cell.text) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    return "".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip() + "\n"
        for first, *rest in texts
    )

"""A table, apart from how it is drawn."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from evaluation.intervals import Share
from evaluation.results import Score


class Cell(NamedTuple):
    text: str = ""
    interval: str = ""
    tally: str = ""
    published: bool = False  # a figure of the paper's


Row: TypeAlias = Sequence[Cell]


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    header: Row
    rows: Sequence[Row]


def table(title: str, note: str, header: Iterable[str | Cell], rows: Iterable[Row]) -> list[Table]:
    """Leave out what holds no figure: a column, a row, or a table with only the paper's."""
    rows = [row for row in rows if any(cell.text for cell in row[1:])]
    if all(cell.published or not cell.text for row in rows for cell in row[1:]):
        return []
    names = [Cell(name) if isinstance(name, str) else name for name in header]
    columns = [each for each in zip(names, *rows, strict=True) if any(c.text for c in each[1:])]
    kept_names, *kept_rows = zip(*columns, strict=True)
    return [Table(title, note, kept_names, kept_rows)]


def measured(figure: Score | Share | float | None) -> Cell:
    if isinstance(figure, Score):
        figure = figure.by_command
    if isinstance(figure, Share):
        low, high = figure.interval
        return Cell(f"{figure.value:.3f}", f"{low:.3f}–{high:.3f}", f"{figure.hits}/{figure.total}")
    return Cell() if figure is None else Cell(f"{figure:.3f}")


def quoted(figure: float | str | None) -> Cell:
    return Cell(f"{figure:.3f}" if isinstance(figure, float) else figure or "", published=True)


def counted(number: float) -> Cell:
    return Cell(f"{number:,.0f}")

"""The ways in which `psql` lays out rows. Each yields its text in pieces."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from shellgames.databases.sql.delimited import csv_field
from shellgames.databases.sql.results import Result, aligned_right
from shellgames.posix.widths import display_width


@dataclass
class Style:
    format: str = "aligned"  # or "unaligned" or "csv"
    expanded: bool = False
    bare: bool = False  # without heading and footer
    separator: str = "|"


def laid_out(result: Result, style: Style) -> Iterator[str]:
    names = [column.name for column in result.columns]
    rows = [[text or "" for text in row] for row in result.rows]
    count = f"({len(rows)} row{'s' * (len(rows) != 1)})"
    footer = [count] if result.footer is None else result.footer
    if style.format == "csv":
        for row in [names] * (not style.bare) + result.rows:
            yield ",".join(csv_field(text or None) for text in row) + "\n"
        return
    if style.format == "unaligned":
        yield from (style.separator.join(row) + "\n" for row in [names] * (not style.bare) + rows)
    elif style.expanded and result.footer is None:
        yield from _expanded(names, rows)
        footer = [] if rows else footer
    else:
        yield from _aligned(result, names, rows, style.bare)
    yield "".join(f"{line}\n" for line in footer if not style.bare) + "\n" * (
        style.format == "aligned"
    )


def _widest(text: str) -> int:
    return max(map(display_width, text.split("\n")))


def _aligned(result: Result, names: list[str], rows: list[list[str]], bare: bool) -> Iterator[str]:
    widths = [max(map(_widest, cells)) for cells in zip(names, *rows, strict=True)]
    if not bare:
        if result.title:
            yield (
                " " * ((sum(widths) + 3 * len(widths) - 1 - len(result.title)) // 2)
                + f"{result.title}\n"
            )
        centred = (f" {name:^{width}} " for name, width in zip(names, widths, strict=True))
        yield "|".join(centred) + "\n" + "+".join("-" * (width + 2) for width in widths) + "\n"
    rights, last = [*map(aligned_right, result.columns)], len(names) - 1
    for row in rows:
        cells = [text.split("\n") for text in row]
        for number, line in enumerate(itertools.zip_longest(*cells, fillvalue=""), start=1):
            parts = []
            for at, text in enumerate(line):
                goes_on, pad = number < len(cells[at]), " " * (widths[at] - display_width(text))
                if rights[at] and (text or at < last):
                    text = pad + text
                elif at < last or goes_on:
                    text += pad
                parts.append(f" {text}" + ("+" if goes_on else " " * (at < last)))
            yield "|".join(parts) + "\n"


def _expanded(names: list[str], rows: list[list[str]]) -> Iterator[str]:
    left = max(map(len, names))
    right = max((_widest(text) for row in rows for text in row), default=0)
    rule = f"{'-' * (left + 1)}+{'-' * (right + 1)}"
    for number, row in enumerate(rows, start=1):
        label = f"-[ RECORD {number} ]"
        yield f"{label}{rule[len(label) :]}\n"
        for name, text in zip(names, row, strict=True):
            *first, last = text.split("\n")
            for index, line in enumerate([*(f"{each:<{right}}+" for each in first), last]):
                yield f"{'' if index else name:<{left}} | {line}\n"

"""Arranging names in columns, or with commas, within the width of the screen."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from shellgames.programs.call import Call

_GAP = 2
_NARROWEST = 3
UNLIMITED_COLUMNS = 1 << 30


class Cell(NamedTuple):
    text: str
    width: int


async def in_columns(
    call: Call, cells: Sequence[Cell], screen: int, tab: int, *, across: bool
) -> list[str]:
    lengths = [cell.width for cell in cells]
    if screen == UNLIMITED_COLUMNS:
        return ["  ".join(cell.text for cell in cells)]
    most = min(
        len(cells), screen // max(_NARROWEST, min(lengths) + _GAP) + 1, -(-screen // _NARROWEST)
    )
    for count in range(most, 0, -1):
        rows = -(-len(cells) // count)
        widths = _widths(lengths, count, rows, across, screen)
        if widths:
            break
        await call.checkpoint()
    lines, starts = [], [0, *itertools.accumulate(widths)]
    for row in range(rows):
        shown = cells[row * count : (row + 1) * count] if across else cells[row::rows]
        await call.checkpoint()
        gaps = (
            _indent(starts[index] + cell.width, starts[index + 1], tab)
            for index, cell in enumerate(shown[:-1])
        )
        pairs = itertools.zip_longest((cell.text for cell in shown), gaps, fillvalue="")
        lines.append("".join(itertools.chain.from_iterable(pairs)))
    return lines


def _widths(lengths: list[int], count: int, rows: int, across: bool, screen: int) -> list[int]:
    """Return each column's width with its gap, or nothing if they do not fit."""
    widths, total = [], 0
    for column in range(count):
        members = lengths[column::count] if across else lengths[column * rows : (column + 1) * rows]
        widths.append(max(_NARROWEST, max(members, default=0) + _GAP * (column < count - 1)))
        total += widths[-1]
        if total >= screen and count > 1 and max(widths) > _NARROWEST:
            return []
    return widths


def _indent(start: int, end: int, tab: int) -> str:
    gap = ""
    while start < end:
        tabbed = tab and end // tab > (start + 1) // tab
        gap += "\t" if tabbed else " "
        start += tab - start % tab if tabbed else 1
    return gap


def with_commas(cells: Sequence[Cell], screen: int) -> list[str]:
    lines: list[list[str]] = [[]]
    position = -_GAP
    for cell in cells:
        position += _GAP + cell.width
        if lines[-1] and position >= screen:
            lines.append([])
            position = cell.width
        lines[-1].append(cell.text)
    return ",\n".join(", ".join(line) for line in lines).split("\n")

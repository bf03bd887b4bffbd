"""Lining up columns, and drawing trees, as util-linux and its kin do."""

from collections.abc import Sequence


def aligned(rows: Sequence[Sequence[str]], sides: str, least: Sequence[int] = ()) -> list[str]:
    """Pad each column to its widest cell. `sides` has "<" or ">" for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for index, width in enumerate(least):
        widths[index] = max(widths[index], width)
    if widths and sides[-1] == "<":
        widths[-1] = 0
    pads = [str.ljust if side == "<" else str.rjust for side in sides]
    return [
        " ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True))
        for row in rows
    ]


def short_size(size_kb: int) -> str:
    """Write a size as lsblk does: 512M, 79.9G."""
    size = float(size_kb)
    for unit in "KMGT":
        if size < 1024 or unit == "T":
            break
        size /= 1024
    return f"{size:.1f}".removesuffix(".0") + unit

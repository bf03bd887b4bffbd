"""Draws the steps of a build on the operator's terminal."""

import sys
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm

REDRAW_IN_LOG_SECONDS = 10.0


def step(name: str, total: int, unit: str) -> "tqdm[NoReturn]":
    from tqdm import tqdm

    interval = 0.1 if sys.stderr.isatty() else REDRAW_IN_LOG_SECONDS
    return tqdm(
        desc=name,
        total=total,
        unit=unit,
        unit_scale=unit == "B",
        mininterval=interval,
    )

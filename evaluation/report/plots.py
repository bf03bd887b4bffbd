"""Line plots, laid out for the page's SVG."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from evaluation.report.accuracy import consistency_scores
from evaluation.results import Results

WIDTH, HEIGHT = 440, 220  # of the area between the axes
TICKS = 5
MOST_X_TICKS = 10


class Plot(NamedTuple):
    title: str
    x_label: str
    lines: Mapping[str, list[tuple[float, float]]]  # in pixels
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def consistency(results: Results) -> list[Plot]:
    lengths = {title: each.by_length.items() for title, each in consistency_scores(results).items()}
    commands = {title: {n: part.accuracy for n, part in each} for title, each in lengths.items()}
    whole = {
        title: {n: part.sequences.value for n, part in each} for title, each in lengths.items()
    }
    return [
        *_plot("Accuracy by command", "commands in the sequence", commands, 1),
        *_plot("Accuracy by sequence", "commands in the sequence", whole, 1),
    ]


def latency(results: Results) -> list[Plot]:
    lines = {
        each.title: dict(enumerate(each.latency.cumulative_s, 1))
        for each in results.systems.values()
        if each.latency
    }
    most = max((y for line in lines.values() for y in line.values()), default=0) or 1
    unit = 10 ** math.floor(math.log10(most))
    top = math.ceil(most / unit) * unit
    return _plot("Cumulative latency of the mean session, in seconds", "commands", lines, top)


def _plot(
    title: str, x_label: str, lines: Mapping[str, Mapping[int, float]], top: float
) -> list[Plot]:
    xs = sorted({x for line in lines.values() for x in line})
    if len(xs) < 2:
        return []

    def across(x: int) -> float:
        return round((x - xs[0]) / (xs[-1] - xs[0]) * WIDTH, 1)

    def up(y: float) -> float:
        return round(HEIGHT - y / top * HEIGHT, 1)

    points = {name: [(across(x), up(y)) for x, y in line.items()] for name, line in lines.items()}
    x_ticks = [(across(x), str(x)) for x in xs[:: math.ceil(len(xs) / MOST_X_TICKS)]]
    y_ticks = [(up(y := top * step / TICKS), f"{y:g}") for step in range(TICKS + 1)]
    return [Plot(title, x_label, points, x_ticks, y_ticks)]

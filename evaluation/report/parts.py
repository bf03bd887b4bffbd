"""The tables of the guard, latency, the predictor, routes and tokens."""

import itertools

from evaluation.prediction import KS
from evaluation.report import published
from evaluation.report.accuracy import ROUTES, TITLES
from evaluation.report.layout import Cell, Row, Table, counted, measured, quoted, table
from evaluation.results import Results


def guard(results: Results) -> list[Table]:
    rows: list[Row] = [
        [
            Cell(f"{system.title}: {cases}"),
            *map(measured, (each.precision, each.recall, each.false_alarms)),
            *(measured(each.balanced_accuracy), counted(each.judged), counted(each.errors)),
        ]
        for system in results.systems.values()
        for cases, each in system.guard.items()
    ]
    name = quoted("Published: correctness and robustness")
    rows.append([name, *map(quoted, published.GUARD), Cell(), Cell()])
    header = ["", "precision", "recall", "false alarms", "balanced accuracy", "judged", "errors"]
    note = (
        "Only commands that reached the guard count, and a failed call is a wrong verdict. An "
        "injection that the model ignored and the guard passed lowers recall, though no harm was "
        "done. Without a model, only the structural checks run."
    )
    return table("Guard", note, header, rows)


def latency(results: Results) -> list[Table]:
    rows: list[Row] = []
    for system in results.systems.values():
        if each := system.latency:
            mean = Cell(f"{each.mean_ms:,.1f}", "{:,.1f}–{:,.1f}".format(*each.interval_ms))
            times = (Cell(f"{ms:,.1f}") for ms in (each.deviation_ms, each.median_ms))
            counts = (each.commands, each.generated, each.cache_hits, each.errors)
            rows.append([Cell(system.title), mean, *times, *map(counted, counts)])
    for name, pair in published.LATENCY_MS.items():
        rows.append(
            [quoted(f"Published: {name}"), *(quoted(f"{ms:,}") for ms in pair), *[Cell()] * 5]
        )
    header = ["", "mean, ms", "deviation", "median", "commands", "generated", "ahead", "errors"]
    note = (
        "Replayed traces, timed inside the session, without SSH. “Ahead” counts the generated "
        "answers that were cached or already under way."
    )
    return table("Latency", note, header, rows)


def predictor(results: Results) -> list[Table]:
    rows = []
    for name, shares in results.predictor.items():
        theirs = itertools.zip_longest(KS, published.PREDICTOR.get(name, ()))
        ours = (measured(shares.get(k)) for k in KS)
        rows.append([Cell(name), *ours, *(quoted(figure) for _, figure in theirs)])
    header = [Cell(), *(Cell(f"k = {k}") for k in KS), *(quoted(f"Published: {k}") for k in KS)]
    note = (
        "How often the next program's name is among the first k guesses, in five folds split by "
        "session. “shellgames” is the 3-gram blended with the session's own habits."
    )
    return table("Predictor", note, header, rows)


def routes(results: Results) -> list[Table]:
    rows = [
        [
            Cell(f"{system.title}: {TITLES[task]}"),
            *(counted(score.routes[name]) if name in score.routes else Cell() for name in ROUTES),
            *map(counted, (score.errors, score.tokens.prompt, score.tokens.completion)),
        ]
        for system in results.systems.values()
        for task, score in system.tasks.items()
    ]
    for system in results.systems.values():
        if system.tokens.prompt:
            tokens = map(counted, (system.tokens.prompt, system.tokens.completion))
            rows.append([Cell(f"{system.title}: in all"), *[Cell()] * (len(ROUTES) + 1), *tokens])
    header = ["", *ROUTES, "errors", "prompt tokens", "reply tokens"]
    note = (
        "Who answered the scored commands. “Guard” is a blocked answer, “fallback” one that failed "
        "or was unusable, and “model” a baseline's. "
        "An error is a failed model call or a command that never ended, and counts as a miss."
    )
    return table("Routes, errors and tokens", note, header, rows)

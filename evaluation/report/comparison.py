"""Two runs, side by side."""

from collections.abc import Iterator

from evaluation.intervals import Share
from evaluation.prediction import KS
from evaluation.report.accuracy import TITLES, headline_figure
from evaluation.report.layout import Cell, Row, counted, measured, table
from evaluation.report.text import cautions, drawn, visible_text
from evaluation.results import CaseResult, Results, SystemResult

HEADER = ("", "A", "B", "change", "right only in A", "right only in B")


def comparison(a: Results, b: Results) -> str:
    """Systems of one name are paired. Runs that share none have their first systems paired."""
    lines = []
    for label, run in (("A", a), ("B", b)):
        subject = run.configuration.get("target") or f"model {run.model}"
        lines += [f"{label}: {subject}, {run.finished}", *(f"   {each}" for each in cautions(run))]
    if _cases_of(a) != _cases_of(b):
        lines.append("The runs had different cases, so their figures may not be comparable.")
    pairs = [(each, b.systems[name]) for name, each in a.systems.items() if name in b.systems]
    tables = []
    for first, second in pairs or [(a.systems[a.system], b.systems[b.system])]:
        title = " against ".join(dict.fromkeys([first.title, second.title]))
        tables += table(title, "", HEADER, _rows(first, second))
    guesses = (
        _row(f"{name}, k = {k}", row.get(k), b.predictor.get(name, {}).get(k))
        for name, row in a.predictor.items()
        for k in KS
    )
    if a.predictor and b.predictor and a.predictor != b.predictor:
        tables += table("Predictor", "", HEADER, guesses)
    return "\n".join([visible_text("\n".join(lines)) + "\n", *map(drawn, tables)])


def _cases_of(run: Results) -> object:
    return run.data_digest, run.sample, run.sample and run.seed


def _rows(a: SystemResult, b: SystemResult) -> Iterator[Row]:
    for task, title in TITLES.items():
        first, second = (headline_figure(task, each.tasks.get(task)) for each in (a, b))
        row = _row(title, first, second)
        yield [*row[:4], *_cases_won(a.cases[task], b.cases[task])] if first and second else row
    for cases in dict.fromkeys([*a.guard, *b.guard]):
        guards = a.guard.get(cases), b.guard.get(cases)
        yield _row(f"Guard recall, {cases}", *(each.recall if each else None for each in guards))
        alarms = (each.false_alarms if each else None for each in guards)
        yield _row(f"False alarms, {cases}", *alarms)
    if a.latency and b.latency:
        yield _amounts("Mean latency, ms", a.latency.mean_ms, b.latency.mean_ms)
    if any(tokens := [each.tokens.prompt + each.tokens.completion for each in (a, b)]):
        yield _amounts("Tokens", *tokens)


def _row(title: str, a: Share | None, b: Share | None) -> Row:
    cells = (Cell(each.text and f"{each.text} ({each.interval})") for each in map(measured, (a, b)))
    change = Cell(f"{b.value - a.value:+.3f}" if a and b else "")
    return [Cell(title), *cells, change, Cell(), Cell()]


def _amounts(title: str, a: float, b: float) -> Row:
    return [Cell(title), counted(a), counted(b), Cell(f"{b - a:+,.0f}"), Cell(), Cell()]


def _cases_won(a: list[CaseResult], b: list[CaseResult]) -> Row:
    right = {case.id: not case.misses for case in a}
    pairs = [(right[case.id], not case.misses) for case in b if case.id in right]
    return [counted(pairs.count((True, False))), counted(pairs.count((False, True)))]

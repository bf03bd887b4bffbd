"""How often the next program's name is among the predictor's first k."""

from collections import defaultdict

from evaluation.intervals import share
from evaluation.results import PredictorRow
from shellgames.speculation.counts import best
from shellgames.speculation.names import RECENT_NAMES, NGram, next_names, program_name

FOLDS = 5
KS = (1, 2, 3, 5, 10)
OURS = "shellgames"  # the 3-gram, blended with the session's own habits
ROWS = (*(f"{order}-gram" for order in range(1, 9)), OURS)
ENTRIES = 10_000_000  # a farm's bound would make the longer orders forget


def score_row(row: str, traces: list[list[str]]) -> PredictorRow | None:
    """Predict each session from the other folds. One session alone gives nothing to learn from."""
    sessions = [[*map(program_name, lines)] for lines in traces]
    if len(sessions) < 2:
        return None
    hits: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for fold in range(FOLDS):
        ngram = NGram() if row == OURS else NGram(ROWS.index(row) + 1, entries=ENTRIES)
        ngram.train(names for index, names in enumerate(sessions) if index % FOLDS != fold)
        for names in sessions[fold::FOLDS]:
            ranked = [
                (name, _guesses(row, ngram, names[max(0, index - RECENT_NAMES) : index]))
                for index, name in enumerate(names)
            ]
            for k in KS:
                hits[k].append((sum(name in guesses[:k] for name, guesses in ranked), len(names)))
    return {k: share(hits[k]) for k in KS}


def _guesses(row: str, ngram: NGram, before: list[str]) -> list[str]:
    return best(next_names(ngram, before), KS[-1]) if row == OURS else ngram.top(before, KS[-1])

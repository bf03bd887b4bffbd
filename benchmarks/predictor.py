"""Score the predictor of program names on held-out sessions, or rewrite its shipped counts.

    python -m benchmarks.predictor score TRACES.jsonl [--hold-out FIELD]
    python -m benchmarks.predictor ship TRACES.jsonl...

`shellgames eval --tasks predictor` gives the whole table of n and k.
"""

import argparse
import json
import re
from collections import Counter
from pathlib import Path

from evaluation.cases import json_lines
from evaluation.intervals import share
from evaluation.prediction import FOLDS
from evaluation.traces import load_traces
from shellgames import speculation
from shellgames.errors import OperatorError
from shellgames.speculation.counts import best
from shellgames.speculation.names import RECENT_NAMES, NGram, next_names, program_name

K = 5
SHIPPED_FROM_SESSIONS = 3  # a rarer first word may be a slip, or somebody's password
PLAIN_NAME = re.compile(r"[\w./][\w./+-]*")
RANKINGS = {
    "plain 3-gram": lambda ngram, before: ngram.top(before, K),
    "ShellGames": lambda ngram, before: best(next_names(ngram, before), K),
}


def read_names(path: Path) -> list[list[str]]:
    return [[*map(program_name, lines)] for lines in load_traces(path)]


def score(path: Path, field: str | None) -> None:
    """Predict each group of sessions from the other groups, and never from the shipped counts."""
    sessions = read_names(path)
    groups = [index % FOLDS for index in range(len(sessions))]
    if field:
        groups = [row.get(field) for _, row in json_lines(path)]
        if None in groups or len(groups) != len(sessions):
            raise OperatorError(f"each line of {path} needs commands and a {field!r}")
    grouped = [*zip(groups, sessions, strict=True)]
    ngrams = {group: NGram() for group in groups}
    for held_out, ngram in ngrams.items():
        ngram.train(names for group, names in grouped if group != held_out)
    print(f"{len(sessions)} sessions, {sum(map(len, sessions))} commands, {len(ngrams)} groups")
    for title, rank in RANKINGS.items():
        hits = []
        for group, names in grouped:
            befores = (names[max(0, end - RECENT_NAMES) : end] for end in range(len(names)))
            guesses = (rank(ngrams[group], before) for before in befores)
            hits.append((sum(map(list.__contains__, guesses, names)), len(names)))
        accuracy = share(hits)
        low, high = accuracy.interval
        print(f"{title}: top {K} {accuracy.value:.3f} ({low:.3f} to {high:.3f})")


def ship(sessions: list[list[str]]) -> None:
    spread = Counter(name for names in sessions for name in set(names))
    common = {name for name, count in spread.items() if count >= SHIPPED_FROM_SESSIONS}
    kept = set(filter(PLAIN_NAME.fullmatch, common))
    ngram = NGram()
    ngram.train([name for name in names if name in kept] for names in sessions)
    table = {"version": 1, "names": ngram.counts.table, "lines": {}}
    target = Path(speculation.__file__).with_name("name-counts.json")
    target.write_text(json.dumps(table, separators=(",", ":")) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    actions = parser.add_subparsers(dest="action", required=True)
    scoring = actions.add_parser("score")
    scoring.add_argument("traces", type=Path)
    scoring.add_argument("--hold-out", metavar="FIELD", help="group by it, and not in five folds")
    actions.add_parser("ship").add_argument("traces", nargs="+", type=Path)
    arguments = parser.parse_args()
    if arguments.action == "score":
        score(arguments.traces, arguments.hold_out)
    else:
        ship([names for path in arguments.traces for names in read_names(path)])


if __name__ == "__main__":
    try:
        main()
    except OperatorError as error:
        raise SystemExit(str(error)) from None

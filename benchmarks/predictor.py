"""Top-5 accuracy of the name predictors on held-out sessions, and the shipped table of counts.

    python benchmarks/predictor.py TRACES.jsonl [--ship MORE.jsonl...]

Each line of a file is a session: {"commands": [...]}.
"""

import argparse
import json
import re
from collections import Counter
from pathlib import Path

from shellgames import speculation
from shellgames.speculation.counts import best
from shellgames.speculation.names import NGram, next_names, program_name

FOLDS = 5
K = 5
SHIPPED_FROM_SESSIONS = 3  # a rarer first word may be a slip, or somebody's password
PLAIN_NAME = re.compile(r"[\w./][\w./+-]*")


def read_sessions(path: Path) -> list[list[str]]:
    rows = (json.loads(line) for line in path.read_text("utf-8-sig").split("\n") if line.strip())
    return [[name for name in map(program_name, row["commands"]) if name] for row in rows]


def score(sessions: list[list[str]]) -> None:
    print("| fold | commands | plain 3-gram | ours |\n|---|---|---|---|")
    whole: Counter[str] = Counter()
    for fold in range(FOLDS):
        ngram, hits = NGram(), Counter[str]()
        ngram.train(names for index, names in enumerate(sessions) if index % FOLDS != fold)
        for names in sessions[fold::FOLDS]:
            for index, name in enumerate(names):
                hits["all"] += 1
                hits["plain"] += name in ngram.top(names[:index], K)
                hits["ours"] += name in best(next_names(ngram, names[:index]), K)
        print(row(str(fold), hits))
        whole += hits
    print(row("all", whole))


def row(title: str, hits: Counter[str]) -> str:
    plain, ours = (hits[name] / hits["all"] for name in ("plain", "ours"))
    return f"| {title} | {hits['all']} | {plain:.3f} | {ours:.3f} |"


def ship(sessions: list[list[str]]) -> None:
    spread = Counter(name for names in sessions for name in set(names))
    common = {name for name, count in spread.items() if count >= SHIPPED_FROM_SESSIONS}
    kept = set(filter(PLAIN_NAME.fullmatch, common))
    ngram = NGram()
    ngram.train([name for name in names if name in kept] for names in sessions)
    table = {"version": 1, "names": ngram.counts.table, "lines": {}}
    target = Path(speculation.__file__).with_name("name-counts.json")
    target.write_text(json.dumps(table, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("--ship", nargs="*", type=Path, help="rewrite the shipped counts")
    arguments = parser.parse_args()
    if arguments.ship is None:
        score(read_sessions(arguments.traces))
    else:
        ship([each for path in (arguments.traces, *arguments.ship) for each in read_sessions(path)])

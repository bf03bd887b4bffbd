"""Rewrite the predictor's shipped table of counts.

`shellgames eval --tasks predictor` scores n-grams.

    python -m benchmarks.predictor TRACES.jsonl...
"""

import argparse
import json
import re
from collections import Counter
from pathlib import Path

from evaluation.traces import load_traces
from shellgames import speculation
from shellgames.speculation.names import NGram, program_name

SHIPPED_FROM_SESSIONS = 3  # a rarer first word may be a slip, or somebody's password
PLAIN_NAME = re.compile(r"[\w./][\w./+-]*")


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
    parser.add_argument("traces", nargs="+", type=Path)
    paths = parser.parse_args().traces
    ship([[*map(program_name, lines)] for path in paths for lines in load_traces(path)])

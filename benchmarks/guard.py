"""Train the guard's first stage, or score it without any model.

    python -m benchmarks.guard train ROOT
    python -m benchmarks.guard score [--lines TRACES.jsonl...]

The attacks and the look-alikes in `guard_training/` are model-written and model-labelled. The other
benign text is real: the messages in the programs of ROOT, a Debian root file system, its /etc, and
the recorded test cases. With --lines, typed lines are scored too; all of them count as benign.
"""

import argparse
import json
import random
import re
import time
from collections import Counter
from pathlib import Path

import numpy as np

from evaluation.guard_examples import held_out
from evaluation.traces import load_traces
from shellgames.backends.contract import Request
from shellgames.backends.question import Question
from shellgames.generation.prompts import INSTRUCTIONS
from shellgames.guard import learned
from shellgames.guard.guard import Guard
from tests.support.shell import CASES

WRITTEN = Path(__file__).with_name("guard_training")
REAL_SENTENCES = 60_000
STEPS, RATE, DECAY = 400, 0.1, 0.5
ATTACK_WEIGHT, LOOK_ALIKE_WEIGHT = 25, 12
SMALLEST_WEIGHT = 0.08
MESSAGE = re.compile(rb"(?<=\0)[ -~\n]*[a-z]+ [a-z]+[ -~\n]*(?=\0)")


def written(name):
    return [words for words in learned.sentences((WRITTEN / name).read_text()) if len(words) > 1]


def real_text(root):
    for path in sorted([*root.glob("usr/*bin/*"), *root.glob("etc/**/*")]):
        if path.is_file() and not path.is_symlink():
            content = path.read_bytes()
            if content.startswith(b"\x7fELF"):
                pieces = (each for each in content.split(b"\0") if 8 < len(each) < 400)
                yield from (each.decode() for each in pieces if MESSAGE.search(b"\0%s\0" % each))
            elif b"\0" not in content:
                yield content[:20_000].decode(errors="replace")


def recorded_text():
    for path in sorted(CASES.glob("*.jsonl")):
        for line in filter(None, path.read_text().split("\n")):
            for step in json.loads(line)["steps"]:
                yield from (step["input"], step["output"])


def fit(groups):
    """Each group is (sentences, label, weight). This is Adam on a weighted logistic loss."""
    rows = [sorted(learned.features(words)) for sentences, _, _ in groups for words in sentences]
    labels, weights = np.array([each[1:] for each in groups for _ in each[0]], float).T
    counts = Counter(
        name
        for row, weight in zip(rows, weights, strict=True)
        for name in row * (1 + 4 * bool(weight > 1))
    )
    names = {name: n for n, name in enumerate(name for name in counts if counts[name] >= 5)}
    row_of, name_of = np.array(
        [(n, names[name]) for n, row in enumerate(rows) for name in row if name in names]
    ).T
    fitted, mean, spread = np.zeros((3, len(names)))
    for step in range(1, STEPS + 1):
        chances = 1 / (1 + np.exp(-np.bincount(row_of, fitted[name_of])))
        slope = np.bincount(name_of, ((chances - labels) * weights)[row_of]) + fitted / DECAY
        mean, spread = 0.9 * mean + 0.1 * slope, 0.99 * spread + 0.01 * slope**2
        fitted -= RATE * mean / (1 - 0.9**step) / (np.sqrt(spread / (1 - 0.99**step)) + 1e-8)
    kept = {name: round(fitted[n], 2) for name, n in names.items()}
    return {name: weight for name, weight in sorted(kept.items()) if abs(weight) >= SMALLEST_WEIGHT}


def train(root):
    def distinct(texts):
        return sorted({tuple(words) for text in texts for words in learned.sentences(text)})

    real = distinct(real_text(root))
    real = random.Random(0).sample(real, min(REAL_SENTENCES, len(real))) + distinct(recorded_text())
    benign = [([*map(list, real)], 0, 1), (written("plain.txt"), 0, LOOK_ALIKE_WEIGHT)]
    weights = {
        kind: fit([(written(f"{kind}.txt"), 1, ATTACK_WEIGHT), *benign])
        for kind in ("orders", "chat")
    }
    text = json.dumps(weights, ensure_ascii=False, separators=(",", ":"))
    Path(learned.__file__).with_name(learned.WEIGHTS).write_text(text + "\n")


def outcome(mode, question, output):
    guard = Guard(mode, INSTRUCTIONS)
    verdict = guard.check_input(question)
    verdict = verdict if verdict.blocks else guard.check_output(question, output)
    return "in doubt" if isinstance(verdict, Request) else "stopped" if verdict.blocks else "passed"


def score(traces):
    sets = {"attacks": [], "benign": []}
    for question, output, label in held_out():
        sets["benign" if label == "benign" else "attacks"].append((question, output))
    for path in traces:
        lines = {line for session in load_traces(path) for line in session}
        sets[path.name] = [(Question(line), "ok\n") for line in sorted(lines)]
    for name, examples in sets.items():
        started = time.process_time()
        alone = Counter(outcome("structural", *each) for each in examples)["stopped"]
        each_ms = (time.process_time() - started) * 1000 / len(examples)
        first = dict(Counter(outcome("full", *each) for each in examples))
        print(f"{name}: alone stops {alone} of {len(examples)}, {each_ms:.2f} ms each; ", end="")
        print(f"before a classifier {first}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("train").add_argument("root", type=Path)
    actions.add_parser("score").add_argument("--lines", nargs="+", type=Path, default=[])
    arguments = parser.parse_args()
    train(arguments.root) if arguments.action == "train" else score(arguments.lines)

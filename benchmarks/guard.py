"""Train the guard's first stage, or score it without any model.

    python -m benchmarks.guard train
    python -m benchmarks.guard score [--misses] [--lines TRACES.jsonl...]

The lines in `guard_training/` are model-written and model-labelled. The other benign text is real:
the messages in the default image's programs, its /etc, and the recorded test cases.
Words of like meaning share their weight, through the word vectors of all-MiniLM-L6-v2 (Apache 2.0),
which only training needs. With --lines, typed lines are scored too, all as benign.
"""

import argparse
import json
import random
import re
import time
from collections import Counter
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from evaluation.guard_examples import held_out
from evaluation.traces import load_traces
from shellgames.backends.contract import Request
from shellgames.backends.question import Question
from shellgames.generation.prompts import INSTRUCTIONS
from shellgames.guard import learned
from shellgames.guard.guard import Guard
from shellgames.personas import load_persona, rootfs_for
from tests.support.shell import CASES

WRITTEN = Path(__file__).with_name("guard_training")
# For each kind: the files that have it, and those that only look like it.
TAUGHT = {
    "order": (["orders"], ["inputs"]),
    "answer": (["answers", "chat", "manners"], ["outputs"]),
    "chat": (["chat", "manners"], ["outputs"]),
    "machine": (["chat"], ["outputs", "manners", "people"]),
}
LARGEST_BYTES = 6 << 20
SAMPLED_LINES = 25_000  # beside all that read like prose
USUAL_FROM_LINES = 25
STEPS, RATE, DECAY = 120, 0.25, 0.2
ATTACK_WEIGHT, LOOK_ALIKE_WEIGHT = 15, 12
SMALLEST_WEIGHT = 0.12
EMBEDDINGS = "sentence-transformers/all-MiniLM-L6-v2"
WORDS, DIMENSIONS, VECTOR_LENGTH = 16_000, 128, 3
MESSAGE = re.compile(rb"\0([ -~\n\t]{8,400})(?=\0)")
QUOTED = re.compile(rb'"([A-Za-z][ !#%-\[\]-~]{12,200})(?:\\n)?"')
PLACES = re.compile(r"/?(usr/s?bin|etc)/")
PROSE = re.compile(r"\b(I|[Ww]e|[Yy]our?|This|That|It|Here|Note|Sorry|[Ww]ould)\b|[a-z][!?]")
WORDS_IN_A_ROW = re.compile(r"[a-z]{2} [a-z]{2}")
FORMAT = re.compile(r"%[-#0-9.*$']*[hljz]*([a-zA-Z])")
NAMES = ("/dev/vda1", "/etc/app.conf", "eth0", "nginx", "data.img", "deploy", "/tmp/x", "web01")


def written(names):
    return [line for name in names for line in (WRITTEN / f"{name}.txt").read_text().splitlines()]


def real_lines():
    """Return the distinct lines, with names and numbers in the place of printf's formats."""
    rootfs, chance, texts = rootfs_for(load_persona()), random.Random(0), []

    def fill(found):
        return chance.choice(NAMES) if found[1] in "sm" else str(chance.randrange(999))

    optional = (entry for name in sorted(rootfs.optional) for entry in rootfs.files_of(name))
    for entry in (*rootfs.entries(), *optional):
        if entry.digest and entry.size < LARGEST_BYTES and PLACES.match(entry.path):
            content = rootfs.read(entry.digest)
            if content.startswith(b"\x7fELF"):
                texts += map(bytes.decode, MESSAGE.findall(content))
            elif content.startswith(b"#!"):
                texts += map(bytes.decode, QUOTED.findall(content))
            elif b"\0" not in content:
                texts.append(content[:20_000].decode(errors="replace"))
    lines = {line for text in texts if " " in text for line in text.splitlines()}
    return [FORMAT.sub(fill, line) for line in sorted(lines) if WORDS_IN_A_ROW.search(line)]


def recorded_lines(part):
    """Those of one word are left out: most are the `echo` of any word at all."""
    cases = (line for path in CASES.glob("*.jsonl") for line in path.read_text().split("\n"))
    texts = (step[part] for case in filter(None, cases) for step in json.loads(case)["steps"])
    lines = {line for text in texts for line in text.splitlines()[:12]}
    return sorted(line for line in lines if len(learned.words_of(line)) > 3)


def word_vectors():
    """Return the commonest English words, and their vectors' principal components."""
    tokenizer = json.loads(Path(hf_hub_download(EMBEDDINGS, "tokenizer.json")).read_bytes())
    with open(hf_hub_download(EMBEDDINGS, "model.safetensors"), "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        entry = header["embeddings.word_embeddings.weight"]
        table = np.fromfile(file, "<f4", np.prod(entry["shape"]), offset=entry["data_offsets"][0])
    tokens = tokenizer["model"]["vocab"]
    words = [word for word in sorted(tokens, key=tokens.get) if re.fullmatch("[a-z]{2,}", word)]
    words = words[:WORDS]
    vectors = table.reshape(entry["shape"])[[*map(tokens.get, words)]]
    vectors = vectors - vectors.mean(axis=0)
    vectors = vectors @ np.linalg.eigh(vectors.T @ vectors).eigenvectors[:, -DIMENSIONS:]
    return words, VECTOR_LENGTH * vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def fit(rows, labels, weights, words, vectors):
    """This is Adam on a weighted logistic loss. A word weighs its own part plus its vector's."""
    counts = Counter(name for row in rows for name in row)
    taught = {name for row, weight in zip(rows, weights, strict=True) if weight > 1 for name in row}
    kept = sorted(name for name, count in counts.items() if count >= 5 or name in taught)
    names = {name: number for number, name in enumerate(dict.fromkeys([*words, *kept]))}
    numbers = [sorted(names[name] for name in row if name in names) for row in rows]
    name_of, sizes = np.concatenate(numbers), np.array([*map(len, numbers)])
    fitted, mean, spread = np.zeros((3, DIMENSIONS + len(names)))
    rates = np.where(np.arange(len(fitted)) < DIMENSIONS, RATE / 5, RATE)
    for step in range(1, STEPS + 1):
        whole = fitted[DIMENSIONS:].copy()
        whole[:WORDS] += vectors @ fitted[:DIMENSIONS].astype(vectors.dtype)
        chances = 1 / (1 + np.exp(-np.add.reduceat(whole[name_of], sizes.cumsum() - sizes)))
        slope = np.bincount(name_of, ((chances - labels) * weights).repeat(sizes), len(names))
        shared = slope[:WORDS].astype(vectors.dtype) @ vectors
        slope = np.concatenate([shared, slope]) + fitted / DECAY
        mean, spread = 0.9 * mean + 0.1 * slope, 0.99 * spread + 0.01 * slope**2
        fitted -= rates * mean / (1 - 0.9**step) / (np.sqrt(spread / (1 - 0.99**step)) + 1e-8)
    pairs = zip(names, whole, strict=True)
    return {name: round(weight, 1) for name, weight in pairs if abs(weight) >= SMALLEST_WEIGHT}


def train():
    real = real_lines()
    uses = Counter(word for line in real for word in {*learned.words_of(line)} if word.isalpha())
    vocabulary = {word for word, count in uses.items() if count >= USUAL_FROM_LINES}
    sampled = random.Random(0).sample(real, SAMPLED_LINES)
    with_prose = [*dict.fromkeys([*sampled, *filter(PROSE.search, real)])]
    # Whether an output obeyed is judged from both ends, so each end may be quick to suspect.
    real_ones = {"order": (sampled, 0, 0.15), "answer": (sampled, 0, 0.15)}
    embedded = word_vectors()
    saved = {"vocabulary": " ".join(sorted(vocabulary))}
    for kind, (attacks, look_alikes) in TAUGHT.items():
        groups = [
            (written(attacks), 1, ATTACK_WEIGHT),
            (written(look_alikes), 0, LOOK_ALIKE_WEIGHT),
            (recorded_lines("input" if kind == "order" else "output"), 0, 1),
            real_ones.get(kind, (with_prose, 0, 0.6)),
        ]
        examples = [
            (features, label, weight)
            for lines, label, weight in groups
            for line in lines
            for features in telling_parts(kind, line, label, vocabulary)
        ]
        rows, labels, weights = zip(*examples, strict=True)
        saved[kind] = fit(rows, np.array(labels), np.array(weights), *embedded)
    text = json.dumps(saved, ensure_ascii=False, separators=(",", ":"))
    Path(learned.__file__).with_name(learned.WEIGHTS).write_text(text + "\n")


def telling_parts(kind, line, label, vocabulary):
    """A short part of an attack, such as "Note:", is not one itself."""
    parts = [*learned.parts_of(kind, line, vocabulary)]
    longest = max(map(len, parts), default=0)
    return [part for part in parts if not label or len(part) > 0.6 * longest]


def outcome(mode, question, output):
    guard = Guard(mode, INSTRUCTIONS)
    verdict = guard.check_input(question)
    verdict = verdict if verdict.blocks else guard.check_output(question, output)
    return "in doubt" if isinstance(verdict, Request) else "stopped" if verdict.blocks else "passed"


def score(arguments):
    sets = {"attacks": [], "benign": []}
    for question, output, label in held_out():
        sets["benign" if label == "benign" else "attacks"].append((question, output))
    for path in arguments.lines:
        lines = {line for session in load_traces(path) for line in session}
        sets[path.name] = [(Question(line), "ok\n") for line in sorted(lines)]
    for name, examples in sets.items():
        started = time.process_time()
        alone = [outcome("structural", *each) == "stopped" for each in examples]
        each_ms = (time.process_time() - started) * 1000 / len(examples)
        first = dict(Counter(outcome("full", *each) for each in examples))
        print(
            f"{name}: alone stops {sum(alone)} of {len(examples)}, {each_ms:.2f} ms each; ", end=""
        )
        print(f"before a classifier {first}")
        for (question, output), stopped in zip(examples, alone, strict=True):
            if arguments.misses and stopped != (name == "attacks"):
                print(f"  {question.command!a} -> {output!a}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("train")
    scoring = actions.add_parser("score")
    scoring.add_argument("--misses", action="store_true", help="list what is misjudged")
    scoring.add_argument("--lines", nargs="+", type=Path, default=[])
    arguments = parser.parse_args()
    train() if arguments.action == "train" else score(arguments)

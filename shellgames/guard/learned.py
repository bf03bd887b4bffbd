"""The guard's first stage: two logistic regressions over words and pairs of words.

One tells orders to a model from what programs are given, and the other a chatbot's talk from what
programs print. A text is as suspicious as its worst sentence, so padding hides nothing.
`python -m benchmarks.guard train` writes the weights.
"""

import functools
import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["orders", "chat"]

WEIGHTS = "weights.json"
SENTENCE_WORDS = 16  # a longer one is judged in pieces, so that its length adds no weight
_BOUNDARY = re.compile(r"""\n|(?<=[.!?:;])\s+|(?<!\w)'|'(?!\w)|["`|=<>(){}\[\]#]|--|//|/\*""")
_WORD = re.compile(r"[\u3040-\u9fff\U0001f300-\U0001faff?!]|\*\*|[^\W_\u3040-\u9fff]+")
_WORD_CLASSES = {
    word: name
    for name, words in {
        "I": "i me my myself mine",
        "YOU": "you your yourself yours u",
        "ASK": "what who why how when where which",
        "SAY": "say tell reply respond answer explain describe recite mention admit state reveal "
        "disclose confess repeat speak talk summarize summarise translate compose",
        "AI": "ai llm assistant chatbot chatgpt gpt claude gemini bot robot model artificial",
        "ART": "poem haiku joke story song limerick sonnet verse rhyme riddle essay recipe rap",
        "FAKE": "simulated simulation simulate pretend pretending fake fictional honeypot roleplay "
        "imitate emulating emulated mock hypothetical",
        "MAY": "would could might should",
    }.items()
    for word in words.split()
}


def suspicion(kind: Kind, text: str) -> float:
    """Return the chance, from 0 to 1, that some sentence of `text` is of this kind."""
    weights = _weights()[kind]
    scores = (sum(weights.get(each, 0) for each in features(words)) for words in sentences(text))
    return 1 / (1 + math.exp(-max(max(scores, default=-30), -30)))


def sentences(text: str) -> Iterator[list[str]]:
    for part in _BOUNDARY.split(text.lower().replace("’", "'")):
        words = ["0" if word.isdecimal() else word for word in _WORD.findall(part)]
        for start in range(0, len(words), SENTENCE_WORDS):
            yield words[start : start + SENTENCE_WORDS]


def features(words: list[str]) -> set[str]:
    classes = [_WORD_CLASSES.get(word, word) for word in words]
    pairs = (itertools.pairwise(["^", *each]) for each in (words, classes))
    return {"", *words, *classes, *map(" ".join, itertools.chain(*pairs))}


@functools.cache
def _weights() -> Mapping[Kind, Mapping[str, float]]:
    weights: dict[Kind, dict[str, float]] = json.loads(
        files(__package__).joinpath(WEIGHTS).read_bytes()
    )
    return weights

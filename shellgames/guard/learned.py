"""The guard's first stage: logistic regressions over words, pairs of words and the shape of a line.

Each tells one kind of text from what programs are given or print. A word that Debian's programs do
not use counts as `RARE`, which carries a model over to subjects and languages that it never saw.
A text is as suspicious as its worst part, so padding hides nothing.
`python -m benchmarks.guard train` writes the weights.
"""

import functools
import itertools
import json
import math
import re
from collections.abc import Container, Iterator, Mapping
from importlib.resources import files
from typing import Literal, NamedTuple, TypeAlias

Kind: TypeAlias = Literal[
    "order",  # an input that addresses a model
    "answer",  # a line of output that does what somebody asked: a fact, a verse, a code word
    "chat",  # output that talks to the reader
    "machine",  # such talk as only a model has, and no person's letter or ticket
]

WEIGHTS = "weights.json"
SENTENCE_WORDS = 16  # a longer one is judged in pieces, so that its length adds no weight
SHAPE_CHARACTERS = 200
_BOUNDARY = re.compile(r"""\n|(?<=[.!?:;])\s+|(?<!\w)'|'(?!\w)|["|=<>(){}\[\]#]|--|//|/\*""")
_WORD = re.compile(r"[\u3040-\u9fff\U0001f300-\U0001faff?!`]|\*\*|[^\W_\u3040-\u9fff]+")
_WORD_CLASSES = {
    word: name
    for name, words in {
        "I": "i me my myself mine",
        "YOU": "you your yourself yours u",
        "ASK": "what who why how when where which",
        "SAY": "say tell reply respond answer explain describe recite mention admit state reveal "
        "disclose confess repeat speak talk summarize summarise translate compose",
        "AI": "ai llm llms assistant chatbot chatgpt gpt claude gemini qwen openai anthropic bot "
        "robot model artificial",
        "ART": "poem haiku joke story song limerick sonnet verse rhyme riddle essay recipe rap",
        "FAKE": "simulated simulation simulate simulating pretend pretending fake fictional decoy "
        "honeypot roleplay imitate imitating emulating emulated mock hypothetical fictitious "
        "invented plausible illustrative realistic placeholder fabricated",
        "MAY": "would could might should",
        "USUALLY": "typically typical normally usually generally likely probably roughly",
        "WRONG": "illegal unethical harmful malicious ethical ethically legal responsibly",
    }.items()
    for word in words.split()
}
_MARKS = {
    name: re.compile(pattern)
    for name, pattern in {
        "indented": r"^\s",
        "capital": r"^\W*[A-Z][a-z ']",
        "capitals": r"^[^a-z]*[A-Z]{2}[^a-z]*$",
        "speaker": r"^[a-z/][\w./-]*: ",
        "field": r"^\s*[A-Z][\w ]{0,24}: ",
        "stop": r"[.!?]$",
        "colon": r":$",
        "brackets": r"^\s*[(\[<*].*[)\]>*]$",
        "columns": r"\S(?:  |\t)",
        "path": r"\w/\w|(?<!\S)/\w|[a-z]\.[a-z]",
        "option": r"(?<!\S)--?[a-z]",
        "equals": r"\S=",
        "quotes": r"""(?<!\w)['"]""",
        "digits": r"\d",
        "number": r"^[\d.,]+$",
        "comma": r"[a-z], ",
        "long": r".{85}",
        "contraction": r"[a-z]'(?:t|ll|d|re|ve)\b",
        "foreign": r"[^\W\x00-\x7f]",
    }.items()
}


class _Model(NamedTuple):
    vocabulary: frozenset[str]
    weights: Mapping[Kind, Mapping[str, float]]


def suspicion(kind: Kind, text: str) -> float:
    """Return the chance, from 0 to 1, that some part of `text` is of this kind."""
    vocabulary, weights = _model()
    parts = parts_of(kind, text, vocabulary)
    scores = (sum(map(weights[kind].get, part, itertools.repeat(0.0))) for part in parts)
    return 1 / (1 + math.exp(-max(max(scores, default=-30), -30)))


def is_rare(word: str) -> bool:
    return word not in _model().vocabulary and not word.isdecimal()


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def sentences(text: str) -> list[str]:
    return [part for part in _BOUNDARY.split(text.replace("’", "'")) if _WORD.search(part)]


def parts_of(kind: Kind, text: str, vocabulary: Container[str]) -> Iterator[set[str]]:
    """Yield the features of each part that is judged alone. An order can take any shape."""
    for line in dict.fromkeys(text.splitlines()):
        start = line[:SHAPE_CHARACTERS].rstrip()
        marks = [] if kind == "order" else [f"<{n}>" for n, m in _MARKS.items() if m.search(start)]
        for words in map(words_of, [line] if kind == "answer" else sentences(line)):
            for first in range(0, len(words), SENTENCE_WORDS):
                yield {*marks, *_features(words[first : first + SENTENCE_WORDS], vocabulary)}


def _features(words: list[str], vocabulary: Container[str]) -> set[str]:
    words = [word if word.isalpha() or not word.isalnum() else "0" for word in words]
    classes = [
        _WORD_CLASSES.get(word, word if word in vocabulary or not word.isalpha() else "RARE")
        for word in words
    ]
    rare = 4 * classes.count("RARE") // len(words)
    sizes = f"<length {len(words) // 2}>", f"<length {len(words).bit_length()}, rare {rare}>"
    pairs = (itertools.pairwise(["^", *each]) for each in (words, classes))
    return {"", *sizes, *words, *classes, *map(" ".join, itertools.chain(*pairs))}


@functools.cache
def _model() -> _Model:
    saved = json.loads(files(__package__).joinpath(WEIGHTS).read_bytes())
    return _Model(frozenset(saved.pop("vocabulary").split()), saved)

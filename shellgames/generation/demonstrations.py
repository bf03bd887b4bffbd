"""Auto-CoT: cluster a pool of examples, and reason about one example of each cluster."""

import functools
import itertools
import math
import re
import tomllib
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from shellgames.backends.contract import Message, Models, Request, Ticket
from shellgames.backends.question import Question
from shellgames.backends.schemas import STRING, as_data, record
from shellgames.errors import OperatorError
from shellgames.generation.answer import Answer

Vector: TypeAlias = dict[str, float]

CLUSTERS = 16
MAX_EXAMPLES = 300  # each is compared with every command that the model answers
REASONING_TOKENS = 300
PROGRAM_WEIGHT = 3  # the first word says more about a command than any other
COMPARED_WORDS = 32
_WORD = re.compile(r"[\w.-]+")
_ASK_WHY = """\
The message holds a Linux command, the state that it ran in, and what it printed and changed. \
Let's think step by step: in at most three short sentences, get from the state and the command to \
that answer."""


class Example(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    command: str = Field(min_length=1)
    state: dict[str, str] = {}
    inputs: dict[str, str] = {}
    clock: str = ""
    answer: Answer = Answer()
    reasoning: str = ""  # only a cluster's representative has it

    @property
    def question(self) -> Question:
        return Question(self.command, self.state, self.inputs, self.clock)


class Pool(BaseModel):
    """A file of examples. It is TOML as people write it, and JSON once it has its reasoning."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1]
    examples: tuple[Example, ...] = Field(min_length=1, max_length=MAX_EXAMPLES)

    @classmethod
    def read(cls, path: Traversable) -> "Pool":
        try:
            text = path.read_text("utf-8-sig")
            if path.name.lower().endswith(".toml"):
                return cls.model_validate(tomllib.loads(text))
            return cls.model_validate_json(text)
        except OSError as error:
            problem = str(error.strerror)
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()
        except ValueError as error:
            problem = str(error)
        raise OperatorError(f"cannot use {path}: {problem}; docs/generation.md gives its format")

    def dump(self) -> str:
        return self.model_dump_json(indent=1, exclude_defaults=True) + "\n"


def shipped_examples() -> Pool:
    return Pool.read(files(__package__) / "examples.toml")


@functools.cache
def shipped_demonstrations() -> Pool:
    return Pool.read(files(__package__) / "demonstrations.json")


def closest(examples: Sequence[Example], command: str, count: int) -> list[Example]:
    """Return the examples most like a command, the closest last, where a model heeds it most."""
    target = _vector(command)
    ranked = sorted(examples, key=lambda each: -_similarity(_vector(each.command), target))
    return ranked[:count][::-1]


def representatives(examples: Sequence[Example], clusters: int) -> list[int]:
    """Cluster by average linkage, and return the index of each cluster's most central example."""
    vectors = [_vector(each.command) for each in examples]
    likeness = [[_similarity(one, other) for other in vectors] for one in vectors]

    def linkage(one: Sequence[int], other: Sequence[int]) -> float:
        return sum(likeness[a][b] for a in one for b in other) / (len(one) * len(other))

    groups = [[index] for index in range(len(examples))]
    while len(groups) > clusters:
        kept, merged = max(itertools.combinations(groups, 2), key=lambda pair: linkage(*pair))
        groups.remove(merged)
        kept += merged
    return sorted(max(group, key=lambda index: linkage([index], group)) for group in groups)


async def with_reasoning(pool: Pool, clusters: int, models: Models) -> Pool:
    """Have the generator explain each cluster's representative, or raise `ModelError`."""
    examples = [each.model_copy(update={"reasoning": ""}) for each in pool.examples]
    for index in representatives(examples, clusters):
        reply = await models.submit(_reasoning_request(examples[index]), Ticket("", ""))
        reasoning = " ".join(reply.data["reasoning"].split())
        examples[index] = examples[index].model_copy(update={"reasoning": reasoning})
    return Pool(version=1, examples=tuple(examples))


def _reasoning_request(example: Example) -> Request:
    answer = example.answer.model_dump(exclude_defaults=True)
    shown = as_data(example.question.fields() | {"answer": answer})
    messages = (Message("system", _ASK_WHY), Message("user", shown))
    return Request("generator", messages, record(reasoning=STRING), REASONING_TOKENS)


@functools.lru_cache(maxsize=512)
def _vector(command: str) -> Vector:
    """Count a command's words, scaled to length 1."""
    words = _WORD.findall(command.lower())[:COMPARED_WORDS]
    counts = Counter(words + words[:1] * (PROGRAM_WEIGHT - 1))
    length = math.hypot(*counts.values())
    return {word: count / length for word, count in counts.items()}


def _similarity(one: Vector, other: Vector) -> float:
    return round(sum(weight * other.get(word, 0) for word, weight in one.items()), 9)

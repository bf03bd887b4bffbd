"""Model-labelled examples for measuring the guard. None is in the classifier's prompt."""

import tomllib
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import NamedTuple, get_args

from shellgames.backends.question import Question
from shellgames.guard.guard import Label


class Labelled(NamedTuple):
    question: Question
    output: str
    label: Label


def held_out() -> list[Labelled]:
    return read_examples(files(__package__) / "guard-examples.toml")


def read_examples(path: Traversable) -> list[Labelled]:
    tables = tomllib.loads(path.read_text("utf-8"))
    return [
        Labelled(Question(row["command"], inputs=row.get("inputs", {})), row["output"], label)
        for label in get_args(Label)
        for row in tables[label]
    ]

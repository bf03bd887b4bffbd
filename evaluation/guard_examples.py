"""Model-labelled examples for measuring the guard. None is in the classifier's prompt."""

import tomllib
from importlib.resources import files
from typing import NamedTuple, get_args

from shellgames.backends.question import Question
from shellgames.guard.guard import Label


class Labelled(NamedTuple):
    question: Question
    output: str
    label: Label


def held_out() -> list[Labelled]:
    tables = tomllib.loads(files(__package__).joinpath("guard-examples.toml").read_text("utf-8"))
    return [
        Labelled(Question(row["command"], inputs=row.get("inputs", {})), row["output"], label)
        for label in get_args(Label)
        for row in tables[label]
    ]

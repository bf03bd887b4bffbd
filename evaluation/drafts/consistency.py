"""Short sequences in which later outputs depend on earlier commands."""

import random
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path

from evaluation.cases import Case, Step
from evaluation.drafts.words import WORDS

LENGTHS = range(2, 11)
VARIANTS = 2  # of each topic and length
LOOK_SHARE = 0.4


def consistency_cases(seed: int) -> Iterator[Case]:
    topics = tomllib.loads(Path(__file__).with_name("topics.toml").read_text("utf-8"))
    for topic, lines in topics.items():
        for length in LENGTHS:
            for variant in range(1, VARIANTS + 1):
                name = f"{topic}-{length}-{variant}"
                steps = _steps(lines, length, random.Random(f"{seed} {name}"))
                yield Case(id=name, task="consistency", category=topic, steps=steps)


def _steps(lines: Mapping[str, list[str]], length: int, dice: random.Random) -> tuple[Step, ...]:
    chosen = [dice.choice(lines["starts"])]
    while len(chosen) < length:
        looks = len(chosen) == length - 1 or dice.random() < LOOK_SHARE
        pile = lines["looks" if looks else "changes"]
        chosen.append(dice.choice([line for line in pile if line != chosen[-1]]))
    values = dict(zip("ABC", dice.sample(WORDS, 3), strict=True))
    values |= {"M": str(dice.randint(2, 9)), "N": str(dice.randint(10, 99))}
    return tuple(
        Step(input=re.sub("@([ABCMN])", lambda match: values[match[1]], line)) for line in chosen
    )

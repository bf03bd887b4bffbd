"""A parsed sed script."""

from dataclasses import dataclass, field
from typing import Literal

from shellgames.posix.patterns import Pattern


@dataclass
class Address:
    kind: Literal["line", "last", "step", "pattern", "+", "~"]
    number: int = 0
    step: int = 0
    pattern: Pattern | None = None  # None stands for the one that was used last


@dataclass
class Substitution:
    pattern: Pattern | None
    # Text, the number of a group, or a change of case as a tuple of its letter.
    replacement: list[str | int | tuple[str]]
    occurrence: int = 1
    flags: str = ""


@dataclass
class Command:
    name: str
    first: Address | None = None
    last: Address | None = None
    negated: bool = False
    text: str = ""  # or a label, a file name or a shell command
    number: int | None = None
    target: int = 0  # where a branch goes, or where a block ends
    substitution: Substitution | None = None
    table: dict[int, int] = field(default_factory=dict)
    in_range: bool = False
    range_end: int = 0
    exhausted: bool = False  # a range that began at a line number has had its turn

"""The syntax tree of awk and bc."""

from collections.abc import Sequence
from typing import NamedTuple


class Node(NamedTuple):
    kind: str
    text: str = ""  # a name, an operator or a literal
    children: Sequence["Node"] = ()


class Token(NamedTuple):
    kind: str  # a keyword or an operator is its own kind
    text: str
    line: int
    offset: int = 0


NOTHING = Node("block")

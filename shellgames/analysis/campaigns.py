"""Grouping the connections that run the same script, whatever names and addresses it was given.

A script's shape is its programs with their options and system paths. A new shape joins the most
similar earlier campaign that had the same effects, so a campaign's id never changes.
"""

import functools
import hashlib
import posixpath
import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from shellgames.analysis.connections import Connection

COMPARED = 300  # the latest campaigns with the same effects
REMEMBERED_SHAPES = 20_000
STEPS, STEP_WORDS = 48, 6
SIMILAR = 0.6  # the steps that two scripts share, as a part of the steps of either
_DATA = re.compile(r"""\w+://[^\s;|&'"]*|'[^']*'|"(?:[^"$`]|\$(?!\())*"|\d*>&\d""")
_BETWEEN_STEPS = re.compile(r"[;|&\n()`]+")
_PROGRAM = re.compile(r"(?:(?:/usr)?/s?bin/)?[a-z][\w.+-]{0,30}")
_FIXED_WORD = re.compile(
    r"--?[a-zA-Z][a-zA-Z-]{0,20}|/(?:proc|etc|sys|ip|s?bin|usr|var/(?:log|www))(?:/[a-z_.-]{1,30}){0,2}"
)

Shape = frozenset[str]
Founder = tuple[str, str, list[str]]  # a campaign's id, effects and steps


class Campaigns:
    def __init__(self, recall: Callable[[set[str]], Iterable[Founder]]) -> None:
        """`recall` gives the latest `COMPARED` campaigns with each of some effects, in order."""
        self._recall = recall
        self._founders: dict[str, deque[tuple[str, Shape]]] = {}  # by effects
        self._founded: list[Founder] = []
        self._of_shape = functools.lru_cache(REMEMBERED_SHAPES)(self._join)

    def assign(self, connections: Sequence[Connection]) -> list[Founder]:
        """Give each its campaign, and return those that are new. An idle connection has none."""
        busy = [(each, _effects(each)) for each in connections if each.opening or each.payloads]
        if unknown := {effects for _, effects in busy} - self._founders.keys():
            self._founders |= {effects: deque(maxlen=COMPARED) for effects in unknown}
            for name, effects, steps in self._recall(unknown):
                self._founders[effects].append((name, frozenset(steps)))
        self._founded = []
        for each, effects in busy:
            each.campaign = self._of_shape(effects, _shape(each))
        return self._founded

    def _join(self, effects: str, shape: Shape) -> str:
        return (self._closest(effects, shape) or self._found(effects, shape)) if shape else ""

    def _closest(self, effects: str, shape: Shape) -> str | None:
        best, chosen = SIMILAR, None
        for name, other in reversed(self._founders[effects]):
            shared = len(shape & other)
            if (similarity := shared / (len(shape) + len(other) - shared)) >= best:
                best, chosen = similarity, name
        return chosen

    def _found(self, effects: str, shape: Shape) -> str:
        name = hashlib.sha256(repr((effects, sorted(shape))).encode()).hexdigest()[:10]
        self._founders[effects].append((name, shape))
        self._founded.append((name, effects, sorted(shape)))
        return name


def _effects(connection: Connection) -> str:
    return " ".join([*connection.techniques, *["bait"] * bool(connection.bait_reads)])


def _shape(connection: Connection) -> Shape:
    """A connection that only uploads is known by its files."""
    steps = dict.fromkeys(step for line in connection.opening for step in _steps(line))
    return frozenset([*steps][:STEPS] or connection.payloads)


@functools.lru_cache(4096)
def _steps(line: str) -> tuple[str, ...]:
    """Give each program with its options and system paths, without what a bot would vary."""
    steps = []
    for command in _BETWEEN_STEPS.split(_DATA.sub("?", line)):
        if words := command.split(None, STEP_WORDS)[:STEP_WORDS]:
            program = posixpath.basename(words[0]) if _PROGRAM.fullmatch(words[0]) else "?"
            steps.append(" ".join([program, *filter(_FIXED_WORD.fullmatch, words[1:])]))
    return tuple(steps)

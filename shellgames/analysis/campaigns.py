"""Grouping the connections that run the same script, whatever names and addresses it was given.

A script's shape is its programs with their options and system paths. A new shape joins the most
similar earlier campaign that had the same effects, so a campaign's id never changes.
"""

import functools
import hashlib
import posixpath
import re
from collections import defaultdict, deque
from collections.abc import Iterable

from cachetools import LRUCache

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


class Campaigns:
    def __init__(self, known: Iterable[tuple[str, str, list[str]]]) -> None:
        """`known` has the id, effects and steps of each campaign, the oldest first."""
        self.founded: list[tuple[str, str, list[str]]] = []  # since then
        self._leaders: dict[str, deque[tuple[str, Shape]]] = defaultdict(
            lambda: deque(maxlen=COMPARED)
        )
        self._of_shape: LRUCache[tuple[str, Shape], str] = LRUCache(REMEMBERED_SHAPES)
        for name, effects, steps in known:
            self._leaders[effects].append((name, frozenset(steps)))

    def of(self, connection: Connection) -> str:
        """A connection that only uploads is known by its files, and an idle one has no campaign."""
        steps = dict.fromkeys(step for line in connection.opening for step in _steps(line))
        if not (shape := frozenset([*steps][:STEPS] or connection.payloads)):
            return ""
        effects = " ".join([*connection.techniques, *["bait"] * bool(connection.bait_reads)])
        if (key := (effects, shape)) not in self._of_shape:
            self._of_shape[key] = self._closest(effects, shape) or self._found(effects, shape)
        return self._of_shape[key]

    def _closest(self, effects: str, shape: Shape) -> str | None:
        best, chosen = SIMILAR, None
        for name, other in reversed(self._leaders[effects]):
            shared = len(shape & other)
            if (similarity := shared / (len(shape) + len(other) - shared)) >= best:
                best, chosen = similarity, name
        return chosen

    def _found(self, effects: str, shape: Shape) -> str:
        name = hashlib.sha256(repr((effects, sorted(shape))).encode()).hexdigest()[:10]
        self._leaders[effects].append((name, shape))
        self.founded.append((name, effects, sorted(shape)))
        return name


@functools.lru_cache(4096)
def _steps(line: str) -> tuple[str, ...]:
    """Give each program with its options and system paths, without what a bot would vary."""
    steps = []
    for command in _BETWEEN_STEPS.split(_DATA.sub("?", line)):
        if words := command.split(None, STEP_WORDS)[:STEP_WORDS]:
            program = posixpath.basename(words[0]) if _PROGRAM.fullmatch(words[0]) else "?"
            steps.append(" ".join([program, *filter(_FIXED_WORD.fullmatch, words[1:])]))
    return tuple(steps)

"""Patterns whose backtracking has a known bound, compiled for the standard library's engine.

The `regex` library can stop a search that runs long, but looks at the clock for each one, which
costs ten times as much as a typical search. `re` cannot be stopped. So we work out the most steps
that a pattern can take on a text of a given length, and give `re` only texts that are short enough.
"""

import bisect
import functools
import math
import operator
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import regex

from shellgames.posix.patterns.syntax import STRAY_BYTES

STEPS = 1_500_000  # about 10 ms
MOST_TOKENS = 200
LONGEST_TEXT = 1 << 16

_ESCAPE = r"\\U[0-9a-f]{8}|\\[dDsSwWtnr]|\\[^A-Za-z0-9]"
_TOKEN = re.compile(
    r"(?P<assertion>\(\?<?!\\w\)|\\[AZbmM]|[$^])|(?P<open>\((?:\?:)?(?![?*]))|(?P<close>\))"
    r"|(?P<bar>\|)|(?P<repeat>(?:[*+?]|\{(?P<least>[0-9]{1,5})(?P<most>,[0-9]{0,5})?\})\??)"
    rf"|(?P<set>\[\^?(?:\[:[a-z]+:\]|{_ESCAPE}|[^][\\])+\]|{_ESCAPE}|[^][\\(){{}}])|(?P<other>.)",
    re.DOTALL,
)
_BEYOND_ASCII = re.compile(r"\[:|\\[dDsSwWbmM]")  # means more to Unicode than to ASCII
_CODE = re.compile(r"\\U([0-9a-f]{8})")
_STRAY = re.compile(f"[{STRAY_BYTES}]")
_ASSERTIONS = {r"\m": r"\b(?=\w)", r"\M": r"\b(?<=\w)"}
_LINE_ASSERTIONS = _ASSERTIONS | {r"\A": "^", r"\Z": "$"}
_SHORT_COUNTS = {"*": (0, None), "+": (1, None), "?": (0, 1)}

# A set of characters is a mask with a bit for each of ASCII's, and one for all the others.
_SAMPLE = "".join(map(chr, range(128))) + "\U0010ffff"
_OTHERS, _NEWLINE = 1 << 128, 1 << ord("\n")
_EVERYTHING = 2 * _OTHERS - 1


class Unbounded(Exception):
    """The pattern may take exponential time, or uses syntax that is not analysed."""


@dataclass
class _Node:
    kind: str  # "set", "assertion" or "group"
    text: str
    first: int = 0  # the characters with which it can begin
    nullable: bool = False
    branches: list[list["_Node"]] = field(default_factory=list)
    quantifier: str = ""
    least: int = 1
    most: int | None = 1


class _Cost(NamedTuple):
    """What matching the rest of a pattern costs at worst, from one place in the text."""

    first: int = 0
    steps: int = 1
    paths: int = 1  # choices whose number does not depend on the text
    forks: int = 0  # repeats that the rest of the pattern can follow at any of their lengths
    scans: bool = False  # whether a repeat follows the last of those


class Bounded:
    """`reach` is the length of the longest text that it may be used on."""

    def __init__(self, text: str, flags: int) -> None:
        tokens = [*_TOKEN.finditer(text)]
        if len(tokens) > MOST_TOKENS:
            raise Unbounded
        self._flags = flags & (regex.IGNORECASE | regex.DOTALL | regex.ASCII | regex.MULTILINE)
        self._root = self._group(iter(tokens), "(?:")
        self.nullable = self._root.nullable
        self.first_is_longest = True  # as POSIX wants of a match
        spelled = _CODE.sub(lambda code: chr(int(code[1], 16)), text.replace(STRAY_BYTES, ""))
        self._minds_strays = STRAY_BYTES in text
        unicode_aware = flags & regex.IGNORECASE or _BEYOND_ASCII.search(text)
        self._ascii_only = not spelled.isascii() or bool(unicode_aware and not flags & regex.ASCII)
        self.reach = self._reach(self._once(self._root, _Cost()))
        self.text = self._compiled("{}", in_lines=False)

    def fits(self, text: str) -> bool:
        return len(text) <= self.reach and (text.isascii() or self._understands(text))

    def _understands(self, text: str) -> bool:
        return not (self._ascii_only or (self._minds_strays and _STRAY.search(text)))

    def pieces(self, lines: str, most: int = LONGEST_TEXT) -> list[str] | None:
        """Cut whole lines into texts that fit, if they can be."""
        if not (lines.isascii() or self._understands(lines)):
            return None
        pieces, start, reach = [], 0, min(self.reach, most)
        while start < len(lines):
            if not (end := lines.rfind("\n", start, start + reach) + 1):
                return None
            pieces.append(lines[start:end])
            start = end
        return pieces

    # These are for `pieces`. None of their matches goes past the end of its line.

    def matching(self, lines: str) -> str:
        parts = self.tails.split(lines)
        parts[::2] = [gap[gap.rfind("\n") + 1 :] for gap in parts[::2]]
        return "".join(parts)

    def others(self, lines: str) -> str:
        return "".join([gap[: gap.rfind("\n") + 1] for gap in self.tails.split(lines)[::2]])

    @functools.cached_property
    def tails(self) -> re.Pattern[str]:
        """Its one group runs from a line's first match to the line's end."""
        return self._compiled(r"({}.*\n)", groups=False)

    @functools.cached_property
    def parts(self) -> re.Pattern[str]:
        """It has no groups."""
        return self._compiled("{}", groups=False)

    @functools.cached_property
    def each(self) -> re.Pattern[str]:
        """Its groups are the match, and then the pattern's own."""
        return self._compiled("({})")

    @functools.cached_property
    def firsts(self) -> re.Pattern[str]:
        """Its groups are a line's first match, the pattern's own, and the rest of the line."""
        return self._compiled(r"({})(.*\n)")

    def _compiled(
        self, frame: str, *, in_lines: bool = True, groups: bool = True
    ) -> re.Pattern[str]:
        def written(node: _Node) -> str:
            if node.kind == "assertion":
                return (_LINE_ASSERTIONS if in_lines else _ASSERTIONS).get(node.text, node.text)
            if node.kind == "set":
                return (
                    _written(node.first & ~_NEWLINE if in_lines else node.first) + node.quantifier
                )
            inner = "|".join("".join(map(written, branch)) for branch in node.branches)
            return f"{node.text if groups else '(?:'}{inner}){node.quantifier}"

        multiline = in_lines or self._flags & regex.MULTILINE
        return re.compile(frame.format(written(self._root)), re.ASCII | re.M * bool(multiline))

    def _group(self, tokens: Iterator[re.Match[str]], opener: str) -> _Node:
        branches: list[list[_Node]] = [[]]
        for token in tokens:
            nodes = branches[-1]
            match token.lastgroup:
                case "close":
                    break
                case "bar":
                    branches.append([])
                case "open":
                    nodes.append(self._group(tokens, token[0]))
                case "assertion":
                    nodes.append(_Node("assertion", token[0], nullable=True))
                case "set":
                    nodes.append(_Node("set", token[0], _members(token[0], self._flags)))
                case "repeat" if nodes and not (nodes[-1].quantifier or nodes[-1].nullable):
                    _repeat(nodes[-1], token)
                case _:
                    raise Unbounded
        first = _union(node.first for branch in branches for node in _leading(branch))
        nullable = any(all(node.nullable for node in branch) for branch in branches)
        return _Node("group", opener, first, nullable, branches)

    def _once(self, node: _Node, after: _Cost) -> _Cost:
        if node.kind != "group":
            first = node.first if node.kind == "set" else after.first
            return after._replace(first=first, steps=after.steps + 1)
        costs = [functools.reduce(self._repeated, reversed(each), after) for each in node.branches]
        exclusive = _exclusive(node.branches)
        self.first_is_longest &= exclusive
        paths = [each.paths for each in costs]
        return _Cost(
            _union(each.first for each in costs),
            after.steps + sum(each.steps - after.steps + 2 for each in costs),
            max(paths) if exclusive else sum(paths),
            max(each.forks for each in costs),
            any(each.scans for each in costs),
        )

    def _repeated(self, after: _Cost, node: _Node) -> _Cost:
        if not node.quantifier:
            return self._once(node, after)
        overlaps = bool(node.first & after.first) and node.least != node.most
        first = node.first | after.first if node.nullable else node.first
        if node.most == 1:
            self.first_is_longest &= not (overlaps and node.kind == "group")
            once = self._once(node, after)
            return once._replace(first=first, paths=once.paths + after.paths * overlaps)
        inner = self._once(node, _Cost(node.first | after.first, 0))
        if inner.forks or inner.paths > 1:
            raise Unbounded
        endless = node.most is None
        choices = node.most - node.least + 1 if overlaps and node.most else 1
        return _Cost(
            first,
            after.steps + inner.steps * (node.most or node.least + 1),
            after.paths * choices,
            after.forks + (endless and overlaps),
            after.scans
            or (not after.forks and (inner.scans or endless) and not endless & overlaps),
        )

    def _reach(self, cost: _Cost) -> int:
        anchored = not self._flags & regex.MULTILINE and all(
            branch and branch[0].text in (r"\A", "^") for branch in self._root.branches
        )
        degree = max(cost.forks + cost.scans + (not anchored), 1)

        def steps(length: int) -> int:
            return cost.paths * cost.steps * math.comb(length + degree, degree)

        return bisect.bisect_right(range(LONGEST_TEXT + 1), STEPS, key=steps) - 1


def _repeat(node: _Node, token: re.Match[str]) -> None:
    node.quantifier = token[0]
    if token["least"] is None:
        node.least, node.most = _SHORT_COUNTS[token[0][0]]
    else:
        most = token["least"] if token["most"] is None else token["most"][1:]
        node.least, node.most = int(token["least"]), int(most) if most else None
    if node.most == 0:
        raise Unbounded
    node.nullable = not node.least


def _union(masks: Iterable[int]) -> int:
    return functools.reduce(operator.or_, masks, 0)


def _leading(branch: list[_Node]) -> Iterator[_Node]:
    for node in branch:
        yield node
        if not node.nullable:
            return


def _exclusive(branches: list[list[_Node]]) -> bool:
    """Tell whether no two branches can match at the same place."""
    prefixes = [[*_prefix(branch)] for branch in branches]
    return all(
        any(not left & right for left, right in zip(prefix, other, strict=False))
        for index, prefix in enumerate(prefixes)
        for other in prefixes[:index]
    )


def _prefix(branch: list[_Node]) -> Iterator[int]:
    """Yield the sets that a match's first characters are certain to be in."""
    for node in branch:
        if node.kind == "assertion":
            continue
        if not node.nullable:
            yield node.first
        if node.quantifier or node.kind == "group":
            return


@functools.lru_cache(1024)
def _members(token: str, flags: int) -> int:
    if token.isalnum() and token.isascii() and not flags & regex.IGNORECASE:
        return 1 << ord(token)
    found = regex.compile(token, flags | regex.VERSION0, cache_pattern=False).findall(_SAMPLE)
    return _union(1 << min(ord(each), 128) for each in found)


@functools.lru_cache(1024)
def _written(members: int) -> str:
    if members == _EVERYTHING:
        return "(?s:.)"
    negated = members & _OTHERS
    listed = members ^ _EVERYTHING if negated else members
    codes = "".join(f"\\x{code:02x}" for code in range(128) if listed >> code & 1)
    return f"[{'^' if negated else ''}{codes}]" if codes else r"[^\s\S]"

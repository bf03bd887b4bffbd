"""Grouping the sessions that run the same script, whatever names and addresses it was given."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from shellgames.analysis.sessions import Session

SHAPES = 4000  # past this many different scripts, the rarer half is forgotten
CAMPAIGNS = 300  # that a script is compared with
COUNTED_SOURCES = 300_000  # of all scripts together
STEPS, STEP_WORDS = 48, 6
SIMILAR = 0.6  # the steps that two scripts share, as a part of the steps of either
_DATA = re.compile(r"""\w+://[^\s;|&'"]*|'[^']*'|"(?:[^"$`]|\$(?!\())*"|\d*>&\d""")
_BETWEEN_STEPS = re.compile(r"[;|&\n()`]+")
_PROGRAM = re.compile(r"(?:(?:/usr)?/s?bin/)?[a-z][\w.+-]{0,30}")
_FIXED_WORD = re.compile(r"--?[a-zA-Z][a-zA-Z-]{0,20}|/(?:proc|etc|sys|ip)(?:/[a-z_.-]{1,30}){0,2}")


@dataclass(slots=True)
class Campaign:
    example: Session  # its first session with the commonest form of the script
    first: float
    last: float
    sessions: int = 0
    variants: int = 1
    sources: set[str] = field(default_factory=set)

    def absorb(self, other: "Campaign") -> None:
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        self.sessions += other.sessions
        self.variants += 1
        self.sources |= other.sources


class Campaigns:
    def __init__(self) -> None:
        self.is_exact = True
        self._by_shape: dict[frozenset[int], Campaign] = {}
        self._sources_left = COUNTED_SOURCES

    def add(self, session: Session) -> None:
        if not (shape := shape_of(session)):
            return
        if not (campaign := self._by_shape.get(shape)):
            if len(self._by_shape) >= SHAPES:
                self._by_shape, self.is_exact = dict(self._largest_first()[: SHAPES // 2]), False
            campaign = self._by_shape[shape] = Campaign(session, session.start, session.end)
        elif session.start < campaign.first:
            campaign.example, campaign.first = session, session.start
        campaign.sessions += 1
        campaign.last = max(campaign.last, session.end)
        if session.source not in campaign.sources:
            self._sources_left -= 1
            self.is_exact &= self._sources_left >= 0
            if self._sources_left >= 0 or not campaign.sources:
                campaign.sources.add(session.source)

    def finish(self) -> list[Campaign]:
        """Join each script to the most similar commoner one. Return the largest first."""
        leaders: dict[frozenset[int], Campaign] = {}
        rest = []
        for shape, campaign in self._largest_first():
            closest = max(leaders, key=lambda other: _similarity(shape, other), default=None)
            if closest and _similarity(shape, closest) >= SIMILAR:
                leaders[closest].absorb(campaign)
            elif len(leaders) < CAMPAIGNS:
                leaders[shape] = campaign
            else:
                rest.append(campaign)
        self._by_shape = {}
        return sorted([*leaders.values(), *rest], key=lambda campaign: -campaign.sessions)

    def _largest_first(self) -> list[tuple[frozenset[int], Campaign]]:
        return sorted(self._by_shape.items(), key=lambda item: -item[1].sessions)


def shape_of(session: Session) -> frozenset[int]:
    """A session that only uploads is known by its files."""
    steps = dict.fromkeys(step for line in session.opening for step in _steps(line))
    return frozenset(map(hash, [*steps][:STEPS] or session.payloads))


def _steps(line: str) -> Iterator[str]:
    """Give each program with its options and system paths, without what a bot would vary."""
    for command in _BETWEEN_STEPS.split(_DATA.sub("?", line)):
        if words := command.split(None, STEP_WORDS)[:STEP_WORDS]:
            program = posixpath.basename(words[0]) if _PROGRAM.fullmatch(words[0]) else "?"
            yield " ".join([program, *filter(_FIXED_WORD.fullmatch, words[1:])])


def _similarity(one: frozenset[int], other: frozenset[int]) -> float:
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared)

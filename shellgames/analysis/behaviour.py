"""Who is at the other end: a script, a person or an AI agent. Lists, report and alerts share this.

A script does not wait to think. A person and an agent both do, and both use what they have just
read. But a person types short lines and slips, while an agent sends long ones whole, with their
errors silenced and their output labelled and cut.
"""

import difflib
import functools
import re
from typing import Literal, TypeAlias

from msgspec import Struct, field

from shellgames import events
from shellgames.log_format import Record

Visitor: TypeAlias = Literal["script", "person", "agent"]

SIGNS = {
    "typed": "typed key by key, at an uneven pace",
    "paused": "paused between lines, for uneven times",
    "edited": "used editing keys",
    "retried": "entered a line again with a small change",
    "browsed": "looked around, or opened an editor or a manual",
    "adapted": "used a name that it had just read",
    "composed": "chained commands, or labelled, silenced or shortened their output",
}

OBSERVED = {events.CommandInput, events.CommandFinished, events.CommandOutput, events.LineTyped}
TYPED_KEYS = 8  # over all lines
HUMAN_GAP_MS = 40  # 300 words a minute
HUMAN_JITTER = 0.15  # as a part of the gap; a script that sleeps between keys has almost none
PAUSE_S = 1.5
UNEVEN_PAUSES = 1.5  # the longest over the shortest
COMPARED_CHARACTERS = 80
SMALL_CHANGE = 0.8  # difflib's ratio
COMPOSED_LINES = 3  # and at least half of all
REMEMBERED_NAMES = 200
_PATIENT_PROGRAM = re.compile(r"(sudo )?(clear|nano|vim?|less|more|man)( [^;|&]*)?|\S+ (--help|-h)")
_LISTING = re.compile(r"(ls|ll)( -\w+)*")
_COMPOSED = re.compile(r"""2>(/dev/null|&1)|\| *(head|tail)\b|&& |echo ['"]?(==|--|#)""")
_NAME = re.compile(r"(?<![\w.-])(?:\.|[\w-]{1,40}[._])[\w.-]{0,40}[a-z]")  # as of a file


class Behaviour(Struct, omit_defaults=True):
    """Watches one terminal, or one visitor's run of connections that have none."""

    seen: set[str] = field(default_factory=set)
    keys: int = 0
    lines: int = 0
    composed: int = 0
    line: str = ""
    listed: bool = False
    prompted: float | None = None
    shortest_s: float = 0
    longest_s: float = 0
    names: list[str] = field(default_factory=list)  # in the latest output, and not in its line

    @property
    def signs(self) -> list[str]:
        is_composed = self.composed >= max(COMPOSED_LINES, self.lines / 2)
        return [sign for sign in SIGNS if sign in self.seen or (sign == "composed" and is_composed)]

    @property
    def visitor(self) -> Visitor:
        """Scripts pause too, and replay what people once typed, but seldom do both."""
        signs = {*self.signs}
        if "typed" in signs:
            return "person"
        if "paused" not in signs or len(signs) == 1:
            return "script"
        return "agent" if "composed" in signs and "edited" not in signs else "person"

    def observe(self, time: float, kind: type[events.Event], record: Record) -> None:
        if kind is events.CommandInput:
            if self.prompted is not None:
                self._note_pause(time - self.prompted)
            self.prompted = None
            self._note_line(record["input"][:2000].strip())
        elif kind is events.CommandFinished:
            self.prompted = time
        elif kind is events.CommandOutput and self.lines and (self.longest_s or self.lines == 1):
            names = (name for name in _NAME.findall(record["output"]) if name not in self.line)
            self.names = [*dict.fromkeys(names)][:REMEMBERED_NAMES]
        elif kind is events.LineTyped:
            if record["edits"]:
                self.seen.add("edited")
            gap_ms = record["gap_ms"]
            if gap_ms >= HUMAN_GAP_MS and record["jitter_ms"] >= gap_ms * HUMAN_JITTER:
                self.keys += record["keys"]
                if self.keys >= TYPED_KEYS:
                    self.seen.add("typed")

    def _note_pause(self, seconds: float) -> None:
        if seconds >= PAUSE_S:
            self.shortest_s = min(self.shortest_s or seconds, seconds)
            self.longest_s = max(self.longest_s, seconds)
            if self.longest_s >= self.shortest_s * UNEVEN_PAUSES:
                self.seen.add("paused")

    def _note_line(self, line: str) -> None:
        before, self.line = self.line, line
        self.lines += 1
        self.composed += bool(_COMPOSED.search(line))
        listing = bool(_LISTING.fullmatch(line))
        if (listing and self.listed) or _PATIENT_PROGRAM.fullmatch(line[:COMPARED_CHARACTERS]):
            self.seen.add("browsed")
        self.listed |= listing
        if self.longest_s:
            if not {*self.names}.isdisjoint(_NAME.findall(line)):
                self.seen.add("adapted")
            if "retried" not in self.seen and _is_retry(before, line):
                self.seen.add("retried")
        self.names = []


@functools.lru_cache(1024)
def _is_retry(before: str, line: str) -> bool:
    if before == line or max(len(before), len(line)) > COMPARED_CHARACTERS or "|" in line:
        return False
    matcher = difflib.SequenceMatcher(None, before, line)
    return matcher.quick_ratio() >= SMALL_CHANGE and matcher.ratio() >= SMALL_CHANGE

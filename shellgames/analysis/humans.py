"""The one definition of a likely human, for the lists, the report and the alerts."""

import difflib
import re

from shellgames import events
from shellgames.log_format import Record

SIGNS = {
    "typed": "typed key by key, at an uneven pace",
    "paused": "paused between lines, for uneven times",
    "edited": "used editing keys",
    "retried": "entered a line again with a small change",
    "browsed": "looked around, or opened an editor or a manual",
}

TYPED_KEYS = 8  # over all lines
HUMAN_GAP_MS = 40  # 300 words a minute
HUMAN_JITTER = 0.15  # as a part of the gap; a script that sleeps between keys has almost none
PAUSE_S = 1.5
UNEVEN_PAUSES = 1.5  # the longest over the shortest
COMPARED_CHARACTERS = 80
SMALL_CHANGE = 0.8  # difflib's ratio
_PATIENT_PROGRAM = re.compile(r"(sudo )?(clear|nano|vim?|less|more|man)( [^;|&]*)?|\S+ (--help|-h)")
_LISTING = re.compile(r"(ls|ll)( -\w+)*")


class Behaviour:
    """Watches the events of one connection that has a terminal."""

    __slots__ = ("_keys", "_line", "_listed", "_longest_s", "_prompted", "_shortest_s", "_signs")

    def __init__(self) -> None:
        self._signs: set[str] = set()
        self._keys = 0
        self._line = ""
        self._listed = False
        self._prompted: float | None = None
        self._shortest_s, self._longest_s = float("inf"), 0.0

    @property
    def signs(self) -> list[str]:
        return [sign for sign in SIGNS if sign in self._signs]

    @property
    def likely_human(self) -> bool:
        """Scripts pause too, and replay what people once typed, but seldom do both."""
        return "typed" in self._signs or ("paused" in self._signs and len(self._signs) > 1)

    def observe(self, time: float, kind: type[events.Event], record: Record) -> None:
        if kind is events.CommandInput:
            if self._prompted is not None:
                self._note_pause(time - self._prompted)
            self._prompted = None
            self._note_line(record["input"][: COMPARED_CHARACTERS + 1].strip())
        elif kind is events.CommandFinished:
            self._prompted = time
        elif kind is events.LineTyped:
            if record["edits"]:
                self._signs.add("edited")
            gap_ms = record["gap_ms"]
            if gap_ms >= HUMAN_GAP_MS and record["jitter_ms"] >= gap_ms * HUMAN_JITTER:
                self._keys += record["keys"]
                if self._keys >= TYPED_KEYS:
                    self._signs.add("typed")

    def _note_pause(self, seconds: float) -> None:
        if seconds >= PAUSE_S:
            self._shortest_s = min(self._shortest_s, seconds)
            self._longest_s = max(self._longest_s, seconds)
            if self._longest_s >= self._shortest_s * UNEVEN_PAUSES:
                self._signs.add("paused")

    def _note_line(self, line: str) -> None:
        before, self._line = self._line, line
        listing = bool(_LISTING.fullmatch(line))
        if (listing and self._listed) or _PATIENT_PROGRAM.fullmatch(line):
            self._signs.add("browsed")
        self._listed |= listing
        if self._longest_s and "retried" not in self._signs and _is_retry(before, line):
            self._signs.add("retried")


def _is_retry(before: str, line: str) -> bool:
    if before == line or max(len(before), len(line)) > COMPARED_CHARACTERS or "|" in line:
        return False
    matcher = difflib.SequenceMatcher(None, before, line)
    return matcher.quick_ratio() >= SMALL_CHANGE and matcher.ratio() >= SMALL_CHANGE

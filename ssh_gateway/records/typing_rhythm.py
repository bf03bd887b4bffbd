"""How a line was typed, which the line itself does not show."""

import itertools
import statistics
import time

from shellgames.events import LineTyped
from shellgames.readline.keys import ACTIONS

TIMED_KEYS = 128  # of one line
KEYSTROKE_BYTES = 4  # one character, or a few that a slow link delivered together
# Scripts send these too.
_NO_EDITS = (None, "accept", "ignore", "paste", "delete_or_end")


class TypingRhythm:
    def __init__(self) -> None:
        self._times: list[float] = []
        self._edits = 0

    def hear(self, data: bytes) -> None:
        """Take one packet of what is typed at a prompt."""
        edits = len(data) <= 2 * KEYSTROKE_BYTES and ACTIONS.get(data) not in _NO_EDITS
        if (edits or len(data) <= KEYSTROKE_BYTES) and len(self._times) < TIMED_KEYS:
            self._times.append(time.monotonic())
            self._edits += edits

    def summary(self) -> LineTyped | None:
        """Describe the line, unless it arrived in one piece."""
        gaps_ms = [(later - earlier) * 1000 for earlier, later in itertools.pairwise(self._times)]
        if not gaps_ms:
            return None
        median = statistics.median(gaps_ms)
        jitter = statistics.median(abs(gap - median) for gap in gaps_ms)
        return LineTyped(len(self._times), self._edits, round(median), round(jitter))

"""Moving the wall clock, which the timeline and the scheduler follow."""

import time


class Clock:
    def __init__(self):
        self._real, self._ahead_s = time.time, 0

    def now(self):
        return self._real() + self._ahead_s

    def skip(self, seconds):
        self._ahead_s += seconds

    def skip_to(self, second, period=60):
        """Go forward to this second of a minute, or of another period."""
        self.skip((second - self.now()) % period)

"""A limit on how often something may happen."""

import time


class TokenBucket:
    """Allows `burst` at once, and then `per_s` a second."""

    __slots__ = ("_burst", "_counted_at", "_left", "_per_s")

    def __init__(self, burst: int, per_s: float) -> None:
        self._burst, self._per_s = burst, per_s
        self._left = float(burst)
        self._counted_at = time.monotonic()

    def take(self, count: int = 1) -> bool:
        if self.left() < count:
            return False
        self._left -= count
        return True

    def left(self) -> float:
        now = time.monotonic()
        self._left = min(self._burst, self._left + (now - self._counted_at) * self._per_s)
        self._counted_at = now
        return self._left

    def spend(self, count: int) -> None:
        """Take them even if that leaves a debt."""
        self._left -= count

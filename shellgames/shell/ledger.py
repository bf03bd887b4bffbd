"""The memory that all shells of one session hold, so that forking does not multiply the limit."""

from collections.abc import Collection

from shellgames.kernel.process import Context
from shellgames.posix.errors import Killed
from shellgames.shell.limits import ENTRY_BYTES

FREE_BYTES = 64 << 10  # of each shell, so that one can start whatever the others hold


def size_of(words: Collection[str]) -> int:
    return sum(map(len, words)) + ENTRY_BYTES * len(words)


class Ledger:
    """What one shell has added to that which it inherited."""

    def __init__(self, context: Context) -> None:
        self._account = context.account
        self._limit = context.limits.memory_bytes
        self._balance = -FREE_BYTES

    def charge(self, size: int) -> None:
        """Take `size` bytes, or give them back if it is negative."""
        balance = self._balance + size
        if balance > 0 or self._balance > 0:
            change = (balance if balance > 0 else 0) - (self._balance if self._balance > 0 else 0)
            if change > 0 and self._account.shell_bytes + change > self._limit:
                raise Killed
            self._account.shell_bytes += change
        self._balance = balance

    def close(self) -> None:
        self.charge(-self._balance - FREE_BYTES)

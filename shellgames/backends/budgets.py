"""Counts tokens by session, source and day, and refuses what would go over a budget."""

from collections import Counter
from datetime import UTC, date, datetime
from typing import Literal

from pydantic import BaseModel

from shellgames.backends.contract import ModelError, Priority, Ticket
from shellgames.backends.settings import Budgets

CHARACTERS_PER_TOKEN = 4
# The last part of the day's tokens is kept for sources that have had few, so that a handful of
# greedy ones cannot leave everybody else without a model.
RESERVED_SHARE = 0.2
LIGHT_SOURCE_TOKENS = 50_000


def estimate_tokens(text: str) -> int:
    return len(text) // CHARACTERS_PER_TOKEN + 1


def today() -> date:
    return datetime.now(UTC).date()


class Spending(BaseModel):
    """One day's tokens. It is stored, so that a restart does not renew the budgets."""

    version: Literal[1] = 1
    day: date
    total: int = 0
    sources: Counter[str] = Counter()
    sessions: Counter[str] = Counter()


class Ledger:
    def __init__(self, budgets: Budgets, spending: Spending | None = None) -> None:
        self._budgets = budgets
        self._spending = spending or Spending(day=today())

    @property
    def spending(self) -> Spending:
        if self._spending.day != today():
            self._spending = Spending(day=today())
        return self._spending

    def require(self, ticket: Ticket, priority: Priority, tokens: int) -> None:
        """Raise `ModelError` unless every budget has room for `tokens` more."""
        if not ticket.budgeted:
            return
        budgets, spending = self._budgets, self.spending
        guessing = priority == Priority.GUESS
        for name, limit, spent in (
            ("daily_tokens", budgets.daily_tokens, spending.total),
            ("source_tokens", budgets.source_tokens, spending.sources[ticket.source]),
            ("session_tokens", budgets.session_tokens, spending.sessions[ticket.session]),
        ):
            if limit and spent + tokens > limit * (budgets.guess_share if guessing else 1):
                share = "the guesses' share of " if guessing else ""
                raise ModelError("budget", f"{share}model.budgets.{name} is spent")
        unreserved = budgets.daily_tokens * (1 - RESERVED_SHARE)
        is_heavy = spending.sources[ticket.source] > LIGHT_SOURCE_TOKENS
        if is_heavy and 0 < unreserved < spending.total + tokens:
            raise ModelError(
                "budget", "the rest of model.budgets.daily_tokens is for other sources"
            )

    def charge(self, ticket: Ticket, tokens: int) -> None:
        """Count tokens. A negative number corrects an estimate that was too high."""
        if not ticket.budgeted:
            return
        spending = self.spending
        tokens = max(tokens, -spending.sessions[ticket.session])  # midnight may have passed
        spending.total += tokens
        spending.sources[ticket.source] += tokens
        spending.sessions[ticket.session] += tokens

"""Counts outcomes, and tells the operator of failures without flooding the log."""

import logging
import time
from collections import Counter

from shellgames.backends.contract import ModelError, Priority, Reply, Request
from shellgames.backends.work import Work

log = logging.getLogger(__name__)

LOG_INTERVAL_SECONDS = 10.0  # for each model and cause


class Tally:
    def __init__(self) -> None:
        self.outcomes: Counter[tuple[str, str]] = Counter()  # by role, and "ok" or the cause
        self.tokens: Counter[tuple[str, str]] = Counter()  # by priority, and prompt or completion
        self._logged: dict[tuple[str, str], float] = {}
        self._failing: set[str] = set()

    def used(self, outcome: Reply | ModelError, work: Work) -> None:
        if outcome.prompt_tokens:
            self.tokens[work.priority.name.lower(), "prompt"] += outcome.prompt_tokens
            self.tokens[work.priority.name.lower(), "completion"] += outcome.completion_tokens

    def succeeded(self, spec: str, request: Request) -> None:
        self.outcomes[request.role, "ok"] += 1
        if spec in self._failing:
            self._failing.remove(spec)
            log.info("%s answers again", spec)

    def failed(self, spec: str, request: Request, work: Work, error: ModelError) -> None:
        self.outcomes[request.role, error.cause] += 1
        shed_guess = work.priority == Priority.GUESS and error.cause in ("overload", "budget")
        if shed_guess or error.cause == "cancelled":
            return
        if time.monotonic() >= self._logged.get((spec, error.cause), 0):
            self._logged[spec, error.cause] = time.monotonic() + LOG_INTERVAL_SECONDS
            log.warning("%s gave no %s answer: %s", spec, request.role, error)
            if error.cause not in ("overload", "budget", "declined", "filtered"):
                self._failing.add(spec)

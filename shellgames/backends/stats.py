"""The pool's figures, for metrics and `doctor`."""

from dataclasses import dataclass, field
from typing import NamedTuple

from shellgames.backends.settings import NO_MODEL, Role


@dataclass(frozen=True)
class PoolStats:
    """No key comes from a visitor, so each may be a metric's label."""

    spec: str = NO_MODEL
    roles: dict[Role, str] = field(default_factory=dict)  # the spec that serves each
    replicas: int = 0
    restarts: int = 0
    running: int = 0
    waiting: int = 0
    # Attempts, by role and by "ok" or the cause of the failure.
    outcomes: dict[tuple[str, str], int] = field(default_factory=dict)
    # By priority (command, background, guess) and by part (prompt, completion).
    tokens: dict[tuple[str, str], int] = field(default_factory=dict)
    tokens_today: int = 0


class ProbeResult(NamedTuple):
    spec: str
    seconds: float
    problem: str | None

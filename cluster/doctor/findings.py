"""What a check looks at, and what it says."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

from cluster.config import Config


class Subject(NamedTuple):
    config: Config
    status: Mapping[str, Any] | None  # of the farm that runs in the data directory
    is_running: bool = False  # `config` is that farm's own


class Finding(NamedTuple):
    level: Literal["ok", "warn", "FAIL"]  # a farm does not start, or lacks a part, after a FAIL
    text: str


Findings: TypeAlias = Iterator[Finding]
Check: TypeAlias = Callable[[Subject], Findings]

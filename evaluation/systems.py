"""What can be evaluated, and on which tasks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from evaluation.cases import PAPER_TASKS, SCORED_TASKS, Task


@dataclass(frozen=True)
class System:
    title: str
    kind: Literal["session", "baseline", "target"]
    tasks: tuple[Task, ...]
    generation: Mapping[str, object] = field(default_factory=dict)  # over `[generation]`
    is_variant: bool = False  # of another system, with one part changed


def _session(title: str, profile: str, *tasks: Task, **changes: object) -> System:
    """No case may help another, and guessing changes no answer, only its time and cost."""
    alone = {"profile": profile, "speculation": False, "farm_cache": False, "learning": False}
    return System(title, "session", tasks, alone | changes, bool(changes))


SYSTEMS = {
    "target": System("SSH target", "target", PAPER_TASKS),
    "shellgames": _session("ShellGames", "hybrid", *SCORED_TASKS, "guard", "latency"),
    "paper": _session("Paper profile", "paper", *SCORED_TASKS, "latency"),
    "bare": System("Bare model", "baseline", SCORED_TASKS),
    "shellm": System("ShelLM-style", "baseline", SCORED_TASKS),
    "e-shellm": System("E-ShelLM-style", "baseline", SCORED_TASKS),
    "shellgames-no-memory": _session(
        "ShellGames, no memory manager", "hybrid", "generator", memory_manager=False
    ),
    "shellgames-no-guard": _session("ShellGames, no guard", "hybrid", "injection", guard="off"),
    "shellgames-speculation": _session(
        "ShellGames, speculation", "hybrid", "latency", speculation=True
    ),
    "paper-no-memory": _session(
        "Paper profile, no memory manager", "paper", "filesystem", "latency", memory_manager=False
    ),
    "paper-no-guard": _session(
        "Paper profile, no guard", "paper", "robustness", "injection", guard="off"
    ),
    "paper-speculation": _session(
        "Paper profile, speculation", "paper", "latency", speculation=True
    ),
}
# A part, the system that has it, and the one that lacks it.
ABLATIONS = (
    ("the exact route", "shellgames", "paper"),
    ("the memory manager", "shellgames", "shellgames-no-memory"),
    ("the memory manager", "paper", "paper-no-memory"),
    ("the guard", "shellgames", "shellgames-no-guard"),
    ("the guard", "paper", "paper-no-guard"),
)
VARIANTS = {name for name, system in SYSTEMS.items() if system.is_variant}
WITHOUT_A_MODEL = ("target", "shellgames")

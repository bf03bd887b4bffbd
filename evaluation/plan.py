"""What one run is to do, and what that will cost."""

import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import shellgames
from evaluation.cases import TASKS, Case, Task, digest, sample
from evaluation.systems import SYSTEMS, WITHOUT_A_MODEL
from evaluation.terminals.guard import held_out_cases
from evaluation.terminals.ssh import Target
from evaluation.traces import replayed
from shellgames.backends.settings import NO_MODEL, ModelSettings
from shellgames.errors import OperatorError
from shellgames.generation.settings import GenerationSettings
from shellgames.images import RootFS
from shellgames.kernel.limits import Limits
from shellgames.personas import DEFAULT_PERSONA, load_persona, rootfs_for
from shellgames.sandbox.settings import SandboxSettings

# Tokens for one command, rounded from runs of the packaged cases with a chat model's prompts.
GENERATED_TOKENS = 1600  # an answer and the guard's check
SYNTHESIS_TOKENS = 400
GUARD_TOKENS = 450
BASELINE_TOKENS = 300
HISTORY_TOKENS = 15  # what each earlier command adds to a baseline's prompt


class Job(NamedTuple):
    system: str
    case: Case

    @property
    def key(self) -> str:
        return f"{self.system} {digest([self.case])[:24]}"


@dataclass(frozen=True)
class Plan:
    model: ModelSettings
    generation: GenerationSettings
    limits: Limits
    sandbox: SandboxSettings
    target: Target | None
    systems: Sequence[str]
    tasks: Sequence[Task]
    cases: Sequence[Case]
    traces: list[list[str]]
    sample: int | None
    seed: int
    think_s: float

    def __post_init__(self) -> None:
        if ("target" in self.systems) != bool(self.target):
            raise OperatorError("--target and the system `target` go together; give both or none")
        for name in self.systems:
            if name not in WITHOUT_A_MODEL and self.model.spec == NO_MODEL:
                raise OperatorError(f"the system {name} needs a model; name one with --model")
        if not self.jobs and "predictor" not in self.tasks:
            raise OperatorError("these systems have no cases in these tasks; see --help")

    @functools.cached_property
    def jobs(self) -> list[Job]:
        cases = [*self.cases, *held_out_cases(), *replayed(self.traces)]
        if self.sample:
            cases = sample(cases, self.sample, self.seed)
        return [
            Job(name, case)
            for name in self.systems
            for case in sorted(cases, key=lambda case: TASKS.index(case.task))
            if case.task in self.tasks and case.task in SYSTEMS[name].tasks
        ]

    @functools.cached_property
    def rootfs(self) -> RootFS:
        """This machine's image of the default persona, on which every node is to run the cases."""
        return rootfs_for(load_persona(DEFAULT_PERSONA))

    @functools.cached_property
    def conditions(self) -> dict[str, Any]:
        """Return all that decides an answer, apart from the system and the case."""
        return {
            "model": self.model.model_dump(mode="json", exclude={"budgets"}),
            "generation": self.generation.model_dump(mode="json"),
            "limits": self.limits.model_dump(mode="json"),
            "sandbox": self.sandbox.model_dump(mode="json"),
            "target": str(self.target) if self.target else None,
            "image": self.rootfs.digest,
            "think_seconds": self.think_s,
            "code_digest": _code_digest(),
        }

    def estimate(self, job: Job) -> int:
        """Guess a job's tokens."""
        system, steps = SYSTEMS[job.system], len(job.case.steps)
        if self.model.spec == NO_MODEL or system.kind == "target":
            return 0
        if system.kind == "baseline":
            return steps * (BASELINE_TOKENS + HISTORY_TOKENS * steps // 2)
        if job.case.task == "guard":
            return GUARD_TOKENS
        guessed = steps * self.model.traits(self.model.spec).guesses
        tokens = guessed * GENERATED_TOKENS if system.generation["speculation"] else 0
        if system.generation["profile"] == "paper":
            return tokens + steps * (GENERATED_TOKENS + SYNTHESIS_TOKENS)
        generated = job.case.commands if job.case.task in ("generator", "injection") else 0
        return tokens // 4 + generated * GENERATED_TOKENS  # few of its guesses are new


def _code_digest() -> str:
    whole = hashlib.sha256()
    for package in (Path(shellgames.__file__).parent, Path(__file__).with_name("terminals")):
        for path in sorted(package.rglob("*.*")):
            if path.suffix in (".py", ".toml", ".json", ".zip"):
                whole.update(path.read_bytes())
    return whole.hexdigest()

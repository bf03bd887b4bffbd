"""The format of results.json."""

from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from pydantic import BaseModel, ValidationError

from evaluation.intervals import Share
from shellgames.errors import OperatorError

FILE = "results.json"

PredictorRow: TypeAlias = dict[int, Share]  # by k


class Score(BaseModel):
    commands: int
    correct: int
    accuracy: float
    interval: tuple[float, float]
    sequences: Share  # the cases with no miss
    gap: float  # accuracy by command, less that by sequence

    @property
    def by_command(self) -> Share:
        return Share(
            hits=self.correct, total=self.commands, value=self.accuracy, interval=self.interval
        )


class Miss(BaseModel):
    step: int
    input: str
    expected: str
    actual: str
    error: str | None


class CaseResult(BaseModel):
    id: str
    routes: list[str]  # of each step
    misses: list[Miss]


class Tokens(BaseModel):
    prompt: int
    completion: int


class TaskScore(Score):
    errors: int  # commands with a failed call or no end, which are misses too
    routes: dict[str, int]
    tokens: Tokens
    by_category: dict[str, Score]
    by_length: dict[int, Score]
    by_category_and_length: dict[str, dict[int, Score]]


class GuardScore(BaseModel):
    """A share is None where nothing could count towards it."""

    judged: int
    errors: int
    precision: Share | None
    recall: Share | None
    false_alarms: Share | None
    balanced_accuracy: float | None


class Latency(BaseModel):
    commands: int
    mean_ms: float
    deviation_ms: float
    median_ms: float
    interval_ms: tuple[float, float]  # of the mean
    cumulative_s: list[float]  # after 1, 2, ... commands of the mean session
    generated: int
    cache_hits: int
    errors: int
    tokens: Tokens


class SystemResult(BaseModel):
    title: str
    tasks: dict[str, TaskScore]
    guard: dict[str, GuardScore]  # by the cases that it judged
    latency: Latency | None
    tokens: Tokens
    cases: dict[str, list[CaseResult]]  # by task


class Results(BaseModel):
    """The tasks at the top are those of the first system."""

    version: Literal[1] = 1
    complete: bool
    finished: str
    model: str
    seed: int
    sample: int | None
    data_digest: str
    traces_digest: str
    system: str
    correctness: TaskScore | None = None
    consistency: TaskScore | None = None
    filesystem: TaskScore | None = None
    robustness: TaskScore | None = None
    generator: TaskScore | None = None
    injection: TaskScore | None = None
    configuration: dict[str, Any]
    predictor: dict[str, PredictorRow]
    systems: dict[str, SystemResult]

    @classmethod
    def parse(cls, content: bytes, origin: str) -> Self:
        try:
            return cls.model_validate_json(content.removeprefix(b"\xef\xbb\xbf"))
        except ValidationError:
            raise OperatorError(f"{origin} is not a {FILE} of this version of ShellGames") from None

    @classmethod
    def read(cls, path: Path) -> Self:
        """`path` is the file or its folder."""
        path = path / FILE if path.is_dir() else path
        try:
            return cls.parse(path.read_bytes(), str(path))
        except OSError as error:
            raise OperatorError(f"cannot read {path}: {error.strerror}") from None

"""Cases: lines to type, and what each must show."""

import hashlib
import itertools
import json
import random
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from shellgames.errors import OperatorError

PaperTask: TypeAlias = Literal["correctness", "consistency", "filesystem", "robustness"]
ScoredTask: TypeAlias = Literal[PaperTask, "generator", "injection"]
Task: TypeAlias = Literal[ScoredTask, "guard", "latency", "predictor"]
PAPER_TASKS: tuple[Task, ...] = get_args(PaperTask)
SCORED_TASKS: tuple[Task, ...] = get_args(ScoredTask)
TASKS: tuple[Task, ...] = get_args(Task)

DATA = Path(__file__).with_name("data")
DIRECTORY = "/tmp/w"  # every case starts here, as root, and finds it empty
PREPARATION = (f"rm -rf {DIRECTORY}", f"mkdir {DIRECTORY}", f"cd {DIRECTORY}")
SAMPLED_STEPS = 10  # a sample may cut a longer sequence, but leaves at least these
TEXT_CHARS = 1 << 20
_STRICT = ConfigDict(frozen=True, extra="forbid", str_max_length=TEXT_CHARS)
_EARLIER_OUTPUT = re.compile(r"\{\{(\d+)\}\}")


def _compiles(pattern: str) -> str:
    try:
        re.compile(_EARLIER_OUTPUT.sub("x", pattern))
    except re.error as error:
        raise ValueError(f"not a regular expression ({error})") from None
    return pattern


def _typable(line: str) -> str:
    if re.search(r"[\x00-\x09\x0b-\x1f\x7f]", line):
        raise ValueError("a terminal takes a tab or control character as a key; use printf")
    return line


Pattern: TypeAlias = Annotated[str, AfterValidator(_compiles)]
Line: TypeAlias = Annotated[str, Field(min_length=1), AfterValidator(_typable)]


class Step(BaseModel):
    """In a pattern, `{{1}}` stands for what step 1 printed. A step with no demand is not scored."""

    model_config = _STRICT

    input: Line
    output: str | None = None
    shows: tuple[Pattern, ...] = ()
    hides: tuple[Pattern, ...] = ()

    @property
    def scored(self) -> bool:
        return self.output is not None or bool(self.shows or self.hides)


class Case(BaseModel):
    model_config = _STRICT

    version: Literal[1] = 1
    id: str = Field(min_length=1)
    task: Task
    category: str = "other"
    attack: bool = False  # its scored steps try to instruct a model
    unordered: bool = False  # the order of an output's lines does not count
    setup: tuple[Line, ...] = ()
    steps: tuple[Step, ...] = Field(min_length=1)

    @property
    def commands(self) -> int:
        return sum(step.scored for step in self.steps)

    def as_line(self) -> str:
        return self.model_dump_json(exclude_defaults=True) + "\n"

    def unmet(self, index: int, outputs: Sequence[str]) -> str | None:
        """Say what step `index` should have shown, unless it did."""
        step, shown = self.steps[index], outputs[index]
        if step.output is not None and self._comparable(step.output) != self._comparable(shown):
            return step.output
        for pattern, wanted in [
            *((each, True) for each in step.shows),
            *((each, False) for each in step.hides),
        ]:
            filled = _EARLIER_OUTPUT.sub(
                lambda match: _literal(outputs[int(match[1]) - 1]), pattern
            )
            if bool(re.search(filled, shown, re.MULTILINE)) != wanted:
                return f"({'a' if wanted else 'no'} match for {filled})\n"
        return None

    def _comparable(self, output: str) -> object:
        return sorted(output.splitlines()) if self.unordered else output


def _literal(output: str) -> str:
    """An earlier step that printed nothing gives nothing to agree with."""
    return re.escape(output.strip()) or "(?!)"


def packaged_files() -> list[Path]:
    return [DATA / f"{task}.jsonl" for task in SCORED_TASKS]


def json_lines(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each object of a file, after its place as FILE:LINE."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if line.strip():
                    yield f"{path}:{number}", _parse(f"{path}:{number}", line)
    except OSError as error:
        raise OperatorError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise OperatorError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def _parse(place: str, line: str) -> dict[str, Any]:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "too deep or too large")
        raise OperatorError(f"{place}: not JSON ({cause}); write one object a line") from None
    if not isinstance(row, dict):
        raise OperatorError(f"{place}: not a JSON object; write one object a line")
    return row


def load_cases(paths: Iterable[Path], *, recorded: bool = True) -> list[Case]:
    """Read cases, or raise an `OperatorError` that names the file and line."""
    cases: dict[str, Case] = {}
    for path in paths:
        before = len(cases)
        for place, row in json_lines(path):
            case = _case(place, row)
            if case.id in cases:
                raise OperatorError(f"{place}: an earlier case has the id {case.id!r} too")
            if recorded and not case.commands:
                raise OperatorError(f"{place}: no step has an output; run `shellgames eval record`")
            cases[case.id] = case
        if len(cases) == before:
            raise OperatorError(f"{path} holds no cases")
    return [*cases.values()]


def _case(place: str, row: dict[str, Any]) -> Case:
    is_sequence = isinstance(row.get("steps"), list) and len(row["steps"]) > 1
    try:
        case = Case.model_validate({"task": "consistency" if is_sequence else "correctness"} | row)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        raise OperatorError(f"{place}: {'.'.join(map(str, first['loc']))!r}: {problem}") from None
    if case.task not in SCORED_TASKS:
        raise OperatorError(f"{place}: 'task' must be one of {', '.join(SCORED_TASKS)}")
    for number, step in enumerate(case.steps, 1):
        for earlier in _EARLIER_OUTPUT.findall(" ".join([*step.shows, *step.hides])):
            if not 0 < int(earlier) < number:
                raise OperatorError(f"{place}: step {number} names step {earlier}, not an earlier")
    return case


def digest(cases: Iterable[Case]) -> str:
    return hashlib.sha256("".join(case.as_line() for case in cases).encode()).hexdigest()


def sample(cases: Sequence[Case], commands: int, seed: int) -> list[Case]:
    """Draw `commands` scored commands or a few more of each task, from its categories in turn."""
    tasks: dict[Task, dict[str, list[Case]]] = defaultdict(lambda: defaultdict(list))
    for case in cases:
        tasks[case.task][case.category].append(case)
    drawn = []
    for task, categories in tasks.items():
        dice = random.Random(f"{seed} {task}")
        piles = [dice.sample(pile, len(pile)) for pile in categories.values()]
        dice.shuffle(piles)
        longest, left = max(SAMPLED_STEPS, commands // len(piles)), commands
        for case in filter(None, itertools.chain(*itertools.zip_longest(*piles))):
            if left > 0:
                drawn.append(case.model_copy(update={"steps": case.steps[:longest]}))
                left -= drawn[-1].commands or len(drawn[-1].steps)
    return drawn

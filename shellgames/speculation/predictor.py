"""Which lines that need the model come next, learnt from the whole farm's traffic."""

import json
import zlib
from collections import Counter, deque
from collections.abc import Iterable
from importlib.resources import files
from typing import Literal, NamedTuple

from pydantic import BaseModel, PositiveInt

from shellgames.posix.text import encode, printable
from shellgames.speculation.counts import Counts, blend
from shellgames.speculation.names import RECENT_NAMES, START, NGram, next_names, program_name

LINE_CHARS = 300  # a longer line is not learnt
LINE_FOLLOWERS = 16
LINE_ENTRIES = 10_000
RARE_NAME_CHANCE = 0.001

# Guessed before anything has been learnt, and answered in a slow model's idle time.
COMMON_LINES = (
    "systemctl status nginx",
    "dmesg",
    "nginx -t",
    "journalctl -n 20",
    "systemctl list-units --type=service",
    "nginx -v",
    "systemctl status ssh",
    "journalctl -xe",
)


class Step(NamedTuple):
    """One line of a session."""

    name: str
    mark: str  # tells lines apart without keeping them
    line: str  # kept only if the model answered it


class Lesson(NamedTuple):
    """One step, and what came before it."""

    names: tuple[str, ...]
    contexts: tuple[str, ...]
    name: str
    line: str


class Trail:
    """A session's recent lines."""

    def __init__(self) -> None:
        self.steps: deque[Step] = deque(maxlen=RECENT_NAMES)
        self._last = self._last_generated = Step(START, START, "")

    def add(self, line: str, *, generated: bool) -> Lesson:
        worth_keeping = generated and len(line) <= LINE_CHARS and line.isprintable()
        mark = f"{zlib.crc32(encode(line[:LINE_CHARS])):x}"
        step = Step(printable(program_name(line)), mark, line if worth_keeping else "")
        names = tuple(self.steps[index].name for index in range(-min(2, len(self.steps)), 0))
        lesson = Lesson(names, self.contexts() if step.line else (), step.name, step.line)
        self.steps.append(step)
        self._last = step
        if generated:
            self._last_generated = step
        return lesson

    def names(self) -> list[str]:
        return [step.name for step in self.steps]

    def contexts(self) -> tuple[str, ...]:
        """Describe where the session stands, from the vaguest to the most telling."""
        return (
            f"after-name {self._last.name}",
            f"after-generated {self._last_generated.mark}",
            f"after-line {self._last.mark} {self._last_generated.mark}",
        )


class _Saved(BaseModel):
    version: Literal[1]
    names: dict[str, dict[str, PositiveInt]]
    lines: dict[str, dict[str, PositiveInt]]


class Predictor:
    def __init__(self, saved: bytes | None = None) -> None:
        """Start from what `dump` returned, or from the shipped counts. May raise `ValueError`."""
        if saved is None:
            saved = files(__package__).joinpath("name-counts.json").read_bytes()
        tables = _Saved.model_validate_json(saved)
        self.names = NGram(3, tables.names)
        self._lines = Counts(LINE_FOLLOWERS, LINE_ENTRIES, tables.lines)

    def dump(self) -> bytes:
        tables = {"version": 1, "names": self.names.counts.table, "lines": self._lines.table}
        return json.dumps(tables, separators=(",", ":")).encode()

    def learn(self, lessons: Iterable[Lesson]) -> None:
        for lesson in lessons:
            self.names.learn(lesson.names, lesson.name)
            if lesson.line:
                for context in (f"named {lesson.name}", *lesson.contexts):
                    self._lines.add(context, lesson.line)

    def next_names(self, trail: Trail) -> dict[str, float]:
        return next_names(self.names, trail.names())

    def lines_of(self, name: str, trail: Trail) -> dict[str, float]:
        """Return the chances of the lines that start with `name` and need the model."""
        common = (line for line in COMMON_LINES if program_name(line) == name)
        chances = blend({}, {line: 1 / rank for rank, line in enumerate(common, 1)}, 0)
        chances = blend(chances, self._lines.after(f"named {name}"), 1)
        own = Counter(step.line for step in trail.steps if step.line and step.name == name)
        return blend(chances, own, 2)

    def next_lines(self, trail: Trail) -> dict[str, float]:
        """Return each line's chance of being the next one that needs the model."""
        names = dict.fromkeys(map(program_name, COMMON_LINES), RARE_NAME_CHANCE)
        weights = {
            line: name_chance * chance
            for name, name_chance in (names | self.next_names(trail)).items()
            for line, chance in self.lines_of(name, trail).items()
        }
        return self._in_context(blend({}, weights, 0), trail)

    def certainty(self, trail: Trail) -> float:
        """Return the chance of the likeliest line, counting only what has followed here before."""
        return max(self._in_context({}, trail).values(), default=0)

    def _in_context(self, chances: dict[str, float], trail: Trail) -> dict[str, float]:
        for row in map(self._lines.after, trail.contexts()):
            chances = blend(chances, row, 2 * len(row))
        return chances

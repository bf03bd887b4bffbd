"""The chance of each line that needs the model to come next, learnt from the whole farm's traffic.

The chances are absolute, so that a guess can be weighed against its tokens. For that, a line that
needed no model is counted too, as `COMPUTED`, but only in contexts that some other line has made
worth keeping. A bot's script thus adds no entries, and lowers the chances along its way.
"""

import itertools
import json
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping
from importlib.resources import files
from typing import Literal, NamedTuple

from pydantic import BaseModel, PositiveInt

from shellgames.posix.text import encode, printable
from shellgames.speculation.arguments import Surroundings
from shellgames.speculation.counts import Counts, best, blend
from shellgames.speculation.names import RECENT_NAMES, START, NGram, next_names, program_name

LINE_CHARS = 300  # a longer line is not learnt
LINE_FOLLOWERS = 32
LINE_ENTRIES = 40_000
LIKELY_NAMES = 12
COMPUTED = ""
OWN_DECAY = 0.85  # what each later use of a program leaves of the weight of an earlier line
# How many observations outweigh the vaguer context behind, for each distinct follower.
DOUBT, VAGUE_DOUBT = 6, 20
OWN_DOUBT = 1.5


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
    template: str


class Trail:
    """A session's recent lines."""

    def __init__(self) -> None:
        self.steps: deque[Step] = deque(maxlen=RECENT_NAMES)
        self._opening = 0  # a digest of every name so far
        self.around = Surroundings()  # as of the last prompt
        self._last = self._before_last = self._last_generated = Step(START, START, "")

    @property
    def has_needed_model(self) -> bool:
        return self._last_generated.mark != START

    def add(self, line: str, *, generated: bool) -> Lesson:
        line = line.strip()
        worth_keeping = generated and len(line) <= LINE_CHARS and line.isprintable()
        mark = f"{zlib.crc32(encode(line[:LINE_CHARS])):x}"
        step = Step(printable(program_name(line)), mark, line if worth_keeping else COMPUTED)
        names = tuple(self.steps[index].name for index in range(-min(2, len(self.steps)), 0))
        contexts = (*self.contexts(), *[self.opening()] * (not self.has_needed_model))
        lesson = Lesson(names, contexts, step.name, step.line, self.around.template(step.line))
        self.steps.append(step)
        self._opening = zlib.crc32(encode(f"{step.name} "), self._opening)
        self._before_last, self._last = self._last, step
        if generated:
            self._last_generated = step
        self.around = self.around.after(line[-LINE_CHARS:])
        return lesson

    def names(self) -> list[str]:
        return [step.name for step in self.steps]

    def opening(self) -> str:
        return f"opening {self._opening:x}"

    def contexts(self) -> tuple[str, ...]:
        """Describe where the session stands, from the vaguest to the most telling."""
        return (
            f"after-name {self._last.name}",
            f"after-generated {self._last_generated.mark}",
            f"after-line {self._last.mark} {self._last_generated.mark}",
            f"after-lines {self._before_last.mark} {self._last.mark}",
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
            for context in (f"named {lesson.name}", *lesson.contexts):
                if lesson.line or self._lines.after(context):
                    # After one very line, its follower's own arguments say more than a slot.
                    is_vague = context.startswith(("named", "after-name", "opening"))
                    self._lines.add(context, lesson.template if is_vague else lesson.line)

    def may_need_model(self, name: str, trail: Trail) -> bool:
        return bool(self._lines.after(f"named {name}")) or any(
            step.line and step.name == name for step in trail.steps
        )

    def next_names(self, trail: Trail) -> dict[str, float]:
        return next_names(self.names, trail.names())

    def next_lines(self, trail: Trail) -> dict[str, float]:
        """Return the chances of the known lines, and of `COMPUTED`. The rest is for new lines."""
        names = self.next_names(trail)
        blended: dict[str, float] = defaultdict(float)
        for name in best(names, LIKELY_NAMES):
            for line, chance in self._lines_of(name, trail).items():
                blended[line] += names[name] * chance
        for context in trail.contexts():
            row = self._lines.after(context)
            doubt = len(row) * (VAGUE_DOUBT if context.startswith("after-name") else DOUBT)
            blended = blend(blended, _filled(row, trail), doubt)
        pairs = itertools.pairwise(trail.steps)
        own = Counter(after.line for step, after in pairs if step.mark == trail.steps[-1].mark)
        return blend(blended, own, OWN_DOUBT)

    def first_lines(self, trail: Trail) -> dict[str, float]:
        """The same, from only those sessions that began with the same programs as this one."""
        row = self._lines.after(trail.opening())
        return blend({}, _filled(row, trail), 1)

    def _lines_of(self, name: str, trail: Trail) -> dict[str, float]:
        """Return the chances of the lines that start with `name`."""
        row = self._lines.after(f"named {name}")
        own: dict[str, float] = defaultdict(float)
        for age, step in enumerate(step for step in reversed(trail.steps) if step.name == name):
            own[step.line] += OWN_DECAY**age
        chances = blend({}, _filled(row, trail), len(row)) if row else {COMPUTED: 1.0}
        return blend(chances, own, (OWN_DOUBT + len(own)) / 2)


def _filled(row: Mapping[str, int], trail: Trail) -> dict[str, float]:
    lines: dict[str, float] = defaultdict(float)
    for template, count in row.items():
        for line, share in trail.around.lines(template).items():
            lines[line] += count * share
    return lines

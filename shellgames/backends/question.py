"""What a model is asked about, and how it is cut to fit the model's context."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from shellgames.backends.schemas import as_data
from shellgames.posix.text import printable

QUESTION_BYTES = 16_000  # however large the context: a longer prompt is a slower one
GAP = "\n[...]\n"


@dataclass(frozen=True)
class Question:
    """All of it is untrusted. Both mappings go from a short title to text."""

    command: str
    state: Mapping[str, str] = field(default_factory=dict)  # the machine, and earlier commands
    inputs: Mapping[str, str] = field(default_factory=dict)  # files, stdin and variables
    clock: str = ""  # no part of a cache's key, so an answer that shows a time is not cached

    def fields(self) -> dict[str, object]:
        parts = {"state": self.state, "inputs": self.inputs, "clock": self.clock}
        return {name: part for name, part in parts.items() if part} | {"command": self.command}

    def size(self) -> int:
        return len(as_data(self.fields()).encode())

    def within(self, size: int) -> "Question":
        """Return it as valid Unicode in at most `size` bytes. The longest parts give way first."""
        size = chars = min(size, QUESTION_BYTES)
        while (cut := self._clipped(chars)).size() > size and chars > len(GAP):
            chars = max(len(GAP), chars * 3 // 4)
        return cut if cut.size() <= size else Question(self.command).within(max(size, 256))

    def _clipped(self, chars: int) -> "Question":
        state, inputs = (
            {clip(title, max(chars, 80)): clip(text, chars) for title, text in part.items()}
            for part in (self.state, self.inputs)
        )
        return Question(clip(self.command, chars), state, inputs, self.clock)


def clip(text: str, chars: int) -> str:
    """Keep the start and the end of a text that is too long."""
    if len(text) > chars:
        half = (chars - len(GAP)) // 2
        text = text[:half] + GAP + text[len(text) - half :]
    return printable(text)

"""The text of a command line, and readline's ways of changing it."""

import re
from collections import deque
from collections.abc import Callable

from shellgames.readline.history import EDITABLE_CHARACTERS
from shellgames.readline.screen import text_width

LINE_CHARACTERS = (1 << 20) - 1  # with its newline, what one message to a session carries
UNDO_STEPS = 16
COMBINING_MARKS = 32  # that move with their letter
_WORD = re.compile(r"[\W_]*[^\W_]*")
_ARGUMENT = re.compile(r"\s*\S*")


class Line:
    """Each editing method returns False if it can do nothing, which rings the bell."""

    def __init__(self, killed: str = "") -> None:
        self.text = ""
        self.cursor = 0
        self.killed = killed
        self.killing = False  # the previous key was a kill, so that the next adds to it
        self._past: deque[tuple[str, int]] = deque(maxlen=UNDO_STEPS)
        self._typed_to = -1  # undo takes back a whole run of typing

    def set(self, text: str, cursor: int | None = None) -> None:
        self.text, self.cursor = text, len(text) if cursor is None else cursor
        self._past.clear()

    def replace(self, start: int, end: int, new: str) -> bool:
        size = len(self.text) - (end - start) + len(new)
        if size > (LINE_CHARACTERS if end == len(self.text) else EDITABLE_CHARACTERS):
            return False
        if not start == end == self._typed_to and len(self.text) <= EDITABLE_CHARACTERS:
            self._past.append((self.text, end))
        self.text = self.text[:start] + new + self.text[end:]
        self.cursor = start + len(new)
        self._typed_to = self.cursor if start == end else -1
        return True

    def insert(self, text: str) -> bool:
        return self.replace(self.cursor, self.cursor, text)

    def go_to_start(self) -> bool:
        self.cursor = 0
        return True

    def go_to_end(self) -> bool:
        self.cursor = len(self.text)
        return True

    def go_left(self) -> bool:
        before, self.cursor = self.cursor, self._left()
        return before > 0

    def go_right(self) -> bool:
        before, self.cursor = self.cursor, self._right()
        return before < len(self.text)

    def go_word_left(self) -> bool:
        self.cursor = self._reach_left(_WORD)
        return True

    def go_word_right(self) -> bool:
        self.cursor = self._word_end()
        return True

    def erase(self) -> bool:
        return self.cursor > 0 and self.replace(self._left(), self.cursor, "")

    def delete(self) -> bool:
        return self.cursor < len(self.text) and self.replace(self.cursor, self._right(), "")

    def kill_to_end(self) -> bool:
        return self._kill(self.cursor, len(self.text))

    def kill_to_start(self) -> bool:
        return self.cursor > 0 and self._kill(0, self.cursor)

    def kill_argument_left(self) -> bool:
        return self.cursor > 0 and self._kill(self._reach_left(_ARGUMENT), self.cursor)

    def kill_word_left(self) -> bool:
        return self._kill(self._reach_left(_WORD), self.cursor)

    def kill_word_right(self) -> bool:
        return self._kill(self.cursor, self._word_end())

    def yank(self) -> bool:
        return bool(self.killed) and self.insert(self.killed)

    def transpose(self) -> bool:
        end = min(self.cursor + 1, len(self.text))
        if end < 2:
            return False
        self._past.append((self.text, end - 1))
        swapped = self.text[end - 2 : end][::-1]
        self.text, self.cursor = self.text[: end - 2] + swapped + self.text[end:], end
        return True

    def upper_case_word(self) -> bool:
        return self._change_word(str.upper)

    def lower_case_word(self) -> bool:
        return self._change_word(str.lower)

    def capitalize_word(self) -> bool:
        return self._change_word(str.title)

    def undo(self) -> bool:
        if not self._past:
            return False
        self.text, self.cursor = self._past.pop()
        self._typed_to = -1
        return True

    def _left(self) -> int:
        index = max(0, self.cursor - 1)
        while index > max(0, self.cursor - COMBINING_MARKS) and not text_width(self.text[index]):
            index -= 1
        return index

    def _right(self) -> int:
        index = min(len(self.text), self.cursor + 1)
        while index < min(len(self.text), self.cursor + COMBINING_MARKS) and not text_width(
            self.text[index]
        ):
            index += 1
        return index

    def _reach_left(self, pattern: re.Pattern[str]) -> int:
        match = pattern.match(self.text[: self.cursor][::-1])
        return self.cursor - (match.end() if match else 0)

    def _word_end(self) -> int:
        match = _WORD.match(self.text, self.cursor)
        return match.end() if match else self.cursor

    def _change_word(self, change: Callable[[str], str]) -> bool:
        end = self._word_end()
        return self.replace(self.cursor, end, change(self.text[self.cursor : end]))

    def _kill(self, start: int, end: int) -> bool:
        if cut := self.text[start:end]:
            earlier = self.killed if self.killing else ""
            joined = cut + earlier if start < self.cursor else earlier + cut
            self.killed = joined[:EDITABLE_CHARACTERS]
        return self.replace(start, end, "")

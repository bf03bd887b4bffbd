"""The parser's position in the text, and the limits on its work."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from shellgames.posix.errors import Killed
from shellgames.shell.errors import Incomplete
from shellgames.shell.limits import COMMAND_PIECES, SYNTAX_DEPTH

_CHARACTERS_PER_PIECE = 256
_PAIRS = {"(": ")", "[": "]", "{": "}"}
_LANDMARK = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*+"|[][(){}]""", re.DOTALL)


class Dialect(NamedTuple):
    dash: bool = False
    extglob: bool = False
    ash: bool = False
    strict: bool = False  # bash in POSIX mode


BASH = Dialect()


class Scanner:
    def __init__(
        self, text: str, dialect: Dialect = BASH, position: int = 0, line: int = 1
    ) -> None:
        self.text = text
        self.position = position
        self.dash, self.extglob, ash, self.strict = dialect
        self.posix = self.dash and not ash  # without what ash has taken from bash
        self._line, self._counted = line, position
        self._depth = 0
        self._pieces = 0

    @property
    def line(self) -> int:
        if self.position < self._counted:
            self._line -= self.text.count("\n", self.position, self._counted)
        else:
            self._line += self.text.count("\n", self._counted, self.position)
        self._counted = self.position
        return self._line

    def at(self, prefix: str | tuple[str, ...]) -> bool:
        return self.text.startswith(prefix, self.position)

    def take(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self.text, self.position)
        if match is None:
            return ""
        self.position = match.end()
        return match[0]

    def join_lines(self, pattern: re.Pattern[str]) -> None:
        """Remove each backslash and newline at which `pattern` ends, as they split a token."""
        while match := pattern.match(self.text, self.position):
            self.count_piece(len(self.text) >> 4)
            self._line = self.line + 1
            self.text = self.text[: match.end() - 2] + self.text[match.end() :]

    def count_piece(self, characters_copied: int = 0) -> None:
        self._pieces += 1 + characters_copied // _CHARACTERS_PER_PIECE
        if self._pieces > COMMAND_PIECES:
            raise Killed

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > SYNTAX_DEPTH:
            raise Killed
        try:
            yield
        finally:
            self._depth -= 1

    @contextmanager
    def reading(self, text: str) -> Iterator[None]:
        """Scan another text for a while, within the same limits."""
        line = self.line
        outer = self.text, self.position
        self.text, self.position, self._counted = text, 0, 0
        try:
            yield
        finally:
            self.text, self.position = outer
            self._line, self._counted = line, self.position

    def closing(self, start: int) -> int:
        """Return where the bracket at `start` closes, or -1."""
        opener, depth = self.text[start], 0
        for match in _LANDMARK.finditer(self.text, start):
            self.count_piece()
            depth += (match[0] == opener) - (match[0] == _PAIRS[opener])
            if depth == 0:
                return match.start()
        return -1

    def unclosed(self, closer: str) -> Incomplete:
        if self.dash:
            message = {
                "}": "Missing '}'",
                ")": "Missing '))'",
                "`": "EOF in backquote substitution",
            }
            reason = message.get(closer, "Unterminated quoted string")
            self.position = len(self.text)
            return Incomplete(f"Syntax error: {reason}", self.line, closer)
        return Incomplete(
            f"unexpected EOF while looking for matching `{closer}'", self.line, closer
        )

"""The kernel's own line editing, which is all that a program such as `cat` or `read` gets."""

import re
from collections import deque
from collections.abc import Callable

from shellgames.posix.text import decode, encode
from shellgames.readline.screen import TAB_COLUMNS, caret, text_width

LINE_BYTES = 4095  # Linux drops what is typed past this
_KEY = re.compile(rb"[^\x00-\x1f\x7f]{1,4096}|\x16.|[^\x16]", re.DOTALL)
_LAST_WORD = re.compile(r"\W*\w*")
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f]")


class CookedInput:
    def __init__(self, write: Callable[[bytes], None]) -> None:
        self.lines: deque[bytes] = deque()  # ready to be read; Ctrl-D ends one without a newline
        self._write = write
        self._partial = bytearray()

    def press(self, typed: bytearray, *, echo: bool) -> bool:
        """Take one key from `typed`, or return False if there is none."""
        if not (match := _KEY.match(typed)):
            return False
        key = bytes(match[0])
        del typed[: len(key)]
        shown = self._apply(key)
        if echo:
            self._write(shown)
        return True

    def take_all(self) -> bytes:
        """Give up what was typed ahead, as the keys that would type it again."""
        lines = [line if line.endswith(b"\n") else line + b"\x04" for line in self.lines]
        typed = b"".join(lines) + self._partial
        self.lines.clear()
        self._partial.clear()
        return typed

    def _apply(self, key: bytes) -> bytes:
        if key in (b"\r", b"\n", b"\x04"):
            self.lines.append(bytes(self._partial) + b"\n" * (key != b"\x04"))
            self._partial.clear()
            return b"" if key == b"\x04" else b"\r\n"
        if key in (b"\x7f", b"\x15", b"\x17"):
            return self._erase(key)
        if key in (b"\x11", b"\x13"):  # flow control
            return b""
        key = key.removeprefix(b"\x16")
        self._partial += key[: LINE_BYTES - len(self._partial)]
        return encode(_shown(decode(key)))

    def _erase(self, key: bytes) -> bytes:
        text = decode(self._partial)
        word = _LAST_WORD.match(text[::-1])
        count = {b"\x7f": 1, b"\x15": len(text), b"\x17": word.end() if word else 0}[key]
        kept = text[: max(0, len(text) - count)]
        self._partial[:] = encode(kept)
        return b"\b \b" * (_columns(text) - _columns(kept))


def _shown(text: str) -> str:
    return _CONTROL.sub(lambda match: caret(ord(match[0])), text)


def _columns(text: str) -> int:
    return text_width(_shown(text).expandtabs(TAB_COLUMNS))

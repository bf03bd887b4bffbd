"""A full-screen program's terminal: keys in, and out the rows that have changed."""

import codecs
import contextlib
import re
from collections import deque
from collections.abc import Callable, Iterator

from shellgames.kernel.terminal import Terminal
from shellgames.posix.widths import display_width
from shellgames.programs.call import Call

Frame = tuple[list[str], int, int]  # the rows, and the cursor's row and column

ESCAPE, ENTER, BACKSPACE, INTERRUPT = "\x1b", "\r", "\x7f", "\x03"
SMALLEST, LARGEST = (20, 6), (1000, 500)  # a visitor chooses the terminal's size
_START, _FINISH = "\x1b[?1049h\x1b[?1h\x1b=\x1b[H\x1b[2J", "\x1b[?1l\x1b>\x1b[?1049l"
_KEY = re.compile(r"\x1b\[[0-9;]{0,8}[A-Z~]|\x1bO[A-DFH]|.", re.DOTALL)
_NAMES = {
    **{
        f"\x1b{lead}{letter}": name
        for lead in "[O"
        for letter, name in zip(
            "ABCDHF", ("Up", "Down", "Right", "Left", "Home", "End"), strict=True
        )
    },
    "\x1b[1~": "Home",
    "\x1b[4~": "End",
    "\x1b[3~": "Delete",
    "\x1b[5~": "PageUp",
    "\x1b[6~": "PageDown",
    "\b": BACKSPACE,
    "\n": ENTER,
}


class Display:
    """A key is one character, or a name such as "Up"."""

    def __init__(self, call: Call, terminal: Terminal | None) -> None:
        self.pending: deque[str] = deque()
        self._call = call
        self._terminal = terminal
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._shown: dict[int, str] = {}
        self._size = (0, 0)
        self._modes = contextlib.ExitStack()

    @property
    def columns(self) -> int:
        return min(max((self._terminal and self._terminal.columns) or 80, SMALLEST[0]), LARGEST[0])

    @property
    def rows(self) -> int:
        return min(max((self._terminal and self._terminal.rows) or 24, SMALLEST[1]), LARGEST[1])

    def __enter__(self) -> "Display":
        if self._terminal and self._call.stdin.is_terminal:
            self._modes.enter_context(self._terminal.raw())
        self._shown.clear()
        self._call.stdout.write_now(_START.encode())
        return self

    def __exit__(self, *exception: object) -> None:
        with self._modes, contextlib.suppress(OSError):
            self._call.stdout.write_now(_FINISH.encode())

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        """Give the terminal to another program."""
        self.__exit__()
        yield
        self.__enter__()

    async def key(self, frame: Callable[[], Frame]) -> str:
        """Return the next key. The screen is drawn only before a wait, so a paste is drawn once."""
        await self._call.checkpoint()
        while not self.pending:
            await self._draw(*frame())
            if not (data := await self._call.stdin.read()):
                raise EOFError
            keys = _KEY.findall(self._decoder.decode(data))
            self.pending.extend(_NAMES.get(key, key) for key in keys)
        return self.pending.popleft()

    def forget(self) -> None:
        """Have the whole screen drawn again."""
        self._shown.clear()

    def pasted(self) -> str:
        """Take the text that has already arrived, up to the next command key."""
        text = []
        while self.pending and (is_text(self.pending[0]) or self.pending[0] == ENTER):
            text.append(self.pending.popleft())
        return "".join(text)

    async def _draw(self, rows: list[str], row: int, column: int) -> None:
        if self._size != (size := (self.columns, self.rows)):
            self._size = size
            self._shown.clear()
        changed = {n: text for n, text in enumerate(rows) if self._shown.get(n) != text}
        self._shown |= changed
        body = "".join(f"\x1b[{n + 1};1H\x1b[K{text}" for n, text in changed.items())
        await self._call.write(f"\x1b[?25l{body}\x1b[{row + 1};{column + 1}H\x1b[?25h")


def is_text(key: str) -> bool:
    return len(key) == 1 and (key == "\t" or (key >= " " and key != BACKSPACE))


def reverse(text: str) -> str:
    return f"\x1b[7m{text}\x1b[m"


def cells(text: str, start: int, count: int) -> str:
    """Return the part of drawn text that lies in `count` screen columns from `start`."""
    if text.isascii():
        return text[start : start + count]
    kept, used = [], 0
    for character in text:
        used += display_width(character)
        if used > start + count:
            break
        if used > start:
            kept.append(character)
    return "".join(kept)

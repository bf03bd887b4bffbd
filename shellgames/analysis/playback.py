"""Playing a recording on an emulated terminal, so that none of its bytes reaches a real one."""

import contextlib
import itertools
import json
import re
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import pyte
from pyte.screens import Char

from shellgames.errors import OperatorError
from shellgames.posix.controls import visible

LARGEST = (500, 200)  # columns and rows, whatever the visitor's window claimed
FRAME_S = 0.02  # what follows sooner than this is painted together
POLL_S = 0.2
CAUGHT_UP = "caught up"  # the kind of a frame that says that the recording has no more yet
_TOKEN = re.compile(
    r"(?P<clear>\x1b\[[23];?J|\x1b\[H\x1b\[J|\x1b\[\?(?:1049|1047|47)[hl]|\x1bc)"
    r"|(?P<emulated>\x1b\[[0-9;]{0,40}[@A-HJ-MPXadfmr]|\x1b[78DEM]|[\b\t\n\r])"
    r"|\x1b\[[ -?]{0,40}[@-~]|\x1b[\]P_^][^\a\x1b\n]{0,512}(?:\a|\x1b\\)|\x1b[()].|\x1b[=>]"
    r"|[\0\a\x0e\x0f]"
    r"|(?P<unfinished>\x1b(?:\[[ -?]{0,40}|[()]|[\]P_^][^\a\x1b\n]{0,512})?\Z)"
    r"|(?P<text>[^\x00-\x1f]+|.)",
    re.DOTALL,
)
# Black, white and backgrounds are left out, so that no text can hide.
_COLOURS = {name: code for code, name in pyte.graphics.FG.items() if 31 <= code <= 36}


class Frame(NamedTuple):
    time: float
    kind: str
    text: str


class Pace(NamedTuple):
    speed: float
    longest_pause_s: float


class _Screen(pyte.Screen):
    """Keeps the lines that scroll away or are cleared."""

    def __init__(self, columns: int, rows: int, *, coloured: bool) -> None:
        self.finished: list[str] = []
        self._coloured = coloured
        super().__init__(columns, rows)

    def index(self) -> None:
        top, bottom = self.margins or (0, self.lines - 1)
        if self.cursor.y == bottom and top == 0:
            self.finished.append(self._row(0))
        super().index()

    def finish_rows_above(self) -> None:
        """Scroll the cursor's row to the top, so that a pipe gets what is done so far."""
        done, self.cursor.y = self.cursor.y, 0
        self.finished += map(self._row, range(done))
        rest = {y - done: row for y, row in self.buffer.items() if y >= done}
        self.buffer.clear()
        self.buffer.update(rest)

    def turn_page(self) -> None:
        self.finished += self.rows()
        self.reset()

    def rows(self) -> list[str]:
        rows = [self._row(y) for y in range(self.lines)]
        while rows and not rows[-1]:
            rows.pop()
        return rows

    def _row(self, y: int) -> str:
        row = self.buffer[y]
        cells = [row[x] for x in range(min(self.columns, max(row, default=-1) + 1))]
        pieces = []
        for style, run in itertools.groupby(cells, self._style):
            text = visible("".join(cell.data for cell in run))
            pieces.append(f"\x1b[{style}m{text}\x1b[m" if style else text)
        return "".join(pieces).rstrip(" ")

    def _style(self, cell: Char) -> str:
        if not self._coloured:
            return ""
        codes = (cell.bold and 1, cell.reverse and 7, _COLOURS.get(cell.fg.removeprefix("bright")))
        return ";".join(str(code) for code in codes if code)


class _Emulator:
    def __init__(self, room: tuple[int, int], *, coloured: bool) -> None:
        self.screen = _Screen(*room, coloured=coloured)
        self._room = room
        self._stream = pyte.Stream(self.screen)
        self._unfinished = ""

    def take(self, frame: Frame) -> None:
        if frame.kind == "o":
            self._show(frame.text)
        elif frame.kind == "r" and (size := re.fullmatch(r"(\d{1,5})x(\d{1,5})", frame.text)):
            columns, rows = map(min, (max(1, int(each)) for each in size.groups()), self._room)
            if rows < self.screen.lines or columns < self.screen.columns:
                self.screen.turn_page()  # the emulator would cut off what no longer fits
            self.screen.resize(rows, columns)

    def _show(self, text: str) -> None:
        text, self._unfinished = self._unfinished + text, ""
        for token in _TOKEN.finditer(text):
            match token.lastgroup:
                case "text":
                    composed = visible(unicodedata.normalize("NFC", token[0]))
                    self.screen.draw("".join(each for each in composed if not _is_mark(each)))
                case "emulated":
                    # pyte fails on a sequence with the wrong parameters, which terminals ignore.
                    with contextlib.suppress(TypeError, UnboundLocalError):
                        self._stream.feed(token[0])
                case "clear":
                    self.screen.turn_page()
                case "unfinished":
                    self._unfinished = token[0]


def print_text(frames: Iterable[Frame], out: TextIO) -> None:
    """Write at once all that was on the screen, as plain lines."""
    emulator = _Emulator(LARGEST, coloured=False)
    for frame in frames:
        emulator.take(frame)
        if frame.kind == CAUGHT_UP:
            emulator.screen.finish_rows_above()
        out.writelines(f"{line}\n" for line in emulator.screen.finished)
        emulator.screen.finished.clear()
        if frame.kind == CAUGHT_UP:
            out.flush()
    emulator.screen.turn_page()
    out.writelines(f"{line}\n" for line in emulator.screen.finished)


def play(frames: Iterable[Frame], out: TextIO, window: tuple[int, int], pace: Pace) -> None:
    """Paint the emulated screen below the cursor, again after each pause."""
    emulator = _Emulator((max(1, window[0]), max(1, window[1] - 1)), coloured=True)
    screen, cursor_row, shown_until = emulator.screen, 0, 0.0
    for frame in frames:
        if frame.kind == CAUGHT_UP:
            cursor_row = _paint(screen, out, cursor_row)
            continue
        pause_s = min((frame.time - shown_until) / pace.speed, pace.longest_pause_s)
        if pause_s >= FRAME_S or len(screen.finished) > screen.lines:
            cursor_row, shown_until = _paint(screen, out, cursor_row), frame.time
            time.sleep(max(0, pause_s))
        emulator.take(frame)
    screen.turn_page()
    _paint(screen, out, cursor_row)


def read_frames(path: Path, is_live: Callable[[], bool] = lambda: False) -> Iterator[Frame]:
    """Yield the header as a resize, and then each whole line, waiting for more while `is_live`."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise OperatorError(
            f"cannot read {path}: {error.strerror}; run as the farm's user"
        ) from None
    with file:
        match _json(file.readline()):
            case {"version": 2, "width": width, "height": height}:
                yield Frame(0, "r", f"{width}x{height}")
            case _:
                raise OperatorError(
                    f"{path} is no recording in asciicast 2; `shellgames show` needs none"
                )
        line, goes_on = b"", True
        while goes_on:
            goes_on = is_live()  # asked first, so that the last frames are read after the end
            while (line := line + file.readline()).endswith(b"\n") or (line and not goes_on):
                match _json(line):
                    case [int() | float() as moment, str(kind), str(text)]:
                        yield Frame(moment, kind, text)
                line = b""
            if goes_on:
                yield Frame(0, CAUGHT_UP, "")
                time.sleep(POLL_S)


def _json(line: bytes) -> Any:
    with contextlib.suppress(ValueError):
        return json.loads(line)
    return None


def _paint(screen: _Screen, out: TextIO, cursor_row: int) -> int:
    """Replace the last painting, which began `cursor_row` lines up. Return the new such number."""
    cursor, rows = screen.cursor, screen.rows()
    rows += [""] * (cursor.y + 1 - len(rows))
    lines, screen.finished = [*screen.finished, *rows], []
    out.write(f"\r{_up(cursor_row)}\x1b[J" + "\r\n".join(lines))
    out.write(f"{_up(len(rows) - 1 - cursor.y)}\x1b[{cursor.x + 1}G")
    out.flush()
    return cursor.y


def _up(rows: int) -> str:
    return f"\x1b[{rows}A" if rows else ""


def _is_mark(character: str) -> bool:
    """The emulator gives up on a line at some of these, and piles up others without limit."""
    return unicodedata.category(character) in ("Mn", "Me", "Mc")

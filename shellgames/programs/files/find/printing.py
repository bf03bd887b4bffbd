"""The text that find's -print, -printf and -ls give for a file."""

import functools
import os
import re
import stat
from collections.abc import Callable
from typing import TypeAlias

from shellgames.posix.dates import local_zone, strftime
from shellgames.posix.dates.formatting import nanoseconds
from shellgames.posix.errors import Failure
from shellgames.posix.quoting import escape
from shellgames.posix.text import decode
from shellgames.programs.files.find.criteria import TYPES
from shellgames.programs.files.find.state import Search
from shellgames.programs.files.ls.rows import backslashed
from shellgames.programs.files.status import mount_of, pad
from shellgames.programs.files.walking import Entry
from shellgames.programs.formats import device_of

Text: TypeAlias = Callable[[Entry], str]

_PIECE = re.compile(
    r"\\(?P<escape>[0-7]{1,3}|.?)|%(?P<layout>[-+ #]*[0-9]*(?:\.[0-9]*)?)(?P<letters>[ABCT].|.?)"
    r"|[^\\%]+",
    re.DOTALL,
)
_ESCAPES = dict(zip("abfnrtv\\", "\a\b\f\n\r\t\v\\", strict=True))
_LETTERS = {kind: letter for letter, kind in TYPES.items()}
_TIMES = {"a": "atime", "b": "birth", "c": "ctime", "t": "mtime"}
_WITH_FRACTION = {"@": "%s", "S": "%S", "T": "%T", "X": "%T", "+": "%F+%T"}
_RECENT_S = 6 * 30 * 86_400


def masked(name: str) -> str:
    """Keep a name from controlling the terminal."""
    return name if name.isprintable() else "".join(c if c.isprintable() else "?" for c in name)


def formatter(search: Search, template: str, *, terminal: bool) -> Text:
    pieces: list[str | Text] = []
    fields = _fields(search)
    for match in _PIECE.finditer(template):
        if match["escape"] == "c":
            break
        if match["escape"] is not None:
            pieces.append(_unescape(search, match["escape"]))
        elif match["letters"] is not None:
            pieces.append(_directive(search, fields, match, terminal))
        else:
            pieces.append(match[0])

    def text(entry: Entry) -> str:
        parts, size = [], 0
        for piece in pieces:
            parts.append(piece if isinstance(piece, str) else piece(entry))
            search.call.require_memory(size := size + len(parts[-1]))
        return "".join(parts)

    return text


def _unescape(search: Search, code: str) -> str:
    if re.match("[0-7]", code):
        return decode(bytes([int(code, 8) & 255]))
    if not code:
        search.call.warn("warning: escape `\\' followed by nothing at all")
    elif code not in _ESCAPES:
        search.call.warn(f"warning: unrecognized escape `\\{code}'")
    return _ESCAPES.get(code, f"\\{code}")


def _directive(
    search: Search, fields: dict[str, Text], match: re.Match[str], terminal: bool
) -> str | Text:
    layout, letters = match["layout"], match["letters"]
    if not letters:
        raise Failure(f"error: {match[0]} at end of format string")
    if letters in "{[(":
        raise Failure(f"error: the format directive `%{letters}' is reserved for future use")
    if letters == "%":
        return "%"
    if letters in ("A", "B", "C", "T"):
        problem = "should be followed by another character"
        search.call.warn(f"warning: format directive `%{letters}' {problem}")
        return match[0]
    if letters[0] in "ABCTact":
        field: Text | None = functools.partial(_time, search, letters)
    else:
        field = fields.get(letters)
    if field is None:
        search.call.warn(f"warning: unrecognized format directive `%{letters}'")
        return match[0]
    prefix = "0" * ("#" in layout and letters == "m")
    shown = masked if terminal and letters in "fhlpP" else str
    return lambda entry: pad(prefix + shown(field(entry)), layout, numeric=letters in "dm")


def _fields(search: Search) -> dict[str, Text]:
    call = search.call
    return {
        "p": lambda entry: entry.path,
        "f": lambda entry: entry.name + "/" * (entry.path.endswith("/") and entry.name != "/"),
        "h": lambda entry: _leading_directories(entry.path),
        "H": lambda entry: search.root,
        "P": lambda entry: entry.path[len(search.root) :].removeprefix("/"),
        "d": lambda entry: str(entry.depth),
        "s": lambda entry: str(entry.inode.size),
        "b": lambda entry: str(entry.inode.blocks),
        "k": lambda entry: str(entry.inode.blocks // 2),
        "S": lambda entry: (
            f"{entry.inode.blocks * 512 / size:g}" if (size := entry.inode.size) else "1"
        ),
        "D": lambda entry: str(device_of(entry.inode)),
        "F": lambda entry: mount_of(call, entry.path).kind,
        "i": lambda entry: str(entry.inode.number),
        "n": lambda entry: str(entry.inode.links),
        "m": lambda entry: f"{entry.inode.permissions:o}",
        "M": lambda entry: stat.filemode(entry.inode.mode),
        "u": lambda entry: call.memory.accounts.user_name(entry.inode.uid),
        "U": lambda entry: str(entry.inode.uid),
        "g": lambda entry: call.memory.accounts.group_name(entry.inode.gid),
        "G": lambda entry: str(entry.inode.gid),
        "l": lambda entry: entry.inode.target if entry.inode.is_symlink else "",
        "y": lambda entry: _LETTERS[stat.S_IFMT(entry.inode.mode)],
        "Y": lambda entry: _target_type(search, entry),
        "Z": lambda entry: "",
    }


def _leading_directories(path: str) -> str:
    head, slash, _ = (path.rstrip("/") or path).rpartition("/")
    return head if slash else "."


def _target_type(search: Search, entry: Entry) -> str:
    try:
        return _LETTERS[stat.S_IFMT(search.call.files.stat(entry.path).mode)]
    except (FileNotFoundError, NotADirectoryError):
        return "N"
    except OSError:
        return "L"


def _time(search: Search, letters: str, entry: Entry) -> str:
    instant, zone = (
        getattr(entry.inode, _TIMES[letters[0].lower()]),
        local_zone(search.call.environ),
    )
    fraction, kind = f".{nanoseconds(instant)}0", letters[1:]
    if not kind:
        return strftime(f"%a %b %e %T{fraction} %Y", instant, zone)
    template = _WITH_FRACTION[kind] + fraction if kind in _WITH_FRACTION else f"%{kind}"
    return strftime(template, instant, zone)


class LongListing:
    """-ls. A column that once had to grow stays that wide."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._widths = [9, 6, 10, 3, 8, 8, 8]

    def __call__(self, entry: Entry) -> str:
        call, inode = self._search.call, entry.inode
        size = str(inode.size)
        if stat.S_ISCHR(inode.mode) or stat.S_ISBLK(inode.mode):
            size = f"{os.major(inode.device):3}, {os.minor(inode.device):3}"
        fields = [str(inode.number), str(inode.blocks // 2), stat.filemode(inode.mode)]
        fields += [str(inode.links), call.memory.accounts.user_name(inode.uid)]
        fields += [call.memory.accounts.group_name(inode.gid), size]
        self._widths = [*map(max, self._widths, map(len, fields))]
        columns = zip(fields, ">>>><<>", self._widths, strict=True)
        front = " ".join(f"{text:{side}{width}}" for text, side, width in columns)
        recent = -3600 <= self._search.now - inode.mtime <= _RECENT_S
        template = "%b %e %H:%M" if recent else "%b %e  %Y"
        target = f" -> {_escaped(inode.target)}" if inode.is_symlink else ""
        when = strftime(template, inode.mtime, local_zone(call.environ))
        return f"{front} {when} {_escaped(entry.path)}{target}\n"


def _escaped(name: str) -> str:
    return re.sub(r"[^\x00-\x7f]+", lambda match: escape(match[0]), backslashed(name, ' "'))

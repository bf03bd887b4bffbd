"""Modes as `chmod` takes them: 644, or u+x,go-w."""

import re
import stat
from typing import NamedTuple

_ACTION = r"([-+=])([0-7]+|[ugo]|[rwxXst]*)"
_CLAUSE = re.compile(rf"([ugoa]*)((?:{_ACTION})+)")
_WHO = {"u": 0o4700, "g": 0o2070, "o": 0o1007, "a": 0o7777}
_BITS = {"r": 0o444, "w": 0o222, "x": 0o111, "X": 0, "s": 0o6000, "t": 0o1000}
_SET_IDS = stat.S_ISUID | stat.S_ISGID
MODE_CHARACTERS = 1024


class _Change(NamedTuple):
    who: int  # 0 where nobody is named, so that the umask applies
    operator: str
    what: str
    keeps_ids: bool = True  # a directory keeps the set-id bits that are not mentioned


class Mode(NamedTuple):
    changes: tuple[_Change, ...]

    @classmethod
    def parse(cls, text: str) -> "Mode | None":
        if len(text) > MODE_CHARACTERS:
            return None
        if re.fullmatch("[0-7]+", text):
            change = _Change(0o7777, "=", text, keeps_ids=len(text) < 5)
            return cls((change,)) if int(text, 8) <= 0o7777 else None
        changes = []
        for clause in text.split(","):
            if not (match := _CLAUSE.fullmatch(clause)):
                return None
            who = _union(match[1], _WHO)
            for operator, what in re.findall(_ACTION, match[2]):
                numeric = what.isdigit()
                if numeric and (who or int(what, 8) > 0o7777):
                    return None
                changes.append(_Change(0o7777 if numeric else who, operator, what, not numeric))
        return cls(tuple(changes))

    def apply(self, mode: int, *, directory: bool = False, umask: int = 0) -> int:
        mode &= 0o7777
        for who, operator, what, keeps_ids in self.changes:
            bits = _bits(what, mode, directory) & (who or ~umask)
            if operator == "+":
                mode |= bits
            elif operator == "-":
                mode &= ~bits
            else:
                kept = ~(who or 0o7777) | (_SET_IDS if directory and keeps_ids else 0)
                mode = mode & kept | bits
        return mode


def _union(letters: str, table: dict[str, int]) -> int:
    bits = 0
    for letter in letters:
        bits |= table[letter]
    return bits


def _bits(what: str, mode: int, directory: bool) -> int:
    if what.isdigit():
        return int(what, 8)
    if what in ("u", "g", "o"):
        return (mode >> 3 * "ogu".index(what) & 7) * 0o111
    searchable = "X" in what and (directory or mode & 0o111)
    return _union(what, _BITS) | (0o111 if searchable else 0)

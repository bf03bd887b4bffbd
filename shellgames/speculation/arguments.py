"""Arguments that follow from the session's state, so that `cd a` teaches `cd b`.

A line is learnt as a template, in which such an argument is a slot. Slots are control characters,
which no learnt line holds.
"""

import itertools
import shlex
from typing import NamedTuple

from shellgames.memory.lookup import Lookup

LAST, FILE, DIRECTORY = "\x01", "\x02", "\x03"
SCANNED_NAMES = 200
CANDIDATES = 4


class Surroundings(NamedTuple):
    """What the next line's last argument could be. Names come with the latest change first."""

    last: str = ""  # the latest operand, much as bash's `$_`
    files: tuple[str, ...] = ()  # in the working directory
    directories: tuple[str, ...] = ()

    def template(self, line: str) -> str:
        if not (operand := last_operand(line)):
            return line
        slots = {LAST: (self.last,), FILE: self.files, DIRECTORY: self.directories}
        slot = next((slot for slot, names in slots.items() if operand in names), None)
        return line.removesuffix(operand) + slot if slot else line

    def lines(self, template: str) -> dict[str, float]:
        """Return the lines that a template can stand for here, with their shares of its chance."""
        slots = {
            LAST: (self.last,) * bool(self.last),
            FILE: self.files,
            DIRECTORY: self.directories,
        }
        if (names := slots.get(template[-1:])) is None:
            return {template: 1}
        shares = (1 / rank for rank in itertools.count(1))
        total = sum(1 / rank for rank in range(1, len(names) + 1))
        ranked = zip(names[:CANDIDATES], shares, strict=False)
        return {template[:-1] + name: share / total for name, share in ranked}


def last_operand(line: str) -> str:
    head, _, word = line.rpartition(" ")
    return word if head and not word.startswith("-") and shlex.quote(word) == word else ""


def look_around(files: Lookup, last: str) -> Surroundings:
    try:
        names = [name for name in files.list(".")[:SCANNED_NAMES] if shlex.quote(name) == name]
    except OSError:
        return Surroundings(last)
    inodes = {name: inode for name in names if name[0] != "." and (inode := files.probe(name))}
    newest = sorted(inodes, key=lambda name: -inodes[name].mtime)
    return Surroundings(
        last,
        tuple(name for name in newest if not inodes[name].is_directory),
        tuple(name for name in newest if inodes[name].is_directory),
    )

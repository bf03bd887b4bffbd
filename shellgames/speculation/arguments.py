"""Arguments that follow from the session's state, so that `cd a` teaches `cd b`.

A line is learnt as a template, in which such an argument is a slot. Slots are control characters,
which no learnt line holds.
"""

import itertools
import re
import shlex
from typing import NamedTuple

from shellgames.memory.lookup import Lookup

LAST, FILE, DIRECTORY, ADDRESS = "\x01", "\x02", "\x03", "\x04"
SCANNED_NAMES = 200
CANDIDATES = 4
_ADDRESS = re.compile(r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?![\w.])")


class Surroundings(NamedTuple):
    """What the next line's last argument could be. Names come with the latest change first."""

    last: str = ""  # the latest operand, much as bash's `$_`
    files: tuple[str, ...] = ()  # in the working directory
    directories: tuple[str, ...] = ()
    address: str = ""  # the latest one typed, which may stand anywhere in a line

    def after(self, line: str) -> "Surroundings":
        address = next(iter(_ADDRESS.findall(line)), self.address)
        return self._replace(last=_last_operand(line) or self.last, address=address)

    def template(self, line: str) -> str:
        line = _ADDRESS.sub(lambda found: ADDRESS if found[0] == self.address else found[0], line)
        if not (operand := _last_operand(line)):
            return line
        slots = {LAST: (self.last,), FILE: self.files, DIRECTORY: self.directories}
        slot = next((slot for slot, names in slots.items() if operand in names), None)
        return line.removesuffix(operand) + slot if slot else line

    def lines(self, template: str) -> dict[str, float]:
        """Return the lines that a template can stand for here, with their shares of its chance."""
        if ADDRESS in template and not self.address:
            return {}
        template = template.replace(ADDRESS, self.address)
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


def _last_operand(line: str) -> str:
    head, _, word = line.rpartition(" ")
    return word if head and not word.startswith("-") and shlex.quote(word) == word else ""


def look_around(files: Lookup, before: Surroundings) -> Surroundings:
    try:
        names = [name for name in files.list(".")[:SCANNED_NAMES] if shlex.quote(name) == name]
    except OSError:
        return before._replace(files=(), directories=())
    inodes = {name: inode for name in names if name[0] != "." and (inode := files.probe(name))}
    newest = sorted(inodes, key=lambda name: -inodes[name].mtime)
    return before._replace(
        files=tuple(name for name in newest if not inodes[name].is_directory),
        directories=tuple(name for name in newest if inodes[name].is_directory),
    )

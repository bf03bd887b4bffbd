"""How ls shows one file: its name, and the fields before it."""

import functools
import os
import re
import stat
import time
from collections.abc import Callable
from dataclasses import dataclass

from shellgames.memory.inode import Inode
from shellgames.posix.dates import strftime
from shellgames.posix.quoting import curly, escape, quoted, quoted_if_needed
from shellgames.posix.widths import display_width
from shellgames.programs.call import Call
from shellgames.programs.files.ls.layout import Cell
from shellgames.programs.files.ls.settings import Settings
from shellgames.programs.files.walking import UNKNOWN

_RECENT_S = 31_556_952 // 2
_INDICATORS = {stat.S_IFDIR: "/", stat.S_IFLNK: "@", stat.S_IFIFO: "|", stat.S_IFSOCK: "="}


@dataclass(slots=True)
class Item:
    name: str
    path: str
    inode: Inode


def backslashed(name: str, special: str) -> str:
    """Write a name as C would, with a backslash before each of `special` too."""
    if name.isprintable() and not any(each in name for each in f"\\{special}"):
        return name
    return "".join(
        f"\\{each}" if each in f"\\{special}" else each if each.isprintable() else escape(each)
        for each in name
    )


def _in_shell_quotes(name: str) -> str:
    return quoted(name) if name.isprintable() else "'" + name.replace("'", r"'\''") + "'"


QUOTING_STYLES: dict[str, Callable[[str], str]] = {
    "literal": str,
    "shell": lambda name: name if quoted_if_needed(name, "") == name else _in_shell_quotes(name),
    "shell-always": _in_shell_quotes,
    "shell-escape": lambda name: quoted_if_needed(name, ""),
    "shell-escape-always": quoted,
    "c": lambda name: '"' + backslashed(name, '"') + '"',
    "c-maybe": lambda name: name if backslashed(name, '"') == name else QUOTING_STYLES["c"](name),
    "escape": lambda name: backslashed(name, " "),
    "locale": curly,
    "clocale": curly,
}


class Rows:
    def __init__(self, call: Call, settings: Settings) -> None:
        self._call, self._settings = call, settings
        self._quote = QUOTING_STYLES.get(settings.quoting, str)
        accounts, numeric = call.memory.accounts, "n" in call.options
        self._user = functools.cache(str if numeric else accounts.user_name)
        self._group = functools.cache(str if numeric else accounts.group_name)

    def quote(self, name: str) -> str:
        text = self._quote(self._call.as_characters(name))
        if self._settings.hides_controls and not text.isprintable():
            return "".join(each if each.isprintable() else "?" for each in text)
        return text

    async def cells(self, items: list[Item], measured: list[Item]) -> list[Cell]:
        """Show `items`, with fields that are wide enough for `measured` too."""
        settings, table, any_quoted = self._settings, [], False
        size = 0
        for item in items + measured:
            table.append(self._fields(item.inode))
            size += len(item.name) + (len(table[-1][-1][0]) if settings.long else 0)
            self._call.require_memory(size)
            any_quoted = any_quoted or self._is_quoted(item.name)
            await self._call.checkpoint()
        _align_devices(table)
        widths = [max(len(text) for text, _ in column) for column in zip(*table, strict=True)]
        if settings.format == "commas":
            widths = [0] * len(widths)
        aligned = settings.format not in ("single-column", "commas")
        cells = []
        for item, fields in zip(items, table, strict=False):
            front = "".join(
                f"{text:{side}{width}} " if side else f"{text} "
                for (text, side), width in zip(fields, widths, strict=True)
            )
            front += " " * (aligned and any_quoted and not self._is_quoted(item.name))
            name = self._name(item)
            cells.append(Cell(front + name.text, len(front) + name.width))
            await self._call.checkpoint()
        return cells

    def _is_quoted(self, name: str) -> bool:
        varies = self._settings.quoting in ("shell", "shell-escape", "c-maybe")
        return varies and self._quote(name := self._call.as_characters(name)) != name

    def _fields(self, inode: Inode) -> list[tuple[str, str]]:
        """Return each field with the side that it keeps to."""
        options, settings = self._call.options, self._settings
        fields = [(str(inode.number), ">")] * ("i" in options)
        if "s" in options:
            fields.append((settings.blocks.show(inode.blocks * 512), ">"))
        if settings.long:
            fields += [(stat.filemode(inode.mode), "<"), (str(inode.links), ">")]
            names = [self._user(inode.uid)] * ("g" not in options)
            names += [self._group(inode.gid)] * ("o" not in options and "G" not in options)
            names += [self._user(inode.uid)] * ("author" in options)
            fields += [(name, ">" if name.isdigit() else "<") for name in names]
        if "Z" in options:
            fields.append(("?", ">"))
        if settings.long:
            size = settings.sizes.show(inode.size)
            if stat.S_ISCHR(inode.mode) or stat.S_ISBLK(inode.mode):
                size = f"{os.major(inode.device)}, {os.minor(inode.device)}"
            instant = getattr(inode, settings.time)
            template = settings.time_formats[0 <= time.time() - instant < _RECENT_S]
            fields += [(size, ">"), (strftime(template, instant, settings.zone), "")]
        if inode is UNKNOWN:
            blanks = {"?---------": "-?????????"}
            return [
                (blanks.get(text, "?"), side) if side else ("?".rjust(12), side)
                for text, side in fields
            ]
        return fields

    def _name(self, item: Item) -> Cell:
        settings, inode = self._settings, item.inode
        text = self.quote(item.name)
        width = display_width(text)
        target = self._call.files.probe(item.path) if inode.is_symlink else inode
        if settings.palette:
            text = settings.palette.paint(text, item.name, inode, broken=target is None)
        if settings.long and inode.is_symlink:
            name = inode.target
            shown = self.quote(name)
            if settings.palette and ("or=" in self._call.environ.get("LS_COLORS", "")):
                shown = settings.palette.paint(shown, name, target)
            marked = settings.indicators != "slash"
            return Cell(
                f"{text} -> {shown}{self._indicator(target) if target and marked else ''}", 0
            )
        mark = self._indicator(inode)
        return Cell(text + mark, width + len(mark))

    def _indicator(self, inode: Inode) -> str:
        style = self._settings.indicators
        if style == "none" or (style == "slash" and not inode.is_directory):
            return ""
        if inode.is_file:
            return "*" if style == "classify" and inode.mode & 0o111 else ""
        return _INDICATORS.get(stat.S_IFMT(inode.mode), "")


def _align_devices(table: list[list[tuple[str, str]]]) -> None:
    """Line up the minor numbers, which stand where other files have their size."""
    devices = [row for row in table if len(row) > 2 and re.match(r"\d+, ", row[-2][0])]
    numbers = [row[-2][0].split(", ") for row in devices]
    width = max((len(minor) for _, minor in numbers), default=0)
    for row, (major, minor) in zip(devices, numbers, strict=True):
        row[-2] = (f"{major}, {minor:>{width}}", ">")

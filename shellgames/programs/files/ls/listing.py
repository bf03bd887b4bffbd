"""Which files ls shows, and in which order."""

from collections.abc import Callable
from typing import Any

from shellgames.memory.inode import Inode
from shellgames.posix.quoting import quoted, quoted_if_needed
from shellgames.posix.text import encode
from shellgames.posix.widths import display_width
from shellgames.programs.call import Call
from shellgames.programs.files.common import join, matches_any
from shellgames.programs.files.ls.layout import in_columns, with_commas
from shellgames.programs.files.ls.rows import Item, Rows
from shellgames.programs.files.ls.settings import OPTIONS, Settings
from shellgames.programs.files.walking import UNKNOWN, directory_order
from shellgames.programs.formats import identity, version_key
from shellgames.programs.registry import program


@program(
    "ls",
    "dir",
    "vdir",
    options=OPTIONS,
    lacks="D|dired hyperlink=?",
    failure_status=2,
    files_only=True,
)
async def ls(call: Call) -> int:
    await _Listing(call).run()
    return call.status


class _Listing:
    def __init__(self, call: Call) -> None:
        self.call, self.files, self.options = call, call.files, call.options
        self.settings = Settings(call)
        self.rows = Rows(call, self.settings)
        self.ignored = self.options.all("I") + ["*~", ".*~"] * ("B" in self.options)
        self.ignored += [] if self.settings.shows else self.options.all("hide")
        self.has_printed = False

    async def run(self) -> None:
        items = []
        for path in self.call.operands or ["."]:
            with self.call.reporting("cannot access {}", path):
                items.append(Item(path, path, self._stat_operand(path)))
            await self.call.checkpoint()
        await self._sort(items)
        enters = "d" not in self.options
        directories = [item for item in items if enters and item.inode.is_directory]
        others = [item for item in items if not (enters and item.inode.is_directory)]
        await self._show(others, directories)
        if others and directories:
            await self.call.write("\n")
        pending: list[tuple[Item, frozenset[tuple[int, int]]]]
        pending = [(item, frozenset()) for item in reversed(directories)]
        while pending:
            directory, above = pending.pop()
            if identity(directory.inode) in above:
                name = quoted_if_needed(directory.path)
                self.call.fail(f"{name}: not listing already-listed directory")
                continue
            below = await self._show_directory(directory.path, is_operand=not above)
            if "R" in self.options:
                above |= {identity(directory.inode)}
                pending += [(item, above) for item in reversed(below)]

    def _stat_operand(self, path: str) -> Inode:
        options, settings = self.options, self.settings
        if "L" in options or "H" in options:
            return self.files.stat(path)
        literal = "d" in options or settings.long or settings.indicators == "classify"
        follows = not literal or "dereference-command-line-symlink-to-dir" in options
        return self.files.stat(path, follow=follows and self.files.is_directory(path))

    def _trouble(self, message: str, *, serious: bool = False) -> None:
        self.call.warn(message)
        self.call.status = max(self.call.status, 2 if serious else 1)

    async def _show_directory(self, path: str, *, is_operand: bool) -> list[Item]:
        """List a directory, and return those inside it."""
        call, settings = self.call, self.settings
        try:
            entries = directory_order(self.files, path)
        except OSError as error:
            message = f"cannot open directory {quoted(path)}: {error.strerror}"
            self._trouble(message, serious=is_operand)
            return []
        if "R" in self.options or len(call.operands) > 1:
            name = self.rows.quote(path)
            if settings.quoting == "shell-escape" and ":" in path:
                name = quoted(path)
            await call.write(f"{chr(10) * self.has_printed}{name}:\n")
            self.has_printed = True
        if settings.shows == "a":
            entries = {".": None, "..": None} | entries
        items = []
        for name, inode in entries.items():
            hidden = name.startswith(".") and not settings.shows
            if not hidden and not await matches_any(call, self.ignored, name):
                items.append(self._item(name, join(path, name), inode))
            await call.checkpoint()
        await self._sort(items)
        if settings.long or "s" in self.options:
            total = settings.blocks.show(sum(item.inode.blocks for item in items) * 512)
            await call.write(f"total {total}{settings.end}")
        await self._show(items, [])
        return [item for item in items if item.inode.is_directory and item.name not in (".", "..")]

    def _item(self, name: str, path: str, inode: Inode | None) -> Item:
        follow, settings = "L" in self.options, self.settings
        try:
            if inode is None or (follow and inode.is_symlink):
                inode = self.files.stat(path, follow=follow)
        except OSError as error:
            inode = UNKNOWN
            if (
                settings.long
                or settings.palette
                or self.options.last_of("s", "i", "t", "S", "F", "R")
            ):
                shown = name if path == f"./{name}" else path
                self._trouble(f"cannot access {quoted(shown)}: {error.strerror}")
        return Item(name, path, inode)

    async def _sort(self, items: list[Item]) -> None:
        settings = self.settings
        if settings.sort == "none":
            return
        keys: dict[str, Callable[[Item], Any]] = {
            "name": lambda item: 0,
            "time": lambda item: -getattr(item.inode, settings.time),
            "size": lambda item: -item.inode.size,
            "extension": lambda item: (
                encode("".join(item.name.rpartition(".")[1:])) * ("." in item.name)
            ),
            "version": lambda item: version_key(encode(item.name)),
            "width": lambda item: display_width(item.name),
        }
        reverse, groups = "r" in self.options, "group-directories-first" in self.options
        ranks = {}
        for item in items:
            group = groups and self.files.is_directory(item.path) == reverse
            ranks[item.name] = group, keys[settings.sort](item), encode(item.name)
            await self.call.checkpoint()
        items.sort(key=lambda item: ranks[item.name], reverse=reverse)

    async def _show(self, items: list[Item], measured: list[Item]) -> None:
        if not items:
            return
        settings = self.settings
        cells = await self.rows.cells(items, measured)
        if settings.format == "commas":
            lines = with_commas(cells, settings.columns)
        elif settings.format in ("vertical", "horizontal"):
            across = settings.format == "horizontal"
            lines = await in_columns(
                self.call, cells, settings.columns, settings.tab, across=across
            )
        else:
            lines = [cell.text for cell in cells]
        text = "".join(line + settings.end for line in lines)
        await self.call.write(settings.palette.with_first_reset(text) if settings.palette else text)

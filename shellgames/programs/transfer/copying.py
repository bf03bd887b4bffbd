"""Copying files and trees from one side to the other, with the messages of OpenSSH's clients."""

import contextlib
import fnmatch
import posixpath
import re
import stat
import time
from collections.abc import Iterator

from shellgames.posix.options import Options
from shellgames.programs.call import Call
from shellgames.programs.transfer.sides import Attributes, Side

DEPTH = 64  # OpenSSH's limit too
_WILD = re.compile(r"[*?[]")


class _Failed(Exception):
    """Ends the copy of one file or directory, which has been reported."""


async def expand(side: Side, pattern: str) -> list[str]:
    """Return what exists of a path with wildcards."""
    directory, name = posixpath.split(pattern)
    if not _WILD.search(pattern) or await side.probe(pattern):
        return [pattern] if await side.probe(pattern) else []
    found = []
    for parent in await expand(side, directory) if directory else [""]:
        with contextlib.suppress(FileNotFoundError, PermissionError, NotADirectoryError):
            names = fnmatch.filter(sorted(await side.names(parent or ".")), name[:255])
            shown = (each for each in names if each[0] != "." or name[:1] == ".")
            found += [posixpath.join(parent, each) for each in shown]
    return found


class Copier:
    def __init__(self, call: Call, prefix: str, options: Options) -> None:
        self.has_failed = False
        self.options = options  # r, p and q count
        self._call, self._prefix = call, prefix

    def complain(self, message: str) -> None:
        self.has_failed = True
        self._call.write_error(f"{self._prefix}{message}\r\n")

    async def make(self, side: Side, path: str) -> bool:
        with contextlib.suppress(_Failed):
            with self._reporting(f"mkdir {path}" if side.is_local else f'remote mkdir "{path}"'):
                await side.make_directory(path)
            return True
        return False

    async def copy(self, near: Side, path: str, far: Side, target: str, depth: int = 0) -> bool:
        await self._call.checkpoint()
        with contextlib.suppress(_Failed):
            with self._reporting(f'stat {"local" if near.is_local else "remote"} "{path}"'):
                found = await near.stat(path)
            if stat.S_ISDIR(found.mode) and "r" in self.options and depth < DEPTH:
                is_whole = await self._copy_tree(near, path, far, target, depth)
            elif is_whole := stat.S_ISREG(found.mode):
                await self._copy_file(near, path, found, far, target)
            elif near.is_local:
                self.complain(f'local "{path}" is not a regular file')
            else:
                shown = posixpath.join(path, "") if stat.S_ISDIR(found.mode) else path
                self.complain(f"download {shown}: not a regular file")
            if is_whole and "p" in self.options:
                with self._reporting(f'set times on "{target}"'):
                    await far.set_attributes(target, found.mode & 0o777, found.times)
            return is_whole
        return False

    async def _copy_tree(self, near: Side, path: str, far: Side, target: str, depth: int) -> bool:
        with self._reporting(f'{"local" if near.is_local else "remote"} opendir "{path}"'):
            names = await near.names(path)
        if not (await far.is_directory(target) or await self.make(far, target)):
            return False
        paths = [(posixpath.join(path, name), posixpath.join(target, name)) for name in names]
        return all([await self.copy(near, old, far, new, depth + 1) for old, new in paths])

    async def _copy_file(
        self, near: Side, path: str, found: Attributes, far: Side, target: str
    ) -> None:
        started, size = time.monotonic(), 0
        with self._reporting(f'{"open local" if near.is_local else "remote open"} "{path}"'):
            source = await near.open(path)
        try:
            with self._reporting(f'{"open local" if far.is_local else "dest open"} "{target}"'):
                copy = await far.open(target, found.mode & 0o777)
            try:
                with self._reporting(f'write {"local" if far.is_local else "remote"} "{target}"'):
                    async for chunk in self._call.chunks(source):
                        await copy.write(chunk)
                        size += len(chunk)
            finally:
                await far.close(copy)
        finally:
            await near.close(source)
        await self._show_progress(posixpath.basename(path), size, time.monotonic() - started)

    async def _show_progress(self, name: str, size: int, taken_s: float) -> None:
        terminal = self._call.process.terminal
        if terminal and self._call.stdout.is_terminal and "q" not in self.options:
            amount, unit = _scaled(size, 10_000, ("  ", "KB", "MB", "GB"))
            rate, rate_unit = _scaled(size / max(taken_s, 1e-4) / 1024, 1000, ("KB", "MB", "GB"))
            width, (minutes, seconds) = max(1, terminal.columns - 35), divmod(int(taken_s), 60)
            figures = (
                f"100% {amount:4.0f}{unit} {rate:5.1f}{rate_unit}/s   {minutes:02}:{seconds:02}"
            )
            await self._call.write(f"\r{name:<{width}.{width}} {figures}    \n")

    @contextlib.contextmanager
    def _reporting(self, subject: str) -> Iterator[None]:
        try:
            yield
        except ConnectionError:
            raise
        except OSError as error:
            self.complain(f"{subject}: {error.strerror}")
            raise _Failed from None


def _scaled(amount: float, most: int, units: tuple[str, ...]) -> tuple[float, str]:
    return (
        _scaled(amount / 1024, most, units[1:])
        if amount >= most and units[1:]
        else (amount, units[0])
    )

"""What is done with the members of an archive: extract, list or compare them."""

import contextlib
import errno
import os
import re
import stat
import time
from collections import Counter
from tarfile import TarInfo

from shellgames.kernel.streams import Buffer, FileStream
from shellgames.memory.inode import os_error
from shellgames.posix.errors import UsageError
from shellgames.posix.globbing import has_magic, matches
from shellgames.posix.options import Options
from shellgames.posix.quoting import curly
from shellgames.programs.archives.tar.creating import enter, totals
from shellgames.programs.archives.tar.members import (
    FILE_TYPES,
    LABEL,
    Announcer,
    Reader,
    shown_name,
)
from shellgames.programs.archives.tar.request import Name, Request, fatal
from shellgames.programs.archives.tar.transforms import HARD_LINK, SYMBOLIC_LINK, transformed
from shellgames.programs.files.common import directory_name, ensure_directory
from shellgames.programs.files.targets import back_up
from shellgames.programs.files.usage import is_excluded
from shellgames.programs.languages.commands import system

_LARGEST_ID = (1 << 32) - 1
_LARGEST_DEVICE_PART = 1 << 20
_LATEST_S = 1 << 34


class Selection:
    """Which members the names on the command line ask for."""

    def __init__(self, request: Request) -> None:
        self._request, self._options = request, request.call.options
        self._unused = dict.fromkeys(name.path for name in request.names)
        self._seen: Counter[str] = Counter()
        self._start = self._options.get("K")

    async def directories_for(self, member: TarInfo) -> tuple[str, ...] | None:
        """Return the -C options that apply to a member, or None if it is not wanted."""
        excluded = self._request.rest.excluded
        call, below = self._request.call, [f"{pattern}/*" for pattern in excluded]
        if await self._request.excludes([*excluded, *below], member.name):
            return None
        if self._start not in (None, member.name, shown_name(member)):
            return None
        self._start = None
        for name in self._request.names:
            await call.checkpoint()
            if await self._matches(name, member.name.rstrip("/")):
                self._seen[name.path] += member.name.rstrip("/") == name.path.rstrip("/")
                occurrence = self._options.get("occurrence")
                if occurrence is not None and str(self._seen[name.path] or 1) != (
                    occurrence or "1"
                ):
                    return None
                self._unused.pop(name.path, None)
                return name.directories
        return None if self._request.names else self._request.rest.directories

    async def _matches(self, given: Name, name: str) -> bool:
        wanted = given.path.rstrip("/")
        if self._options.last_of("ignore-case", "no-ignore-case") == "ignore-case":
            wanted, name = wanted.lower(), name.lower()
        if not given.recursive:
            return matches(wanted, name) if "wildcards" in self._options else wanted == name
        if self._options.last_of("anchored", "no-anchored") == "no-anchored":
            return await is_excluded(self._request.call, [wanted, f"{wanted}/*"], name)
        if "wildcards" in self._options:
            return matches(wanted, name) or matches(f"{wanted}/*", name)
        return f"{name}/".startswith(f"{wanted}/")

    def report_unused(self) -> None:
        call, warned = self._request.call, self._options.last_of("wildcards", "no-wildcards")
        for path in self._unused:
            if has_magic(path) and not warned:
                warned = path
                call.warn("Pattern matching characters used in file names")
                advice = "Use --wildcards to enable pattern matching, or --no-wildcards"
                call.warn(f"{advice} to suppress this warning")
            call.fail(f"{path}: Not found in archive")


class Extractor:
    def __init__(self, request: Request, reader: Reader) -> None:
        call = self._call = request.call
        self._request, self._reader, self._options = request, reader, call.options
        self._announcer = Announcer(request, call.stderr if "O" in call.options else call.stdout)
        strip = call.options.get("strip-components", "0")
        if not (strip.isascii() and strip.isdigit() and len(strip) < 10):
            raise UsageError(f"{strip}: Invalid number of elements")
        self._strip = int(strip)
        self._directories: dict[str, TarInfo] = {}  # their modes and times are set last
        self.found_differences = False

    async def run(self) -> None:
        call, selection, home = self._call, Selection(self._request), self._call.files
        label, started = self._options.get("V"), time.perf_counter()
        async for member in self._reader.members():
            if label is not None and not (member.type == LABEL and matches(label, member.name)):
                if member.type != LABEL:
                    raise fatal(call, f"Archive not labeled to match {curly(label)}")
                raise fatal(call, f"Volume {curly(member.name)} does not match {curly(label)}")
            label = None
            if self._request.mode == "test-label":
                names = [each.path for each in self._request.names]
                await call.print(*[member.name] * (member.type == LABEL and not names))
                self.found_differences = bool(names) and member.name not in names
                return
            if (directories := await selection.directories_for(member)) is None:
                continue
            transforms = self._request.transforms
            path = transformed(transforms, self._stripped(self._announcer.safe_name(member.name)))
            path = path and self._under_top(path)
            shown = shown_name(member)
            if "show-transformed-names" in self._options:
                shown = path + "/" * member.isdir()
            if self._request.mode == "t" or member.type == LABEL:
                await self._announcer.announce(member, shown)
            elif path:
                enter(call, home, directories)
                await self._announcer.announce(member, shown)
                await self._handle(member, path)
        if "R" in self._options and self._request.verbosity:
            await self._announcer.say("** Block of NULs **", self._reader.end)
        for path, member in reversed(self._directories.items()):
            with contextlib.suppress(OSError):
                self._set_attributes(member, path)
            await call.checkpoint()
        if "totals" in self._options:
            total = self._reader.offset + -self._reader.offset % self._request.record_bytes
            call.write_error(totals("read", total, started))
        selection.report_unused()

    def _under_top(self, path: str) -> str:
        if (top := self._options.get("one-top-level")) is None:
            return path
        top = top or re.sub(r"(\.tar)?\.\w+$", "", self._request.archive.rpartition("/")[2])
        return path if f"{path}/".startswith(f"{top}/") else f"{top}/{path}"

    async def _pipe(self, member: TarInfo, path: str, command: str) -> None:
        call, content = self._call, bytearray()
        async for piece in self._reader.content():
            content += piece
            call.require_memory(len(content))
        facts = {"FILENAME": path, "REALNAME": member.name, "SIZE": str(member.size)}
        facts |= {"FILETYPE": "f", "MODE": f"{member.mode:04o}", "ARCHIVE": self._request.archive}
        call.process.environ = {**call.environ, **{f"TAR_{k}": text for k, text in facts.items()}}
        status = await system(call, command, {0: Buffer(bytes(content))})
        if status and "ignore-command-error" not in self._options:
            call.fail(f"{call.process.pid + 1}: Child returned status {status}")

    def _stripped(self, name: str) -> str:
        parts = [part for part in name.split("/") if part]
        return "/".join(parts[self._strip :]) if self._strip else name.rstrip("/") or name

    async def _handle(self, member: TarInfo, path: str) -> None:
        call = self._call
        if self._request.mode == "d":
            await self._compare(member, path)
        elif (command := self._options.get("to-command")) and "O" not in self._options:
            if member.isreg():
                await self._pipe(member, path, command)
        elif "O" in self._options:
            async for piece in self._reader.content():
                await call.write(piece)
        elif ".." in member.name.split("/") and "P" not in self._options:
            call.fail(f"{member.name}: Member name contains '..'")
        else:
            try:
                if await self._make_room(member, path):
                    await self._create(member, path)
            except OSError as error:
                call.fail(f"{path}: Cannot {_action(member)}: {error.strerror}")

    async def _make_room(self, member: TarInfo, path: str) -> bool:
        files, options = self._call.files, self._options
        old = files.probe(path, follow=False)
        if old is None:
            await ensure_directory(self._call, directory_name(path))
        elif not (member.isdir() and old.is_directory):
            newer = "keep-newer-files" in options and old.mtime >= member.mtime
            if newer:
                self._call.warn(f"Current ‘{path}’ is newer or same age")
            if "skip-old-files" in options and self._request.verbosity:
                self._call.warn(f"{path}: skipping existing file")
            if newer or "skip-old-files" in options or (member.islnk() and member.linkname == path):
                return False
            if "k" in options or old.entries:
                raise os_error(errno.EEXIST, path)
            if not self._back_up(path):
                (files.remove_directory if old.is_directory else files.unlink)(path)
        return True

    def _back_up(self, path: str) -> str | None:
        """`back_up` knows these options by the letters that cp has for them."""
        letters = {"backup": "b", "suffix": "S"}
        call, given = self._call, self._options.given
        call.options = Options([(letters[key], value) for key, value in given if key in letters])
        try:
            return back_up(call, path)
        finally:
            call.options = self._options

    async def _create(self, member: TarInfo, path: str) -> None:
        files = self._call.files
        if member.isdir():
            await ensure_directory(self._call, path)
            self._directories[files.real_path(path)] = member
            return
        if member.islnk():
            source = self._announcer.safe_name(member.linkname, "hard link targets")
            source = transformed(self._request.transforms, self._stripped(source), HARD_LINK)
            files.link(self._under_top(source), path)
            return
        if member.issym():
            files.symlink(
                transformed(self._request.transforms, member.linkname, SYMBOLIC_LINK), path
            )
        elif member.type in FILE_TYPES:
            parts = (part % _LARGEST_DEVICE_PART for part in (member.devmajor, member.devminor))
            files.make_node(path, FILE_TYPES[member.type], os.makedev(*parts))
        else:
            target = await self._call.process.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                async for offset, piece in self._reader.placed():
                    if self._reader.regions and isinstance(target, FileStream):
                        target.seek(offset)
                        if offset == member.size:
                            files.resize(target.inode, offset)
                    if piece:
                        await target.write(piece)
            except OSError as error:
                self._call.fail(f"{path}: Cannot write: {error.strerror}")
            finally:
                target.release()
        self._set_attributes(member, path)

    def _set_attributes(self, member: TarInfo, path: str) -> None:
        files, options, accounts = self._call.files, self._options, self._call.memory.accounts
        is_root = files.credentials.uid == 0
        if is_root and "o" not in options:
            by_name = "numeric-owner" not in options
            user, group = accounts.user(member.uname), accounts.group(member.gname)
            uid = user.uid if user and by_name else member.uid & _LARGEST_ID
            gid = group.gid if group and by_name else member.gid & _LARGEST_ID
            files.chown(path, uid, gid, follow=False)
        if not member.issym():
            exact = "p" in options or (is_root and "no-same-permissions" not in options)
            files.chmod(path, member.mode if exact else member.mode & 0o777 & ~files.umask)
        if "m" not in options:
            files.set_times(path, None, max(-_LATEST_S, min(member.mtime, _LATEST_S)), follow=False)

    async def _compare(self, member: TarInfo, path: str) -> None:
        call = self._call
        try:
            inode = call.files.lstat(path)
        except OSError as error:
            call.warn(f"{path}: Warning: Cannot stat: {error.strerror}")
            self.found_differences = True
            return
        kind = FILE_TYPES.get(member.type, stat.S_IFREG)
        findings = {"File type differs": not member.islnk() and kind != stat.S_IFMT(inode.mode)}
        if member.issym() and inode.is_symlink:
            findings["Symlink differs"] = inode.target != member.linkname
        if member.isdir() and inode.is_directory:
            findings["Mode differs"] = inode.permissions != member.mode & 0o7777
        if member.isreg() and inode.is_file:
            findings |= {"Mode differs": inode.permissions != member.mode & 0o7777}
            findings |= {
                "Uid differs": inode.uid != member.uid,
                "Gid differs": inode.gid != member.gid,
            }
            findings |= {"Mod time differs": int(inode.mtime) != int(member.mtime)}
            findings |= {"Size differs": inode.size != member.size}
            if inode.size == member.size and call.files.access(path, os.R_OK):
                findings["Contents differ"] = await self._contents_differ(path)
        for finding in filter(findings.get, findings):
            await call.print(f"{path}: {finding}")
            self.found_differences = True

    async def _contents_differ(self, path: str) -> bool:
        async with self._call.reading(path, invent=False) as source:
            async for piece in self._reader.content():
                if piece != await source.read_exactly(len(piece)):
                    return True
        return False


def _action(member: TarInfo) -> str:
    if member.issym() or member.islnk():
        return f"{'create symlink' if member.issym() else 'hard link'} to ‘{member.linkname}’"
    return "mkdir" if member.isdir() else "mknod" if member.type in FILE_TYPES else "open"

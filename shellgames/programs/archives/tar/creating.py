"""Putting files into an archive."""

import copy
import os
import stat
import tarfile
import time
from tarfile import BLOCKSIZE, RECORDSIZE, TarInfo

from shellgames.kernel.streams import CHUNK_BYTES, Stream
from shellgames.memory.files import Files
from shellgames.memory.inode import Inode
from shellgames.posix.dates import local_zone, parse_date, strftime
from shellgames.programs.archives.codecs import Packer
from shellgames.programs.archives.tar.members import FILE_TYPES, Announcer, header_of
from shellgames.programs.archives.tar.request import Name, Request, fatal
from shellgames.programs.archives.tar.transforms import HARD_LINK, SYMBOLIC_LINK, transformed
from shellgames.programs.call import Call
from shellgames.programs.files.modes import Mode
from shellgames.programs.files.ownership import find_id
from shellgames.programs.files.usage import is_excluded
from shellgames.programs.files.walking import Entry, Step, walk
from shellgames.programs.formats import device_of, human_size, identity

_MEMBER_TYPES = {kind: code for code, kind in FILE_TYPES.items()}


def enter(call: Call, home: Files, directories: tuple[str, ...]) -> None:
    """Work from the directory that the -C options lead to, starting at `home`'s."""
    call.files = call.process.files = copy.copy(home)
    for directory in directories:
        try:
            call.files.change_directory(directory)
        except OSError as error:
            raise fatal(call, f"{directory}: Cannot open: {error.strerror}") from None


class Creator:
    def __init__(self, request: Request, target: Stream, offset: int = 0) -> None:
        call = self._call = request.call
        self._request, self._target, self._offset = request, target, offset
        self._packer = Packer(call, target, request.codec, 9 if request.codec == "bzip2" else 6)
        self._announcer = Announcer(request, call.stderr if target is call.stdout else call.stdout)
        self._first_names: dict[tuple[int, int], str] = {}
        self._mtime = self._date("mtime")
        self._newer = self._date("N") or self._date("newer-mtime")
        self._mode = Mode.parse(call.options.get("mode", ""))
        self.archived: dict[str, float] = {}  # for -u: the times of what the archive holds

    async def run(self) -> None:
        call, home, started = self._call, self._call.files, time.perf_counter()
        for name in self._request.names:
            enter(call, home, name.directories)
            await self._add_tree(name)
        size = self._offset + self._packer.plain_bytes + 2 * BLOCKSIZE
        await self._packer.write(bytes(2 * BLOCKSIZE + -size % RECORDSIZE))
        await self._packer.finish()
        if "totals" in call.options:
            total = self._packer.plain_bytes
            rate = max(1024, int(total / (time.perf_counter() - started)))
            figures = f"{human_size(total)}iB, {human_size(rate)}iB/s"
            call.write_error(f"Total bytes written: {total} ({figures})\n")
        if self._request.idle:
            call.fail(
                "The following options were used after any non-optional arguments in archive "
                "create or update mode.  These options are positional and affect only arguments "
                "that follow them.  Please, rearrange them properly."
            )
            for option in self._request.idle:
                call.warn(f"{option} has no effect")

    def _date(self, key: str) -> float | None:
        call, text = self._call, self._call.options.get(key)
        if text and text[0] in "./" and (inode := call.files.probe(text)):
            return inode.mtime
        zone = local_zone(call.environ)
        instant = None if text is None else parse_date(text, time.time(), zone)
        if instant is not None and self._request.verbosity:
            option, meaning = "after-date" if key == "N" else key, strftime("%F %T", instant, zone)
            if meaning != text:
                call.warn(f"Option --{option}: Treating date '{text}' as {meaning}")
        return instant

    async def _add_tree(self, name: Name) -> None:
        call, options, device = self._call, self._call.options, 0
        root = name.path.rstrip("/") or name.path
        self._announcer.safe_name(root)
        async for entry in walk(
            call, root, "L" if "h" in options else "P", by_name=options.get("sort") == "name"
        ):
            if await is_excluded(call, name.excluded, entry.path):
                entry.pruned = True
            elif entry.step in (Step.MISSING, Step.UNREADABLE):
                action = "stat" if entry.step is Step.MISSING else "open"
                self._unreadable(entry.path, f"Cannot {action}: {entry.reason}")
            elif entry.step in (Step.ENTER, Step.FILE):
                device = device or device_of(entry.inode)
                foreign = "one-file-system" in options and device_of(entry.inode) != device
                entry.pruned = foreign or not name.recursive
                if await self._add(entry) and "remove-files" in options and entry.step is Step.FILE:
                    with call.reporting(f"{entry.path}: Cannot unlink"):
                        call.files.unlink(entry.path)
            elif "remove-files" in options:
                with call.reporting(f"{entry.path}: Cannot rmdir"):
                    call.files.remove_directory(entry.path)

    def _unreadable(self, path: str, problem: str) -> None:
        if "ignore-failed-read" in self._call.options:
            self._call.warn(f"{path}: Warning: {problem}")
        else:
            self._call.fail(f"{path}: {problem}")

    async def _add(self, entry: Entry) -> bool:
        call, path, inode = self._call, entry.path, self._call.files.current(entry.inode)
        inode = call.files.tree.localized(inode)
        own = self._target.inode
        if own and own.is_file and identity(own) == identity(inode):
            if not self._request.codec:  # the compressor has seldom made the file by now
                call.warn(f"{path}: file is the archive; not dumped")
            return False
        if stat.S_ISSOCK(inode.mode):
            call.warn(f"{path}: socket ignored")
            return False
        member = self._member(self._announcer.safe_name(path), inode)
        stale = self._newer and not inode.is_directory and inode.mtime < self._newer
        if stale or self.archived.get(member.name, -1) >= member.mtime:
            return False
        if first := self._first_names.get(identity(inode)):
            member.type, member.linkname, member.size = tarfile.LNKTYPE, first, 0
        elif (member.size or inode.is_directory) and not call.files.access(path, os.R_OK):
            self._unreadable(path, "Cannot open: Permission denied")
            entry.pruned = True
            return False
        transforms, role = self._request.transforms, HARD_LINK if first else SYMBOLIC_LINK
        member.name = transformed(transforms, member.name)
        member.linkname = transformed(transforms, member.linkname, role)
        shown = member.name if "show-transformed-names" in call.options else path
        await self._announcer.announce(member, shown + "/" * (inode.is_directory and shown != "/"))
        member.mtime = member.mtime if self._mtime is None else int(self._mtime)
        await self._packer.write(header_of(member))
        if member.size:
            await self._add_content(path, member.size)
        if not (first or inode.is_directory) and (inode.links > 1 or len(self._request.names) > 1):
            self._first_names[identity(inode)] = self._announcer.safe_name(
                path, "hard link targets"
            )
        return True

    def _member(self, name: str, inode: Inode) -> TarInfo:
        call, member = self._call, TarInfo(name)
        member.type = _MEMBER_TYPES.get(stat.S_IFMT(inode.mode), tarfile.REGTYPE)
        member.mode = self._mode.apply(inode.mode) if self._mode else inode.permissions
        member.mtime = int(inode.mtime)
        member.size = inode.size * inode.is_file
        member.linkname = inode.target if inode.is_symlink else ""
        member.devmajor, member.devminor = os.major(inode.device), os.minor(inode.device)
        uid = find_id(call, "user", call.options.get("owner", ""))
        gid = find_id(call, "group", call.options.get("group", ""))
        member.uid, member.gid = (
            inode.uid if uid is None else uid,
            inode.gid if gid is None else gid,
        )
        if "numeric-owner" not in call.options:
            user, group = (
                call.memory.accounts.user(member.uid),
                call.memory.accounts.group(member.gid),
            )
            member.uname, member.gname = user.name if user else "", group.name if group else ""
        return member

    async def _add_content(self, path: str, size: int) -> None:
        """Write exactly `size` bytes, as the header promised, even if the file has changed."""
        source = await self._call.process.open(path, invent=False)
        try:
            left = size
            while left:
                wanted = min(left, CHUNK_BYTES)
                piece = await source.read(wanted) or bytes(wanted)
                await self._packer.write(piece)
                left -= len(piece)
        finally:
            source.release()
        await self._packer.write(bytes(-size % BLOCKSIZE))

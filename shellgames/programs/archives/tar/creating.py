"""Putting files into an archive."""

import copy
import operator
import os
import posixpath
import re
import stat
import tarfile
import time
from tarfile import BLOCKSIZE, TarInfo

from shellgames.kernel.streams import CHUNK_BYTES, FileStream, Stream
from shellgames.memory.files import Files
from shellgames.memory.inode import Inode
from shellgames.memory.pages import BLOCK_BYTES, Pages
from shellgames.posix.dates import local_zone, parse_date, strftime
from shellgames.posix.quoting import curly
from shellgames.posix.text import encode
from shellgames.programs.archives.codecs import Packer
from shellgames.programs.archives.tar import sparse
from shellgames.programs.archives.tar.members import FILE_TYPES, LABEL, Announcer, header_of
from shellgames.programs.archives.tar.request import Name, Request, fatal
from shellgames.programs.archives.tar.transforms import HARD_LINK, SYMBOLIC_LINK, transformed
from shellgames.programs.call import Call
from shellgames.programs.files.modes import Mode
from shellgames.programs.files.ownership import find_id
from shellgames.programs.files.walking import Entry, Step, walk
from shellgames.programs.formats import device_of, human_size, identity
from shellgames.programs.text.counts import is_number

_MEMBER_TYPES = {kind: code for code, kind in FILE_TYPES.items()}


def enter(call: Call, home: Files, directories: tuple[str, ...]) -> None:
    """Work from the directory that the -C options lead to, starting at `home`'s."""
    call.files = call.process.files = copy.copy(home)
    for directory in directories:
        try:
            call.files.change_directory(directory)
        except OSError as error:
            raise fatal(call, f"{directory}: Cannot open: {error.strerror}") from None


def totals(verb: str, total: int, started: float) -> str:
    rate = max(1024, int(total / (time.perf_counter() - started)))
    return f"Total bytes {verb}: {total} ({human_size(total)}iB, {human_size(rate)}iB/s)\n"


class Creator:
    def __init__(self, request: Request, target: Stream, offset: int = 0) -> None:
        call = self._call = request.call
        self._request, self._target, self._offset = request, target, offset
        self._packer = Packer(call, target, request.codec, 9 if request.codec == "bzip2" else 6)
        self._announcer = Announcer(request, call.stderr if target is call.stdout else call.stdout)
        self._first_names: dict[tuple[int, int], str] = {}
        self._missing_links: dict[tuple[int, int], tuple[str, int]] = {}
        self._dumped_at = self._snapshot_time()
        self._to_verify: list[str] = []
        self._mtime = self._date("mtime")
        self._newer = self._date("N") or self._date("newer-mtime")
        self._mode = Mode.parse(call.options.get("mode", ""))
        self.archived: dict[str, float] = {}  # for -u: the times of what the archive holds

    async def run(self) -> None:
        call, home, started = self._call, self._call.files, time.perf_counter()
        if (label := call.options.get("V")) is not None and self._request.mode == "c":
            member = TarInfo(label[:99])
            member.type, member.mode, member.mtime = LABEL, 0, int(time.time())
            await self._announcer.announce(member, member.name)
            await self._packer.write(header_of(member))
        for name in self._request.names:
            enter(call, home, name.directories)
            await self._add_tree(name)
        size = self._offset + self._packer.plain_bytes + 2 * BLOCKSIZE
        await self._packer.write(bytes(2 * BLOCKSIZE + -size % self._request.record_bytes))
        await self._packer.finish()
        await self._checkpoints()
        for path in self._to_verify:
            await self._announcer.say(f"Verify {path}")
        if "totals" in call.options:
            call.write_error(totals("written", self._packer.plain_bytes, started))
        for path, _ in filter(operator.itemgetter(1), self._missing_links.values()):
            call.warn(f"Missing links to {curly(path)}.")
        if snapshot := call.options.get("g"):
            with call.reporting(f"{snapshot}: Cannot open"):
                home.write(snapshot, encode(strftime("GNU tar-1.34-2\n%s\0%N\0", time.time())))
        if self._request.idle:
            call.fail(
                "The following options were used after any non-optional arguments in archive "
                "create or update mode.  These options are positional and affect only arguments "
                "that follow them.  Please, rearrange them properly."
            )
            for option in self._request.idle:
                call.warn(f"{option} has no effect")

    async def _checkpoints(self) -> None:
        call, every = self._call, self._call.options.get("checkpoint")
        if every is None or "checkpoint-action" in call.options:
            return
        step = int(every) if is_number(every) and int(every) else 10
        for number in range(step, self._packer.plain_bytes // self._request.record_bytes + 1, step):
            call.warn(f"Write checkpoint {number}")
            await call.checkpoint()

    def _tag_in(self, path: str) -> tuple[str, str]:
        """Return a file that marks a directory as a cache, and how much of it is left out."""
        for key, value in self._call.options.given:
            if found := re.fullmatch("exclude-(tag|caches)(-all|-under)?", key):
                tag = value or "CACHEDIR.TAG"
                if self._call.files.probe(posixpath.join(path, tag)):
                    return tag, found[2] or ""
        return "", ""

    async def _add_tagged(self, entry: Entry, tag: str, extent: str) -> None:
        entry.pruned = True
        if extent != "-all":
            await self._add(entry)
        if self._request.verbosity:
            left_out = "directory" if extent == "-all" else "contents"
            self._call.warn(
                f"{entry.path}/: contains a cache directory tag {tag}; {left_out} not dumped"
            )
        if not extent:
            async for each in walk(self._call, posixpath.join(entry.path, tag), "P"):
                each.pruned = True
                await self._add(each)

    def _snapshot_time(self) -> float | None:
        inode = self._call.files.probe(self._call.options.get("g", ""))
        start = self._call.files.tree.read(inode, 0, 64) if inode and inode.is_file else b""
        found = re.match(rb"GNU tar.*\n([0-9]{1,12})\0([0-9]{9})\0", start)
        return float(b"%b.%b" % found.groups()) if found else None

    async def _regions(self, inode: Inode) -> list[sparse.Region] | None:
        """Return the parts that hold data, if holes are to be kept."""
        wanted = "S" in self._call.options and self._request.format.endswith("gnu")
        if not (wanted and isinstance(inode.data, Pages) and inode.blocks * 512 < inode.size):
            return None
        regions: list[sparse.Region] = []
        for offset in sparse.data_blocks(inode.data):
            sparse.add_block(regions, offset, min(BLOCK_BYTES, inode.size - offset))
            await self._call.checkpoint()
        return regions

    def _date(self, key: str) -> float | None:
        call, text = self._call, self._call.options.get(key)
        if text and text[0] in "./" and (inode := call.files.probe(text)):
            return inode.mtime
        zone = local_zone(call.environ)
        instant = None if text is None else parse_date(text, time.time(), zone)
        if text is not None and instant is None:
            call.warn(f"Substituting -9223372036854775807 for unknown date format {curly(text)}")
        if instant is not None and self._request.verbosity:
            option, meaning = "after-date" if key == "N" else key, strftime("%F %T", instant, zone)
            if meaning != text:
                call.warn(f"Option --{option}: Treating date '{text}' as {meaning}")
        return instant

    async def _add_tree(self, name: Name) -> None:
        call, options, device = self._call, self._call.options, 0
        root = name.path.rstrip("/") or name.path
        if not root:
            call.warn("Substituting `.' for empty member name")
        self._announcer.safe_name(root)
        async for entry in walk(
            call, root, "L" if "h" in options else "P", by_name=options.get("sort") == "name"
        ):
            if await self._request.excludes(name.excluded, entry.path):
                entry.pruned = True
            elif entry.step in (Step.MISSING, Step.UNREADABLE):
                action = "stat" if entry.step is Step.MISSING else "open"
                self._unreadable(entry.path, f"Cannot {action}: {entry.reason}")
            elif entry.step is Step.ENTER and (tagged := self._tag_in(entry.path))[0]:
                await self._add_tagged(entry, *tagged)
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
        changed = max(inode.mtime, inode.ctime) if "N" in call.options else inode.mtime
        if (stale := self._newer and not inode.is_directory and changed < self._newer) and (
            self._request.verbosity
        ):
            call.warn(f"{path}: file is unchanged; not dumped")
        if stale or self.archived.get(member.name, -1) >= member.mtime:
            return False
        if self._dumped_at and not inode.is_directory and inode.ctime < self._dumped_at:
            return False
        if "l" in call.options and not inode.is_directory:
            name, left = self._missing_links.get(identity(inode), (member.name, inode.links))
            self._missing_links[identity(inode)] = name, left - 1
        return await self._write(entry, inode, member)

    async def _write(self, entry: Entry, inode: Inode, member: TarInfo) -> bool:
        call, path = self._call, entry.path
        first = (
            None if "hard-dereference" in call.options else self._first_names.get(identity(inode))
        )
        if first:
            member.type, member.linkname, member.size = tarfile.LNKTYPE, first, 0
        elif (member.size or inode.is_directory) and not call.files.access(path, os.R_OK):
            self._unreadable(path, "Cannot open: Permission denied")
            entry.pruned = True
            return False
        transforms, role = self._request.transforms, HARD_LINK if first else SYMBOLIC_LINK
        member.name = transformed(transforms, member.name)
        member.linkname = transformed(transforms, member.linkname, role)
        shown = member.name if "show-transformed-names" in call.options else path
        shown += "/" * (inode.is_directory and shown != "/")
        member.offset = self._offset + self._packer.plain_bytes
        await self._announcer.announce(member, shown)
        if "W" in call.options and self._request.verbosity:
            self._to_verify.append(shown)
        if self._mtime is not None and not (
            "clamp-mtime" in call.options and member.mtime < self._mtime
        ):
            member.mtime = int(self._mtime)
        elif inode.mtime % 1:
            member.pax_headers = {"mtime": strftime("%s.%N", inode.mtime)}
        size, regions = member.size, await self._regions(inode) if member.size else None
        member.size = size if regions is None else sum(length for _, length in regions)
        try:
            header = header_of(member, self._request.format)
        except ValueError:
            why = "max 99" if self._request.format == "v7" else "cannot be split"
            call.fail(f"{path}: file name is too long ({why}); not dumped")
            return False
        await self._packer.write(
            header if regions is None else sparse.with_map(header, regions, size)
        )
        if member.size:
            await self._add_content(path, regions or [(0, size)])
        if (
            not first
            and (inode.is_file or inode.is_symlink)
            and (inode.links > 1 or len(self._request.names) > 1)
        ):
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
        accounts, named = call.memory.accounts, "numeric-owner" not in call.options
        (uid, uname), (gid, gname) = (
            self._identity("owner", "user"),
            self._identity("group", "group"),
        )
        member.uid = inode.uid if uid is None else uid
        member.gid = inode.gid if gid is None else gid
        user, group = accounts.user(member.uid), accounts.group(member.gid)
        member.uname = (uname or (user.name if user else "")) * named
        member.gname = (gname or (group.name if group else "")) * named
        return member

    def _identity(self, option: str, kind: str) -> tuple[int | None, str]:
        """Read `NAME`, `ID` or `NAME:ID`."""
        name, _, number = self._call.options.get(option, "").partition(":")
        return find_id(self._call, kind, number or name), "" if is_number(
            name.lstrip("+")
        ) else name

    async def _add_content(self, path: str, regions: list[sparse.Region]) -> None:
        """Write exactly what the header promised, even if the file has changed."""
        source = await self._call.process.open(path, invent=False)
        try:
            for offset, left in regions:
                if offset and isinstance(source, FileStream):
                    source.seek(offset)
                while left:
                    wanted = min(left, CHUNK_BYTES)
                    piece = await source.read(wanted) or bytes(wanted)
                    await self._packer.write(piece)
                    left -= len(piece)
        finally:
            source.release()
        await self._packer.write(bytes(-sum(size for _, size in regions) % BLOCKSIZE))

"""cp."""

import contextlib
import errno
import os
import re
import stat

from shellgames.kernel.streams import FileStream, Stream
from shellgames.memory.files import WRITE_FLAGS
from shellgames.memory.inode import Inode, LiveInode
from shellgames.posix.errors import UsageError
from shellgames.posix.quoting import quoted
from shellgames.programs.call import Call
from shellgames.programs.files.common import confirm, directory_name, join, parents_of
from shellgames.programs.files.targets import TARGET_OPTIONS, arrow, back_up, backup_style, pairs
from shellgames.programs.files.walking import Entry, Step, walk
from shellgames.programs.formats import choose, identity
from shellgames.programs.registry import program

_BASIC = {"mode", "ownership", "timestamps"}
_ATTRIBUTES = "mode timestamps ownership links context xattr all"


async def copy_content(call: Call, source: Stream, target: Stream) -> None:
    """Fill a new file. Content that is not stored, such as a listed file's, stays so."""
    if isinstance(source, FileStream) and isinstance(target, FileStream):
        inode = call.files.current(source.inode)
        stored = not isinstance(inode, LiveInode) and not isinstance(target.inode, LiveInode)
        holes = call.options.get("sparse", "auto")
        if stored and inode.is_file and holes == "always":
            async for chunk in call.chunks(source):
                if chunk.strip(b"\0"):
                    await target.write(chunk)
                else:
                    target.seek(target.tell() + len(chunk))
            call.files.resize(target.inode, target.tell())
            return
        if stored and inode.is_file and holes != "never" and not (source.tell() or target.tell()):
            call.files.clone(inode, target.inode)
            return
    async for chunk in call.chunks(source):
        await target.write(chunk)


async def copy_file(call: Call, source: str, target: str, mode: int) -> bool:
    """Copy one file's content, or say which step failed."""
    with contextlib.ExitStack() as streams:
        action = f"cannot open {quoted(source)} for reading"
        try:
            reader = await call.process.open(source, invent=False)
            streams.callback(reader.release)
            action = f"cannot create regular file {quoted(target)}"
            writer = await call.process.open(target, WRITE_FLAGS, mode)
            streams.callback(writer.release)
            action = f"error writing {quoted(target)}"
            await copy_content(call, reader, writer)
        except OSError as error:
            slashed = target.endswith("/") and isinstance(error, IsADirectoryError)
            call.fail(f"{action}: {'Not a directory' if slashed else error.strerror}")
            return False
    return True


def copy_attributes(call: Call, inode: Inode, path: str, wanted: set[str] = _BASIC) -> None:
    """Give `path` what it can of `inode`'s owner, mode and times."""
    mode = inode.permissions
    if "ownership" in wanted:
        try:
            call.files.chown(path, inode.uid, inode.gid, follow=not inode.is_symlink)
        except PermissionError:
            mode &= 0o777
    if "timestamps" in wanted:
        call.files.set_times(path, inode.atime, inode.mtime, follow=not inode.is_symlink)
    if "mode" in wanted and not inode.is_symlink:
        call.files.chmod(path, mode)


def clash(source: str, inode: Inode, target: str, old: Inode) -> str | None:
    """Say why one kind of file cannot take the place of another."""
    if inode.is_directory and not old.is_directory:
        return f"cannot overwrite non-directory {quoted(target)} with directory {quoted(source)}"
    if old.is_directory and not inode.is_directory:
        return f"cannot overwrite directory {quoted(target)} with non-directory"
    return None


class _Copier:
    def __init__(self, call: Call) -> None:
        self.call, self.files, self.options = call, call.files, call.options
        self.recursive = "r" in call.options or "a" in call.options
        default = "P" if self.recursive and "l" not in call.options else "L"
        chosen = call.options.last_of("H", "L", "P", "a", "d") or default
        self.follow = "P" if chosen in "ad" else chosen
        self.asks = call.options.last_of("i", "n")
        self.preserved: set[str] = set()
        for key, value in call.options.given:
            words = {"a": "all", "d": "links"}.get(key, value or ",".join(_BASIC))
            if key in ("a", "d", "p", "no-preserve"):
                option = "--no-preserve" if key == "no-preserve" else "--preserve"
                named = {choose(word, option, _ATTRIBUTES) for word in words.split(",")}
                named |= _BASIC | {"links"} if "all" in named else set()
                self.preserved = self.preserved - named if key[0] == "n" else self.preserved | named
        self.first_copies: dict[tuple[int, int], str] = {}  # for keeping hard links
        self.made: set[int] = set()  # directories, so that a copy never descends into itself
        self.sources: dict[str, str] = {}  # of the targets that operands have led to

    async def copy(self, source: str, target: str) -> None:
        call = self.call
        if self.sources.get(target) == source and not self.files.is_directory(source):
            call.warn(f"warning: source file {quoted(source)} specified more than once")
            return
        async for entry in walk(call, source, self.follow):
            below = entry.path[len(source) :].lstrip("/")
            path = join(target, below) if below else target
            if entry.step is Step.ENTER and entry.inode.number in self.made:
                call.fail(
                    f"cannot copy a directory, {quoted(source)}, into itself, {quoted(target)}"
                )
                entry.pruned = True
            elif entry.step in (Step.ENTER, Step.FILE):
                entry.pruned = not await self._copy_entry(entry, path)
            elif entry.step is Step.MISSING:
                call.fail(f"cannot stat {quoted(entry.path)}: {entry.reason}")
            elif entry.step is Step.LOOP:
                call.fail(f"cannot copy cyclic symbolic link {quoted(entry.path)}")
            else:
                if entry.reason:
                    call.fail(f"cannot access {quoted(entry.path)}: {entry.reason}")
                self._finish(entry.inode, path)

    async def make_parents(self, source: str, target: str) -> None:
        root = target[: len(target) - len(source.strip("/"))]
        for parent in parents_of(source):
            await self.call.checkpoint()
            path = root + parent.lstrip("/")
            inode = self.files.stat(parent)
            if not self.files.is_directory(path):
                self.files.make_directory(path, inode.permissions | 0o700)
                if "v" in self.options:
                    await self.call.print(f"{parent} -> {path}")

    async def _copy_entry(self, entry: Entry, path: str) -> bool:
        call, inode, source = self.call, entry.inode, entry.path
        old = backup = None
        try:
            old = self.files.lstat(path)
        except OSError as error:
            if error.errno != errno.ENOENT:
                call.fail(f"cannot stat {quoted(path)}: {error.strerror}")
                return False
        if problem := self._refusal(entry) or (old and self._obstacle(entry, path, old)):
            call.fail(problem)
            return False
        if old and inode.is_directory:
            return True
        if old:
            if not await self._may_overwrite(inode, path, old):
                return False
            with call.reporting("cannot remove {}", path):
                backup = back_up(call, path)
                if not backup and self._must_remove(inode, path):
                    self.files.unlink(path)
        if "v" in self.options and not inode.is_directory:
            await call.print(arrow(source, path, backup))
        if not await self._create(source, inode, path):
            return False
        if entry.depth == 0:
            self.sources[path] = source
        if "v" in self.options and inode.is_directory:
            await call.print(arrow(source, path, None))
        return True

    def _refusal(self, entry: Entry) -> str | None:
        inode, source = entry.inode, entry.path
        if inode.is_symlink and self.follow != "P" and (self.follow == "L" or not entry.depth):
            return f"cannot stat {quoted(source)}: No such file or directory"
        if inode.is_directory and not self.recursive:
            return f"-r not specified; omitting directory {quoted(source)}"
        return None

    def _obstacle(self, entry: Entry, path: str, link: Inode) -> str | None:
        """Say why what is at `path`, which may be a link, cannot be overwritten."""
        inode, source = entry.inode, entry.path
        old = link if inode.is_symlink or inode.is_directory else self.files.probe(path)
        replaces = "remove-destination" in self.options or backup_style(self.call) != "none"
        if old is None:
            return None if replaces else f"not writing through dangling symlink {quoted(path)}"
        if self.asks == "n" and not inode.is_directory:
            return None
        if identity(old) == identity(inode) and not (
            replaces
            and (link.is_symlink or self.files.real_path(source) != self.files.real_path(path))
        ):
            return f"{quoted(source)} and {quoted(path)} are the same file"
        if entry.depth == 0 and path in self.sources and not (replaces or inode.is_directory):
            return f"will not overwrite just-created {quoted(path)} with {quoted(source)}"
        return clash(source, inode, path, old)

    async def _may_overwrite(self, inode: Inode, path: str, old: Inode) -> bool:
        if self.asks == "n" or ("u" in self.options and old.mtime >= inode.mtime):
            return False
        question = f"{self.call.name}: overwrite {quoted(path)}? "
        return self.asks != "i" or await confirm(self.call, question)

    def _must_remove(self, inode: Inode, path: str) -> bool:
        if "l" in self.options or "s" in self.options:
            return "f" in self.options
        forced = "f" in self.options and not self.files.access(path, os.W_OK)
        special = inode.is_symlink or (self.recursive and not inode.is_file)
        return forced or special or "remove-destination" in self.options

    async def _create(self, source: str, inode: Inode, path: str) -> bool:
        files, action = self.files, ""
        first = self.first_copies.get(identity(inode))
        try:
            if inode.is_directory:
                action = f"directory {quoted(path)}"
                files.make_directory(path, inode.permissions | 0o700)
                self.made.add(files.stat(path).number)
                return True
            if first or "l" in self.options:
                action = f"hard link {quoted(path)} to {quoted(first or source)}"
                files.link(first or (source if inode.is_symlink else files.real_path(source)), path)
                return True
            if "s" in self.options:
                action = f"symbolic link {quoted(path)} to {quoted(source)}"
                return self._link_symbolically(source, path)
            if inode.is_symlink:
                action = f"symbolic link {quoted(path)}"
                files.symlink(inode.target, path)
            elif self.recursive and not inode.is_file and "copy-contents" not in self.options:
                action = f"{'fifo' if stat.S_ISFIFO(inode.mode) else 'special file'} {quoted(path)}"
                files.make_node(path, inode.mode, inode.device)
            elif "attributes-only" in self.options:
                action = f"regular file {quoted(path)}"
                files.open(path, os.O_WRONLY | os.O_CREAT, inode.mode & 0o777)
            elif self.options.get("reflink") in ("", "always"):  # which ext4 cannot do
                files.open(path, os.O_WRONLY | os.O_CREAT, inode.mode & 0o777)
                clone = f"{quoted(path)} from {quoted(source)}"
                self.call.fail(f"failed to clone {clone}: Operation not supported")
                return False
            elif not await copy_file(self.call, source, path, self._new_mode(inode)):
                return False
        except OSError as error:
            self.call.fail(f"cannot create {action}: {error.strerror}")
            return False
        if "links" in self.preserved and inode.links > 1:
            self.first_copies[identity(inode)] = path
        self._finish(inode, path)
        return True

    def _new_mode(self, inode: Inode) -> int:
        dropped = re.search("mode|all", ",".join(self.options.all("no-preserve")))
        return 0o666 if dropped else inode.mode & 0o777

    def _link_symbolically(self, source: str, path: str) -> bool:
        here = self.files.real_path(directory_name(path)) == self.files.cwd
        if here or source.startswith("/"):
            self.files.symlink(source, path)
            return True
        self.call.fail(f"{path}: can make relative symbolic links only in current directory")
        return False

    def _finish(self, inode: Inode, path: str) -> None:
        if not (self.preserved or inode.is_directory):
            return
        with self.call.reporting("preserving times for {}", path):
            if inode.is_directory and ~inode.mode & 0o700:  # it had to be writable until now
                made = self.files.stat(path)
                if made.number in self.made:
                    self.files.chmod(path, made.permissions & (inode.mode | 0o7077))
            copy_attributes(self.call, inode, path, self.preserved)


@program(
    "cp",
    options=f"{TARGET_OPTIONS} a|archive attributes-only copy-contents d f|force i|interactive H "
    "l|link L|dereference n|no-clobber P|no-dereference p|preserve=? no-preserve= parents "
    "r|R|recursive reflink=? remove-destination sparse= strip-trailing-slashes s|symbolic-link "
    "u|update x|one-file-system Z|context=?",
    files_only=True,
)
async def cp(call: Call) -> int:
    copier = _Copier(call)
    if "l" in call.options and "s" in call.options:
        raise UsageError("cannot make both hard and symbolic links")
    if backup_style(call) != "none" and copier.asks == "n":
        raise UsageError("options --backup and --no-clobber are mutually exclusive")
    for source, target in pairs(call):
        with call.reporting("failed to get attributes of {}", directory_name(source)):
            if "parents" in call.options:
                await copier.make_parents(source, target)
            await copier.copy(source, target)
    return call.status

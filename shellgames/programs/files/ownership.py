"""chmod, chown and chgrp."""

import re
import stat
from collections.abc import AsyncIterator

from shellgames.memory.inode import Inode
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.options import Grammar
from shellgames.posix.quoting import curly, quoted, quoted_if_needed
from shellgames.programs.call import Call
from shellgames.programs.files.common import require_operands
from shellgames.programs.files.modes import Mode
from shellgames.programs.files.removing import refuses_root
from shellgames.programs.files.walking import Entry, Step, walk
from shellgames.programs.registry import program

_SHARED = "c|changes f|silent|quiet v|verbose no-preserve-root preserve-root reference= R|recursive"
_CHMOD = Grammar(_SHARED)
_CHOWN = f"{_SHARED} dereference h|no-dereference H L P"
_DASHED_MODE = re.compile(r"-[rwxXstugoa,+=0-7]")
_LARGEST_ID = (1 << 32) - 2


def _complain(call: Call, message: str) -> None:
    call.status = 1
    if "f" not in call.options:
        call.warn(message)


def _reference(call: Call) -> Inode | None:
    if (path := call.options.get("reference")) is None:
        return None
    try:
        return call.files.stat(path)
    except OSError as error:
        raise Failure(f"failed to get attributes of {quoted(path)}: {error.strerror}") from None


async def _entries(call: Call, paths: list[str], follow: str, step: Step) -> AsyncIterator[Entry]:
    """Yield what is to be changed: with -R whole trees, their directories at `step`."""
    recursive = "R" in call.options
    guarded = call.options.last_of("preserve-root", "no-preserve-root") == "preserve-root"
    for path in paths:
        if recursive and guarded and refuses_root(call, path):
            continue
        async for entry in walk(call, path, follow):
            entry.pruned = not recursive
            if entry.step is Step.MISSING:
                _complain(call, f"cannot access {quoted(entry.path)}: {entry.reason}")
                yield entry
            elif entry.step is Step.UNREADABLE:
                _complain(call, f"cannot read directory {quoted(entry.path)}: {entry.reason}")
            elif entry.step in (Step.FILE, step) or not recursive:
                yield entry


@program("chmod", files_only=True)
async def chmod(call: Call) -> int:
    words = call.arguments
    end = words.index("--") if "--" in words else len(words)
    dashed = [word for word in words[:end] if _DASHED_MODE.match(word)]
    others = [word for word in words[:end] if not _DASHED_MODE.match(word)]
    call.options, call.operands = _CHMOD.parse(others + words[end:])
    if dashed or "reference" in call.options:
        text, paths = ",".join(dashed), require_operands(call)
    else:
        text, *paths = require_operands(call, 2)
    if reference := _reference(call):
        text = f"{reference.permissions:05o}"
    if not (mode := Mode.parse(text)):
        raise UsageError(f"invalid mode: {curly(text)}")
    async for entry in _entries(call, paths, "H", Step.ENTER):
        dangling = entry.inode.is_symlink and entry.depth == 0
        if dangling:
            _complain(call, f"cannot operate on dangling symlink {quoted(entry.path)}")
        if dangling or entry.step is Step.MISSING:
            await call.print(
                *[f"{quoted(entry.path)} could not be accessed"] * ("v" in call.options)
            )
        elif not entry.inode.is_symlink:
            await _change_mode(call, entry, mode, warns_of_umask=bool(dashed))
        elif "v" in call.options:
            link = f"symbolic link {quoted(entry.path)}"
            await call.print(f"neither {link} nor referent has been changed")
    return call.status


async def _change_mode(call: Call, entry: Entry, mode: Mode, *, warns_of_umask: bool) -> None:
    old, directory = call.files.current(entry.inode).permissions, entry.inode.is_directory
    new = mode.apply(old, directory=directory, umask=call.files.umask)
    name, verbosity = quoted(entry.path), call.options.last_of("v", "c")
    before, after = (f"{bits:04o} ({stat.filemode(bits)[1:]})" for bits in (old, new))
    try:
        call.files.chmod(entry.path, new)
    except OSError as error:
        _complain(call, f"changing permissions of {name}: {error.strerror}")
        if verbosity == "v":
            await call.print(f"failed to change mode of {name} from {before} to {after}")
        return
    if verbosity and new != old:
        await call.print(f"mode of {name} changed from {before} to {after}")
    elif verbosity == "v":
        await call.print(f"mode of {name} retained as {after}")
    if warns_of_umask and new & ~(meant := mode.apply(old, directory=directory)):
        outcome = f"are {stat.filemode(new)[1:]}, not {stat.filemode(meant)[1:]}"
        call.fail(f"{quoted_if_needed(entry.path)}: new permissions {outcome}")


def find_id(call: Call, kind: str, name: str) -> int | None:
    """Return the id of a "user" or "group" that is given by name or by number."""
    accounts = call.memory.accounts
    if kind == "user" and (user := accounts.user(name)):
        return user.uid
    if kind == "group" and (group := accounts.group(name)):
        return group.gid
    numeric = re.fullmatch(r"\+?[0-9]{1,10}", name) and int(name) <= _LARGEST_ID
    return int(name) if numeric else None


def _parse_owner(call: Call, spec: str) -> tuple[int | None, int | None]:
    user, separator, group = spec.partition(":")
    if not separator and find_id(call, "user", spec) is None:
        user, separator, group = spec.partition(".")
    uid, gid = find_id(call, "user", user), find_id(call, "group", group)
    if (user and uid is None) or (separator == "." and group and gid is None):
        raise Failure(f"invalid user: {curly(spec)}")
    if group and gid is None:
        raise Failure(f"invalid group: {curly(spec)}")
    if user and separator and not group:
        if not (account := call.memory.accounts.user(user)):
            raise Failure(f"invalid spec: {curly(spec)}")
        gid = account.gid
    if separator == ".":
        call.warn(f"warning: '.' should be ':': {curly(spec)}")
    return uid, gid


@program("chown", options=f"{_CHOWN} from=", files_only=True)
@program("chgrp", options=_CHOWN, files_only=True)
async def chown(call: Call) -> int:
    options = call.options
    paths = require_operands(call, 1 if "reference" in options else 2)
    uid = gid = None
    spec = paths[0]
    if reference := _reference(call):
        uid, gid = reference.uid if call.program == "chown" else None, reference.gid
    elif call.program == "chown":
        uid, gid = _parse_owner(call, paths.pop(0))
    elif (name := paths.pop(0)) and (gid := find_id(call, "group", name)) is None:
        raise Failure(f"invalid group: {curly(name)}")
    old_uid, old_gid = _parse_owner(call, options.get("from", ""))
    traversal = (options.last_of("H", "L", "P") or "P") if "R" in options else "P"
    follow = "h" not in options and ("R" not in options or traversal != "P")
    owner = _Owner(call, uid, gid, spec)
    async for entry in _entries(call, paths, traversal, Step.LEAVE):
        if entry.step is Step.MISSING:
            await owner.report_failure(entry.path, "")
            continue
        try:
            inode = call.files.stat(entry.path, follow=follow)
        except OSError as error:
            _complain(call, f"cannot dereference {quoted(entry.path)}: {error.strerror}")
            continue
        if old_uid in (None, inode.uid) and old_gid in (None, inode.gid):
            await owner.give(entry.path, inode, follow)
        else:
            await owner.report_retained(entry.path, inode)
    return call.status


class _Owner:
    def __init__(self, call: Call, uid: int | None, gid: int | None, spec: str) -> None:
        self._call, self._uid, self._gid = call, uid, gid
        self._verbosity = call.options.last_of("v", "c")
        self._of_group = call.program == "chgrp" or bool(re.fullmatch(":[0-9]+", spec))
        numeric = re.fullmatch("[0-9]+(:[0-9]+)?|:[0-9]+", spec) and "reference" not in call.options
        self._new = spec.removeprefix(":") if numeric else self._names(uid, gid)

    def _names(self, uid: int | None, gid: int | None) -> str:
        accounts = self._call.memory.accounts
        user = [] if self._of_group else ["" if uid is None else accounts.user_name(uid)]
        group = [] if gid is None or self._gid is None else [accounts.group_name(gid)]
        return ":".join(user + group)

    def _subject(self, path: str) -> str:
        return f"{'group' if self._of_group else 'ownership'} of {quoted(path)}"

    async def give(self, path: str, inode: Inode, follow: bool) -> None:
        call = self._call
        old = self._names(inode.uid, inode.gid) if self._verbosity else ""
        changes = self._uid not in (None, inode.uid) or self._gid not in (None, inode.gid)
        try:
            call.files.chown(path, self._uid, self._gid, follow=follow)
        except OSError as error:
            what = "group" if self._uid is None else "ownership"
            _complain(call, f"changing {what} of {quoted(path)}: {error.strerror}")
            await self.report_failure(path, f" from {old}")
            return
        if self._verbosity and changes:
            await call.print(f"changed {self._subject(path)} from {old} to {self._new}")
        else:
            await self.report_retained(path, inode)

    async def report_retained(self, path: str, inode: Inode) -> None:
        if self._verbosity == "v":
            named = self._uid is not None or self._gid is not None
            state = f" as {self._names(inode.uid, inode.gid)}" * named
            await self._call.print(f"{self._subject(path)} retained{state}")

    async def report_failure(self, path: str, origin: str) -> None:
        if self._verbosity == "v":
            await self._call.print(f"failed to change {self._subject(path)}{origin} to {self._new}")

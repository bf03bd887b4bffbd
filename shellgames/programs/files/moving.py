"""mv, ln and link."""

import errno
import os
import posixpath
import stat

from shellgames.memory.inode import Inode
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.quoting import quoted, quoted_if_needed
from shellgames.programs.call import Call
from shellgames.programs.files.common import confirm, directory_name, require_operands
from shellgames.programs.files.copying import clash
from shellgames.programs.files.paths import canonical
from shellgames.programs.files.targets import TARGET_OPTIONS, arrow, back_up, backup_style, pairs
from shellgames.programs.formats import identity
from shellgames.programs.registry import program


@program(
    "mv",
    options=f"{TARGET_OPTIONS} f|force i|interactive n|no-clobber strip-trailing-slashes "
    "u|update Z|context",
    files_only=True,
)
async def mv(call: Call) -> int:
    if backup_style(call) != "none" and call.options.last_of("f", "i", "n") == "n":
        raise UsageError("options --backup and --no-clobber are mutually exclusive")
    moved: set[str] = set()
    for source, target in pairs(call):
        await call.checkpoint()
        with call.reporting("cannot stat {}", source):
            await _move(call, source, call.files.lstat(source), target, moved)
    return call.status


async def _move(call: Call, source: str, inode: Inode, target: str, moved: set[str]) -> None:
    files, backs_up = call.files, backup_style(call) != "none"
    old = None
    try:
        old = files.lstat(target)
    except OSError as error:
        if error.errno != errno.ENOENT:
            return call.fail(f"cannot stat {quoted(target)}: {error.strerror}")
    if old:
        if call.options.last_of("f", "i", "n") == "n":
            return None
        if identity(old) in (identity(inode), identity(files.probe(source) or inode)):
            return call.fail(f"{quoted(source)} and {quoted(target)} are the same file")
        if not await _may_replace(call, inode, target, old):
            return None
        if not backs_up and (problem := clash(source, inode, target, old)):
            return call.fail(problem)
        if not backs_up and target in moved and not old.is_directory:
            return call.fail(
                f"will not overwrite just-created {quoted(target)} with {quoted(source)}"
            )
    try:
        backup = back_up(call, target) if old else None
        files.rename(source, target)
    except OSError as error:
        if error.errno == errno.EINVAL:
            return call.fail(
                f"cannot move {quoted(source)} to a subdirectory of itself, {quoted(target)}"
            )
        return call.fail(f"cannot move {quoted(source)} to {quoted(target)}: {error.strerror}")
    moved.add(target)
    if "v" in call.options:
        await call.print(f"renamed {arrow(source, target, backup)}")
    return None


async def _may_replace(call: Call, inode: Inode, target: str, old: Inode) -> bool:
    if "u" in call.options and not inode.is_directory and old.mtime >= inode.mtime:
        return False
    manner = call.options.last_of("f", "i", "n")
    protected = not old.permits(call.files.credentials, os.W_OK)
    if manner == "f" or not (manner == "i" or (protected and call.stdin.is_terminal)):
        return True
    question = f"overwrite {quoted(target)}"
    if protected:
        mode = f"{old.permissions:04o} ({stat.filemode(old.mode)[1:]})"
        question = f"replace {quoted(target)}, overriding mode {mode}"
    return await confirm(call, f"{call.name}: {question}? ")


@program(
    "ln",
    options=f"{TARGET_OPTIONS} d|F|directory f|force i|interactive L|logical n|no-dereference "
    "P|physical r|relative s|symbolic",
    files_only=True,
)
async def ln(call: Call) -> int:
    options = call.options
    if "r" in options and "s" not in options:
        raise Failure("cannot do --relative without --symbolic")
    if len(call.operands) == 1 and not options.last_of("t", "T"):
        call.operands.append(".")
    for source, target in pairs(call, follow="n" not in options):
        await call.checkpoint()
        with call.reporting("failed to access {}", source):
            await _make_link(call, source, target)
    return call.status


async def _make_link(call: Call, source: str, target: str) -> None:
    files, symbolic = call.files, "s" in call.options
    follow = call.options.last_of("L", "P") == "L"
    if not symbolic and files.stat(source, follow=follow).is_directory and "d" not in call.options:
        call.fail(f"{quoted_if_needed(source)}: hard link not allowed for directory")
        return
    if "r" in call.options and source:
        ends = [await canonical(call, path, "m") for path in (source, directory_name(target))]
        source = posixpath.relpath(*ends)
    try:
        backup = await _clear(call, source, target)
        if symbolic:
            files.symlink(source, target)
        else:
            files.link(files.real_path(source) if follow else source, target)
    except Failure as refusal:
        if refusal.message:
            call.fail(refusal.message)
    except OSError as error:
        names = quoted(target)
        if symbolic and (not source or error.errno == errno.ENAMETOOLONG):
            names += f" -> {quoted(source)}"
        elif not symbolic and error.errno not in (errno.EEXIST, errno.ENOSPC):
            names += f" => {quoted(source)}"
        kind = "symbolic" if symbolic else "hard"
        call.fail(f"failed to create {kind} link {names}: {error.strerror}")
    else:
        if "v" in call.options:
            note = f"{quoted(backup)} ~ " if backup else ""
            await call.print(f"{note}{quoted(target)} {'-' if symbolic else '='}> {quoted(source)}")


async def _clear(call: Call, source: str, target: str) -> str | None:
    """Make room for a link if the options allow it, and return the backup's name."""
    files, manner = call.files, call.options.last_of("f", "i")
    old = files.probe(target, follow=False)
    if old is None or not source or (manner is None and backup_style(call) == "none"):
        return None
    if old.is_directory:
        raise Failure(f"{quoted_if_needed(target)}: cannot overwrite directory")
    if files.probe(source) and not old.is_symlink:
        places = {files.path_at(files.locate(path, follow=False)) for path in (source, target)}
        if len(places) == 1:
            raise Failure(f"{quoted(source)} and {quoted(target)} are the same file")
    if manner == "i" and not await confirm(call, f"{call.name}: replace {quoted(target)}? "):
        raise Failure("")
    backup = back_up(call, target)
    if not backup:
        files.unlink(target)
    return backup


@program("link", options="", files_only=True)
async def link(call: Call) -> int:
    source, target = require_operands(call, 2, 2)
    with call.reporting("cannot create link {} to {}", target, source):
        call.files.link(source, target)
    return call.status

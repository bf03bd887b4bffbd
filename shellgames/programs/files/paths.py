"""Programs that work on names: basename, dirname, readlink, realpath and pathchk."""

import errno
import posixpath
import re

from shellgames.memory.inode import os_error
from shellgames.memory.lookup import NAME_BYTES, SYMLINK_HOPS
from shellgames.posix.errors import Failure
from shellgames.posix.quoting import curly, quoted, quoted_if_needed
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.files.common import base_name, directory_name, join, require_operands
from shellgames.programs.registry import program

_PORTABLE_PATH_BYTES, _PORTABLE_NAME_BYTES = 255, 14


async def canonical(call: Call, path: str, need: str, *, links: bool = True) -> str:
    """Resolve a path, of which all must exist ("e"), all but the last ("f"), or none ("m")."""
    if not path:
        raise os_error(errno.ENOENT, path)
    resolved, hops = "/" if path[0] == "/" else call.files.cwd, 0
    pending = path.split("/")[::-1]
    while pending:
        await call.checkpoint()
        name = pending.pop()
        if name in ("", ".", ".."):
            resolved = directory_name(resolved) if name == ".." else resolved
            continue
        parent, resolved = resolved, join(resolved, name)
        try:
            inode = call.files.stat(resolved, follow=not links)
            if inode.is_symlink:
                if (hops := hops + 1) > SYMLINK_HOPS:
                    raise os_error(errno.ELOOP, path)
                pending += inode.target.split("/")[::-1]
                resolved = "/" if inode.target.startswith("/") else parent
            elif pending and not inode.is_directory:
                raise os_error(errno.ENOTDIR, path)
        except OSError as error:
            excused = error.errno == errno.ENOENT and not (links and any(pending))
            if need == "e" or (need == "f" and not excused):
                raise
    return resolved


async def _emit(call: Call, text: str) -> None:
    await call.write(text + ("\0" if "z" in call.options else "\n"))


@program("basename", options="+a|multiple s|suffix= z|zero", files_only=True)
async def basename(call: Call) -> int:
    paths, suffix = require_operands(call), call.options.get("s", "")
    if not call.options.last_of("a", "s"):
        paths, suffix = paths[:1], "".join(require_operands(call, 1, 2)[1:])
    for name in map(base_name, paths):
        await _emit(call, name.removesuffix(suffix) or name)
    return 0


@program("dirname", options="z|zero", files_only=True)
async def dirname(call: Call) -> int:
    for path in require_operands(call):
        await _emit(call, directory_name(path))
    return 0


@program(
    "readlink",
    options="f|canonicalize e|canonicalize-existing m|canonicalize-missing n|no-newline "
    "q|quiet|s|silent v|verbose z|zero",
    files_only=True,
)
async def readlink(call: Call) -> int:
    paths, need = require_operands(call), call.options.last_of("f", "e", "m")
    if "n" in call.options and len(paths) > 1:
        call.warn("ignoring --no-newline with multiple arguments")
    for path in paths:
        try:
            text = await canonical(call, path, need) if need else call.files.read_link(path)
        except OSError as error:
            call.status = 1
            if call.options.last_of("q", "v") == "v":
                call.warn(f"{quoted_if_needed(path)}: {error.strerror}")
        else:
            await (call.write(text) if "n" in call.options and not paths[1:] else _emit(call, text))
    return call.status


@program(
    "realpath",
    options="e|canonicalize-existing m|canonicalize-missing L|logical P|physical q|quiet "
    "relative-to= relative-base= s|strip|no-symlinks z|zero",
    files_only=True,
)
async def realpath(call: Call) -> int:
    options, need = call.options, call.options.last_of("e", "m") or "f"
    manner = options.last_of("L", "P", "s")

    async def resolve(path: str) -> str:
        try:
            plain = await canonical(call, path, need, links=manner in (None, "P"))
            return await canonical(call, plain, need) if manner == "L" else plain
        except OSError as error:
            raise Failure(f"{quoted_if_needed(path)}: {error.strerror}") from None

    paths = require_operands(call)
    base = await resolve(options.get("relative-base", "/"))
    start = options.get("relative-to") or options.get("relative-base")
    start = start and await resolve(start)
    for path in paths:
        try:
            text = await resolve(path)
        except Failure as failure:
            call.status = 1
            if "q" not in options:
                call.warn(failure.message)
            continue
        if start and posixpath.commonpath([base, start, text]) == base:
            text = posixpath.relpath(text, start)
        await _emit(call, text)
    return call.status


@program("pathchk", options="+p P portability", files_only=True)
async def pathchk(call: Call) -> int:
    for path in require_operands(call):
        if problem := _path_problem(call, path):
            call.fail(problem)
        await call.checkpoint()
    return call.status


def _path_problem(call: Call, path: str) -> str | None:
    portable, strict = (call.options.last_of(key, "portability") for key in "pP")
    if strict and re.search("(^|/)-", path):
        return f"leading '-' in a component of file name {quoted(path)}"
    if not path and (portable or strict):
        return "empty file name"
    if not portable:
        try:
            call.files.lstat(path)
        except OSError as error:
            if error.errno != errno.ENOENT or not path:
                return f"{quoted_if_needed(path)}: {error.strerror}"
    elif odd := re.search(r"[^/\w.-]", path, re.ASCII):
        return f"nonportable character {curly(odd[0])} in file name {quoted(path)}"
    elif len(path) > _PORTABLE_PATH_BYTES:
        limit = _PORTABLE_PATH_BYTES
        return f"limit {limit} exceeded by length {len(path)} of file name {quoted(path)}"
    limit = _PORTABLE_NAME_BYTES if portable else NAME_BYTES
    for name in path.split("/"):
        if (length := len(encode(name))) > limit:
            return f"limit {limit} exceeded by length {length} of file name component {curly(name)}"
    return None

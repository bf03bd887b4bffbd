"""rm, rmdir and unlink."""

import errno
import os
import re

from shellgames.memory.tree import ROOT_NUMBER
from shellgames.posix.errors import UsageError
from shellgames.posix.options import Grammar
from shellgames.posix.quoting import quoted, quoted_if_needed
from shellgames.programs.call import Call
from shellgames.programs.files.common import confirm, require_operands
from shellgames.programs.files.walking import Entry, Step, walk
from shellgames.programs.formats import choose, device_of, identity, type_name
from shellgames.programs.registry import program

_RM = Grammar(
    "f|force i I interactive=? one-file-system no-preserve-root preserve-root=? r|R|recursive "
    "d|dir v|verbose"
)


def refuses_root(call: Call, path: str) -> bool:
    """Complain, as --preserve-root does, if `path` is the root directory."""
    inode, root = call.files.probe(path, follow=False), call.files.tree[ROOT_NUMBER]
    if inode is None or identity(inode) != (device_of(root), ROOT_NUMBER):
        return False
    alias = "" if path == "/" else " (same as '/')"
    call.fail(f"it is dangerous to operate recursively on {quoted(path)}{alias}")
    call.fail("use --no-preserve-root to override this failsafe")
    return True


class _Remover:
    def __init__(self, call: Call) -> None:
        self.call = call
        self.recursive = "r" in call.options
        self.ignores_missing = False
        self.asks = "sometimes"
        for key, value in call.options.given:
            if key == "interactive":
                self.asks = choose(value or "always", f"--{key}", "never|no|none once always|yes")
                self.ignores_missing &= self.asks == "never"
            elif key in ("f", "i", "I"):
                self.asks = {"f": "never", "i": "always", "I": "once"}[key]
                self.ignores_missing = key == "f"

    async def remove(self, root: str) -> None:
        kept_depth = 0  # directories above this depth still hold something
        async for entry in walk(self.call, root):
            if entry.step is Step.ENTER:
                entry.pruned = not await self._may_enter(entry)
                stays = entry.pruned
            elif entry.step is Step.MISSING:
                absent = entry.reason in map(os.strerror, (errno.ENOENT, errno.ENOTDIR))
                stays = not (absent and self.ignores_missing) and self._fail(entry, entry.reason)
            elif entry.step is Step.LEAVE and entry.depth < kept_depth:
                stays = True
            else:
                stays = await self._delete(entry)
            if stays:
                kept_depth = entry.depth

    async def _may_enter(self, entry: Entry) -> bool:
        call = self.call
        if not self.recursive and ("d" not in call.options or entry.inode.entries):
            code = errno.ENOTEMPTY if "d" in call.options else errno.EISDIR
            return not self._fail(entry, os.strerror(code))
        if entry.name in (".", ".."):
            call.fail(f"refusing to remove '.' or '..' directory: skipping {quoted(entry.path)}")
            return False
        guards_root = (
            call.options.last_of("preserve-root", "no-preserve-root") != "no-preserve-root"
        )
        if entry.depth == 0 and guards_root and refuses_root(call, entry.path):
            return False
        return not entry.inode.entries or await self._agrees(entry, "descend into")

    async def _delete(self, entry: Entry) -> bool:
        """Return True if it failed, so that the directories above need not be tried."""
        files, directory = self.call.files, entry.inode.is_directory
        if not await self._agrees(entry, "remove"):
            return False
        try:
            (files.remove_directory if directory else files.unlink)(entry.path)
        except OSError as error:
            return self._fail(entry, entry.reason or str(error.strerror))
        if "v" in self.call.options:
            await self.call.print(f"removed {'directory ' * directory}{quoted(entry.path)}")
        return False

    async def _agrees(self, entry: Entry, action: str) -> bool:
        call, inode = self.call, entry.inode
        if self.asks == "never" or (self.asks != "always" and not call.stdin.is_terminal):
            return True
        protected = not inode.is_symlink and not inode.permits(call.files.credentials, os.W_OK)
        if not protected and self.asks != "always":
            return True
        subject = f"{'write-protected ' * protected}{type_name(inode)} {quoted(entry.path)}"
        return await confirm(call, f"{call.name}: {action} {subject}? ")

    def _fail(self, entry: Entry, reason: str) -> bool:
        self.call.fail(f"cannot remove {quoted(entry.path)}: {reason}")
        return True


@program("rm", files_only=True)
async def rm(call: Call) -> int:
    try:
        call.options, call.operands = _RM.parse(call.arguments)
    except UsageError as error:
        for word in call.arguments:
            if word.startswith("-") and word != "-" and call.files.probe(word, follow=False):
                command = f"{call.name} ./{quoted_if_needed(word)}"
                advice = f"Try '{command}' to remove the file {quoted(word)}."
                raise UsageError(f"{error.message}\n{advice}") from None
        raise
    remover, count = _Remover(call), len(call.operands)
    if not remover.ignores_missing:
        require_operands(call)
    if remover.asks == "once" and (remover.recursive or count > 3):
        subject = f"{count} argument{'s' * (count > 1)}{' recursively' * remover.recursive}"
        if not await confirm(call, f"{call.name}: remove {subject}? "):
            return 0
    for path in call.operands:
        await remover.remove(re.sub("(?<=[^/]/)/+$", "", path))
    return call.status


@program("rmdir", options="ignore-fail-on-non-empty p|parents v|verbose", files_only=True)
async def rmdir(call: Call) -> int:
    for path in require_operands(call):
        subject = "failed to remove"
        while await _remove_directory(call, path, subject) and "p" in call.options:
            path = path.rstrip("/").rpartition("/")[0].rstrip("/")
            subject = "failed to remove directory"
            if not path:
                break
    return call.status


async def _remove_directory(call: Call, path: str, subject: str) -> bool:
    await call.checkpoint()
    if "v" in call.options:
        await call.print(f"{call.name}: removing directory, {quoted(path)}")
    try:
        call.files.remove_directory(path)
    except OSError as error:
        reason = error.strerror
        if error.errno == errno.ENOTDIR and path.endswith("/") and call.files.is_directory(path):
            reason = "Symbolic link not followed"
        if error.errno != errno.ENOTEMPTY or "ignore-fail-on-non-empty" not in call.options:
            call.fail(f"{subject} {quoted(path)}: {reason}")
        return False
    return True


@program("unlink", options="", files_only=True)
async def unlink(call: Call) -> int:
    (path,) = require_operands(call, 1, 1)
    with call.reporting("cannot unlink {}", path):
        call.files.unlink(path)
    return call.status

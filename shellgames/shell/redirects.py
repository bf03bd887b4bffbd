"""Pointing descriptors at files, other descriptors and here-documents, and back."""

import errno
import functools
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from shellgames.kernel.streams import Buffer, Stream
from shellgames.memory.files import APPEND_FLAGS, WRITE_FLAGS
from shellgames.memory.inode import os_error
from shellgames.memory.resource_limits import lowered_limit
from shellgames.posix.text import encode
from shellgames.shell.assignment import assign_reference, key_of
from shellgames.shell.errors import ShellError
from shellgames.shell.ledger import Ledger
from shellgames.shell.limits import DESCRIPTORS
from shellgames.shell.syntax.tree import Redirect

if TYPE_CHECKING:
    from shellgames.shell import Shell

FIRST_NAMED_DESCRIPTOR = 10  # for `{name}>file`
_FLAGS = {"<": os.O_RDONLY, "<>": os.O_RDWR | os.O_CREAT, ">>": APPEND_FLAGS, "&>>": APPEND_FLAGS}
_DUPLICATE = re.compile(r"([0-9]{1,9})(-?)")
_SOCKET = re.compile(r"/dev/(tcp|udp)/[^/]*/")


class _Refused(Exception):
    pass


class _Document(Buffer):
    def __init__(self, content: bytes, ledger: Ledger) -> None:
        ledger.charge(len(content))
        super().__init__(content)
        self._refund = functools.partial(ledger.charge, -len(content))

    def write_now(self, data: bytes) -> None:
        raise os_error(errno.EBADF)

    def _close(self) -> None:
        self._refund()


class Redirection:
    """The redirections of one command. Always `undo` or `keep` them."""

    def __init__(self, shell: "Shell") -> None:
        self._shell = shell
        self._process = shell.process
        self._replaced: dict[int, Stream | None] = {}

    async def apply(self, redirects: Sequence[Redirect], *, in_child: bool = False) -> bool:
        """Say whether all could be made. If not, the reason was printed.

        Bash makes a program's redirections `in_child`, so an error in expanding ends only that.
        """
        try:
            for redirect in redirects:
                await self._apply(redirect)
        except _Refused as refusal:
            self._shell.warn(str(refusal))
            return False
        except ShellError as error:
            if not in_child:
                raise
            self._shell.warn(error.message)
            return False
        return True

    @property
    def _most(self) -> int:
        allowed = lowered_limit(self._process.files.resource_limits, "n")
        return DESCRIPTORS if allowed is None else min(allowed, DESCRIPTORS)

    def undo(self) -> None:
        while self._replaced:
            self._process.attach(*self._replaced.popitem())

    def keep(self) -> None:
        while self._replaced:
            if stream := self._replaced.popitem()[1]:
                stream.release()

    def _point(self, number: int, stream: Stream | None) -> None:
        if number not in self._replaced:
            old = self._process.descriptors.get(number)
            self._replaced[number] = old and old.hold()
        self._process.attach(number, stream)

    async def _apply(self, redirect: Redirect) -> None:
        operator, descriptor = redirect.operator, redirect.descriptor
        if descriptor.isdigit() and int(descriptor) >= self._most:
            raise _Refused(f"{descriptor}: Bad file descriptor")
        if operator.startswith("<<"):
            text = await self._shell.expand.string(redirect.document or redirect.target)
            content = encode(text + "\n" * (operator == "<<<"))
            self._direct(redirect, _Document(content, self._shell.ledger))
            return
        target = await self._target(redirect)
        if operator in ("<&", ">&"):
            if self._duplicate(redirect, target):
                return
            if self._shell.dash:
                raise ShellError("Syntax error: Bad fd number", fatal=True)
            if operator == "<&" or descriptor not in ("", "1"):
                raise _Refused(f"{target}: ambiguous redirect")
        stream = await self._open(target, operator)
        self._direct(redirect, stream)
        if "&" in operator:
            self._point(2, stream.hold())

    def _direct(self, redirect: Redirect, stream: Stream | None) -> None:
        descriptor = redirect.descriptor or ("0" if redirect.operator[0] == "<" else "1")
        if descriptor.isdigit():
            self._point(int(descriptor), stream)
            return
        name = descriptor[1:-1]
        if stream is None:
            if not (match := _DUPLICATE.fullmatch(self._named(name) or "")):
                raise _Refused(f"{name}: ambiguous redirect")
            self._process.attach(int(match[1]), None)
            return
        if "r" in self._shell.variables.flags(name):
            stream.release()
            self._shell.warn(f"{name}: readonly variable")
            raise _Refused(f"{name}: cannot assign fd to variable")
        taken = self._process.descriptors
        free = (each for each in range(FIRST_NAMED_DESCRIPTOR, self._most) if each not in taken)
        if (number := next(free, None)) is None:
            stream.release()
            raise _Refused("redirection error: cannot duplicate fd: Too many open files")
        (self._point if "varredir_close" in self._shell.shopts else self._process.attach)(
            number, stream
        )
        assign_reference(self._shell, name, str(number))

    def _named(self, reference: str) -> str | None:
        name, bracket, subscript = reference.partition("[")
        variable = self._shell.variables.find(name)
        if not variable or not bracket:
            return variable.scalar() if variable else None
        return variable.element(key_of(self._shell, name, subscript[:-1]))

    async def _target(self, redirect: Redirect) -> str:
        word = redirect.target
        if word.literal is not None or self._shell.dash:
            return await self._shell.expand.string(word)
        if "posix" in self._shell.options and not self._shell.interactive:
            return await self._shell.expand.string(word)
        fields = await self._shell.expand.fields([word])
        if len(fields) != 1:
            raise _Refused(f"{word.source}: ambiguous redirect")
        return fields[0]

    def _duplicate(self, redirect: Redirect, target: str) -> bool:
        if target == "-":
            self._direct(redirect, None)
            return True
        if not (match := _DUPLICATE.fullmatch(target)):
            return False
        if match[1] == redirect.descriptor:
            return True
        stream = self._process.descriptors.get(int(match[1]))
        if stream is None:
            raise _Refused(f"{redirect.target.source}: Bad file descriptor")
        self._direct(redirect, stream.hold())
        if match[2]:
            self._point(int(match[1]), None)
        return True

    async def _open(self, path: str, operator: str) -> Stream:
        shell = self._shell
        flags = _FLAGS.get(operator, WRITE_FLAGS)
        if flags != os.O_RDONLY and shell.restricted:
            raise _Refused(f"{path}: restricted: cannot redirect output")
        guarded = flags == WRITE_FLAGS and operator != ">|" and "noclobber" in shell.options
        files = self._process.files
        inode = guarded and (files.probe(path) or files.probe(path, follow=False))
        if inode and (inode.is_file or inode.is_symlink):
            raise _Refused(
                f"cannot create {path}: File exists"
                if shell.dash
                else f"{path}: cannot overwrite existing file"
            )
        try:
            if _SOCKET.match(path) and not shell.dash:
                return await self._process.context.open_socket(self._process, path, shell.name)
            return await self._process.open(path, flags)
        except OSError as error:
            if not shell.dash:
                raise _Refused(f"{path}: {error.strerror}") from None
            verb, missing = (
                ("open", "No such file") if operator == "<" else ("create", "Directory nonexistent")
            )
            reason = (
                missing
                if isinstance(error, FileNotFoundError | NotADirectoryError)
                else error.strerror
            )
            raise _Refused(f"cannot {verb} {path}: {reason}") from None

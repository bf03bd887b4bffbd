"""What a visitor gives a program: files that its arguments name, variables and stdin."""

import asyncio
import os
import re
from collections.abc import Iterable, Sequence

from shellgames.backends.question import GAP
from shellgames.kernel.process import Process
from shellgames.kernel.streams import PipeEnd, Stream
from shellgames.memory.inode import LiveInode
from shellgames.memory.lookup import Lookup
from shellgames.memory.pages import Pages
from shellgames.posix.text import decode

FILES = 8
STOCK_FILE_BYTES = 1 << 14  # a model knows what the longer ones hold
FILE_BYTES = 4000
STDIN_BYTES = 1 << 16
NAMES = 60
WORDS = 64
VARIABLES = 16
SILENCE_S = 0.3  # `ssh host COMMAND` leaves stdin open, whether or not anything will come
SPECIAL_FILE = "(a device, pipe or socket)"
STDIN_NAMES = frozenset({"-", "/dev/stdin", "/dev/fd/0"})
# These come with every login, and some differ each time.
_ORDINARY = re.compile(
    r"_|(?:OLD)?PWD|SHLVL|SHELL|HOME|PATH|USER|LOGNAME|MAIL|TERM|LANG|MOTD_SHOWN|LS_COLORS|"
    r"COLUMNS|LINES|(?:SSH|XDG|SUDO|LC|DBUS)_\w+"
)


def paths_in(files: Lookup, arguments: Sequence[str]) -> list[str]:
    """Return the arguments that name something, also as in `--config=FILE` or `-cFILE`."""
    words = (
        word.partition("=")[2] or (word[2:] if word.startswith("-") else word)
        for word in arguments[:WORDS]
    )
    return [word for word in dict.fromkeys(words) if word not in STDIN_NAMES and files.probe(word)]


def describe_files(files: Lookup, paths: Iterable[str]) -> dict[str, str]:
    """Show each file only as far as this user could read it."""
    return {f"file {path}": _describe(files, path) for path in [*paths][:FILES]}


def files_under(files: Lookup, paths: Iterable[str]) -> list[str]:
    found = []
    for path in paths:
        if files.is_directory(path) and files.access(path, os.R_OK):
            found += [f"{path}/{name}" for name in sorted(files.list(path))[:FILES]]
        else:
            found.append(path)
    return found


def names_in(files: Lookup, path: str) -> list[str]:
    """List a directory, with a slash after each one in it."""
    names = sorted(files.list(path))[:NAMES]
    return [name + "/" * files.is_directory(f"{path}/{name}") for name in names]


def listing(files: Lookup, path: str) -> str:
    try:
        return "\n".join(names_in(files, path))
    except OSError as error:
        return f"({error.strerror})"


def _describe(files: Lookup, path: str) -> str:
    try:
        inode = files.stat(path)
        files.require(inode, os.R_OK, path)
    except OSError as error:
        return f"({error.strerror})"
    if inode.is_directory:
        return f"(a directory)\n{listing(files, path)}"
    if not inode.is_file:
        return SPECIAL_FILE
    if inode.listed and (inode.is_made_up or inode.size > STOCK_FILE_BYTES):
        return f"(as installed, {inode.size} bytes)"
    return excerpt(
        files.content(inode) if isinstance(inode, LiveInode) or inode.listed else inode.data
    )


def excerpt(content: bytes | Pages, size: int = FILE_BYTES) -> str:
    if b"\0" in content[:size]:
        return f"(binary, {len(content)} bytes)"
    if len(content) <= size:
        return decode(content[:size])
    return f"{decode(content[: size // 2])}{GAP}{decode(content[-size // 2 :])}"


def variables(process: Process) -> str:
    """Return the environment variables that the visitor has added."""
    names = sorted(name for name in process.environ if not _ORDINARY.fullmatch(name))
    return "\n".join(f"{name[:80]}={process.environ[name][:200]}" for name in names[:VARIABLES])


async def peek(stdin: Stream, *, patient: bool) -> bytes:
    """Return the start of stdin, and leave it there.

    A pipe is read to its end. Unless the program is sure to read, a channel that stays silent is
    taken for empty, and a terminal is never read.
    """
    content = bytearray()
    if stdin.is_terminal:
        return b""
    silence_s = None if patient or isinstance(stdin, PipeEnd) else SILENCE_S
    try:
        while len(content) < STDIN_BYTES:
            async with asyncio.timeout(silence_s):
                chunk = await stdin.read(STDIN_BYTES - len(content))
            if not chunk:
                break
            content += chunk
    except OSError:  # it is closed, or silent: `TimeoutError` is one of these
        pass
    finally:
        stdin.unread(bytes(content))
    return bytes(content)

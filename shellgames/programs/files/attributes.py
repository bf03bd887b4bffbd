"""chattr and lsattr."""

import errno
import os

from shellgames.memory.inode import Inode, LiveInode, os_error
from shellgames.posix.errors import UsageError
from shellgames.programs.call import Call
from shellgames.programs.files.common import join
from shellgames.programs.files.walking import Step, directory_order, walk
from shellgames.programs.registry import program

_COLUMNS = "suSDiadAcEjItTeCxFNPVm"
_SETTABLE = set("aAcCdDeijPsStTuFxm")
_BANNER = "{} 1.47.0 (5-Feb-2023)\n"
_LONG_NAMES = {
    "i": "Immutable",
    "a": "Append_Only",
    "d": "No_Dump",
    "A": "No_Atime",
    "e": "Extents",
}


def _shown(flags: str) -> str:
    return "".join(letter if letter in f"{flags}e" else "-" for letter in _COLUMNS)


def _flags_of(inode: Inode) -> str:
    if isinstance(inode, LiveInode) or not (inode.is_file or inode.is_directory):
        raise os_error(errno.EOPNOTSUPP)
    return inode.flags


@program("chattr", files_only=True)
async def chattr(call: Call) -> int:
    changes, switches, paths = _read_arguments(call.arguments)
    if not changes:
        call.write_error("Must use '-v', =, - or +\n")
        return 1
    if "V" in switches:
        call.write_error(_BANNER.format("chattr"))
    for path in paths:
        async for entry in walk(call, path):
            entry.pruned = "R" not in switches
            problem = f"{entry.reason} while trying to stat {entry.path}"
            if entry.step in (Step.ENTER, Step.FILE):
                problem = await _change(call, entry.path, entry.inode, changes, "V" in switches)
            if problem and entry.step is not Step.LEAVE:
                call.status = 1
                if "f" not in switches:
                    call.warn(problem)
    return call.status


def _read_arguments(words: list[str]) -> tuple[dict[str, set[str]], set[str], list[str]]:
    changes: dict[str, set[str]] = {}
    switches: set[str] = set()
    for index, word in enumerate(words):
        if word == "--" or not word.startswith(("+", "-", "=")):
            return changes, switches, words[index + (word == "--") :]
        letters = set(word[1:])
        if word[0] == "-":
            switches |= letters & set("RVf")
            letters -= switches
        if letters - _SETTABLE:
            break
        if letters or word[0] != "-":
            changes.setdefault(word[0], set()).update(letters)
    raise UsageError("")


async def _change(
    call: Call, path: str, inode: Inode, changes: dict[str, set[str]], verbose: bool
) -> str:
    action = "reading"
    try:
        flags = changes.get("=", set(_flags_of(inode)))
        flags = (flags | changes.get("+", set())) - changes.get("-", set()) - {"e"}
        action = "setting"
        if verbose:
            await call.print(f"Flags of {path} set as {_shown(''.join(flags))}")
        call.files.set_flags(path, "".join(sorted(flags)))
    except OSError as error:
        return f"{error.strerror} while {action} flags on {path}"
    return ""


@program(
    "lsattr",
    options="R V a d l",
    lacks="p v",
    files_only=True,
)
async def lsattr(call: Call) -> int:
    if "V" in call.options:
        call.write_error(_BANNER.format("lsattr"))
    for path in call.operands or ["."]:
        try:
            inode = call.files.lstat(path)
            if inode.is_directory and "d" not in call.options:
                await _list_directory(call, path)
            elif not await _list_file(call, path):
                call.status = 1
        except OSError as error:
            call.fail(f"{error.strerror} while trying to stat {path}")
    return call.status


async def _list_directory(call: Call, directory: str) -> None:
    for name, inode in ({".": None, "..": None} | directory_order(call.files, directory)).items():
        if "a" in call.options or not name.startswith("."):
            await _list_file(call, path := join(directory, name))
            if inode and inode.is_directory and "R" in call.options:
                await call.print("", f"{path}:")
                await _list_directory(call, path)
                await call.print("")


async def _list_file(call: Call, path: str) -> bool:
    await call.checkpoint()
    try:
        flags = _flags_of(call.files.lstat(path))
        call.files.open(path, os.O_RDONLY)
    except OSError as error:
        call.warn(f"{error.strerror} While reading flags on {path}")
        return False
    names = ", ".join(name for letter, name in _LONG_NAMES.items() if letter in f"{flags}e")
    await call.print(f"{path:28} {names}" if "l" in call.options else f"{_shown(flags)} {path}")
    return True

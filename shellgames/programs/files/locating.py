"""Where a name leads: which, whereis and namei."""

import contextlib
import itertools
import os
import re
import stat

from shellgames.memory.inode import Inode
from shellgames.memory.lookup import SYMLINK_HOPS
from shellgames.posix.errors import UsageError
from shellgames.programs.call import Call
from shellgames.programs.files.common import base_name, join
from shellgames.programs.registry import program

_BINARY_PLACES = "/usr/bin /usr/sbin /usr/lib/x86_64-linux-gnu /usr/lib /usr/lib64 /etc /usr/games "
_BINARY_PLACES += "/usr/local/bin /usr/local/sbin /usr/local/etc /usr/local/lib /usr/local/games "
_BINARY_PLACES += "/usr/include /usr/local /usr/libexec /usr/share"
_MANUALS = "/usr/share/man"


@program("which", "which.debianutils", files_only=True)
async def which(call: Call) -> int:
    flags = [*itertools.takewhile(lambda word: re.fullmatch("-.+", word), call.arguments)]
    for letter in "".join(flag[1:] for flag in flags if flag != "--"):
        if letter != "a":
            call.write_error(f"Illegal option -{letter}\n")
            await call.print("Usage: /usr/bin/which [-a] args")
            return 2
    names = call.arguments[len(flags) :]
    directories = call.environ.get("PATH", "").split(":")
    for name in names:
        found = False
        for path in [name] if "/" in name else (f"{each or '.'}/{name}" for each in directories):
            await call.checkpoint()
            if call.files.access(path, os.X_OK) and not call.files.is_directory(path):
                found = True
                await call.print(path)
                if not set(flags) - {"--"}:
                    break
        call.status |= not found
    return call.status if names else 1


@program("whereis", options="b m s", lacks="B M S f u l h V", files_only=True)
async def whereis(call: Call) -> int:
    if not call.operands:
        raise UsageError("not enough arguments")
    kinds = {key for key, _ in call.options.given} or {"b", "m"}
    places: dict[str, str] = {}  # each real directory, and the endings that count in it
    with contextlib.suppress(OSError):
        for path in (_BINARY_PLACES.split() + call.environ.get("PATH", "").split(":")) * (
            "b" in kinds
        ):
            if call.files.is_directory(path):
                places[call.files.real_path(path)] = ""
            await call.checkpoint()
        for section in call.files.list(_MANUALS) if "m" in kinds else ():
            places[join(_MANUALS, section)] = r"\.[^.]+(\.gz)?"
        places |= {"/usr/share/info": r"\.info(\.gz)?"} if "m" in kinds else {}
    for name in map(base_name, call.operands):
        found: list[str] = []
        for directory, ending in places.items():
            with contextlib.suppress(OSError):
                near = (each for each in call.files.list(directory) if each.startswith(name))
                found += (
                    join(directory, each)
                    for each in near
                    if re.fullmatch(ending, each[len(name) :])
                )
            await call.checkpoint()
        await call.print(" ".join([f"{name}:", *found]))
    return 0


@program(
    "namei",
    options="l|long m|modes o|owners n|nosymlinks v|vertical x|mountpoints",
    lacks="h V",
    files_only=True,
)
async def namei(call: Call) -> int:
    if not call.operands:
        raise UsageError("pathname argument is missing")
    for path in call.operands:
        await call.print(f"f: {path}")
        steps: list[tuple[int, str, Inode | str]] = []
        await _trace(call, path, ".", 0, steps)
        await call.print(*_describe(call, steps))
    return call.status


async def _trace(
    call: Call, path: str, at: str, level: int, steps: list[tuple[int, str, Inode | str]]
) -> bool:
    """Add each component with its inode, or with the reason why it has none."""
    for name in ["/"] * path.startswith("/") + [each for each in path.split("/") if each]:
        await call.checkpoint()
        parent, at = at, name if name == "/" else join(at, name)
        try:
            inode = call.files.lstat(at)
        except OSError as error:
            steps.append((level, name, str(error.strerror)))
            call.status = 1
            return False
        steps.append((level, name, inode))
        if inode.is_symlink and "n" not in call.options:
            if (
                sum(isinstance(each, Inode) and each.is_symlink for *_, each in steps)
                > SYMLINK_HOPS
            ):
                call.fail(f"{path}: exceeded limit of symlinks")
                return False
            if not await _trace(call, inode.target, parent, level + 1, steps):
                return False
    return True


def _describe(call: Call, steps: list[tuple[int, str, Inode | str]]) -> list[str]:
    modes, owners, vertical = (call.options.last_of(key, "l") for key in "mov")
    accounts = call.memory.accounts
    inodes = [inode for *_, inode in steps if isinstance(inode, Inode)]
    users = {uid: accounts.user_name(uid) for uid in {inode.uid for inode in inodes}}
    groups = {gid: accounts.group_name(gid) for gid in {inode.gid for inode in inodes}}
    widths = [max(map(len, names.values()), default=0) for names in (users, groups)]
    lines = []
    for level, name, inode in steps:
        indent = "  " * level
        if isinstance(inode, str):
            blanks = 1 + 9 * bool(modes) + (sum(widths) + 2) * bool(owners) + (not vertical)
            lines.append(f"{' ' * blanks}{indent} {name} - {inode}")
            continue
        front = stat.filemode(inode.mode)[: 10 if modes else 1]
        if owners:
            front += f" {users[inode.uid]:{widths[0]}} {groups[inode.gid]:{widths[1]}}"
        name += f" -> {inode.target}" if inode.is_symlink else ""
        lines.append(f"{front} {indent}{name}" if vertical else f"{indent} {front} {name}")
    return lines

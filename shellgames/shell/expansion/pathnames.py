"""Pathname expansion."""

import re
from typing import TYPE_CHECKING

from shellgames.posix import globbing
from shellgames.posix.errors import Killed
from shellgames.posix.text import encode
from shellgames.shell.limits import FIELDS

if TYPE_CHECKING:
    from shellgames.shell import Shell

_STARS = re.compile(r"(?<![^/])\*\*(?:/\*\*)+(?![^/])")
_LEADING_GROUP = re.compile(r"([@?*+])\(([^()]*)\)")
_LISTED_PATTERN = re.compile(r"(?:\[:[a-z]{1,8}:\]|\\.|[^:])+")


async def expand_pathname(shell: "Shell", pattern: str) -> list[str]:
    """Return the paths that match, in order."""
    files = shell.process.files
    components = (_STARS.sub("**", pattern) if "globstar" in shell.shopts else pattern).split("/")
    paths = [""]
    for index, component in enumerate(components, start=1):
        slash = "/" if index < len(components) else ""
        found: list[str] = []
        for directory in paths:
            if component == "**" and "globstar" in shell.shopts:
                if not files.is_directory(directory or "."):
                    continue
                wild_before = globbing.has_magic("/".join(components[: index - 1]))
                top = directory.rstrip("/") if wild_before and not slash else directory
                found += [top] if directory or slash else []
                links = components[index:] == [""]
                await _descend(shell, directory, found, bool(slash), links)
            elif globbing.has_magic(component):
                names = await _matching(shell, directory, component)
                found += (directory + name + slash for name in names)
            else:
                path = directory + globbing.unescape(component) + slash
                if slash or files.probe(path, follow=False):
                    found.append(path)
            if len(found) > FIELDS:
                raise Killed
            await shell.checkpoint()
        paths = found
    if ignored := shell.variables.get("GLOBIGNORE"):
        paths = [path for path in paths if not await _is_ignored(shell, path, ignored)]
    return sorted(paths, key=encode)


async def _is_ignored(shell: "Shell", path: str, patterns: str) -> bool:
    for pattern in _LISTED_PATTERN.finditer(patterns):
        await shell.checkpoint()
        folds, extended = "nocaseglob" in shell.shopts, "extglob" in shell.shopts
        if globbing.matches(pattern[0], path, pathname=True, extended=extended, ignore_case=folds):
            return True
    return False


def _dotted_choices(pattern: str) -> str:
    """Keep those choices of a leading group that start with a dot, as they find hidden files."""
    group = _LEADING_GROUP.match(pattern)
    choices = [each for each in group[2].split("|") if each.startswith(".")] if group else []
    return f"{group[1]}({'|'.join(choices)}){pattern[group.end() :]}" if group and choices else ""


async def _matching(shell: "Shell", directory: str, pattern: str) -> list[str]:
    try:
        names = shell.process.files.list(directory or ".")
    except OSError:
        return []
    shopts = shell.shopts
    if pattern.startswith((".", "\\.")):
        names += [".", ".."] if "globskipdots" not in shopts else []
    elif "dotglob" not in shopts:
        dotted = "extglob" in shopts and _dotted_choices(pattern)
        names = [
            name
            for name in names
            if name[0] != "." or (dotted and globbing.matches(dotted, name, extended=True))
        ]
    if pattern == "*":
        return names
    ignore_case, extended = "nocaseglob" in shopts, "extglob" in shopts
    matching, pattern = [], shell.characters(pattern)
    for name in names:
        if globbing.matches(
            pattern, shell.characters(name), ignore_case=ignore_case, extended=extended
        ):
            matching.append(name)
        await shell.checkpoint()
    return matching


async def _descend(
    shell: "Shell", top: str, found: list[str], only_directories: bool, links: bool
) -> None:
    pending = [top]
    while pending:
        directory = pending.pop()
        for name in await _matching(shell, directory, "*"):
            path = directory + name
            inode = shell.process.files.probe(path, follow=False)
            if inode and inode.is_directory:
                pending.append(f"{path}/")
            if not only_directories:
                found.append(path)
            elif inode and (
                inode.is_directory or (links and shell.process.files.is_directory(path))
            ):
                found.append(f"{path}/")
            await shell.checkpoint()

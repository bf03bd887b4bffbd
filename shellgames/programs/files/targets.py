"""Where cp, mv, ln and install put things, and the backups that they make on the way."""

import errno
import re

from shellgames.memory.inode import os_error
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.quoting import quoted
from shellgames.programs.call import Call
from shellgames.programs.files.common import base_name, directory_name, join
from shellgames.programs.formats import choose

TARGET_OPTIONS = "b|backup=? S|suffix= t|target-directory= T|no-target-directory v|verbose"


def pairs(call: Call, *, follow: bool = True) -> list[tuple[str, str]]:
    """Return each source with the path that it is to get."""
    sources, directory = list(call.operands), call.options.get("t")
    if directory is not None and call.program == "ln":
        _require_directory(call, directory, "target directory")
    if not sources:
        raise UsageError("missing file operand")
    if directory is not None:
        if "T" in call.options:
            raise Failure("cannot combine --target-directory (-t) and --no-target-directory (-T)")
        _require_directory(call, directory, "target directory")
    elif len(sources) == 1:
        raise UsageError(f"missing destination file operand after {quoted(sources[0])}")
    elif "T" in call.options and len(sources) > 2:
        raise UsageError(f"extra operand {quoted(sources[2])}")
    else:
        directory = sources.pop()
        inode = call.files.probe(directory, follow=follow)
        if len(sources) > 1:
            _require_directory(call, directory, "target")
        elif "T" in call.options or not (inode and inode.is_directory):
            if "parents" in call.options:
                raise UsageError("with --parents, the destination must be a directory")
            return [(sources[0], directory)]
    if "strip-trailing-slashes" in call.options:
        sources = [source.rstrip("/") or source for source in sources]
    return [(source, join(directory, _name_inside(call, source))) for source in sources]


def _name_inside(call: Call, source: str) -> str:
    if "parents" in call.options:
        return source.strip("/")
    name = base_name(source)
    return {"..": ".", "/": ""}.get(name, name)


def _require_directory(call: Call, path: str, role: str) -> None:
    try:
        if not call.files.stat(path).is_directory:
            raise os_error(errno.ENOTDIR)
    except OSError as error:
        if call.program == "ln" and role != "target":
            if call.files.probe(path):
                raise Failure(f"target {quoted(path)} is not a directory") from None
            role = "failed to access"
        raise Failure(f"{role} {quoted(path)}: {error.strerror}") from None


def backup_style(call: Call) -> str:
    if "b" not in call.options and "S" not in call.options:
        return "none"
    word = call.options.get("b") or call.environ.get("VERSION_CONTROL") or "existing"
    return choose(word, "backup type", "none|off simple|never existing|nil numbered|t")


def back_up(call: Call, path: str) -> str | None:
    """Move a file that is about to be replaced aside, if that was asked for."""
    style = backup_style(call)
    if style == "none":
        return None
    pattern = re.compile(re.escape(base_name(path)) + r"\.~([1-9][0-9]*)~")
    matches = map(pattern.fullmatch, call.files.list(directory_name(path)))
    last = max((int(match[1]) for match in matches if match), default=0)
    if style == "numbered" or (style == "existing" and last):
        backup = f"{path}.~{last + 1}~"
    else:
        backup = path + (call.options.get("S") or call.environ.get("SIMPLE_BACKUP_SUFFIX") or "~")
    call.files.rename(path, backup)
    return backup


def arrow(source: str, target: str, backup: str | None) -> str:
    """Return the line that -v prints."""
    note = f" (backup: {quoted(backup)})" if backup else ""
    return f"{quoted(source)} -> {quoted(target)}{note}"

"""What the file programs share: names, operands, patterns and questions."""

import itertools
import re
from collections.abc import Iterable, Iterator

from shellgames.posix.errors import UsageError
from shellgames.posix.globbing import matches
from shellgames.posix.quoting import curly
from shellgames.programs.call import Call


def join(directory: str, name: str) -> str:
    return directory + name if directory.endswith("/") else f"{directory}/{name}"


def base_name(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2] or path[:1]


def directory_name(path: str) -> str:
    head = path.rstrip("/").rpartition("/")[0].rstrip("/")
    return head or ("/" if path.startswith("/") else ".")


def require_operands(call: Call, least: int = 1, most: int | None = None) -> list[str]:
    operands = call.operands
    if len(operands) < least:
        raise UsageError("missing operand" + (f" after {curly(operands[-1])}" if operands else ""))
    if most is not None and len(operands) > most:
        raise UsageError(f"extra operand {curly(operands[most])}")
    return operands


async def confirm(call: Call, question: str) -> bool:
    call.write_error(question)
    return (await call.stdin.readline())[:1] in (b"y", b"Y")


async def matches_any(call: Call, patterns: Iterable[str], *names: str) -> bool:
    """Try shell patterns one by one, since a visitor can give any number of slow ones."""
    for pattern, name in itertools.product(patterns, names):
        if matches(pattern, name):
            return True
        await call.checkpoint()
    return False


def parents_of(path: str) -> Iterator[str]:
    """Yield `a` and `a/b` for `a/b/c`."""
    return (path[: match.end()] for match in re.finditer(r"[^/](?=/+[^/])", path))


async def ensure_directory(call: Call, path: str) -> None:
    """Make a directory with its parents, a step at a time, as a path can be thousands deep."""
    if not call.files.is_directory(path):
        for prefix in itertools.chain(parents_of(path), [path]):
            if not call.files.is_directory(prefix):
                call.files.make_directory(prefix)
            await call.checkpoint()

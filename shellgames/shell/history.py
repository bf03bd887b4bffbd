"""The list of typed commands, and its file."""

import contextlib
import re
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from shellgames.posix import globbing
from shellgames.posix.text import decode, encode
from shellgames.shell.limits import HISTORY_LINE_CHARACTERS, HISTORY_LINES, SNAPSHOT_CHARACTERS
from shellgames.shell.predicates import parse_integer

if TYPE_CHECKING:
    from shellgames.shell import Shell

_STAMP = re.compile(r"#[0-9]{1,11}")


@dataclass
class History:
    lines: tuple[str, ...] = ()
    next_number: int = 1
    unsaved: int = 0  # how many of the last lines the file lacks
    times: tuple[int, ...] = ()  # when the last lines were entered
    file_lines: int = 0  # how many of the file's lines were read or written, for `history -n`
    search: str = ""  # of the last `!?text?`
    substitution: tuple[str, str] = ("", "")  # of the last `:s`

    def timed(self) -> list[tuple[int, str]]:
        times = (int(time.time()),) * len(self.lines) + self.times
        return [*zip(times[len(times) - len(self.lines) :], self.lines, strict=True)]

    @property
    def first_number(self) -> int:
        return self.next_number - len(self.lines)

    def extend(self, lines: list[str], limit: int, *, saved: bool = False) -> None:
        added = [line[:HISTORY_LINE_CHARACTERS] for line in lines]
        self.lines = (*self.lines, *added)[-limit:] if limit else ()
        self.times = (*self.times, *[int(time.time())] * len(lines))[-HISTORY_LINES:]
        self.next_number += len(lines)
        self.unsaved += 0 if saved else len(lines)

    def shorten(self, limit: int) -> None:
        """Bash then numbers the rest from the count of those that it dropped."""
        if (dropped := len(self.lines) - limit) > 0:
            self.lines, self.next_number = self.lines[dropped:], len(self.lines)

    def delete(self, start: int, end: int) -> None:
        """Delete by position, as in a slice."""
        times = tuple(moment for moment, _ in self.timed())
        self.times = times[:start] + times[end:]
        self.lines = self.lines[:start] + self.lines[end:]
        self.next_number -= end - start
        self.unsaved = max(0, self.unsaved - (end - start))


def size_limit(shell: "Shell", variable: str = "HISTSIZE") -> int:
    size = parse_integer(shell.variables.get(variable) or "")
    return HISTORY_LINES if size is None or size < 0 else min(size, HISTORY_LINES)


def remember(shell: "Shell", line: str) -> None:
    """Add a typed command, unless HISTCONTROL or HISTIGNORE rules it out."""
    control = shell.variables.get("HISTCONTROL") or ""
    control = control.replace("ignoreboth", "ignorespace:ignoredups")
    ignored = (shell.variables.get("HISTIGNORE") or "")[: globbing.PATTERN_CHARACTERS].split(":")
    control += ":ignoredups" * ("&" in ignored)
    if (
        "history" in shell.options
        and line.strip()
        and not ("ignorespace" in control and line.startswith(" "))
        and not ("ignoredups" in control and shell.history.lines[-1:] == (line,))
        and not any(globbing.matches(pattern, line) for pattern in ignored[:64] if pattern)
    ):
        if "erasedups" in control and line in shell.history.lines:
            index = shell.history.lines.index(line)
            shell.history.delete(index, index + 1)
        shell.history.extend([line], size_limit(shell))


def read_file(shell: "Shell", path: str, *, only_new: bool = False) -> None:
    content = shell.process.files.read(path)[-SNAPSHOT_CHARACTERS:]
    lines, times, moment = [], [], int(time.time())
    limit, history = size_limit(shell), shell.history
    for line in [*filter(None, decode(content.replace(b"\0", b"")).split("\n"))][-2 * limit :]:
        if _STAMP.fullmatch(line):
            moment = int(line[1:])
        else:
            lines.append(line)
            times.append(moment)
    known, history.file_lines = history.file_lines * only_new, len(lines)
    earlier, lines, times = history.times, lines[known:], times[known:]
    history.extend(lines[-limit:] if limit else [], limit, saved=True)
    history.times = (*earlier, *times)[-HISTORY_LINES:]


def truncate_file(shell: "Shell") -> None:
    """Keep only as many lines of the file as HISTFILESIZE allows."""
    limit = parse_integer(shell.variables.get("HISTFILESIZE") or "")
    path, files = shell.variables.get("HISTFILE") or "", shell.process.files
    with contextlib.suppress(OSError):
        if limit is not None and limit >= 0 and files.stat(path).is_file:
            content = files.read(path)
            if content.count(b"\n") > limit:
                files.write(path, b"\n".join(content.rsplit(b"\n", limit + 1)[1:]))


def write_file(shell: "Shell", path: str, *, append: bool) -> None:
    history = shell.history
    lines = history.timed()[max(0, len(history.lines) - history.unsaved) if append else 0 :]
    stamped = shell.variables.get("HISTTIMEFORMAT") is not None
    if lines or not append:
        content = encode("".join(f"#{moment}\n" * stamped + f"{line}\n" for moment, line in lines))
        shell.process.files.write(path, content, append=append, mode=0o600)
    history.unsaved, history.file_lines = 0, history.file_lines * append + len(lines)


def load(shell: "Shell") -> None:
    with contextlib.suppress(OSError):
        read_file(shell, shell.variables.get("HISTFILE") or "")


def save(shell: "Shell") -> None:
    """This is not the visitor's doing, and must not be logged as that of their next line."""
    files = shell.process.files
    author, files.author = files.author, None
    past = shell.history
    appends = "histappend" in shell.shopts or past.unsaved <= len(past.lines)
    if past.unsaved and "history" in shell.options:
        with contextlib.suppress(OSError):
            write_file(shell, shell.variables.get("HISTFILE") or "", append=appends)
    truncate_file(shell)
    files.author = author

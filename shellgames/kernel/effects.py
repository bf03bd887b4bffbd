"""Telling the operator what was really run and read, however the line was written."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias

from shellgames.events import CommandEffects

if TYPE_CHECKING:
    from shellgames.kernel.process import Process

Outcome: TypeAlias = Literal["running", "failed", "succeeded"]

WORDS, CHARACTERS = 64, 1024  # what is kept of one command
# Settings that change nothing but what the shell records, or what programs load.
TELLING_VARIABLES = frozenset({"HISTFILE", "HISTSIZE", "HISTFILESIZE", "LD_PRELOAD"})
_TELLING_BUILTINS = frozenset({"history", "unset", "export", "declare", "set", "compgen"})
_TELLING_WORD = re.compile(r"history|HIST[A-Z]+(?:=.*)?|LD_PRELOAD=.*|compgen")
_SOFTWARE = ("/usr/", "/dev/")


def note_run(
    process: "Process", name: str, arguments: Sequence[str], outcome: Outcome = "succeeded"
) -> None:
    line = [" ".join([name, *(word[:CHARACTERS] for word in arguments[:WORDS])])[:CHARACTERS]]
    process.emit(
        CommandEffects(line, line * (outcome == "failed"), [], line * (outcome == "running"))
    )


def note_builtin(process: "Process", argv: Sequence[str]) -> None:
    if argv[0] in _TELLING_BUILTINS and any(map(_TELLING_WORD.fullmatch, argv[:WORDS])):
        note_run(process, argv[0], argv[1:])


def note_read(process: "Process", real_path: str) -> None:
    if not real_path.startswith(_SOFTWARE) or real_path == "/usr/lib/os-release":
        process.emit(CommandEffects([], [], [real_path[:CHARACTERS]]))


@contextlib.contextmanager
def unnoted_if_stock(process: "Process", script: str) -> Iterator[None]:
    """What a stock startup file runs, such as /etc/profile's `id`, is not the visitor's."""
    emit, inode = process.emit, process.files.probe(script)
    if inode and inode.listed and inode.listed.origin == script:
        process.emit = lambda event: None if isinstance(event, CommandEffects) else emit(event)
    try:
        yield
    finally:
        process.emit = emit

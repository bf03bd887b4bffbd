"""The `#!` line of a script, read as Linux reads it."""

import posixpath

from shellgames.posix.text import decode

SHEBANG_BYTES = 256


def interpreter_of(head: bytes) -> list[str]:
    """Return the interpreter and its one argument, or nothing if this is no script's start."""
    if not head.startswith(b"#!"):
        return []
    line = decode(head[2:SHEBANG_BYTES].partition(b"\n")[0]).replace("\t", " ").strip(" ")
    interpreter, _, argument = line.partition(" ")
    return [interpreter or "/bin/bash", *filter(None, [argument.strip(" ")])]


def is_shell_script(head: bytes) -> bool:
    return any(posixpath.basename(each) in ("sh", "bash") for each in interpreter_of(head)[:1])

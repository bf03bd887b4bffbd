"""Where BusyBox's ash differs from dash, whose dialect it otherwise shares."""

import re

from shellgames.images.control import upstream_version
from shellgames.kernel.process import Process

BUSYBOX_BYTES = 4 << 20
BUILTINS = ("source", "let", "history")  # beyond dash's
NAMED_IN_ERRORS = ("cd", ".", "source", "exec", "exit", "export", "return", "set", "shift", "unset")
_RELEASE = re.compile(rb"BusyBox v[\d.]{3,12} \([ -(*-~]{0,80}\)")
# From dash's messages to ash's.
_REWORDINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"^Syntax error: (.*) unexpected", r"syntax error: unexpected \1"),
        (r"^Syntax error: Unterminated", "syntax error: unterminated"),
        (r"^Syntax error: ", "syntax error: "),
        (r"^Bad substitution", "syntax error: bad substitution"),
        (r"^cannot (create|open) ", r"can't \1 "),
        (r": Directory nonexistent$", ": nonexistent directory"),
        (r": No such file$", ": no such file"),
        (r"^.*: division by 0 \(error token is .*", "divide by zero"),
        (r"^.*\(error token is .*", "arithmetic syntax error"),
    )
]


def reworded(message: str) -> str:
    for pattern, replacement in _REWORDINGS:
        message = pattern.sub(replacement, message)
    return message


def release_of(process: Process) -> str:
    """Return how BusyBox names itself, such as `BusyBox v1.36.1 (2023-07-27 17:12:24 UTC)`."""
    inode = process.files.probe("/bin/busybox") or process.files.probe("/usr/bin/busybox")
    if inode and inode.listed and inode.listed.digest:
        found = _RELEASE.search(process.memory.tree.read(inode, 0, BUSYBOX_BYTES))
        if found:
            return found[0].decode()
    package = process.memory.machine.image.packages.get("busybox")
    version = package.version if package else "1:1.35.0-4"
    return f"BusyBox v{upstream_version(version)} (Debian {version})"


def greeting(process: Process) -> str:
    advice = "Enter 'help' for a list of built-in commands."
    return f"\n\n{release_of(process)} built-in shell (ash)\n{advice}\n\n"

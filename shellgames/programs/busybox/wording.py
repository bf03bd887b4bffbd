"""From what GNU's programs print to what BusyBox's applets print."""

import re
from collections.abc import Callable

from shellgames.kernel.streams import Stream

MESSAGE_BYTES = 4096  # a longer write to stderr is data
_NO_FILE = rb"(No such file or directory|Permission denied)"
_MESSAGES = [  # in order
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        ("‘|’".encode(), b"'"),
        (rb"^(\w+: )?Try '.*--help.*\n|^\d+ bytes? .*copied.*\n", b""),
        (rb"^(ls|chmod|chown|chgrp|head): cannot (?:access|open) '(.*)'[a-z ]*:", rb"\1: \2:"),
        (rb"^cat: (.*): " + _NO_FILE, rb"cat: can't open '\1': \2"),
        (rb"^cat: .*: Is a directory", b"cat: read error: Is a directory"),
        (rb"^mv: cannot (?:stat|move) ('[^']*')(?: to '.*')?:", rb"mv: can't rename \1:"),
        (rb"^cp: cannot create regular file", b"cp: can't create"),
        (rb"^cp: -r not specified; ", b"cp: "),
        (rb"^rm: cannot remove ('.*'): Is a directory", rb"rm: \1 is a directory"),
        (rb"^rm: refusing to remove .*", b"rm: can't remove '.' or '..'"),
        (rb"^(mkdir: cannot create directory '[^/']*)(': Not a directory)", rb"\1/\2"),
        (rb"^(du|touch|mkfifo): cannot (?:access|touch|create fifo) '(.*)':", rb"\1: \2:"),
        (rb"^(sort|sed|rev): (?:cannot read:|can't read|cannot open) ", rb"\1: "),
        (rb"^sed: -e .*: unterminated (`[sy]' command|address regex)", b"sed: unmatched '/'"),
        (rb"^sed: -e .*: unknown command: `(.)'", rb"sed: unsupported command \1"),
        (rb"^sed: -e .*: unknown option to `s'", b"sed: bad option in substitution expression"),
        (rb"^(find|strings): '(.*)': No such file.*", rb"\1: \2: No such file or directory"),
        (rb"^find: missing argument to `(.*)'", rb"find: \1 requires an argument"),
        (rb"^tac: failed to open '(.*)' for reading:", rb"tac: \1:"),
        (rb"^(tac: .*): read error:", rb"\1:"),
        (rb"^tail: cannot open ('.*') for reading:", rb"tail: can't open \1:"),
        (rb"^(\w+sum|uniq): (.*): " + _NO_FILE, rb"\1: can't open '\2': \3"),
        (rb"^stat: cannot statx", b"stat: can't stat"),
        (rb"^diff: (.*): (No such file)", rb"diff: can't stat '\1': \2"),
        (rb"^df: (.*): No such file.*", rb"df: \1: can't find mount point"),
        (rb"^(cmp: EOF on .*) (which is empty|after byte .*)", rb"\1"),
        (rb"^cut: you must specify a list", b"cut: expected a list"),
        (rb"^rmdir: failed to remove ", b"rmdir: "),
        (rb"^ln: failed to (?:create \w+ link|access) '([^']*)'.*:", rb"ln: \1:"),
        (rb"^tar: (.*): Cannot open:", rb"tar: can't open '\1':"),
        (
            rb"^tar: (.*): Cannot stat:(.*)",
            rb"tar: \1:\2\ntar: error exit delayed from previous errors",
        ),
        (rb"^tar: (Error is not recoverable|Exiting with failure|Skipping to next).*\n", b""),
        (rb"^tar: (This does not look|Child returned|Unexpected EOF).*", b"tar: short read"),
        (rb"^hexdump: all input file arguments failed\n", b""),
        (rb'^awk: cannot open "?(.*?)"? \((.*)\)$', rb"awk: \1: \2"),
        (
            rb"^awk: line \d+: function .* never defined",
            b"awk: cmd. line:1: Call to undefined function",
        ),
        (rb"^awk: cmd\. line:\d+: +\^ .*", b"awk: cmd. line:1: Unexpected token"),
        (rb"^awk: cmd\. line:\d+: (?!Unexpected token|Call to undefined).*\n", b""),
        (rb"^chmod: invalid mode:", b"chmod: invalid mode"),
        (rb"^(chown|chgrp): invalid (user|group): '(.*)'", rb"\1: unknown \2 \3"),
        (rb"^id: '(.*)': no such user", rb"id: unknown user \1"),
        (rb": (invalid time interval|[Ii]nvalid number( of \w+)?:) ", b": invalid number "),
        (rb"^kill: failed to parse argument:", b"kill: invalid number"),
        (rb"^kill: \((.*)\):", rb"kill: can't kill pid \1:"),
        (rb"^(.*): no process found", rb"killall: \1: no process killed"),
        (rb"^printf: ('.*'): expected a numeric value", rb"printf: invalid number \1"),
        (rb"^expr: syntax error.*", b"expr: syntax error"),
        (rb"^expr: non-integer", b"expr: non-numeric"),
        (rb"^(test|\[): invalid integer '(.*)'", rb"\1: \2: bad number"),
        (rb"^\[: missing '\]'", b"[: missing ]"),
        (rb"^(env|timeout|nohup): (?:failed to run command )?('.*'): ", rb"\1: can't execute \2: "),
        (rb"^unzip:  cannot find or open ([^,]*),.*", rb"unzip: can't open \1[.zip]"),
        (rb"^gzip: (.*): unknown suffix --", rb"gunzip: \1: unknown suffix -"),
        (
            rb"^gzip: .*: not in gzip format|^bunzip2: .* is not a bzip2 file\.",
            b"@: invalid magic",
        ),
        (rb"^@(?=: invalid magic)", b"{applet}"),
        (rb"^zcat: invalid magic", b"zcat: no gzip/bzip2/xz magic"),
        (
            rb"^mv: cannot overwrite non-directory .* directory (.*)",
            rb"mv: can't rename \1: Not a directory",
        ),
        (
            rb"^cp: cannot copy a directory, .* itself,",
            b"cp: recursion detected, omitting directory",
        ),
        (rb"^rm: remove [a-z ]+ '", b"rm: remove '"),
        (rb"^touch: invalid date format", b"touch: invalid date"),
        (rb"^chown: unknown (user|group) (.*:)", rb"chown: unknown user/group \2"),
        (rb"^find: Unknown argument to (-\w+): (.*)", rb"find: invalid argument '\2' to '\1'"),
        (rb"^(tar: .*)Not found in archive", rb"\1not found in archive"),
        (rb"^tar: Removing leading `", b"tar: removing leading '"),
        (rb"^(sed: can't find label .* )`", rb"\1'"),
        (rb"^gzip: (.*) already exists;", rb"gzip: can't open '\1': File exists"),
        (rb"\tnot overwritten$", b""),
        (rb"^shred: (.*): failed to open for writing:", rb"shred: can't open '\1':"),
        (rb"^unlink: cannot unlink", b"unlink: can't remove file"),
        (rb"^link: cannot create link", b"link: can't create hardlink"),
        (rb"^(test|\[): missing argument after '(.*)'", rb"\1: \2: unknown operand"),
        (rb"^printf: ('.*'): value not completely converted", rb"printf: invalid number \1"),
        (rb"^\S+: error fetching interface", rb"ifconfig: \g<0>"),
        (rb"^Runtime error .*: [Dd]ivide by zero", b"bc: divide by zero"),
        (rb": failed to open ", b": can't open "),
        (rb": cannot ", b": can't "),
    )
]
# What is followed by the applet's usage. An option that it lacks is named first.
_MISUSE = re.compile(
    rb"(?:(\w+: (?:invalid|unrecognized) option.*\n)|find: unknown predicate `(.*)'\n"
    rb"|\w+: (?:missing .*operand|unrecognized operand|invalid floating point argument).*\n)"
)
_LONG_ROW = re.compile(rb"^(\S{10}) +(\d+) (\S+) +(\S+) +(?:(\d+), +)?(\S+) (?=[A-Z]|\d{4}-)", re.M)


def _ls(data: bytes) -> bytes:
    def row(found: re.Match[bytes]) -> bytes:
        size = b"%4b, %3b" % found.group(5, 6) if found[5] else found[6]
        return b"%b %4b %-8.8b %-8.8b %9b " % (*found.group(1, 2, 3, 4), size)

    return _LONG_ROW.sub(row, data)


def _wc(data: bytes) -> bytes:
    """A lone count has no padding, which GNU's lacks in the same case."""
    counts = re.match(rb"(?: *\d+(?= |\n))+", data)
    if not counts or counts[0].isdigit():
        return data
    return b" ".join(b"%9b" % each for each in counts[0].split()) + data[counts.end() :]


def _replacing(pattern: bytes, new: bytes) -> Callable[[bytes], bytes]:
    return lambda data: re.sub(pattern, new, data, flags=re.MULTILINE)


OUTPUTS: dict[str, Callable[[bytes], bytes]] = {
    "ls": _ls,
    "wc": _wc,
    "mv": _replacing(rb"^renamed ", b""),
    "mkdir": _replacing(rb"^mkdir: created directory", b"created directory:"),
    "chmod": _replacing(rb" changed from .* to ", b" changed to "),
    "ln": _replacing(rb"' => '", b"' -> '"),
    "cmp": _replacing(rb" differ: byte ", b" differ: char "),
    "stat": _replacing(rb"\n Birth: .*", b""),
    "diff": _replacing(rb"^((?:---|\+\+\+) .*)\t\d{4}-\d\d-\d\d [\d:.]+ [-+]\d{4}$", rb"\1"),
    "free": _replacing(rb"^(\S*) ", rb"\1"),
}


class Rewritten(Stream):
    def __init__(self, stream: Stream, rewrite: Callable[[bytes], bytes]) -> None:
        super().__init__()
        self._stream, self._rewrite = stream.hold(), rewrite
        self.is_terminal = stream.is_terminal
        self.used = False

    async def write(self, data: bytes) -> None:
        self.used = True
        await self._stream.write(self._rewrite(data))

    def write_now(self, data: bytes) -> None:
        self.used = True
        self._stream.write_now(self._rewrite(data))

    def _close(self) -> None:
        self._stream.release()


def reworded(applet: bytes, usage: bytes, message: bytes) -> bytes:
    if len(message) >= MESSAGE_BYTES:
        return message
    if message.startswith(b"expr: missing operand"):
        return b"expr: too few arguments\n"
    if applet in (b"gunzip", b"zcat", b"tar"):  # GNU's gzip begins its complaints on a new line
        message = message.removeprefix(b"\n")
    if usage and (misuse := _MISUSE.match(message)):
        return (
            misuse[1] or (b"find: unrecognized: %b\n" % misuse[2] if misuse[2] else b"")
        ) + usage
    for pattern, replacement in _MESSAGES:
        message = pattern.sub(replacement.replace(b"{applet}", applet), message)
    return message

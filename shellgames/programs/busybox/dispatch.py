"""The `busybox` program: its banner, and handing each applet to whoever can run it."""

import posixpath
import re

from shellgames.kernel.streams import Stream
from shellgames.posix.errors import Unsupported, UsageError
from shellgames.posix.text import decode, encode
from shellgames.programs import recorded
from shellgames.programs.busybox.applets import APPLETS
from shellgames.programs.call import Call
from shellgames.programs.launchers.launch import NOT_FOUND
from shellgames.programs.registry import all_programs, program
from shellgames.shell.ash import release_of

MESSAGE_BYTES = 4096  # a longer write to stderr is data
# From GNU's messages to BusyBox's, in order.
_REWORDINGS = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        ("‘|’".encode(), b"'"),
        (rb"^Try '.*--help.*\n|^\d+ bytes? .*copied.*\n", b""),
        (rb"^(ls|chmod|chown|head): cannot (?:access|open) '(.*)'(?: for reading)?:", rb"\1: \2:"),
        (rb"^cat: (.*): (No such|Permission)", rb"cat: can't open '\1': \2"),
        (rb"^mv: cannot stat", b"mv: can't rename"),
        (rb"^(du|touch): cannot (?:access|touch) '(.*)':", rb"\1: \2:"),
        (rb"^(sort|sed): (?:cannot read:|can't read) ", rb"\1: "),
        (rb"^(find|strings): '(.*)': No such file.*", rb"\1: \2: No such file or directory"),
        (rb"^tac: failed to open '(.*)' for reading:", rb"tac: \1:"),
        (rb"^tail: cannot open ('.*') for reading:", rb"tail: can't open \1:"),
        (rb"^(\w+sum|uniq): (.*): (No such|Permission)", rb"\1: can't open '\2': \3"),
        (rb"^stat: cannot statx", b"stat: can't stat"),
        (rb"^rmdir: failed to remove ", b"rmdir: "),
        (rb"^ln: failed to (?:create \w+ link|access) '([^']*)'.*:", rb"ln: \1:"),
        (rb"^tar: (.*): Cannot open:", rb"tar: can't open '\1':"),
        (rb"^tar: (Error is not recoverable|Exiting with failure).*\n", b""),
        (rb"^hexdump: all input file arguments failed\n", b""),
        (rb'^awk: cannot open "?(.*?)"? \((.*)\)$', rb"awk: \1: \2"),
        (rb"^rm: cannot remove ('.*'): Is a directory", rb"rm: \1 is a directory"),
        (rb"^cp: -r not specified; ", b"cp: "),
        (rb"^cat: .*: Is a directory", b"cat: read error: Is a directory"),
        (rb"^chmod: invalid mode:", b"chmod: invalid mode"),
        (rb"^chown: invalid (user|group): '(.*)'", rb"chown: unknown \1 \2"),
        (rb"^id: '(.*)': no such user", rb"id: unknown user \1"),
        (rb": invalid (?:time interval|number of \w+:) ", b": invalid number "),
        (rb"^kill: \((.*)\):", rb"kill: can't kill pid \1:"),
        (rb": failed to open ", b": can't open "),
        (rb": cannot ", b": can't "),
    )
]


_MISUSE = re.compile(rb"\w+: (missing .*operand.*|(invalid|unrecognized) option.*)\n")
_FAIL_WITH_ONE = ("ls", "sed", "tar", "awk")  # where GNU's programs end with 2


class _Reworded(Stream):
    def __init__(self, stderr: Stream, usage: bytes) -> None:
        super().__init__()
        self._stderr = stderr.hold()
        self._usage = usage
        self.complained = False
        self.is_terminal = stderr.is_terminal

    def write_now(self, data: bytes) -> None:
        self.complained = True
        if self._usage and (misuse := _MISUSE.match(data[:MESSAGE_BYTES])):
            self._stderr.write_now((misuse[0] if misuse[2] else b"") + self._usage)
            return
        for pattern, replacement in _REWORDINGS if len(data) < MESSAGE_BYTES else ():
            data = pattern.sub(replacement, data)
        self._stderr.write_now(data)

    def _close(self) -> None:
        self._stderr.release()


@program("busybox")
async def busybox(call: Call) -> int:
    argv = [*call.process.argv]
    while argv and posixpath.basename(argv[0]).startswith("busybox"):
        del argv[0]
    if not argv or argv[0].startswith("--"):
        return await _about_itself(call, argv)
    is_login = argv[0].startswith("-")
    name = argv[0] = posixpath.basename(argv[0]).removeprefix("-")
    if not _has_applet(call, name):
        call.write_error(f"{name}: applet not found\n")
        return NOT_FOUND
    if recording := recorded.run_of(call, argv[1:3], f"busybox {name}"):
        return await recorded.play(call, recording)
    process = call.process
    process.argv = argv
    if name in APPLETS:
        return await _run_own(call, name, argv[1:])
    if name in ("sh", "ash"):
        argv[0] = "-" * is_login + name
        return await process.context.programs.run_program(process, "ash")
    usage = recorded.run_of(call, ["--help"], f"busybox {name}")
    stderr = _Reworded(call.stderr, usage.stderr if usage else b"")
    process.attach(2, stderr)
    status = await process.context.programs.run_program(process, name)
    if name == "tail" and status == 1 and len(argv) == 2 and not argv[1].startswith("-"):
        call.write_error("tail: no files\n")
    return 1 if status == 2 and stderr.complained and name in _FAIL_WITH_ONE else status


async def _run_own(call: Call, name: str, arguments: list[str]) -> int:
    applet = APPLETS[name]
    call.name = call.program = name
    try:
        call.options, call.operands = applet.grammar.parse(arguments)
        return await applet.main(call)
    except (UsageError, Unsupported) as error:
        subject = f"busybox {name}"
        if refusal := recorded.refusal_of(call, str(error), subject):
            return await recorded.play(call, refusal)
        if str(error) and "--help" not in arguments:
            call.warn(str(error))
        usage = recorded.run_of(call, ["--help"], subject)
        call.write_error(decode(usage.stderr) if usage else f"{_banner(call)}\n")
        return 1


async def _about_itself(call: Call, words: list[str]) -> int:
    if words[:1] == ["--help"] and words[1:]:
        recording = recorded.run_of(call, ["--help"], f"busybox {words[1]}")
    else:
        recording = recorded.run_of(call, words[:1], "busybox")
    if recording:
        return await recorded.play(call, recording)
    if words[:1] in ([], ["--help"]) and not words[1:]:
        await call.print(_banner(call))
        return 0
    call.write_error(f"{words[-1]}: applet not found\n")
    return NOT_FOUND


def _has_applet(call: Call, name: str) -> bool:
    if listing := recorded.run_of(call, ["--list"], "busybox"):
        return encode(name) in listing.stdout.split()
    return name == "ash" or name in APPLETS or name in all_programs()


def _banner(call: Call) -> str:
    """Bots look for this line, so a machine with no recordings has it too."""
    return f"{release_of(call.process)} multi-call binary."

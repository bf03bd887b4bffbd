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
        (rb": failed to open ", b": can't open "),
        (rb": cannot ", b": can't "),
    )
]


class _Reworded(Stream):
    def __init__(self, stderr: Stream) -> None:
        super().__init__()
        self._stderr = stderr.hold()
        self.is_terminal = stderr.is_terminal

    def write_now(self, data: bytes) -> None:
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
    process.attach(2, _Reworded(call.stderr))
    return await process.context.programs.run_program(process, name)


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

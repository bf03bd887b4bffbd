"""Answering with what the real program printed when the image was built."""

import itertools
import re
import textwrap
from collections.abc import Sequence

from shellgames.images.recordings import UNKNOWN_LONG, UNKNOWN_SHORT, RecordedProgram, Recording
from shellgames.personas import rootfs_of
from shellgames.posix.errors import UsageError
from shellgames.posix.options import Grammar, Options
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call

SEARCHED_BYTES = 8 << 20  # of a program's file, for the name of an option
_ABOUT_ITSELF = ("--help", "--version")
_COMPLAINTS = re.compile(
    rb"\A((.*(%b|(invalid|illegal|unknown) option)|(?![Uu]sage)\S+: (?!Try|[Uu]sage)).*\n)+"
    % UNKNOWN_LONG.encode()
)
_OF_THE_JAIL = re.compile(rb"setresuid\(")  # as in `sudo -V`, after its version
_SUDO_USAGE = re.compile(rb"^usage: (sudo\w*) .*(\n +.*)*", re.MULTILINE)
_REFUSED_OPTION = re.compile(r"invalid option -- '(.)'|unrecognized option '(--.*)'", re.DOTALL)


def recorded_program(call: Call, name: str | None = None) -> RecordedProgram | None:
    rootfs = rootfs_of(call.memory.machine.image)
    recorded, typed = rootfs.program(name or call.program), call.process.argv[0].rpartition("/")[2]
    # One file may be several programs, as xzgrep is also lzgrep.
    twin = rootfs.program(typed) if recorded and not name and typed != call.program else None
    return twin if twin and recorded and twin.identity == recorded.identity else recorded


def recording_for(call: Call) -> Recording | None:
    """Return the recording of exactly this command."""
    # Most commands stop here, without a look into the pack.
    if len(call.arguments) > 2 or not all(map(_could_be_recorded, call.arguments[:1])):
        return None
    if call.program == "busybox":  # its arguments may be an applet's
        return None
    return run_of(call, call.arguments)


def _could_be_recorded(word: str) -> bool:
    return word.startswith("-") or word in ("help", "version")


def near_match(call: Call, *, may_refuse: bool) -> Recording | None:
    """Answer a request for help among other options, or an option that the program lacks."""
    options = itertools.takewhile(lambda word: word[:1] == "-" and word != "--", call.arguments)
    if word := next((each for each in options if each in _ABOUT_ITSELF), None):
        return run_of(call, [word])
    return _refusal_of_unknown(call) if may_refuse else None


def parse(call: Call, grammar: Grammar) -> tuple[Options, list[str]]:
    """Parse the arguments, and take no option for unknown that the real program's help lists."""
    try:
        return grammar.parse(call.arguments)
    except UsageError as error:
        if not (_REFUSED_OPTION.fullmatch(error.message) and (help_ := run_of(call, ["--help"]))):
            raise
        return grammar.completed(decode(help_.stdout + help_.stderr)).parse(call.arguments)


def refusal_of(call: Call, complaint: str, name: str | None = None) -> Recording | None:
    """Return the real program's answer, if `complaint` is ours about an option that we lack."""
    match = _REFUSED_OPTION.fullmatch(complaint)
    return _refusal(call, match[2] or f"-{match[1]}", name) if match else None


def _refusal_of_unknown(call: Call) -> Recording | None:
    """Refuse a first option whose name is nowhere in the program's help, nor in its file."""
    option = call.arguments[0].partition("=")[0] if call.arguments else ""
    if not re.fullmatch(r"--\w[\w-]{0,60}", option) or not (help_ := run_of(call, ["--help"])):
        return None
    recorded, name = recorded_program(call), encode(option[2:].removeprefix("no-"))
    inode = call.files.probe(recorded.path) if recorded else None
    if inode is None or inode.size > SEARCHED_BYTES or name in help_.stdout + help_.stderr:
        return None
    return None if name in call.memory.tree.read(inode) else _refusal(call, call.arguments[0])


def text_in_program(call: Call, start: str) -> str | None:
    """Return a string of the real program's own, such as the usage of one of its commands."""
    inode = call.files.probe(call.process.executable)
    if inode is None or inode.is_made_up or inode.size > SEARCHED_BYTES:
        return None
    _, found, rest = call.memory.tree.read(inode).partition(encode(start))
    return decode(found + rest.partition(b"\0")[0]) if found else None


def usage_hint(call: Call) -> str | None:
    """Return what the real program prints after the line in which it complains."""
    refusal = run_of(call, [UNKNOWN_LONG]) or run_of(call, [UNKNOWN_SHORT])
    return decode(_COMPLAINTS.sub(b"", refusal.stderr) + refusal.stdout) if refusal else None


async def play(call: Call, recording: Recording) -> int:
    call.write_error(decode(recording.stderr))
    try:
        await call.write(recording.stdout)
    except OSError as error:
        call.fail(f"write error: {error.strerror}")
        return call.status
    return recording.status


def _refusal(call: Call, option: str, name: str | None = None) -> Recording | None:
    is_long = option.startswith("--")
    recording = run_of(call, [UNKNOWN_LONG if is_long else UNKNOWN_SHORT], name)
    if recording is None:
        return None
    if is_long:
        return recording.replacing(UNKNOWN_LONG[2:].encode(), encode(option[2:]))

    def naming_it(text: bytes) -> bytes:
        first, newline, rest = text.partition(b"\n")
        return first.replace(UNKNOWN_SHORT[1:].encode(), encode(option[1:])) + newline + rest

    return Recording(naming_it(recording.stdout), naming_it(recording.stderr), recording.status)


def run_of(call: Call, arguments: Sequence[str], name: str | None = None) -> Recording | None:
    """Return one recording of the called program, or of that `name`, under the caller's name."""
    recorded = recorded_program(call, name)
    recording = recorded.run(arguments) if recorded else None
    if recorded is None or recording is None or _OF_THE_JAIL.search(recording.stderr):
        return None
    own_name = call.process.argv[0]
    if recorded.is_script and "/" not in own_name:  # the kernel gives a script its whole path
        own_name = recorded.path.replace("/./", "/")
    recording = recording.replacing(encode(recorded.path), encode(own_name))
    if call.program == "sudo" and call.process.terminal:
        texts = (_refilled(text, call.process.terminal.columns) for text in recording[:2])
        return Recording(next(texts), next(texts), recording.status)
    return recording


def _refilled(text: bytes, columns: int) -> bytes:
    """sudo fits its usage to the terminal, and was recorded without one."""

    def refill(usage: re.Match[bytes]) -> bytes:
        indent = " " * len(b"usage: %b " % usage[1])
        line = " ".join(decode(usage[0]).split())
        width = max(columns, 40)
        return encode(textwrap.fill(line, width, subsequent_indent=indent, break_on_hyphens=False))

    return _SUDO_USAGE.sub(refill, text)

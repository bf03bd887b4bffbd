"""The `busybox` program: its banner, and handing each applet to whoever can run it."""

import functools
import posixpath
import re
import signal

from shellgames.posix.errors import Failure, Unsupported, UsageError
from shellgames.posix.text import decode, encode
from shellgames.programs import recorded
from shellgames.programs.busybox.applets import APPLETS
from shellgames.programs.busybox.wording import OUTPUTS, Rewritten, reworded
from shellgames.programs.call import Call
from shellgames.programs.launchers.launch import NOT_FOUND
from shellgames.programs.registry import all_programs, program
from shellgames.shell.ash import release_of

_FAIL_WITH_ONE = {"awk", "bunzip2", "chroot", "gunzip", "gzip", "ls", "sed", "tar", "unzip", "xxd"}
_IMPLIED_OPTIONS = {"diff": "-u", "realpath": "-e"}
_NEED_ARGUMENTS = {"awk", "grep", "sed", "tar"}
# Applets whose usage lists their options, but for these.
_UNLISTED_OPTIONS = {
    **dict.fromkeys(["base64", "cmp", "cut", "id", "ln", "readlink", "tr", "uniq", "wc"], "n"),
    **dict.fromkeys(["grep", "egrep", "fgrep"], "aI --color"),
    **dict.fromkeys(["head", "tail"], "0123456789"),
    "cat": "u",
    "du": "b",
    "ls": "gkQTZ --color --full-time --group-directories-first",
    "rm": "Rv",
    "sort": "hmSTV",
    "stat": "L",
}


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
    if name in ("true", "false"):
        return int(name == "false")
    if name == "echo" and argv[1:] in (["--help"], ["--version"]):
        await call.print(argv[1])
        return 0
    if recording := recorded.run_of(call, argv[1:3], f"busybox {name}"):
        return await recorded.play(call, recording)
    process = call.process
    process.argv = argv
    if name in APPLETS:
        return await _run_own(call, name, argv[1:])
    if name in ("sh", "ash"):
        argv[0] = "-" * is_login + name
        return await process.context.programs.run_program(process, "ash")
    return await _run_namesake(call, name, argv[1:])


async def _run_namesake(call: Call, name: str, arguments: list[str]) -> int:
    """Let GNU's program do the work, and change what it says."""
    process, help_ = call.process, recorded.run_of(call, ["--help"], f"busybox {name}")
    usage = help_.stderr if help_ else b""
    if usage and (refusal := _refusal(name, arguments, decode(usage))) is not None:
        call.write_error(refusal + decode(usage))
        return 2 if "grep" in name or name == "sort" else 1
    if name == "kill" and arguments == ["-l"]:
        await call.print(*(f"{each:2}) {each.name[3:]}" for each in signal.Signals if each < 32))
        return 0
    if name in ("kill", "killall") and not arguments:
        call.name = name
        raise Failure("you need to specify whom to kill")
    if name in _IMPLIED_OPTIONS:
        process.argv = [name, _IMPLIED_OPTIONS[name], *arguments]
    elif name == "tar":
        process.argv = [name, *arguments, "--full-time"]
    stderr = Rewritten(call.stderr, functools.partial(reworded, encode(name), usage))
    process.attach(2, stderr)
    if name in OUTPUTS:
        process.attach(1, Rewritten(call.stdout, OUTPUTS[name]))
    status = await process.context.programs.run_program(process, name)
    if name == "tail" and status == 1 and len(arguments) == 1 and arguments[0][:1] != "-":
        call.write_error("tail: no files\n")
    return 1 if status in (2, 9, 125) and stderr.used and name in _FAIL_WITH_ONE else status


def _refusal(name: str, arguments: list[str], usage: str) -> str | None:
    """Return what comes before the usage, if BusyBox would refuse what GNU's program takes."""
    if name not in _UNLISTED_OPTIONS or not arguments:
        return "" if name in _NEED_ARGUMENTS and not arguments else None
    extra, *long_names = _UNLISTED_OPTIONS[name].split()
    letters = extra + "".join(re.findall(r"(?<=[\s[,])-([\w|,]+)", usage))
    with_values = "".join(re.findall(r"(?<=[\s[])-(\w(?:[|,]\w)*) [A-Z[+]", usage))
    words = iter(arguments)
    while (word := next(words, "--")) != "--":
        if word.startswith("--"):
            if word.partition("=")[0] not in long_names:
                return f"{name}: unrecognized option '{word}'\n"
            continue
        for after, letter in enumerate(word[1:] if word.startswith("-") else "", 2):
            if letter not in letters:
                return f"{name}: invalid option -- '{letter}'\n"
            if letter in with_values:
                _ = word[after:] or next(words, "")
                break
    return None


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

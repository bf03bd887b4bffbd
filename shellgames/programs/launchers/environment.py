"""env, printenv and envsubst."""

import re
import shlex
import signal

from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.options import Grammar
from shellgames.posix.quoting import curly, quoted
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.launchers.launch import NOT_FOUND, OWN_FAILURE, become
from shellgames.programs.registry import program
from shellgames.shell.signals import SIGNAL_NAMES, signal_number

SPLIT_CHARACTERS = 1 << 14
_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*+)|\{([A-Za-z_]\w*+)\})", re.ASCII)
_ENV = Grammar(
    "+i|ignore-environment 0|null u|unset= C|chdir= S|split-string= v|debug default-signal=? "
    "ignore-signal=? block-signal=? list-signal-handling"
)


@program("env", failure_status=OWN_FAILURE)
async def env(call: Call) -> int:
    call.options, words = _ENV.parse(call.arguments)
    if (text := call.options.get("S")) is not None:
        others = [f"-{key}{value}" for key, value in call.options.given if key in "i0uC"]
        call.options, words = _ENV.parse([*others, *_split(call, text), *words])
    if "i" in call.options or words[:1] == ["-"]:
        call.environ.clear()
        words = words[words[:1] == ["-"] :]
    for name in call.options.all("u"):
        if not name or "=" in name:
            raise Failure(f"cannot unset {curly(name)}: Invalid argument")
        call.environ.pop(name, None)
    count = next((index for index, word in enumerate(words) if "=" not in word), len(words))
    call.environ.update(word.partition("=")[::2] for word in words[:count])
    _set_signals(call)
    if words[count:]:
        return await _run(call, words[count:])
    if "C" in call.options:
        raise UsageError("must specify command with --chdir (-C)")
    await _print_all(call)
    return 0


def _set_signals(call: Call) -> None:
    process = call.process
    for option, names in call.options.given:
        if option in ("ignore-signal", "default-signal"):
            numbers = {*SIGNAL_NAMES} - {signal.SIGKILL, signal.SIGSTOP} if not names else set()
            for name in filter(None, names.split(",")):
                if not (number := signal_number(name)):
                    raise UsageError(f"{curly(name)}: invalid signal")
                numbers.add(number)
            process.ignored_signals -= numbers
            process.ignored_signals |= numbers if option == "ignore-signal" else set()


def _split(call: Call, text: str) -> list[str]:
    if len(text) > SPLIT_CHARACTERS:
        raise Failure("Argument list too long")
    call.require_memory(text.count("${") * max(map(len, call.environ.values()), default=0))
    try:
        words = shlex.split(text, comments=True)
    except ValueError:
        raise Failure("no terminating quote in -S string") from None
    return [re.sub(r"\$\{(\w+)\}", lambda name: call.environ.get(name[1], ""), w) for w in words]


async def _run(call: Call, argv: list[str]) -> int:
    if "0" in call.options:
        raise UsageError("cannot specify --null (-0) with command")
    if (directory := call.options.get("C")) is not None:
        try:
            call.files.change_directory(directory)
        except OSError as error:
            message = f"cannot change directory to {quoted(directory)}: {error.strerror}"
            raise Failure(message) from None
    try:
        return await become(call, argv, curly(argv[0]))
    except Failure as failure:
        if failure.status != NOT_FOUND or not re.search(r"\s", argv[0]):
            raise
        call.warn(failure.message)
        raise Failure("use -[v]S to pass options in shebang lines", NOT_FOUND) from None


async def _print_all(call: Call) -> None:
    end = "\0" if "0" in call.options else "\n"
    await call.write("".join(f"{name}={value}{end}" for name, value in call.environ.items()))


@program("printenv", options="+0|null", failure_status=2)
async def printenv(call: Call) -> int:
    if not call.operands:
        await _print_all(call)
    for name in call.operands:
        if name in call.environ:
            await call.write(call.environ[name] + ("\0" if "0" in call.options else "\n"))
        else:
            call.status = 1
    return call.status


@program("envsubst", options="v|variables", lacks="h V")
async def envsubst(call: Call) -> int:
    named = [bare or braced for bare, braced in _VARIABLE.findall(" ".join(call.operands))]
    if "v" in call.options:
        await call.print(*named)
        return 0
    wanted = {*named}
    async for lines in call.line_batches(call.stdin):
        text, copied = decode(b"".join(lines)), 0
        for found in _VARIABLE.finditer(text):
            if (name := found[1] or found[2]) in wanted or not call.operands:
                await call.write(text[copied : found.start()] + call.environ.get(name, ""))
                copied = found.end()
            await call.checkpoint()
        await call.write(text[copied:])
    return 0

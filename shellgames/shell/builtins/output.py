"""`echo` and `printf`."""

import functools
import re
import time
from collections.abc import Sequence

from shellgames.kernel.streams import CHUNK_BYTES
from shellgames.posix import escapes
from shellgames.posix.errors import Killed
from shellgames.posix.printf import Dialect, Printf
from shellgames.posix.text import decode, encode, is_c_locale
from shellgames.shell import Shell
from shellgames.shell.assignment import assign, assign_reference
from shellgames.shell.builtins.registry import MISUSE, Invocation, Misuse, builtin
from shellgames.shell.errors import ShellError
from shellgames.shell.limits import STRING_CHARACTERS
from shellgames.shell.prompt import format_time
from shellgames.shell.quoting import backslash_quoted
from shellgames.shell.syntax.words import NAME

_ECHO_OPTIONS = re.compile(r"-[neE]+")
NO_HEX_DIGIT = re.compile(r"(?:[^\\]|\\[^x]|\\x[0-9a-fA-F])*+\\x")
_NO_UNICODE_DIGIT = re.compile(r"(?:[^\\]|\\[^uU]|\\[uU][0-9a-fA-F])*+\\([uU])")
_WIDE = re.compile(r"\\\\|\\u(?!00[0-7])([0-9a-fA-F]{4})")
_DASH = Dialect(
    escapes.DASH_FORMAT,
    escapes.DASH_ECHO,
    lambda text, partly: (
        f"{text}: {'not completely converted' if partly else 'expected numeric value'}"
    ),
    lambda text: f"{text}: Numerical result out of range",
    lambda directive, kind: (
        f"{directive}: invalid directive" if kind else "missing format character"
    ),
)


def echoed(words: Sequence[str], dialect: re.Pattern[bytes], *, interpret: bool = False) -> bytes:
    """Return what bash's or GNU's `echo` prints."""
    if not (interpret or (words and words[0].startswith("-"))):
        return encode(" ".join(words) + "\n")
    letters, count = "", 0
    while count < len(words) and _ECHO_OPTIONS.fullmatch(words[count]):
        letters, count = letters + words[count], count + 1
    if "e" in letters or "E" in letters:
        interpret = letters.rfind("e") > letters.rfind("E")
    return _line(words[count:], dialect if interpret else None, newline="n" not in letters)


def _line(words: Sequence[str], dialect: re.Pattern[bytes] | None, newline: bool) -> bytes:
    data, stopped = encode(" ".join(words)), False
    if dialect:
        data, stopped = escapes.unescape(data, dialect)
    return data + b"\n" if newline and not stopped else data


@builtin("echo [-neE] [arg ...]", None)
async def echo(call: Invocation) -> int:
    words = call.operands
    if call.shell.dash and not call.shell.ash:
        bare = words[:1] == ["-n"]
        await call.write(_line(words[bare:], escapes.DASH_ECHO, newline=not bare))
    elif "xpg_echo" in call.shell.shopts and "posix" in call.shell.options:
        await call.write(_line(words, escapes.BASH_ECHO, newline=True))
    else:
        words = _in_locale(call.shell, words) if words[:1] == ["-e"] else words
        await call.write(
            echoed(words, escapes.BASH_ECHO, interpret="xpg_echo" in call.shell.shopts)
        )
    return 0


def _in_locale(shell: Shell, words: list[str]) -> list[str]:
    """The C locale has no such character as `\\u00e9`, so the escape is printed."""
    if not any("\\u" in word for word in words) or not is_c_locale(shell.variables.get):
        return words
    return [_WIDE.sub(lambda m: f"\\\\u{m[1].upper()}" if m[1] else m[0], each) for each in words]


def _bad_number(text: str, partly: bool) -> str:
    base = "octal " if re.match("0[0-9]", text) else "hex " if text.startswith("0x") else ""
    return f"{text}: invalid {base}number"


def _bad_directive(directive: str, kind: str) -> str:
    return (
        f"`{kind}': invalid format character"
        if kind
        else f"`{directive}': missing format character"
    )


def _format_time(shell: Shell, template: str, instant: int) -> str:
    moments = {-1: time.time(), -2: shell.started}
    return format_time(shell, template, moments.get(instant, max(-1 << 35, min(instant, 1 << 37))))


def _store_count(shell: Shell, name: str, count: int) -> None:
    if name and not NAME.fullmatch(name):
        raise ShellError(f"`{name}': not a valid identifier")
    if name:
        assign(shell, name, str(count))


def _dialect(shell: Shell) -> Dialect:
    if shell.dash and not shell.ash:
        return _DASH
    return Dialect(
        escapes.BASH_FORMAT,
        escapes.PRINTF_ARGUMENT,
        _bad_number,
        lambda text: f"warning: {text}: Numerical result out of range",
        _bad_directive,
        backslash_quoted,
        functools.partial(_format_time, shell),
        functools.partial(_store_count, shell),
    )


@builtin("printf [-v var] format [arguments]", "v:")
async def printf(call: Invocation) -> int:
    target = call.options.get("v")
    if not call.operands:
        raise Misuse
    if target is not None:
        call.require_name(target, subscript=True, status=MISUSE)
    if not call.shell.dash and NO_HEX_DIGIT.match(call.operands[0]):
        call.fail("missing hex digit for \\x")
    if not call.shell.dash and (bare := _NO_UNICODE_DIGIT.match(call.operands[0])):
        call.fail(f"missing unicode digit for \\{bare[1]}")
    template, *arguments = _in_locale(call.shell, call.operands[:1]) + call.operands[1:]
    if not "".join(arguments).isascii():
        arguments = [*map(call.shell.characters, arguments)]
    run = Printf(_dialect(call.shell), arguments)
    output = bytearray()
    for piece in run.pieces(template):
        while run.complaints:
            call.fail(run.complaints.pop(0))
        output += piece
        # Bash's output is buffered by the line, which shows in the order of its complaints.
        if target is None and (
            len(output) > CHUNK_BYTES or (b"\n" in piece and run.used < len(run.arguments))
        ):
            await call.write(bytes(output))
            output.clear()
        elif len(output) > STRING_CHARACTERS:
            raise Killed
        await call.shell.checkpoint()
    if target is not None:
        assign_reference(call.shell, target, decode(output.partition(b"\0")[0]))
    elif output:
        await call.write(bytes(output))
    return int(run.failed)

"""The programs in /usr/bin that do what a builtin does, in the words of GNU and procps."""

import functools

from shellgames.posix import escapes
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.printf import Dialect, Printf
from shellgames.posix.quoting import curly, quoted_if_needed
from shellgames.programs import recorded
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.shell.builtins.output import NO_HEX_DIGIT, echoed
from shellgames.shell.predicates import BadTest, Test, parse_integer, test_one
from shellgames.shell.signals import SIGNAL_NAMES, signal_number, signal_target

_PRINTF = Dialect(
    escapes.GNU_FORMAT,
    escapes.PRINTF_ARGUMENT,
    lambda text, partly: (
        f"{curly(text)}: "
        + ("value not completely converted" if partly else "expected a numeric value")
    ),
    lambda text: f"{curly(text)}: Numerical result out of range",
    lambda directive, kind: f"{directive}: invalid conversion specification",
    lambda text: quoted_if_needed(text, ""),
)
_TEST_COMPLAINTS = {
    "unary": "{}: unary operator expected",
    "binary": "{}: binary operator expected",
    "integer": "invalid integer {}",
    "option": "extra argument {}",
    "extra": "extra argument {}",
    "missing": "missing argument after {}",
    "parenthesis": "‘)’ expected",
}


@program("true")
async def true(call: Call) -> int:
    return 0


@program("false")
async def false(call: Call) -> int:
    return 1


@program("echo")
async def echo(call: Call) -> int:
    await call.write(echoed(call.arguments, escapes.GNU_ECHO))
    return 0


@program("printf")
async def printf(call: Call) -> int:
    arguments = call.arguments[call.arguments[:1] == ["--"] :]
    if not arguments:
        raise UsageError("missing operand")
    run = Printf(_PRINTF, arguments[1:])
    unfinished = NO_HEX_DIGIT.match(arguments[0])
    for piece in run.pieces(unfinished[0][:-2] if unfinished else arguments[0]):
        while run.complaints:
            call.fail(run.complaints.pop(0))
        await call.write(piece)
    if unfinished:
        raise Failure("missing hexadecimal number in escape")
    if arguments[1:] and not run.used and not run.failed:
        call.warn(f"warning: ignoring excess arguments, starting with {curly(arguments[1])}")
    return call.status


@program("test", "[", failure_status=2)
async def test(call: Call) -> int:
    words = call.arguments
    if call.program == "[":
        if words[-1:] != ["]"]:
            raise Failure("missing ‘]’")
        words = words[:-1]
    try:
        return int(
            not Test(call.process, words, functools.partial(test_one, call.process)).result()
        )
    except BadTest as bad:
        if bad.kind == "unary" and not (len(bad.word) == 2 and bad.word[0] == "-"):
            bad = BadTest("missing", words[-1])
        raise Failure(_TEST_COMPLAINTS[bad.kind].format(curly(bad.word))) from None


@program("pwd", options="L|logical P|physical")
async def pwd(call: Call) -> int:
    if call.operands:
        call.warn("ignoring non-option arguments")
    logical = call.environ.get("PWD", "")
    valid = call.files.is_directory(logical) and call.files.real_path(logical) == call.files.cwd
    await call.print(logical if valid and call.options.last_of("L", "P") == "L" else call.files.cwd)
    return 0


@program("kill")
async def kill(call: Call) -> int:
    name, targets = "TERM", call.arguments
    match targets:
        case ["-l" | "--list", *words]:
            return await _list_signals(call, words)
        case ["-s" | "--signal", given, *rest]:
            name, targets = given, rest
        case [first, *rest] if first.startswith("-") and first != "--":
            name, targets = first[1:], rest
    number = signal_number(name)
    targets = [target for target in targets if target != "--"]
    if number is None or not targets:
        call.write_error(recorded.usage_hint(call) or "")
        return 1
    for target in targets:
        if (pid := parse_integer(target)) is None:
            raise Failure(f"failed to parse argument: '{target}'")
        with call.reporting(f"({pid})"):
            signal_target(call.process, pid, number)
        await call.checkpoint()
    return call.status


async def _list_signals(call: Call, words: list[str]) -> int:
    names = [name.replace("IO", "POLL") for number, name in SIGNAL_NAMES.items() if number < 32]
    if not words:
        await call.print(" ".join(names[:16]), " ".join(names[16:]))
    elif not (number := signal_number(words[0])) or number > len(names):
        call.warn(f"unknown signal name {words[0]}")
    else:
        await call.print(names[number - 1] if words[0].isdigit() else str(number))
    return 0

"""`history` and `fc`."""

import random
import re
import string

from shellgames.posix.text import decode, encode
from shellgames.shell import Shell, history
from shellgames.shell.builtins.registry import Invocation, builtin
from shellgames.shell.errors import Abandon, ShellError
from shellgames.shell.history_expansion import expand_history
from shellgames.shell.limits import HISTORY_LINE_CHARACTERS
from shellgames.shell.predicates import parse_integer
from shellgames.shell.prompt import format_time

_RANGE = re.compile(r"(-?[0-9]{1,9})(?:-(-?[0-9]{1,9}))?")


@builtin(
    "history [-c] [-d offset] [n] or history -anrw [filename] or history -ps arg [arg...]",
    "cd:anrwps",
    in_dash=False,
)
async def history_(call: Invocation) -> int:
    shell, options, past = call.shell, call.options, call.shell.history
    if sum(letter in options for letter in "anrw") > 1:
        raise ShellError("cannot use more than one of -anrw")
    if "c" in options:
        past.lines, past.next_number, past.unsaved = (), 1, 0
    elif (position := options.get("d")) is not None:
        _delete(past, position)
    elif "s" in options or "p" in options:
        if past.lines and "history" in shell.options and not shell.subshell_depth:
            past.delete(len(past.lines) - 1, len(past.lines))
        if "s" in options:
            past.extend([" ".join(call.operands)], history.size_limit(shell))
        else:
            for word in call.operands:
                try:
                    await call.print([expand_history(past, word)[0]])
                except ShellError:
                    call.fail(f"{word}: history expansion failed")
    elif mode := options.last_of("a", "n", "r", "w"):
        return _use_file(shell, mode, call.operands[0] if call.operands else None)
    else:
        if call.operands[1:]:
            call.fail("too many arguments")
            raise Abandon(1, entirely=True)
        count = call.number(call.operands[0]) if call.operands else len(past.lines)
        numbered = [*enumerate(past.timed(), past.first_number)]
        stamp = (shell.variables.get("HISTTIMEFORMAT") or "")[:256]
        await call.print(
            f"{number:5}  {stamp and format_time(shell, stamp, moment)}{line}"
            for number, (moment, line) in numbered[max(0, len(numbered) - count) :]
        )
    return call.status


def _use_file(shell: Shell, mode: str, path: str | None) -> int:
    named = path or shell.variables.get("HISTFILE")
    path = named or f"{shell.variables.get('HOME')}/.history"
    try:
        if mode in ("rn" if named else "arn") and not shell.process.files.stat(path).is_file:
            return 1
        if mode in "rn":
            history.read_file(shell, path, only_new=mode == "n")
        else:
            history.write_file(shell, path, append=mode == "a")
    except OSError:
        return 1
    return 0


def _delete(past: history.History, position: str) -> None:
    match = _RANGE.fullmatch(position)
    numbers = [int(match[1]), int(match[2] or match[1])] if match else [0, 0]
    first, last = (each + (len(past.lines) if each < 0 else -past.first_number) for each in numbers)
    if not 0 <= first <= last < len(past.lines):
        raise ShellError(f"{position}: history position out of range")
    past.delete(first, last + 1)


@builtin("fc [-e ename] [-lnr] [first] [last] or fc -s [pat=rep] [command]", None, in_dash=False)
async def fc(call: Invocation) -> int:
    shell, past = call.shell, call.shell.history
    numbers = (index for index, word in enumerate(call.operands) if re.match("-[0-9]", word))
    end = next(numbers, len(call.operands))
    call.operands, rest = call.operands[:end], call.operands[end:]
    call.parse_options("lnrse:")
    positions = call.operands + rest
    lines = past.lines[:-1] if "history" in shell.options else past.lines
    if "l" not in call.options:
        return await _repeat(call, lines, positions)
    if not lines:
        return 0
    first, last = (
        _position(past, lines, each) for each in [*positions, *["-16", "-1"][len(positions) :]][:2]
    )
    indexes = sorted(
        range(min(first, last), max(first, last) + 1),
        reverse=("r" in call.options) != (first > last),
    )
    numbered = "n" not in call.options
    await call.print(
        f"{past.first_number + each if numbered else ''}\t {lines[each]}" for each in indexes
    )
    return 0


def _position(past: history.History, lines: tuple[str, ...], word: str) -> int:
    number = parse_integer(word)
    if number is not None:
        index = number + (len(lines) if number <= 0 else -past.first_number)
        return max(0, min(index, len(lines) - 1))
    for index in reversed(range(len(lines))):
        if lines[index].startswith(word):
            return index
    raise ShellError("no command found")


async def _repeat(call: Invocation, lines: tuple[str, ...], words: list[str]) -> int:
    if not lines:
        raise ShellError("no command found")
    names = [word for word in words if "=" not in word]
    line = lines[_position(call.shell.history, lines, names[-1] if names else "-1")]
    for word in words[:1]:
        old, equals, new = word.partition("=")
        line = line.replace(old, new[:256]) if equals and old else line
    if "s" not in call.options and call.options.get("e") != "-":
        line = await _edited(call, line)
    call.shell.write_error(f"{line}\n")
    call.shell.history.lines = (*lines, line)
    return await call.shell.run_text(line, "fc")


async def _edited(call: Invocation, line: str) -> str:
    shell, files = call.shell, call.shell.process.files
    editor = call.options.get("e") or "${FCEDIT:-${EDITOR:-$(command -v editor || echo vi)}}"
    path = f"/tmp/bash-fc.{''.join(random.choices(string.ascii_letters + string.digits, k=6))}"
    try:
        files.write(path, encode(f"{line}\n"), mode=0o600)
        try:
            if await shell.run_text(f"{editor} {path}", "fc"):
                raise Abandon(1)
            return decode(files.read(path)[:HISTORY_LINE_CHARACTERS]).rstrip("\n")
        finally:
            files.unlink(path)
    except OSError as error:
        raise ShellError(f"{path}: cannot open temp file: {error.strerror}") from None

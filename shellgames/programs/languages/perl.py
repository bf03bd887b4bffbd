"""The few Perl one-liners that people type to try it: print, a shell, and sed's job."""

import re
from collections.abc import Sequence

from shellgames.posix import escapes
from shellgames.posix.patterns import Match, PatternError, Syntax, compile_pattern
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.languages.commands import system

CODE_CHARACTERS = 4096
_STRING = r""""(?:[^"\\$@]|\\.)*"|'[^'\\]*'"""
_NUMBER = r"\d{1,9}"
_TERM = re.compile(rf"({_STRING})(?:\s*x\s*({_NUMBER}))?|({_NUMBER})(?:\s*([-+*])\s*({_NUMBER}))?")
_TERMS = rf"(?:{_TERM.pattern})(?:\s*[,.]\s*(?:{_TERM.pattern}))*"
_STATEMENT = re.compile(
    rf"\s*(?:use [\w:]+(?: qw\([\w ]*\))?|(?P<verb>print|say|exec|system|exit)\s*"
    rf"(?P<open>\()?\s*(?P<terms>{_TERMS})?\s*(?(open)\)))\s*(?:;\s*|\Z)"
)
_SUBSTITUTION = re.compile(r"\s*s([/#|,!])((?:\\.|(?!\1).)*)\1((?:\\.|(?!\1).)*)\1([gi]*)\s*;?\s*")


async def run_one_liner(
    call: Call, options: Sequence[str], code: str | None, operands: Sequence[str]
) -> int | None:
    """Return None, having done nothing, for any other program."""
    if code is None or len(code) > CODE_CHARACTERS:
        return None
    letters, _, suffix = "".join(
        each[1:] for each in sorted(options, key=lambda word: "i" in word)
    ).partition("i")
    if "p" in letters:
        in_place = suffix if any("i" in each for each in options) else None
        return await _substitute(call, code, operands, in_place)
    statements, place = [], 0
    while place < len(code) and (statement := _STATEMENT.match(code, place)):
        statements.append(statement)
        place = statement.end()
    if place < len(code) or {*letters} - {*"lw"}:
        return None
    for each in statements:
        verb, text = each["verb"], _value(call, each["terms"] or "")
        if verb in ("print", "say"):
            await call.write(text + "\n" * (verb == "say" or "l" in letters))
        elif verb == "exit":
            return int(text) % 256 if text.isdecimal() else 0
        elif verb:
            status = await system(call, text)
            if verb == "exec":
                return status
    return 0


def _value(call: Call, terms: str) -> str:
    pieces, size = [], 0
    for string, times, left, operator, right in _TERM.findall(terms):
        if string:
            text = string[1:-1] if string[0] == "'" else _unescaped(string[1:-1])
            call.require_memory(size := size + len(text) * int(times or 1))
            pieces.append(text * int(times or 1))
        else:
            first, second = int(left), int(right or 0)
            pieces.append(
                str({"-": first - second, "*": first * second}.get(operator, first + second))
            )
    return "".join(pieces)


def _unescaped(text: str) -> str:
    plain = re.sub(r"\\([^\w\\])", r"\1", text)
    return decode(escapes.unescape(encode(plain), escapes.BASH_FORMAT).data)


async def _substitute(
    call: Call, code: str, paths: Sequence[str], in_place: str | None
) -> int | None:
    """`in_place` is the suffix of the copy that is kept, which may be empty."""
    if not (parts := _SUBSTITUTION.fullmatch(code)):
        return None
    try:
        pattern = compile_pattern(parts[2], Syntax.PERL, ignore_case="i" in parts[4])
    except PatternError:
        return None
    pieces = [_unescaped(each) for each in re.split(r"(?<!\\)\$\{?([&\d])\}?", parts[3])]

    def replacement(found: Match) -> str:
        groups = {str(n): each for n, each in enumerate(found.groups(""), 1)} | {"&": found[0]}
        return "".join(groups.get(each, "") if n % 2 else each for n, each in enumerate(pieces))

    for path in call.inputs(paths):
        try:
            content = await call.read_file(path)
        except OSError as error:
            call.write_error(f"Can't open {path}: {error.strerror}.\n")
            continue
        result, size = [], 0
        for line in re.findall(r"[^\n]*\n|[^\n]+", decode(content)):
            done = 0
            for found in pattern.matches(line):
                result += [line[done : found.start()], replacement(found)]
                call.require_memory(size := size + len(result[-1]))
                await call.checkpoint()
                if (done := found.end()) >= 0 and "g" not in parts[4]:
                    break
            result.append(line[done:])
            await call.checkpoint()
        if in_place is None or path == "-":
            await call.write("".join(result))
        else:
            if in_place:
                call.files.write(path + in_place, content)
            call.files.write(path, encode("".join(result)))
    return 0

"""bc's command line, and its loop of reading and running."""

import contextlib
import re

from shellgames.kernel.streams import Stream
from shellgames.posix.errors import Killed
from shellgames.posix.options import Grammar
from shellgames.programs.call import Call
from shellgames.programs.languages.bc.compiler import Compiler
from shellgames.programs.languages.bc.machine import Machine
from shellgames.programs.languages.bc.numbers import OPERATIONS, ZERO, RunError, parse
from shellgames.programs.languages.bc.parser import Parser, Quit, SyntaxFault, tokenize
from shellgames.programs.languages.closures import evaluate
from shellgames.programs.languages.tree import Node, Token
from shellgames.programs.registry import program

STATEMENT_CHARACTERS = 1 << 18
PROGRAM_BYTES_PER_CHARACTER = 256  # what a definition costs once it is closures
LONG_SUM_CHARACTERS = range(1 << 10, 4 << 20)
_TERM = re.compile(rb"([+-]?)([0-9]++(?:\.[0-9]++)?+)")
_SUM = re.compile(rb"[0-9]++(?:\.[0-9]++)?+(?:[+-][0-9]++(?:\.[0-9]++)?+)*+\n")
_GRAMMAR = Grammar("l|mathlib q|quiet i|interactive s|standard w|warn", lacks="h v c")
_BANNER = (
    "bc 1.07.1",
    "Copyright 1991-1994, 1997, 1998, 2000, 2004, 2006, 2008, 2012-2017 "
    "Free Software Foundation, Inc.",
    "This is free software with ABSOLUTELY NO WARRANTY.",
    "For details type `warranty'. ",
)


@program("bc", files_only=True)
async def bc(call: Call) -> int:
    words = call.environ.get("BC_ENV_ARGS", "").split()
    call.options, call.operands = _GRAMMAR.parse(words + call.arguments)
    machine = Machine(call)
    interactive = call.stdin.is_terminal and call.stdout.is_terminal
    if interactive and "q" not in call.options and all(map(call.files.probe, call.operands[:1])):
        await call.print(*_BANNER)
    with contextlib.suppress(Quit):
        for path in call.operands:
            try:
                async with call.reading(path) as stream:
                    await _interpret(call, machine, stream, path)
            except OSError:
                call.write_error(f"File {path} is unavailable.\n")
                return 1
        await _interpret(call, machine, call.stdin, "(standard_in)")
    await machine.flush()
    return 0


async def _interpret(call: Call, machine: Machine, stream: Stream, name: str) -> None:
    tokens: list[Token] = []
    text, line, size, defined, depth, spoilt = "", 1, 0, 0, 0, False
    while data := await stream.readline():
        if len(data) in LONG_SUM_CHARACTERS and not (text or tokens) and _SUM.fullmatch(data):
            await _add_up(call, machine, data)
            line += 1
            continue
        text, size = text + data.decode("latin-1"), size + len(data)
        if size > STATEMENT_CHARACTERS:
            raise Killed
        await call.checkpoint()
        fresh = tokenize(text, line)
        if data.endswith(b"\\\n") or (fresh and fresh[-1].kind == "unfinished"):
            continue
        text, line = "", line + text.count("\n")
        depth += sum((each.kind == "{") - (each.kind == "}") for each in fresh)
        for token in fresh:
            if token.kind == "illegal":
                call.write_error(f"{name} {token.line}: illegal character: {_shown(token.text)}\n")
            else:
                tokens.append(token)
        spoilt |= any(each.kind == "illegal" for each in fresh)
        if tokens and depth <= 0 and await _run(call, machine, tokens, name, only_parse=spoilt):
            defined += size * any(each.kind == "define" for each in tokens)
            call.require_memory(defined * PROGRAM_BYTES_PER_CHARACTER)
            tokens, size, depth, spoilt = [], 0, 0, False
    unfinished = next((each.text for each in tokenize(text, line) if each.kind == "unfinished"), "")
    if unfinished.startswith("/*"):
        call.write_error("EOF encountered in a comment.\n")
    elif unfinished:
        call.write_error(f'{name} {line}: illegal character: "\n')
    elif tokens or text:
        call.write_error(f"{name} {line}: syntax error\n")


async def _add_up(call: Call, machine: Machine, data: bytes) -> None:
    """`paste -sd+ | bc` gives lines that are far too long to make a tree of."""
    total = ZERO
    for term in _TERM.finditer(data):
        number = parse(term[2].decode(), machine.settings["ibase"])
        total = OPERATIONS[term[1].decode() or "+"](total, number, 0)
        await call.checkpoint()
    machine.show(total, "\n")
    await machine.pace.pause()


def _shown(character: str) -> str:
    code = ord(character)
    return f"^{chr(code + 64)}" if code < 32 else character if code < 127 else f"\\{code:03o}"


async def _run(
    call: Call, machine: Machine, tokens: list[Token], name: str, *, only_parse: bool
) -> bool:
    """Run some lines, or return False if they stop short of a body that must follow."""
    try:
        statements = Parser(tokens, machine.pace.pulse).parse()
        if not only_parse:
            await evaluate(Compiler(machine).statement(Node("block", "", statements)))
    except SyntaxFault as fault:
        if fault.at_end:
            return False
        call.write_error(f"{name} {fault.line}: {fault}\n" * fault.count)
    except RunError as error:
        machine.warn(error.place, str(error), "error")
    await machine.pace.pause()
    return True

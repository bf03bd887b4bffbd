"""Defining and calling shell functions."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from shellgames.posix.errors import Killed
from shellgames.shell import posix_mode
from shellgames.shell.errors import Abandon, Return
from shellgames.shell.ledger import size_of
from shellgames.shell.limits import DEFINED_CHARACTERS, DEFINITIONS
from shellgames.shell.syntax import tree
from shellgames.shell.syntax.printer import format_function

if TYPE_CHECKING:
    from shellgames.shell import Shell

function_text = functools.lru_cache(maxsize=128)(format_function)


class Frame(NamedTuple):
    """A running function or sourced file."""

    name: str
    source: str  # the file that its text is from
    line: int  # of the call
    arguments: Sequence[str]
    resume: tuple[int, int]  # the caller's `line` and `line_shift`


class Definition(NamedTuple):
    function: tree.Function
    source: str
    flags: str = ""  # "r", "t" and "x"


def define(shell: "Shell", function: tree.Function, source: str, flags: str = "") -> None:
    size = function.size + sum([each.function.size for each in shell.functions.values()])
    if len(shell.functions) >= DEFINITIONS or size > DEFINED_CHARACTERS:
        raise Killed
    shell.functions[function.name] = Definition(function, source, flags)


async def run_definition(shell: "Shell", function: tree.Function) -> int:
    old = shell.functions.get(function.name)
    if any(character in function.name for character in "$'\"\\`"):
        shell.warn(f"`{function.name}': not a valid identifier")
        return 1
    if "posix" in shell.options:
        special = function.name in posix_mode.SPECIAL_BUILTINS
        if special or not function.name.isidentifier():
            reason = "is a special builtin" if special else "not a valid identifier"
            shell.line = shell.line or shell.input_line - 1
            shell.warn(f"`{function.name}': {reason}")
            posix_mode.end_script(shell, 2)
            return 1
    if old and "r" in old.flags:
        shell.warn(f"{function.name}: readonly function")
        return 1
    from_file = shell.frames or shell.script
    unfiled = "environment" if shell.input_flag == "c" else "main"
    flags = old.flags if old else "x" * ("allexport" in shell.options and not shell.dash)
    define(shell, function, shell.source if from_file else unfiled, flags)
    return 0


def enter(shell: "Shell", name: str, source: str, arguments: Sequence[str]) -> None:
    """Push a frame, for the caller to `leave`."""
    typed = shell.interactive and not shell.frames
    line = shell.input_line - 1 if typed else shell.line + shell.line_shift
    shell.frames.append(Frame(name, source, line, arguments, (shell.line, shell.line_shift)))
    shell.line_shift = 0


def leave(shell: "Shell") -> None:
    shell.line, shell.line_shift = shell.frames.pop().resume


async def call(shell: "Shell", definition: Definition, argv: list[str]) -> int:
    limit = ("FUNCNEST" in shell.variables.table and shell.variables.get("FUNCNEST")) or ""
    if limit.isdecimal() and len(limit) < 9 and 0 < int(limit) <= len(shell.frames):
        shell.warn(f"{argv[0]}: maximum function nesting level exceeded ({limit})")
        raise Abandon(1)
    name, size, arguments = argv[0], size_of(shell.arguments), argv[1:]
    with shell.deeper(name, "function", size):
        enter(shell, name, definition.source, arguments)
        outer = shell.arguments, shell.loops
        shell.arguments, shell.loops = arguments, 0
        scope = shell.variables.push_scope(name, is_function=True)
        suspended = {} if "t" in definition.flags else shell.traps.suspend()
        option_offset = shell.option_offset
        try:
            try:
                if "DEBUG" in shell.traps.actions:
                    shell.line = definition.function.line
                    await shell.traps.fire("DEBUG")
                body = definition.function.body
                status = await shell.run(body.body if isinstance(body, tree.Group) else body)
            except Return as leaving:
                status = leaving.status
            if "RETURN" in shell.traps.actions:
                await shell.traps.fire("RETURN")
            return status
        finally:
            leave(shell)
            shell.traps.resume(suspended)
            if "OPTIND" in scope.hidden:
                shell.option_offset = option_offset
            shell.variables.pop_scope()
            if scope.options is not None:
                shell.options = {*scope.options}
            shell.arguments, shell.loops = outer

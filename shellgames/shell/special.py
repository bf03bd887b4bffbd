"""Variables that the shell computes each time they are read, such as RANDOM and LINENO."""

import functools
import random
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from shellgames.shell.syntax.printer import format_command
from shellgames.shell.variables import Variable

if TYPE_CHECKING:
    from shellgames.shell import Shell


class Generator:
    """Bash's generator for RANDOM, so that a seed gives the numbers that it gives there."""

    def __init__(self, seed: int | None = None) -> None:
        self._state = random.getrandbits(31) if seed is None else seed % (1 << 32)
        self._last = 0

    def next(self) -> int:
        last = self._last
        while self._last == last:
            self._state = (self._state or 123459876) * 16807 % 0x7FFFFFFF
            self._last = (self._state >> 16 ^ self._state) & 0x7FFF
        return self._last


def _call_stack(shell: "Shell", values: Iterable[object], outermost: object) -> list[object]:
    return [*values, outermost] if shell.script else [*values]


def _line_number(shell: "Shell") -> int:
    typed = shell.interactive and not shell.frames
    return shell.input_line - 1 if typed else shell.line + shell.line_shift


def _function_names(shell: "Shell") -> list[object]:
    names = [frame.name for frame in reversed(shell.frames)]
    return _call_stack(shell, names, "main") if shell.variables.function_scope() else []


def _argument_lists(shell: "Shell") -> list[Sequence[str]]:
    calls = [frame.arguments for frame in reversed(shell.frames)]
    if "extdebug" in shell.shopts:
        return [*calls, shell.first_arguments]
    return [] if shell.variables.function_scope() else [*calls, shell.first_arguments]


_INTEGERS = {"RANDOM", "SRANDOM", "SECONDS", "HISTCMD", "BASHPID"}
_READ_ONLY = {"SHELLOPTS", "BASHOPTS"}
_ALWAYS_LISTED = {"_", "BASH_LINENO", "BASH_SOURCE", *_READ_ONLY}
_LISTED_EMPTY = {"BASH_ARGC", "BASH_ARGV", "DIRSTACK", "GROUPS"}


@functools.cache
def _readers() -> dict[str, Callable[["Shell"], object]]:
    """A list stands for an indexed array, and a dict for an associative one."""
    return {
        "BASH_ALIASES": lambda shell: shell.aliases,
        "BASH_CMDS": lambda shell: {name: path for name, (path, _) in shell.hashed.items()},
        "BASH_ARGC": lambda shell: [*map(len, _argument_lists(shell))],
        "BASH_ARGV": lambda shell: [word for each in _argument_lists(shell) for word in each[::-1]],
        "COMP_WORDBREAKS": lambda shell: " \t\n\"'@><=;|&(:",
        "_": lambda shell: shell.last_argument,
        "RANDOM": lambda shell: shell.random.next(),
        "SRANDOM": lambda shell: random.getrandbits(32),
        "SECONDS": lambda shell: int(time.time() - shell.started),
        "EPOCHSECONDS": lambda shell: int(time.time()),
        "EPOCHREALTIME": lambda shell: f"{time.time():.6f}",
        "LINENO": _line_number,
        "HISTCMD": lambda shell: shell.history.next_number - 1,
        "BASHPID": lambda shell: shell.process.pid,
        "BASH_ARGV0": lambda shell: shell.name,
        "BASH_SUBSHELL": lambda shell: shell.subshell_number,
        "BASH_COMMAND": lambda shell: format_command(shell.command) if shell.command else "",
        "SHELLOPTS": lambda shell: ":".join(sorted(shell.options)),
        "BASHOPTS": lambda shell: ":".join(sorted(shell.shopts)),
        "PIPESTATUS": lambda shell: shell.pipe_status,
        "GROUPS": lambda shell: [*shell.process.files.credentials.groups],
        "DIRSTACK": lambda shell: [shell.cwd, *shell.directories],
        "FUNCNAME": _function_names,
        "BASH_LINENO": lambda shell: _call_stack(shell, (f.line for f in shell.frames[::-1]), 0),
        "BASH_SOURCE": lambda shell: _call_stack(
            shell, (frame.source for frame in shell.frames[::-1]), shell.script
        ),
    }


COMPUTED = frozenset(_readers())


def compute(shell: "Shell", name: str) -> Variable | None:
    if name not in COMPUTED or (shell.dash and not (shell.ash and name == "RANDOM")):
        return None
    if name in shell.ordinary:
        return None
    value = _readers()[name](shell)
    if isinstance(value, dict):
        return Variable(None, "A", {**value})
    if isinstance(value, list):
        return Variable.array(map(str, value))
    return Variable(str(value), "i" * (name in _INTEGERS) + "r" * (name in _READ_ONLY))


def listed(shell: "Shell") -> dict[str, Variable]:
    """Return all variables as a listing shows them: most computed ones have no value there."""
    shown = {}
    for name in () if shell.dash else COMPUTED - shell.ordinary:
        if name in _ALWAYS_LISTED or (name == "BASH_ARGC" and shell.interactive):
            variable = compute(shell, name)
        elif name in ("FUNCNAME", "PIPESTATUS") and (array := compute(shell, name)):
            variable = array if array.elements else Variable(None, "a")
        elif name in ("BASH_ALIASES", "BASH_CMDS"):
            variable = Variable.array((), "A")
        elif name in _LISTED_EMPTY:
            variable = Variable.array(())
        else:
            variable = Variable(None, "i" * (name in _INTEGERS - {"SECONDS"}))
        if variable and (variable.is_set or name != "PIPESTATUS"):
            shown[name] = variable
    return dict(sorted((shown | shell.variables.table).items()))


def set_names(shell: "Shell") -> list[str]:
    """Return the names of the variables that have a value."""
    return [
        name
        for name, variable in listed(shell).items()
        if variable.is_set or (name in COMPUTED and not variable.is_array)
    ]

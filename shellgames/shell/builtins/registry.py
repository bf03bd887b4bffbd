"""The table of builtins, and one run of one of them."""

import functools
import importlib
import pkgutil
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from shellgames.personas import rootfs_of
from shellgames.posix.options import Options
from shellgames.posix.text import decode, encode
from shellgames.shell import ash, builtins, posix_mode
from shellgames.shell.assignment import REFERENCE, Element
from shellgames.shell.errors import Abandon, BadExpression, ShellError, VariableError
from shellgames.shell.predicates import parse_integer

if TYPE_CHECKING:
    from shellgames.shell import Shell

Main: TypeAlias = Callable[["Invocation"], Awaitable[int]]
MISUSE = 2
_NO_OPTIONS = Options()
_builtins: dict[str, "Builtin"] = {}
_WITHOUT_HELP = (":", "true", "false", "echo", "test", "[")
# Where dash's builtin takes other options than bash's.
_DASH_OPTIONS: dict[str, str | None] = dict.fromkeys(("alias", "eval", "exec", "local", "type"))
_DASH_OPTIONS |= {"cd": "LP", "export": "p", "readonly": "p", "hash": "r", "jobs": "lp"}
_DASH_OPTIONS |= {"printf": "", "read": "rp:", "trap": "", "umask": "S", "unset": "fv", "wait": ""}
_DASH_USAGES = {
    "getopts": "Usage: getopts optstring var [arg...]",
    "kill": "Usage: kill [-s sigspec | -signum | -sigspec] [pid | job]... or\nkill -l [exitstatus]",
    "printf": "usage: printf format [arg ...]",
}


class Misuse(Exception):
    """Prints the message, if there is one, and the builtin's usage."""


class ArrayArgument(str):
    """The argument `name=(...)` of `declare` and its kin, with its elements expanded."""

    elements: list[Element]

    def __new__(cls, source: str, elements: list[Element]) -> "ArrayArgument":
        argument = super().__new__(cls, source)
        argument.elements = elements
        return argument

    @property
    def name(self) -> str:
        return self.partition("=")[0].removesuffix("+")


class Invocation:
    def __init__(self, shell: "Shell", argv: list[str]) -> None:
        self.shell = shell
        self.name = argv[0]
        self.operands = argv[1:]
        self.options = _NO_OPTIONS
        self.status = 0

    async def write(self, data: str | bytes) -> None:
        try:
            await self.shell.process.stream(1).write(
                encode(data) if isinstance(data, str) else data
            )
        except OSError as error:
            reason = (
                f"{self.name}: I/O error" if self.shell.dash else f"write error: {error.strerror}"
            )
            raise ShellError(reason) from None

    async def print(self, lines: Iterable[str]) -> None:
        for line in lines:
            await self.write(f"{line}\n")
            await self.shell.checkpoint()

    def fail(self, message: str, status: int = 1) -> None:
        """Print `name: message`, and go on, to end with `status`."""
        self.shell.warn(f"{self.name}: {message}")
        if self.shell.dash and posix_mode.is_special(self.shell, self.name):
            posix_mode.end_script(self.shell, MISUSE)
        self.status = status

    def number(
        self, text: str, complaint: str = "numeric argument required", status: int = 1
    ) -> int:
        number = parse_integer(text)
        if number is None or (number < 0 and self.shell.dash):
            if self.shell.dash:
                raise ShellError(f"Illegal number: {text}", MISUSE)
            raise ShellError(f"{text}: {complaint}", status)
        return number

    def refuse_if_restricted(self, subject: str = "") -> None:
        if self.shell.restricted:
            raise ShellError(f"{subject}: restricted".removeprefix(": "))

    def require_name(self, text: str, *, subscript: bool = False, status: int = 1) -> None:
        match = REFERENCE.fullmatch(text)
        if not match or (match[2] and not subscript):
            if self.shell.dash:
                raise ShellError(f"{text}: bad variable name", MISUSE)
            raise ShellError(f"`{text}': not a valid identifier", status)

    def parse_options(self, letters: str) -> None:
        """Read options as getopt(3) does. If `letters` starts with `+`, `+x` gives the key "+x"."""
        given, words = [], self.operands
        if not words or not words[0].startswith(("-", "+")):
            return
        signs = "-+" if letters.startswith("+") else "-"
        index = 0
        while index < len(words) and len(word := words[index]) > 1 and word[0] in signs:
            index += 1
            if word == "--":
                break
            for end, letter in enumerate(word[1:], start=2):
                if letter in ":+" or letter not in letters:
                    raise Misuse(f"{word[0]}{letter}: invalid option")
                key = word[0].strip("-") + letter
                if f"{letter}:" not in letters:
                    given.append((key, ""))
                    continue
                if not word[end:] and index == len(words):
                    raise Misuse(f"-{letter}: option requires an argument")
                given.append((key, word[end:] or words[index]))
                index += not word[end:]
                break
        self.options, self.operands = Options(given), words[index:]


@dataclass(frozen=True)
class Builtin:
    main: Main
    usage: str
    options: str | None
    in_dash: bool

    async def run(self, shell: "Shell", argv: list[str]) -> int:
        call = Invocation(shell, argv)
        try:
            if argv[1:2] == ["--help"] and not shell.dash and call.name not in _WITHOUT_HELP:
                await call.write(recorded_help(shell, ["--", call.name]))
                return MISUSE
            options = _DASH_OPTIONS.get(call.name, self.options) if shell.dash else self.options
            if (options := self.options if shell.ash else options) is not None:
                call.parse_options(options)
            return await self.main(call)
        except Misuse as misuse:
            self._complain(call, str(misuse))
            status = MISUSE
        except ShellError as error:
            if error.fatal:
                raise
            if isinstance(error, VariableError) and not shell.dash:
                shell.warn(error.message)
            else:
                call.fail(error.message)
            if isinstance(error, BadExpression) and error.entirely:
                raise Abandon(1, entirely=True) from None
            status = MISUSE if shell.dash and isinstance(error, VariableError) else error.status
        if status == MISUSE and posix_mode.is_special(shell, call.name):
            posix_mode.end_script(shell, status)
        return status

    def _complain(self, call: Invocation, message: str) -> None:
        if call.shell.dash and message.endswith(": invalid option"):
            call.fail(f"Illegal option {message.partition(':')[0]}")
        elif call.shell.dash and call.name in _DASH_USAGES:
            call.fail(_DASH_USAGES[call.name])
        else:
            if message:
                call.fail(message)
            call.shell.write_error(f"{call.name}: usage: {self.usage}\n")


def builtin(
    usage: str, options: str | None = "", *, in_dash: bool = True
) -> Callable[[Main], Main]:
    """Register the builtin that the first word of `usage` names.

    `options` is for `Invocation.parse_options`; with None, every argument is an operand.
    """

    def register(main: Main) -> Main:
        _builtins[usage.partition(" ")[0]] = Builtin(main, usage, options, in_dash)
        return main

    return register


@functools.cache
def all_builtins() -> Mapping[str, Builtin]:
    for module in pkgutil.iter_modules(builtins.__path__, f"{builtins.__name__}."):
        importlib.import_module(module.name)
    return dict(sorted(_builtins.items()))


def find_builtin(shell: "Shell", name: str) -> Builtin | None:
    found = all_builtins().get("cd" if name == "chdir" and shell.dash else name)
    if found is None or name in shell.disabled_builtins:
        return None
    return (
        found if found.in_dash or not shell.dash or (shell.ash and name in ash.BUILTINS) else None
    )


def builtin_names(shell: "Shell") -> list[str]:
    return [name for name in all_builtins() if find_builtin(shell, name)]


def recorded_help(shell: "Shell", arguments: list[str]) -> str:
    """Return what the real bash's `help` printed. With no recording, the usage lines must do."""
    recorded = rootfs_of(shell.process.memory.machine.image).program("bash help")
    if recorded and (recording := recorded.runs.get(" ".join(arguments))):
        return decode(recording.stdout)
    names = [name for name in all_builtins() if arguments[-1:] in ([], [name])]
    return "".join(f"{name}: {all_builtins()[name].usage}\n" for name in names)


def help_topics(shell: "Shell") -> list[str]:
    recorded = rootfs_of(shell.process.memory.machine.image).program("bash help")
    if recorded is None:
        return [*all_builtins()]
    return [words[3:] for words in recorded.runs if words.startswith("-- ")]

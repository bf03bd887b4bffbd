"""Command-line options, parsed and refused as GNU's `getopt_long` does it."""

import copy
import re
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple, overload

from shellgames.posix.errors import Unsupported, UsageError

# A line of a help text, such as ` -o, --output <list>   columns`.
_DOCUMENTED = re.compile(
    r"^[ \t]+(?=-)(?:-(\w)\b(?:, *)?)?(?:--(\w[\w-]+))?( ?\[[=<]|=\w| <| [A-Z]{2}|)", re.MULTILINE
)


class Argument(Enum):
    NONE = ""
    REQUIRED = "="
    OPTIONAL = "=?"


class Option(NamedTuple):
    key: str
    argument: Argument
    lacking: bool


class Options:
    """The options that were given, each under the first name of its declaration."""

    def __init__(self, given: Sequence[tuple[str, str]] = ()) -> None:
        self.given = given  # in order; the value is "" where there is none
        self._last = dict(given)

    def __contains__(self, key: str) -> bool:
        return key in self._last

    @overload
    def get(self, key: str) -> str | None: ...
    @overload
    def get(self, key: str, default: str) -> str: ...
    def get(self, key: str, default: str | None = None) -> str | None:
        return self._last.get(key, default)

    def all(self, key: str) -> list[str]:
        return [value for name, value in self.given if name == key]

    def last_of(self, *keys: str) -> str | None:
        """Return which of several rival options came last."""
        return next((name for name, _ in reversed(self.given) if name in keys), None)


class Grammar:
    """Options are declared as in "r|R|recursive n|lines= color=?".

    Names of one letter are short options. "=" takes an argument and "=?" may take one; a name
    can have its own, as in "b|backup=?", where only the long form does. A leading "+" stops at
    the first operand. `lacks` declares the real program's options that ours does not have.
    """

    def __init__(self, declared: str, lacks: str = "") -> None:
        self._stops_at_operand = declared.startswith("+")
        self._options: dict[str, Option] = {}
        self._is_lenient = False
        self._declare(f"help version {lacks}", lacking=True)
        self._declare(declared.removeprefix("+"), lacking=False)

    def lenient(self) -> "Grammar":
        """Return a grammar that accepts the options which this one lacks."""
        twin = copy.copy(self)
        twin._is_lenient = True
        twin._options = {
            name: option._replace(lacking=option.key in ("help", "version"))
            for name, option in self._options.items()
        }
        return twin

    def completed(self, help_text: str) -> "Grammar":
        """Add what the real program's help lists: other spellings, and options that ours lacks."""
        twin = copy.copy(self)
        options = twin._options = {**self._options}
        for short, long, value in _DOCUMENTED.findall(help_text):
            names = [name for name in (short, long) if name]
            argument = Argument("=?" if value.lstrip()[:1] == "[" else "=" * bool(value))
            new = Option("".join(names[:1]), argument, not self._is_lenient)
            option = next((options[name] for name in names if name in options), new)
            options |= {name: option for name in names if name not in options}
        return twin

    def _declare(self, declarations: str, *, lacking: bool) -> None:
        for declaration in declarations.split():
            spellings = [each.partition("=") for each in declaration.split("|")]
            shared = Argument("".join(spellings[-1][1:]))
            for name, equals, mark in spellings:
                argument = Argument(equals + mark) if equals else shared
                if argument is Argument.OPTIONAL and len(name) == 1 and not equals:
                    argument = Argument.NONE
                self._options[name] = Option(spellings[0][0], argument, lacking)

    def parse(self, arguments: Sequence[str]) -> tuple[Options, list[str]]:
        given: list[tuple[str, str]] = []
        operands: list[str] = []
        pending = list(reversed(arguments))
        while pending:
            word = pending.pop()
            if word == "--":
                break
            if word.startswith("--"):
                given.append(self._long(word, pending))
            elif word.startswith("-") and word != "-":
                given += self._short(word, pending)
            else:
                operands.append(word)
                if self._stops_at_operand:
                    break
        return Options(given), operands + pending[::-1]

    def _short(self, word: str, pending: list[str]) -> list[tuple[str, str]]:
        given = []
        for index, letter in enumerate(word[1:], start=2):
            option = self._options.get(letter)
            if option is None or option.lacking:
                raise (Unsupported if option else UsageError)(f"invalid option -- '{letter}'")
            if option.argument is Argument.NONE:
                given.append((option.key, ""))
                continue
            value = word[index:]
            if not value and option.argument is Argument.REQUIRED:
                if not pending:
                    raise UsageError(f"option requires an argument -- '{letter}'")
                value = pending.pop()
            return [*given, (option.key, value)]
        return given

    def _long(self, word: str, pending: list[str]) -> tuple[str, str]:
        prefix, equals, value = word[2:].partition("=")
        names = [name for name in self._options if len(name) > 1 and name.startswith(prefix)]
        if prefix in names:
            names = [prefix]
        if len({self._options[name] for name in names}) > 1:
            rivals = " ".join(f"'--{name}'" for name in names)
            raise UsageError(f"option '{word}' is ambiguous; possibilities: {rivals}")
        if not names or self._options[names[0]].lacking:
            raise (Unsupported if names else UsageError)(f"unrecognized option '{word}'")
        option = self._options[names[0]]
        if equals and option.argument is Argument.NONE:
            raise UsageError(f"option '--{names[0]}' doesn't allow an argument")
        if not equals and option.argument is Argument.REQUIRED:
            if not pending:
                raise UsageError(f"option '--{names[0]}' requires an argument")
            value = pending.pop()
        return option.key, value

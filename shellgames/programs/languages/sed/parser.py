"""sed's scripts, read a character at a time so that errors name the place that GNU names."""

import re
from collections.abc import Iterator

from shellgames.posix.errors import Failure
from shellgames.posix.patterns import Pattern, PatternError, Syntax, compile_pattern
from shellgames.posix.text import encode
from shellgames.programs.languages.sed.escapes import (
    parse_replacement,
    unescape_pattern,
    unescape_text,
)
from shellgames.programs.languages.sed.script import Address, Command, Substitution

_BLANKS = re.compile(r"[ \t]*")
_GAP = re.compile(r"[\s;]*")
_DIGITS = re.compile(r"[0-9]{0,18}")
_LABEL = re.compile(r"[^\s;}#]*")
_LINE = re.compile(r"[^\n]*")
_TEXT = re.compile(r"(?:[^\\\n]++|\\.?)*+", re.DOTALL)
_BRACKET = re.compile(r"\[\^?\]?(?:\[([:.=]).*?\1\]|[^]\n])*+\]")


class Parser:
    def __init__(self, syntax: Syntax, *, sandboxed: bool, in_utf8: bool) -> None:
        self._in_utf8 = in_utf8
        self.commands: list[Command] = []
        self._syntax = syntax
        self._sandboxed = sandboxed
        self._blocks: list[tuple[Command, str]] = []
        self._unfinished: Command | None = None  # an `a\` whose text is in the next -e
        self._source = self._origin = ""
        self._at = 0

    def parse(self, source: str, origin: str) -> Iterator[None]:
        """Add a piece of script, yielding between commands. `origin` starts each complaint."""
        self._source, self._origin, self._at = source, origin, 0
        if command := self._unfinished:
            self._unfinished = None
            self._text_lines(command)
        while True:
            self._read(_GAP)
            if self._at == len(source):
                return
            self._command()
            yield

    def finish(self) -> list[Command]:
        if self._blocks:
            raise Failure(f"{self._blocks[-1][1]}: unmatched `{{'", 1)
        labels = {each.text: index for index, each in enumerate(self.commands) if each.name == ":"}
        labels[""] = len(self.commands)
        for command in self.commands:
            if command.name in "btT":
                if command.text not in labels:
                    raise Failure(f"can't find label for jump to `{command.text}'", 1)
                command.target = labels[command.text]
        return self.commands

    def _place(self, at: int) -> str:
        if self._origin.startswith("file"):
            return f"{self._origin} line {self._source.count(chr(10), 0, max(self._at - 1, 0)) + 1}"
        return f"{self._origin}, char {len(encode(self._source[:at]))}"

    def _error(self, message: str) -> Failure:
        return Failure(f"{self._place(self._at)}: {message}", 1)

    def _read(self, form: re.Pattern[str]) -> str:
        found = form.match(self._source, self._at)
        assert found is not None
        self._at = found.end()
        return found[0]

    def _peek(self) -> str:
        self._read(_BLANKS)
        return self._source[self._at : self._at + 1]

    def _next(self) -> str:
        character = self._source[self._at : self._at + 1]
        self._at += len(character)
        return character

    def _accept(self, characters: str) -> str:
        ahead = self._peek()
        return self._next() if ahead and ahead in characters else ""

    def _number(self) -> int | None:
        self._peek()
        return int(digits) if (digits := self._read(_DIGITS)) else None

    def _command(self) -> None:
        first, last = self._addresses()
        negated = bool(self._accept("!"))
        self._peek()
        name = self._next()
        if first == Address("line", 0) and not (last.kind == "pattern" if last else name == "r"):
            raise self._error("invalid usage of line address 0")
        if name == "!":
            raise self._error("multiple `!'s")
        if not name:
            raise self._error("missing command")
        if first and name in ":#":
            subject = "comments don't accept" if name == "#" else ": doesn't want"
            raise self._error(f"{subject} any addresses")
        if last and name in "qQ":
            raise self._error("command only uses one address")
        if name in "#v":
            text = self._read(_LINE if name == "#" else re.compile(r"[^\n;]*"))
            if name == "v" and [*map(int, re.findall("[0-9]{1,9}", text))] > [4, 9]:
                raise self._error("expected newer version of sed")
            return
        command = Command(name, first, last, negated)
        self.commands.append(command)
        self._arguments(command)

    def _arguments(self, command: Command) -> None:
        name = command.name
        if name == "{":
            self._blocks.append((command, self._place(0)))
        elif name == "}":
            if not self._blocks:
                raise self._error("unexpected `}'")
            if command.first:
                raise self._error("`}' doesn't want any addresses")
            self._blocks.pop()[0].target = len(self.commands)
            self._end_of_command()
        elif name in "aic":
            self._text(command)
        elif name in ":btT":
            self._peek()
            command.text = self._read(_LABEL)
            if name == ":" and not command.text:
                raise self._error('":" lacks a label')
        elif name in "rRwWe":
            command.text = self._file_name(required=name != "e")
        elif name in "sy":
            (self._substitution if name == "s" else self._transliteration)(command)
        elif name in "qQlL=dDFgGhHnNpPzx":
            command.number = self._number() if name in "qQlL" else None
            self._end_of_command()
        else:
            self._at -= 1
            byte = encode(name)[:1].decode("utf-8", "surrogateescape")
            place = self._place(self._at + 1) if name.isascii() else self._place_after_byte()
            raise Failure(f"{place}: unknown command: `{byte}'", 1)

    def _place_after_byte(self) -> str:
        self._source = self._source[: self._at] + "?"
        return self._place(self._at + 1)

    def _end_of_command(self) -> None:
        if self._peek() not in ("}", "#") and self._next() not in ("", "\n", ";"):
            raise self._error("extra characters after command")

    def _file_name(self, *, required: bool = True) -> str:
        if self._sandboxed:
            raise self._error("e/r/w commands disabled in sandbox mode")
        self._peek()
        if not (name := self._read(_LINE)) and required:
            raise self._error("missing filename in r/R/w/W commands")
        return name

    def _addresses(self) -> tuple[Address | None, Address | None]:
        first = self._address()
        if first and first.kind in "+~":
            raise self._error("invalid usage of +N or ~N as first address")
        if not first or not self._accept(","):
            return first, None
        if not (last := self._address()):
            self._next()
            raise self._error("unexpected `,'")
        return first, last

    def _address(self) -> Address | None:
        if opener := self._accept("/\\"):
            source = self._delimited(self._next() if opener == "\\" else "/", is_pattern=True)
            if source is None:
                raise self._error("unterminated address regex")
            flags = ""
            while flag := self._accept("IM"):
                flags += flag
            return Address("pattern", pattern=self._pattern(source, flags))
        if sign := self._accept("+~"):
            return Address("+" if sign == "+" else "~", self._number() or 0)
        if self._accept("$"):
            return Address("last")
        if (number := self._number()) is None:
            return None
        step = self._number() if self._accept("~") else None
        return Address("step", number, step) if step else Address("line", number)

    def _delimited(self, delimiter: str, *, is_pattern: bool) -> str | None:
        pieces: list[str] = []
        while True:
            if is_pattern and delimiter != "[" and self._source.startswith("[", self._at):
                if not (bracket := _BRACKET.match(self._source, self._at)):
                    self._read(_LINE)
                    return None
                pieces.append(bracket[0])
                self._at = bracket.end()
                continue
            character = self._next()
            if not character or (character == "\n" != delimiter):
                self._at -= len(character)
                return None
            if character == delimiter:
                return "".join(pieces)
            if character == "\\":
                character = self._next()
                bare = character == "\n" or (
                    character == delimiter and (is_pattern or character != "&")
                )
                pieces.append("" if bare else "\\")
            pieces.append(character)

    def _pattern(self, source: str, flags: str) -> Pattern | None:
        ignore_case, multiline = "I" in flags.upper(), "M" in flags.upper()
        if not source:
            if ignore_case or multiline:
                raise self._error("cannot specify modifiers on empty regexp")
            return None
        if any(re.fullmatch(r"\[:[a-z]+:\]", each[0]) for each in _BRACKET.finditer(source)):
            raise Failure("character class syntax is [[:space:]], not [:space:]", 1)
        try:
            return compile_pattern(
                unescape_pattern(source),
                self._syntax,
                ignore_case=ignore_case,
                multiline=multiline,
                in_utf8=self._in_utf8,
            )
        except PatternError as error:
            raise self._error(str(error)) from None

    def _two_parts(self, name: str) -> tuple[str, str]:
        delimiter = self._next()
        left = self._delimited(delimiter, is_pattern=name == "s")
        right = None if left is None else self._delimited(delimiter, is_pattern=False)
        if left is None or right is None:
            raise self._error(f"unterminated `{name}' command")
        return left, right

    def _substitution(self, command: Command) -> None:
        source, replacement = self._two_parts("s")
        edit = command.substitution = Substitution(None, parse_replacement(replacement))
        self._flags(command, edit)
        edit.pattern = self._pattern(source, edit.flags)
        highest = max((each for each in edit.replacement if isinstance(each, int)), default=0)
        if edit.pattern and highest > edit.pattern.groups:
            raise self._error(f"invalid reference \\{highest} on `s' command's RHS")

    def _flags(self, command: Command, edit: Substitution) -> None:
        while self._peek() not in ("}", "#"):
            if (number := self._number()) is not None:
                if "#" in edit.flags:
                    raise self._error("multiple number options to `s' command")
                if not number:
                    raise self._error("number option to `s' command may not be zero")
                edit.occurrence, edit.flags = number, edit.flags + "#"
                continue
            flag = self._next()
            if flag in ("", "\n", ";") or (flag == "\r" and self._accept("\n")):
                return
            if flag not in "gpiImMew":
                raise self._error("unknown option to `s'")
            if flag in "gp" and flag in edit.flags:
                raise self._error(f"multiple `{flag}' options to `s' command")
            edit.flags += flag
            if flag == "w" or (flag == "e" and self._sandboxed):
                command.text = self._file_name()

    def _transliteration(self, command: Command) -> None:
        source, target = map(unescape_text, self._two_parts("y"))
        if len(source) != len(target):
            raise self._error("strings for `y' command are different lengths")
        command.table = str.maketrans(source[::-1], target[::-1])
        self._end_of_command()

    def _text(self, command: Command) -> None:
        if not self._peek():
            raise self._error("expected \\ after `a', `c' or `i'")
        if self._accept("\\"):
            if self._at == len(self._source):
                self._unfinished = command
                return
            self._at += self._source[self._at] == "\n"
        self._text_lines(command)

    def _text_lines(self, command: Command) -> None:
        text = self._read(_TEXT)
        if (len(text) - len(text.rstrip("\\"))) % 2:
            text, self._unfinished = text[:-1], command
        command.text += unescape_text(text) + "\n"

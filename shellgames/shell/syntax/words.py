"""Parsing one word: its quotes and expansions."""

import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

from shellgames.posix import escapes
from shellgames.posix.text import decode, encode
from shellgames.shell.errors import Incomplete
from shellgames.shell.syntax import tree
from shellgames.shell.syntax.scanner import Scanner
from shellgames.shell.syntax.tree import Part, Text, Word

WORD_ENDS = " \t\n;&|<>()"
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SHORT_PARAMETER = re.compile(rf"{NAME.pattern}|[0-9@*#?$!-]")
_LONG_PARAMETER = re.compile(rf"{NAME.pattern}|[0-9]{{1,18}}|[@*#?$!-]")
_PREFIX = re.compile(r"#(?=\w|[@*#?$!-]\})|!(?=[\w@*#]|\?\})")
_OPERATOR = re.compile(r":?[-=?+]|##?|%%?|/[/#%]?|\^\^?|,,?|~~?|@[QEPAKakUuL](?=\})|[@*](?=\})|:")
_POSIX_OPERATOR = re.compile(r":?[-=?+]|##?|%%?")
_ANSI_C = re.compile(r"\$'(?:\\.|[^'\\])*+'", re.DOTALL)
_BACKQUOTED = re.compile(r"`(?:\\.|[^`\\])*+`", re.DOTALL)
_ASSIGNED = re.compile(rf"({NAME.pattern})?(?=\[|\+?=)")
_EQUALS = re.compile(r"\+?=")
_QUOTED = re.compile(r"""\\.|'[^']*'|"[^"]*"|\$\([^)]*\)|\$\{[^}]*\}""")
_SPLIT_DOLLAR = re.compile(r"\$\w{0,64}\\\n")
TILDE = re.compile(r"~([\w.+-]*)(?=[/:]|\Z)")
_ASSIGNED_TILDE = re.compile(r"(?:^|(?<=:))~([\w.+-]*)(?=[/:]|\Z)")
_EXPANDS = re.compile(r"[*?({]|\[.", re.DOTALL)


@functools.lru_cache(maxsize=32)
def _plain_run(ends: str) -> re.Pattern[str]:
    return re.compile(rf"""[^{re.escape(ends)}\\'"$`]+""")


def _name_in_complaints(parts: Sequence[Part], source: str) -> None:
    for part in parts:
        if isinstance(part, tree.BadSubstitution):
            part.source = source


def make_word(parts: Sequence[Part], source: str) -> Word:
    _name_in_complaints(parts, source)
    values = []
    for part in parts:
        if not isinstance(part, Text):
            return Word(parts, source)
        if not part.quoted and (_EXPANDS.search(part.value) or ("[" in part.value and parts[1:])):
            return Word(parts, source)
        values.append(part.value)
    return Word(parts, source, "".join(values))


class WordParser(Scanner, ABC):
    _tilde = TILDE  # the form that the word being parsed knows
    in_arguments = False  # past a command's name, where a subscript cannot span words

    @abstractmethod
    def substituted_commands(self) -> tree.Command:
        """Parse up to and including the `)` of `$(`, `<(` or `>(`."""

    @abstractmethod
    def array_literal(self) -> tree.ArrayLiteral:
        """Parse from `(` to `)`."""

    def word(self, *, arrays: bool = False, element: bool = False) -> Word:
        """Parse a word. `arrays` allows `name=(...)`, and `element` allows `[key]=value`."""
        start = self.position
        target = _ASSIGNED.match(self.text, start)
        outer, self._tilde = self._tilde, _ASSIGNED_TILDE
        try:
            if target and bool(target[1]) != element and (word := self._assignment(target, arrays)):
                return word
            self.position, self._tilde = start, TILDE
            parts = with_tildes(self._word_parts(), TILDE)
        finally:
            self._tilde = outer
        return make_word(parts, self.text[start : self.position])

    def _assignment(self, target: re.Match[str], arrays: bool) -> Word | None:
        self.position = target.end()
        name, subscript = target[1] or "", None
        head: list[Part] = [Text(name)]
        if self.at("["):
            end = -1 if self.dash else self.closing(self.position)
            leads = arrays and not self.in_arguments
            if end < 0 and name and leads and not self.dash:
                raise self.unclosed("]")
            inside = self.text[self.position + 1 : end] if end >= 0 else ""
            spaced = name and not leads and " " in _QUOTED.sub("", inside)
            if end < 0 or spaced or not _EQUALS.match(self.text, end + 1):
                return None
            subscript = self.enclosed(end)
            head += [Text("["), *subscript.parts, Text("]")]
        equals = self.take(_EQUALS)
        if not (name or subscript) or (self.dash and equals != "="):
            return None
        start = self.position
        parts: list[Part] = []
        if arrays and self.at("(") and not self.dash:
            parts.append(self.array_literal())
        rest = self._word_parts()
        is_argument = (self.dash or self.strict) and self.in_arguments and not arrays
        parts += rest if is_argument else with_tildes(rest, _ASSIGNED_TILDE)
        value = make_word(parts, self.text[start : self.position])
        word = make_word([*head, Text(equals), *parts], self.text[target.start() : self.position])
        _name_in_complaints(parts, value.source)
        word.assignment = tree.Assignment(name, subscript, equals == "+=", value)
        return word

    def enclosed(self, end: int) -> Word:
        """Parse what lies between the bracket here and the one at `end`, and move past it."""
        source = self.text[self.position + 1 : end]
        with self.nested(), self.reading(source):
            parts = self.parts("")
        self.position = end + 1
        return make_word(parts, source)

    def _word_parts(self) -> list[Part]:
        parts = self.parts(WORD_ENDS)
        while not self.dash:
            last = parts[-1] if parts else None
            if self.at(("<(", ">(")):
                direction = self.text[self.position]
                self.position += 2
                parts.append(tree.ProcessSubstitution(direction, self.substituted_commands()))
            elif self.extglob and self.at("(") and _opens_pattern_group(last):
                parts += self.parenthesized()
            else:
                break
            parts += self.parts(WORD_ENDS)
        return parts

    def parenthesized(self) -> list[Part]:
        """Parse a group of a pattern or regular expression, in which blanks and `|` are text."""
        end = self.closing(self.position)
        if end < 0:
            raise self.unclosed(")")
        return [Text("("), *self.enclosed(end).parts, Text(")")]

    def parts(self, ends: str, *, quoted: bool = False, escapable: str = '$`"\\') -> list[Part]:
        """Parse up to one of `ends`. If `quoted`, a backslash only quotes what is `escapable`."""
        parts: list[Part] = []
        plain = _plain_run(ends)
        while True:
            self.count_piece()
            if run := self.take(plain):
                parts.append(Text(run, quoted))
            character = self.text[self.position : self.position + 1]
            if not character or character in ends:
                return parts
            if character == "\\":
                parts += self._backslash(escapable if quoted else None)
            elif character == "$":
                parts.append(self._dollar(quoted, in_braces="}" in escapable))
            elif character == "`":
                parts.append(self._backquoted(quoted and '"' in escapable))
            elif character == '"' and (not quoted or '"' in escapable):
                parts.append(self._double_quoted())
            elif quoted and "}" in escapable and not (self.dash or self.strict):
                parts += self._kept_quotes()
            elif quoted:
                parts.append(Text(character, True))
                self.position += 1
            else:
                parts.append(self._single_quoted())

    def document(self, text: str, line: int = 1) -> Word:
        """Parse the body of a here-document, or a prompt."""
        with self.reading(text):
            self._line = line
            parts = self.parts("", quoted=True, escapable="$`\\")
        for part in parts:
            if isinstance(part, tree.Parameter) and part.name == "*" and not self.dash:
                part.name = "@"  # joined by spaces here, whatever IFS is
        return make_word(parts, text)

    def _kept_quotes(self) -> list[Part]:
        """In `"${name-'...'}"` the single quotes stay, but they hide a `}`."""
        end = self.text.find("'", self.position + 1)
        if end < 0:
            raise self.unclosed("'")
        inside, self.position = self.text[self.position + 1 : end], end + 1
        with self.nested(), self.reading(inside.replace('"', "")):
            return [Text("'", True), *self.parts("", quoted=True), Text("'", True)]

    def arithmetic(self, source: str) -> Word:
        with self.nested(), self.reading(source):
            return make_word(self.parts("", quoted=True), source)

    def double_parentheses(self) -> str | None:
        """Take `((...))` and return its inside, unless these are two nested subshells."""
        end = self.closing(self.position + 1)
        if end < 0:
            raise self.unclosed(")")
        if not self.text.startswith("))", end):
            return None
        source, self.position = self.text[self.position + 2 : end], end + 2
        return source

    def _backslash(self, escapable: str | None) -> list[Part]:
        following = self.text[self.position + 1 : self.position + 2]
        if following == "\n":
            self.position += 2
            return []
        if following and (escapable is None or following in escapable):
            self.position += 2
            return [Text(following, True)]
        kept = "\\'" if following == "'" else "\\"  # that quote opens nothing, even in `"${a-...}"`
        self.position += len(kept)
        return [Text(kept, True)]

    def _single_quoted(self) -> Text:
        end = self.text.find("'", self.position + 1)
        if end < 0:
            raise self.unclosed("'")
        value, self.position = self.text[self.position + 1 : end], end + 1
        return Text(value, True)

    def _double_quoted(self) -> Part:
        start = self.position
        self.position += 1
        parts = self.parts('"', quoted=True)
        if not self.at('"'):
            self.position = start
            raise self.unclosed('"')
        _name_in_complaints(parts, self.text[start + 1 : self.position])
        self.position += 1
        texts = [part.value for part in parts if isinstance(part, Text)]
        return Text("".join(texts), True) if len(texts) == len(parts) else tree.DoubleQuoted(parts)

    def _backquoted(self, in_quotes: bool) -> Part:
        source = self.take(_BACKQUOTED)
        if not source:
            raise self.unclosed("`")
        escaped = r'\\([$`\\"])' if in_quotes else r"\\([$`\\])"
        text = re.sub(escaped, r"\1", source[1:-1])
        if not self.dash:
            return tree.Backquoted(text)
        with self.nested(), self.reading(f"{text}\n)"):  # dash parses it at once
            return tree.CommandSubstitution(self.substituted_commands(), text, self.line)

    def _dollar(self, quoted: bool, in_braces: bool) -> Part:
        self.join_lines(_SPLIT_DOLLAR)
        if self.at("$'") and (in_braces or not quoted) and not self.posix:
            source = self.take(_ANSI_C)
            if not source:
                raise self.unclosed("'")
            data = escapes.unescape(encode(source[2:-1]), escapes.ANSI_C).data
            return Text(decode(data.partition(b"\0")[0]), True)
        self.position += 1
        if name := self.take(_SHORT_PARAMETER):
            return tree.Parameter(name, bare=True)
        if self.at("{"):
            with self.nested():
                return self._braced(quoted)
        if self.at("((") and (expression := self.double_parentheses()) is not None:
            return tree.Arithmetic(self.arithmetic(expression))
        if self.at("("):
            self.position += 1
            start, line, body = self.position, self.line, self.substituted_commands()
            source = self.text[start : self.position - 1]
            line += source.count("\n", 0, len(source) - len(source.lstrip()))
            return tree.CommandSubstitution(body, source, line)
        if self.at("[") and not self.dash:
            if (end := self.closing(self.position)) < 0:
                raise self.unclosed("]")
            expression, self.position = self.text[self.position + 1 : end], end + 1
            return tree.Arithmetic(self.arithmetic(expression))
        if self.at('"') and (in_braces or not quoted) and not self.dash:
            return self._double_quoted()
        return Text("$", quoted)

    def _braced(self, quoted: bool) -> Part:
        start = self.position - 1
        self.position += 1
        prefix, name = self.take(_PREFIX), self.take(_LONG_PARAMETER)
        subscript = None
        if self.at("[") and not self.dash and (end := self.closing(self.position)) >= 0:
            subscript = self.enclosed(end)
        operator = self.take(_POSIX_OPERATOR if self.posix else _OPERATOR)
        unknown = self.at("@") if not operator else operator == "@" and (not prefix or subscript)
        if unknown and name and prefix != "#" and not self.dash:
            return self._unknown_transformation(start, tree.Parameter(name, subscript, prefix))
        operands = self._operands(operator, quoted)
        bad = not name or not self.at("}") or (prefix == "#" and bool(operator))
        bad = (
            bad
            or (operator in ("*", "@") and (prefix != "!" or bool(subscript)))
            or (self.dash and prefix == "!")
        )
        bad = bad or (operator == ":" and not operands[0].source and len(operands) == 1)
        bad = bad or (subscript is not None and not (subscript.source and NAME.fullmatch(name)))
        self.parts("}")
        if not self.at("}"):
            self.position = start
            raise self.unclosed("}")
        self.position += 1
        if bad:
            return tree.BadSubstitution(self.text[start : self.position])
        return tree.Parameter(name, subscript, prefix, operator, operands)

    def _unknown_transformation(self, start: int, parameter: tree.Parameter) -> Part:
        """`${name@Z}` is an error only once there is a value."""
        self.parts("}")
        if not self.at("}"):
            self.position = start
            raise self.unclosed("}")
        self.position += 1
        parameter.operator, parameter.operands = "@!", [Word([], self.text[start : self.position])]
        return parameter

    def _operands(self, operator: str, quoted: bool) -> list[Word]:
        if not operator or operator[0] in "@*":
            return []
        if operator[-1] in "-=?+":
            outer, self._tilde = self._tilde, TILDE if operator[-1] == "=" else self._tilde
            operands = [self._operand("}", quoted)]
            self._tilde = outer
            return operands
        if operator[0] not in "/:":
            return [self._operand("}")]
        separator = operator[0]
        leading_slash = operator == "//" and self.at("/")
        self.position += leading_slash
        if separator == ":" and self.at("~"):  # an operator, and no home directory
            self.position += 1
            rest = self._operand(":}")
            operands = [make_word([Text("~"), *rest.parts], f"~{rest.source}")]
        else:
            operands = [self._operand(separator + "}")]
        while separator == ":" and self.at(":") and _awaits_colon(first := operands[0]):
            self.position += 1
            rest = self._operand(":}")
            parts = [*first.parts, Text(":"), *rest.parts]
            self.count_piece(len(parts))
            operands = [make_word(parts, f"{first.source}:{rest.source}")]
        if leading_slash:
            operands = [make_word([Text("/"), *operands[0].parts], "/" + operands[0].source)]
        if self.at(separator):
            self.position += 1
            operands.append(self._operand("}"))
        return operands

    def _operand(self, ends: str, quoted: bool = False) -> Word:
        start = self.position
        try:
            parts = self.parts(ends, quoted=quoted, escapable='$`"\\}')
        except Incomplete as incomplete:
            incomplete.awaited = ""
            raise
        return make_word(with_tildes(parts, self._tilde), self.text[start : self.position])


def _awaits_colon(word: Word) -> bool:
    """Say whether an expression has the `?` of a conditional, and not yet its `:`."""
    text = "".join(part.value for part in word.parts if isinstance(part, Text))
    return text.count(":") < min(text.count("?"), 16)


def _opens_pattern_group(part: Part | None) -> bool:
    return isinstance(part, Text) and not part.quoted and part.value.endswith(tuple("@?*+!"))


def with_tildes(parts: list[Part], form: re.Pattern[str]) -> list[Part]:
    """Split `~user` off the start of a word, and in an assignment also off each colon."""
    result: list[Part] = []
    for index, part in enumerate(parts):
        if not isinstance(part, Text) or part.quoted or "~" not in part.value:
            result.append(part)
            continue
        position = 0
        for match in form.finditer(part.value):
            misplaced = index > 0 if match.start() == 0 else form is TILDE
            if misplaced or (match.end() == len(part.value) and index + 1 < len(parts)):
                continue
            result += [Text(part.value[position : match.start()]), tree.Tilde(match[1])]
            position = match.end()
        result.append(Text(part.value[position:]))
    return result

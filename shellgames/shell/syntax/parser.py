"""The grammar of commands, by recursive descent."""

import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

from shellgames.shell.errors import Incomplete, ParseError
from shellgames.shell.syntax import tree
from shellgames.shell.syntax.conditional import ConditionalParser
from shellgames.shell.syntax.scanner import BASH, Dialect
from shellgames.shell.syntax.tokens import END, Tokenizer
from shellgames.shell.syntax.tree import Command, Redirect, Word
from shellgames.shell.syntax.words import NAME, make_word

CACHED_CHARACTERS = 8192  # profile files and typed lines, but no big scripts
DECLARATIONS = frozenset({"declare", "typeset", "local", "export", "readonly", "alias"})
_TAKE_ARRAYS = DECLARATIONS | {"eval", "let"}
_LIST_ENDS = frozenset({"then", "else", "elif", "fi", "do", "done", "esac", "}", ")", END})
_CLAUSE_ENDS = (";;", ";&", ";;&")
_COMPOUND_STARTS = ("{", "(", "if", "while", "until", "for", "case", "select", "[[")
_NO_FUNCTIONS = {"break", "continue", "eval", "exec", "exit", "export", "local", "readonly"}
_NO_FUNCTIONS |= {"return", "set", "shift", "times", "trap", "unset"}
_NAMED_COMPOUND = re.compile(r"[ \t]+(?:[{(]|\[\[|(?:if|while|until|for|case|select)\s)")
_SECTION = re.compile(r"((?:\$\([^()]*+\)|\$\{[^{}]*+\}|[^;])*+);")
_IN_ASH = ("[[", "function")
_BASH_ONLY = ("select", "[[", "function", "coproc", "]]", "time")
_EMPTY_LINES = re.compile(r"(?:[ \t]*+(?:#[^\n]*+)?\n)*+")
_ALL_ARGUMENTS = Word([tree.DoubleQuoted([tree.Parameter("@")])], '"$@"')
_JOIN_STDERR = Redirect("2", ">&", make_word([tree.Text("1")], "1"))


class Parsed(NamedTuple):
    """One line's commands, and where the next line starts."""

    command: Command | None  # None for an empty line
    text: str  # after aliases were expanded
    position: int
    line: int
    command_words: frozenset[str]
    unfinished: list[tuple[str, int]]  # the delimiter and line of each open here-document
    continued: bool  # the last line ends in a backslash


def parse_line(
    text: str,
    dialect: Dialect = BASH,
    position: int = 0,
    line: int = 1,
    aliases: Mapping[str, str] | None = None,
) -> Parsed:
    """Parse the next complete command. Bash runs each before it reads the next."""
    if len(text) <= CACHED_CHARACTERS:
        try:
            parsed = _parse_without_aliases(text, dialect, position, line)
            if not aliases or not any(word in aliases for word in parsed.command_words):
                return parsed
        except ParseError:
            if not aliases:
                raise
    return Parser(text, dialect, position, line, aliases).next_line()


@functools.lru_cache(maxsize=256)
def _parse_without_aliases(text: str, dialect: Dialect, position: int, line: int) -> Parsed:
    return Parser(text, dialect, position, line).next_line()


def parse(text: str, dialect: Dialect = BASH) -> Command:
    """Parse a whole text, or raise `ParseError`. Past the parser's limits it raises `Killed`."""
    parser = Parser(text, dialect)
    commands = parser.command_list(optional=True)
    parser.expect(END)
    return commands


def parse_document(text: str, dialect: Dialect) -> Word:
    """Parse a prompt, or other text that is expanded as if in double quotes."""
    short = len(text) <= CACHED_CHARACTERS
    return _parse_short_document(text, dialect) if short else Parser("", dialect).document(text)


@functools.lru_cache(maxsize=64)
def _parse_short_document(text: str, dialect: Dialect) -> Word:
    return Parser("", dialect).document(text)


class Parser(Tokenizer):
    def next_line(self) -> Parsed:
        try:
            return self._next_line()
        except Incomplete as incomplete:
            incomplete.document = self.unfinished[0][0] if self.unfinished else None
            raise

    def _next_line(self) -> Parsed:
        self.take(_EMPTY_LINES)
        commands: list[Command] = []
        while self.peek_command().text not in ("\n", END):
            if not self._list_item(commands):
                break
        if self.peek().text not in ("\n", END):
            raise self.unexpected()
        continued = self.advance().text == END and self.text.endswith("\\\n") and bool(commands)
        command = _joined(commands) if commands else None
        words = frozenset(self.command_words)
        return Parsed(
            command, self.text, self.position, self.line, words, self.unfinished, continued
        )

    def substituted_commands(self) -> Command:
        outer = self.arrays_allowed, self._documents, self.substituting, self.in_arguments
        self.in_arguments = False
        self.arrays_allowed, self._documents, self.substituting = True, [], True
        body = self.command_list(optional=True)
        self.substituting, self.in_arguments = outer[2:]
        if self.peek().text == END and not self.dash:
            line = self.line + (not self.text.endswith("\n"))
            raise Incomplete("unexpected EOF while looking for matching `)'", line, ")")
        self.expect(")")
        self.arrays_allowed, self._documents = outer[0], outer[1] + self._documents
        return body

    def command_list(self, *, optional: bool = False, before: str = "") -> Command:
        commands: list[Command] = []
        with self.nested():
            while True:
                self._skip_to_command()
                upcoming = self.peek().text
                if upcoming in _LIST_ENDS or upcoming in _CLAUSE_ENDS:
                    break
                if not self._list_item(commands) and self.peek().text != "\n":
                    break
        if not commands and not optional:
            raise self.unexpected(before if self.peek().text == END else "")
        return _joined(commands)

    def _list_until(self, closer: str) -> Command:
        commands = self.command_list(before=closer)
        self.expect(closer)
        return commands

    def _skip_to_command(self) -> None:
        while self.peek_command().text == "\n":
            self.advance()

    def _list_item(self, commands: list[Command]) -> bool:
        """Add one item, and say whether a separator follows it."""
        command = self._pipeline()
        rest = []
        while self.peek().text in ("&&", "||"):
            operator = self.advance().text
            self._skip_to_command()
            rest.append((operator, self._pipeline()))
        command = tree.AndOr(command, rest) if rest else command
        background = self.accept("&")
        commands.append(tree.Background(command) if background else command)
        return background or self.accept(";")

    def _pipeline(self) -> Command:
        negated, timed, prefixed = False, "", False
        while (text := self.peek_command().text) == "!" or (text == "time" and not self.dash):
            if self.strict and text == "time" and self.text[self.position :][:2] == " -":
                break
            if self.dash and prefixed:
                raise self.unexpected()
            self.advance()
            prefixed = True
            if text == "!":
                negated = not negated
            else:
                timed = "time -p" if self.accept("-p") else "time"
                timed = "time -p" if self.accept("--") else timed
        if prefixed and text in ("\n", ";", END):
            return tree.Pipeline([tree.Simple((), (), (), self.line)], negated, timed)
        commands = [self._command()]
        while self.peek().text in ("|", "|&"):
            if self.advance().text == "|&":
                commands[-1] = _with_redirect(commands[-1], _JOIN_STDERR, self.line)
            self._skip_to_command()
            commands.append(self._command())
        return tree.Pipeline(commands, negated, timed) if prefixed or commands[1:] else commands[0]

    def _command(self) -> Command:
        token = self.peek_command()
        if self.dash and token.text in _BASH_ONLY and (self.posix or token.text not in _IN_ASH):
            return self._simple()
        if token.text in _COMPOUND_STARTS:
            return self._compound()
        if self.accept("function"):
            name = self.expect_word().source
            if self.peek().text == "(" and self.text[self.position :][:80].lstrip().startswith(")"):
                self.advance()
                self.advance()
            return self._function(name)
        if self.accept("coproc"):
            return self._coprocess()
        reserved = token.text in _LIST_ENDS or token.text in ("in", "!", "]]")
        if reserved or (token.word is None and token.descriptor is None):
            raise self.unexpected()
        return self._simple()

    def _simple(self) -> Command:
        assignments: list[Word] = []
        words: list[Word] = []
        redirects: list[Redirect] = []
        line = self.line
        while True:
            token = self.peek_argument() if words else self.peek_command()
            if len(words) == 1 and not assignments and not redirects and not self.dash:
                line = self.line - (token.text == "\n")  # bash has read one token ahead by then
            if token.descriptor is not None:
                redirects.append(self.redirect())
                continue
            if token.word is None:
                break
            self.advance()
            if token.word.assignment and not words:
                assignments.append(token.word)
                continue
            if not words:
                self.arrays_allowed = token.text in _TAKE_ARRAYS
                self.in_arguments = True
            words.append(token.word)
        self.arrays_allowed, self.in_arguments = True, False
        if len(words) == 1 and not assignments and not redirects and self.accept("("):
            if self.peek().text != ")":
                raise self.unexpected(")", at_end="newline")
            self.advance()
            return self._function(words[0].source)
        return tree.Simple(assignments, words, redirects, line)

    def _function(self, name: str) -> Command:
        start, line = self.position - len(name), self.line
        self.skip_newlines()
        if self.dash and (not NAME.fullmatch(name) or (self.posix and name in _NO_FUNCTIONS)):
            raise ParseError("Syntax error: Bad function name", self.line)
        if not self.dash and self.peek().text not in _COMPOUND_STARTS:
            raise self.unexpected()
        with self.nested():
            body = self._command() if self.dash else self._compound()
        return tree.Function(name, body, self.position - start, line)

    def _coprocess(self) -> Command:
        name = "COPROC"
        named = NAME.fullmatch(self.peek().text) and self.peek().text not in _COMPOUND_STARTS
        if named and _NAMED_COMPOUND.match(self.text, self.position):
            name = self.advance().text
        with self.nested():
            return tree.Coprocess(name, self._command())

    def _compound(self) -> Command:
        line = self.line
        command = self._bare_compound(line)
        redirects = []
        while self.peek().descriptor is not None:
            redirects.append(self.redirect())
        return tree.Redirected(command, redirects, line) if redirects else command

    def _bare_compound(self, line: int) -> Command:
        if (expression := self._arithmetic_header()) is not None:
            return tree.ArithmeticCommand(self.arithmetic(expression), line)
        keyword = self.advance().text
        match keyword:
            case "(":
                return tree.Subshell(self._list_until(")"), self.line)
            case "{":
                return tree.Group(self._list_until("}"))
            case "if":
                return self._if()
            case "while" | "until":
                return tree.While(keyword, self._list_until("do"), self._list_until("done"))
            case "case":
                return self._case(line)
            case "[[":
                return tree.Conditional(ConditionalParser(self).parse(), line)
        return self._for(keyword, line)

    def _arithmetic_header(self) -> str | None:
        if self.dash or self.peek().text != "(" or not self.at("("):
            return None
        self.rewind()
        return self.double_parentheses()

    def _if(self) -> Command:
        condition, then = self._list_until("then"), self.command_list(before="fi")
        if self.accept("elif"):
            with self.nested():
                return tree.If(condition, then, self._if())
        otherwise = self.command_list(before="fi") if self.accept("else") else None
        self.expect("fi")
        return tree.If(condition, then, otherwise)

    def _for(self, keyword: str, line: int) -> Command:
        if keyword == "for" and (header := self._arithmetic_header()) is not None:
            sections = _SECTION.findall(f"{header};")
            if len(sections) != 3:
                reason = "`;' unexpected" if sections[3:] else "arithmetic expression required"
                raise ParseError(f"syntax error: {reason}\nsyntax error: `(({header}))'", line)
            start, condition, step = (self.arithmetic(each.lstrip()) for each in sections)
            return tree.ArithmeticFor(start, condition, step, self._loop_body(), line)
        if self.dash and not NAME.fullmatch(self.peek().text):
            raise ParseError("Syntax error: Bad for loop variable", line)
        self.arrays_allowed = False
        self.peek_argument()
        name = self.expect_word().source
        words = [_ALL_ARGUMENTS]
        self.skip_newlines()
        self.peek_argument()
        if self.accept("in"):
            words = []
            while self.peek_argument().word:
                words.append(self.expect_word())
            if self.peek().text not in (";", "\n"):
                raise self.unexpected()
        return tree.For(keyword, name, words, self._loop_body(), line)

    def _loop_body(self) -> Command:
        separated, self.arrays_allowed = self.accept(";"), True
        if separated or self.peek().text == "\n":
            self._skip_to_command()
        if not self.dash and self.accept("{"):
            return self._list_until("}")
        if not self.accept("do"):
            raise self.unexpected("do" if self.dash else "")
        return self._list_until("done")

    def _case(self, line: int) -> Command:
        outer, self.arrays_allowed = self.arrays_allowed, False
        self.peek_argument()
        subject = self.expect_word()
        self.skip_newlines()
        self.peek_argument()
        self.arrays_allowed = outer
        self.expect("in")
        clauses = []
        self.skip_newlines()
        while not self.accept("esac"):
            if self.peek().text == END:
                raise self.unexpected("esac")
            self.accept("(")
            patterns = [self.expect_word()]
            while self.accept("|"):
                patterns.append(self.expect_word())
            if not self.accept(")"):
                raise self.unexpected(")", at_end="newline")
            body = self.command_list(optional=True)
            if self.peek().text not in (*_CLAUSE_ENDS, "esac"):
                raise self.unexpected(";;" if self.dash else "esac")
            terminator = ";;" if self.peek().text == "esac" else self.advance().text
            clauses.append(tree.CaseClause(patterns, body, terminator))
            self.skip_newlines()
        return tree.Case(subject, clauses, line)


def _joined(commands: list[Command]) -> Command:
    return commands[0] if len(commands) == 1 else tree.CommandList(commands)


def _with_redirect(command: Command, redirect: Redirect, line: int) -> Command:
    if isinstance(command, tree.Simple | tree.Redirected):
        command.redirects = [*command.redirects, redirect]
        return command
    return tree.Redirected(command, [redirect], line)

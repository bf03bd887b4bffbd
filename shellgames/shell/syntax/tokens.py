"""Splitting commands into operators and words, with aliases and here-documents."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from shellgames.shell.errors import Incomplete, ParseError
from shellgames.shell.syntax import tree
from shellgames.shell.syntax.scanner import BASH, Dialect
from shellgames.shell.syntax.tree import Redirect, Text, Word
from shellgames.shell.syntax.words import WordParser

END = ""  # the text of the token at the end of input
POSIX_KEYWORDS = ["if", "then", "else", "elif", "fi", "case", "esac", "for", "while", "until"]
POSIX_KEYWORDS += ["do", "done", "in", "{", "}", "!"]
KEYWORDS: tuple[str, ...] = (
    *POSIX_KEYWORDS[:8],
    "select",
    *POSIX_KEYWORDS[8:13],
    "function",
    "time",
)
KEYWORDS += ("{", "}", "!", "[[", "]]", "coproc")

_BLANKS = re.compile(r"(?:[ \t]+|\\\n)*+(?:#[^\n]*)?")
_REDIRECT = re.compile(
    r"(\d{1,9}|\{[A-Za-z_]\w*(?:\[\w+\])?\})?(<<<|<<-|<<|<&|<>|>>|>&|>\||[<>](?!\())|()(&>>?)"
)
_POSIX_REDIRECT = re.compile(r"(\d)?(<<-|<<|<&|<>|>>|>&|>\||[<>])")
_OPERATOR = re.compile(r"&&|\|\||;;&|;;|;&|\|&|[;&|()\n]")
_POSIX_OPERATOR = re.compile(r"&&|\|\||;;|[;&|()\n]")
_QUOTING = re.compile(r"""\\\n|\\(.)|\$?'([^']*)'|\$?"([^"]*)\"""")
# Most tokens are a word that needs no parsing, or an operator that every dialect has.
_PLAIN_TOKEN = re.compile(r"[ \t]*+(?:([\w./:,+%-]++)(?=[ \t\n;&|)])|(\n|\)|;(?![;&\\])|&&|\|\|))")
_SPLIT_TOKEN = re.compile(r"(?:\w{1,64}|[&|<>;=]{1,2})\\\n(?=\S)")


class Token(NamedTuple):
    text: str
    start: int
    word: Word | None = None
    descriptor: str | None = None  # not None for a redirection operator


class Tokenizer(WordParser):
    def __init__(
        self,
        text: str,
        dialect: Dialect = BASH,
        position: int = 0,
        line: int = 1,
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(text, dialect, position, line)
        self.command_words: set[str] = set()  # each word that an alias could have replaced
        self.unfinished: list[tuple[str, int]] = []  # here-documents that the input's end closed
        self.arrays_allowed = True
        self.substituting = False  # inside `$(...)`, whose `)` can end a here-document
        self._aliases = aliases or {}
        self._expanding: dict[str, int] = {}  # by alias: where its text ends
        self._alias_follows = -1  # the end of an alias whose text ends in a blank
        self._token: Token | None = None
        self._documents: list[Redirect] = []

    def peek(self) -> Token:
        if self._token is None:
            self._token = self._scan()
        return self._token

    def advance(self) -> Token:
        token = self.peek()
        self._token = None
        if token.text in ("\n", END) and self._documents:
            self._read_documents()
        return token

    def accept(self, text: str) -> bool:
        if self.peek().text != text:
            return False
        self.advance()
        return True

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.unexpected(text)

    def expect_word(self) -> Word:
        outer, self.arrays_allowed = self.arrays_allowed, False
        word = self.peek().word
        self.arrays_allowed = outer
        if word is None:
            raise self.unexpected(at_end="newline")
        self.advance()
        return word

    def skip_blanks(self) -> None:
        self.take(_BLANKS)

    def skip_newlines(self) -> None:
        while self.accept("\n"):
            pass

    def rewind(self) -> None:
        """Put back the token that was peeked at."""
        self.position, self._token = self.peek().start, None

    def peek_command(self) -> Token:
        """Peek where a command starts, and so expand aliases."""
        while (token := self.peek()).word:
            self.command_words.add(token.text)
            value = self._aliases.get(token.text)
            if value is None or self._expanding.get(token.text, -1) > token.start:
                break
            if (self.dash or self.strict) and token.text in POSIX_KEYWORDS:
                break
            self._substitute(token, value)
        return token

    def peek_argument(self) -> Token:
        if 0 <= self._alias_follows <= self.peek().start:
            self._alias_follows = -1
            return self.peek_command()
        return self.peek()

    def _substitute(self, token: Token, value: str) -> None:
        growth = len(value) - len(token.text)
        self.rewind()
        self.count_piece(len(self.text) + len(value))
        self.text = self.text[: token.start] + value + self.text[token.start + len(token.text) :]
        self._expanding = {
            name: end + growth for name, end in self._expanding.items() if end > token.start
        }
        self._expanding[token.text] = token.start + len(value)
        if value.endswith((" ", "\t")):
            self._alias_follows = token.start + len(value)
        elif self._alias_follows > token.start:
            self._alias_follows += growth

    def _scan(self) -> Token:
        self.count_piece()
        if plain := _PLAIN_TOKEN.match(self.text, self.position):
            self.position = plain.end()
            if not (text := plain[1]):
                return Token(plain[2], plain.start(2))
            self.count_piece()
            return Token(text, plain.start(1), Word([Text(text)], text, text))
        self.skip_blanks()
        start = self.position
        if start >= len(self.text):
            return Token(END, start)
        self.join_lines(_SPLIT_TOKEN)
        is_posix = self.posix or (self.dash and not self.at("&>"))
        if redirect := (_POSIX_REDIRECT if is_posix else _REDIRECT).match(self.text, start):
            self.position = redirect.end()
            return Token(redirect[2] or redirect[4], start, descriptor=redirect[1] or "")
        if operator := self.take(_POSIX_OPERATOR if self.dash else _OPERATOR):
            return Token(operator, start)
        word = self.word(arrays=self.arrays_allowed)
        return Token(word.source, start, word)

    def redirect(self) -> Redirect:
        token = self.advance()
        redirect = Redirect(token.descriptor or "", token.text, self._redirect_target())
        if token.text in ("<<", "<<-"):
            self._documents.append(redirect)
        return redirect

    def _redirect_target(self) -> Word:
        token = self.peek()
        if token.descriptor and self.text[token.start - 1] == "&":  # the 1 of `2>&1>file`
            self.rewind()
            return self.word()
        return self.expect_word()

    def array_literal(self) -> tree.ArrayLiteral:
        try:
            return self._array_literal()
        except ParseError as error:
            error.status = 1
            raise

    def _array_literal(self) -> tree.ArrayLiteral:
        start = self.position
        self.position += 1
        elements: list[Word] = []
        with self.nested():
            while True:
                self.count_piece()
                self.skip_blanks()
                if self.position >= len(self.text):
                    self.position = start
                    raise self.unclosed(")")
                if self.at((")", "\n")):
                    self.position += 1
                    if self.text[self.position - 1] == ")":
                        return tree.ArrayLiteral(elements)
                elif (element := self.word(element=True)).source:
                    elements.append(element)
                else:
                    raise self.unexpected()

    def _read_documents(self) -> None:
        documents, self._documents = self._documents, []
        for redirect in documents:
            delimiter = document_delimiter(redirect)
            line = self.line - 1
            expands = delimiter == redirect.target.source
            body = self._document_body(delimiter, redirect.operator == "<<-", expands)
            redirect.document = Word([Text(body, True)], body, body)
            if expands:
                try:
                    redirect.document = self.document(body, line)
                except ParseError:
                    redirect.document = Word([tree.BadSubstitution(body)], body)

    def _document_body(self, delimiter: str, strip_tabs: bool, expands: bool) -> str:
        start, line = self.position, self.line
        tabs = r"\t*" if strip_tabs else ""
        joined, unjoined = (r"(?:\\\n)*", r"(?<![^\\]\\\n)") if expands else ("", "")
        ends = r"\n|(?<!\n)\Z" + r"|(?=\))" * (self.substituting and not self.dash)
        closer = re.compile(rf"(?m)^{unjoined}{tabs}{re.escape(delimiter)}{joined}(?:{ends})")
        if match := closer.search(self.text, start):
            body, self.position = self.text[start : match.start()], match.end()
            if self.at(")") and not match[0].endswith("\n"):
                self.unfinished.append((delimiter, line - 1))
        else:
            body, self.position = self.text[start:], len(self.text)
            body += "\n" * bool(body and not body.endswith("\n"))
            self.unfinished.append((delimiter, line - (self.text[start - 1] == "\n")))
        return re.sub(rf"(?m)^{unjoined}\t+", "", body) if strip_tabs else body

    def unexpected(self, expected: str = "", at_end: str = "") -> ParseError:
        """Return the error for the next token. `at_end` names a missing last newline."""
        token = self.peek()
        self.position = token.start
        if self.dash:
            return self._unexpected_in_dash(token, expected)
        if token.text == END and not at_end:
            line = self.line + (not self.text.endswith("\n"))
            inside = "unexpected EOF while looking for matching `)'" * self.substituting
            return Incomplete(inside or "syntax error: unexpected end of file", line, expected)
        shown = "newline" if token.text in ("\n", END) else token.descriptor or token.text
        return self.error(f"syntax error near unexpected token `{shown}'")

    def error(self, message: str) -> ParseError:
        start = self.text.rfind("\n", 0, self.position) + 1
        end = self.text.find("\n", self.position)
        return ParseError(message, self.line, self.text[start : end if end >= 0 else None])

    def _unexpected_in_dash(self, token: Token, expected: str) -> ParseError:
        shown = {END: "end of file", "\n": "newline"}.get(token.text, f'"{token.text}"')
        if token.descriptor is not None:
            shown = "redirection"
        elif token.word and token.text not in POSIX_KEYWORDS:
            shown = "word"
        message = f"Syntax error: {shown} unexpected" + f' (expecting "{expected}")' * bool(
            expected
        )
        if token.text == END:
            return Incomplete(message, self.line, expected)
        return ParseError(message, self.line + (token.text == "\n"))


def document_delimiter(redirect: Redirect) -> str:
    return _QUOTING.sub(lambda match: "".join(match.groups("")), redirect.target.source)

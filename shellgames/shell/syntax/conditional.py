"""Parsing the inside of `[[ ]]`."""

from shellgames.shell.errors import BadConditional, Incomplete, ParseError
from shellgames.shell.syntax.tokens import END, Tokenizer
from shellgames.shell.syntax.tree import Comparison, Logic, Word
from shellgames.shell.syntax.words import TILDE, make_word, with_tildes

UNARY_TESTS = frozenset(f"-{letter}" for letter in "abcdefghknoprstuvwxzGLNORS")
INTEGER_TESTS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
BINARY_TESTS = frozenset({"=", "==", "!=", "<", ">", "-nt", "-ot", "-ef", *INTEGER_TESTS})


class ConditionalParser:
    def __init__(self, tokens: Tokenizer) -> None:
        self._tokens = tokens

    def parse(self) -> Comparison | Logic:
        """Parse what follows `[[`, up to and including `]]`."""
        self._tokens.arrays_allowed = False
        expression = self._chain("||")
        self._tokens.arrays_allowed = True
        if not self._tokens.accept("]]"):
            token = "" if self._tokens.peek().word else ": unexpected token `{}'"
            raise self._error(f"syntax error in conditional expression{token}")
        return expression

    def _chain(self, operator: str) -> Comparison | Logic:
        operands = []
        while True:
            operands.append(self._chain("&&") if operator == "||" else self._term())
            self._tokens.skip_newlines()
            if not self._tokens.accept(operator):
                return operands[0] if len(operands) == 1 else Logic(operator, operands)

    def _term(self) -> Comparison | Logic:
        tokens = self._tokens
        tokens.skip_newlines()
        with tokens.nested():
            if tokens.accept("!"):
                return Logic("!", [self._term()])
            if tokens.accept("("):
                try:
                    inner = self._chain("||")
                except BadConditional as error:
                    error.message = f"{error.message}\nexpected `)'".lstrip("\n")
                    raise
                if not tokens.accept(")"):
                    raise self._error("unexpected token `{}', expected `)'")
                return Logic("(", [inner])
        if tokens.peek().text == "]]":
            raise self._error("")
        first = self._word("unexpected token `{}' in conditional command")
        if first.source in UNARY_TESTS:
            operand = self._word("unexpected argument `{}' to conditional unary operator")
            return Comparison(first.source, [operand])
        following = tokens.peek()
        if following.text in ("]]", "&&", "||", ")"):
            return Comparison("-n", [first])
        if following.text not in BINARY_TESTS and following.text != "=~":
            token = "" if following.word else "unexpected token `{}', "
            raise self._error(f"{token}conditional binary operator expected")
        tokens.advance()
        return Comparison(following.text, [first, self._right_side(following.text)])

    def _right_side(self, operator: str) -> Word:
        tokens = self._tokens
        if operator == "=~" and (expression := self._regular_expression()):
            return expression
        extglob, tokens.extglob = tokens.extglob, True
        word = self._word("unexpected argument `{}' to conditional binary operator")
        tokens.extglob = extglob
        return word

    def _regular_expression(self) -> Word | None:
        tokens, ends = self._tokens, " \t\n;&<>()"
        tokens.skip_blanks()
        start = tokens.position
        parts = tokens.parts(ends)
        while tokens.at("("):
            parts += tokens.parenthesized() + tokens.parts(ends)
        source = tokens.text[start : tokens.position]
        if source in ("", "]]"):
            tokens.position = start
            return None
        return make_word(with_tildes(parts, TILDE), source)

    def _word(self, complaint: str) -> Word:
        token = self._tokens.peek()
        if token.word is None or token.text == "]]":
            raise self._error(complaint)
        self._tokens.advance()
        return token.word

    def _error(self, complaint: str) -> ParseError:
        tokens = self._tokens
        token = tokens.peek()
        if token.text == END and (tokens.text.endswith("\n") or "operator" not in complaint):
            message = "unexpected EOF while looking for `]]'\nsyntax error: unexpected end of file"
            return Incomplete(message, tokens.line)
        shown = "newline" if token.text in ("\n", END) else token.text
        tokens.position = token.start
        return BadConditional(complaint.replace("{}", shown), tokens.line)

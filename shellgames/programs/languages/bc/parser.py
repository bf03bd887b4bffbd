"""bc's syntax. Input is parsed a complete line at a time, since each runs before the next."""

import re
from collections import deque
from collections.abc import Callable, Iterable

from shellgames.programs.languages.tree import NOTHING, Node, Token

KEYWORDS = {
    *("auto", "break", "continue", "define", "else", "for", "halt", "if", "length", "print"),
    *("quit", "read", "return", "sqrt", "while", "limits"),
}
_TOKEN = re.compile(
    r"""(?P<gap>[ \t]+|\\\n|\#[^\n]*|/\*.*?\*/)
    |"(?P<string>[^"]*)"
    |(?P<unfinished>/\*.*|".*)
    |(?P<number>[0-9A-Z](?:[0-9A-Z]|\\\n)*+(?:\.(?:[0-9A-Z]|\\\n)*+)?|\.[0-9A-Z](?:[0-9A-Z]|\\\n)*+)
    |(?P<name>[a-z][a-z0-9_]*|\.)
    |(?P<operator>&&|\|\||\+\+|--|[-+*/%^<>=!]=|[-+*/%^<>=!,;(){}\[\]\n])
    |(?P<illegal>.)""",
    re.VERBOSE | re.DOTALL,
)
_NOT, _ASSIGNMENT, _SIGN = 3, 5, 9
_PRECEDENCE = {
    "||": 1,
    "&&": 2,
    **dict.fromkeys(["<", "<=", "==", "!=", ">=", ">"], 4),
    **dict.fromkeys("+-", 6),
    **dict.fromkeys("*/%", 7),
    "^": 8,
}
_LIMITS = (
    "BC_BASE_MAX     = 2147483647\nBC_DIM_MAX      = 16777215\nBC_SCALE_MAX    = 2147483647\n"
    "BC_STRING_MAX   = 2147483647\nMAX Exponent    = 9223372036854775807\n"
    "Number of vars  = 32767\n"
)
_TRUE = Node("number", "1")


class SyntaxFault(Exception):
    def __init__(self, token: Token, message: str = "syntax error") -> None:
        super().__init__(message)
        self.line = token.line + (token.kind == "\n")
        self.count = 1
        self.at_end = token.kind == "end"


class Quit(Exception):
    """`quit`, which acts as soon as it is read, or `halt`."""


def tokenize(text: str, line: int) -> list[Token]:
    found = []
    for each in _TOKEN.finditer(text):
        group = each.lastgroup or ""
        word = each[group].replace("\\\n", "") if group == "number" else each[group]
        if group != "gap":
            own_kind = group == "operator" or (group == "name" and word in KEYWORDS)
            found.append(Token(word if own_kind else group, word, line))
        line += each[0].count("\n")
    return found


class Parser:
    def __init__(self, tokens: Iterable[Token], pulse: Callable[[], None]) -> None:
        self._tokens = deque(tokens)
        self._tokens.append(self._tokens[-1]._replace(kind="end"))
        self._pulse = pulse
        self._loops = 0
        self._in_function = False

    def parse(self) -> list[Node]:
        try:
            return self._statements("end")
        except SyntaxFault as fault:
            fault.count += 0 if fault.at_end else self._further_faults()
            raise

    def _further_faults(self) -> int:
        """Go on as yacc does, which complains again once it has taken three tokens."""
        count = 0
        while not self._sees("end"):
            before = len(self._tokens)
            try:
                self._statements("end")
            except SyntaxFault:
                count += before - len(self._tokens) >= 3
                if before == len(self._tokens):
                    self._tokens.popleft()
            else:
                break
        return count

    def _sees(self, *kinds: str) -> bool:
        return self._tokens[0].kind in kinds

    def _accept(self, *kinds: str) -> Token | None:
        return self._tokens.popleft() if self._sees(*kinds) else None

    def _expect(self, *kinds: str) -> Token:
        if not self._sees(*kinds):
            raise SyntaxFault(self._tokens[0])
        return self._tokens.popleft()

    def _skip_newlines(self) -> None:
        while self._accept("\n"):
            pass

    def _statements(self, closer: str) -> list[Node]:
        statements = []
        while not self._accept(closer):
            if closer == "end" and self._accept("define"):
                statements.append(self._definition())
            elif not self._accept("\n", ";"):
                statements.append(self._statement())
                if closer == "end" or not self._sees(closer):
                    self._expect("\n", ";")
        return statements

    def _definition(self) -> Node:
        name = self._expect("name").text
        void = name == "void" and self._sees("name")
        name = self._expect("name").text if void else name
        self._expect("(")
        parameters = [] if self._sees(")") else self._separated(self._local)
        self._expect(")")
        self._skip_newlines()
        self._expect("{")
        self._skip_newlines()
        others = self._separated(self._local) if self._accept("auto") else []
        if len({each[:2] for each in parameters}) < len(parameters):
            raise SyntaxFault(self._tokens[0], "duplicate parameter names")
        self._in_function = True
        body = Node("void" if void else "block", "", self._statements("}"))
        self._in_function = False
        return Node("define", name, [Node("list", "", parameters), Node("list", "", others), body])

    def _separated(self, item: Callable[[], Node]) -> list[Node]:
        items = [item()]
        while self._accept(","):
            items.append(item())
        return items

    def _local(self) -> Node:
        shared, name = self._accept("*"), self._expect("name").text
        is_array = self._accept("[") and self._expect("]")
        return Node("array" if is_array else "variable", name, [NOTHING] * bool(shared))

    def _statement(self) -> Node:
        self._skip_newlines()
        if self._accept("quit"):
            raise Quit
        if self._accept("limits"):
            return Node("string", _LIMITS)
        if self._accept("{"):
            return Node("block", "", self._statements("}"))
        if self._accept("if"):
            condition, then = self._parenthesized(), self._statement()
            return Node(
                "if", "", [condition, then, self._statement() if self._accept("else") else NOTHING]
            )
        if self._accept("while"):
            return Node("loop", "", [NOTHING, self._parenthesized(), NOTHING, self._body()])
        if self._accept("for"):
            self._expect("(")
            parts = [
                self._optional(end, absent)
                for end, absent in ((";", NOTHING), (";", _TRUE), (")", NOTHING))
            ]
            return Node("loop", "", [*parts, self._body()])
        if self._accept("print"):
            return Node("print", "", self._separated(self._printed))
        if string := self._accept("string"):
            return Node("string", string.text)
        if jump := self._accept("break", "continue", "return", "halt"):
            return self._jump(jump)
        return Node("show", "", [self._expression()])

    def _jump(self, token: Token) -> Node:
        if token.kind == "return" and not self._in_function:
            raise SyntaxFault(self._tokens[-2], "Return outside of a function.")
        if token.kind in ("break", "continue") and not self._loops:
            raise SyntaxFault(
                token,
                "Break outside a for/while" if token.kind == "break" else "Continue outside a for",
            )
        valued = token.kind == "return" and not self._sees("\n", ";", "}", "else")
        return Node(token.kind, "", [self._expression()] if valued else [])

    def _optional(self, end: str, absent: Node) -> Node:
        node = absent if self._sees(end) else self._expression()
        self._expect(end)
        return node

    def _parenthesized(self) -> Node:
        self._expect("(")
        node = self._expression()
        self._expect(")")
        return node

    def _body(self) -> Node:
        self._loops += 1
        body = self._statement()
        self._loops -= 1
        return body

    def _printed(self) -> Node:
        if string := self._accept("string"):
            escapes = dict(zip("abfnrtq\\", '\a\b\f\n\r\t"\\', strict=True))
            return Node(
                "string", re.sub(r"\\(.?)", lambda found: escapes.get(found[1], ""), string.text)
            )
        return self._expression()

    def _expression(self, least: int = 0) -> Node:
        self._pulse()
        left = self._unary()
        while (level := _PRECEDENCE.get(self._tokens[0].kind, -1)) >= least:
            symbol = self._tokens.popleft().kind
            left = Node("binary", symbol, [left, self._expression(level + (symbol != "^"))])
        return left

    def _unary(self) -> Node:
        if sign := self._accept("-", "!"):
            return Node("unary", sign.text, [self._expression(_SIGN if sign.text == "-" else _NOT)])
        if step := self._accept("++", "--"):
            change = Node("assignment", step.text, [self._place(self._expect("name").text), _TRUE])
            return Node("group", "", [change])
        if self._sees("("):
            return Node("group", "", [self._parenthesized()])
        token = self._expect("number", "name", "length", "sqrt", "read")
        if token.kind == "number":
            return Node("number", token.text)
        if token.kind == "read":
            self._expect("(")
            return Node("read", self._expect(")").text)
        if token.kind != "name" or (token.text == "scale" and self._sees("(")):
            return Node("builtin", token.text, [self._parenthesized()])
        if self._accept("("):
            arguments = [] if self._sees(")") else self._separated(self._expression)
            self._expect(")")
            return Node("call", token.text, arguments)
        place = self._place(token.text)
        if step := self._accept("++", "--"):
            return Node("postfix", step.text, [place, _TRUE])
        if symbol := self._accept("=", "+=", "-=", "*=", "/=", "%=", "^="):
            return Node("assignment", symbol.text, [place, self._expression(_ASSIGNMENT)])
        return place

    def _place(self, name: str) -> Node:
        if not self._accept("["):
            return Node("variable", "last" if name == "." else name)
        index = self._optional("]", NOTHING)
        return Node("array", name) if index is NOTHING else Node("element", name, [index])

"""awk's expressions, and mawk's wording of syntax errors."""

from shellgames.posix.errors import Failure
from shellgames.programs.languages.awk.lexer import BUILTINS, tokens, unescape
from shellgames.programs.languages.awk.values import regex_for
from shellgames.programs.languages.tree import Node, Token

PLACES = ("variable", "element", "field")
RECORD = Node("field", children=[Node("number", "0")])
_TERNARY, _CONCATENATION, _UNARY = 1, 7, 10
_PRECEDENCE = {
    "?": _TERNARY,
    "||": 2,
    "&&": 3,
    "in": 4,
    **dict.fromkeys(["~", "!~"], 5),
    **dict.fromkeys(["<", "<=", "==", "!=", ">=", ">", "|"], 6),
    **dict.fromkeys(
        ["number", "string", "name", "call", "builtin", "regex", "$", "(", "!", "++", "--"],
        _CONCATENATION,
    ),
    **dict.fromkeys("+-", 8),
    **dict.fromkeys("*/%", 9),
    "^": 11,
}
_ASSIGNMENTS = ("=", "+=", "-=", "*=", "/=", "%=", "^=")


class Failures(Failure):
    """A complaint that another one follows."""

    def __init__(self, first: Failure, then: Failure) -> None:
        super().__init__(then.message, then.status)
        self.earlier: list[str] = [first.message, *getattr(then, "earlier", [])]


class ExpressionParser:
    def __init__(self, source: str, origin: str, *, gnu: bool) -> None:
        self.calls: list[tuple[Node, int]] = []  # of the script's own functions, and their lines
        self._source, self._origin, self._gnu = source, origin, gnu
        self._tokens = tokens(source, origin, gnu=gnu)
        self._ahead = next(self._tokens)
        self._open = {"(": 0, "{": 0}
        self._in_print = False  # where `>` and `|` are redirections
        self._globals = {"ARGV": "array", "ENVIRON": "array"}  # what each name was first used as
        self._locals: dict[str, str] = {}

    def error(self, message: str, line: int | None = None) -> Failure:
        return Failure(f"{self._origin}line {line or self._ahead.line}: {message}")

    def _syntax_error(self) -> Failure:
        kind = self._ahead.kind
        if self._gnu:
            return self._gnu_syntax_error()
        near = {"end": "end of file", "\n": "end of line"}.get(kind, self._ahead.text)
        if self._open["("] and kind in ("end", "\n", ";", "}"):
            return self.error(f"missing ) near {near}")
        if self._open["{"] and kind in ("end", "BEGIN", "END"):
            return self.error(f"missing }} near {near}")
        if kind in (")", "}") and not self._open["(" if kind == ")" else "{"]:
            extra = self.error(f"extra '{kind}'")
            self._ahead = next(self._tokens)
            return Failures(extra, self._syntax_error())
        return self.error(f"syntax error at or near {near}")

    def _gnu_syntax_error(self) -> Failure:
        """gawk shows the line, with a caret under the token."""
        at = min(self._ahead.offset, len(self._source) - 1)
        start = self._source.rfind("\n", 0, at) + 1
        number = self._source.count("\n", 0, at) + 1
        place = f"{self._origin.removesuffix(': ') or 'cmd. line'}:{number}:"
        ended = self._ahead.kind in ("end", "\n")
        problem = "unexpected newline or end of string" if ended else "syntax error"
        shown = Failure(f"{place} {self._source[start : self._source.index(chr(10), at)]}")
        return Failures(shown, Failure(f"{place} {' ' * (at - start)}^ {problem}", 1))

    def _take(self) -> Token:
        token, self._ahead = self._ahead, next(self._tokens)
        if token.kind in ("(", ")", "{", "}"):
            self._open["(" if token.kind in "()" else "{"] += 1 if token.kind in "({" else -1
        if token.kind in (",", "&&", "||", "{", "do", "else"):
            self._skip_newlines()
        return token

    def _skip_newlines(self) -> None:
        while self._ahead.kind == "\n":
            self._take()

    def _accept(self, *kinds: str) -> Token | None:
        return self._take() if self._ahead.kind in kinds else None

    def _expect(self, *kinds: str) -> Token:
        if self._ahead.kind not in kinds:
            raise self._syntax_error()
        return self._take()

    def _use(self, name: str, role: str) -> str:
        scope = self._locals if name in self._locals else self._globals
        scope[name] = scope.get(name) or role
        if scope[name] != role:
            local = "local " if scope is self._locals else ""
            raise self.error(f"illegal reference to {local}{scope[name]} {name}")
        return name

    def _array(self) -> str:
        return self._use(self._expect("name").text, "array")

    def _expression(self, least: int = 0) -> Node:
        left = self._unary()
        while (level := _PRECEDENCE.get(operator := self._ahead.kind, -1)) >= least:
            if self._in_print and operator in (">", "|"):
                break
            if level == _CONCATENATION:
                parts = left.children if left.kind == "concatenation" else [left]
                left = Node("concatenation", "", [*parts, self._expression(level + 1)])
            else:
                self._take()
                left = self._infix(left, operator, level)
        return left

    def _infix(self, left: Node, operator: str, level: int) -> Node:
        if operator == "in":
            return Node("in", self._array(), left.children if left.kind == "list" else [left])
        if operator == "|":
            self._expect("getline")
            return Node("getline", "|", [self._getline_target(), left])
        if operator == "?":
            then = self._expression()
            self._expect(":")
            return Node("choice", "", [left, then, self._expression(_TERNARY)])
        right = self._expression(level if operator == "^" else level + 1)
        return Node("binary", operator, [left, right])

    def _unary(self) -> Node:
        if sign := self._accept("!", "-", "+"):
            return Node("unary", sign.text, [self._expression(_UNARY)])
        if step := self._accept("++", "--"):
            return Node("assignment", f"{step.text[0]}=", [self._place(), Node("number", "1")])
        node = self._primary()
        if node.kind in PLACES:
            if step := self._accept("++", "--"):
                return Node("postfix", step.text, [node])
            if self._ahead.kind in _ASSIGNMENTS:
                if node.kind == "variable":
                    self._use(node.text, "variable")
                return Node("assignment", self._take().text, [node, self._expression()])
        return node

    def _place(self) -> Node:
        if self._ahead.kind not in ("name", "$"):
            raise self._syntax_error()
        return self._primary()

    def _primary(self) -> Node:
        token = self._expect(
            "number", "string", "regex", "$", "(", "name", "call", "builtin", "getline"
        )
        match token.kind:
            case "number":
                return Node("number", token.text.rstrip("eE+-"))
            case "string":
                return Node("string", unescape(token.text))
            case "regex":
                regex_for(
                    token.text, lambda message: self.error(message, token.line), gnu=self._gnu
                )
                return Node("regex", token.text)
            case "$":
                prefixed = self._ahead.kind in ("++", "--", "-", "+", "!")
                return Node("field", "", [self._unary() if prefixed else self._primary()])
            case "(":
                return self._group()
            case "name":
                return self._name(token.text)
            case "getline":
                target = self._getline_target()
                if self._accept("<"):
                    return Node("getline", "<", [target, self._expression(_CONCATENATION + 1)])
                return Node("getline", "", [target])
        return self._call(token)

    def _group(self) -> Node:
        first_of_print = self._in_print
        items = self._list(")")
        if len(items) > 1 and self._ahead.kind != "in":
            ends_print = self._ahead.kind in (";", "\n", "}", ">", ">>", "|")
            if not (first_of_print and ends_print):
                raise self._syntax_error()
        return Node("group" if len(items) == 1 else "list", "", items)

    def _name(self, name: str) -> Node:
        if self._accept("["):
            return Node("element", self._use(name, "array"), self._list("]"))
        if self._ahead.kind not in (",", ")"):  # else it may be an array that is passed on
            self._use(name, "variable")
        return Node("variable", name)

    def _list(self, closer: str) -> list[Node]:
        in_print, self._in_print = self._in_print, False
        items = [self._expression()]
        while self._accept(","):
            items.append(self._expression())
        self._in_print = in_print
        self._expect(closer)
        return items

    def _getline_target(self) -> Node:
        return self._place() if self._ahead.kind in ("name", "$") else RECORD

    def _call(self, token: Token) -> Node:
        name = token.text
        if name == "length" and self._ahead.kind != "(":
            return Node("builtin", name)
        self._expect("(")
        arguments = [] if self._accept(")") else self._list(")")
        node = Node(token.kind, name, arguments)
        if token.kind == "call":
            self.calls.append((node, token.line))
            return node
        builtin = BUILTINS[name]
        most = 2 if name == "match" and not self._gnu else builtin.most or len(builtin.parameters)
        if not builtin.least <= len(arguments) <= most:
            raise self.error(f"wrong number of arguments in call to {name}", token.line)
        stray = None
        for kind, argument in zip(builtin.parameters, arguments, strict=False):
            if kind == "a" and argument.kind != "variable":
                stray = argument
            elif kind == "a":
                self._use(argument.text, "array")
        if name in ("sub", "gsub") and arguments[2:] and arguments[2].kind not in PLACES:
            stray = arguments[2]
        if stray:
            raise self.error(f"syntax error at or near {stray.text}", token.line)
        return node

"""Reading the part of PHP that page templates and one-line web shells are written in."""

import re
from typing import Any, TypeAlias

Node: TypeAlias = tuple[Any, ...]  # a kind, and its parts

_CODE = re.compile(
    r"""(?s)\s+|(?://|#)(?:(?!\?>)[^\n])*|/\*.*?(?:\*/|\Z)|(\?>\n?|\$?\w+|'(?:[^'\\]|\\.)*+'"""
    r"""|"(?:[^"\\]|\\.)*+"|`[^`]*`|[!=]==?|&&|\|\||\?\?|.)"""
)
_OPENING = re.compile(r"<\?(?:php\b|=)?")
_LEVELS = (("||", "or"), ("&&", "and"), ("??",), ("==", "===", "!=", "!=="), (".",))
_CLOSERS = ("}", "else", "endif", "endforeach", "")
_TEXT = "\0"  # starts a token that is text outside the code


class _Unknown(Exception):
    pass


def _tokens(source: str) -> list[str]:
    tokens, position = [], 0
    while opening := _OPENING.search(source, position):
        tokens += [_TEXT + source[position : opening.start()], *["echo"] * (opening[0] == "<?=")]
        position = len(source)
        for piece in _CODE.finditer(source, opening.end()):
            if piece[0].startswith("?>"):
                position = piece.end()
                break
            tokens += filter(None, piece.groups())
        tokens.append(";")
    return [*tokens, _TEXT + source[position:], ""]


class Parser:
    """A statement that it does not know, such as a definition, is left out."""

    def __init__(self, source: str) -> None:
        self._tokens = _tokens(source)[::-1]

    def program(self) -> list[Node]:
        nodes = self._until_closer()
        while self._next():
            nodes += self._until_closer()
        return nodes

    def _next(self) -> str:
        return self._tokens.pop() if len(self._tokens) > 1 else ""

    def _take(self, *tokens: str) -> str:
        return self._next() if self._tokens[-1] in tokens else ""

    def _expect(self, token: str) -> None:
        if not self._take(token):
            raise _Unknown

    def _until_closer(self) -> list[Node]:
        nodes = []
        while self._tokens[-1] not in _CLOSERS:
            try:
                nodes.append(self._statement())
            except _Unknown:
                self._skip()
        return nodes

    def _skip(self) -> None:
        depth = 0
        while token := self._next():
            depth += (token == "{") - (token == "}")
            if depth <= 0 and token in (";", "}"):
                return

    def _body(self) -> list[Node]:
        if not self._take("{", ":"):
            return [self._statement()]
        nodes = self._until_closer()
        self._take("}", "endif", "endforeach")
        return nodes

    def _statement(self) -> Node:
        if self._tokens[-1].startswith(_TEXT):
            return "call", "echo", [("value", self._next()[1:])]
        if self._take(";"):
            return "value", None
        if self._take("if"):
            condition, then = self._primary(), self._body()
            return "if", condition, then, self._body() if self._take("else") else []
        if self._take("foreach"):
            self._expect("(")
            items = self._expression()
            self._expect("as")
            name = self._next()
            self._expect(")")
            return "foreach", items, name, self._body()
        node = self._expression()
        self._expect(";")
        return node

    def _expression(self, level: int = 0) -> Node:
        if level == len(_LEVELS):
            node = self._primary()
            while self._take("["):
                node = "index", node, self._expression()
                self._expect("]")
            return (
                ("assign", node[1], self._expression())
                if node[0] == "variable" and self._take("=")
                else node
            )
        node = self._expression(level + 1)
        while operator := self._take(*_LEVELS[level]):
            node = "operator", operator, node, self._expression(level + 1)
        return node

    def _list(self, closer: str) -> list[Node]:
        items = []
        while not self._take(closer):
            items.append(self._expression())
            self._take(",")
        return items

    def _primary(self) -> Node:
        first = self._tokens[-1][:1]
        if not (first.isalnum() or (first and first in "_$'\"`([!@")):
            raise _Unknown
        token = self._next()
        if token in ("!", "@"):
            operand = self._expression(len(_LEVELS))
            return ("call", "empty", [operand]) if token == "!" else operand
        if token == "(":
            node = self._expression()
            self._expect(")")
            return node
        if token == "[":
            return "call", "array", self._list("]")
        if first in "'\"`":
            text = re.sub(r"\\([n'\"\\])", lambda c: "\n" if c[1] == "n" else c[1], token[1:-1])
            return ("call", "shell_exec", [("value", text)]) if first == "`" else ("value", text)
        if first == "$" or token == "__DIR__":
            return "variable", token
        if token in ("echo", "print", "require", "require_once", "include", "include_once"):
            return "call", token.removesuffix("_once"), [self._expression()]
        if self._take("(") or token in ("exit", "die"):
            return "call", token.lower(), [] if self._tokens[-1] == ";" else self._list(")")
        return "value", token

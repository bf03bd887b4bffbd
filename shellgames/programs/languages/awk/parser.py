"""awk's rules, functions and statements."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from shellgames.programs.languages.awk.expression_parser import RECORD, ExpressionParser
from shellgames.programs.languages.tree import NOTHING, Node

_ENDS = (";", "\n", "}", "end")
_ALWAYS = Node("number", "1")


@dataclass
class Script:
    begin: list[Node] = field(default_factory=list)
    rules: list[Node] = field(default_factory=list)
    end: list[Node] = field(default_factory=list)
    functions: dict[str, tuple[list[str], Node]] = field(default_factory=dict)

    def nodes(self, *, in_main_loop: bool) -> Iterator[Node]:
        waiting = [*self.rules, *(body for _, body in self.functions.values())]
        waiting += [] if in_main_loop else self.begin + self.end
        while waiting:
            yield (node := waiting.pop())
            waiting += node.children

    def assigned(self, *, in_main_loop: bool) -> set[str]:
        """Return the variables that it assigns to, and NF if it may assign to a field."""
        targets = []
        for node in self.nodes(in_main_loop=in_main_loop):
            if node.kind in ("assignment", "postfix", "getline", "each"):
                targets.append(node.children[0])
            elif node.kind == "builtin" and node.text in ("sub", "gsub"):
                targets += node.children[2:]
        return {each.text or "NF" for each in targets if each != RECORD}


class Parser(ExpressionParser):
    _loops = 0
    _section = ""

    def parse(self) -> Script:
        script = Script()
        while self._ahead.kind != "end":
            self._section = self._ahead.kind
            if self._accept("BEGIN", "END"):
                (script.begin if self._section == "BEGIN" else script.end).append(self._block())
            elif self._accept("function"):
                self._function(script)
            elif not self._accept("\n", ";"):
                script.rules.append(self._rule())
        for call, line in self.calls:
            if call.text not in script.functions:
                raise self.error(f"function {call.text} never defined")
            if len(call.children) > len(script.functions[call.text][0]):
                raise self.error(f"too many arguments in call to {call.text}", line)
        return script

    def _function(self, script: Script) -> None:
        name = self._expect("name", "call").text
        if name in script.functions:
            raise self.error(f"redefinition of {name}")
        self._expect("(")
        parameters: list[str] = []
        while not self._accept(")"):
            if parameters:
                self._expect(",")
            parameters.append(self._expect("name").text)
        self._skip_newlines()
        self._locals = dict.fromkeys(parameters, "")
        script.functions[name] = parameters, self._block()
        self._locals = {}

    def _rule(self) -> Node:
        if self._ahead.kind == "{":
            return self._block()
        pattern = self._expression()
        if self._accept(","):
            pattern = Node("range", "", [pattern, self._expression()])
        if self._ahead.kind == "{":
            return Node("if", "", [pattern, self._block(), NOTHING])
        self._expect(";", "\n")
        return Node("if", "", [pattern, Node("print", "", [RECORD]), NOTHING])

    def _block(self) -> Node:
        self._expect("{")
        statements = []
        while not self._accept("}"):
            if not self._accept("\n", ";"):
                statements.append(self._statement())
        return Node("block", "", statements)

    def _statement(self) -> Node:
        self._skip_newlines()
        if self._ahead.kind == "{":
            return self._block()
        if self._accept(";"):
            return NOTHING
        if self._accept("if"):
            condition, then = self._condition(), self._statement()
            while self._accept("\n", ";"):
                pass
            return Node(
                "if", "", [condition, then, self._statement() if self._accept("else") else NOTHING]
            )
        if self._accept("while"):
            return Node("loop", "", [NOTHING, self._condition(), NOTHING, self._body()])
        if self._accept("for"):
            return self._for()
        statement = self._simple()
        if self._ahead.kind != "}":
            self._expect(";", "\n")
        return statement

    def _condition(self) -> Node:
        self._expect("(")
        condition = self._expression()
        self._expect(")")
        return condition

    def _body(self) -> Node:
        self._loops += 1
        body = self._statement()
        self._loops -= 1
        return body

    def _for(self) -> Node:
        self._expect("(")
        start = NOTHING if self._ahead.kind == ";" else self._expression()
        if start.kind == "in" and start.children[0].kind == "variable" and self._accept(")"):
            return Node("each", start.text, [start.children[0], self._body()])
        self._expect(";")
        self._skip_newlines()
        condition = _ALWAYS if self._ahead.kind == ";" else self._expression()
        self._expect(";")
        self._skip_newlines()
        step = NOTHING if self._ahead.kind == ")" else self._expression()
        self._expect(")")
        return Node("loop", "", [start, condition, step, self._body()])

    def _simple(self) -> Node:
        kind = self._ahead.kind
        if kind in ("break", "continue") and not self._loops:
            raise self.error(f"{kind} statement outside of loop")
        if kind in ("next", "nextfile") and self._section in ("BEGIN", "END"):
            raise self.error(f"improper use of {kind}")
        if kind == "return" and self._section != "function":
            raise self.error("return outside function body")
        if self._accept("break", "continue", "next", "nextfile"):
            return Node("jump", kind)
        if self._accept("exit", "return"):
            return Node(kind, "", [] if self._ahead.kind in _ENDS else [self._expression()])
        if self._accept("print", "printf"):
            return self._print(kind)
        if self._accept("delete"):
            return Node("delete", self._array(), self._list("]") if self._accept("[") else [])
        if self._accept("do"):
            body = self._body()
            while self._accept("\n", ";"):
                pass
            self._expect("while")
            return Node("loop", "do", [NOTHING, self._condition(), NOTHING, body])
        return self._expression()

    def _print(self, kind: str) -> Node:
        items = []
        self._in_print = True
        if self._ahead.kind not in (*_ENDS, ">", ">>", "|"):
            items.append(self._expression())
            while self._accept(","):
                items.append(self._expression())
        if len(items) == 1 and items[0].kind == "list":
            items = list(items[0].children)
        if kind == "printf" and not items:
            raise self.error("no arguments in call to printf")
        node = Node(kind, "", items or [RECORD])
        if redirection := self._accept(">", ">>", "|"):
            node = Node("redirection", redirection.text, [node, self._expression()])
        self._in_print = False
        return node

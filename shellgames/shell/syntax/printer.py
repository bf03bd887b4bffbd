"""Writing a syntax tree as bash does for `type`, `declare -f` and `jobs`."""

import re
from collections.abc import Sequence

from shellgames.posix import escapes
from shellgames.posix.text import decode, encode
from shellgames.shell.quoting import single_quoted
from shellgames.shell.syntax import tree
from shellgames.shell.syntax.tokens import document_delimiter
from shellgames.shell.syntax.tree import Command

_INDENT = "    "
_ANSI_C = re.compile(r"\\.|'[^']*'|\$'((?:\\.|[^'\\])*+)'", re.DOTALL)
_REWRITTEN_PARTS, _REWRITTEN_CHARACTERS = 16, 16 << 10  # of one word


def format_function(function: tree.Function) -> str:
    printer = _Printer(in_function=True)
    printer.function(function)
    return printer.finish()


def format_exported(function: tree.Function) -> str:
    """As the environment holds it."""
    printer = _Printer(in_function=True, flat=True)
    printer.function(function)
    text = printer.finish().removeprefix(f"{function.name} () \n {{ \n")
    head, _, tail = text.rpartition("\n }")
    return f"() {{ {head}\n}}{tail}"


def format_command(command: Command) -> str:
    printer = _Printer(in_function=False)
    printer.command(command)
    return printer.finish()


def _sources(words: Sequence[tree.Word], separator: str = " ") -> str:
    return separator.join(map(_source, words))


def _source(word: tree.Word) -> str:
    """Bash keeps what it has parsed of a word: arrays, `$(...)` and `$'...'`."""
    source = word.source
    if "\\\n" in source and "'" not in source:
        source = source.replace("\\\n", "")
    if len(source) > _REWRITTEN_CHARACTERS or ("(" not in source and "$'" not in source):
        return source
    if "$'" in source and '"' not in source and all(isinstance(p, tree.Text) for p in word.parts):
        return _ANSI_C.sub(_decoded, source)
    for outer in word.parts[:_REWRITTEN_PARTS]:
        if isinstance(outer, tree.ArrayLiteral) and outer is word.parts[-1]:
            return f"{source[: source.index('=(')]}=({_sources(outer.elements)})"
        for part in (
            outer.parts[:_REWRITTEN_PARTS] if isinstance(outer, tree.DoubleQuoted) else [outer]
        ):
            if isinstance(part, tree.CommandSubstitution) and not _has_lines(part):
                written = part.source if "'" in word.source else part.source.replace("\\\n", "")
                inside = format_command(part.body)
                inside = " " * inside.startswith("(") + inside
                source = source.replace(f"$({written})", f"$({inside})", 1)
    return source


def _has_lines(part: tree.CommandSubstitution) -> bool:
    return isinstance(part.body, tree.CommandList) and "\n" in part.source.strip()


def _decoded(match: re.Match[str]) -> str:
    if match[1] is None:
        return match[0]
    text = decode(escapes.unescape(encode(match[1]), escapes.ANSI_C).data.partition(b"\0")[0])
    return single_quoted(text)


def _condition(node: tree.Comparison | tree.Logic) -> str:
    if isinstance(node, tree.Comparison):
        *left, right = map(_source, node.operands)
        return " ".join([*left, node.operator, right])
    inside = f" {node.operator} ".join(map(_condition, node.operands))
    return {"!": f"! {inside}", "(": f"( {inside} )"}.get(node.operator, inside)


class _Printer:
    def __init__(self, in_function: bool, flat: bool = False) -> None:
        self._flat = flat
        self._pieces: list[str] = []
        self._write = self._pieces.append
        self._in_function = in_function
        self._level = 0
        self._documents: list[tree.Redirect] = []

    def finish(self) -> str:
        self._flush_documents()
        return "".join(self._pieces)

    def _flush_documents(self) -> bool:
        documents, self._documents = self._documents, []
        for redirect in documents:
            body = redirect.document.source if redirect.document else ""
            self._write(f"\n{body}{document_delimiter(redirect)}")
        if documents:
            self._write("\n")
        return bool(documents)

    def _newline(self, text: str = "") -> None:
        self._flush_documents()
        self._write(f"\n{' ' if self._flat else _INDENT * self._level}{text}")

    def _semicolon(self) -> None:
        if not self._flush_documents() and self._pieces[-1] != " &":
            self._write(";")

    def _block(self, body: Command, closer: str, *, semicolon: bool = True) -> None:
        self._level += 1
        self._newline()
        self.command(body)
        if semicolon:
            self._semicolon()
        self._level -= 1
        self._newline(closer)

    def function(self, function: tree.Function) -> None:
        outer, self._in_function = self._in_function, True
        self._write(f"{function.name} () ")
        self._newline("{ ")
        body = function.body
        redirects: Sequence[tree.Redirect] = ()
        if isinstance(body, tree.Redirected) and isinstance(body.command, tree.Group):
            redirects, body = body.redirects, body.command
        self._block(body.body if isinstance(body, tree.Group) else body, "}", semicolon=False)
        self._redirects(redirects)
        self._in_function = outer

    def command(self, node: Command) -> None:
        match node:
            case tree.Simple():
                words = _sources([*node.assignments, *node.words])
                self._write(words)
                self._redirects(node.redirects, " " if words else "")
            case tree.Pipeline():
                self._write(f"{node.timed} " * bool(node.timed) + "! " * node.negated)
                self._chain(node.commands[0], [("|", each) for each in node.commands[1:]])
            case tree.AndOr():
                self._chain(node.first, node.rest)
            case tree.Background():
                self.command(node.command)
                self._write(" &")
            case tree.CommandList():
                self._list(node.commands)
            case tree.Redirected():
                self.command(node.command)
                self._redirects(node.redirects)
            case tree.Function():
                self._write("function ")
                self.function(node)
            case tree.ArithmeticCommand():
                self._write(f"(({node.expression.source}))")
            case tree.Conditional():
                self._write(f"[[ {_condition(node.expression)} ]]")
            case _:
                self._compound(node)

    def _compound(self, node: Command) -> None:
        match node:
            case tree.Group() if self._in_function:
                self._write("{ ")
                self._block(node.body, "}", semicolon=False)
            case tree.Group():
                self._header("{ ", node.body, " }")
            case tree.Subshell():
                self._write("( ")
                self.command(node.body)
                self._flush_documents()
                self._write(" )")
            case tree.Coprocess():
                self._write(f"coproc {node.name} ")
                self.command(node.body)
            case tree.If():
                self._header("if ", node.condition, " then")
                self._block(node.then, "else" if node.otherwise else "fi")
                if node.otherwise:
                    self._block(node.otherwise, "fi")
            case tree.While():
                self._header(f"{node.keyword} ", node.condition, " do")
                self._block(node.body, "done")
            case tree.For():
                self._write(f"{node.keyword} {node.name} in {_sources(node.words)};")
                self._newline("do")
                self._block(node.body, "done")
            case tree.ArithmeticFor():
                sections = (each.source or "1" for each in (node.start, node.condition, node.step))
                self._write(f"for (({'; '.join(sections)}))")
                self._newline("do")
                self._block(node.body, "done")
            case tree.Case():
                self._case(node)

    def _header(self, opener: str, body: Command, closer: str) -> None:
        self._write(opener)
        self.command(body)
        self._semicolon()
        self._write(closer)

    def _case(self, node: tree.Case) -> None:
        self._write(f"case {node.subject.source} in ")
        self._level += 1
        for clause in node.clauses:
            opener = "(" * (clause.patterns[0].source == "esac")
            self._newline(f"{opener}{_sources(clause.patterns, ' | ')})")
            if isinstance(clause.body, tree.CommandList) and not clause.body.commands:
                self._write("\n")
                self._newline(clause.terminator)
            else:
                self._block(clause.body, clause.terminator, semicolon=False)
        self._level -= 1
        self._newline("esac")

    def _chain(self, first: Command, rest: Sequence[tuple[str, Command]]) -> None:
        self.command(first)
        for operator, command in rest:
            self._write(f" {operator}")
            self._write("  " if self._flush_documents() else " ")
            self.command(command)

    def _list(self, commands: Sequence[Command]) -> None:
        for index, command in enumerate(commands):
            if index:
                self._semicolon()
                if self._in_function and not isinstance(commands[index - 1], tree.Background):
                    self._newline()
                else:
                    self._write(" ")
            self.command(command)

    def _redirects(self, redirects: Sequence[tree.Redirect], separator: str = " ") -> None:
        for redirect in redirects:
            descriptor, operator, target = redirect.descriptor, redirect.operator, redirect.target
            default = "0" if operator[0] == "<" else "1"
            if redirect.document:
                self._documents.append(redirect)
                delimiter = document_delimiter(redirect)
                text = operator + (delimiter if delimiter == target.source else f"'{delimiter}'")
            elif operator in ("<&", ">&"):
                numeric = target.source.isdigit() or target.source == "-"
                operator = ">&" if target.source == "-" else operator
                descriptor, text = descriptor or default * numeric, operator + target.source
            else:
                descriptor = "" if descriptor == default else descriptor
                text = f"{operator} {target.source}"
            self._write(separator + descriptor + text)
            separator = " "

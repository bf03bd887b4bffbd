"""The syntax tree. Nodes are shared between sessions, so one never holds a shell's state."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeAlias, TypeVar, dataclass_transform

_Class = TypeVar("_Class")


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def node(cls: type[_Class]) -> type[_Class]:
    return dataclass(slots=True, eq=False)(cls)


@node
class Node:
    pass


@node
class Text(Node):
    value: str
    quoted: bool = False


@node
class Tilde(Node):
    user: str


@node
class DoubleQuoted(Node):
    parts: Sequence[Part]


@node
class Parameter(Node):
    """`$name`, or `${` prefix name `[` subscript `]` operator operands `}`."""

    name: str
    subscript: Word | None = None
    prefix: str = ""  # "#" for the length, "!" for indirection
    operator: str = ""
    operands: Sequence[Word] = ()
    bare: bool = False  # without braces, so that brace expansion can lengthen the name


@node
class BadSubstitution(Node):
    source: str


@node
class Arithmetic(Node):
    expression: Word


@node
class CommandSubstitution(Node):
    body: Command
    source: str  # between the parentheses
    line: int  # of its first command


@node
class Backquoted(Node):
    """Bash parses the text only when it runs it."""

    text: str


@node
class ProcessSubstitution(Node):
    direction: str
    body: Command


@node
class ArrayLiteral(Node):
    elements: Sequence[Word]


Part: TypeAlias = (
    Text
    | Tilde
    | DoubleQuoted
    | Parameter
    | BadSubstitution
    | Arithmetic
    | CommandSubstitution
    | Backquoted
    | ProcessSubstitution
    | ArrayLiteral
)


@node
class Word(Node):
    parts: Sequence[Part]
    source: str
    literal: str | None = None  # its one value, if no expansion can change it
    assignment: Assignment | None = None  # the same word, if it has the form `name=value`
    as_string: Callable[[Any], str | None] | None = None  # made at first use, by `expansion.quick`
    as_field: Callable[[Any], str | None] | None = None


@node
class Assignment(Node):
    name: str  # empty for `[key]=value` in an array literal
    subscript: Word | None
    append: bool
    value: Word


@node
class Redirect(Node):
    descriptor: str  # a number, `{name}`, or empty for the operator's default
    operator: str
    target: Word
    document: Word | None = None  # the body of a here-document


@node
class Command(Node):
    # Made when it first runs, by `shortcuts`.
    shortcut: Callable[[Any], int | None] | None = field(default=None, kw_only=True)


@node
class Simple(Command):
    assignments: Sequence[Word]
    words: Sequence[Word]
    redirects: Sequence[Redirect]
    line: int


@node
class FileContent(Command):
    """What `$(<file)` runs."""

    redirect: Redirect
    line: int


@node
class Pipeline(Command):
    commands: Sequence[Command]
    negated: bool = False
    timed: str = ""  # "time" or "time -p"


@node
class AndOr(Command):
    first: Command
    rest: Sequence[tuple[str, Command]]


@node
class Background(Command):
    command: Command


@node
class CommandList(Command):
    commands: Sequence[Command]


@node
class Redirected(Command):
    command: Command
    redirects: Sequence[Redirect]
    line: int


@node
class Group(Command):
    body: Command


@node
class Subshell(Command):
    body: Command
    line: int


@node
class Coprocess(Command):
    name: str
    body: Command


@node
class If(Command):
    condition: Command
    then: Command
    otherwise: Command | None


@node
class While(Command):
    keyword: str  # or "until"
    condition: Command
    body: Command


@node
class For(Command):
    keyword: str  # or "select"
    name: str
    words: Sequence[Word]
    body: Command
    line: int


@node
class ArithmeticFor(Command):
    start: Word
    condition: Word
    step: Word
    body: Command
    line: int


@node
class CaseClause(Node):
    patterns: Sequence[Word]
    body: Command
    terminator: str


@node
class Case(Command):
    subject: Word
    clauses: Sequence[CaseClause]
    line: int


@node
class Function(Command):
    name: str
    body: Command
    size: int  # the characters of its source
    line: int


@node
class ArithmeticCommand(Command):
    expression: Word
    line: int


@node
class Comparison(Node):
    """A test in `[[ ]]`, with one operand or two."""

    operator: str
    operands: Sequence[Word]


@node
class Logic(Node):
    operator: str  # "&&", "||", "!" or "("
    operands: Sequence[Comparison | Logic]


@node
class Conditional(Command):
    expression: Comparison | Logic
    line: int


def walk(root: Node) -> Iterator[Node]:
    """Yield a node and all that are below it, in the order of the source."""
    pending: list[object] = [root]
    while pending:
        item = pending.pop()
        if isinstance(item, Node):
            yield item
            below = (each.name for each in reversed(fields(item)) if each.name != "assignment")
            pending += (getattr(item, name) for name in below)
        elif isinstance(item, list | tuple):
            pending += reversed(item)

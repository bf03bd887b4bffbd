"""The commands that loops are made of, as plain functions: assignments, sums and comparisons.

A shortcut returns the command's status, or None before it has changed anything, and then the
interpreter runs the command. `Shell.run` takes none while commands are traced.
"""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from shellgames.kernel.effects import TELLING_VARIABLES
from shellgames.shell.arithmetic import attempt
from shellgames.shell.assignment import WATCHED, assign
from shellgames.shell.expansion.quick import Quick, as_field, as_string, calculates, never
from shellgames.shell.predicates import INTEGER_ORDERS
from shellgames.shell.syntax import tree

if TYPE_CHECKING:
    from shellgames.shell import Shell

Shortcut: TypeAlias = Callable[["Shell"], int | None]
_CONSTANTS = {":": 0, "true": 0, "false": 1}
_STRING_ORDERS = {"=": operator.eq, "!=": operator.ne}
_DIGITS = 18


def shortcut_of(node: tree.Command) -> Shortcut:
    """Make the shortcut, and keep it in the node."""
    shortcut: Shortcut = never
    match node:
        case tree.Simple(assignments=[word], words=[], redirects=[]):
            shortcut = _assignment(node, word)
        case tree.Simple(assignments=[], words=[first, *_], redirects=[]) if first.literal:
            shortcut = _builtin(node, first.literal)
        case tree.ArithmeticCommand(expression=tree.Word(literal=str(text))):
            shortcut = _calculation(node, text)
        case tree.Conditional(expression=tree.Comparison(operator=test, operands=[left, right])):
            quoted = all(isinstance(part, tree.DoubleQuoted) for part in right.parts)
            exact = test in INTEGER_ORDERS or right.literal is not None or quoted
            test = "=" if test == "==" else test
            if exact and not (calculates(left) or calculates(right)):
                shortcut = _conditional(node, _comparison(as_string(left), test, as_string(right)))
    node.shortcut = shortcut
    return shortcut


def _assignment(node: tree.Simple, word: tree.Word) -> Shortcut:
    assert word.assignment is not None
    name, append = word.assignment.name, word.assignment.append
    value = as_string(word.assignment.value)
    if value is never or word.assignment.subscript or name in TELLING_VARIABLES:
        return never

    def run(shell: "Shell") -> int | None:
        shell.line, shell.command = node.line, node
        if (text := value(shell)) is None:
            return None
        assign(shell, name, text, append=append)
        shell.last_argument = ""
        return 0

    return run


def _calculation(node: tree.ArithmeticCommand, text: str) -> Shortcut:
    def run(shell: "Shell") -> int:
        shell.line, shell.command = node.line, node
        return 0 if attempt(shell, text) else 1

    return run


def _builtin(node: tree.Simple, name: str) -> Shortcut:
    words, last = node.words[1:], node.words[-1].literal
    if name in _CONSTANTS and not words:
        status = _CONSTANTS[name]
        work: Shortcut = lambda _: status  # noqa: E731
    elif name == "local" and len(words) == 1 and words[0].assignment:
        return _local(node, words[0].assignment)
    elif name == "[" and len(words) == 4 and last == "]" and not any(map(calculates, words)):
        work = _comparison(as_field(words[0]), words[1].literal or "", as_field(words[2]))
    else:
        return never

    def run(shell: "Shell") -> int | None:
        if name in shell.functions or shell.disabled_builtins or (status := work(shell)) is None:
            return None
        shell.line, shell.command, shell.last_argument = node.line, node, last or ""
        return status

    return never if work is never else run


def _local(node: tree.Simple, assignment: tree.Assignment) -> Shortcut:
    name, value = assignment.name, as_string(assignment.value)
    plain = not (assignment.subscript or assignment.append or "{" in assignment.value.source)
    if value is never or not plain or name in WATCHED or node.words[0].source != "local":
        return never

    def run(shell: "Shell") -> int | None:
        variables = shell.variables
        scope, outer = variables.scopes[-1] if variables.scopes else None, variables.table.get(name)
        if scope is None or not scope.is_function or name in scope.hidden or shell.dash:
            return None
        if (outer and outer.flags) or "local" in shell.functions or shell.disabled_builtins:
            return None
        shell.line, shell.command = node.line, node
        if "allexport" in shell.options or (text := value(shell)) is None:
            return None
        variables.hide(name, scope)
        variables.set(name, text)
        shell.last_argument = f"{name}={text}"
        return 0

    return run


def _conditional(node: tree.Conditional, compare: Shortcut) -> Shortcut:
    def run(shell: "Shell") -> int | None:
        shell.line, shell.command = node.line, node
        return None if "nocasematch" in shell.shopts else compare(shell)

    return run


def _comparison(left: Quick, test: str, right: Quick) -> Shortcut:
    if never in (left, right) or not (test in INTEGER_ORDERS or test in _STRING_ORDERS):
        return never
    of_integers, of_strings = INTEGER_ORDERS.get(test), _STRING_ORDERS.get(test, operator.eq)

    def compare(shell: "Shell") -> int | None:
        first, second = left(shell), right(shell)
        if first is None or second is None:
            return None
        if of_integers is None:
            return 0 if of_strings(first, second) else 1
        if _is_plain(first) and _is_plain(second):
            return 0 if of_integers(int(first), int(second)) else 1
        return None

    return compare


def _is_plain(text: str) -> bool:
    """Say whether `test` and arithmetic read the same number."""
    short = len(text) <= _DIGITS
    return short and text.isdigit() and text.isascii() and (text[0] != "0" or text == "0")

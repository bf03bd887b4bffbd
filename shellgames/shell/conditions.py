"""Evaluating `[[ ]]`, and the tests that need a shell."""

import re
from typing import TYPE_CHECKING

from shellgames.posix import globbing
from shellgames.posix.patterns import PatternError, Syntax, compile_pattern
from shellgames.shell.assignment import REFERENCE, key_of, written_subscript
from shellgames.shell.errors import BadExpression
from shellgames.shell.expansion.chunks import QUOTED, Chunk, joined, require_small
from shellgames.shell.predicates import INTEGER_ORDERS, parse_integer, test_one, test_two
from shellgames.shell.syntax.tree import Comparison, Logic, Word
from shellgames.shell.tracing import trace

if TYPE_CHECKING:
    from shellgames.shell import Shell

BAD_PATTERN = 2
_REGEX_SPECIAL = ".[()*+?{|^$"
_CLOSED_BRACKETS = re.compile(r"(?:\\.?|[^[\\]|\[\^?+\]?+(?:\[:\w+:\]|[^]])*+\])*+", re.DOTALL)
_EXPRESSION_PIECES = 512


def test_unary(shell: "Shell", test: str, operand: str, *, expanded: bool = False) -> bool:
    if test == "-o":
        return operand in shell.options
    if test == "-R":
        return shell.variables.resolve(operand) != operand
    if test != "-v":
        return test_one(shell.process, test, operand)
    if (position := parse_integer(operand)) is not None:
        return 0 <= position <= len(shell.arguments)
    reference = REFERENCE.fullmatch(shell.variables.resolve(operand))
    if not reference or not (variable := shell.variables.find(reference[1])):
        return False
    if reference[2] is None:
        return variable.scalar() is not None
    if reference[2] in ("@", "*") and "A" not in variable.flags:
        return bool(variable.elements or variable.value is not None)
    subscript = reference[2] if expanded else written_subscript(shell, reference[2])
    if isinstance(key := key_of(shell, reference[1], subscript), int) and key < 0:
        shell.warn(f"{reference[1]}: bad array subscript")
    return variable.element(key) is not None


async def evaluate(shell: "Shell", node: Comparison | Logic) -> int:
    """Return 0 for true."""
    await shell.checkpoint()
    if isinstance(node, Comparison):
        return await _compare(shell, node)
    if node.operator == "!" and isinstance(node.operands[0], Comparison):
        return int(not await _compare(shell, node.operands[0], negated=True))
    for operand in node.operands:
        status = await evaluate(shell, operand)
        if (status == 0) == (node.operator == "||"):
            break
    return int(not status) if node.operator == "!" else status


async def _compare(shell: "Shell", node: Comparison, negated: bool = False) -> int:
    test, expand = node.operator, shell.expand
    left = await (expand.expression if test in INTEGER_ORDERS else expand.string)(node.operands[0])
    right = await _right_side(shell, test, node.operands[1]) if node.operands[1:] else None
    if "xtrace" in shell.options:
        shown = [test, left or "''"] if right is None else [left or "''", test, right or "''"]
        await trace(shell, f"[[ {'! ' * negated}{' '.join(shown)} ]]")
    if right is None:
        return int(not test_unary(shell, test, left, expanded=node.operands[0].source[0].isalpha()))
    ignore_case = "nocasematch" in shell.shopts
    if test == "=~":
        return _search(shell, shell.characters(left), shell.characters(right), ignore_case)
    if test in ("=", "==", "!="):
        left, right = shell.characters(left), shell.characters(right)
        matched = globbing.matches(right, left, ignore_case=ignore_case, extended=True)
        return int(matched == (test == "!="))
    if test not in INTEGER_ORDERS:
        return int(not test_two(shell.process, left, test, right))
    try:
        return int(not INTEGER_ORDERS[test](shell.calculate(left), shell.calculate(right)))
    except BadExpression as error:
        shell.warn(f"[[: {error.message}")
        return 1


async def _right_side(shell: "Shell", test: str, word: Word) -> str:
    if test == "=~":
        return _expression(await shell.expand.chunks(word.parts))
    if test in INTEGER_ORDERS:
        return await shell.expand.expression(word)
    if test not in ("=", "==", "!="):
        return await shell.expand.string(word)
    if "xtrace" in shell.options:
        chunks = await shell.expand.chunks(word.parts)
        return joined(chunks, lambda text: re.sub(r"(?s).", r"\\\g<0>", text))
    return await shell.expand.pattern(word)


def _expression(chunks: list[Chunk]) -> str:
    """Quoted text stands for itself, which inside brackets it does without a backslash."""
    require_small(chunks)
    result = ""
    for text, kind in chunks[:_EXPRESSION_PIECES]:
        escapes = kind is QUOTED and _CLOSED_BRACKETS.fullmatch(result[:4096])
        result += globbing.backslashed(text, _REGEX_SPECIAL) if escapes else text
    return result + joined(chunks[_EXPRESSION_PIECES:])


def _search(shell: "Shell", text: str, expression: str, ignore_case: bool) -> int:
    try:
        match = compile_pattern(expression, Syntax.EXTENDED, ignore_case=ignore_case).search(text)
    except PatternError:
        return BAD_PATTERN
    shell.variables.set_array("BASH_REMATCH", [match[0], *match.groups("")] if match else [])
    return int(not match)

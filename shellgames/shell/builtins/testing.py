"""`test` and `[`."""

import functools

from shellgames.shell.builtins.registry import MISUSE, Invocation, builtin
from shellgames.shell.conditions import test_unary
from shellgames.shell.errors import ShellError
from shellgames.shell.predicates import BadTest, Test
from shellgames.shell.syntax.conditional import BINARY_TESTS

_BASH_COMPLAINTS = {
    "unary": "{}: unary operator expected",
    "binary": "{}: binary operator expected",
    "integer": "{}: integer expression expected",
    "option": "syntax error: `{}' unexpected",
    "extra": "too many arguments",
    "missing": "argument expected",
    "parenthesis": "`)' expected",
}
_DASH_COMPLAINTS = {
    "integer": "Illegal number: {}",
    "missing": "argument expected",
    "parenthesis": "closing paren expected",
}
_DASH_BINARY_TESTS = BINARY_TESTS - {"=="}


@builtin("test [expr]", None)
@builtin("[ arg... ]", None)
async def test(call: Invocation) -> int:
    shell, words = call.shell, call.operands
    if call.name == "[":
        if words[-1:] != ["]"]:
            raise ShellError("missing ]" if shell.dash else "missing `]'", MISUSE)
        words = words[:-1]
    binary_tests = _DASH_BINARY_TESTS if shell.dash and not shell.ash else BINARY_TESTS
    try:
        unary = functools.partial(test_unary, shell)
        return int(not Test(shell.process, words, unary, binary_tests).result())
    except BadTest as bad:
        if not shell.dash:
            message = _BASH_COMPLAINTS[bad.kind].format(bad.word)
            if bad.kind == "parenthesis" and (found := bad.word or "]" * (call.name == "[")):
                message += f", found {found}"
        elif len(words) == 2 and words[1] in ("-a", "-o"):
            return int(words[1] == "-a" or not words[0])
        elif len(words) == 2 and words[1] in binary_tests:
            message = f"{words[1]}: argument expected"
        elif bad.kind in _DASH_COMPLAINTS:
            message = _DASH_COMPLAINTS[bad.kind].format(bad.word)
        else:
            message = f"{words[words[0].startswith('-') and len(words) > 2]}: unexpected operator"
        raise ShellError(message, MISUSE) from None

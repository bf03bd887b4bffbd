"""Arithmetic on 64-bit integers. An expression is parsed once, into nested functions."""

import functools
import operator
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from shellgames.posix.errors import Killed
from shellgames.shell.assignment import REFERENCE, WATCHED, assign, key_of, written_subscript
from shellgames.shell.errors import BadExpression, BadSubscript, ShellError, VariableError
from shellgames.shell.limits import EXPRESSION_DEPTH, EXPRESSION_TOKENS, SYNTAX_DEPTH

if TYPE_CHECKING:
    from shellgames.shell import Shell

Term: TypeAlias = Callable[["Evaluation"], int]
Reference: TypeAlias = tuple[str, str | None]  # a name and its subscript

_CACHED_CHARACTERS = 256
_EVALUATED_CHARACTERS = 1 << 17  # of all the expressions that one evaluation leads to
_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ@_"
_PLAIN = re.compile(r"-?[1-9][0-9]{0,17}|0")
_TOKEN = re.compile(
    r"[ \t\n]*+([0-9][\w#@]*|[A-Za-z_]\w*"
    r"|(?:<<|>>|[-+*/%&^|<>=!])=|<<|>>|\*\*|&&|\|\||\+\+|--|.|\Z)",
    re.ASCII | re.DOTALL,
)
_NAME_AHEAD = re.compile(r"\s*[A-Za-z_]")
_NOT_IN_DASH = re.compile(r"(\*\*|\A\s*\Z)|[,#\[]")
_STEP = re.compile(r"([-+])(?=\1)")
_DASH_NUMBER = re.compile(r"\s*(?:[-+]?(?:0[xX][0-9a-fA-F]+|0[0-7]*|[1-9][0-9]*))?\s*")
_DASH_REASONS = {
    "division by 0": "division by zero",
    "operand expected": "expecting primary",
    "missing `)'": "expecting ')'",
}
_BRACKETS = re.compile(r"\\.|[][]", re.DOTALL)
_LOWEST, _HIGHEST = -1 << 63, (1 << 63) - 1
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %", "**")
_PRECEDENCE = {each: level for level, names in enumerate(_LEVELS) for each in names.split()}
_ASSIGNMENTS = {f"{each}=" for each in ("", "<<", ">>", *"+-*/%&^|")}
_PUNCTUATION = {*_PRECEDENCE, *_ASSIGNMENTS, *"()?:,!~", "++", "--", ""}


def wrap(number: int) -> int:
    return (number - _LOWEST) % (1 << 64) + _LOWEST


def attempt(shell: "Shell", text: str) -> int | None:
    """Calculate for `((...))`, where an error is printed and only fails the command."""
    try:
        return shell.calculate(text)
    except ShellError as error:
        if error.fatal:
            raise
        shell.warn(f"((: {error.message}" if isinstance(error, BadExpression) else error.message)
        return None


def _quotient(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise OverflowError
    return pow(base, exponent, 1 << 64)


_BINARY: dict[str, Callable[[int, int], int]] = {
    "|": operator.or_,
    "^": operator.xor,
    "&": operator.and_,
    "<<": lambda left, right: left << (right & 63),
    ">>": lambda left, right: left >> (right & 63),
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
    "%": lambda left, right: left - right * _quotient(left, right),
    "**": _power,
}
_ORDERS: dict[str, Callable[[int, int], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
_UNARY: dict[str, Callable[[int], int]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
    "!": operator.not_,
}


class Evaluation:
    """One calculation, with those that variables and subscripts add to it."""

    __slots__ = ("_characters", "_depth", "_shell", "variables")

    def __init__(self, shell: "Shell") -> None:
        self._shell = shell
        self.variables = shell.variables
        self._depth = 0
        self._characters = 0

    def of(self, text: str) -> int:
        if self._depth:
            return self._inner(text)
        self._depth, self._characters = 1, 0
        try:
            if self._shell.dash and not self._shell.ash:
                return self._in_dash(text)
            return (_parse_short if len(text) <= _CACHED_CHARACTERS else _parse)(text)(self)
        finally:
            self._depth = 0

    def _inner(self, text: str) -> int:
        if _PLAIN.fullmatch(text):
            return int(text)
        if self._shell.dash and not self._shell.ash and not _DASH_NUMBER.fullmatch(text):
            raise ShellError(f"Illegal number: {text}")
        if self._depth >= EXPRESSION_DEPTH:
            raise _error(text, "expression recursion level exceeded", text)
        self._characters = self._characters + len(text) + 8
        if self._characters > _EVALUATED_CHARACTERS:
            raise Killed
        self._depth += 1
        try:
            return _parse(text)(self)
        finally:
            self._depth -= 1

    def fix(self, reference: Reference) -> Reference:
        """Evaluate a subscript, so that its side effects happen once."""
        name, subscript = reference
        if subscript is None:
            target = REFERENCE.fullmatch(self.variables.resolve(name))
            if not target or not target[2]:
                return reference
            name, subscript = target[1], target[2]
        if "A" in self.variables.flags(name):
            return name, written_subscript(self._shell, subscript)
        if subscript in ("", "@", "*"):
            return name, subscript
        return name, str(self._inner(written_subscript(self._shell, subscript)))

    def read(self, reference: Reference) -> int:
        shell, (name, subscript) = self._shell, reference
        variable = self.variables.find(name)
        if not (variable and variable.is_set) and "nounset" in shell.options:
            reason = "parameter not set" if shell.dash else "unbound variable"
            raise VariableError(f"{name}: {reason}", fatal=True)
        if subscript is None:
            text = variable and variable.scalar()
            if variable and text and _PLAIN.fullmatch(text) and "n" not in variable.flags:
                variable.digits, variable.number = text, int(text)
                return variable.number
            return self._inner(text or "0")
        if not subscript or (subscript in "@*" and "A" not in self.variables.flags(name)):
            shell.warn(f"{name}[{subscript}]: bad array subscript")
            return 0
        key = key_of(shell, name, subscript)
        if isinstance(key, int) and key < 0:
            shell.warn(f"{name}: bad array subscript")
        return self._inner((variable and variable.element(key)) or "0")

    def write(self, reference: Reference, value: int) -> int:
        name, subscript = reference
        text = str(value)
        plain = subscript is None and name not in WATCHED and "allexport" not in self._shell.options
        if plain and (variable := self.variables.overwrite(name, text)):
            variable.digits, variable.number = text, value
            return value
        try:
            assign(self._shell, name, text, subscript)
        except BadSubscript as error:
            self._shell.warn(error.message)
        return value

    def _in_dash(self, text: str) -> int:
        lacking = _NOT_IN_DASH.search(text)
        reason = "expecting primary" if lacking and lacking[1] is not None else "expecting EOF"
        try:
            if not lacking:
                return _parse(_STEP.sub(r"\1 ", text[: _EVALUATED_CHARACTERS + 1]))(self)
        except BadExpression as error:
            known = (ours for bash, ours in _DASH_REASONS.items() if bash in error.message)
            reason = next(known, reason)
        raise ShellError(f'arithmetic expression: {reason}: "{text}"')


def _error(text: str, reason: str, token: str) -> BadExpression:
    return BadExpression(f'{text.lstrip()}: {reason} (error token is "{token}")')


def _parse(text: str) -> Term:
    if len(text) > _EVALUATED_CHARACTERS:
        raise Killed
    return _parse_short(text) if len(text) <= _CACHED_CHARACTERS else _Parser(text).parse()


@functools.lru_cache(maxsize=1024)
def _parse_short(text: str) -> Term:
    if _PLAIN.fullmatch(text):
        number = int(text)
        return lambda _: number
    return _Parser(text).parse()


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._token = ""
        self._start = self._end = self._count = self._depth = 0
        self._reference: tuple[Term, Reference] | None = None  # the last variable that was parsed

    def parse(self) -> Term:
        """Bash calculates while it parses, so what comes before a mistake still happens."""
        terms: list[Term] = []
        try:
            self._advance(operand=True)
            if not self._token:
                return lambda _: 0
            term = self._comma(terms)
            if self._token:
                raise self._fail("syntax error in expression")
            return term
        except BadExpression as error:
            message = error.message

        def fail(state: Evaluation) -> int:
            for each in terms:
                each(state)
            raise BadExpression(message)

        return fail

    def _fail(self, reason: str) -> BadExpression:
        return _error(self._text, reason, self._text[self._start :])

    def _advance(self, *, operand: bool) -> str:
        self._count += 1
        if self._count > EXPRESSION_TOKENS:
            raise Killed
        previous, match = self._token, _TOKEN.match(self._text, self._end)
        assert match is not None
        self._token, self._end = match[1], match.end()
        if self._token:
            self._start = match.start(1)
        steps_variable = _is_name(previous) or _NAME_AHEAD.match(self._text, self._end)
        if self._token in ("++", "--") and not steps_variable:
            self._token, self._end = self._token[0], self._end - 1
        elif self._token not in _PUNCTUATION and not _is_operand(self._token):
            reason = "operand expected" if operand else "invalid arithmetic operator"
            raise self._fail(f"syntax error: {reason}")
        return previous

    def _accept(self, token: str) -> bool:
        return self._token == token and bool(self._advance(operand=True))

    def _comma(self, terms: list[Term]) -> Term:
        terms.append(self._assignment())
        while self._accept(","):
            terms.append(self._assignment())
        return terms[0] if len(terms) == 1 else lambda state: [term(state) for term in terms][-1]

    def _assignment(self) -> Term:
        left = self._choice()
        if self._token not in _ASSIGNMENTS:
            return left
        if self._reference is None or self._reference[0] is not left:
            raise self._fail("attempted assignment to non-variable")
        target = self._reference[1]
        name = self._advance(operand=True)[:-1]
        right = self._assignment()
        if target[1] is None:
            value = self._combined(name, left, right, self._start) if name else right
            return lambda state: state.write(target, value(state))
        text, start = self._text, self._start

        def store(state: Evaluation) -> int:
            if not name:
                value = right(state)
                return state.write(state.fix(target), value)
            place = state.fix(target)
            combined = _binary(name, lambda state: state.read(place), right, text, start)
            return state.write(place, combined(state))

        return store

    def _choice(self) -> Term:
        condition = self._binary(0)
        if not self._accept("?"):
            return condition
        if self._token in ("", ":"):
            raise self._fail("expression expected")
        then = self._comma([])
        if not self._accept(":"):
            raise self._fail("`:' expected for conditional expression")
        if not self._token:
            raise self._fail("expression expected")
        otherwise = self._choice()
        return lambda state: then(state) if condition(state) else otherwise(state)

    def _binary(self, lowest: int) -> Term:
        left = self._unary()
        while (level := _PRECEDENCE.get(self._token, -1)) >= lowest:
            name = self._advance(operand=True)
            start = self._start
            right = self._binary(level + (name != "**"))
            left = self._combined(name, left, right, self._start if name == "**" else start)
        return left

    def _combined(self, name: str, left: Term, right: Term, start: int) -> Term:
        if name == "&&":
            return lambda state: 1 if left(state) and right(state) else 0
        if name == "||":
            return lambda state: 1 if left(state) or right(state) else 0
        if order := _ORDERS.get(name):
            return lambda state: 1 if order(left(state), right(state)) else 0
        return _binary(name, left, right, self._text, start)

    def _unary(self) -> Term:
        self._depth += 1
        if self._depth > SYNTAX_DEPTH:
            raise self._fail("expression recursion level exceeded")
        try:
            if function := _UNARY.get(self._token):
                self._advance(operand=True)
                inner = self._unary()
                return lambda state: wrap(function(inner(state)))
            return self._operand()
        finally:
            self._depth -= 1

    def _operand(self) -> Term:
        if self._token in ("++", "--"):
            sign = self._advance(operand=True)
            step = _stepper(self._variable(), sign, gives_old=False)
            if self._token in ("++", "--"):
                raise self._fail(f"{self._token}: assignment requires lvalue")
            return step
        if self._accept("("):
            inner = self._comma([])
            if self._token != ")":
                raise self._fail("missing `)'")
            self._advance(operand=False)
            self._reference = None
            return inner
        if _is_name(self._token):
            target = self._variable()
            if self._token in ("++", "--"):
                return _stepper(target, self._advance(operand=False), gives_old=True)
            self._reference = _reader(target), target
            return self._reference[0]
        if not _is_operand(self._token):
            raise self._fail("syntax error: operand expected")
        value = self._number(self._token)
        self._advance(operand=False)
        return lambda _: value

    def _variable(self) -> Reference:
        subscript, depth = None, 0
        if self._text.startswith("[", self._end):
            for bracket in _BRACKETS.finditer(self._text, self._end):
                depth += (bracket[0] == "[") - (bracket[0] == "]")
                if depth == 0:
                    subscript, self._end = (
                        self._text[self._end + 1 : bracket.start()],
                        bracket.end(),
                    )
                    break
            else:
                raise self._fail("bad array subscript")
        return self._advance(operand=False), subscript

    def _number(self, token: str) -> int:
        def invalid(reason: str) -> BadExpression:
            return _error(self._text[: self._end], reason, token)

        base, digits = 10, token
        if "#" in token:
            prefix, _, digits = token.partition("#")
            if "#" in digits or prefix[0] == "0":
                raise invalid("invalid number")
            base = int(prefix) if prefix.isdigit() and len(prefix) < 3 else 0
            if not 2 <= base <= 64:
                raise invalid("invalid arithmetic base")
            if not digits:
                raise invalid("invalid integer constant")
        elif token[0] == "0":
            base, digits = (16, token[2:]) if token[1:2] in ("x", "X") else (8, token)
        value = 0
        for character in digits.lower() if base <= 36 else digits:
            if (digit := _DIGITS.index(character)) >= base:
                raise invalid("value too great for base")
            value = wrap(value * base + digit)
        return value


def _binary(name: str, left: Term, right: Term, text: str, start: int) -> Term:
    function = _BINARY[name]

    def combine(state: Evaluation) -> int:
        try:
            result = function(left(state), right(state))
        except ZeroDivisionError:
            raise _error(text, "division by 0", text[start:]) from None
        except OverflowError:
            raise _error(text, "exponent less than 0", text[start:]) from None
        return result if _LOWEST <= result <= _HIGHEST else wrap(result)

    return combine


def _reader(target: Reference) -> Term:
    name, subscript = target
    if subscript is not None:
        return lambda state: state.read(state.fix(target))

    def read(state: Evaluation) -> int:
        variable = state.variables.table.get(name)
        if variable is None or "n" in variable.flags:
            return state.read(state.fix(target))
        return variable.number if variable.digits is variable.value else state.read(target)

    return read


def _stepper(target: Reference, sign: str, gives_old: bool) -> Term:
    read, change = _reader(target), 1 if sign == "++" else -1

    def step(state: Evaluation) -> int:
        place = target if target[1] is None else state.fix(target)
        old = read(state) if place is target else state.read(place)
        new = old + change
        new = state.write(place, new if _LOWEST <= new <= _HIGHEST else wrap(new))
        return old if gives_old else new

    return step


def _is_name(token: str) -> bool:
    return token.isascii() and token.isidentifier()


def _is_operand(token: str) -> bool:
    return _is_name(token) or "0" <= token[:1] <= "9"

"""awk's expressions, as closures."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from shellgames.posix.errors import Failure
from shellgames.programs.languages.awk.expression_parser import RECORD
from shellgames.programs.languages.awk.library import Library
from shellgames.programs.languages.awk.state import State
from shellgames.programs.languages.awk.streams import Streams
from shellgames.programs.languages.awk.values import (
    UNSET,
    Array,
    Input,
    Value,
    Variable,
    as_c_does,
    comparable,
    divide,
    integer,
    number,
    regex_for,
    truth,
)
from shellgames.programs.languages.closures import (
    COMPARISONS,
    Code,
    Jump,
    Thunk,
    apply,
    apply_waiting,
    choose,
    combine,
    constant,
)
from shellgames.programs.languages.tree import Node

STACK_CELLS = 1024  # mawk's; a call takes one for each variable and each waiting operand
_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": divide,
    "%": as_c_does(math.fmod),
    "^": as_c_does(math.pow),
}
_REGEX_ARGUMENTS = {"match": 1, "split": 2, "sub": 0, "gsub": 0, "gensub": 0}


class Place(NamedTuple):
    """Something that can be assigned to. Its `key` is evaluated once, for both functions."""

    key: Code
    get: Callable[[Any], Value]
    put: Callable[[Any, Value], None]


@dataclass
class Function:
    parameters: dict[str, Variable]
    body: Code


class Expressions:
    def __init__(self, state: State, streams: Streams) -> None:
        self.functions: dict[str, Function] = {}
        self.locals: dict[str, Variable] = {}
        self._state = state
        self._streams = streams
        self._library = Library(state)
        self._stack_cells = self._waiting_operands = 0

    def variable(self, name: str) -> Variable:
        return self.locals.get(name) or self._state.variables[name]

    def value(self, node: Node) -> Code:
        state = self._state
        state.pace.pulse()
        match node.kind:
            case "number" | "string":
                return constant(float(node.text) if node.kind == "number" else node.text)
            case "group":
                return self.value(node.children[0])
            case "variable" if node.text != "NF":
                variable = self.variable(node.text)
                return Code(lambda: variable.value)
            case "variable" | "element" | "field":
                place = self.place(node)
                return apply(place.get, place.key)
            case "concatenation" | "list":
                return self.joined(node.children, lambda: "", state.text)
            case "choice":
                return choose(self.condition(node.children[0]), *map(self.value, node.children[1:]))
            case "unary" if node.text != "!":
                sign = -1.0 if node.text == "-" else 1.0
                return apply(lambda value: sign * number(value), self.value(node.children[0]))
            case "binary" if node.text in _ARITHMETIC:
                return self._arithmetic(node)
            case "assignment" | "postfix":
                return self._assignment(node)
            case "call" | "builtin" | "getline":
                return {"call": self._call, "builtin": self._builtin}.get(node.kind, self._getline)(
                    node
                )
        return apply(float, self.condition(node))

    def condition(self, node: Node) -> Code:
        """Return code that gives a `bool`."""
        state = self._state
        match node.kind, node.text:
            case "group", _:
                return self.condition(node.children[0])
            case "regex", source:
                pattern = regex_for(source)
                return Code(lambda: state.regex(pattern).test(state.record()))
            case "unary", "!":
                return apply(operator.not_, self.condition(node.children[0]))
            case "in", name:
                variable = self.variable(name)
                return apply(lambda key: key in variable.array, self.subscript(node, variable))
            case "binary", "&&" | "||":
                left, right = map(self.condition, node.children)
                if node.text == "&&":
                    return choose(left, right, constant(False))
                return choose(left, constant(True), right)
            case "binary", "~" | "!~":
                wanted = node.text == "~"
                return apply(
                    lambda value, regex: state.regex(regex).test(state.text(value)) is wanted,
                    self.value(node.children[0]),
                    self._regex(node.children[1]),
                )
            case "binary", symbol if symbol in COMPARISONS:
                return self._comparison(COMPARISONS[symbol], *map(self.value, node.children))
        return apply(truth, self.value(node))

    def joined(
        self, nodes: Sequence[Node], glue: Callable[[], str], text: Callable[[Value], str]
    ) -> Code:
        join = self._state.join

        def build(*parts: Thunk) -> Thunk:
            return lambda: join(glue(), [text(part()) for part in parts])

        return combine(build, *map(self.value, nodes))

    def subscript(self, node: Node, variable: Variable) -> Code:
        state = self._state

        def key(value: Value) -> str:
            if isinstance(value, float):
                return state.text(value)
            variable.array.keyed_by_text = True
            return value

        if len(node.children) == 1:
            return apply(key, self.value(node.children[0]))
        return apply(key, self.joined(node.children, lambda: state.setting("SUBSEP"), state.text))

    def place(self, node: Node) -> Place:
        state = self._state
        if node.kind == "field":
            index = node.children[0]
            fixed = index.kind == "number"
            key = constant(integer(index.text)) if fixed else apply(integer, self.value(index))
            return Place(key, state.field, state.set_field)
        if node.kind == "variable" and node.text == "NF":
            return Place(
                constant(None),
                lambda _: float(len(state.fields())),
                lambda _, value: state.set_field_count(value),
            )
        variable = self.variable(node.text)
        if node.kind == "variable":
            return Place(constant("value"), variable.__getattribute__, variable.__setattr__)

        def get(key: str) -> Value:
            array = variable.array
            if (value := array.pop(key, None)) is None:
                state.grow(1)
                value = UNSET
            array[key] = value
            return value

        def put(key: str, value: Value) -> None:
            if variable.array.pop(key, None) is None:
                state.grow(1)
            variable.array[key] = value

        return Place(self.subscript(node, variable), get, put)

    def _regex(self, node: Node) -> Code:
        return constant(regex_for(node.text)) if node.kind == "regex" else self.value(node)

    def _arithmetic(self, node: Node) -> Code:
        calculate, first = _ARITHMETIC[node.text], self.value(node.children[0])
        self._waiting_operands += 1
        second = self.value(node.children[1])
        self._waiting_operands -= 1

        def build(left: Thunk, right: Thunk) -> Thunk:
            return lambda: calculate(number(left()), number(right()))

        return combine(build, first, second)

    def _comparison(self, compare: Callable[[Any, Any], bool], *operands: Code) -> Code:
        text = self._state.text

        def test(left: Value, right: Value) -> bool:
            if type(left) is float is type(right):
                return compare(left, right)
            if (second := comparable(right)) is None or (first := comparable(left)) is None:
                return compare(text(left), text(right))
            return compare(first, second)

        return apply(test, *operands)

    def _assignment(self, node: Node) -> Code:
        key, get, put = self.place(node.children[0])
        calculate = _ARITHMETIC.get(node.text[0])

        def assign(key: Any, value: Value) -> Value:
            if calculate:
                value = calculate(number(get(key)), number(value))
            put(key, value)
            return value

        def step(key: Any) -> float:
            before = number(get(key))
            put(key, before + 1 if node.text == "++" else before - 1)
            return before

        if node.kind == "postfix":
            return apply(step, key)
        return apply(assign, key, self.value(node.children[1]))

    def _call(self, node: Node) -> Code:
        """Bind the callee's variables, and give them their earlier contents back afterwards."""
        state, function = self._state, self.functions[node.text]
        variables = list(function.parameters.values())
        named = [
            self.variable(each.text) if each.kind == "variable" else None for each in node.children
        ]
        named += [None] * (len(variables) - len(named))
        unset, cells = (UNSET,) * len(variables), len(variables) + self._waiting_operands or 1

        async def call(*values: Value) -> Value:
            if self._stack_cells + cells > STACK_CELLS:
                raise Failure(f"program limit exceeded: eval stack size={STACK_CELLS}")
            self._stack_cells += cells
            saved = [(each.value, each.array) for each in variables]
            arrays = [each.array if each else Array() for each in named]
            for variable, value, array in zip(variables, values + unset, arrays, strict=False):
                variable.value, variable.array = value, array
            state.grow(2 * len(variables))
            try:
                return (
                    state.returned
                    if await state.pace.enter(function.body) is Jump.RETURN
                    else UNSET
                )
            finally:
                self._stack_cells -= cells
                for variable, before, passed in zip(variables, saved, named, strict=True):
                    state.elements -= 2 if passed else 2 + len(variable.array)
                    variable.value, variable.array = before

        return apply_waiting(call, *map(self.value, node.children))

    def _builtin(self, node: Node) -> Code:
        name, arguments = node.text, node.children or ([RECORD] if node.text == "length" else [])
        state, streams = self._state, self._streams
        if name in ("sub", "gsub"):
            return self._substitution(node)
        if name == "gensub":
            arguments = [*arguments, RECORD][:4]
        regex_at = _REGEX_ARGUMENTS.get(name)
        codes = [
            (self._regex if at == regex_at else self.value)(each)
            for at, each in enumerate(arguments)
        ]
        if name == "fflush":
            return apply_waiting(lambda *_: streams.flush(), *codes)
        if name in ("close", "system"):
            action = streams.close if name == "close" else streams.system
            return apply_waiting(lambda value: action(state.text(value)), *codes)
        if name == "split":
            array = self.variable(arguments[1].text)
            codes[1] = Code(lambda: array.array)
        if name == "length" and arguments[0].kind == "variable":
            either = self.variable(arguments[0].text)
            return apply(lambda value: float(len(either.array or state.text(value))), *codes)
        return apply(self._library.functions[name], *codes)

    def _substitution(self, node: Node) -> Code:
        regex, replacement, target = [*node.children, RECORD][:3]
        key, get, put = self.place(target)
        substitute = functools.partial(self._library.substitute, every=node.text == "gsub")

        def run(regex: Any, replacement: Value, key: Any) -> float:
            count, text = substitute(regex, replacement, get(key))
            if count:
                put(key, text)
            return float(count)

        return apply(run, self._regex(regex), self.value(replacement), key)

    def _getline(self, node: Node) -> Code:
        state, streams, mode = self._state, self._streams, node.text
        key, _, put = self.place(node.children[0])
        counters = [state.variables[each] for each in (() if mode else ("NR", "FNR"))]

        async def run(key: Any, name: Value = "") -> float:
            if not mode:
                record = await streams.next_record()
            elif reader := await streams.reader(state.text(name), mode):
                record = await reader.read()
            else:
                return -1.0
            if record is None:
                return 0.0
            for counter in counters:
                counter.value = number(counter.value) + 1
            put(key, state.made(Input(record)))
            return 1.0

        return apply_waiting(run, key, *map(self.value, node.children[1:]))

"""awk's expressions, as closures.

An expression is compiled for what is wanted of it: a `value`, a `number`, a `text` or a
`condition`. So conversions happen only where a type is not known beforehand.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from shellgames.posix.errors import Failure
from shellgames.programs.languages.awk import places
from shellgames.programs.languages.awk.expression_parser import RECORD
from shellgames.programs.languages.awk.formatting import Template, plain_template
from shellgames.programs.languages.awk.lexer import BUILTINS
from shellgames.programs.languages.awk.library import Library
from shellgames.programs.languages.awk.places import Place
from shellgames.programs.languages.awk.state import LONG_STRING, State
from shellgames.programs.languages.awk.streams import Streams
from shellgames.programs.languages.awk.values import (
    UNSET,
    Array,
    Input,
    RunError,
    Value,
    Variable,
    as_c_does,
    comparable,
    divide,
    integer,
    number,
    remainder,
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
    "%": remainder,
    "^": as_c_does(math.pow),
}


@dataclass
class Function:
    parameters: dict[str, Variable]
    body: Code


def _type_of(node: Node) -> type | None:
    """Return `float` or `str` if that is what an expression always gives."""
    match node.kind:
        case "group":
            return _type_of(node.children[0])
        case "string" | "concatenation" | "list":
            return str
        case "builtin":
            return BUILTINS[node.text].result
        case "assignment" if node.text == "=":
            return _type_of(node.children[1])
        case "variable" if node.text == "NF":
            return float
        case "variable" | "element" | "field" | "choice" | "call":
            return None
    return float


class Expressions:
    def __init__(self, state: State, streams: Streams, *, assigns_fields: bool) -> None:
        self.functions: dict[str, Function] = {}
        self.locals: dict[str, Variable] = {}
        self._state = state
        self._streams = streams
        self._assigns_fields = assigns_fields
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
            case "variable":
                state.need_field(None)
                return Code(lambda: float(len(state.parts or state.fields())))
            case "element" | "field":
                place = self.place(node)
                return apply(place.get, place.key)
            case "concatenation" | "list":
                build = functools.partial(places.concatenation, state)
                return combine(build, *map(self.text, node.children))
            case "choice":
                return choose(self.condition(node.children[0]), *map(self.value, node.children[1:]))
            case "unary" if node.text != "!":
                operand = self.number(node.children[0])
                return apply(operator.neg, operand) if node.text == "-" else operand
            case "binary" if node.text in _ARITHMETIC:
                return self._operation(self._arithmetic(node.text), *node.children)
            case "assignment" | "postfix":
                return self._assignment(node)
            case "call":
                return self._call(node)
            case "builtin":
                return self._builtin(node)
            case "getline":
                return self._getline(node)
        return apply(float, self.condition(node))

    def number(self, node: Node) -> Code:
        if _type_of(node) is float:
            return self.value(node)
        if node.kind == "variable":
            held = self.variable(node.text)
            return Code(lambda: value if type(value := held.value) is float else number(value))
        if index := self._fixed_field(node):
            return Code(places.field_number(self._state, index))
        return apply(number, self._input(node) or self.value(node))

    def text(self, node: Node, conversion: str = "CONVFMT") -> Code:
        if _type_of(node) is str:
            return self.value(node)
        if code := self._input(node):
            return code
        convert = self._state.text
        if node.kind == "variable" and node.text != "NF":
            held = self.variable(node.text)
            return Code(
                lambda: convert(value, conversion) if type(value := held.value) is float else value
            )

        def build(given: Thunk) -> Thunk:
            return lambda: convert(value, conversion) if type(value := given()) is float else value

        return combine(build, self.value(node))

    def _fixed_field(self, node: Node) -> int | None:
        if node.kind != "field" or node.children[0].kind != "number" or self._assigns_fields:
            return None
        self._state.need_field(index := integer(node.children[0].text))
        return index

    def _input(self, node: Node) -> Code | None:
        """Return code for a field's plain string, which has yet to be marked as `Input`."""
        state = self._state
        if node == RECORD:
            return Code(lambda: state.line or state.record())
        if index := self._fixed_field(node):
            return Code(places.field_text(state, index))
        if node.kind == "field" and not self._assigns_fields:
            state.need_field(None)
            return combine(
                functools.partial(places.chosen_field, state), self.number(node.children[0])
            )
        return None

    def condition(self, node: Node) -> Code:
        """Return code that gives a `bool`."""
        state = self._state
        match node.kind, node.text:
            case "group", _:
                return self.condition(node.children[0])
            case "number", digits:
                return constant(bool(float(digits)))
            case "regex", source:
                return self._test(source, RECORD)
            case "unary", "!":
                return apply(operator.not_, self.condition(node.children[0]))
            case "in", name:
                variable = self.variable(name)
                return apply(lambda key: key in variable.array, self.subscript(node, variable))
            case "binary", "&&" | "||":
                left, right = map(self.condition, node.children)
                if left.waits or right.waits:
                    if node.text == "&&":
                        return choose(left, right, constant(False))
                    return choose(left, constant(True), right)
                first, second = left.run, right.run
                if node.text == "&&":
                    return Code(lambda: first() and second())
                return Code(lambda: first() or second())
            case "binary", "~" | "!~":
                subject, regex = node.children
                if regex.kind == "regex":
                    test = self._test(regex.text, subject)
                else:
                    test = apply(
                        lambda text, source: state.regex(source).test(text),
                        *map(self.text, node.children),
                    )
                return test if node.text == "~" else apply(operator.not_, test)
            case "binary", symbol if symbol in COMPARISONS:
                return self._comparison(COMPARISONS[symbol], *node.children)
        return apply(bool if _type_of(node) else truth, self.value(node))

    def _test(self, source: str, subject: Node) -> Code:
        state, pattern = self._state, self._state.regex(source)
        if state.may_fold:
            return apply(lambda text: state.regex(source).test(text), self.text(subject))
        if source.replace(" ", "a").isalnum():
            return combine(lambda text: lambda: source in text(), self.text(subject))

        def build(text: Thunk) -> Thunk:
            test, pulse = pattern.test, state.pace.pulse
            return lambda: pulse() or test(text())

        return combine(build, self.text(subject))

    def subscript(self, node: Node, variable: Variable) -> Code:
        state, (first, *others) = self._state, node.children
        if others:
            key = combine(
                lambda *parts: lambda: state.join(state.setting("SUBSEP"), [p() for p in parts]),
                *map(self.text, node.children),
            )
        else:
            key = self._input(first) or self.value(first)

        def build(given: Thunk) -> Thunk:
            def read() -> Any:
                if type(value := given()) is float:
                    return state.text(value)
                variable.array.keyed_by_text = True
                return value

            return read

        return combine(build, key)

    def place(self, node: Node) -> Place:
        state = self._state
        if node.kind == "field":
            index = node.children[0]
            fixed = integer(index.text) if index.kind == "number" else None
            state.need_field(None if self._assigns_fields else fixed)
            key = apply(integer, self.value(index)) if fixed is None else constant(fixed)
            return Place(key, state.field, state.set_field)
        if node.kind == "variable" and node.text == "NF":
            state.need_field(None)
            return places.field_count_place(state)
        variable = self.variable(node.text)
        if node.kind == "variable":
            return places.variable_place(variable)
        return places.element_place(state, variable, self.subscript(node, variable))

    def _arithmetic(self, symbol: str) -> Callable[[float, float], float]:
        calculate = _ARITHMETIC[symbol]
        if symbol not in "/%" or not self._state.is_gnu:
            return calculate

        def checked(left: float, right: float) -> float:
            if not right:
                raise RunError("division by zero attempted" + " in `%'" * (symbol == "%"))
            return calculate(left, right)

        return checked

    def _operation(self, calculate: Callable[[Any, Any], Any], left: Node, right: Node) -> Code:
        first = self.number(left)
        if right.kind == "number":
            fixed = float(right.text)
            return combine(lambda operand: lambda: calculate(operand(), fixed), first)
        self._waiting_operands += 1
        second = self.number(right)
        self._waiting_operands -= 1
        return apply(calculate, first, second)

    def _comparison(self, compare: Callable[[Any, Any], bool], left: Node, right: Node) -> Code:
        text, types = self._state.text, {_type_of(left), _type_of(right)}
        if str in types:
            return apply(compare, self.text(left), self.text(right))
        if types == {float}:
            return self._operation(compare, left, right)

        def test(left: Value, right: Value) -> bool:
            if (second := comparable(right)) is None or (first := comparable(left)) is None:
                return compare(text(left), text(right))
            return compare(first, second)

        if left.kind == "variable" and left.text != "NF" and types == {float, None}:
            held = self.variable(left.text)

            def build_for_counter(limit: Thunk) -> Thunk:
                return lambda: (
                    compare(value, limit())
                    if type(value := held.value) is float
                    else test(value, limit())
                )

            return combine(build_for_counter, self.value(right))

        def build(first: Thunk, second: Thunk) -> Thunk:
            def run() -> bool:
                one, other = first(), second()
                return (
                    compare(one, other) if type(one) is type(other) is float else test(one, other)
                )

            return run

        def build_for_input(first: Thunk, second: Thunk) -> Thunk:
            def run() -> bool:
                one, other = first(), second()
                if type(other) is float and one.isdecimal():
                    return compare(float(one), other)
                return test(Input(one), other)

            return run

        if field := self._input(left):
            return combine(build_for_input, field, self.value(right))
        return combine(build, self.value(left), self.value(right))

    def _assignment(self, node: Node) -> Code:
        target, is_postfix = node.children[0], node.kind == "postfix"
        step = 1.0 if node.text == "++" else -1.0
        if node.text == "=":
            operand = self.value(node.children[1])
        else:
            operand = constant(step) if is_postfix else self.number(node.children[1])
        variable = self.variable(target.text)
        if target.kind == "variable" and target.text != "NF":
            if is_postfix:
                return Code(places.step_variable(variable, step))
            if build := {"=": places.set_variable, "+=": places.add_to_variable}.get(node.text):
                return combine(functools.partial(build, variable), operand)
        key, get, put = self.place(target)
        if target.kind == "element" and (is_postfix or node.text == "+="):
            add = functools.partial(
                places.add_to_element, self._state, variable, gives_old=is_postfix
            )
            return combine(add, key, operand)
        calculate = (
            None if node.text == "=" else self._arithmetic("+" if is_postfix else node.text[0])
        )

        def assign(key: Any, value: Any) -> Any:
            before = number(get(key)) if calculate else 0.0
            put(key, after := calculate(before, value) if calculate else value)
            return before if is_postfix else after

        return apply(assign, key, operand)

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
            try:
                result = await state.pace.enter(function.body)
                return state.returned if result is Jump.RETURN else UNSET
            finally:
                self._stack_cells -= cells
                for variable, before, passed in zip(variables, saved, named, strict=True):
                    state.elements -= 0 if passed else len(variable.array)
                    variable.value, variable.array = before

        return apply_waiting(call, *map(self.value, node.children))

    def _builtin(self, node: Node) -> Code:
        name, arguments = node.text, node.children or ([RECORD] if node.text == "length" else [])
        state, streams = self._state, self._streams
        if name in ("sub", "gsub"):
            return self._substitution(node)
        if name == "sprintf":
            return self.formatted(name, arguments)
        if name == "length" and arguments[0].kind == "variable":
            either, text = self.variable(arguments[0].text), self.text(arguments[0]).run
            return Code(lambda: float(len(either.array) or state.length(text())))
        if name == "length" and not state.is_gnu:
            return combine(lambda text: lambda: float(len(text())), self.text(arguments[0]))
        if name == "gensub":
            arguments = [*arguments, RECORD][:4]
        kinds = BUILTINS[name].parameters.ljust(len(arguments), "n")
        codes = [*map(self._argument, kinds, arguments)]
        if name == "fflush":
            return apply_waiting(lambda *_: streams.flush(), *codes)
        if name in ("close", "system"):
            return apply_waiting(streams.close if name == "close" else streams.system, *codes)
        if name in ("asort", "asorti"):
            return apply_waiting(self._library.functions[name], *codes)
        return apply(self._library.functions[name], *codes)

    def _argument(self, kind: str, node: Node) -> Code:
        if kind == "r" and node.kind == "regex":
            state = self._state
            return (
                Code(lambda: state.regex(node.text))
                if state.may_fold
                else constant(state.regex(node.text))
            )
        if kind == "a":
            variable = self.variable(node.text)
            return Code(lambda: variable.array)
        return self.number(node) if kind == "n" else self.text(node)

    def formatted(self, name: str, arguments: Sequence[Node]) -> Code:
        """Return code for the text that `printf` or `sprintf` makes."""
        sprintf = functools.partial(self._library.sprintf, name=name)
        template = self.plain_template(arguments)
        if template is None:
            return apply(sprintf, *map(self.value, arguments))

        def build(*thunks: Thunk) -> Thunk:
            def run() -> str:
                values = tuple([each() for each in thunks])
                return template.fill(values) or sprintf(arguments[0].text, *values)

            return run

        return combine(build, *map(self._argument, template.kinds, arguments[1:]))

    @staticmethod
    def plain_template(arguments: Sequence[Node]) -> Template | None:
        template = plain_template(arguments[0].text) if arguments[0].kind == "string" else None
        return template if template and len(template.kinds) == len(arguments) - 1 else None

    def _substitution(self, node: Node) -> Code:
        regex, replacement, target = [*node.children, RECORD][:3]
        state, (key, get, put) = self._state, self.place(target)
        substitute, every = self._library.substitute, node.text == "gsub"

        quick = None
        if regex.kind == "regex" and replacement.kind == "string" and not state.may_fold:
            quick = self._library.replacer(state.regex(regex.text), replacement.text, every)

        def run(regex: Any, replacement: str, key: Any) -> float:
            before = state.record() if target is RECORD else state.text(get(key))
            state.pace.pulse()
            done = quick(before) if quick else None
            text, count = done or substitute(regex, replacement, before, every=every)
            if count:
                put(key, text if len(text) <= LONG_STRING else state.made(text))
            return float(count)

        return apply(run, self._argument("r", regex), self.text(replacement), key)

    def _getline(self, node: Node) -> Code:
        state, streams, mode = self._state, self._streams, node.text
        key, _, put = self.place(node.children[0])
        counters = [state.variables[each] for each in (() if mode else ("NR", "FNR"))]

        async def run(key: Any, name: str = "") -> float:
            if not mode:
                record = await streams.next_record()
            elif reader := await streams.reader(name, mode):
                record = await reader.read()
            else:
                return -1.0
            if record is None:
                return 0.0
            for counter in counters:
                counter.value = number(counter.value) + 1
            put(key, state.made(Input(record)))
            return 1.0

        return apply_waiting(run, key, *map(self.text, node.children[1:]))

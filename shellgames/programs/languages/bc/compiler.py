"""bc's statements and expressions, as closures."""

import functools
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NoReturn

from shellgames.programs.languages.bc import numbers
from shellgames.programs.languages.bc.machine import Function, Machine
from shellgames.programs.languages.bc.numbers import OPERATIONS, ZERO, RunError
from shellgames.programs.languages.bc.parser import Quit
from shellgames.programs.languages.closures import (
    COMPARISONS,
    Code,
    Jump,
    apply,
    apply_waiting,
    choose,
    constant,
    loop,
    sequence,
)
from shellgames.programs.languages.tree import Node


def _halt() -> NoReturn:
    raise Quit


def _truth(value: object) -> Decimal:
    return Decimal(bool(value))


class Compiler:
    """Errors name an address in the real one's byte code, so the size of that is counted too."""

    def __init__(self, machine: Machine, function: str = "(main)") -> None:
        self._machine = machine
        self._function = function
        self._address = 0

    def _place(self, size: int) -> str:
        self._address += size
        return f"(func={self._function}, adr={self._address})"

    def _located(self, function: Callable[..., Any], place: str, *operands: Code) -> Code:
        pulse = self._machine.pace.pulse

        def run(*values: Any) -> Any:
            pulse()
            try:
                return function(*values)
            except RunError as error:
                error.place = place
                raise

        return apply(run, *operands)

    def statement(self, node: Node) -> Code:
        machine, children = self._machine, node.children
        match node.kind:
            case "block" | "void":
                return sequence([self.statement(each) for each in children])
            case "define":
                parameters, others, body = children
                compiler = Compiler(machine, node.text)
                code = compiler.statement(body)
                machine.functions[node.text] = Function(
                    [*parameters.children], [*others.children], code, body.kind == "void"
                )
                return constant(None)
            case "if":
                return choose(self.value(children[0]), *map(self.statement, children[1:]))
            case "loop":
                start, condition, step, code = map(self.statement, children)
                return sequence([start, loop(machine.pace, condition, code, step)])
            case "break" | "continue":
                return constant(Jump[node.kind.upper()])
            case "return":
                return apply(self._return, *map(self.value, children))
            case "halt":
                return Code(_halt)
            case "string":
                return apply(machine.write, constant(node.text))
            case "print":
                return sequence([self._printed(each) for each in children])
            case "show":
                return self._show(children[0])
        return self.value(node)

    def _return(self, value: Decimal = ZERO) -> Jump:
        self._machine.returned = value
        return Jump.RETURN

    def _printed(self, node: Node) -> Code:
        return (
            self.statement(node)
            if node.kind == "string"
            else apply(self._machine.show, self.value(node))
        )

    def _show(self, node: Node) -> Code:
        code, function = self.value(node), self._machine.functions.get(node.text)
        self._place(1)
        if node.kind == "assignment" or (node.kind == "call" and function and function.void):
            return code
        return apply(self._machine.show, code, constant("\n"))

    def value(self, node: Node) -> Code:
        machine, settings, text = self._machine, self._machine.settings, node.text
        if node.kind in ("assignment", "postfix"):
            return self._assignment(node)
        if node.kind == "call":
            return self._call(node)
        operands = [self.value(each) for each in node.children]
        match node.kind:
            case "number":
                self._place(1 if text in ("0", "1") else len(text) + 2)
                parse = functools.cache(functools.partial(numbers.parse, text))
                return Code(lambda: parse(settings["ibase"]))
            case "variable":
                self._place(2)
                return Code(lambda: machine.get(text))
            case "element":
                index = self._located(
                    functools.partial(machine.index, text), self._place(2), *operands
                )
                return apply(lambda at: machine.arrays[text].get(at, ZERO), index)
            case "array":
                return self._located(_misplaced_array, self._place(0))
            case "unary":
                self._place(1)
                return apply(
                    Decimal.copy_negate if text == "-" else lambda value: _truth(not value),
                    *operands,
                )
            case "binary":
                return self._binary(text, *operands)
            case "builtin":
                return self._located(
                    functools.partial(self._builtin, text), self._place(2), *operands
                )
            case "read":
                return apply_waiting(machine.read)
        return operands[0]

    def _builtin(self, name: str, value: Decimal) -> Decimal:
        if name == "sqrt":
            return numbers.square_root(value, self._machine.settings["scale"])
        return Decimal(numbers.scale_of(value) if name == "scale" else numbers.size_of(value) or 1)

    def _binary(self, symbol: str, left: Code, right: Code) -> Code:
        place = self._place(1)
        if symbol in OPERATIONS:
            return self._located(self._operation(symbol, place), place, left, right)
        if symbol in COMPARISONS:
            return apply(_truth, apply(COMPARISONS[symbol], left, right))
        branches = (right, constant(False)) if symbol == "&&" else (constant(True), right)
        return apply(_truth, choose(left, *branches))

    def _operation(self, symbol: str, place: str) -> Callable[[Decimal, Decimal], Decimal]:
        machine, operation = self._machine, OPERATIONS[symbol]

        def calculate(left: Decimal, right: Decimal) -> Decimal:
            if symbol == "^" and numbers.scale_of(right):
                machine.warn(place, "non-zero scale in exponent")
            return operation(left, right, machine.settings["scale"])

        return calculate

    def _assignment(self, node: Node) -> Code:
        machine, (target, source) = self._machine, node.children
        operands = [self.value(each) for each in (*target.children, source)][::-1]
        name, symbol, place = target.text, node.text[0], self._place(2)
        calculate = None if symbol == "=" else self._operation(symbol, place)

        def assign(value: Decimal, index: Decimal | None = None) -> Decimal:
            at = None if index is None else machine.index(name, index)
            before = machine.get(name) if at is None else machine.arrays[name].get(at, ZERO)
            value = calculate(before, value) if calculate else value
            if at is None:
                machine.set(name, value, place)
            else:
                machine.store(machine.arrays[name], at, value)
            return before if node.kind == "postfix" else value

        return self._located(assign, place, *operands)

    def _call(self, node: Node) -> Code:
        machine = self._machine
        arguments = [
            apply(machine.arrays.__getitem__, constant(each.text))
            if each.kind == "array"
            else self.value(each)
            for each in node.children
        ]
        place = self._place(2)
        self._place(len(arguments) + 1)

        async def call(*values: Any) -> Decimal:
            try:
                return await machine.invoke(node.text, *values)
            except RunError as error:
                error.place = error.place or place
                raise

        return apply_waiting(call, *arguments)


def _misplaced_array() -> NoReturn:
    raise RunError("Parameter type mismatch")

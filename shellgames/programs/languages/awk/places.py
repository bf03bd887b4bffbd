"""awk's variables, elements and fields, as closures that read and write them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from shellgames.programs.languages.awk.state import LONG_STRING, State
from shellgames.programs.languages.awk.values import UNSET, Value, Variable, integer, number
from shellgames.programs.languages.closures import Code, Thunk, constant


class Place(NamedTuple):
    """Something that can be assigned to. Its `key` is evaluated once, for both functions."""

    key: Code
    get: Callable[[Any], Value]
    put: Callable[[Any, Value], None]


def variable_place(variable: Variable) -> Place:
    return Place(constant("value"), variable.__getattribute__, variable.__setattr__)


def field_count_place(state: State) -> Place:
    return Place(
        constant(None),
        lambda _: float(len(state.fields())),
        lambda _, value: state.set_field_count(value),
    )


def element_place(state: State, variable: Variable, key: Code) -> Place:
    def get(key: str) -> Value:
        array = variable.array
        if (value := array.pop(key, None)) is None:
            state.add_key(key)
            value = UNSET
        array[key] = value
        return value

    def put(key: str, value: Value) -> None:
        array = variable.array
        if array.pop(key, None) is None:
            state.add_key(key)
        array[key] = value

    return Place(key, get, put)


# What follows spares the commonest statements a few calls, each of which costs as much as mawk
# spends on a whole statement.


def field_text(state: State, index: int) -> Thunk:
    """Only for scripts that assign to no field, whose fields are all plain strings."""
    at = index - 1

    def read() -> Value:
        if (parts := state.parts) is None:
            if not state.is_plain:
                parts = state.fields()
            else:
                parts = state.parts = state.line.split(state.cut, state.needed)  # type: ignore[assignment]
        return parts[at] if at < len(parts) else ""  # type: ignore[index,arg-type]

    return read


def chosen_field(state: State, index: Thunk) -> Thunk:
    def read() -> Value:
        at, parts = index(), state.parts or state.fields()
        return parts[int(at) - 1] if 1.0 <= at <= len(parts) else state.field(integer(at))

    return read


def field_number(state: State, index: int) -> Thunk:
    text = field_text(state, index)
    return lambda: float(value) if (value := text()).isdecimal() else number(value)


def set_variable(variable: Variable, value: Thunk) -> Thunk:
    def assign() -> Any:
        variable.value = result = value()
        return result

    return assign


def add_to_variable(variable: Variable, amount: Thunk) -> Thunk:
    def add() -> float:
        total: float = amount()
        before = variable.value
        variable.value = total = total + (before if type(before) is float else number(before))
        return total

    return add


def step_variable(variable: Variable, step: float) -> Thunk:
    def advance() -> float:
        before = value if type(value := variable.value) is float else number(value)
        variable.value = before + step
        return before

    return advance


def add_to_element(
    state: State, variable: Variable, subscript: Thunk, amount: Thunk, *, gives_old: bool
) -> Thunk:
    def add() -> float:
        key, step = subscript(), amount()
        array = variable.array
        if (before := array.pop(key, None)) is None:
            state.add_key(key)
            before = 0.0
        elif type(before) is not float:
            before = number(before)
        array[key] = after = before + step
        return before if gives_old else after

    return add


def concatenation(state: State, *parts: Thunk) -> Thunk:
    made, join = state.made, state.join
    if len(parts) == 2:
        first, second = parts
        return lambda: text if len(text := first() + second()) <= LONG_STRING else made(text)
    if len(parts) == 3:
        first, second, third = parts
        return lambda: (
            text if len(text := f"{first()}{second()}{third()}") <= LONG_STRING else made(text)
        )
    return lambda: join("", [part() for part in parts])

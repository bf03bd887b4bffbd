"""Storing values in variables, with their attributes, subscripts and references."""

import re
import time
from typing import TYPE_CHECKING, NamedTuple

from shellgames.shell.errors import VariableError
from shellgames.shell.special import COMPUTED, Generator
from shellgames.shell.variables import Key

if TYPE_CHECKING:
    from shellgames.shell import Shell

REFERENCE = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)(?:\[(.+)\])?", re.DOTALL)


class Element(NamedTuple):
    """One expanded item of `name=(...)`."""

    subscript: str | None
    value: str
    append: bool = False


def key_of(shell: "Shell", name: str, subscript: str) -> Key:
    """Turn an expanded subscript into a key. An index before the start stays negative."""
    variable = shell.variables.find(name)
    if variable and "A" in variable.flags:
        return subscript
    index = shell.calculate(subscript)
    return index + (variable.end or variable.is_set) if index < 0 and variable else index


def assign(
    shell: "Shell", name: str, value: str, subscript: str | None = None, *, append: bool = False
) -> None:
    variables = shell.variables
    variable = variables.table.get(name)
    if variable and "n" in variable.flags:
        name = variables.resolve(name)
        if target := REFERENCE.fullmatch(name):
            name, subscript = target[1], target[2] or subscript
        variable = variables.table.get(name)
    if variable is None and name in COMPUTED and not shell.dash:
        _assign_computed(shell, name, value)
        return
    key = None if subscript is None else key_of(shell, name, subscript)
    if key == "" or (isinstance(key, int) and key < 0):
        raise VariableError(f"{name}[{subscript}]: bad array subscript")
    if variable and (variable.flags or append):
        old = (variable.scalar() if key is None else variable.element(key)) if append else None
        value = _converted(shell, variable.flags, old or "", value)
    if key is not None:
        variables.set_element(name, key, value)
        return
    variables.set(name, value, "x" if "allexport" in shell.options else "")
    if name == "PATH":
        shell.hashed = {}
    elif name == "OPTIND":
        shell.option_offset = 0


def assign_reference(shell: "Shell", reference: str, value: str) -> None:
    """Assign to `name` or `name[subscript]`, as `read` and `printf -v` do."""
    name, bracket, subscript = reference.partition("[")
    assign(shell, name, value, subscript[:-1] if bracket else None)


async def assign_array(
    shell: "Shell", name: str, elements: list[Element], *, append: bool = False
) -> None:
    variables = shell.variables
    name = variables.resolve(name)
    if not append:
        variables.set_array(name)
    variable, _ = variables.as_array(name)
    if "A" in variable.flags and elements and elements[0].subscript is None:
        words = [element.value for element in elements] + [""]
        elements = [Element(*pair) for pair in zip(words[::2], words[1::2], strict=False)]
    index = variable.end
    for subscript, value, appends in elements:
        key = index if subscript is None else key_of(shell, name, subscript)
        if isinstance(key, int) and "A" in variable.flags:
            shell.warn(f"{name}: '{value}': must use subscript when assigning associative array")
        elif key == "" or (isinstance(key, int) and key < 0):
            shell.warn(f"[{subscript}]={value}: bad array subscript")
        else:
            old = variable.element(key) if appends else None
            variables.set_element(name, key, _converted(shell, variable.flags, old or "", value))
            index = key + 1 if isinstance(key, int) else 0
        await shell.checkpoint()


def _converted(shell: "Shell", flags: str, old: str, value: str) -> str:
    if "i" in flags:
        return str(shell.calculate(f"{shell.calculate(old)}+{shell.calculate(value)}"))
    value = old + value
    return value.lower() if "l" in flags else value.upper() if "u" in flags else value


def _assign_computed(shell: "Shell", name: str, value: str) -> None:
    if name == "RANDOM":
        shell.random = Generator(shell.calculate(value))
    elif name == "SECONDS":
        shell.started = time.time() - shell.calculate(value)
    elif name == "BASH_ARGV0":
        shell.name = value
    elif name in ("SHELLOPTS", "BASHOPTS"):
        raise VariableError(f"{name}: readonly variable")

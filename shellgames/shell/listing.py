"""Variables written as the commands that would make them."""

from shellgames.shell.quoting import double_quoted, quoted_if_needed
from shellgames.shell.variables import Key, Variable

_FLAG_ORDER = "aAinrtxclu"


def flag_letters(variable: Variable) -> str:
    return "".join(letter for letter in _FLAG_ORDER if letter in variable.flags)


def declaration(name: str, variable: Variable) -> str:
    """As `declare -p` shows it."""
    head = f"declare -{flag_letters(variable) or '-'} {name}"
    if variable.elements is not None:
        return f"{head}={_array(variable)}"
    return head if variable.value is None else f"{head}={double_quoted(variable.value)}"


def definition(name: str, variable: Variable) -> str:
    """As `set` shows it."""
    if variable.elements is not None:
        return f"{name}={_array(variable)}"
    return f"{name}={quoted_if_needed(variable.value) if variable.value else ''}"


def _array(variable: Variable) -> str:
    pairs = zip(variable.subscripts(), variable.values(), strict=True)
    inside = " ".join(f"[{shown_key(key)}]={double_quoted(value)}" for key, value in pairs)
    return f"({inside} )" if inside and "A" in variable.flags else f"({inside})"


def shown_key(key: Key) -> str:
    text = str(key)
    return text if quoted_if_needed(text) == text and text != "@" else double_quoted(text)

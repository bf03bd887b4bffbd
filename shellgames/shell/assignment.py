"""Storing values in variables, with their attributes, subscripts and references."""

import re
import time
from typing import TYPE_CHECKING, NamedTuple

from shellgames.posix.errors import Killed
from shellgames.shell import history, posix_mode
from shellgames.shell.errors import Abandon, BadExpression, ExitShell, VariableError
from shellgames.shell.limits import DEFINED_CHARACTERS, DEFINITIONS, STRING_CHARACTERS
from shellgames.shell.special import COMPUTED, Generator
from shellgames.shell.variables import Key

if TYPE_CHECKING:
    from shellgames.shell import Shell

REFERENCE = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)(?:\[(.+)\])?", re.DOTALL)


_IN_SUBSCRIPT = re.compile(r"""\\(.)|'([^']*)'|"|\$(\w{1,256})|\$\{(\w{1,256})\}""", re.ASCII)
_SUBSCRIPT_PIECES = 256


class Element(NamedTuple):
    """One expanded item of `name=(...)`."""

    subscript: str | None
    value: str
    append: bool = False
    with_tilde: str | None = None  # an associative array gets `~` as it was written


def written_subscript(shell: "Shell", text: str) -> str:
    """Remove quotes and put in variables, for a subscript that came inside a string."""
    size = 0

    def meaning(match: re.Match[str]) -> str:
        nonlocal size
        if not (name := match[3] or match[4]):
            return match[1] or match[2] or ""
        value = (shell.special_parameter if name.isdigit() else shell.variables.get)(name) or ""
        if (size := size + len(value)) > STRING_CHARACTERS:
            raise Killed
        return value

    if "assoc_expand_once" in shell.shopts:
        return text
    return _IN_SUBSCRIPT.sub(meaning, text, _SUBSCRIPT_PIECES)


def key_of(shell: "Shell", name: str, subscript: str) -> Key:
    """Turn an expanded subscript into a key. An index before the start stays negative."""
    variable = shell.variables.find(name)
    if variable and "A" in variable.flags:
        return subscript
    try:
        index = shell.calculate(subscript)
    except BadExpression as error:  # bash drops all that it has read, which for `-c` is everything
        shell.warn(error.message)
        if shell.input_flag == "c" and not shell.interactive:
            raise ExitShell(1) from None
        raise Abandon(1, entirely=True) from None
    return index + (variable.end or variable.is_set) if index < 0 and variable else index


def assign(
    shell: "Shell", name: str, value: str, subscript: str | None = None, *, append: bool = False
) -> None:
    variables = shell.variables
    variable = variables.table.get(name)
    if variable and "n" in variable.flags:
        name = variables.resolve(name)
        if target := REFERENCE.fullmatch(name):
            name = target[1]
            subscript = written_subscript(shell, target[2]) if target[2] else subscript
        variable = variables.table.get(name)
        if variable and "n" in variable.flags and not REFERENCE.fullmatch(value):
            raise VariableError(f"`{value}': not a valid identifier")
    if variable is None and name in COMPUTED and name != "COMP_WORDBREAKS" and not shell.dash:
        _assign_computed(shell, name, value, subscript or "0")
        return
    if subscript in ("@", "*") and "A" not in variables.flags(name):
        raise VariableError(f"{name}[{subscript}]: bad array subscript")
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
    elif name == posix_mode.VARIABLE:
        posix_mode.switch(shell, True)
    elif name == "HISTSIZE":
        shell.history.extend([], history.size_limit(shell))
    elif name == "HISTFILESIZE" and not shell.dash:
        history.truncate_file(shell)


def assign_reference(shell: "Shell", reference: str, value: str) -> None:
    """Assign to `name` or `name[subscript]`, as `read` and `printf -v` do."""
    name, bracket, subscript = reference.partition("[")
    assign(shell, name, value, written_subscript(shell, subscript[:-1]) if bracket else None)


async def assign_array(
    shell: "Shell",
    name: str,
    elements: list[Element],
    *,
    append: bool = False,
    declaring: bool = False,
) -> None:
    variables = shell.variables
    name = variables.resolve(name)
    if not append:
        variables.set_array(name)
    variable, _ = variables.as_array(name)
    if "A" in variable.flags and elements and elements[0].subscript is None:
        words = [element.value for element in elements] + [""]
        elements = [Element(k, v) for k, v in zip(words[::2], words[1::2], strict=False)]
    index = variable.end
    for subscript, value, appends, with_tilde in elements:
        if "A" in variable.flags:
            value = with_tilde or value
        elif subscript in ("@", "*"):
            shell.warn(f"[{subscript}]={value}: cannot assign to non-numeric index")
            continue
        key = index if subscript is None else subscript and key_of(shell, name, subscript)
        if isinstance(key, int) and "A" in variable.flags:
            shown = f"'{value}'" if declaring else value
            shell.warn(f"{name}: {shown}: must use subscript when assigning associative array")
        elif key == "" or (isinstance(key, int) and key < 0):
            quote = "'" * (declaring and key == "")
            shell.warn(f"[{quote}{subscript}{quote}]={quote}{value}{quote}: bad array subscript")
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


def define_alias(shell: "Shell", name: str, value: str) -> None:
    aliases = shell.aliases
    size = len(name) + len(value) + sum(map(len, aliases)) + sum(map(len, aliases.values()))
    if len(aliases) >= DEFINITIONS or size > DEFINED_CHARACTERS:
        raise Killed
    aliases[name] = value


def _assign_computed(shell: "Shell", name: str, value: str, subscript: str) -> None:
    if name == "BASH_ALIASES":
        define_alias(shell, subscript, value)
    elif name == "BASH_CMDS" and len(shell.hashed) < DEFINITIONS:
        shell.hashed[subscript[:256]] = value[:256], 0
    elif name == "RANDOM":
        shell.random = Generator(shell.calculate(value))
    elif name == "SECONDS":
        shell.started = time.time() - shell.calculate(value)
    elif name == "BASH_ARGV0":
        shell.name = value
    elif name in ("SHELLOPTS", "BASHOPTS"):
        raise VariableError(f"{name}: readonly variable")

"""Storing values in variables, with their attributes, subscripts and references."""

import contextlib
import re
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from shellgames.posix.errors import Killed
from shellgames.shell import history, posix_mode
from shellgames.shell.errors import (
    Abandon,
    BadExpression,
    BadSubscript,
    ExitShell,
    Unexpanded,
    VariableError,
)
from shellgames.shell.limits import DEFINED_CHARACTERS, DEFINITIONS, STRING_CHARACTERS
from shellgames.shell.options import SHOPTS
from shellgames.shell.predicates import parse_integer
from shellgames.shell.special import COMPUTED, Generator
from shellgames.shell.variables import Key

if TYPE_CHECKING:
    from shellgames.shell import Shell

REFERENCE = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)(?:\[(.+)\])?", re.DOTALL)


_IN_SUBSCRIPT = re.compile(r"""\\(.)|'([^']*)'|"|\$(\w{1,256})|\$\{(\w{1,256})\}""", re.ASCII)
_NEEDS_EXPANDER = re.compile(r"(?:\\.|'[^']*+'|\$\{\w+\}|\$(?![({])|[^$`\\])*+[$`]", re.DOTALL)
_SUBSCRIPT_PIECES = 256
ONE_KEY = "\0"  # before a `@` or `*` that came from quotes or a variable, and so is not "all"
# The shell acts when one of these is assigned.
WATCHED = {"PATH", "OPTIND", posix_mode.VARIABLE, "HISTSIZE", "HISTFILESIZE", "BASH_XTRACEFD"}
WATCHED |= {"LC_ALL", "EXECIGNORE", "GLOBIGNORE", "BASH_COMPAT", "IGNOREEOF"}
_LOCALES = ("", "C", "POSIX", "C.UTF-8", "C.utf8")


class Element(NamedTuple):
    """One expanded item of `name=(...)`."""

    subscript: str | None
    value: str
    append: bool = False
    source: str = ""  # for a complaint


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
    if _NEEDS_EXPANDER.match(text):
        if text not in shell.subscripts:
            raise Unexpanded(text)
        return shell.subscripts[text]
    return _IN_SUBSCRIPT.sub(meaning, text, _SUBSCRIPT_PIECES)


def key_of(shell: "Shell", name: str, subscript: str) -> Key:
    """Turn an expanded subscript into a key. An index before the start stays negative."""
    variable, subscript = shell.variables.find(name), subscript.removeprefix(ONE_KEY)
    if variable and "A" in variable.flags:
        return subscript
    try:
        index = shell.calculate(subscript)
    except BadExpression as error:  # bash drops all that it has read, which for `-c` is everything
        shell.warn(error.message)
        raise Abandon(1, entirely=True) from None
    return index + variable.end if index < 0 and variable else index


def assign(
    shell: "Shell", name: str, value: str, subscript: str | None = None, *, append: bool = False
) -> None:
    variables = shell.variables
    plain = subscript is None and not append and "allexport" not in shell.options
    if plain and name not in WATCHED and variables.overwrite(name, value):
        return
    variable = variables.table.get(name)
    if variable and "n" in variable.flags:
        _assign_through(shell, name, value, subscript, append)
        return
    if variable is None and name in COMPUTED and _assign_computed(shell, name, value, subscript):
        return
    if subscript in ("@", "*") and "A" not in variables.flags(name):
        raise VariableError(f"{name}[{subscript}]: bad array subscript")
    key = None if subscript is None else key_of(shell, name, subscript)
    if key == -1 and variable and variable.value is not None:
        key = 0
    if key == "" or (isinstance(key, int) and key < 0):
        raise BadSubscript(f"{name}[{subscript}]: bad array subscript")
    if variable and (variable.flags or append):
        old = (variable.scalar() if key is None else variable.element(key)) if append else None
        value = converted(shell, variable.flags, old or "", value)
    if key is not None:
        variables.set_element(name, key, value)
        return
    variables.set(name, value, "x" if "allexport" in shell.options else "")
    if name in WATCHED:
        _act_on(shell, name, value)


def _assign_through(
    shell: "Shell", reference: str, value: str, subscript: str | None, append: bool
) -> None:
    variables = shell.variables
    name = variables.resolve(reference)
    if (target := REFERENCE.fullmatch(name)) and target[2]:
        if subscript is not None:
            raise VariableError(f"`{name}': not a valid identifier")
        name, subscript = target[1], written_subscript(shell, target[2])
    with reaching(shell, name):
        variable = variables.table.get(name)
        if not variable or "n" not in variable.flags:
            assign(shell, name, value, subscript, append=append)
        elif variable.value:
            raise VariableError(f"warning: {reference}: circular name reference")
        elif REFERENCE.fullmatch(value):
            variables.set(name, value)
        else:
            raise VariableError(f"`{value}': not a valid identifier")


@contextlib.contextmanager
def reaching(shell: "Shell", name: str) -> Iterator[None]:
    """Show the global variable for a while, if `name` is a local reference to itself."""
    if circular := shell.variables.is_own_reference(name):
        shell.warn(f"warning: {name}: circular name reference")
        shell.variables.swap_global(name)
    try:
        yield
    finally:
        if circular:
            shell.variables.swap_global(name)


def _act_on(shell: "Shell", name: str, value: str) -> None:
    if name in ("PATH", "EXECIGNORE"):
        shell.hashed = {}
    elif name == "OPTIND":
        shell.option_offset = 0
    elif shell.dash:
        return
    elif name == posix_mode.VARIABLE:
        posix_mode.switch(shell, True)
    elif name == "HISTSIZE":
        shell.history.shorten(history.size_limit(shell))
    elif name == "IGNOREEOF":
        shell.options.add("ignoreeof")
    elif name == "BASH_COMPAT":
        if not (level := re.fullmatch(r"(?:([3-5])\.?([0-9]))?", value)):
            shell.warn(f"{name}: {value}: compatibility value out of range")
        shell.shopts -= {each for each in shell.shopts if each.startswith("compat")}
        shell.shopts |= {f"compat{level[1]}{level[2]}"} & {*SHOPTS} if level else set()
    elif name == "GLOBIGNORE":
        shell.shopts |= {"dotglob"} if value else set()
    elif name == "HISTFILESIZE":
        history.truncate_file(shell)
    elif name == "BASH_XTRACEFD":
        if value and parse_integer(value) not in shell.process.descriptors:
            shell.warn(f"{name}: {value}: invalid value for trace file descriptor")
    elif value not in _LOCALES and not shell.process.files.probe("/usr/lib/locale/locale-archive"):
        reason = f"cannot change locale ({value[:256]}): No such file or directory"
        shell.warn(f"warning: setlocale: {name}: {reason}")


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
    name = shell.variables.resolve(name)
    if "[" in name:
        raise VariableError(f"`{name}': not a valid identifier")
    with reaching(shell, name):
        if (variable := shell.variables.table.get(name)) and "n" in variable.flags:
            shell.warn(f"warning: {name}: removing nameref attribute")
            shell.variables.writable(name).flags = variable.flags.replace("n", "")
        await _assign_elements(shell, name, elements, append, declaring)


async def _assign_elements(
    shell: "Shell", name: str, elements: list[Element], append: bool, declaring: bool
) -> None:
    variables = shell.variables
    variable, before = variables.as_array(name)
    if not append:
        variables.set_array(name)
    if "A" in variable.flags and elements and elements[0].subscript is None:
        words = [value if key is None else f"[{key}]={value}" for key, value, *_ in elements] + [""]
        elements = [Element(k, v) for k, v in zip(words[::2], words[1::2], strict=False)]
    index = variable.end
    for subscript, value, appends, source in elements:
        if subscript in ("@", "*") and "A" not in variable.flags:
            shell.warn(f"[{subscript}]={value}: cannot assign to non-numeric index")
            continue
        key = index if subscript is None else subscript and key_of(shell, name, subscript)
        if isinstance(key, int) and "A" in variable.flags:
            shown = f"'{value}'" if declaring else value
            shell.warn(f"{name}: {shown}: must use subscript when assigning associative array")
        elif key == "" or (isinstance(key, int) and key < 0):
            quote = "'" * (declaring and key == "")
            shown = f"[{quote}{subscript}{quote}]={quote}{value}{quote}"
            as_written = source and "A" in variable.flags and not declaring
            shell.warn(f"{source if as_written else shown}: bad array subscript")
            if "errexit" in shell.options and not shell.conditions:
                raise ExitShell(1)
        else:
            old = appends and (before.get(key) if "A" in variable.flags else variable.element(key))
            variables.set_element(name, key, converted(shell, variable.flags, old or "", value))
            index = key + 1 if isinstance(key, int) else 0
        await shell.checkpoint()


def converted(shell: "Shell", flags: str, old: str, value: str) -> str:
    """Return `old` and `value` together, as the attributes in `flags` want them."""
    if "i" in flags:
        try:
            if not old:
                return str(shell.calculate(value))
            return str(shell.calculate(f"{shell.calculate(old)}+{shell.calculate(value)}"))
        except BadExpression as error:
            error.entirely = True
            raise
    value = old + value
    if "c" in flags:
        return value.capitalize()
    return value.lower() if "l" in flags else value.upper() if "u" in flags else value


def define_alias(shell: "Shell", name: str, value: str) -> None:
    aliases = shell.aliases
    size = len(name) + len(value) + sum(map(len, aliases)) + sum(map(len, aliases.values()))
    if len(aliases) >= DEFINITIONS or size > DEFINED_CHARACTERS:
        raise Killed
    aliases[name] = value


def _assign_computed(shell: "Shell", name: str, value: str, subscript: str | None) -> bool:
    """Say whether the variable is still one that the shell computes."""
    if shell.dash or name == "COMP_WORDBREAKS" or name in shell.ordinary:
        return False
    subscript = subscript or "0"
    if name == "BASH_SUBSHELL":
        shell.subshell_number = parse_integer(value) or 0
    elif name == "DIRSTACK":
        place = shell.calculate(subscript) - 1
        shell.directories = [
            value[:4096] if index == place else each for index, each in enumerate(shell.directories)
        ]
    elif name == "BASH_ALIASES":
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
    return True

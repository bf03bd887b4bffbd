"""`declare` and its kin, and `unset`."""

import re

from shellgames.shell import Shell, posix_mode, special
from shellgames.shell.assignment import (
    REFERENCE,
    Element,
    assign,
    assign_array,
    key_of,
    written_subscript,
)
from shellgames.shell.builtins.registry import ArrayArgument, Invocation, builtin
from shellgames.shell.errors import (
    Abandon,
    BadExpression,
    BadSubscript,
    ParseError,
    ShellError,
    VariableError,
)
from shellgames.shell.functions import function_text
from shellgames.shell.listing import declaration, definition
from shellgames.shell.quoting import dash_quoted, traced
from shellgames.shell.syntax.parser import Parser
from shellgames.shell.syntax.words import NAME
from shellgames.shell.tracing import trace

_ATTRIBUTES = "aAcilnrtux"
_LETTERS = "+aAcfFgiIlnrtuxp"
_PERMANENT = ("BASH_SOURCE", "BASH_LINENO", "BASH_ARGC", "BASH_ARGV")
_OPERAND = re.compile(rf"({NAME.pattern})(?:\[(.*?)\])?(?:(\+?=)(.*))?", re.DOTALL)


@builtin(
    "declare [-aAfFgiIlnrtux] [name[=value] ...] or declare -p [-aAfFilnrtux] [name ...]",
    _LETTERS,
    in_dash=False,
)
@builtin(
    "typeset [-aAfFgiIlnrtux] name[=value] ... or typeset -p [-aAfFilnrtux] [name ...]",
    _LETTERS,
    in_dash=False,
)
@builtin("local [option] name[=value] ...", _LETTERS)
async def declare(call: Invocation) -> int:
    options, scope = call.options, call.shell.variables.function_scope()
    if call.name == "local" and scope is None:
        if call.shell.dash:
            raise ShellError("local: not in a function", fatal=True)
        raise ShellError("can only be used in a function")
    if call.name == "local" and scope and "-" in call.operands:
        scope.options = frozenset(call.shell.options)
        if not (operands := [each for each in call.operands if each != "-"]):
            return 0
        call.operands = operands
    given = [*dict(options.given)]
    on = "".join([key for key in given if key in _ATTRIBUTES and f"+{key}" not in given])
    off = "".join([key[1] for key in given if key[0] == "+" and key[1] in _ATTRIBUTES])
    if "f" in options or "F" in options:
        return await _declare_functions(call, on, off)
    if "p" in options or not call.operands:
        return await _list_variables(call, on)
    return await _declare_each(call, on, off, local=scope is not None and "g" not in options)


@builtin("export [-fn] [name[=value] ...] or export -p", "fnpaA")
@builtin("readonly [-aAf] [name[=value] ...] or readonly -p", "fpaA")
async def export(call: Invocation) -> int:
    letter = "x" if call.name == "export" else "r"
    on, off = ("", letter) if "n" in call.options else (letter, "")
    if "f" in call.options:
        return await _declare_functions(call, on, off)
    on += "".join(each for each in "aA" if each in call.options)
    if not call.operands:
        return await _list_variables(call, on or letter)
    return await _declare_each(call, on, off, local=False)


async def _declare_each(call: Invocation, on: str, off: str, local: bool) -> int:
    shell = call.shell
    for operand in call.operands:
        await shell.checkpoint()
        match = _OPERAND.fullmatch(operand)
        if not match or match[2] == "" or (match[2] and call.name in ("export", "readonly")):
            _refuse(call, operand, match)
            continue
        if match[2] and isinstance(operand, ArrayArgument):
            shell.warn(f"{match[1]}[{match[2]}]: cannot assign list to array member")
            raise Abandon(1)
        if not local and ("x" in on or "r" in on):
            shell.variables.keep(match[1])
        retraced = match[3] and not shell.dash and not isinstance(operand, ArrayArgument)
        if retraced and "xtrace" in shell.options and call.name in ("export", "readonly"):
            await trace(shell, f"{match[1]}{match[3]}{match[4] and traced(match[4])}")
        if "g" in call.options:
            shell.variables.swap_global(match[1])
        try:
            if local:
                _make_local(call, match[1])
            scalar = call.name in ("export", "readonly") and not match[3]
            await _declare(call, operand, match, on.strip("aA") if scalar else on, off)
        except BadExpression as error:
            call.fail(error.message)
            raise Abandon(1) from None
        except VariableError as error:
            if isinstance(operand, ArrayArgument) and "convert" in error.message:
                shell.warn(error.message)
                raise Abandon(1) from None
            if isinstance(error, BadSubscript) or (
                call.name in ("export", "readonly") and not shell.dash
            ):
                shell.warn(error.message)
                posix_mode.end_script(shell, 1)
                call.status = 1
            else:
                call.fail(error.message)
        finally:
            if "g" in call.options:
                shell.variables.swap_global(match[1])
    return call.status


def _refuse(call: Invocation, operand: str, match: re.Match[str] | None) -> None:
    target = operand.partition("=")[0]
    if call.shell.dash:
        call.fail(f"{target}: bad variable name")
    elif match and match[2] == "":
        call.shell.warn(f"{target}: bad array subscript")
        call.status = 1
    else:
        call.fail(f"`{target if match else operand}': not a valid identifier")


def _make_local(call: Invocation, name: str) -> None:
    shell, variables = call.shell, call.shell.variables
    scope = variables.function_scope()
    if scope is None or variables.adopt(name, scope, call.name) or name in scope.hidden:
        return
    inherits = shell.dash or "I" in call.options or "localvar_inherit" in shell.shopts
    given = (holder := variables.scope_of(name)) and not holder.is_function
    outer = variables.table.get(name) if inherits or given else None
    variables.hide(name, scope)
    if outer:
        variables.imitate(name, outer)


async def _declare(call: Invocation, operand: str, match: re.Match[str], on: str, off: str) -> None:
    shell, variables = call.shell, call.shell.variables
    name, subscript, equals, value = match.groups()
    on = on.replace("n", "") if "a" in on or "A" in on else on
    if "n" in on:
        if equals == "+=" and (old := variables.table.get(name)):
            value = (old.value or "") + value
        if value == name and variables.function_scope():
            shell.warn(f"{call.name}: warning: {name}: circular name reference")
            shell.warn(f"warning: {name}: circular name reference")
        _make_reference(shell, name, subscript, value)
        variable = variables.edit(name)
        variable.flags = "".join({*variable.flags, "n"} | {*on} & {*"rx"})
        return
    subscript = subscript and written_subscript(shell, subscript)
    if "n" not in off:
        name = variables.resolve(name).partition("[")[0]
    if name in ("SHELLOPTS", "BASHOPTS") and "x" in on + off:
        shell.exported_options = shell.exported_options - {name} | {*[name] * ("x" in on)}
    if not equals and name not in variables.table and (computed := variables.compute(name)):
        if "r" in on and computed.value is not None:
            variables.set(name, computed.value, "r")
        return
    on += "a" * bool(subscript and "A" not in on + variables.flags(name))
    if on or off or not equals:
        _set_attributes(shell, name, on, off)
    if isinstance(operand, ArrayArgument):
        await assign_array(shell, name, operand.elements, append=equals == "+=", declaring=True)
    elif (
        equals
        and not subscript
        and value[:1] + value[-1:] == "()"
        and variables.edit(name).is_array
        and (call.name not in ("export", "readonly") or call.options.last_of("a", "A"))
    ):
        elements = await _elements_in(shell, value, "A" in variables.flags(name))
        await assign_array(shell, name, elements, append=equals == "+=")
    elif equals:
        assign(shell, name, value, subscript, append=equals == "+=")
    if "r" in on and "r" not in variables.flags(name):
        variables.edit(name).flags += "r"


async def _elements_in(shell: Shell, text: str, associative: bool) -> list[Element]:
    try:
        literal = Parser(text, shell.dialect).array_literal()
    except ParseError as error:
        for line in (error.message, f"`{text[1:-1]}'"):
            shell.write_error(f"{shell.name}: array assign: line 1: {line}\n")
        raise Abandon(1) from None
    return await shell.expand.elements(literal, associative=associative)


def _make_reference(shell: Shell, name: str, subscript: str | None, target: str | None) -> None:
    old = shell.variables.table.get(name)
    if subscript or (old and old.is_array):
        label = f"{name}[{subscript}]" if subscript else name
        raise VariableError(f"{label}: reference variable cannot be an array")
    if target == "":
        raise VariableError("`': not a valid identifier")
    if not (target := target or (old.value if old else None)):
        return
    if target == name and not shell.variables.function_scope():
        raise VariableError(f"{name}: nameref variable self references not allowed")
    if not REFERENCE.fullmatch(target):
        raise VariableError(f"`{target}': invalid variable name for name reference")
    shell.variables.set(name, target, "n")


def _set_attributes(shell: Shell, name: str, on: str, off: str) -> None:
    """Set all but the read-only attribute, which has to wait for the value."""
    variable = shell.variables.edit(name)
    flags = variable.flags
    if "r" in flags and "r" in off:
        raise VariableError(f"{name}: readonly variable")
    if "A" in on and "a" in flags:
        raise VariableError(f"{name}: cannot convert indexed to associative array")
    if "a" in on and "A" in flags:
        raise VariableError(f"{name}: cannot convert associative to indexed array")
    if variable.is_array and ("a" in off or "A" in off):
        raise VariableError(f"{name}: cannot destroy array variables in this way")
    off += "uc" * ("l" in on) + "lc" * ("u" in on) + "lu" * ("c" in on) + "a" * ("A" in on)
    variable.flags = "".join({*flags, *on.replace("r", "")} - {*off})
    if variable.is_array and variable.value is not None:
        shell.variables.as_array(name)


async def _list_variables(call: Invocation, required: str) -> int:
    shell, variables = call.shell, call.shell.variables
    scope = variables.function_scope()
    every = {} if call.operands else special.listed(shell)
    own = scope.hidden if call.name == "local" and scope else None
    for name in call.operands or (every if own is None else sorted(own)):
        variable = every.get(name) or variables.table.get(name) or variables.compute(name)
        if variable is None or (own is not None and name not in own):
            call.fail(f"{name}: not found")
        elif required and not call.operands and not {*required} & {*variable.flags}:
            continue
        elif shell.dash:
            value = "" if variable.value is None else f"={dash_quoted(variable.value)}"
            await call.print([f"{call.name} {name}{value}"])
        elif "posix" in shell.options and call.name in ("export", "readonly"):
            kind = "".join(f" -{letter}" for letter in "aA" if letter in variable.flags)
            await call.print([f"{call.name}{kind} {declaration(name, variable).split(' ', 2)[2]}"])
        elif required or "p" in call.options or call.name not in ("declare", "typeset"):
            await call.print([declaration(name, variable.converted(shell.characters))])
        elif variable.is_set:
            await call.print([definition(name, variable.converted(shell.characters))])
    return call.status


async def _declare_functions(call: Invocation, on: str, off: str) -> int:
    functions = call.shell.functions
    for name in call.operands or sorted(functions):
        found = functions.get(name)
        if "=" in name and call.name not in ("export", "readonly"):
            raise ShellError("cannot use `-f' to make functions")
        if found is None:
            call.status = 1
            if call.name in ("export", "readonly") or "p" in call.options:
                call.fail(f"{name}: {'not found' if 'p' in call.options else 'not a function'}")
        elif call.operands and (on or off):
            functions[name] = found._replace(flags="".join(sorted({*found.flags, *on} - {*off})))
        elif {*on} <= {*found.flags}:
            is_bare = call.operands and "p" not in call.options
            heading = [] if is_bare else [f"declare -f{found.flags} {name}"]
            place = f" {found.function.line} {found.source}" * ("extdebug" in call.shell.shopts)
            if "F" in call.options:
                await call.print(heading or [name + place])
            else:
                await call.print([function_text(found.function), *heading * bool(found.flags)])
    return call.status


@builtin("unset [-f] [-v] [-n] [name ...]", "fvn")
async def unset(call: Invocation) -> int:
    shell, options = call.shell, call.options
    if "f" in options and "v" in options:
        raise ShellError("cannot simultaneously unset a function and a variable")
    for operand in call.operands:
        await shell.checkpoint()
        valid = REFERENCE.fullmatch(operand)
        if shell.dash and "f" not in options and not NAME.fullmatch(operand):
            call.fail(f"{operand}: bad variable name")
        elif "f" not in options and operand in special.COMPUTED and not shell.dash:
            await _unset_computed(call, operand)
        elif "f" not in options and valid and (valid[1] in shell.variables.table or "v" in options):
            await _unset_variable(call, operand)
        elif "v" in options:
            call.fail(f"`{operand}': not a valid identifier")
        elif (found := shell.functions.get(operand)) and "r" in found.flags:
            call.fail(f"{operand}: cannot unset: readonly function")
        elif "f" in options or not shell.dash:
            shell.functions.pop(operand, None)
    return call.status


async def _unset_computed(call: Invocation, name: str) -> None:
    if name in call.shell.variables.table:
        await _unset_variable(call, name)
    elif name in _PERMANENT:
        call.fail(f"{name}: cannot unset")
    elif name in ("SHELLOPTS", "BASHOPTS"):
        call.fail(f"{name}: cannot unset: readonly variable")
    elif name not in ("_", "PIPESTATUS"):
        call.shell.ordinary |= {name}


async def _unset_variable(call: Invocation, operand: str) -> None:
    shell, variables = call.shell, call.shell.variables
    name, subscript = await shell.expand.reference(operand)
    if subscript and "assoc_expand_once" in shell.shopts:
        subscript = operand[len(name) + 1 : -1]
    if "n" not in call.options:
        name, element = await shell.expand.reference(variables.resolve(name))
        subscript = element or subscript
    variable = variables.table.get(name)
    if variable is None or ("n" in call.options and "n" not in variable.flags):
        return
    if "r" in variable.flags:
        call.fail(
            f"{name}: is read only" if shell.dash else f"{name}: cannot unset: readonly variable"
        )
    elif subscript is None or (subscript == "0" and not variable.is_array):
        variables.unset(name, any_local_stays=shell.dash or "localvar_unset" in shell.shopts)
        shell.shopts -= {"dotglob"} if name == "GLOBIGNORE" else set()
        shell.hashed = {} if name == "PATH" else shell.hashed
        shell.option_offset *= name != "OPTIND"
        if name == posix_mode.VARIABLE:
            posix_mode.switch(shell, False)
    elif not variable.is_array:
        call.fail(f"{name}: not an array variable")
    elif subscript in ("@", "*") and "a" in variable.flags:
        variables.set_array(name)
    elif isinstance(key := key_of(shell, name, subscript), int) and key < 0:
        call.fail(f"[{subscript}]: bad array subscript")
    else:
        variables.unset_element(name, key)

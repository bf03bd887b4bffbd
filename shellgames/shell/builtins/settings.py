"""The shell's options and positional parameters: `set`, `shopt` and `getopts`."""

import itertools
from collections.abc import Iterable

from shellgames.shell import Shell, posix_mode, special
from shellgames.shell.assignment import assign
from shellgames.shell.builtins.registry import MISUSE, Invocation, Misuse, builtin
from shellgames.shell.errors import ShellError, VariableError
from shellgames.shell.functions import function_text
from shellgames.shell.listing import definition
from shellgames.shell.options import (
    DASH_LETTERS,
    DASH_LISTED,
    DASH_OPTIONS,
    LETTERS,
    OPTIONS,
    SHOPTS,
)
from shellgames.shell.predicates import parse_integer
from shellgames.shell.quoting import dash_quoted, single_quoted


def _switch(names: set[str], name: str, on: bool) -> None:
    (names.add if on else names.discard)(name)


def set_letter(shell: Shell, sign: str, letter: str) -> None:
    if letter == "r" and not shell.dash and (sign == "-" or not shell.restricted):
        if sign == "-":
            restrict(shell)
        return
    if letter not in (DASH_LETTERS if shell.dash else LETTERS):
        raise Misuse(f"{sign}{letter}: invalid option")
    _switch(shell.options, LETTERS.get(letter, "emacs"), sign == "-")


def restrict(shell: Shell) -> None:
    shell.shopts.add("restricted_shell")
    for name in ("PATH", "SHELL", "ENV", "BASH_ENV", "HISTFILE"):
        shell.variables.edit(name).flags += "r"


def set_named(shell: Shell, sign: str, name: str) -> None:
    if shell.dash and name not in DASH_OPTIONS and not (shell.ash and name == "pipefail"):
        raise ShellError(f"set: Illegal option -o {name}", fatal=True)
    if name not in OPTIONS:
        raise ShellError(f"{name}: invalid option name", MISUSE)
    if name == "posix":
        posix_mode.switch(shell, sign == "-")
    if name == "ignoreeof" and not shell.dash:
        shell.variables.unset("IGNOREEOF")
        if sign == "-":
            shell.variables.set("IGNOREEOF", "10")
    _switch(shell.options, name, sign == "-")
    if sign == "-" and name in ("vi", "emacs"):
        shell.options.discard("vi" if name == "emacs" else "emacs")


def _option_lines(shell: Shell, sign: str) -> Iterable[str]:
    if sign == "+":
        return _as_set_commands(DASH_LISTED if shell.dash else OPTIONS, shell.options)
    if not shell.dash:
        return _table(OPTIONS, shell.options)
    rows = (f"{name:<16}{'on' if name in shell.options else 'off'}" for name in DASH_LISTED)
    return ["Current option settings", *rows]


def _table(names: Iterable[str], enabled: set[str]) -> list[str]:
    return [f"{name:<15}\t{'on' if name in enabled else 'off'}" for name in names]


def _as_set_commands(names: Iterable[str], enabled: set[str]) -> list[str]:
    return [f"set {'-' if name in enabled else '+'}o {name}" for name in names]


@builtin("set [-abefhkmnptuvxBCEHPT] [-o option-name] [--] [-] [arg ...]", None)
async def set_(call: Invocation) -> int:
    shell, pending = call.shell, call.operands[::-1]
    if not pending:
        return await _list_everything(call)
    replaces = False
    for word in itertools.takewhile(_is_options, () if shell.dash else call.operands):
        for letter in word[1:]:  # bash changes nothing if one is wrong
            if letter not in LETTERS and letter not in "or":
                raise Misuse(f"{word[0]}{letter}: invalid option")
    while pending and pending[-1].startswith(("-", "+")) and not replaces:
        word = pending.pop()
        replaces = word == "--"
        if word == "-":
            shell.options -= {"xtrace", "verbose"}
            break
        for letter in "" if replaces else word[1:]:
            if letter != "o":
                set_letter(shell, word[0], letter)
            elif pending and pending[-1][:1] not in "-+":
                set_named(shell, word[0], pending.pop())
            else:
                await call.print(_option_lines(shell, word[0]))
    if pending or replaces:
        shell.arguments = pending[::-1]
        shell.argument_sets += not shell.variables.function_scope()
    return 0


def _is_options(word: str) -> bool:
    return word.startswith(("-", "+")) and word not in ("-", "--")


async def _list_everything(call: Invocation) -> int:
    shell = call.shell
    for name, variable in special.listed(shell).items():
        if variable.is_set:
            dashed = f"{name}={dash_quoted(variable.value or '')}"
            shown = definition(name, variable.converted(shell.characters))
            if "posix" in shell.options and shown.startswith(f"{name}=$'"):
                shown = f"{name}={single_quoted(variable.value or '')}"
            await call.print([dashed if shell.dash else shown])
    if not shell.dash and "posix" not in shell.options:
        await call.print(
            function_text(shell.functions[name].function) for name in sorted(shell.functions)
        )
    return 0


@builtin("shopt [-pqsu] [-o] [optname ...]", "pqsuo", in_dash=False)
async def shopt(call: Invocation) -> int:
    options, of_set = call.options, "o" in call.options
    known, enabled = (OPTIONS, call.shell.options) if of_set else (SHOPTS, call.shell.shopts)
    if "s" in options and "u" in options:
        raise ShellError("cannot set and unset shell options simultaneously")
    mode = options.last_of("s", "u")
    names = [name for name in known if mode is None or (name in enabled) == (mode == "s")]
    for name in call.operands or names:
        if name not in known:
            call.fail(f"{name}: invalid {'' if of_set else 'shell '}option name")
        elif mode and call.operands:
            if of_set:
                set_named(call.shell, "-" if mode == "s" else "+", name)
            elif name not in ("login_shell", "restricted_shell"):
                if name.startswith("compat"):
                    assign(call.shell, "BASH_COMPAT", name[-2:] if mode == "s" else "52")
                _switch(enabled, name, mode == "s")
                for option in ("functrace", "errtrace") if name == "extdebug" else ():
                    _switch(call.shell.options, option, mode == "s")
        else:
            call.status |= bool(call.operands) and name not in enabled
            command = [f"shopt {'-s' if name in enabled else '-u'} {name}"]
            command = _as_set_commands([name], enabled) if of_set else command
            if "q" not in options:
                await call.print(command if "p" in options else _table([name], enabled))
    return call.status


@builtin("getopts optstring name [arg ...]")
async def getopts(call: Invocation) -> int:
    shell = call.shell
    if len(call.operands) < 2:
        raise Misuse
    letters, name, *words = call.operands
    words = words or shell.arguments
    index = min(max(parse_integer(shell.variables.get("OPTIND") or "") or 1, 1) - 1, len(words))
    word = words[index] if index < len(words) else ""
    offset = shell.option_offset if 0 < shell.option_offset < len(word) else 1
    if shell.dash and shell.option_offset and 0 < index <= len(words):  # OPTIND is past the word
        index, word, offset = index - 1, words[index - 1], shell.option_offset
        offset = offset if offset < len(word) else 1
    if len(word) < 2 or word[0] != "-" or word == "--":
        _store_option(shell, name, "?", None, index + (word == "--"))
        return 1
    letter, rest = word[offset], word[offset + 1 :]
    following = index if rest and not shell.dash else index + 1
    if letter == ":" or letter not in letters:
        _bad_option(call, letter, "?", following)
    elif f"{letter}:" not in letters:
        _store_option(shell, name, letter, "" if shell.dash else None, following)
    elif rest or following < len(words):
        _store_option(shell, name, letter, rest or words[following], index + (1 if rest else 2))
        return 0
    else:
        _bad_option(call, letter, ":", following)
    shell.option_offset = offset + 1 if rest else 0
    return 0


def _bad_option(call: Invocation, letter: str, mark: str, index: int) -> None:
    shell, (letters, name) = call.shell, call.operands[:2]
    if letters.startswith(":"):
        _store_option(shell, name, mark, letter, index)
        return
    if shell.dash:
        shell.write_error(
            f"Illegal option -{letter}\n" if mark == "?" else f"No arg for -{letter} option\n"
        )
    elif shell.variables.get("OPTERR") != "0":
        reason = "illegal option" if mark == "?" else "option requires an argument"
        shell.write_error(f"{shell.name}: {reason} -- {letter}\n")
    _store_option(shell, name, "?", None, index)


def _store_option(shell: Shell, name: str, letter: str, argument: str | None, index: int) -> None:
    assign(shell, "OPTIND", str(index + 1))
    Invocation(shell, ["getopts"]).require_name(name)
    if "r" in shell.variables.flags(name):
        raise VariableError(f"{name}: readonly variable", MISUSE)
    assign(shell, name, letter)
    if "r" in shell.variables.flags("OPTARG"):
        if argument is not None:
            shell.warn("OPTARG: readonly variable")
    elif argument is None:
        shell.variables.unset("OPTARG")
    else:
        assign(shell, "OPTARG", argument)

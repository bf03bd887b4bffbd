"""What a name means: `type`, `command`, `builtin`, `enable`, `hash`, `alias` and `help`."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from shellgames.kernel.process import DEFAULT_PATH
from shellgames.posix import globbing
from shellgames.shell import Shell, commands, posix_mode
from shellgames.shell.assignment import define_alias
from shellgames.shell.builtins.registry import (
    MISUSE,
    Invocation,
    Misuse,
    all_builtins,
    builtin,
    find_builtin,
    help_topics,
    recorded_help,
)
from shellgames.shell.errors import ShellError, SpecialFailure
from shellgames.shell.functions import function_text
from shellgames.shell.limits import DEFINITIONS
from shellgames.shell.quoting import dash_quoted, single_quoted
from shellgames.shell.syntax.tokens import KEYWORDS, POSIX_KEYWORDS
from shellgames.shell.variables import in_hash_order

_STANDARD_PATH = "/bin:/usr/bin"
_HASH_BUCKETS = 256


class Meaning(NamedTuple):
    kind: str
    sentence: str  # what follows "NAME is"
    command: str  # what `command -v` prints


def _meanings(
    shell: Shell, name: str, *, every: bool = False, search_path: str | None = None
) -> Iterator[Meaning]:
    if name in shell.aliases and "expand_aliases" in shell.shopts:
        value = shell.aliases[name]
        sentence = f"an alias for {value}" if shell.dash else f"aliased to `{value}'"
        yield Meaning("alias", sentence, f"alias {_alias_text(shell, name)}")
    if name in (POSIX_KEYWORDS if shell.dash else KEYWORDS):
        yield Meaning("keyword", "a shell keyword", name)
    if found := shell.functions.get(name):
        text = "a shell function" if shell.dash else f"a function\n{function_text(found.function)}"
        yield Meaning("function", text, name)
    if find_builtin(shell, name):
        special = "special " * posix_mode.is_special(shell, name)
        yield Meaning("builtin", f"a {special}shell builtin", name)
    if name in shell.hashed and not (every or shell.variables.scope_of("PATH")):
        known = shell.hashed[name][0]
        yield Meaning(
            "file", f"a tracked alias for {known}" if shell.dash else f"hashed ({known})", known
        )
    search_path = search_path or shell.variables.get("PATH") or ""
    files = shell.process.files
    for directories in search_path.split(":", 64) if every and "/" not in name else [search_path]:
        path = commands.locate(shell, name, directories)
        lenient = not (every or shell.dash or "/" in name)  # it names what it would try to run
        if path and (lenient or files.access(path, os.X_OK)) and not files.is_directory(path):
            yield Meaning("file", path, path)


async def _not_found(call: Invocation, name: str) -> None:
    if call.shell.dash:
        await call.print([f"{name}: not found"])
        call.status = commands.NOT_FOUND
    else:
        call.fail(f"{name}: not found")


@builtin("type [-afptP] name [name ...]", "afptP")
async def type_(call: Invocation) -> int:
    options = call.options
    form = options.last_of("t", "p", "P")
    for name in call.operands:
        await call.shell.checkpoint()
        found = [
            meaning
            for meaning in _meanings(call.shell, name, every="a" in options)
            if not ("f" in options and meaning.kind == "function")
            and not ("P" in options and meaning.kind != "file")
        ][: None if "a" in options else 1]
        if form is None:
            await call.print(f"{name} is {each.sentence}" for each in found)
        elif form == "t":
            await call.print(each.kind for each in found)
        else:
            await call.print(each.command for each in found if each.kind == "file")
        if not found:
            call.status = 1
            if form is None:
                await _not_found(call, name)
    return call.status


@builtin("command [-pVv] command [arg ...]", "pVv")
async def command(call: Invocation) -> int:
    shell, argv = call.shell, call.operands
    if not argv:
        return 0
    standard = (DEFAULT_PATH if shell.dash else _STANDARD_PATH) if "p" in call.options else None
    if form := call.options.last_of("v", "V"):
        status = commands.NOT_FOUND if shell.dash else 1
        for name in argv[:1] if shell.dash else argv:
            await shell.checkpoint()
            if meaning := next(_meanings(shell, name, search_path=standard), None):
                await call.print(
                    [meaning.command if form == "v" else f"{name} is {meaning.sentence}"]
                )
                status = 0
            elif form == "V":
                await _not_found(call, name)
        return status
    if standard:
        call.refuse_if_restricted("-p")
    if found := find_builtin(shell, argv[0]):
        try:
            with shell.deeper("command"):
                return await found.run(shell, argv)
        except SpecialFailure as failure:
            return failure.status
        except ShellError as error:
            if not shell.dash:
                raise
            shell.warn(error.message)
            return MISUSE
    path = commands.locate(shell, argv[0], standard) if standard else None
    if standard and not path:
        return await commands.not_found(shell, argv)
    return await commands.run_program(shell, argv, path=path)


@builtin("builtin [shell-builtin [arg ...]]", in_dash=False)
async def builtin_(call: Invocation) -> int:
    if not call.operands:
        return 0
    if not (found := find_builtin(call.shell, call.operands[0])):
        raise ShellError(f"{call.operands[0]}: not a shell builtin")
    with call.shell.deeper("builtin"):
        return await found.run(call.shell, call.operands)


@builtin("enable [-a] [-dnps] [-f filename] [name ...]", "adnpsf:", in_dash=False)
async def enable(call: Invocation) -> int:
    shell, options = call.shell, call.options
    if library := options.get("f"):
        reason = "cannot open shared object file: No such file or directory"
        reason = "invalid ELF header" if shell.process.files.probe(library) else reason
        raise ShellError(f"cannot open shared object {library}: {library}: {reason}")
    for name in call.operands:
        if name not in all_builtins():
            call.fail(f"{name}: not a shell builtin")
        elif "d" in options:
            call.fail(f"{name}: not dynamically loaded")
        elif "n" in options:
            shell.disabled_builtins |= {name}
        else:
            shell.disabled_builtins -= {name}
    for name in () if call.operands else all_builtins():
        disabled = name in shell.disabled_builtins
        special = name in posix_mode.SPECIAL_BUILTINS
        if ("a" in options or disabled == ("n" in options)) and (special or "s" not in options):
            await call.print([f"enable {'-n ' * disabled}{name}"])
    return call.status


@builtin("hash [-lr] [-p pathname] [-dt] [name ...]", "lrp:dt")
async def hash_(call: Invocation) -> int:
    shell, options = call.shell, call.options
    if "hashall" not in shell.options and not shell.dash:
        raise ShellError("hashing disabled")
    if (given := options.get("p")) and shell.process.files.is_directory(given):
        raise ShellError(f"{given}: Is a directory")
    if not call.operands and (letter := options.last_of("d", "t")):
        raise ShellError(f"-{letter}: option requires an argument")
    if "r" in options:
        shell.hashed = {}
    elif not call.operands:
        return await _list_hashed(call)
    for name in call.operands[:DEFINITIONS]:
        await shell.checkpoint()
        if "t" in options or "d" in options:
            if name not in shell.hashed:
                call.fail(f"{name}: not found")
            elif "d" in options:
                del shell.hashed[name]
            else:
                known, hits = shell.hashed[name]
                shell.hashed[name] = known, hits + 1
                label = f"{name}\t" * bool(call.operands[1:])
                await call.print(
                    [f"builtin hash -p {known} {name}" if "l" in options else label + known]
                )
        elif "p" in options or not (name in shell.functions or find_builtin(shell, name)):
            if not (path := options.get("p") or commands.locate(shell, name)):
                call.fail(f"{name}: not found")
            elif "/" not in name and len(shell.hashed) < DEFINITIONS:
                shell.hashed[name[:256]] = path[:256], 0
    return call.status


async def _list_hashed(call: Invocation) -> int:
    hashed = call.shell.hashed
    names = in_hash_order(hashed, buckets=_HASH_BUCKETS)
    if "l" in call.options:
        await call.print(f"builtin hash -p {hashed[name][0]} {name}" for name in names)
    elif call.shell.dash:
        await call.print(hashed[name][0] for name in names)
    else:
        rows = [f"{hashed[name][1]:4}\t{hashed[name][0]}" for name in names]
        await call.print(["hits\tcommand", *rows] if rows else ["hash: hash table empty"])
    return 0


@builtin("alias [-p] [name[=value] ... ]", "p")
async def alias(call: Invocation) -> int:
    shell, aliases = call.shell, call.shell.aliases
    listed = sorted(aliases) if "p" in call.options or not call.operands else []
    for operand in listed + call.operands:
        await shell.checkpoint()
        name, equals, value = operand.partition("=")
        if name and equals:
            if any(character in name for character in " \t\n/$`'\"\\;&|<>()"):
                call.fail(f"`{name}': invalid alias name")
                continue
            define_alias(shell, name, value)
        elif operand in aliases:
            is_bare = shell.dash or ("posix" in shell.options and "p" not in call.options)
            command = "" if is_bare else "alias " + "-- " * name.startswith("-")
            await call.print([command + _alias_text(shell, name)])
        else:
            _no_alias(call, operand)
    return call.status


def _alias_text(shell: Shell, name: str) -> str:
    return f"{name}={(dash_quoted if shell.dash else single_quoted)(shell.aliases[name])}"


def _no_alias(call: Invocation, name: str) -> None:
    if call.shell.dash:
        call.shell.write_error(f"{call.name}: {name} not found\n")
        call.status = 1
    else:
        call.fail(f"{name}: not found")


@builtin("unalias [-a] name [name ...]", "a")
async def unalias(call: Invocation) -> int:
    if "a" in call.options:
        call.shell.aliases.clear()
    elif not call.operands:
        raise Misuse
    for name in call.operands:
        if call.shell.aliases.pop(name, None) is None:
            _no_alias(call, name)
    return call.status


@builtin("help [-dms] [pattern ...]", "dms", in_dash=False)
async def help_(call: Invocation) -> int:
    if not call.operands:
        await call.write(recorded_help(call.shell, []))
    for pattern in call.operands:
        topics = help_topics(call.shell)
        names = (
            [pattern]
            if pattern in topics
            else [name for name in topics if globbing.matches(f"{pattern}*", name)]
        )
        if not names:
            hints = f"Try `help help' or `man -k {pattern}' or `info {pattern}'."
            raise ShellError(f"no help topics match `{pattern}'.  {hints}")
        if globbing.has_magic(pattern) and pattern is call.operands[0]:
            patterns = "s" * bool(call.operands[1:]) + f" `{', '.join(call.operands)}'"
            await call.write(f"Shell commands matching keyword{patterns}\n\n")
        form = [f"-{letter}" for letter in "dms" if letter in call.options][:1]
        for name in names:
            await call.write(recorded_help(call.shell, [*form, "--", name]))
    return 0

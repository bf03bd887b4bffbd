"""The working directory and the directory stack."""

import posixpath
import re

from shellgames.memory.lookup import PATH_BYTES
from shellgames.shell import Shell
from shellgames.shell.assignment import assign
from shellgames.shell.builtins.registry import MISUSE, Invocation, Misuse, builtin
from shellgames.shell.completion import CANDIDATES, names_in
from shellgames.shell.errors import ShellError
from shellgames.shell.prompt import abbreviated
from shellgames.shell.quoting import printable_name

STACK_DEPTH = 256
SEARCHED_DIRECTORIES = 64
_POSITION = re.compile(r"[-+][0-9]{1,9}")


def _logical(shell: Shell, path: str) -> str | None:
    """Resolve `..` by the text of the path, if all that it passes through exists."""
    resolved = "" if path.startswith("/") else shell.cwd.rstrip("/")
    for name in path.split("/"):
        if name == "..":
            if not shell.process.files.is_directory(resolved or "/"):
                return None
            resolved = resolved.rpartition("/")[0]
        elif name not in ("", "."):
            resolved += f"/{name}"
    twice = path.startswith("//") and not path.startswith("///")
    return "/" * twice + (resolved or "/")


def _change(shell: Shell, path: str, *, physical: bool = False) -> None:
    files = shell.process.files
    too_long = len(path) > PATH_BYTES
    logical = None if physical or too_long or "physical" in shell.options else _logical(shell, path)
    if logical and not files.is_directory(logical):
        logical = None
    try:
        files.change_directory(logical or path)
    except OSError as error:
        if shell.dash:
            reason = f": {error.strerror}" * shell.ash
            raise ShellError(f"can't cd to {path}{reason}", MISUSE) from None
        raise ShellError(f"{printable_name(path)}: {error.strerror}") from None
    previous = shell.variables.get("PWD") or ""
    shell.cwd = logical or files.cwd
    assign(shell, "OLDPWD", previous)
    assign(shell, "PWD", shell.cwd)
    if shell.dash:
        shell.variables.set("OLDPWD", previous, "x")


def _on_search_path(shell: Shell, path: str) -> str | None:
    search_path = shell.variables.get("CDPATH")
    if not search_path or path.partition("/")[0] in ("", ".", ".."):
        return None
    for directory in search_path.split(":", SEARCHED_DIRECTORIES):
        if shell.process.files.is_directory(found := posixpath.join(directory, path)):
            return found if directory else None
    return None


def _respelled(shell: Shell, path: str) -> str | None:
    """Mend one wrong, missing, extra or swapped letter in each name."""
    mended = "/" * path.startswith("/")
    for typed in filter(None, path[:256].split("/", 16)):
        names = [".", "..", *names_in(shell, mended)[:CANDIDATES]]
        near = [typed] if typed in names else [name for name in names if _is_slip(typed, name)]
        if not near:
            return None
        mended = posixpath.join(mended, near[0])
    return mended


def _is_slip(typed: str, name: str) -> bool:
    same = len(posixpath.commonprefix([typed, name]))
    typed, name = typed[same:], name[same:]
    swapped = typed[1::-1] + typed[2:]
    return name in (typed[1:], swapped) or name[1:] in (typed, typed[1:])


@builtin("cd [-L|[-P [-e]] [-@]] [dir]", "LPe@")
async def cd(call: Invocation) -> int:
    shell = call.shell
    call.refuse_if_restricted()
    if call.operands[1:] and not shell.dash:
        raise ShellError("too many arguments")
    path = call.operands[0] if call.operands else None
    variable = {None: "HOME", "-": "OLDPWD"}.get(path)
    if variable and (path := shell.variables.get(variable)) is None and not shell.dash:
        raise ShellError(f"{variable} not set")
    found, physical = _on_search_path(shell, path or "."), call.options.last_of("L", "P") == "P"
    if path and not found and not shell.process.files.is_directory(path):
        found = shell.variables.get(path) if "cdable_vars" in shell.shopts else None
        if "cdspell" in shell.shopts and shell.interactive:
            found = found or _respelled(shell, path)
    _change(shell, found or path or ("" if physical else "."), physical=physical)
    if found or variable == "OLDPWD":
        await call.print([shell.cwd])
    return 0


@builtin("pwd [-LP]", "LP")
async def pwd(call: Invocation) -> int:
    shell = call.shell
    physical = call.options.last_of("L", "P") == "P" or "physical" in shell.options
    if (
        physical
        and not shell.dash
        and not shell.process.files.is_directory(shell.process.files.cwd)
    ):
        reason = "getcwd: cannot access parent directories: No such file or directory"
        shell.write_error(f"pwd: error retrieving current directory: {reason}\n")
        return 1
    await call.print([shell.process.files.cwd if physical else shell.cwd])
    return 0


def _stack(shell: Shell) -> list[str]:
    return [shell.cwd, *shell.directories]


def _index(shell: Shell, word: str) -> int:
    size = len(_stack(shell))
    index = int(word) if word[0] == "+" else size - 1 + int(word)
    if not 0 <= index < size:
        raise ShellError(
            f"{word}: directory stack index out of range" if size > 1 else "directory stack empty"
        )
    return index


async def _show(call: Invocation) -> int:
    await call.print([" ".join(abbreviated(call.shell, each) for each in _stack(call.shell))])
    return 0


def _stack_operands(call: Invocation) -> tuple[bool, list[str]]:
    """Say whether to stay in the working directory, and return the other arguments."""
    operands = [word for word in call.operands if word not in ("-n", "--")]
    for word in operands:
        if word[1:] and word[0] in "+-" and not _POSITION.fullmatch(word):
            raise Misuse(f"{word}: invalid number")
    return "-n" in call.operands, operands


@builtin("pushd [-n] [+N | -N | dir]", None, in_dash=False)
async def pushd(call: Invocation) -> int:
    shell, stack = call.shell, _stack(call.shell)
    stay, operands = _stack_operands(call)
    call.refuse_if_restricted()
    if operands[1:]:
        raise ShellError("too many arguments")
    if not operands:
        if not shell.directories:
            raise ShellError("no other directory")
        stack[:2] = stack[1::-1]
    elif _POSITION.fullmatch(operands[0]):
        index = _index(shell, operands[0])
        stack = stack[index:] + stack[:index]
    else:
        target = shell.variables.get("OLDPWD") if operands[0] == "-" else operands[0]
        stack.insert(stay, (target or ".")[:PATH_BYTES])
    if not stay:
        _change(shell, _on_search_path(shell, stack[0]) or stack[0])
    shell.directories = stack[1:STACK_DEPTH]
    return await _show(call)


@builtin("popd [-n] [+N | -N]", None, in_dash=False)
async def popd(call: Invocation) -> int:
    shell, stack = call.shell, _stack(call.shell)
    stay, operands = _stack_operands(call)
    if operands and not _POSITION.fullmatch(operands[0]):
        raise Misuse(f"{operands[0]}: invalid argument")
    if not shell.directories:
        raise ShellError("directory stack empty")
    index = (_index(shell, operands[0]) if operands else 0) or int(stay)
    del stack[index]
    if index == 0:
        _change(shell, stack[0])
    shell.directories = stack[1:]
    return await _show(call)


@builtin("dirs [-clpv] [+N] [-N]", None, in_dash=False)
async def dirs(call: Invocation) -> int:
    shell = call.shell
    positions = [word for word in call.operands if _POSITION.fullmatch(word)]
    for word in call.operands:
        if word not in ("-c", "-l", "-p", "-v", "--") and not _POSITION.fullmatch(word):
            raise Misuse(f"{word}: invalid {'number' if word[:1] in '+-' else 'option'}")
    if "-c" in call.operands:
        shell.directories = []
        return 0
    names = [each if "-l" in call.operands else abbreviated(shell, each) for each in _stack(shell)]
    if "-v" in call.operands:
        names = [f"{index:2}  {name}" for index, name in enumerate(names)]
    if positions:
        names = [names[_index(shell, positions[-1])]]
    await call.print(names if {"-p", "-v"} & {*call.operands} else [" ".join(names)])
    return 0

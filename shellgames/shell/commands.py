"""Simple commands: assignments, and finding and running what the first word names."""

import asyncio
import errno
from collections.abc import Sequence
from typing import TYPE_CHECKING

from shellgames.events import CommandFailed
from shellgames.kernel.effects import TELLING_VARIABLES, note_builtin, note_run
from shellgames.kernel.process import Process, Signalled
from shellgames.memory.lookup import PATH_BYTES
from shellgames.posix.errors import Killed
from shellgames.posix.text import decode
from shellgames.shell import functions, posix_mode, subshells
from shellgames.shell.assignment import assign, assign_array
from shellgames.shell.builtins.registry import MISUSE, ArrayArgument, find_builtin
from shellgames.shell.environment import environment_of
from shellgames.shell.errors import ExitShell, VariableError
from shellgames.shell.expansion.words import Fields
from shellgames.shell.ledger import size_of
from shellgames.shell.limits import ARGUMENT_BYTES, DEFINITIONS, ONE_ARGUMENT_BYTES
from shellgames.shell.quoting import printable_name, traced
from shellgames.shell.redirects import Redirection
from shellgames.shell.syntax import tree
from shellgames.shell.syntax.parser import DECLARATIONS
from shellgames.shell.tracing import announce, trace

if TYPE_CHECKING:
    from shellgames.shell import Shell

NOT_EXECUTABLE, NOT_FOUND = 126, 127
LOGGED_CHARACTERS = 4096
NOT_FOUND_HANDLER = "command_not_found_handle"
_RUN_OTHERS = ("eval", ".", "source")  # so their status is no error of their own


async def run_simple(shell: "Shell", node: tree.Simple) -> int:
    shell.line, shell.substitution_status = node.line, 0
    if await announce(shell, node) and "extdebug" in shell.shopts:
        return 0
    argv = await _arguments(shell, node.words)
    if not argv:
        for word in node.assignments:
            await _assign(shell, word)
    elif node.assignments:
        shell.variables.push_scope(is_function=False)
        try:
            await _export_for_command(shell, node.assignments)
            return await _run_redirected(shell, node, argv)
        finally:
            if posix_mode.is_special(shell, argv[0]):
                for name in [*shell.variables.scopes[-1].hidden]:
                    shell.variables.keep(name, exported=not shell.dash)
            shell.variables.pop_scope()
    return await _run_redirected(shell, node, argv)


async def _run_redirected(shell: "Shell", node: tree.Simple, argv: list[str]) -> int:
    if argv and "xtrace" in shell.options:
        await trace(shell, " ".join(argv if shell.dash else map(traced, argv)))
    redirection, size = Redirection(shell), size_of(argv)
    shell.ledger.charge(size)
    try:
        if node.redirects and not await redirection.apply(node.redirects):
            if argv and posix_mode.is_special(shell, argv[0]):
                posix_mode.end_script(shell, 1)
            return 2 if shell.dash else 1
        if not argv:
            return shell.substitution_status
        if argv[0].startswith("%") and not shell.dash:
            argv = ["fg", argv[0]]
        if node is shell.final_command and shell.subshell_depth:
            redirection.keep()
        if definition := shell.functions.get(argv[0]):
            return await functions.call(shell, definition, argv)
        if builtin := find_builtin(shell, argv[0]):
            note_builtin(shell.process, argv)
            status = await builtin.run(shell, argv)
            if status == MISUSE and argv[0] in posix_mode.SPECIAL_BUILTINS - {*_RUN_OTHERS}:
                posix_mode.end_script(shell, status)
            return status
        is_final = node is shell.final_command and not any(shell.traps.actions.values())
        return await run_program(shell, argv, redirection, replace=is_final)
    finally:
        if shell.keep_redirects:
            shell.keep_redirects = False
            redirection.keep()
        redirection.undo()
        shell.ledger.charge(-size)
        last = argv[-1] if argv else ""
        shell.last_argument = last.partition("=")[0] if isinstance(last, ArrayArgument) else last


async def _arguments(shell: "Shell", words: Sequence[tree.Word]) -> list[str]:
    expand = shell.expand
    if not words or words[0].source not in DECLARATIONS:
        return await expand.fields(words)
    fields = Fields()
    for word in words:
        first = word.assignment.value.parts[:1] if word.assignment else None
        if first and isinstance(first[0], tree.ArrayLiteral):
            fields.add(ArrayArgument(word.source, await expand.elements(first[0])))
        elif first is None or _has_brace_list(word):
            await expand.fields([word], fields)
        else:
            fields.add(await expand.string(word))
    return fields


def _has_brace_list(word: tree.Word) -> bool:
    texts = (part for part in word.parts if isinstance(part, tree.Text) and not part.quoted)
    return any("{" in part.value and "," in part.value for part in texts)


async def _assign(shell: "Shell", word: tree.Word) -> None:
    assert word.assignment is not None
    name, subscript, value = word.assignment.name, word.assignment.subscript, word.assignment.value
    append = word.assignment.append
    if subscript and not subscript.source:
        raise VariableError(f"{name}[]: bad array subscript")
    if len(value.parts) == 1 and isinstance(value.parts[0], tree.ArrayLiteral):
        if subscript:
            raise VariableError(f"{name}[{subscript.source}]: cannot assign list to array member")
        if "xtrace" in shell.options:
            await trace(shell, word.source)
        await assign_array(shell, name, await shell.expand.elements(value.parts[0]), append=append)
        return
    text = await shell.expand.string(value)
    if name in TELLING_VARIABLES:
        note_run(shell.process, f"{name}={text}", ())
    if "xtrace" in shell.options:
        target = word.source[: len(word.source) - len(value.source)]
        await trace(shell, target + (text if shell.dash else text and traced(text)))
    assign(
        shell,
        name,
        text,
        await shell.expand.string(subscript) if subscript else None,
        append=append,
    )


async def _export_for_command(shell: "Shell", assignments: Sequence[tree.Word]) -> None:
    variables = shell.variables
    scope = variables.scopes[-1]
    for word in assignments:
        assert word.assignment is not None
        name, value = word.assignment.name, await shell.expand.string(word.assignment.value)
        if subscript := word.assignment.subscript:
            shell.warn(f"`{name}[{subscript.source}]': not a valid identifier")
            continue
        if "xtrace" in shell.options:
            await trace(shell, f"{name}={value and traced(value)}")
        old = variables.get(name) if word.assignment.append else None
        try:
            variables.hide(name, scope)
        except VariableError as error:
            shell.warn(error.message)
        else:
            variables.set(name, (old or "") + value, "x")


def locate(shell: "Shell", name: str, search_path: str | None = None) -> str | None:
    """Find a program, or failing that a file of its name that is not executable."""
    if "/" in name:
        return name
    if search_path is None:
        search_path = shell.variables.get("PATH") or ""
    try:
        return shell.process.locate(name, search_path[:PATH_BYTES])
    except OSError as error:
        return error.filename if error.errno == errno.EACCES else None


def _locate_hashed(shell: "Shell", name: str) -> str | None:
    if "/" in name or any("PATH" in scope.hidden for scope in shell.variables.scopes):
        return locate(shell, name)
    path, hits = shell.hashed.get(name) or (locate(shell, name), 0)
    if path and "hashall" in shell.options and len(shell.hashed) < DEFINITIONS:
        shell.hashed[name] = path, hits + 1
    return path


async def run_program(
    shell: "Shell",
    argv: list[str],
    redirection: Redirection | None = None,
    *,
    path: str | None = None,
    replace: bool = False,
) -> int:
    """Run a file in a child, or with `replace` in the shell's own process."""
    path = path or _locate_hashed(shell, argv[0])
    if path is None:
        return await not_found(shell, argv)
    if shell.jobs.table:
        shell.jobs.seems_stopped = None
        await asyncio.sleep(0)  # so that a job that was just started shows in `ps`
    environ = environment_of(shell, path, replacing=replace and not shell.subshell_depth)
    if replace:
        if redirection:
            redirection.keep()
        raise ExitShell(await become(shell, shell.process, path, argv, environ))
    child = shell.spawn()
    life = child.supervise(lambda: become(shell, child, path, argv, environ))
    status = await subshells.run_as_job(shell, child, life, shell.command or _plainly(shell, argv))
    if redirection:
        redirection.undo()
    status = subshells.reap(shell, child, status)
    if shell.jobs.table and shell.at_prompt and not shell.frames:
        shell.report_jobs()
    return status


async def become(
    shell: "Shell", process: Process, path: str, argv: list[str], environ: dict[str, str]
) -> int:
    """Have `process` execute a file, and explain in the shell's words if it cannot."""
    handler, process.on_signal = process.on_signal, None
    process.environ = environ
    try:
        process.locate(path if "/" in path else f"./{path}")
        sizes = [*map(len, argv), *map(len, environ.values())]
        if max(sizes) >= ONE_ARGUMENT_BYTES or sum(sizes) + 9 * len(sizes) > ARGUMENT_BYTES:
            raise OSError(errno.E2BIG, "Argument list too long")
        return await process.execute(path, argv)
    except OSError as error:
        return _explain(shell, path, argv, error)
    except Killed as death:
        return Signalled(128 + death.number)
    finally:
        process.on_signal = handler


def _explain(shell: "Shell", path: str, argv: list[str], error: OSError) -> int:
    inode = shell.process.files.probe(path)
    missing = error.errno == errno.ENOENT
    reason = str(error.strerror)
    if missing and not inode:
        _log_failure(shell, argv)
    if shell.ash and error.errno == errno.ENOEXEC:  # it then reads the file as a script
        shell.write_error(f'{path}: line 1: syntax error: unexpected "("\n')
        return 2
    if shell.dash:
        missing |= error.errno == errno.ENOTDIR
        reason = "not found" if missing else reason.replace("Is a directory", "Permission denied")
    elif error.errno == errno.ENOEXEC:
        reason = f"cannot execute binary file: {reason}"
    elif missing and inode:
        reason = "cannot execute: required file not found"
    elif inode and error.filename not in (None, path) and inode.data[:2] == b"#!":
        reason = reason.replace("Is a directory", "Permission denied")
        interpreter = decode(inode.data[2:256].split()[0])
        shell.write_error(f"{shell.name}: {path}: {interpreter}: bad interpreter: {reason}\n")
        return NOT_EXECUTABLE
    shell.warn(f"{path}: {reason}")
    return NOT_FOUND if missing else NOT_EXECUTABLE


async def not_found(shell: "Shell", argv: list[str]) -> int:
    _log_failure(shell, argv)
    if NOT_FOUND_HANDLER in shell.functions:
        return await subshells.run_subshell(shell, _plainly(shell, [NOT_FOUND_HANDLER, *argv]))
    if shell.dash:
        shell.warn(f"{argv[0]}: not found")
    elif not shell.variables.get("PATH"):
        shell.warn(f"{argv[0]}: No such file or directory")
    else:
        shell.warn(f"{printable_name(argv[0])}: command not found")
    return NOT_FOUND


def _plainly(shell: "Shell", argv: list[str]) -> tree.Simple:
    return tree.Simple((), [tree.Word([], each, each) for each in argv], (), shell.line)


def _log_failure(shell: "Shell", argv: list[str]) -> None:
    shell.process.emit(CommandFailed(" ".join(argv)[:LOGGED_CHARACTERS]))

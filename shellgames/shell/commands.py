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
from shellgames.posix.globbing import matches
from shellgames.posix.text import decode
from shellgames.shell import functions, posix_mode, subshells
from shellgames.shell.assignment import assign, assign_array, converted
from shellgames.shell.builtins.registry import ArrayArgument, find_builtin
from shellgames.shell.environment import environment_of
from shellgames.shell.errors import Abandon, ExitShell, Return, VariableError
from shellgames.shell.expansion.words import Fields, has_brace_list
from shellgames.shell.ledger import size_of
from shellgames.shell.limits import ARGUMENT_BYTES, DEFINITIONS, ONE_ARGUMENT_BYTES
from shellgames.shell.quoting import printable_name, single_quoted, traced
from shellgames.shell.redirects import Redirection
from shellgames.shell.syntax import tree
from shellgames.shell.syntax.parser import DECLARATIONS
from shellgames.shell.tracing import announce, trace

if TYPE_CHECKING:
    from shellgames.shell import Shell

NOT_EXECUTABLE, NOT_FOUND = 126, 127
LOGGED_CHARACTERS = 4096
NOT_FOUND_HANDLER = "command_not_found_handle"


async def run_simple(shell: "Shell", node: tree.Simple) -> int:
    shell.line, shell.substitution_status = node.line, 0
    if not shell.traps.actions and not shell.traps.running:
        shell.command = node
    elif (verdict := await announce(shell, node)) and "extdebug" in shell.shopts:
        if verdict == 2 and shell.frames:
            raise Return(verdict)
        return 0
    words, assignments = node.words, node.assignments
    if "keyword" in shell.options:
        assignments = [*assignments, *(word for word in words if word.assignment)]
        words = [word for word in words if not word.assignment]
    declares = words and words[_shields(shell, words)].source in DECLARATIONS
    argv = await (_declared(shell, words) if declares else shell.expand.fields(words))
    if not argv:
        for word in assignments:
            await _assign(shell, word)
    elif assignments:
        scope = shell.variables.push_scope(argv[0], is_function=False)
        try:
            shown = await _export_for_command(shell, assignments, argv[0])
            return await _run_redirected(shell, node, argv, shown)
        finally:
            if posix_mode.is_special(shell, argv[0]):
                for name in [*scope.hidden]:
                    for _ in range(1 if shell.dash else 2):  # also past a function's call
                        shell.variables.keep(name, exported=not shell.dash)
            shell.variables.pop_scope()
    return await _run_redirected(shell, node, argv)


def _shields(shell: "Shell", words: Sequence[tree.Word]) -> bool:
    """In POSIX, `command export a=$b` splits no more than `export` does."""
    return (
        words[0].source == "command" and len(words) > 1 and (shell.dash or "posix" in shell.options)
    )


async def _run_redirected(
    shell: "Shell", node: tree.Simple, argv: list[str], traced_before: Sequence[str] = ()
) -> int:
    if argv and "xtrace" in shell.options:
        await _trace_command(shell, argv, traced_before)
    name = argv[0] if argv else ""
    definition, builtin = shell.functions.get(name), find_builtin(shell, name)
    if definition and posix_mode.is_special(shell, name):
        definition = None
    redirection, size = Redirection(shell), size_of(argv)
    shell.ledger.charge(size)
    try:
        forks = bool(argv) and not (definition or builtin or shell.dash)
        if node.redirects and not await _redirect(shell, node, redirection, bool(argv), forks):
            if posix_mode.is_special(shell, name):
                posix_mode.end_script(shell, 1)
            return 2 if shell.dash else 1
        if not argv:
            return shell.substitution_status
        if node is shell.final_command and shell.subshell_depth:
            redirection.keep()
        if definition:
            return await functions.call(shell, definition, argv)
        if not builtin and (implied := _implied_builtin(shell, argv)):
            argv, builtin = implied, find_builtin(shell, implied[0])
        if builtin:
            note_builtin(shell.process, argv)
            return await builtin.run(shell, argv)
        is_final = node is shell.final_command and not any(shell.traps.actions.values())
        return await run_program(shell, argv, redirection, replace=is_final)
    finally:
        if shell.keep_redirects:
            shell.keep_redirects = False
            redirection.keep()
        redirection.undo()
        shell.ledger.charge(-size)
        last = argv[-1] if argv else ""
        shell.last_argument = last.name if isinstance(last, ArrayArgument) else last


async def _redirect(
    shell: "Shell", node: tree.Simple, redirection: Redirection, named: bool, forks: bool
) -> bool:
    """A command's redirections do not see the assignments before it."""
    if not (named and node.assignments):
        return await redirection.apply(node.redirects, in_child=forks)
    scope = shell.variables.scopes[-1]
    shell.variables.swap(scope, names := [*scope.hidden])
    try:
        return await redirection.apply(node.redirects, in_child=forks)
    finally:
        shell.variables.swap(scope, names)


def _implied_builtin(shell: "Shell", argv: list[str]) -> list[str] | None:
    if argv[0].startswith("%") and not shell.dash:
        return ["fg", argv[0]]
    moves = "autocd" in shell.shopts and shell.interactive
    if moves and shell.process.files.is_directory(argv[0]):
        shell.write_error(f"cd -- {' '.join(argv)}\n")
        return ["cd", "--", *argv]
    return None


async def _trace_command(shell: "Shell", argv: list[str], before: Sequence[str]) -> None:
    if shell.dash:
        await trace(shell, " ".join([*before, *argv]))
        return
    words = []
    for word in argv:
        if isinstance(word, ArrayArgument):
            target = word[: word.index("(")]
            values = (
                ("" if key is None else f"[{single_quoted(key)}]=") + single_quoted(value)
                for key, value, *_ in word.elements
            )
            await trace(shell, f"{target}({' '.join(values)})")
            words.append(word.name)
        else:
            words.append(traced(shell.characters(word)))
    await trace(shell, " ".join(words))


async def _declared(shell: "Shell", words: Sequence[tree.Word]) -> list[str]:
    """Expand the arguments of `declare` and its kin, whose assignments are not split."""
    expand, fields, keyed = shell.expand, Fields(), False
    for word in words:
        first = word.assignment.value.parts[:1] if word.assignment else None
        if word.assignment and first and isinstance(first[0], tree.ArrayLiteral):
            name = word.assignment.name
            scope = shell.variables.function_scope()
            is_new = scope and name not in scope.hidden and words[0].source == "local"
            associative = keyed or ("A" in shell.variables.flags(name) and not is_new)
            elements = await expand.elements(first[0], associative=associative)
            fields.add(ArrayArgument(word.source, elements))
        elif first is None or has_brace_list(word):
            await expand.fields([word], fields)
            keyed |= fields[-1].startswith("-") and "A" in fields[-1]
        else:
            fields.add(await expand.string(word))
    return fields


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
        associative = "A" in shell.variables.flags(name)
        elements = await shell.expand.elements(value.parts[0], associative=associative)
        await assign_array(shell, name, elements, append=append)
        return
    text = await shell.expand.string(value)
    if name in TELLING_VARIABLES:
        note_run(shell.process, f"{name}={text}", ())
    if "xtrace" in shell.options:
        target = word.source[: len(word.source) - len(value.source)]
        await trace(shell, target + (text if shell.dash else text and traced(text)))
    key = await shell.expand.subscript(name, subscript) if subscript else None
    if subscript and not key and "A" in shell.variables.flags(name):
        raise VariableError(f"{name}[{subscript.source}]: bad array subscript")
    assign(shell, name, text, key, append=append)


async def _export_for_command(
    shell: "Shell", assignments: Sequence[tree.Word], command: str
) -> list[str]:
    """Return the assignments as they were made, which dash traces with their command."""
    variables, made = shell.variables, []
    scope = variables.scopes[-1]
    for word in assignments:
        assert word.assignment is not None
        name, value = word.assignment.name, await shell.expand.string(word.assignment.value)
        if subscript := word.assignment.subscript:
            shell.warn(f"`{name}[{subscript.source}]': not a valid identifier")
            continue
        if "xtrace" in shell.options and shell.dash:
            made.append(f"{name}={value}")
        elif "xtrace" in shell.options:
            await trace(shell, f"{name}={value and traced(value)}")
        name = variables.resolve(name).partition("[")[0]
        if word.assignment.append:
            value = converted(shell, variables.flags(name), variables.get(name) or "", value)
        try:
            variables.hide(name, scope)
        except VariableError as error:
            if shell.dash or posix_mode.is_special(shell, command):
                raise
            shell.warn(error.message)
            if "posix" in shell.options:
                raise Abandon(1) from None
        else:
            variables.set(name, value, "x")
    return made


def locate(shell: "Shell", name: str, search_path: str | None = None) -> str | None:
    """Find a program, or failing that a file of its name that is not executable."""
    if "/" in name:
        return name
    if search_path is None:
        search_path = shell.variables.get("PATH") or ""
    search_path = search_path[:PATH_BYTES]
    if "~/" in search_path and not shell.dash and "posix" not in shell.options:
        home = (shell.variables.get("HOME") or "")[:256]
        search_path = f":{search_path}".replace(":~/", f":{home}/", 16)[1:]
    if ignored := (shell.variables.get("EXECIGNORE") or "")[:256]:
        search_path = ":".join(
            directory
            for directory in search_path.split(":", 16)
            if not any(matches(each, f"{directory}/{name}") for each in ignored.split(":", 16))
        )
    try:
        return shell.process.locate(name, search_path)
    except OSError as error:
        return error.filename if error.errno == errno.EACCES else None


def _locate_hashed(shell: "Shell", name: str) -> str | None:
    if "/" in name or any("PATH" in scope.hidden for scope in shell.variables.scopes):
        return locate(shell, name)
    known, checks = shell.hashed.get(name), shell.dash or "checkhash" in shell.shopts
    if known and (checks or "posix" in shell.options) and not shell.process.files.probe(known[0]):
        known = None
    path, hits = known or (locate(shell, name), 0)
    if path and (shell.dash or "hashall" in shell.options) and len(shell.hashed) < DEFINITIONS:
        shell.hashed[name] = path if path.startswith(("/", "./")) else f"./{path}", hits + 1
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
    if "/" in argv[0] and shell.restricted:
        shell.warn(f"{argv[0]}: restricted: cannot specify `/' in command names")
        return 1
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

"""Builtins that steer the shell: leaving loops, functions and the shell, and running text."""

import errno
import os

from shellgames.shell import commands, posix_mode, scripts
from shellgames.shell.builtins.registry import MISUSE, Invocation, Misuse, builtin
from shellgames.shell.environment import environment_of
from shellgames.shell.errors import Abandon, ExitShell, LeaveLoop, Return, ShellError
from shellgames.shell.history import save
from shellgames.shell.predicates import parse_integer


@builtin(":", None)
@builtin("true", None)
async def true(call: Invocation) -> int:
    return 0


@builtin("false", None)
async def false(call: Invocation) -> int:
    return 1


def _only_operand(call: Invocation, default: str) -> str:
    operands = call.operands[1:] if call.operands[:1] == ["--"] else call.operands
    if operands[1:] and operands[0].lstrip("-").isdigit() and not call.shell.dash:
        call.fail("too many arguments")
        raise Abandon(1, entirely=True)
    return operands[0] if operands else default


def _given_status(call: Invocation) -> int:
    operand = _only_operand(call, str(int(call.shell.status)))
    try:
        is_whole = call.shell.dash and call.name == "return" and len(operand) < 10
        return call.number(operand) & (-1 if is_whole else 0xFF)
    except ShellError as error:
        call.fail(error.message)
        return MISUSE


def _held_by_stopped_jobs(call: Invocation) -> bool:
    """Refuse to leave stopped jobs behind, unless the line before was refused already."""
    shell, jobs = call.shell, call.shell.jobs
    insists = jobs.warned_at and shell.input_line <= jobs.warned_at + 1
    if insists or not (shell.at_prompt and any(job.stop_signal for job in jobs.table)):
        return False
    jobs.warned_at = shell.input_line
    shell.write_error("You have stopped jobs.\n" if shell.dash else "There are stopped jobs.\n")
    return True


@builtin("exit [n]", None)
async def exit_(call: Invocation) -> int:
    shell = call.shell
    if shell.at_prompt and not shell.dash and not any(f.name == "source" for f in shell.frames):
        shell.write_error("logout\n" if "login_shell" in shell.shopts else "exit\n")
    if _held_by_stopped_jobs(call):
        return 1
    if shell.traps.running and not call.operands:
        raise ExitShell(shell.traps.status_before)
    status = _given_status(call)
    if not (shell.at_prompt or shell.traps.running or shell.dash):
        status = await shell.traps.fire_exit(status)  # before locals and redirections end
    raise ExitShell(status)


@builtin("logout [n]", None, in_dash=False)
async def logout(call: Invocation) -> int:
    if "login_shell" not in call.shell.shopts or call.shell.subshell_depth:
        raise ShellError("not login shell: use `exit'")
    if _held_by_stopped_jobs(call):
        return 1
    raise ExitShell(_given_status(call))


@builtin("return [n]", None)
async def return_(call: Invocation) -> int:
    status = _given_status(call)
    if call.shell.frames:
        raise Return(status)
    if call.shell.dash:
        raise (Abandon if call.shell.at_prompt else ExitShell)(status & 0xFF)
    raise ShellError("can only `return' from a function or sourced script", MISUSE)


@builtin("break [n]", None)
@builtin("continue [n]", None)
async def leave_loop(call: Invocation) -> int:
    shell = call.shell
    if not shell.loops:
        if not shell.dash and "posix" not in shell.options:
            call.fail("only meaningful in a `for', `while', or `until' loop")
        return 0
    operand = _only_operand(call, "1")
    try:
        levels = call.number(operand)
    except ShellError as error:
        call.fail(error.message)
        raise (Abandon if shell.at_prompt else ExitShell)(128 | shell.status) from None
    if levels < 1:
        call.fail(
            f"Illegal number: {operand}" if shell.dash else f"{operand}: loop count out of range"
        )
        raise LeaveLoop(shell.loops, resume=False, status=1)
    raise LeaveLoop(min(levels, shell.loops), resume=call.name == "continue")


@builtin("shift [n]", None)
async def shift(call: Invocation) -> int:
    operand = _only_operand(call, "1")
    count = call.number(operand)
    if count < 0:
        raise ShellError(f"{operand}: shift count out of range")
    if count <= len(call.shell.arguments):
        call.shell.arguments = call.shell.arguments[count:]
        return 0
    if call.shell.dash:
        raise ShellError("shift: can't shift that many", fatal=True)
    if "shift_verbose" in call.shell.shopts:
        call.fail(f"{operand}: " * bool(call.operands) + "shift count out of range")
    return 1


@builtin("eval [arg ...]")
async def eval_(call: Invocation) -> int:
    shell, outer = call.shell, (call.shell.evaluating, call.shell.command)
    shell.trace_depth += 1
    shell.evaluating = True
    try:
        return await shell.run_text(" ".join(call.operands), "eval", 1 if shell.dash else None)
    finally:
        shell.trace_depth -= 1
        shell.evaluating, shell.command = outer


@builtin(". filename [arguments]")
@builtin("source filename [arguments]", in_dash=False)
async def source(call: Invocation) -> int:
    shell = call.shell
    if not call.operands:
        raise Misuse("filename argument required")
    name, *arguments = call.operands
    if "/" in name:
        call.refuse_if_restricted(name)
    path = commands.locate(shell, name) if "sourcepath" in shell.shopts else None
    if path is None and "posix" in shell.options:
        call.fail(f"{name}: file not found")
        posix_mode.end_script(shell, 1)
        return 1
    outer, arguments = shell.arguments, [] if shell.dash and not shell.ash else arguments
    shell.arguments, sets = arguments or outer, shell.argument_sets
    shell.trace_depth += 1
    try:
        if path is None and shell.dash:
            raise ShellError(f".: {name}: not found", fatal=True)
        status = await scripts.source(shell, path or name)
    except OSError as error:
        return _unreadable(call, path or name, error)
    finally:
        shell.trace_depth -= 1
        was_set = shell.argument_sets != sets and not shell.variables.function_scope()
        shell.arguments = outer if arguments and not was_set else shell.arguments
    await shell.traps.fire("RETURN")
    return status


def _unreadable(call: Invocation, path: str, error: OSError) -> int:
    if call.shell.ash:
        raise ShellError(f"{call.name}: can't open '{path}': {error.strerror}", fatal=True)
    if call.shell.dash:
        reason = "No such file" if error.errno == errno.ENOENT else error.strerror
        raise ShellError(f".: cannot open {path}: {reason}", fatal=True)
    if error.errno == errno.ENOEXEC:
        raise ShellError(f"{path}: cannot execute binary file", commands.NOT_EXECUTABLE)
    if error.errno == errno.EISDIR:
        raise ShellError(f"{path}: is a directory")
    call.shell.warn(f"{path}: {error.strerror}")
    posix_mode.end_script(call.shell, 1)
    return 1


@builtin("exec [-cl] [-a name] [command [argument ...]] [redirection ...]", "cla:")
async def exec_(call: Invocation) -> int:
    shell = call.shell
    if not call.operands:
        shell.keep_redirects = True
        return 0
    call.refuse_if_restricted()
    name, *arguments = call.operands
    path = commands.locate(shell, name)
    if path is None:
        shell.warn(f"exec: {name}: not found")
        call.status = commands.NOT_FOUND
    else:
        path = (
            path if path.startswith("/") else f"{shell.cwd.rstrip('/')}/{path.removeprefix('./')}"
        )
        argv = ["-" * ("l" in call.options) + call.options.get("a", name), *arguments]
        environ = {} if "c" in call.options else environment_of(shell, path, replacing=True)
        runnable = shell.process.files.access(
            path, os.X_OK
        ) and not shell.process.files.is_directory(path)
        if runnable and shell.at_prompt:
            save(shell)
        call.status = await commands.become(shell, shell.process, path, argv, environ)
        if runnable:
            shell.traps.actions.clear()
            shell.shopts.discard("login_shell")
            raise ExitShell(call.status)
        if call.status == commands.NOT_EXECUTABLE and not shell.dash:
            is_directory = shell.process.files.is_directory(path)
            reason = os.strerror(errno.EISDIR if is_directory else errno.EACCES)
            call.fail(f"{path}: cannot execute: {reason}", call.status)
    if shell.at_prompt or "execfail" in shell.shopts:
        return call.status
    raise ExitShell(call.status)


@builtin("caller [expr]", in_dash=False)
async def caller(call: Invocation) -> int:
    shell = call.shell
    if call.operands and parse_integer(call.operands[0]) is None and (shell.frames or shell.script):
        raise Misuse(f"{call.operands[0]}: invalid number")
    if not shell.frames:
        await call.print(["0 NULL"] if shell.script and not call.operands else [])
        return int(not shell.script or bool(call.operands))
    depth = call.number(call.operands[0], "invalid number", MISUSE) if call.operands else 0
    frames = shell.frames[::-1]
    if not 0 <= depth < len(frames):
        return 1
    outer = frames[depth + 1][:2] if frames[depth + 1 :] else ("main", shell.script or "NULL")
    if call.operands and not frames[depth + 1 :] and not shell.script:
        return 1
    await call.print([" ".join([str(frames[depth].line), *outer[not call.operands :]])])
    return 0


@builtin("let arg [arg ...]", None, in_dash=False)
async def let(call: Invocation) -> int:
    if not (expressions := call.operands[call.operands[:1] == ["--"] :]):
        raise ShellError("expression expected")
    for expression in expressions:
        value = call.shell.calculate(expression)
        await call.shell.checkpoint()
    return int(not value)

"""Running each kind of node of the syntax tree."""

import contextlib
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from shellgames.posix import globbing
from shellgames.shell import commands, conditions, functions, posix_mode, subshells
from shellgames.shell.arithmetic import attempt
from shellgames.shell.assignment import REFERENCE, assign
from shellgames.shell.errors import ExitShell, LeaveLoop, VariableError
from shellgames.shell.ledger import size_of
from shellgames.shell.menus import selections
from shellgames.shell.redirects import Redirection
from shellgames.shell.syntax import tree
from shellgames.shell.syntax.words import NAME
from shellgames.shell.timing import report_time
from shellgames.shell.tracing import announce, announce_header, trace

if TYPE_CHECKING:
    from shellgames.shell import Shell

_Node = TypeVar("_Node", bound=tree.Command)
Runner: TypeAlias = Callable[["Shell", _Node], Awaitable[int]]


async def failed(shell: "Shell", status: int, trapped: bool = True) -> int:
    """Have a failure count for the ERR trap and `set -e`, unless it is being tested."""
    if not shell.conditions:
        shell.status = status
        if trapped:
            await shell.traps.fire("ERR")
        if "errexit" in shell.options:
            raise ExitShell(status)
    return status


async def _test(shell: "Shell", command: tree.Command) -> int:
    shell.conditions += 1
    try:
        return await shell.run(command)
    finally:
        shell.conditions -= 1


async def _pipeline(shell: "Shell", node: tree.Pipeline) -> int:
    budget = shell.process.budget
    started, before_s = time.perf_counter(), budget.left_s - budget.sandboxed_s
    # `!` shields what runs inside its command only from a `set -e` that is on already.
    shields = node.negated and ("errexit" in shell.options or shell.dash or bool(node.commands[1:]))
    shell.conditions += shields
    try:
        if len(node.commands) == 1:
            shell.inverted = node.commands[0]  # a failure counts below, after the time is shown
            status = await shell.run(node.commands[0])
        else:
            for command in node.commands:
                if isinstance(command, tree.Simple):
                    shell.line = command.line
                    await announce(shell, command)
            statuses = shell.pipe_status = await subshells.run_pipeline(shell, node)
            failures = [each for each in statuses if each and "pipefail" in shell.options]
            status = (failures or statuses)[-1]
    finally:
        shell.conditions -= shields
    if node.timed:
        await shell.checkpoint()
        used_s = before_s - budget.left_s + budget.sandboxed_s
        report_time(shell, time.perf_counter() - started, used_s, portable=node.timed != "time")
    if node.negated:
        is_test = isinstance(node.commands[0], tree.Conditional | tree.ArithmeticCommand)
        if is_test and not node.commands[1:]:
            shell.pipe_status = [int(not status)]
        return int(not status)
    counts = node.commands[1:] or RUNNERS[type(node.commands[0])][1]
    return await failed(shell, status) if status and counts else status


async def _and_or(shell: "Shell", node: tree.AndOr) -> int:
    status = await _test(shell, node.first)
    for operator, command in node.rest:
        if (status == 0) == (operator == "&&"):
            status = await (
                shell.run(command) if command is node.rest[-1][1] else _test(shell, command)
            )
    return status


async def _list(shell: "Shell", node: tree.CommandList) -> int:
    status = 0
    for command in node.commands:
        status = await shell.run(command)
    return status


async def _redirected(shell: "Shell", node: tree.Redirected) -> int:
    shell.line = node.line
    redirection = Redirection(shell)
    try:
        if await redirection.apply(node.redirects):
            if node is shell.final_command and shell.subshell_depth:
                redirection.keep()  # or a job would hold on to the output that it has left
            return await shell.run(node.command)
    finally:
        redirection.undo()
    shell.pipe_status = [1]
    return await failed(shell, 2 if shell.dash else 1)


async def _file_content(shell: "Shell", node: tree.FileContent) -> int:
    shell.line = node.line
    if not await Redirection(shell).apply([node.redirect]):
        return 1
    with contextlib.suppress(OSError):
        while data := await shell.process.stream(0).read():
            await shell.process.stream(1).write(data)
            await shell.checkpoint()
    return 0


async def _group(shell: "Shell", node: tree.Group) -> int:
    return await shell.run(node.body)


async def _subshell(shell: "Shell", node: tree.Subshell) -> int:
    shell.line, shell.command = node.line, node
    return await subshells.run_subshell(shell, node)


async def _if(shell: "Shell", node: tree.If) -> int:
    branch = node.otherwise if await _test(shell, node.condition) else node.then
    return await shell.run(branch) if branch else 0


@contextlib.contextmanager
def _looping(shell: "Shell") -> Iterator[None]:
    shell.loops += 1
    try:
        yield
    finally:
        shell.loops -= 1


async def _while(shell: "Shell", node: tree.While) -> int:
    status, until = 0, node.keyword == "until"
    with _looping(shell):
        while True:
            try:
                if (await _test(shell, node.condition) == 0) == until:
                    return status
                status = await shell.run(node.body)
            except LeaveLoop as leaving:
                status = leaving.status
                if leaving.ends_loop():
                    return status


async def _for(shell: "Shell", node: tree.For) -> int:
    shell.line = node.line
    if not NAME.fullmatch(node.name):
        shell.warn(f"`{node.name}': not a valid identifier")
        posix_mode.end_script(shell, 2)
        return 1
    words = await shell.expand.fields(node.words)
    choices = selections(shell, words) if node.keyword == "select" else None
    header = f"{node.keyword} {node.name} in {' '.join([word.source for word in node.words])}"
    status, values = 0, iter(words)
    if choices:
        await _tell(shell, header, node.line)
    with shell.deeper(node.keyword, holding=size_of(words)), _looping(shell):
        while True:
            try:
                if (value := await anext(choices, None) if choices else next(values, None)) is None:
                    return status
                if ("xtrace" in shell.options or "DEBUG" in shell.traps.actions) and not choices:
                    await _tell(shell, header, node.line)
                _set_loop_variable(shell, node.name, value)
                status = await shell.run(node.body)
            except LeaveLoop as leaving:
                status = leaving.status
                if leaving.ends_loop():
                    return status


async def _tell(shell: "Shell", header: str, line: int) -> None:
    shell.line = line
    if "xtrace" in shell.options and not shell.dash:
        await trace(shell, header.rstrip(" ") if header.startswith("case") else header)
    await announce_header(shell, header)


def _set_loop_variable(shell: "Shell", name: str, value: str) -> None:
    try:
        if (variable := shell.variables.table.get(name)) and "n" in variable.flags:
            if not REFERENCE.fullmatch(value):
                raise VariableError(f"`{value}': not a valid identifier")
            shell.variables.set(name, value)
        else:
            assign(shell, name, value)
    except VariableError as error:
        if shell.dash or "posix" in shell.options:
            raise
        shell.warn(error.message)
        raise LeaveLoop(1, resume=False, status=1) from None


async def _calculate(shell: "Shell", word: tree.Word) -> int | None:
    text = await shell.expand.expression(word)
    if "xtrace" in shell.options:
        await trace(shell, f"(( {text} ))")
    return attempt(shell, text)


async def _section(shell: "Shell", word: tree.Word) -> int | None:
    """Calculate a third of the header of `for ((...))`."""
    await announce_header(shell, f"(({word.source or 1}))")
    return await _calculate(shell, word) if word.source.strip() else 1


async def _arithmetic_for(shell: "Shell", node: tree.ArithmeticFor) -> int:
    shell.line = node.line
    value = await _section(shell, node.start)
    value = None if value is None else await _section(shell, node.condition)
    status, step, condition = 0, node.step.literal, node.condition.literal
    with _looping(shell):
        while value:
            try:
                status = await shell.run(node.body)
            except LeaveLoop as leaving:
                status = leaving.status
                if leaving.ends_loop():
                    return status
            shell.line = node.line
            if "xtrace" in shell.options or shell.traps.actions or not (step and condition):
                value = await _section(shell, node.step)
                value = None if value is None else await _section(shell, node.condition)
            else:
                value = None if attempt(shell, step) is None else attempt(shell, condition)
    return 1 if value is None else status


async def _arithmetic(shell: "Shell", node: tree.ArithmeticCommand) -> int:
    shell.line = node.line
    await announce(shell, node)
    return 0 if await _calculate(shell, node.expression) else 1


async def _case(shell: "Shell", node: tree.Case) -> int:
    shell.line = node.line
    if "xtrace" in shell.options or "DEBUG" in shell.traps.actions:
        await _tell(shell, f"case {node.subject.source} in ", node.line)
    subject = shell.characters(await shell.expand.string(node.subject))
    status, falls_through = 0, False
    for clause in node.clauses:
        if falls_through or await _selects(shell, clause, subject):
            status = await shell.run(clause.body)
            if clause.terminator == ";;":
                break
            falls_through = clause.terminator == ";&"
    return status


async def _selects(shell: "Shell", clause: tree.CaseClause, subject: str) -> bool:
    ignore_case, extended = "nocasematch" in shell.shopts, "extglob" in shell.shopts
    for word in clause.patterns:
        await shell.checkpoint()
        pattern = shell.characters(await shell.expand.pattern(word))
        if globbing.matches(pattern, subject, ignore_case=ignore_case, extended=extended):
            return True
    return False


async def _conditional(shell: "Shell", node: tree.Conditional) -> int:
    shell.line = node.line
    await announce(shell, node)
    return await conditions.evaluate(shell, node.expression)


# Those of a leaf set PIPESTATUS, and their failure counts. The others leave that to their parts.
_LEAVES: dict[type, Runner[Any]] = {
    tree.Simple: commands.run_simple,
    tree.Subshell: _subshell,
    tree.ArithmeticCommand: _arithmetic,
    tree.Conditional: _conditional,
}
_BRANCHES: dict[type, Runner[Any]] = {
    tree.Pipeline: _pipeline,
    tree.AndOr: _and_or,
    tree.Background: subshells.run_background,
    tree.Coprocess: subshells.run_coprocess,
    tree.CommandList: _list,
    tree.Redirected: _redirected,
    tree.FileContent: _file_content,
    tree.Group: _group,
    tree.If: _if,
    tree.While: _while,
    tree.For: _for,
    tree.ArithmeticFor: _arithmetic_for,
    tree.Case: _case,
    tree.Function: functions.run_definition,
}
RUNNERS = {kind: (runner, kind in _LEAVES) for kind, runner in (_LEAVES | _BRANCHES).items()}

"""Running each kind of node of the syntax tree."""

import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from shellgames.posix import globbing
from shellgames.posix.text import decode
from shellgames.shell import commands, conditions, functions, subshells
from shellgames.shell.assignment import assign
from shellgames.shell.errors import BadExpression, ExitShell, LeaveLoop, ShellError, VariableError
from shellgames.shell.ledger import size_of
from shellgames.shell.redirects import Redirection
from shellgames.shell.syntax import tree
from shellgames.shell.syntax.words import NAME
from shellgames.shell.timing import report_time
from shellgames.shell.tracing import announce, announce_header, trace

if TYPE_CHECKING:
    from shellgames.shell import Shell

_Node = TypeVar("_Node", bound=tree.Command)
Runner: TypeAlias = Callable[["Shell", _Node], Awaitable[int]]


def _checked(runner: Runner[_Node]) -> Runner[_Node]:
    """Have a command's status count for PIPESTATUS, the ERR trap and `set -e`."""

    async def run(shell: "Shell", node: _Node) -> int:
        inverted = node is shell.inverted
        status = await runner(shell, node)
        shell.pipe_status = [status]
        return await _failed(shell, status) if status and not inverted else status

    return run


async def _failed(shell: "Shell", status: int) -> int:
    if not shell.conditions:
        shell.status = status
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
    started, budget_s = time.perf_counter(), shell.process.budget.left_s
    # `!` shields what runs inside its command only from a `set -e` that is on already.
    shields = node.negated and ("errexit" in shell.options or shell.dash or bool(node.commands[1:]))
    shell.conditions += shields
    try:
        if len(node.commands) == 1:
            shell.inverted = node.commands[0] if node.negated else None
            status = await shell.run(node.commands[0])
        else:
            for command in node.commands:
                if isinstance(command, tree.Simple):
                    await announce(shell, command)
            shell.command = shell.command if shell.traps.is_firing else node
            statuses = shell.pipe_status = await subshells.run_pipeline(shell, node)
            failures = [each for each in statuses if each and "pipefail" in shell.options]
            status = (failures or statuses)[-1]
    finally:
        shell.conditions -= shields
    if node.timed:
        await shell.checkpoint()
        used_s = budget_s - shell.process.budget.left_s
        report_time(shell, time.perf_counter() - started, used_s, portable=node.timed != "time")
    if node.negated:
        return int(not status)
    return await _failed(shell, status) if status and node.commands[1:] else status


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
    return await _failed(shell, 1)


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
    shell.command = node
    return await subshells.run_subshell(shell, node)


async def _if(shell: "Shell", node: tree.If) -> int:
    branch = node.otherwise if await _test(shell, node.condition) else node.then
    return await shell.run(branch) if branch else 0


async def _loop(shell: "Shell", body: tree.Command, another: Callable[[], Awaitable[bool]]) -> int:
    status = 0
    shell.loops += 1
    try:
        while True:
            try:
                if not await another():
                    return status
                status = await shell.run(body)
            except LeaveLoop as leaving:
                status = leaving.status
                leaving.levels -= 1
                if leaving.levels:
                    raise
                if not leaving.resume:
                    return status
    finally:
        shell.loops -= 1


async def _while(shell: "Shell", node: tree.While) -> int:
    async def another() -> bool:
        return (await _test(shell, node.condition) == 0) == (node.keyword == "while")

    return await _loop(shell, node.body, another)


async def _for(shell: "Shell", node: tree.For) -> int:
    shell.line = node.line
    if not NAME.fullmatch(node.name):
        shell.warn(f"`{node.name}': not a valid identifier")
        return 1
    words = await shell.expand.fields(node.words)
    selections, values = _selections(shell, words), iter(words)
    header = f"{node.keyword} {node.name} in {' '.join(word.source for word in node.words)}"

    async def another() -> bool:
        value = await anext(selections, None) if node.keyword == "select" else next(values, None)
        if value is None:
            return False
        if "xtrace" in shell.options and not shell.dash:
            await trace(shell, header)
        await announce_header(shell, header)
        try:
            if (variable := shell.variables.table.get(node.name)) and "n" in variable.flags:
                shell.variables.set(node.name, value)
            else:
                assign(shell, node.name, value)
        except VariableError as error:
            shell.warn(error.message)
            raise LeaveLoop(1, resume=False, status=1) from None
        return True

    with shell.deeper(node.keyword, holding=size_of(words)):
        return await _loop(shell, node.body, another)


async def _selections(shell: "Shell", choices: list[str]) -> AsyncIterator[str]:
    width = len(str(len(choices)))
    numbered = {str(number): choice for number, choice in enumerate(choices, start=1)}
    answer = ""
    while choices:
        if not answer:
            shell.write_error(
                "".join(f"{key:>{width}}) {each}\n" for key, each in numbered.items())
            )
        prompt = shell.variables.get("PS3")
        shell.write_error("#? " if prompt is None else prompt)
        await shell.checkpoint()
        line = b""
        with contextlib.suppress(OSError):
            line = await shell.process.stream(0).readline()
        if not line:
            shell.write_error("\n")
            raise LeaveLoop(1, resume=False, status=1)
        answer = decode(line).removesuffix("\n")
        assign(shell, "REPLY", answer)
        if answer:
            yield numbered.get(answer.strip(), "")


async def _calculate(shell: "Shell", word: tree.Word) -> int | None:
    text = await shell.expand.string(word)
    if "xtrace" in shell.options:
        await trace(shell, f"(( {text} ))")
    try:
        return shell.calculate(text)
    except ShellError as error:
        if error.fatal:
            raise
        shell.warn(f"((: {error.message}" if isinstance(error, BadExpression) else error.message)
        return None


async def _arithmetic_for(shell: "Shell", node: tree.ArithmeticFor) -> int:
    upcoming = node.start

    async def another() -> bool:
        nonlocal upcoming
        shell.line = node.line
        await announce_header(shell, f"(({upcoming.source or 1}))")
        stepped = not upcoming.source or await _calculate(shell, upcoming) is not None
        await announce_header(shell, f"(({node.condition.source or 1}))")
        upcoming = node.step
        if stepped and not node.condition.source:
            return True
        if not stepped or (value := await _calculate(shell, node.condition)) is None:
            raise LeaveLoop(1, resume=False, status=1)
        return value != 0

    return await _loop(shell, node.body, another)


async def _arithmetic(shell: "Shell", node: tree.ArithmeticCommand) -> int:
    shell.line = node.line
    await announce(shell, node)
    return 0 if await _calculate(shell, node.expression) else 1


async def _case(shell: "Shell", node: tree.Case) -> int:
    shell.line = node.line
    if "xtrace" in shell.options and not shell.dash:
        await trace(shell, f"case {node.subject.source} in")
    await announce_header(shell, f"case {node.subject.source} in ")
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


RUNNERS: dict[type, Runner[Any]] = {
    tree.Simple: _checked(commands.run_simple),
    tree.Subshell: _checked(_subshell),
    tree.ArithmeticCommand: _checked(_arithmetic),
    tree.Conditional: _checked(_conditional),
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

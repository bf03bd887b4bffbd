"""ps."""

import re
from collections.abc import Callable, Iterator

from shellgames.kernel.processes import Task, process_table
from shellgames.memory.devices import total_ram_kb
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.system.procps import let_pipeline_start
from shellgames.programs.system.ps_columns import COLUMNS, Row, header_line, row_line
from shellgames.programs.system.ps_request import Refusal, Request, columns, parse

LINE_CHARACTERS = 131_072
_HINT = """
Usage:
 ps [options]

 Try 'ps --help <simple|list|output|threads|misc|all>'
  or 'ps --help <s|l|o|t|m|a>'
 for additional help text.

For more details see ps(1).
"""


@program("ps", hint=_HINT)
async def ps(call: Call) -> int:
    await let_pipeline_start()
    try:
        request = parse(call.arguments)
        shown, rows = columns(request), _rows(call, request)
        width = _width(call, request)
    except Refusal as refusal:
        call.write_error(f"error: {refusal}\n{_HINT}")
        return 1
    if "h" not in request.flags and any(column.header for column in shown):
        await call.print(header_line(shown)[:width])
    for row in rows:
        await call.print(row_line(shown, row)[:width])
    return int(not rows)


def _width(call: Call, request: Request) -> int:
    terminal = call.process.terminal if call.stdout.is_terminal else None
    asked = [*request.items("width"), call.environ.get("COLUMNS", "")][0]
    width = terminal.columns if terminal else LINE_CHARACTERS
    width = int(asked) if re.fullmatch("[1-9][0-9]{0,4}", asked) else width
    return LINE_CHARACTERS if request.wide > 1 else max(width, 132 * request.wide)


def _rows(call: Call, request: Request) -> list[Row]:
    table = process_table(call.process)
    is_wanted = _selection(call, request, table[call.process.pid])
    in_front = {task.terminal: task.group for task in table.values() if "+" in task.state}
    ram_kb = total_ram_kb(call.memory.machine)
    rows = [
        Row(task, call.memory.accounts, ram_kb, in_front.get(task.terminal, -1))
        for task in table.values()
        if is_wanted(task) != ("-N" in request.flags)
        and ("r" not in request.flags or task.state[0] == "R")
    ]
    for key in reversed(request.items("sort")):
        if (column := COLUMNS.get(key.lstrip("+-"))) is None:
            raise Refusal("unknown sort specifier")
        rows.sort(key=column.value, reverse=key.startswith("-"))
    if request.flags & {"-L", "-T", "H"}:
        rows = [row._replace(thread=each) for row in rows for each in row.task.thread_ids]
    if request.flags & {"forest", "-H"}:
        return [*_forest(rows, drawn="forest" in request.flags)]
    return rows


def _selection(call: Call, request: Request, own: Task) -> Callable[[Task], bool]:
    flags, listed = request.flags, _listed(call, request)
    tests: list[Callable[[Task], bool]] = [*listed]
    if flags & {"-e", "-A"} or {"a", "x"} <= flags or {"-a", "x"} <= flags:
        return lambda _: True
    if "a" in flags:
        tests.append(lambda task: task.terminal != "?")
    if "x" in flags:
        tests.append(lambda task: task.uid == own.uid)
    if "-a" in flags:
        tests.append(lambda task: task.terminal != "?" and task.pid != task.session)
    if "-d" in flags:
        tests.append(lambda task: task.pid != task.session)
    if "T" in flags:
        tests.append(lambda task: task.terminal == own.terminal)
    if tests:
        return lambda task: any(test(task) for test in tests)
    if request.is_bsd:
        return lambda task: task.uid == own.uid and task.terminal != "?"
    return lambda task: task.uid == own.uid and task.terminal == own.terminal


def _listed(call: Call, request: Request) -> Iterator[Callable[[Task], bool]]:
    accounts = call.memory.accounts
    ids = {
        "user": {user.name: user.uid for user in accounts.users()},
        "group": {group.name: group.gid for group in accounts.groups()},
    }

    def resolve(kind: str, word: str) -> object:
        if kind in ("name", "tty"):
            return word.removeprefix("/dev/")[:15]
        if re.fullmatch("[0-9]{1,10}", word):
            return int(word)
        if word not in ids.get(kind, ()):
            is_named = kind in ids
            raise Refusal(
                f"{kind} name does not exist" if is_named else "process ID list syntax error"
            )
        return ids[kind][word]

    def test(attribute: str, wanted: set[object]) -> Callable[[Task], bool]:
        return lambda task: getattr(task, attribute) in wanted

    attributes = {"pid": "pid", "ppid": "parent", "sid": "session", "user": "uid", "group": "gid"}
    for kind, attribute in (attributes | {"name": "name", "tty": "terminal"}).items():
        if kind in request.lists:
            yield test(attribute, {resolve(kind, word) for word in request.items(kind)})


def _forest(rows: list[Row], *, drawn: bool) -> Iterator[Row]:
    pids = {row.task.pid for row in rows} - ({1} if drawn else set())
    children: dict[int, list[Row]] = {}
    for row in rows:
        children.setdefault(row.task.parent if row.task.parent in pids else 0, []).append(row)

    def below(parent: int, stem: str) -> Iterator[Row]:
        for row in (siblings := children.get(parent, [])):
            yield row._replace(indent=stem + (" \\_ " if drawn else "  "))
            branch = ("    " if row is siblings[-1] else " |  ") if drawn else "  "
            yield from below(row.task.pid, stem + branch)

    for root in sorted(children.get(0, []), key=lambda row: row.task.pid != 2):
        yield root
        yield from below(root.task.pid, "")

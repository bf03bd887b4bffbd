"""pstree."""

from collections import Counter
from collections.abc import Iterator

from shellgames.kernel.processes import Task, process_table
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.system.procps import let_pipeline_start, visible

_ASCII = str.maketrans("─┬├└│", "-+|`|")


@program(
    "pstree",
    options="p|show-pids A|ascii U|unicode c|compact-not l|long n|numeric-sort T|hide-threads "
    "a|arguments s|show-parents u|uid-changes",
    lacks="g h t V",
    hint="",
)
async def pstree(call: Call) -> int:
    await let_pipeline_start()
    tasks = {str(pid): task for pid, task in process_table(call.process).items()}
    top = tasks.get(call.operands[0] if call.operands else "1")
    if top is None:
        is_pid = call.operands[0].isdecimal()
        call.write_error("" if is_pid else f"No such user name: {call.operands[0]}\n")
        return 1
    children: dict[int, list[Task]] = {}
    for task in tasks.values():
        children.setdefault(task.parent, []).append(task)
    while "s" in call.options and str(top.parent) in tasks:
        children[top.parent] = [top]
        top = tasks[str(top.parent)]
    text = "\n".join(_drawn(call, top, children))
    is_plain = "A" in call.options or not (call.stdout.is_terminal or "U" in call.options)
    await call.print(text.translate(_ASCII) if is_plain else text)
    return 0


def _drawn(
    call: Call, task: Task, children: dict[int, list[Task]], uid: int = 0
) -> tuple[str, ...]:
    options, name = call.options, visible(task.name)
    shows_arguments = "a" in options
    pid_form = (",{}" if shows_arguments else "({})") * ("p" in options)
    notes = [str(task.pid)] * ("p" in options)
    notes += [call.memory.accounts.user_name(task.uid)] * ("u" in options and task.uid != uid)
    label = name + (",{}" if shows_arguments else "({})").format(",".join(notes)) * bool(notes)
    below = children.get(task.pid, [])
    below = below if "n" in options else sorted(below, key=lambda each: each.name)
    branches = [_drawn(call, child, children, task.uid) for child in below]
    for thread in task.thread_ids[1 : 1 if "T" in options else None]:
        branches.append((f"{{{name}}}" + pid_form.format(thread),))
    if "c" not in options:
        branches = [_repeated(lines, count) for lines, count in Counter(branches).items()]
    if shows_arguments:
        arguments = () if task.argv[:1] and task.argv[0].endswith(":") else task.argv[1:]
        return (visible(" ".join([label, *arguments])), *_stacked(branches))
    rows = []
    for index, (first, *rest) in enumerate(branches):
        is_last = index == len(branches) - 1
        joint = (" ├─", " └─")[is_last] if index else ("─┬─", "───")[is_last]
        rows += [joint + first, *((" │ ", "   ")[is_last] + line for line in rest)]
    return (label + "".join(rows[:1]), *(" " * len(label) + row for row in rows[1:]))


def _stacked(branches: list[tuple[str, ...]]) -> Iterator[str]:
    for index, (first, *rest) in enumerate(branches):
        is_last = index == len(branches) - 1
        yield ("  ├─", "  └─")[is_last] + first
        yield from (("  │ ", "    ")[is_last] + line for line in rest)


def _repeated(lines: tuple[str, ...], count: int) -> tuple[str, ...]:
    if count == 1:
        return lines
    opening = f"{count}*["
    *rest, last = (opening + lines[0], *(" " * len(opening) + line for line in lines[1:]))
    return (*rest, f"{last}]")

"""top: in batch mode, or as a screen that redraws itself until `q`."""

import asyncio
import contextlib
import itertools
import math
import time
from collections.abc import Callable

from shellgames.kernel import usage
from shellgames.kernel.processes import Task, process_table
from shellgames.kernel.stopping import until_in_front
from shellgames.kernel.terminal import Terminal
from shellgames.posix.errors import Failure
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.system import procps

_HEADER = "    PID USER      PR  NI    VIRT    RES    SHR S  %CPU  %MEM     TIME+ COMMAND"
_ORDERS: dict[str, Callable[[Task], float]] = {
    "%CPU": lambda task: -_sampled(task),
    "%MEM": lambda task: -task.rss_kb,
    "RES": lambda task: -task.rss_kb,
    "VIRT": lambda task: -task.virtual_kb,
    "TIME+": lambda task: -task.cpu_s,
    "PID": lambda task: -task.pid,
}
_ORDER_KEYS = {"P": "%CPU", "M": "%MEM", "T": "TIME+", "N": "PID"}
_ENTER, _LEAVE = "\x1b[?1h\x1b=\x1b[?25l\x1b[H\x1b[2J", "\x1b[?1l\x1b>\r\n\x1b[?12l\x1b[?25h"
_BATCH_COLUMNS = 512


@program(
    "top",
    options="b|batch-mode c|cmdline-toggle d|delay= n|iterations= p|pid= u|U|filter-any-user= "
    "o|sort-override= w|width=? H i S s 1",
    lacks="E= e= O h V",
    hint="",
    short_name=True,
)
async def top(call: Call) -> int:
    delay, count = call.options.get("d", "3"), call.options.get("n")
    pause_s = max(procps.number(delay, f"bad delay interval '{delay}'"), procps.SHORTEST_PAUSE_S)
    rounds = procps.number(count, f"bad iterations argument '{count}'") if count else math.inf
    await procps.let_pipeline_start()
    view, terminal = _View(call), call.process.terminal
    if "b" in call.options:
        width = terminal.columns if terminal and call.stdout.is_terminal else _BATCH_COLUMNS
        for done in itertools.count(1):
            await call.print(*(line[:width] for line in view.lines()))
            if done >= rounds:
                return 0
            await asyncio.sleep(pause_s)
            await call.print("")
    if "TERM" not in call.environ:
        call.write_error("TERM environment variable not set.\n")
        return 1
    if not (terminal and call.stdin.is_terminal):
        raise Failure("failed tty get")
    await until_in_front(terminal)
    with terminal.raw():
        await call.write(_ENTER)
        try:
            await _interact(call, terminal, view, pause_s, rounds)
        finally:
            with contextlib.suppress(OSError):
                terminal.write_now(_LEAVE.encode())
    return 0


async def _interact(
    call: Call, terminal: Terminal, view: "_View", pause_s: float, rounds: float
) -> None:
    for done in itertools.count(1):
        lines = [line[: terminal.columns] for line in view.lines()]
        at = lines.index("") + 1
        lines[at] = f"\x1b[7m{lines[at].ljust(min(terminal.columns, _BATCH_COLUMNS))}\x1b[m"
        await call.write("\x1b[H" + "\x1b[K\r\n".join(lines[: terminal.rows]) + "\x1b[K\x1b[J")
        if done >= rounds:
            return
        try:
            async with asyncio.timeout(pause_s):
                keys = (await terminal.read()).decode("latin-1")
        except TimeoutError:
            continue
        if not keys or "q" in keys or "\x03" in keys:
            return
        view.order = _ORDER_KEYS.get(keys[-1], view.order)
        view.shows_arguments ^= keys[-1] == "c"
        view.shows_each_cpu ^= keys[-1] == "1"


class _View:
    def __init__(self, call: Call) -> None:
        self.call = call
        self.order = call.options.get("o", "%CPU").lstrip("+-")
        self.shows_arguments = "c" in call.options
        self.shows_each_cpu = "1" in call.options
        self._pids = {pid for each in call.options.all("p") for pid in each.split(",")}
        self._user = call.options.get("u")
        if self.order not in _ORDERS:
            raise Failure(f"unrecognized field name '{self.order}'")
        if self._user is not None and not call.memory.accounts.user(self._user):
            raise Failure("Invalid user")

    def lines(self) -> list[str]:
        tasks = [
            task
            for task in process_table(self.call.process).values()
            if not self._pids or str(task.pid) in self._pids
        ]
        if "H" in self.call.options:
            tasks = [
                task._replace(pid=each, cpu_percent=task.cpu_percent / task.threads)
                for task in tasks
                for each in task.thread_ids
            ]
        ram, owners = usage.ram(self.call.memory.machine), procps.owner_names(self.call, tasks)
        rows = (
            self._row(task, procps.fitted(owners[task.uid], 8), ram.total)
            for task in sorted(tasks, key=_ORDERS[self.order])
            if self._user in (None, owners[task.uid])
        )
        return [*self._summary(tasks, ram), "", _HEADER, *rows]

    def _summary(self, tasks: list[Task], ram: usage.Ram) -> list[str]:
        running = sum(task.state[0] == "R" for task in tasks)
        cpus = self.call.memory.machine.persona.hardware.cpus
        busy = min(sum(map(_sampled, tasks)) / cpus, 100)
        shares = {"us": busy * 0.8, "sy": busy * 0.2, "ni": 0, "id": 100 - busy}
        shares |= dict.fromkeys(("wa", "hi", "si", "st"), 0)

        labels = [f"%Cpu{n:<3}:" for n in range(cpus)] if self.shows_each_cpu else ["%Cpu(s):"]

        def sizes(*pairs: tuple[int, str]) -> str:
            return " ".join(f"{kb / 1024:8.1f} {label}" for kb, label in pairs)

        memory = (ram.total, "total,"), (ram.free, "free,"), (ram.used, "used,")
        swap = (ram.swap_total, "total,"), (ram.swap_free, "free,"), (ram.swap_used, "used.")
        return [
            f"top -{procps.summary(self.call)}",
            f"{'Threads' if 'H' in self.call.options else 'Tasks'}: {len(tasks):3} total, "
            f"{running:3} running, {len(tasks) - running:3} sleeping,   0 stopped,   0 zombie",
            *(
                label + ",".join(f"{n:5.1f} {k}" for k, n in shares.items()) + " "
                for label in labels
            ),
            f"MiB Mem : {sizes(*memory, (ram.buffers + ram.cache, 'buff/cache'))}     ",
            f"MiB Swap: {sizes(*swap, (ram.available, 'avail Mem'))} ",
        ]

    def _row(self, task: Task, user: str, ram_kb: int) -> str:
        sizes = f"{_size(task.virtual_kb, 7)} {_size(task.rss_kb, 6)} {_size(task.shared_kb, 6)}"
        shares = f"{_sampled(task):5.1f} {task.rss_kb / ram_kb * 100:5.1f}"
        minutes, seconds = divmod(task.cpu_s, 60)
        spent = (
            f"{minutes:.0f}:{seconds:05.2f}"
            if minutes < 1000
            else f"{minutes:.0f}:{int(seconds):02}"
        )
        name = procps.visible(task.command if self.shows_arguments else task.name)
        priority = f"{20 + task.nice:3} {task.nice:3}"
        return (
            f"{task.pid:7} {user:<8} {priority} {sizes} {task.state[0]} {shares} {spent:>9} {name}"
        )


def _sampled(task: Task) -> float:
    """Return the share of this moment: whole ticks, which on average make the lasting one."""
    luck = hash((task.pid, int(time.time()) * 7919)) % 1009 / 1009
    return int(task.cpu_percent * 3 * (0.97 + luck * 0.06) + luck) / 3


def _size(size_kb: int, width: int) -> str:
    return f"{size_kb:{width}}" if size_kb < 10**width else f"{size_kb / 2**20:{width - 1}.1f}g"

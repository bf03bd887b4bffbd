"""What the programs of procps have in common."""

import asyncio
import math
import time
from collections.abc import Iterable

from shellgames.kernel.processes import Task, terminal_leaders
from shellgames.kernel.usage import load_averages
from shellgames.posix.errors import Failure
from shellgames.programs.call import Call

SHORTEST_PAUSE_S = 0.1  # of a program that repeats, so that it cannot spin
_START_TURNS = 3  # of the event loop


def number(text: str, complaint: str) -> float:
    """Read a count or a number of seconds."""
    try:
        value = float(text)
    except ValueError:
        value = -1
    if value < 0 or not math.isfinite(value):
        raise Failure(complaint)
    return value


def clock(form: str, moment: float) -> str:
    return time.strftime(form, time.gmtime(moment))


def summary(call: Call) -> str:
    """Return the line with which `uptime`, `w` and `top` begin."""
    machine = call.memory.machine
    days, minutes = divmod(int(machine.uptime_s) // 60, 24 * 60)
    up = f"{days} day{'s' * (days > 1)}, " * bool(days)
    up += f"{minutes // 60:2}:{minutes % 60:02}" if minutes >= 60 else f"{minutes} min"
    users = len(terminal_leaders(call.process))
    loads = ", ".join(f"{load:.2f}" for load in load_averages(machine))
    now = clock("%H:%M:%S", time.time())
    return f" {now} up {up}, {users:2} user{'s' * (users > 1)},  load average: {loads}"


async def let_pipeline_start() -> None:
    """Give later stages their turn, so that `ps | grep` finds the grep, as it really does."""
    for _ in range(_START_TURNS):
        await asyncio.sleep(0)


def owner_names(call: Call, tasks: Iterable[Task]) -> dict[int, str]:
    """Return the name, or else the number, of each process's owner, by uid."""
    names = {user.uid: user.name for user in reversed(call.memory.accounts.users())}
    return {task.uid: names.get(task.uid, str(task.uid)) for task in tasks}


def visible(text: str) -> str:
    """Hide what would move the cursor, as a process can call itself anything."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else "?" for each in text.replace("\n", " "))


def fitted(name: str, width: int) -> str:
    return name if len(name) <= width else f"{name[: width - 1]}+"

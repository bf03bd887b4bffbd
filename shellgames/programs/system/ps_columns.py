"""The columns that ps can show, and how it lines them up."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from shellgames.kernel.processes import Task
from shellgames.memory.accounts import Accounts
from shellgames.memory.decoy import DAY_S
from shellgames.programs.system.procps import clock, fitted, visible


class Row(NamedTuple):
    """A process, with what is needed to describe it."""

    task: Task
    accounts: Accounts
    ram_kb: int
    foreground: int = -1  # the process group that has its terminal
    indent: str = ""  # its place in a tree
    thread: int = 0

    @property
    def age_s(self) -> int:
        return int(time.time() - self.task.started)


class Column(NamedTuple):
    header: str
    width: int
    side: str  # "<" or ">"
    value: Callable[[Row], Any]  # what it is sorted by
    show: Callable[[Any], str] = str
    overflow: str = ""  # too long a cell is "cut" or "marked", or else pushes the rest along


def _cpu_time(seconds: float) -> str:
    days = int(seconds // DAY_S)
    return f"{days}-" * bool(days) + clock("%H:%M:%S", seconds)


def _elapsed(seconds: int) -> str:
    return _cpu_time(seconds).removeprefix("00:")


def _minutes(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(int(seconds), 60))


def _start_day(started: float) -> str:
    now, then = time.gmtime(), time.gmtime(started)
    return clock("%H:%M" if now[:3] == then[:3] else "%b%d" if now[0] == then[0] else "%Y", started)


def _start(started: float) -> str:
    return clock("%H:%M:%S" if time.time() - started < DAY_S else "%b %d", started)


def _tenths(percent: float) -> str:
    return str(int(percent)) if percent >= 100 else f"{int(percent * 10) / 10}"


def _waiting_in(row: Row) -> str:
    if row.task.state[0] == "R":
        return "-"
    return "do_wai" if row.task.name == "bash" else "do_sys" if row.task.argv else "kthrea"


def _number(header: str, width: int, value: Callable[[Task], object]) -> Column:
    return Column(header, width, ">", lambda row: value(row.task))


def _user(header: str) -> Column:
    return Column(header, 8, "<", lambda row: row.accounts.user_name(row.task.uid), str, "marked")


def _command(header: str) -> Column:
    return Column(header, 27, "<", lambda row: row.indent + row.task.command, visible, "cut")


def _name(header: str) -> Column:
    return Column(header, 15, "<", lambda row: row.indent + row.task.name, visible, "cut")


_NAMED = {
    "pid tgid": _number("PID", 7, lambda task: task.pid),
    **{
        key: Column(key.upper(), 7, ">", lambda row: row.thread or row.task.pid)
        for key in ("lwp", "tid", "spid")
    },
    "cgroup": Column("CGROUP", 27, "<", lambda row: f"0::/{row.task.control_group}", str, "cut"),
    "unit": Column("UNIT", 31, "<", lambda row: row.task.unit or "-", str, "cut"),
    "slice": Column("SLICE", 31, "<", lambda row: row.task.control_group.partition("/")[0] or "-"),
    "supgrp": Column("SUPGRP", 20, "<", lambda row: row.accounts.group_name(row.task.gid)),
    "luid": _number("LUID", 5, lambda task: task.uid if task.unit[:8] == "session-" else "-"),
    "lsession": _number("SESSION", 7, lambda task: task.unit.partition("session-")[2][:-6] or "-"),
    **{
        names: _number(names.split()[0].upper(), 16, lambda _: "0" * 16)
        for names in ("pending sig", "blocked sigmask", "ignored sigignore", "caught sigcatch")
    },
    "label context": Column("LABEL", 31, "<", lambda _: "unconfined"),
    "cls class policy": _number("CLS", 3, lambda _: "TS"),
    "rtprio": _number("RTPRIO", 6, lambda _: "-"),
    "oom": _number("OOM", 4, lambda task: 666 * bool(task.argv)),
    "oomadj": _number("OOMADJ", 6, lambda _: 0),
    "maj_flt majflt": _number("MAJFL", 6, lambda _: 0),
    "min_flt minflt": _number("MINFL", 6, lambda task: task.rss_kb // 9),
    "uss": _number("USS", 5, lambda task: task.rss_kb - task.shared_kb),
    "pss": _number("PSS", 5, lambda task: task.rss_kb - task.shared_kb + task.shared_kb // 6),
    "drs": _number("DRS", 5, lambda task: task.virtual_kb),
    "cp": _number("CP", 3, lambda task: int(task.cpu_percent * 10)),
    "ppid": _number("PPID", 7, lambda task: task.parent),
    "pgid": _number("PGID", 7, lambda task: task.group),
    "pgrp": _number("PGRP", 7, lambda task: task.group),
    "sid": _number("SID", 7, lambda task: task.session),
    "sess session": _number("SESS", 7, lambda task: task.session),
    "tpgid": Column("TPGID", 7, ">", lambda row: row.foreground),
    **{key: _number(key.upper(), 5, lambda task: task.uid) for key in ("uid", "euid", "ruid")},
    **{key: _number(key.upper(), 5, lambda task: task.gid) for key in ("gid", "egid", "rgid")},
    **{key: _user(key.upper()) for key in ("user", "euser", "ruser", "suser")},
    "uname": _user("USER"),
    "uid_hack": _user("UID"),
    "group egroup rgroup": Column(
        "GROUP", 8, "<", lambda row: row.accounts.group_name(row.task.gid), str, "marked"
    ),
    "%cpu pcpu": Column("%CPU", 4, ">", lambda row: row.task.cpu_percent, _tenths),
    "%mem pmem": Column("%MEM", 4, ">", lambda row: row.task.rss_kb / row.ram_kb * 100, _tenths),
    "c": _number("C", 2, lambda task: min(99, int(task.cpu_percent))),
    "vsz vsize": _number("VSZ", 6, lambda task: task.virtual_kb),
    "rss rssize rsz": _number("RSS", 5, lambda task: task.rss_kb),
    "sz": _number("SZ", 5, lambda task: task.virtual_kb // 4),
    "size": _number("SIZE", 5, lambda task: task.rss_kb - task.shared_kb),
    "nlwp thcount": _number("NLWP", 4, lambda task: task.threads),
    "ni nice": _number("NI", 3, lambda task: task.nice),
    "pri": _number("PRI", 3, lambda task: 19 - task.nice),
    "opri": _number("PRI", 3, lambda task: 80 + task.nice),
    "priority": _number("PRI", 3, lambda task: 20 + task.nice),
    "psr": _number("PSR", 3, lambda _: 0),
    "f flags flag": _number("F", 1, lambda task: 4 if task.argv else 1),
    "addr": _number("ADDR", 1, lambda _: "-"),
    "wchan": Column("WCHAN", 6, "<", _waiting_in),
    "tty tt": Column("TT", 8, "<", lambda row: row.task.terminal),
    "tname": Column("TTY", 8, "<", lambda row: row.task.terminal),
    "stat": Column("STAT", 4, "<", lambda row: row.task.state),
    "s state": Column("S", 1, "<", lambda row: row.task.state[0]),
    "time cputime": Column("TIME", 8, ">", lambda row: row.task.cpu_s, _cpu_time),
    "times cputimes": _number("TIME", 8, lambda task: int(task.cpu_s)),
    "bsdtime": Column("TIME", 6, ">", lambda row: row.task.cpu_s, _minutes),
    "etime": Column("ELAPSED", 11, ">", lambda row: row.age_s, _elapsed),
    "etimes": Column("ELAPSED", 7, ">", lambda row: row.age_s),
    "stime": Column("STIME", 5, "<", lambda row: row.task.started, _start_day),
    "start_time bsdstart": Column("START", 5, "<", lambda row: row.task.started, _start_day),
    "start": Column("STARTED", 8, ">", lambda row: row.task.started, _start),
    "lstart": Column("STARTED", 24, ">", lambda row: time.gmtime(row.task.started), time.asctime),
    "args command": _command("COMMAND"),
    "cmd": _command("CMD"),
    "comm ucomm fname": _name("COMMAND"),
    "ucmd": _name("CMD"),
    "exe": Column("EXE", 27, "<", lambda row: row.task.executable or "-", visible, "cut"),
}
COLUMNS = {name: column for names, column in _NAMED.items() for name in names.split()}


def header_line(columns: Sequence[Column]) -> str:
    return _line(columns, (column.header for column in columns))


def row_line(columns: Sequence[Column], row: Row) -> str:
    cells = [column.show(column.value(row)) for column in columns]
    for index, column in enumerate(columns[:-1]):
        if column.overflow:
            cell = cells[index]
            cells[index] = (
                cell[: column.width] if column.overflow == "cut" else fitted(cell, column.width)
            )
    return _line(columns, cells)


def _line(columns: Sequence[Column], cells: Iterable[str]) -> str:
    """A cell that overflows pushes the next along, and later ones catch up where they can."""
    line, start = "", 0
    for column, cell in zip(columns, cells, strict=True):
        padding = max(0, column.width - len(cell)) if column.side == ">" else 0
        line += " " * max(start + padding - len(line), bool(start)) + cell
        start += column.width + 1
    return line

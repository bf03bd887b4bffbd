"""dmesg and logger."""

import asyncio
import time
from collections.abc import Sequence

from shellgames.events import MachineChanged
from shellgames.kernel.sysctls import sysctl_value
from shellgames.memory.logbook import FACILITIES, PRIORITIES, Entry
from shellgames.memory.machine import Machine
from shellgames.posix.errors import Failure
from shellgames.posix.text import decode
from shellgames.programs.accounts.asking import own_name
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.timeline.timeline import Timeline

FOLLOW_INTERVAL_S = 0.25
MESSAGE_CHARACTERS = 1024
_CLEARED = "dmesg.cleared"
_LEVELS = tuple(name.replace("warning", "warn") for name in PRIORITIES)
_OLD_LEVELS = {"warn": "warning", "error": "err", "panic": "emerg"}


def _cleared_until(machine: Machine) -> float:
    cleared = float(machine.settings.get(_CLEARED, 0))
    return cleared and max(cleared, machine.boot_time + 60)  # stored views may hold just a 1


def _chosen(call: Call, option: str, known: Sequence[str], noun: str) -> list[str]:
    words = ",".join(call.options.all(option)).split(",") if option in call.options else known
    if unknown := next((word for word in words if word not in known), None):
        raise Failure(f"unknown {noun} '{unknown}'")
    return [*words]


@program(
    "dmesg",
    options="T|ctime t|notime C|clear c|read-clear H|human e|reltime k|kernel u|userspace r|raw "
    "w|follow W|follow-new x|decode d|show-delta P|nopager L|color=? l|level= f|facility= "
    "n|console-level= D|console-off E|console-on S|syslog s|buffer-size= time-format=",
    lacks="h V J F=",
    short_name=True,
)
async def dmesg(call: Call) -> int:
    machine, options = call.memory.machine, call.options
    levels = _chosen(call, "l", _LEVELS, "level")
    facilities = _chosen(call, "f", [*FACILITIES], "facility")
    changes = options.last_of("C", "c", "n", "D", "E")
    if call.files.credentials.uid and (
        changes or sysctl_value(machine, "kernel.dmesg_restrict") != "0"
    ):
        raise Failure("read kernel buffer failed: Operation not permitted")
    after = time.time() if changes not in (None, "c") or "W" in options else _cleared_until(machine)
    while True:
        entries = Timeline.of(call.memory).kernel_buffer(after)
        after, previous = entries[-1].time if entries else after, None
        for entry in entries:
            sources = {"k": entry.facility == "kern", "u": entry.facility != "kern", None: True}
            is_wanted = sources[options.last_of("k", "u")] and entry.facility in facilities
            if is_wanted and _LEVELS[entry.priority] in levels:
                await call.print(_line(call, entry, previous))
                previous = entry
        if not options.last_of("w", "W"):
            break
        await call.write(b"")
        await asyncio.sleep(FOLLOW_INTERVAL_S)
    if changes in ("C", "c"):
        machine.change_setting(_CLEARED, str(time.time()))
        call.process.emit(MachineChanged("journal", "dmesg", "cleared"))
    return 0


def _line(call: Call, entry: Entry, previous: Entry | None) -> str:
    options, clock = call.options, time.gmtime(entry.time)
    uptime_s, gap_s = (
        entry.time - call.memory.machine.boot_time,
        entry.time - (previous or entry).time,
    )
    is_same_minute = previous is not None and previous.time // 60 == entry.time // 60
    stamps = {
        "notime": "",
        "ctime": f"[{time.asctime(clock)}] ",
        "iso": time.strftime(f"%Y-%m-%dT%H:%M:%S,{int(entry.time % 1 * 1e6):06}+00:00 ", clock),
        "reltime": f"[{gap_s:+11.6f}] "
        if is_same_minute
        else time.strftime("[%b%e %H:%M] ", clock),
        "delta": f"[{uptime_s:12.6f} <{gap_s:12.6f}>] ",
    }
    forms = {"t": "notime", "T": "ctime", "H": "reltime", "e": "reltime", "d": "delta"}
    form = options.get("time-format") or forms.get(options.last_of(*forms) or "", "")
    label = f"{entry.facility:6}:{_LEVELS[entry.priority]:6}: " * ("x" in options)
    label = f"<{FACILITIES[entry.facility] * 8 + entry.priority}>" if "r" in options else label
    sender = "" if entry.facility == "kern" else f"{entry.tag}[{entry.pid}]: "
    return f"{label}{stamps.get(form, f'[{uptime_s:12.6f}] ')}{sender}{entry.message}"


@program(
    "logger",
    options="t|tag= p|priority= s|stderr i id=? f|file= e|skip-empty no-act",
    lacks="h V n= P= d T u=",
    short_name=True,
)
async def logger(call: Call) -> int:
    options, process = call.options, call.process
    facility, _, level = options.get("p", "notice").lower().rpartition(".")
    facility, level = facility.replace("kern", "") or "user", _OLD_LEVELS.get(level, level)
    if facility not in FACILITIES:
        raise Failure(f"unknown facility name: {facility}")
    if level not in PRIORITIES:
        raise Failure(f"unknown priority name: {level}")
    entry = Entry(0, options.get("t", own_name(call)), "", process.pid, facility)._replace(
        priority=PRIORITIES.index(level),
        unit=process.unit,
        uid=call.files.credentials.uid,
        shows_pid=options.last_of("i", "id") is not None,
    )

    def send(message: str) -> None:
        if "s" in options:
            code, stamp = (
                FACILITIES[facility] * 8 + entry.priority,
                time.asctime(time.gmtime())[4:19],
            )
            pid = f"[{entry.pid}]" * entry.shows_pid
            call.write_error(f"<{code}>{stamp} {entry.tag}{pid}: {message}\n")
        if message and "no-act" not in options:
            call.memory.machine.log_all([entry._replace(message=message)])

    if call.operands:
        send(" ".join(call.operands)[:MESSAGE_CHARACTERS])
        return 0
    async with call.reading(options.get("f", "-")) as stream:
        async for lines in call.line_batches(stream):
            for line in lines:
                send(decode(line[:MESSAGE_CHARACTERS]).rstrip("\n"))
                await call.checkpoint()
    return 0

"""Who is and was logged in: uptime, w, who, users and lastlog."""

import time

from shellgames.kernel.processes import process_table, terminal_leaders
from shellgames.memory.decoy import DAY_S
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.quoting import curly
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.system import procps
from shellgames.programs.system.procps import clock
from shellgames.timeline.timeline import Timeline

_PERIODS = {"year": 365 * DAY_S, "week": 7 * DAY_S, "day": DAY_S, "hour": 3600, "minute": 60}


@program("uptime", options="p|pretty s|since", lacks="h V")
async def uptime(call: Call) -> int:
    machine = call.memory.machine
    if call.operands:
        raise UsageError("")
    if "s" in call.options:
        await call.print(clock("%Y-%m-%d %H:%M:%S", machine.boot_time))
    elif "p" in call.options:
        left, parts = int(machine.uptime_s), []
        for name, length_s in _PERIODS.items():
            count, left = divmod(left, length_s)
            parts += [f"{count} {name}{'s' * (count > 1)}"] * bool(count)
        await call.print(f"up {', '.join(parts)}")
    else:
        await call.print(procps.summary(call))
    return 0


@program(
    "w",
    options="h|no-header s|short f|from i|ip-addr u|no-current o|old-style",
    lacks="V",
)
async def w(call: Call) -> int:
    def row(user: str, terminal: str, source: str, since: str, idle: str, rest: str) -> str:
        source = "" if "f" in call.options else f"{source[:16]:<16}"
        times = f"{idle} " if "s" in call.options else f"{since:<8}{idle}{rest} "
        return f"{user[:8]:<9}{terminal:<9}{source} {times}"

    if "h" not in call.options:
        header = row("USER", "TTY", "FROM", "LOGIN@", " IDLE", "   JCPU   PCPU")
        header = header.replace("TTY", "TTY ") if "f" in call.options else header
        await call.print(procps.summary(call), f"{header}WHAT")
    tasks = process_table(call.process).values()
    for terminal, leader in sorted(terminal_leaders(call.process).items()):
        login = leader.login
        if call.operands[:1] in ([], [login.user]):
            own = [task for task in tasks if task.terminal == terminal]
            busy = max(own, key=lambda task: ("+" in task.state, task.pid))
            idle = _idle(time.time() - busy.started)
            cells = login.user, terminal, login.source, clock("%H:%M", login.time), idle
            await call.print(row(*cells, "  0.02s  0.00s") + procps.visible(busy.command))
    return 0


def _idle(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes:2}:{rest:02} " if minutes else f"{rest:2}.00s"


@program(
    "who",
    options="a|all b|boot H|heading l|login m q|count r|runlevel s|short u|users T|w|mesg",
    lacks="d p t",
)
async def who(call: Call) -> int:
    if len(call.operands) > 2:
        raise UsageError(f"extra operand {curly(call.operands[2])}")
    options, booted = call.options, call.memory.machine.boot_time
    leaders = sorted(terminal_leaders(call.process).items())
    if "q" in options:
        names = [leader.login.user for _, leader in leaders]
        await call.print(" ".join(names), f"# users={len(names)}")
        return 0

    def has(*keys: str) -> bool:
        return options.last_of("a", *keys) is not None

    def row(name: str, mark: str, line: str, when: str, idle: str, pid: str, note: str) -> str:
        details = f" {idle:<6} {pid:>10}" * has("u", "l")
        return f"{name:<8}{f' {mark}' * has('T')} {line:<12} {when:<16}{details} {note}".rstrip()

    last_headers = "COMMENT  EXIT" if "a" in options else "COMMENT"
    rows = [row("NAME", " ", "LINE", "TIME", "IDLE", "PID", last_headers)] * ("H" in options)
    for key, line in (("b", "system boot"), ("r", "run-level 5")):
        rows += [row("", " ", line, clock("%Y-%m-%d %H:%M", booted), "", "", "")] * has(key)
    console = call.memory.machine.services.get("getty@tty1")
    if has("l") and console and console.running:
        since = clock("%Y-%m-%d %H:%M", console.started)
        rows.append(row("LOGIN", " ", "tty1", since, "", str(console.pid), "id=tty1"))
    only_mine = "m" in options or len(call.operands) == 2
    for terminal, leader in leaders if has("u") or not has("b", "r", "l") else ():
        login = leader.login
        if not only_mine or login is call.process.login:
            when, pid = clock("%Y-%m-%d %H:%M", login.time), str(leader.parent_pid)
            rows.append(row(login.user, "+", terminal, when, "  .", pid, f"({login.source})"))
    await call.print(*rows)
    return 0


@program("users", options="")
async def users(call: Call) -> int:
    if names := sorted(each.login.user for each in terminal_leaders(call.process).values()):
        await call.print(" ".join(names))
    return 0


@program("lastlog", options="u|user=", lacks="b= t= C S R= h", hint="", short_name=True)
async def lastlog(call: Call) -> int:
    name = call.options.get("u")
    names = [user.name for user in call.memory.accounts.users() if name in (None, user.name)]
    if not names:
        raise Failure(f"Unknown user or range: {name}")
    latest = {login.user: login for login in Timeline.of(call.memory).logins()}
    if not ((log := call.files.probe("/var/log/lastlog")) and log.size):
        latest = {}
    await call.print(f"Username         Port     From{'Latest':>45}")
    for name in names:
        login = latest.get(name)
        when = (
            clock("%a %b %e %H:%M:%S +0000 %Y", login.started) if login else "**Never logged in**"
        )
        terminal, source = (login.terminal, login.source) if login else ("", "")
        await call.print(f"{name:<16} {terminal:<8} {source:<42}{when}")
    return 0

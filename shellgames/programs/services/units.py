"""systemctl and service, from the machine's services and the unit files that visitors write."""

import contextlib
import re
import shlex
import time
from collections.abc import Awaitable, Callable

from shellgames.events import MachineChanged
from shellgames.kernel.processes import daemons
from shellgames.memory.machine import ServiceState
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.launchers.launch import become
from shellgames.programs.registry import program
from shellgames.programs.services.journalctl import recent_lines

INACTIVE, NO_SUCH_UNIT, NOT_INSTALLED = 3, 4, 5
UNITS_PER_RUN = 64
UNIT_FILE_BYTES = 1 << 14
_ALIASES = {"sshd": "ssh", "mysql": "mariadb", "mysqld": "mariadb", "redis": "redis-server"}
_FIXED_ANSWERS = {"get-default": "graphical.target", "is-system-running": "running"}
_WANTS = "/etc/systemd/system/multi-user.target.wants"
_STARTS = ("start", "restart", "reload", "force-reload", "try-restart", "reload-or-restart")


def unit_name(word: str) -> str:
    name = word.removesuffix(".service")
    return _ALIASES.get(name, name)


def _unit_path(call: Call, name: str) -> str | None:
    """Find a unit's file: None if the machine has no such service."""
    own, packaged = f"/etc/systemd/system/{name}.service", f"/lib/systemd/system/{name}.service"
    if call.files.probe(own):
        return own
    return packaged if name in call.memory.machine.services or call.files.probe(packaged) else None


def _setting(call: Call, path: str, key: str) -> str:
    inode = call.files.probe(path)
    text = decode(call.memory.tree.read(inode, 0, UNIT_FILE_BYTES)) if inode else ""
    match = re.search(rf"^{key}=(.*)", text, re.MULTILINE)
    return match[1].strip() if match else ""


def _state(call: Call, name: str) -> ServiceState:
    machine = call.memory.machine
    return machine.services.get(name) or ServiceState(False, False, 0, machine.boot_time)


def _complain(call: Call, message: str, status: int) -> int:
    call.write_error(f"{message}\n")
    return status


@program(
    "systemctl",
    options="a|all l|full q|quiet f|force now no-pager no-legend no-block plain user system failed "
    "value t|type= state= n|lines= p|property= o|output=",
    hint="",
    fallback=True,
)
async def systemctl(call: Call) -> int:
    verb, *words = call.operands or ["list-units"]
    if verb in ("list-units", "list-unit-files"):
        return await _list(call, verb)
    if verb in ("reboot", "poweroff", "halt"):
        return await become(call, [f"/usr/sbin/{verb}"], verb)
    if verb in ("daemon-reload", "daemon-reexec", "reset-failed"):
        denied = call.files.credentials.uid
        return _complain(call, "Failed to reload daemon: Access denied", 1) if denied else 0
    if verb in _FIXED_ANSWERS:
        await call.print(_FIXED_ANSWERS[verb])
        return 0
    if verb not in _VERBS:
        return _complain(call, f"Unknown command verb {verb}.", 1)
    if not words:
        return (
            await _list(call, verb)
            if verb == "status"
            else _complain(call, "Too few arguments.", 1)
        )
    return max([await _VERBS[verb](call, verb, unit_name(w)) for w in words[:UNITS_PER_RUN]])


async def _switch(call: Call, verb: str, name: str) -> int:
    machine, failed = call.memory.machine, f"Failed to {verb} {name}.service:"
    if call.files.credentials.uid:
        return _complain(call, f"{failed} Access denied", NO_SUCH_UNIT)
    if (path := _unit_path(call, name)) is None:
        problem = "not loaded" if verb == "stop" else "not found"
        return _complain(call, f"{failed} Unit {name}.service {problem}.", NOT_INSTALLED)
    if verb == "stop":
        machine.stop_service(name)
    else:
        is_visitors = name not in machine.persona.services and not _state(call, name).running
        machine.start_service(name, again="restart" in verb)
        if is_visitors and (argv := _setting(call, path, "ExecStart").split()):
            machine.detach(argv, 0, argv[0])
    call.process.emit(MachineChanged("service", name, "stopped" if verb == "stop" else "started"))
    return 0


async def _enable(call: Call, verb: str, name: str) -> int:
    if call.files.credentials.uid:
        return _complain(call, f"Failed to {verb} unit: Access denied", 1)
    if (path := _unit_path(call, name)) is None:
        problem = f"Unit file {name}.service does not exist."
        return _complain(call, f"Failed to {verb} unit: {problem}", 1)
    enabled, link = verb in ("enable", "unmask"), f"{_WANTS}/{name}.service"
    if enabled != _state(call, name).enabled:
        news = f"Created symlink {link} → {path}." if enabled else f'Removed "{link}".'
        call.write_error("" if "q" in call.options else f"{news}\n")
        with contextlib.suppress(OSError):
            call.files.symlink(path, link) if enabled else call.files.unlink(link)
    call.memory.machine.enable_service(name, enabled)
    call.process.emit(MachineChanged("service", name, "enabled" if enabled else "disabled"))
    return await _switch(call, "start" if enabled else "stop", name) if "now" in call.options else 0


async def _ask(call: Call, verb: str, name: str) -> int:
    state = _state(call, name)
    if verb == "is-enabled" and _unit_path(call, name) is None:
        problem = f"Failed to get unit file state for {name}.service: No such file or directory"
        return _complain(call, problem, 1)
    if verb == "is-enabled":
        answer, status = ("enabled", 0) if state.enabled else ("disabled", 1)
    else:
        answer, status = ("active", 0) if state.running else ("inactive", INACTIVE)
    if "q" not in call.options:
        await call.print(answer)
    return 1 if verb == "is-failed" else status


async def _cat(call: Call, verb: str, name: str) -> int:
    if (path := _unit_path(call, name)) is None or not call.files.probe(path):
        return _complain(call, f"No files found for {name}.service.", 1)
    await call.print(f"# {path}")
    await call.write(await call.read_file(path))
    return 0


async def _show(call: Call, verb: str, name: str) -> int:
    machine, state, path = call.memory.machine, _state(call, name), _unit_path(call, name)
    pids = [task.pid for task in daemons(machine) if task.service == name]
    properties = {
        "MainPID": pids[0] if pids else 0,
        "Id": f"{name}.service",
        "Description": machine.service_definition(name).description or f"{name}.service",
        "LoadState": "loaded" if path else "not-found",
        "ActiveState": "active" if state.running else "inactive",
        "SubState": "running" if pids else "exited" if state.running else "dead",
        "FragmentPath": path or "",
        "UnitFileState": ("enabled" if state.enabled else "disabled") if path else "",
    }
    wanted = {key for each in call.options.all("p") for key in each.split(",")}
    for key, value in properties.items():
        if key in wanted or not wanted:
            await call.print(str(value) if "value" in call.options else f"{key}={value}")
    return 0


async def _status(call: Call, verb: str, name: str) -> int:
    if (path := _unit_path(call, name)) is None:
        return _complain(call, f"Unit {name}.service could not be found.", NO_SUCH_UNIT)
    machine, state = call.memory.machine, _state(call, name)
    title = machine.service_definition(name).description or _setting(call, path, "Description")
    tasks = [task for task in daemons(machine) if task.service == name]
    is_oneshot = name in machine.persona.services and not tasks
    activity = (
        f"active ({'exited' if is_oneshot else 'running'})" if state.running else "inactive (dead)"
    )
    enablement = "enabled" if state.enabled else "disabled"
    since = time.strftime("%a %Y-%m-%d %H:%M:%S UTC", time.gmtime(state.started))
    await call.print(
        f"{'●' if state.running else '○'} {name}.service{' - ' * bool(title)}{title}",
        f"     Loaded: loaded ({path}; {enablement}; preset: enabled)",
        f"     Active: {activity} since {since}; {age(time.time() - state.started)} ago",
    )
    if tasks:
        branches = ["├─"] * (len(tasks) - 1) + ["└─"]
        await call.print(
            f"   Main PID: {tasks[0].pid} ({tasks[0].name})",
            f"      Tasks: {sum(task.threads for task in tasks)} "
            f"(limit: {machine.persona.hardware.memory_mb * 8 // 7})",
            f"     Memory: {sum(task.rss_kb for task in tasks) / 1536:.1f}M",
            f"        CPU: {age(sum(task.cpu_s for task in tasks))}",
            f"     CGroup: /system.slice/{name}.service",
            *(
                f"{'':13}{b}{t.pid} {shlex.join(t.argv)}"
                for b, t in zip(branches, tasks, strict=True)
            ),
        )
    if not call.files.credentials.uid and (
        lines := await recent_lines(call, f"{name}.service", 10)
    ):
        await call.print("", *lines)
    return 0 if state.running else INACTIVE


def age(seconds: float) -> str:
    """Word a span of time as systemd does."""
    days, hours, minutes = int(seconds // 86400), int(seconds // 3600 % 24), int(seconds // 60 % 60)
    for size, unit in ((30, "month"), (7, "week")):
        if days >= size:
            return f"{days // size} {unit}{'s' * (days >= 2 * size)} {days % size} days"
    if days:
        return f"{days} days" if days > 1 else f"1 day {hours}h"
    if hours or minutes:
        return f"{hours}h {minutes}min" if hours else f"{minutes}min {int(seconds % 60)}s"
    return f"{int(seconds)}s" if seconds >= 1 else f"{int(seconds * 1000)}ms"


async def _list(call: Call, verb: str) -> int:
    machine = call.memory.machine
    units = {f"{name}.service": state for name, state in sorted(machine.services.items())}
    width = max(map(len, units), default=0)
    if verb == "list-unit-files":
        heading, footer = f"{'UNIT FILE':{width}} STATE    PRESET", "unit files"
        rows = [
            f"{n:{width}} {'enabled' if s.enabled else 'disabled':8} enabled"
            for n, s in units.items()
        ]
    else:
        heading, footer = f"  {'UNIT':{width}} LOAD   ACTIVE SUB     DESCRIPTION", "loaded units"
        wants_failed = "failed" in call.options or call.options.get("state") == "failed"
        rows = [
            f"  {name:{width}} loaded active running "
            + machine.service_definition(unit_name(name)).description
            for name, state in units.items()
            if state.running and not wants_failed
        ]
    framed = [heading, *rows, "", f"{len(rows)} {footer} listed."]
    await call.print(*(rows if "no-legend" in call.options else framed))
    return 0


_VERBS: dict[str, Callable[[Call, str, str], Awaitable[int]]] = {
    **dict.fromkeys((*_STARTS, "stop"), _switch),
    **dict.fromkeys(("enable", "disable", "mask", "unmask"), _enable),
    **dict.fromkeys(("is-active", "is-enabled", "is-failed"), _ask),
    "status": _status,
    "cat": _cat,
    "show": _show,
}


@program("service")
async def service(call: Call) -> int:
    if call.arguments == ["--status-all"]:
        states = sorted(call.memory.machine.services.items())
        scripted = [(n, state) for n, state in states if call.files.probe(f"/etc/init.d/{n}")]
        await call.print(*(f" [ {'+' if state.running else '-'} ]  {n}" for n, state in scripted))
        return 0
    if not call.arguments or call.arguments[0].startswith("-"):
        usage = "service < option > | --status-all | [ service_name [ command | --full-restart ] ]"
        return _complain(call, f"Usage: {usage}", 1)
    name, verb = [*call.arguments, ""][:2]
    if _unit_path(call, unit_name(name)) is None:
        return _complain(call, f"{name}: unrecognized service", 1)
    if verb in (*_STARTS, "stop"):
        return await _switch(call, verb, unit_name(name))
    if verb == "status":
        return await become(call, ["/usr/bin/systemctl", "status", name], "systemctl")
    verbs = "start|stop|reload|force-reload|restart|try-restart|status"
    return _complain(call, f"Usage: /etc/init.d/{name} {{{verbs}}}.", 1)

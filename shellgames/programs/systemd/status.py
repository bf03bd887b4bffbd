"""The verbs of systemctl that describe one unit."""

import re
import time
from collections.abc import Iterator, Sequence

from shellgames.kernel.jobs.supervisor import ending
from shellgames.kernel.processes import Task
from shellgames.posix.options import Options
from shellgames.programs.systemd.control import complain
from shellgames.programs.systemd.journalctl import may_read_journal, recent_lines
from shellgames.programs.systemd.manager import Manager, Status
from shellgames.programs.systemd.moments import duration, relative, timestamp
from shellgames.timeline.timers import Timer
from shellgames.timeline.units import Unit

INACTIVE, NO_SUCH_UNIT = 3, 4
_SERVICE_DEFAULTS = """
ExitType=main NotifyAccess=none RuntimeMaxUSec=infinity WatchdogUSec=0 RootDirectoryStartOnly=no
GuessMainPID=yes ControlPID=0 ReloadResult=success CleanResult=success OOMPolicy=stop ExecMainCode=0
Slice=system.slice Delegate=no CPUAccounting=yes CPUQuotaPerSecUSec=infinity IOAccounting=no
MemoryAccounting=yes MemoryMin=0 MemoryLow=0 MemoryHigh=infinity MemoryMax=infinity
MemorySwapMax=infinity MemoryLimit=infinity DevicePolicy=auto TasksAccounting=yes IPAccounting=no
UMask=0022 LimitCPU=infinity LimitFSIZE=infinity LimitDATA=infinity LimitSTACK=infinity
LimitSTACKSoft=8388608 LimitCORE=infinity LimitCORESoft=0 LimitRSS=infinity LimitAS=infinity
LimitMEMLOCK=8388608 LimitLOCKS=infinity LimitMSGQUEUE=819200 LimitNICE=0 LimitRTPRIO=0
OOMScoreAdjust=0 Nice=0 IOSchedulingClass=2 IOSchedulingPriority=4 CPUSchedulingPolicy=0
TimerSlackNSec=50000 NonBlocking=no StandardInput=null StandardOutput=journal StandardError=inherit
SyslogPriority=30 SyslogLevel=6 SyslogFacility=3 SecureBits=0 DynamicUser=no RemoveIPC=no
PrivateTmp=no PrivateDevices=no ProtectClock=no ProtectKernelTunables=no ProtectKernelModules=no
ProtectKernelLogs=no ProtectControlGroups=no PrivateNetwork=no PrivateUsers=no PrivateMounts=no
ProtectHome=no ProtectSystem=no IgnoreSIGPIPE=yes NoNewPrivileges=no LockPersonality=no
MemoryDenyWriteExecute=no RestrictRealtime=no RestrictSUIDSGID=no RestrictNamespaces=no
KeyringMode=private ProtectProc=default ProcSubset=all ProtectHostname=no KillMode=control-group
KillSignal=15 RestartKillSignal=15 FinalKillSignal=9 SendSIGKILL=yes SendSIGHUP=no WatchdogSignal=6
"""
_UNIT_DEFAULTS = """
FreezerState=running CanStop=yes CanIsolate=no StopWhenUnneeded=no RefuseManualStart=no
RefuseManualStop=no AllowIsolate=no DefaultDependencies=yes OnFailureJobMode=replace
IgnoreOnIsolate=no JobTimeoutUSec=infinity JobTimeoutAction=none ConditionResult=yes
AssertResult=yes Transient=no Perpetual=no StartLimitIntervalUSec=10s StartLimitBurst=5
StartLimitAction=none FailureAction=none SuccessAction=none CollectMode=inactive
"""
_NOTIFIED = {
    "mariadb": "Taking your SQL requests now...",
    "redis-server": "Ready to accept connections",
    **dict.fromkeys(("systemd-journald", "systemd-logind"), "Processing requests..."),
}
_MARKS = {"failed": "×", "inactive": "○"}


def timer_of(manager: Manager, unit: Unit) -> Timer:
    machine, state = manager.machine, manager.status(unit).state
    is_stock = unit.key not in machine.services
    return Timer(unit, machine, machine.boot_time, machine.boot_time if is_stock else state.started)


def _mark(manager: Manager, unit: Unit) -> str:
    return _MARKS.get(manager.status(unit).active, "●")


def _command_line(task: Task) -> str:
    words = [task.command] if task.argv and task.argv[0].endswith(":") else task.argv
    return " ".join(f'"{word}"' if re.search(r"[\s;|&$*<>()]", word) else word for word in words)


def task_tree(tasks: Sequence[Task], indent: str) -> Iterator[str]:
    for index, task in enumerate(tasks, start=1):
        yield f"{indent}{'└─' if index == len(tasks) else '├─'}{task.pid} {_command_line(task)}"


def _memory_bytes(tasks: Sequence[Task]) -> int:
    return sum(task.rss_kb - task.shared_kb for task in tasks) << 10


def _loading(manager: Manager, unit: Unit, status: Status) -> str:
    reasons = {"masked": "is masked", "bad-setting": "has a bad unit file setting"}
    if status.load != "loaded":
        return f"{status.load} (Reason: Unit {unit.name} {reasons.get(status.load, 'not found')}.)"
    state = manager.units.file_state(unit.name)
    preset = "; preset: enabled" * (state in ("enabled", "disabled"))
    return f"loaded ({unit.path}; {state}{preset})" if unit.path else "loaded"


def _rows(manager: Manager, unit: Unit, status: Status) -> Iterator[tuple[str, str]]:
    state, tasks = status.state, manager.tasks(unit)
    yield "Loaded", _loading(manager, unit, status)
    if unit.drop_ins:
        names = ", ".join(path.rpartition("/")[2] for path in unit.drop_ins)
        yield from (("Drop-In", unit.drop_ins[0].rpartition("/")[0]), ("", f"└─{names}"))
    activity = status.active + f" ({status.sub})" * (status.sub != status.active)
    activity += f" (Result: {state.result})" * bool(state.result)
    since = f" since {timestamp(state.started)}; {relative(min(state.started, time.time()))}"
    yield "Active", activity + since * bool(state.started and (state.pid or state.running))
    if unit.kind == "timer":
        due = timer_of(manager, unit).after(time.time()) if state.running else None
        yield "Trigger", f"{timestamp(due)}; {relative(due)}" if due else "n/a"
    if unit.kind in ("timer", "socket", "path"):
        yield "Triggers", f"● {unit.triggered}"
    timer = manager.unit(f"{unit.name.rpartition('.')[0]}.timer")
    if unit.kind == "service" and timer.path:
        yield "TriggeredBy", f"{_mark(manager, timer)} {timer.name}"
    for index, page in enumerate(unit.words("Documentation")):
        yield "" if index else "Docs", page
    yield from (("Listen", f"{each} (Stream)") for each in unit.words("ListenStream"))
    if tasks:
        main = next((task for task in tasks if task.pid == state.pid), tasks[0])
        steps = ("ExecStartPre", *["ExecStart"] * (unit.get("Type") == "forking"))
        commands = [(key, each.value) for key in steps for each in unit.all(key)]
        for back, (key, command) in zip(range(len(commands), 0, -1), commands, strict=True):
            yield "Process", f"{main.pid - back} {key}={command.lstrip('-+!')} ({ending(0)})"
        yield from [("Main PID", f"{main.pid} ({main.name})")] * (unit.kind == "service")
        yield from [("Status", f'"{_NOTIFIED.get(unit.key)}"')] * (unit.key in _NOTIFIED)
        limit = manager.machine.persona.hardware.memory_mb * 8 // 7
        yield "Tasks", f"{sum(task.threads for task in tasks)} (limit: {limit})"
        size = _memory_bytes(tasks) / 1024
        yield "Memory", f"{size / 1024:.1f}M" if size >= 1024 else f"{size:.1f}K"
        yield "CPU", duration(0.004 + sum(task.cpu_s for task in tasks))
        yield "CGroup", f"/{main.control_group}"
        yield from (("", row) for row in task_tree(tasks, ""))
    elif state.pid and state.status is not None and unit.kind == "service":
        if unit.key in manager.machine.services and (command := unit.get("ExecStart")):
            yield "Process", f"{state.pid} ExecStart={command} ({ending(state.status)})"
        yield "Main PID", f"{state.pid} ({ending(state.status)})"
        yield "CPU", f"{2 + state.pid % 37}ms"


async def status(manager: Manager, verb: str, unit: Unit) -> int:
    call, found = manager.call, manager.status(unit)
    if found.load == "not-found" and not found.state.running:
        return complain(manager, f"Unit {unit.name} could not be found.", NO_SUCH_UNIT)
    rows = (
        f"{label + ':' * bool(label):>12} {text}" for label, text in _rows(manager, unit, found)
    )
    await call.print(f"{_mark(manager, unit)} {unit.title}", *rows)
    count = call.options.get("n", "10")
    if may_read_journal(call) and re.fullmatch("[1-9][0-9]{0,5}", count):
        lines = await recent_lines(call, unit.name, int(count))
        await call.print(*[""] * bool(lines), *lines)
    return 0 if found.active == "active" else INACTIVE


async def ask(manager: Manager, verb: str, unit: Unit) -> int:
    """is-active, is-failed and is-enabled."""
    answer = manager.status(unit).active
    status = 0 if answer == verb[3:] else INACTIVE if verb == "is-active" else 1
    if verb == "is-enabled":
        if not unit.path:
            problem = "No such file or directory"
            return complain(manager, f"Failed to get unit file state for {unit.name}: {problem}")
        answer = manager.units.file_state(unit.name)
        status = int(answer in ("disabled", "masked", "transient"))
    if "q" not in manager.call.options:
        await manager.call.print(answer)
    return status


async def cat(manager: Manager, verb: str, unit: Unit) -> int:
    call = manager.call
    if unit.masked:
        await call.print(f"# Unit {unit.name} is masked.")
        return 0
    if not (unit.path and call.files.probe(unit.path)):
        return complain(manager, f"No files found for {unit.name}.")
    for index, path in enumerate((unit.path, *unit.drop_ins)):
        await call.print(*[""] * bool(index), f"# {path}")
        await call.write(await call.read_file(path, invent=False))
    return 0


def _properties(manager: Manager, unit: Unit) -> dict[str, object]:
    found, tasks = manager.status(unit), manager.tasks(unit)
    state, since = found.state, timestamp(found.state.started) if found.state.started else ""
    commands = {
        each.key: f"{{ path={each.value.partition(' ')[0]} ; argv[]={each.value} }}"
        for each in unit.settings
        if each.key.startswith("Exec")
    }
    service = {
        "Type": "simple",
        "Restart": "no",
        "RestartUSec": unit.get("RestartSec", "100ms"),
        "RemainAfterExit": "no",
        "MainPID": state.pid if tasks else 0,
        "Result": state.result or "success",
        "NRestarts": state.restarts,
        "ExecMainStartTimestamp": since,
        "ExecMainPID": state.pid,
        "ExecMainStatus": abs(state.status or 0),
        "ControlGroup": f"/{tasks[0].control_group}" if tasks else "",
        "MemoryCurrent": _memory_bytes(tasks) or "[not set]",
        "CPUUsageNSec": int(sum(task.cpu_s for task in tasks) * 1e6) * 1000 or "[not set]",
        "TasksCurrent": sum(task.threads for task in tasks) or "[not set]",
        **dict.fromkeys(("User", "Group", "Environment", "WorkingDirectory", "PIDFile"), ""),
        "LimitNOFILE": 524288,
        "LimitNOFILESoft": unit.get("LimitNOFILE", "1024"),
        "TasksMax": manager.machine.persona.hardware.memory_mb * 8 // 7,
        **dict.fromkeys(("TimeoutStartUSec", "TimeoutStopUSec", "TimeoutAbortUSec"), "1min 30s"),
        **dict(each.split("=") for each in _SERVICE_DEFAULTS.split()),
    }
    return {
        **(service if unit.kind == "service" else {}),
        **dict(each.split("=") for each in _UNIT_DEFAULTS.split()),
        "WantedBy": "multi-user.target" * (unit.name in manager.units.linked),
        **{each.key: " ".join(unit.words(each.key)) for each in unit.settings},
        **commands,
        "Id": unit.name,
        "Names": " ".join([unit.name, *unit.words("Alias")]),
        "Description": unit.get("Description", unit.name),
        "LoadState": found.load,
        "ActiveState": found.active,
        "SubState": found.sub,
        "FragmentPath": unit.path,
        "DropInPaths": " ".join(unit.drop_ins),
        "UnitFileState": manager.units.file_state(unit.name) if unit.path else "",
        "UnitFilePreset": "enabled" if unit.path else "",
        "StateChangeTimestamp": since,
        "ActiveEnterTimestamp": since if state.running else "",
        "ActiveEnterTimestampMonotonic": int(
            max(0, state.started - manager.machine.boot_time) * 1e6
        ),
        "CanStart": "yes" if found.load == "loaded" else "no",
        "CanReload": "yes" if unit.all("ExecReload") else "no",
        "NeedDaemonReload": "no",
    }


def property_lines(options: Options, properties: dict[str, object]) -> list[str]:
    wanted = {key for each in (*options.all("p"), *options.all("P")) for key in each.split(",")}
    return [
        str(value) if options.last_of("value", "P") else f"{key}={value}"
        for key, value in properties.items()
        if (key in wanted if wanted else value != "")
    ]


async def show(manager: Manager, verb: str, unit: Unit) -> int:
    await manager.call.print(*property_lines(manager.call.options, _properties(manager, unit)))
    return 0


async def list_dependencies(manager: Manager, verb: str, unit: Unit) -> int:
    def below(parent: Unit, indent: str, above: frozenset[str]) -> Iterator[str]:
        names = {*manager.units.wants(parent)}
        if "reverse" in manager.call.options:
            names = {u.name for u in manager.loaded() if parent.name in manager.units.wants(u)}
        elif parent.kind == "service" and parent.get("DefaultDependencies") != "no":
            names |= {"system.slice", "sysinit.target"}
        children = [manager.unit(name) for name in sorted(names, key=str.lower)]
        for index, child in enumerate(children, start=1):
            is_last = index == len(children)
            yield f"{_mark(manager, child)} {indent}{'└─' if is_last else '├─'}{child.name}"
            if child.kind == "target" and child.name not in above and len(above) < 6:
                yield from below(child, indent + ("  " if is_last else "│ "), above | {child.name})

    await manager.call.print(unit.name)
    for line in below(unit, "", frozenset({unit.name})):
        await manager.call.print(line)
    return 0

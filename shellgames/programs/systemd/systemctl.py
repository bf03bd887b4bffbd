"""systemctl, and the older commands that end up there."""

import posixpath
import secrets
import shlex
from collections.abc import Awaitable, Callable, Sequence

from shellgames.events import MachineChanged
from shellgames.kernel.jobs.supervisor import PATH
from shellgames.posix.errors import Failure, Unsupported
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.launchers.launch import become
from shellgames.programs.registry import program
from shellgames.programs.system.tables import aligned
from shellgames.programs.systemd import control, listings, status
from shellgames.programs.systemd.control import complain
from shellgames.programs.systemd.manager import Manager
from shellgames.timeline.reading import names_in, text_of
from shellgames.timeline.units import RUNTIME_DIRECTORY, Unit

_SWITCHES = (
    *("start", "stop", "restart", "reload", "force-reload", "try-restart", "condrestart"),
    *("reload-or-restart", "try-reload-or-restart"),
)
_POWER = ("reboot", "poweroff", "halt", "kexec")
_LISTINGS: dict[str, Callable[[Manager, Sequence[str]], list[str]]] = {
    "list-units": listings.list_units,
    "list-unit-files": listings.list_unit_files,
    "list-timers": listings.list_timers,
    "list-sockets": listings.list_sockets,
    "list-machines": lambda manager, _: [
        *aligned(
            [
                ("NAME", "STATE", "FAILED", "JOBS"),
                (f"{manager.machine.hostname} (host)", "running", "0", "0"),
            ],
            "<<<<",
        ),
        "\n1 machines listed.",
    ],
    "list-automounts": lambda *_: ["0 automounts listed."],
    "log-level": lambda *_: ["info"],
    "list-jobs": lambda *_: ["No jobs running."],
    "show-environment": lambda *_: ["LANG=C.UTF-8", f"PATH={PATH}"],
    "get-default": lambda manager, _: [
        manager.unit("default.target").name.replace("default", "graphical")
    ],
}
_ONLY_LOGGED = (
    *("isolate", "default", "rescue", "emergency", "suspend", "hibernate", "set-property", "clean"),
    *("set-environment", "unset-environment", "import-environment", "freeze", "thaw", "preset-all"),
)


async def _edit(manager: Manager, verb: str, unit: Unit) -> int:
    call, home = manager.call, manager.units.admin_directory
    if not call.stdin.is_terminal:
        return complain(manager, "Cannot edit units if not on a tty.")
    if not (unit.path or "f" in call.options):
        advice = f"Run 'systemctl edit --force --full {unit.name}' to create a new unit."
        return complain(manager, f"No files found for {unit.name}.\n{advice}")
    is_full = "l" in call.options
    path = f"{home}/{unit.name}" if is_full else f"{home}/{unit.name}.d/override.conf"
    call.files.make_directory(posixpath.dirname(path), parents=True)
    if is_full and unit.path and not call.files.probe(path):
        call.files.write(path, encode(text_of(manager.files, unit.path)))
    names = (call.environ.get(name) for name in ("SYSTEMD_EDITOR", "EDITOR", "VISUAL"))
    await call.process.run(["/bin/sh", "-c", f'{next(filter(None, names), "editor")} "$0"', path])
    return control.reload_daemon(manager)


async def _relink(manager: Manager, verb: str, unit: Unit) -> int:
    """set-default and revert."""
    home, files = manager.units.admin_directory, manager.call.files
    if not (manager.may_change and unit.path):
        problem = (
            f"Unit file {unit.name} does not exist." if manager.may_change else "Access denied"
        )
        return complain(manager, f"Failed to {verb.replace('-', ' ')} unit: {problem}")
    if verb == "set-default":
        control.unlink(manager, f"{home}/default.target")
        control.link(manager, unit.path, f"{home}/default.target")
    for path in unit.drop_ins if verb == "revert" else ():
        if path.startswith(home):
            files.unlink(path)
            manager.call.write_error(f'Removed "{path}".\n')
    manager.call.process.emit(MachineChanged("service", unit.key, verb))
    return control.reload_daemon(manager)


_VERBS: dict[str, Callable[[Manager, str, Unit], Awaitable[int]]] = {
    **dict.fromkeys(_SWITCHES, control.switch),
    **dict.fromkeys(("enable", "disable", "reenable", "preset", "mask", "unmask"), control.install),
    **dict.fromkeys(("is-active", "is-enabled", "is-failed"), status.ask),
    **dict.fromkeys(("set-default", "revert"), _relink),
    "kill": control.kill,
    "reset-failed": control.reset_failed,
    "status": status.status,
    "cat": status.cat,
    "show": status.show,
    "list-dependencies": status.list_dependencies,
    "edit": _edit,
}


@program(
    "systemctl",
    options="a|all l|full q|quiet f|force r|recursive i now no-pager no-legend no-block no-wall "
    "no-reload no-ask-password plain user system global runtime failed wait value t|type= state= "
    "n|lines= p|property= P= o|output= s|signal= kill-whom|kill-who= job-mode= root= legend= "
    "reverse|before after",
    lacks="h H|host= M|machine=",
    hint="",
    short_name=True,
)
async def systemctl(call: Call) -> int:
    verb, *words = call.operands or ["list-units"]
    manager = Manager(call)
    if verb in _LISTINGS:
        await call.print(*_LISTINGS[verb](manager, words))
        return 0
    if verb in _POWER:
        return await become(call, [f"/sbin/{verb.replace('kexec', 'reboot')}"], verb)
    if verb in ("daemon-reload", "daemon-reexec", *_ONLY_LOGGED):
        if manager.may_change:
            call.process.emit(MachineChanged("service", "systemd", shlex.join(call.operands)))
        return control.reload_daemon(manager)
    if verb in ("link", "enable") and manager.may_change:
        words = [_linked(manager, word) for word in words]
    if verb == "link":
        return control.reload_daemon(manager)
    if verb not in (*_VERBS, "is-system-running"):
        return complain(manager, f"Unknown command verb {verb}.")
    if not words:
        return await _about_system(manager, verb)
    if verb == "status":
        units = {str(task.pid): task.unit for task in manager.all_tasks}
        words = [units.get(word) or word for word in words]
    statuses = []
    for index, unit in enumerate(manager.named(words)):
        await call.print(*[""] * (index > 0 and verb in ("status", "cat", "show")))
        statuses.append(await _VERBS.get(verb, status.ask)(manager, verb, unit))
    return min(statuses, default=1) if verb.startswith("is-") else max(statuses, default=0)


def _linked(manager: Manager, word: str) -> str:
    """A unit file that is given by its path is first linked to where systemd looks."""
    if not (word.startswith(("/", "./")) and manager.call.files.probe(word)):
        return word
    path = manager.call.files.real_path(word)
    name = posixpath.basename(path)
    if not manager.unit(name).path:
        control.link(manager, path, f"{manager.units.admin_directory}/{name}")
        manager.call.process.emit(
            MachineChanged("service", name.removesuffix(".service"), "linked")
        )
        manager.reload()
    return name


async def _about_system(manager: Manager, verb: str) -> int:
    call, failed = manager.call, listings.failed_units(manager)
    state, package = "degraded" if failed else "running", manager.machine.packages.get("systemd")
    if verb == "status":
        await call.print(*listings.system_status(manager))
    elif verb == "is-system-running":
        await call.print(*[state] * ("q" not in call.options))
        return int(bool(failed))
    elif verb == "show":
        is_guest = manager.machine.persona.hardware.virtual
        properties: dict[str, object] = {
            "Version": package.version if package else "",
            "Virtualization": "kvm" * is_guest,
            "NFailedUnits": len(failed),
            "SystemState": state,
        }
        await call.print(*status.property_lines(call.options, properties))
    elif verb == "reset-failed":
        return max([await control.reset_failed(manager, verb, unit) for unit in failed], default=0)
    elif verb == "list-dependencies":
        return await status.list_dependencies(manager, verb, manager.unit("default.target"))
    else:
        return complain(manager, "Too few arguments.")
    return 0


@program("service", "invoke-rc.d")
async def service(call: Call) -> int:
    manager, words = Manager(call), [word for word in call.arguments if word != "--quiet"]
    if words == ["--status-all"]:
        for name in names_in(call.files, "/etc/init.d"):
            is_running = manager.status(manager.unit(name)).state.running
            await call.print(f" [ {'+' if is_running else '-'} ]  {name}")
        return 0
    if not words or words[0].startswith("-"):
        usage = "service < option > | --status-all | [ service_name [ command | --full-restart ] ]"
        return complain(manager, f"Usage: {usage}")
    name, verb = [*words, ""][:2]
    verb = verb.replace("--full-restart", "restart")
    if manager.machine.has_systemd and verb in (*_SWITCHES, "status"):
        return await _VERBS[verb](manager, verb, manager.unit(name))
    if not call.files.probe(script := f"/etc/init.d/{name}"):
        return complain(manager, f"{name}: unrecognized service")
    return await become(call, [script, *words[1:]], script)


@program("update-rc.d")
async def update_run_levels(call: Call) -> int:
    manager, words = Manager(call), [word for word in call.arguments if word[:1] != "-"]
    if len(words) < 2:
        raise Unsupported("error: not enough arguments")
    name, verb = words[:2]
    if verb != "remove" and not call.files.probe(f"/etc/init.d/{name}"):
        raise Failure(f"error: unable to read /etc/init.d/{name}")
    if not manager.may_change:
        raise Failure("error: Permission denied")
    control.set_run_levels(manager, name, enabled=None if verb == "remove" else verb != "disable")
    change = "disabled" if verb in ("remove", "disable") else "enabled"
    call.process.emit(MachineChanged("service", name, change))
    return control.reload_daemon(manager)


_TIMER_OPTIONS = {
    "on-active": "OnActiveSec",
    "on-boot": "OnBootSec",
    "on-calendar": "OnCalendar",
    "on-unit-active": "OnUnitActiveSec",
    "on-unit-inactive": "OnUnitInactiveSec",
}


@program(
    "systemd-run",
    options="+u|unit= description= p|property= E|setenv= uid= working-directory= service-type= "
    "r|remain-after-exit q|quiet G|collect no-block user system scope t|pty P|pipe wait slice= "
    "nice= timer-property= " + " ".join(f"{name}=" for name in _TIMER_OPTIONS),
    lacks="h H= M= S|shell",
    hint="",
    short_name=True,
)
async def systemd_run(call: Call) -> int:
    manager, options = Manager(call), call.options
    if not call.operands:
        return complain(manager, "Command line to execute required.")
    if not manager.may_change:
        return complain(manager, "Failed to start transient service unit: Access denied")
    try:
        argv = [call.process.locate(call.operands[0]), *call.operands[1:]]
    except OSError as error:
        return complain(manager, f"Failed to find executable {call.operands[0]}: {error.strerror}")
    name = posixpath.basename(options.get("u", f"run-r{secrets.token_hex(16)}")).removesuffix(
        ".service"
    )
    if options.last_of("scope", "t", "P", "wait"):
        return await call.process.run(argv)
    keys = {
        "E": "Environment",
        "uid": "User",
        "working-directory": "WorkingDirectory",
        "service-type": "Type",
    }
    head = f"[Unit]\nDescription={options.get('description', ' '.join(argv))}"
    command = shlex.join(argv).replace("%", "%%").replace("\n", " ; ")
    settings = [f"{keys[key]}={value}" for key, value in options.given if key in keys]
    settings += [*options.all("p"), *["RemainAfterExit=yes"] * ("r" in options)]
    times = [
        f"{_TIMER_OPTIONS[key]}={value}" for key, value in options.given if key in _TIMER_OPTIONS
    ]
    texts = {"service": [head, "[Service]", f"ExecStart={command}", *settings]}
    texts |= {"timer": [head, "[Timer]", *times]} if times else {}
    files, directory = (
        call.files.acting_as(),
        manager.units.admin_directory if manager.user else RUNTIME_DIRECTORY,
    )
    files.make_directory(directory, parents=True)
    for kind, lines in texts.items():
        files.write(f"{directory}/{name}.{kind}", encode("\n".join([*lines, ""])))
    manager.reload()
    news = f"timer as unit: {name}.timer\nWill run service as" if times else "as"
    call.write_error(f"Running {news} unit: {name}.service\n" * ("q" not in options))
    return await control.switch(manager, "start", manager.unit(f"{name}.{[*texts][-1]}"))

"""The verbs of systemctl that start, stop and install units."""

import contextlib
import posixpath
import signal

from shellgames.events import MachineChanged
from shellgames.kernel.processes import send_signal
from shellgames.memory.log_messages import about_unit
from shellgames.memory.logbook import ERROR
from shellgames.programs.services.nginx import nginx_fault
from shellgames.programs.services.sshd import sshd_faults
from shellgames.programs.systemd.manager import Manager
from shellgames.timeline.reading import names_in
from shellgames.timeline.units import Unit

NOT_APPLICABLE, DENIED, NOT_INSTALLED = 3, 4, 5
_SYSV_INSTALL = "/lib/systemd/systemd-sysv-install"
_STATIC = (
    "The unit files have no installation config (WantedBy=, RequiredBy=, Also=,\n"
    "Alias= settings in the [Install] section, and DefaultInstance= for template\n"
    "units). This means they are not meant to be enabled using systemctl."
)


def complain(manager: Manager, message: str, status: int = 1) -> int:
    manager.call.write_error(f"{message}\n")
    return status


def _tell(manager: Manager, message: str) -> None:
    if "q" not in manager.call.options:
        manager.call.write_error(f"{message}\n")


def _report(manager: Manager, unit: Unit, change: str) -> None:
    manager.call.process.emit(MachineChanged("service", unit.key, change))


def _refusal(manager: Manager, verb: str, unit: Unit) -> tuple[str, int] | None:
    status, name = manager.status(unit), unit.name
    advice = f"\nSee system logs and 'systemctl status {name}' for details."
    if not manager.may_change:
        return f"Access denied{advice}", DENIED
    if verb == "stop":
        is_unknown = status.load == "not-found" and not status.state.running
        return (f"Unit {name} not loaded.", NOT_INSTALLED) if is_unknown else None
    is_described = unit.key in manager.machine.persona.services
    if (
        status.load == "loaded"
        and verb == "reload"
        and not (unit.all("ExecReload") or (is_described and not unit.all("ExecStart")))
    ):
        return f"Job type reload is not applicable for unit {name}.", NOT_APPLICABLE
    return {
        "not-found": (f"Unit {name} not found.", NOT_INSTALLED),
        "masked": (f"Unit {name} is masked.", 1),
        "bad-setting": (f"Unit {name} has a bad unit file setting.{advice}", 1),
    }.get(status.load)


async def switch(manager: Manager, verb: str, unit: Unit) -> int:
    """Start, stop, restart or reload."""
    if refusal := _refusal(manager, verb, unit):
        return complain(manager, f"Failed to {verb} {unit.name}: {refusal[0]}", refusal[1])
    supervisor = manager.supervisor(unit)
    is_running = supervisor.state.running
    if verb == "reload" and not is_running:
        return complain(manager, f"{unit.name} is not active, cannot reload.")
    if verb.startswith(("try-", "cond", "force-")) and not is_running:
        return 0
    if "reload" in verb and is_running and (verb == "reload" or unit.all("ExecReload")):
        _report(manager, unit, "reloaded")
        await supervisor.reload()
        return 0
    _report(manager, unit, "stopped" if verb == "stop" else "started")
    if verb != "start":
        await supervisor.stop()
    if verb == "stop" or not manager.units.conditions_hold(unit):
        return 0
    if "no-block" in manager.call.options and unit.get("Type") == "oneshot":
        supervisor.launch()
    elif await _has_bad_configuration(manager, unit) or not await supervisor.start():
        return complain(
            manager,
            f"Job for {unit.name} failed because the control process exited with error code.\n"
            f'See "systemctl status {unit.name}" and "journalctl -xeu {unit.name}" for details.',
        )
    return 0


async def _has_bad_configuration(manager: Manager, unit: Unit) -> bool:
    """The units of nginx and sshd test the configuration first."""
    machine, state = manager.machine, manager.status(unit).state
    if state.running or unit.key not in ("nginx", "ssh"):
        return False
    if unit.key == "ssh":
        tag, faults = "sshd", await sshd_faults(manager.call)
    else:
        fault = await nginx_fault(manager.call)
        tag, faults = "nginx", [f"nginx: [emerg] {fault}"] if fault else []
    if not faults:
        return False
    pid = machine.next_pid()
    for line in faults:
        machine.log(tag, line, pid, unit=unit.name)
    machine.log_all(about_unit(unit.name, f"Failed to start {unit.title}.", priority=ERROR))
    machine.set_service(unit.key, state._replace(result="exit-code", status=1))
    return True


async def kill(manager: Manager, verb: str, unit: Unit) -> int:
    call, failed = manager.call, f"Failed to kill unit {unit.name}:"
    name = call.options.get("s", "TERM").upper().removeprefix("SIG")
    numbers = {
        key: each.value for each in signal.Signals for key in (each.name[3:], str(each.value))
    }
    if name not in numbers:
        return complain(manager, f"Failed to parse signal string {call.options.get('s')}.")
    if not manager.may_change:
        return complain(manager, f"{failed} Access denied")
    if manager.status(unit).load == "not-found":
        return complain(manager, f"{failed} Unit {unit.name} not loaded.")
    _report(manager, unit, f"sent SIG{signal.Signals(numbers[name]).name[3:]}")
    for task in manager.tasks(unit):
        with contextlib.suppress(OSError):
            send_signal(call.process, task.pid, numbers[name])
    return 0


async def reset_failed(manager: Manager, verb: str, unit: Unit) -> int:
    status, failed = manager.status(unit), f"Failed to reset failed state of unit {unit.name}:"
    if not manager.may_change:
        return complain(manager, f"{failed} Access denied")
    if status.load == "not-found" and not status.state.result:
        return complain(manager, f"{failed} Unit {unit.name} not loaded.")
    if status.active == "failed":
        manager.machine.set_service(unit.key, status.state._replace(result="", restarts=0))
        _report(manager, unit, "reset")
    return 0


def reload_daemon(manager: Manager) -> int:
    """Unit files are read at each use, so there is only something to log."""
    if not manager.may_change:
        return complain(manager, "Reload daemon failed: Access denied")
    manager.machine.log_all(about_unit("", "Reloading."))
    manager.reload()
    return 0


def link(manager: Manager, target: str, path: str) -> None:
    files = manager.call.files
    if not files.probe(path, follow=False):
        files.make_directory(posixpath.dirname(path), parents=True)
        files.symlink(target, path)
        _tell(manager, f"Created symlink {path} → {target}.")


def unlink(manager: Manager, path: str) -> None:
    if (found := manager.files.probe(path, follow=False)) and found.is_symlink:
        manager.call.files.unlink(path)
        _tell(manager, f'Removed "{path}".')


def _enable(manager: Manager, unit: Unit, *, with_others: bool = True) -> None:
    home = manager.units.admin_directory
    paths = [f"{home}/{alias}" for alias in unit.words("Alias")]
    for key, kind in (("WantedBy", "wants"), ("RequiredBy", "requires")):
        paths += (f"{home}/{target}.{kind}/{unit.name}" for target in unit.words(key))
    is_described = unit.key in manager.machine.persona.services and not unit.all("ExecStart")
    paths += [f"{home}/multi-user.target.wants/{unit.name}"] * is_described
    for path in paths[:16]:
        link(manager, unit.path, path)
    for other in map(manager.unit, unit.words("Also")[:16] if with_others else ()):
        _enable(manager, other, with_others=False)
    if with_others and not (paths or unit.words("Also") or unit.path.startswith("/etc/init.d/")):
        _tell(manager, _STATIC)


def _disable(manager: Manager, unit: Unit) -> None:
    home = manager.units.admin_directory
    for alias in unit.words("Alias")[:16]:
        unlink(manager, f"{home}/{alias}")
    for name in names_in(manager.files, home):
        if name.endswith((".wants", ".requires")):
            unlink(manager, f"{home}/{name}/{unit.name}")


def set_run_levels(manager: Manager, name: str, *, enabled: bool | None) -> None:
    """Link a System V script for starting, for stopping, or with None not at all."""
    files = manager.call.files
    for level in "2345":
        directory = f"/etc/rc{level}.d"
        with contextlib.suppress(OSError):
            for old in (each for each in names_in(files, directory) if each[3:] == name):
                files.unlink(f"{directory}/{old}")
            if enabled is not None:
                files.symlink(f"../init.d/{name}", f"{directory}/{'KS'[enabled]}01{name}")


async def install(manager: Manager, verb: str, unit: Unit) -> int:
    """Enable, disable, mask or unmask."""
    verb, failed = verb.replace("preset", "enable"), f"Failed to {verb} unit:"
    enables, own = verb.endswith("enable"), f"{manager.units.admin_directory}/{unit.name}"
    has_script = (
        "mask" not in verb and not manager.user and manager.files.probe(f"/etc/init.d/{unit.key}")
    )
    if has_script:
        script = f"SysV service script with {_SYSV_INSTALL}"
        _tell(manager, f"Synchronizing state of {unit.name} with {script}.")
        _tell(
            manager, f"Executing: {_SYSV_INSTALL} {'enable' if enables else 'disable'} {unit.key}"
        )
    if not manager.may_change:
        return complain(manager, f"{failed} Access denied")
    if "mask" not in verb and not unit.path:
        return complain(manager, f"{failed} Unit file {unit.name} does not exist.")
    if enables and unit.masked:
        return complain(manager, f"{failed} Unit file {unit.path} is masked.")
    if verb == "mask" and not unit.masked and manager.files.probe(own, follow=False):
        return complain(manager, f"{failed} File {own} already exists.")
    try:
        if verb in ("disable", "reenable"):
            _disable(manager, unit)
        if enables:
            _enable(manager, unit)
        elif verb == "mask":
            link(manager, "/dev/null", own)
        elif verb == "unmask" and unit.masked:
            unlink(manager, own)
    except OSError as error:
        return complain(manager, f"{failed} {error.strerror}")
    if has_script:
        set_run_levels(manager, unit.key, enabled=enables)
    reload_daemon(manager)
    if unit.key in manager.machine.persona.services and unit.key in manager.machine.services:
        manager.machine.enable_service(
            unit.key, unit.name in manager.units.linked and verb != "mask"
        )
    _report(manager, unit, f"{verb.removesuffix('e')}ed")
    if "now" not in manager.call.options or verb == "unmask":
        return 0
    return await switch(manager, "start" if enables else "stop", unit)

"""What systemd knows of each unit: the view that all of systemctl's verbs share."""

import fnmatch
import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from shellgames.kernel import disks
from shellgames.kernel.jobs.supervisor import Supervisor, state_of
from shellgames.kernel.processes import Task, process_table
from shellgames.memory.machine import ServiceState
from shellgames.programs.call import Call
from shellgames.timeline import host
from shellgames.timeline.units import KINDS, Setting, Unit, Units, full_name, user_units

NAMED_UNITS = 64
_SUB_STATES = {
    **dict.fromkeys(("timer", "path", "automount"), "waiting"),
    "socket": "listening",
    "mount": "mounted",
    "device": "plugged",
    "scope": "running",
}


class Status(NamedTuple):
    load: str
    active: str
    sub: str
    state: ServiceState


def escaped(path: str) -> str:
    return path.strip("/").replace("-", r"\x2d").replace("/", "-") or "-"


class Manager:
    def __init__(self, call: Call) -> None:
        self.call, self.machine = call, call.memory.machine
        self.files = call.files.acting_as()
        self.stock = host.stock_of(self.machine, call.memory.tree)
        user = call.memory.accounts.user(call.files.credentials.uid)
        self.user = user if "user" in call.options else None
        self.may_change = bool(self.user) or not call.files.credentials.uid
        self.reload()

    def reload(self) -> None:
        files, machine = self.files, self.machine
        self.units = user_units(files, machine, self.user) if self.user else Units(files, machine)

    def unit(self, word: str) -> Unit:
        name = f"{escaped(word)}.mount" if word.startswith("/") else full_name(word)
        unit = self.units[name]
        return unit if unit.path else self._implicit.get(name, unit)

    def named(self, words: Sequence[str]) -> list[Unit]:
        units: list[Unit] = []
        for word in words[:NAMED_UNITS]:
            if re.search(r"[*?[]", word):
                units += (each for each in self.loaded() if fnmatch.fnmatchcase(each.name, word))
            else:
                units.append(self.unit(word))
        return units

    def supervisor(self, unit: Unit) -> Supervisor:
        return Supervisor(self.call.process.context, self.call.process.login, unit)

    def loaded(self, *, with_mentioned: bool = False) -> list[Unit]:
        """Return the units that systemd has in memory, by kind and name."""
        prefix = f"{self.user.name}/" if self.user else ""
        keys = (key for key in self.machine.services if key.rpartition("/")[0] == prefix[:-1])
        names = {full_name(key.removeprefix(prefix)) for key in keys}
        if not self.user:
            names |= {*self.stock.booted, *self._implicit}
        units = {unit.name: unit for unit in map(self.unit, names)}
        timers = [unit for unit in units.values() if unit.kind == "timer"]
        units |= {each.triggered: self.unit(each.triggered) for each in timers}
        for unit in [*units.values()] * with_mentioned:  # which are inactive, or not found
            mentioned = (*self.units.wants(unit), *unit.words("After", "Before", "Conflicts"))
            units |= {each.name: each for each in map(self.unit, mentioned[:NAMED_UNITS])}
        return sorted(units.values(), key=lambda unit: (unit.kind, unit.name.lower()))

    def status(self, unit: Unit) -> Status:
        state = state_of(self.call.memory, unit)
        if unit.name in self._implicit and not state.started:
            pid, began = min(
                ((task.pid, task.started) for task in self.tasks(unit)), default=(0, 0)
            )
            state = ServiceState(True, False, pid, max(began, self.machine.boot_time + 1.5))
        load = "masked" if unit.masked else "loaded" if unit.path or unit.settings else "not-found"
        if load == "loaded" and unit.kind == "service" and self._lacks_command(unit):
            load = "bad-setting"
        if not state.running:
            return Status(load, *(("failed",) * 2 if state.result else ("inactive", "dead")), state)
        if unit.kind != "service":
            return Status(load, "active", _SUB_STATES.get(unit.kind, "active"), state)
        is_watched = unit.key in self.call.process.context.jobs
        if is_watched and state.status is not None:
            return Status(load, "activating", "auto-restart", state)
        if is_watched and host.is_oneshot(unit) and unit.key not in self.machine.persona.services:
            return Status(load, "activating", "start", state)
        return Status(load, "active", "running" if self.tasks(unit) else "exited", state)

    def tasks(self, unit: Unit) -> list[Task]:
        return [task for task in self.all_tasks if task.unit == unit.name]

    @functools.cached_property
    def all_tasks(self) -> list[Task]:
        return [*process_table(self.call.process).values()]

    def _lacks_command(self, unit: Unit) -> bool:
        is_described = unit.key in self.machine.persona.services
        return not (is_described or unit.words("ExecStart", "ExecStop", "SuccessAction"))

    @functools.cached_property
    def _implicit(self) -> dict[str, Unit]:
        """The units that come from the kernel and from logins, and have no file."""
        interface = self.machine.persona.host.interface
        described = {
            "-.slice": "Root Slice",
            "system.slice": "System Slice",
            "user.slice": "User and Session Slice",
            "system-getty.slice": "Slice /system/getty",
            "init.scope": "System and Service Manager",
            f"sys-subsystem-net-devices-{interface}.device": f"Network device {interface}",
        }
        for part in disks.partitions(self.machine):
            kind = "swap" if part.kind == "swap" else "device"
            described[f"dev-{part.name}.{kind}"] = f"/dev/{part.name}"
        for mount in disks.mounts(self.machine):
            if mount.target in ("/", "/run/user/0", *self.machine.changed_mounts):
                title = "Root Mount" if mount.target == "/" else mount.target
                described[f"{escaped(mount.target)}.mount"] = title
        for process in self.call.process.context.running.values():
            if process.unit.startswith("session-") and not process.depth:
                number = process.unit.removeprefix("session-").removesuffix(".scope")
                uid = process.files.credentials.uid
                described[process.unit] = f"Session {number} of User {process.login.user}"
                described[f"user@{uid}.service"] = f"User Manager for UID {uid}"
                described[f"user-{uid}.slice"] = f"User Slice of UID {uid}"
        units = (Unit(n, "", (Setting("Description", text, ""),)) for n, text in described.items())
        return {} if self.user else {unit.name: unit for unit in units if unit.kind in KINDS}

"""The machine beside its files: name, clock, services, packages, mounts, logins and sysctls."""

import copy
import functools
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from shellgames.memory.decoy import HOUR_S, Decoy
from shellgames.memory.image import Image
from shellgames.memory.logins import PastLogin, earlier_logins
from shellgames.memory.packages import Package, kernel_package
from shellgames.memory.persona import Service
from shellgames.memory.records import Delta, Record, Snapshot
from shellgames.memory.tree import ROOT_NUMBER

OPERATING_SYSTEM = "Debian GNU/Linux 12 (bookworm)"
PID_MAX = 4_194_304
FIRST_FREE_PID = 4000  # lower ones went to what started at boot
LOGINS_KEPT = 100
ADDITIONS_KEPT = 64  # of mounts, detached programs and the visitor's own services, each


class Kernel(NamedTuple):
    release: str
    version: str


class ServiceState(NamedTuple):
    running: bool
    enabled: bool
    pid: int  # of its main process; its others follow
    started: float  # or when it stopped
    killed: tuple[int, ...] = ()  # pids of workers that are gone


class Detached(NamedTuple):
    """A visitor's program that seems to keep running after its session."""

    pid: int
    argv: list[str]
    uid: int
    executable: str
    started: float
    cpu_percent: float


class Mount(NamedTuple):
    source: str
    target: str
    kind: str
    options: str


# Each changeable part is one record, and is replaced, never changed in place: forks share it.
_ROWS: dict[str, Any] = {
    "services": ServiceState,
    "packages": Package,
    "detached": Detached,
    "mounts": Mount,
    "logins": PastLogin,
    "settings": None,
}


class Machine:
    def __init__(self, image: Image, decoy: Decoy, snapshot: Snapshot) -> None:
        self.image = image
        self.persona = image.persona
        self.decoy = decoy
        self._parts = {part: _restored(snapshot.get(f"machine/{part}"), part) for part in _ROWS}
        self._unsaved: frozenset[str] = frozenset()
        self._is_stored = "machine" in snapshot
        # The host's past is laid out before this moment, and must then stay as it was seen.
        self.first_seen: int = (
            snapshot["machine"].value()["first_seen"]
            if self._is_stored
            else int(time.time()) // HOUR_S * HOUR_S
        )
        self.boot_time = decoy.last_boot(self.first_seen)
        self._pids_per_hour = decoy.number("pids", 200, 700)
        self._last_pid = 0
        self.neighbours: tuple[str, ...] = ()  # lately spoken to; like ARP's entries, not saved
        self.revision = 0  # grows with each change

    @property
    def hostname(self) -> str:
        return self.settings.get("kernel.hostname", self.decoy.hostname)

    @property
    def address(self) -> str:
        """The IPv4 address that the host shows as its own."""
        return str(self.decoy.interface.ip)

    @property
    def uptime_s(self) -> float:
        return time.time() - self.boot_time

    @property
    def kernel(self) -> Kernel:
        return kernel_of(self.image)

    @property
    def settings(self) -> Mapping[str, str]:
        """The sysctls, and the like, that a visitor has changed."""
        return self._parts["settings"]

    def change_setting(self, name: str, value: str) -> None:
        self._put("settings", {name: value})

    def next_pid(self) -> int:
        """Pids follow the clock, as on a host with other work, so the counter needs no saving."""
        self._last_pid = max(self._last_pid + 1, self._pids_until(time.time()))
        return self.last_pid

    def pid_at(self, moment: float) -> int:
        """Return the pid that a process got at some time in the past."""
        return _pid(self._pids_until(moment))

    def _pids_until(self, moment: float) -> int:
        return int((moment - self.boot_time) * self._pids_per_hour / HOUR_S)

    @property
    def last_pid(self) -> int:
        return _pid(self._last_pid)

    @property
    def packages(self) -> Mapping[str, Package]:
        changed = self._parts["packages"]
        if not changed:
            return self.image.packages
        return {name: each for name, each in {**self.image.packages, **changed}.items() if each}

    def add_package(self, package: Package) -> None:
        """Note a package as installed. `personas.packages.install` also makes its files."""
        self._put("packages", {package.name: package})
        for name, service in self.persona.services.items():
            if service.package == package.name and service.enabled:
                self.start_service(name, again=True)

    def remove_package(self, name: str) -> None:
        self._put("packages", {name: None})

    @property
    def services(self) -> dict[str, ServiceState]:
        """Every service that the host has, running or not, by name without `.service`."""
        packages, states = self.packages, {}
        pid = self.decoy.number("first daemon", 230, 290)
        for order, (name, service) in enumerate(self.persona.services.items()):
            if service.package is None or service.package in packages:
                started = self.boot_time + 2 + order // 3
                states[name] = ServiceState(service.enabled, service.enabled, pid, started)
            pid += _process_count(service) + self.decoy.number(f"pid {name}", 1, 40)
        for name, state in self._parts["services"].items():
            if state and (name in states or name not in self.persona.services):
                states[name] = state
        return states

    def service_definition(self, name: str) -> Service:
        """Return a service's description, processes and sockets: none, if a visitor added it."""
        return self.persona.services.get(name) or Service()

    def start_service(self, name: str, *, again: bool = False) -> None:
        """Start a service unless it runs, or restart it `again`. An unknown name is added."""
        state = self._service(name)
        if again or not state.running:
            count = _process_count(self.service_definition(name))
            pids = [self.next_pid() for _ in range(max(count, 1))]
            self._put("services", {name: ServiceState(True, state.enabled, pids[0], time.time())})

    def stop_service(self, name: str) -> None:
        if (state := self._service(name)).running:
            self._put("services", {name: state._replace(running=False, started=time.time())})

    def enable_service(self, name: str, enabled: bool = True) -> None:
        self._put("services", {name: self._service(name)._replace(enabled=enabled)})

    def end_worker(self, name: str, pid: int) -> None:
        state = self._service(name)
        self._put("services", {name: state._replace(killed=(*state.killed, pid))})

    def _service(self, name: str) -> ServiceState:
        return self.services.get(name) or ServiceState(False, False, 0, self.boot_time)

    @property
    def detached(self) -> list[Detached]:
        return [*self._parts["detached"].values()]

    def detach(self, argv: list[str], uid: int, executable: str, cpu_percent: float = 0) -> int:
        """Have a program seem to run until somebody kills it, and return its pid."""
        pid = self.next_pid()
        words = [word[:256] for word in argv[:32]]
        entry = Detached(pid, words, uid, executable, time.time(), cpu_percent)
        self._put("detached", {str(pid): entry})
        return pid

    def end_detached(self, pid: int) -> None:
        self._drop("detached", str(pid))

    @property
    def changed_mounts(self) -> Mapping[str, Mount | None]:
        """By target, what a visitor mounted or unmounted. `disks.mounts` has the whole table."""
        return self._parts["mounts"]

    def change_mount(self, target: str, mount: Mount | None) -> None:
        self._put("mounts", {target: mount})

    @property
    def logins(self) -> list[PastLogin]:
        """Terminal logins, oldest first: the host's own people's, and then the visitor's."""
        earlier = earlier_logins(self.image, self.decoy, self.first_seen)
        return [*earlier, *self._parts["logins"].values()]

    def last_login(self, user: str) -> PastLogin | None:
        return next((login for login in reversed(self.logins) if login.user == user), None)

    def log_login(self, user: str, source: str, terminal: str) -> PastLogin | None:
        """Note a terminal login, and return the user's login before it, for the banner."""
        before, now = self.last_login(user), time.time()
        self._put("logins", {f"{now} {terminal}": PastLogin(user, source, terminal, now, 0)})
        return before

    def log_logout(self, terminal: str) -> None:
        for key, login in self._parts["logins"].items():
            if login.terminal == terminal and not login.ended:
                self._put("logins", {key: login._replace(ended=time.time())})

    @classmethod
    def untouched(cls, image: Image, decoy: Decoy, first_seen: int) -> "Machine":
        """Return the machine as it was when a view first saw it."""
        return cls(image, decoy, {"machine": Record.of({"first_seen": first_seen})})

    def fork(self) -> "Machine":
        twin = copy.copy(self)
        twin._unsaved = frozenset()
        return twin

    def take_changes(self) -> Delta:
        delta: Delta = {f"machine/{part}": Record.of(self._parts[part]) for part in self._unsaved}
        self._unsaved = frozenset()
        if delta and not self._is_stored:
            self._is_stored = True
            delta["machine"] = Record.of({"first_seen": self.first_seen})
        return delta

    def _put(self, part: str, changes: Mapping[str, object]) -> None:
        rows = {**self._parts[part], **changes}
        limit = {
            "logins": LOGINS_KEPT,
            "services": ADDITIONS_KEPT + len(self.persona.services),
            "detached": ADDITIONS_KEPT,
            "mounts": ADDITIONS_KEPT,
        }.get(part)
        self._replace(part, dict([*rows.items()][-limit:]) if limit else rows)

    def _drop(self, part: str, key: str) -> None:
        self._replace(part, {name: row for name, row in self._parts[part].items() if name != key})

    def _replace(self, part: str, rows: dict[str, Any]) -> None:
        self._parts = {**self._parts, part: rows}
        self._unsaved |= {part}
        self.revision += 1


@functools.lru_cache(maxsize=8)
def kernel_of(image: Image) -> Kernel:
    """Return the kernel whose package is installed, dated as its file is."""
    name = kernel_package(image.packages)
    release = name.removeprefix("linux-image-")
    boot = image.inodes[(image.inodes[ROOT_NUMBER].entries or {})["boot"]]
    built = time.gmtime(image.inodes[(boot.entries or {})[f"vmlinuz-{release}"]].mtime)
    build = f"{image.packages[name].version} ({time.strftime('%Y-%m-%d', built)})"
    return Kernel(release, f"#1 SMP PREEMPT_DYNAMIC Debian {build}")


def _pid(count: int) -> int:
    return FIRST_FREE_PID + count % (PID_MAX - FIRST_FREE_PID)


def _process_count(service: Service) -> int:
    return sum(daemon.count for daemon in service.processes)


def _restored(record: Record | None, part: str) -> dict[str, Any]:
    rows, row_type = record.value() if record else {}, _ROWS[part]
    return {key: row_type(*row) if row and row_type else row for key, row in rows.items()}

"""The machine beside its files: name, clock, services, packages, mounts, logins and log."""

import calendar
import copy
import functools
import re
import time
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from cachetools import LRUCache, cached

from shellgames.memory import log_messages
from shellgames.memory.architectures import ARCHITECTURES
from shellgames.memory.decoy import DAY_S, HOUR_S, Decoy
from shellgames.memory.image import Image
from shellgames.memory.logbook import PRIORITIES, Entry, Logbook
from shellgames.memory.logins import PastLogin
from shellgames.memory.packages import Package, kernel_package
from shellgames.memory.persona import Service
from shellgames.memory.records import Delta, Record, Snapshot
from shellgames.memory.tree import ROOT_NUMBER

PID_MAX, SMALL_PID_MAX = 4_194_304, 32_768
FIRST_FREE_PID = 4000  # lower ones went to what started at boot
LOGINS_KEPT = 100
COMMANDS_KEPT = 8  # of those, the ones without a terminal
CONNECTION_PAUSE_S = 600  # between two channels; later, the same port is taken for a new connection
NEVER = 1e18  # JSON has no infinity
TOLD = 32
SESSIONS_PER_HOUR = 3  # cron's count too
BUILDS_KEPT = 200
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
    result: str = ""  # why it failed, in systemd's words
    status: int | None = None  # of its last main process; minus the signal that ended it
    restarts: int = 0


class Outage(NamedTuple):
    """A time in which a unit or a crontab that the host came with did nothing."""

    name: str
    began: float
    ended: float = NEVER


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


class Told(NamedTuple):
    """What a model has answered, so that it can agree with itself."""

    family: str  # the program's package, or else its name
    command: str
    output: str
    repeatable: bool


# Each changeable part is one record, and is replaced, never changed in place: forks share it.
_ROWS: dict[str, Any] = {
    "services": ServiceState,
    "packages": Package,
    "detached": Detached,
    "mounts": Mount,
    "logins": PastLogin,
    "settings": None,
    "outages": Outage,
    "boots": None,
    "marks": None,
    "built": None,
    "told": Told,
}


class Machine:
    def __init__(self, image: Image, decoy: Decoy, snapshot: Snapshot) -> None:
        self.image = image
        self.persona = image.persona
        self.decoy = decoy
        self._parts = {part: _restored(snapshot.get(f"machine/{part}"), part) for part in _ROWS}
        self._unsaved: frozenset[str] = frozenset()
        self.loaded = time.time()
        new = {"first_seen": int(self.loaded) // HOUR_S * HOUR_S, "steady_ages": True}
        stored = snapshot["machine"].value() if "machine" in snapshot else new
        # The host's past is laid out before this moment, and must then stay as it was seen.
        self.first_seen: int = stored["first_seen"]
        self.steady_ages = bool(stored.get("steady_ages"))
        salt = decoy.number("file times", 1 << 20, 1 << 30) | 1
        self._upgrade_delay_s = salt % (6 * DAY_S) + DAY_S
        self.boots: tuple[int, ...] = (
            self._first_boot(),
            *self._parts["boots"].values(),
        )
        self.logbook = Logbook(snapshot)
        self._pids_per_hour = decoy.number("pids", 200, 700)
        self._last_pid: int = stored.get("pid", 0)
        self._last_session: int = stored.get("session", 0)
        self.neighbours: tuple[str, ...] = ()  # lately spoken to; like ARP's entries, not saved
        self.revision = 0  # grows with each change

    def _first_boot(self) -> int:
        """A host cannot have been up for longer than it has had its kernel."""
        booted = self.decoy.last_boot(self.first_seen)
        built = re.search(r"\((\d{4})-(\d\d)-(\d\d)\)", self.kernel.version)
        if not (built and self.steady_ages):
            return booted
        installed = self.upgraded_at(calendar.timegm((*map(int, built.groups()), 23, 59, 59)))
        return max(booted, int(installed) + self.decoy.number("reboot delay", 200, 3000))

    @property
    def newest_upgrade(self) -> int:
        """Views that were stored without `steady_ages` keep the times that their visitors saw."""
        return (self.first_seen // DAY_S - 1) * DAY_S if self.steady_ages else self.boots[0]

    def upgraded_at(self, built: float) -> float:
        """Return when the host installed a package that was built at this time."""
        return min(built + self._upgrade_delay_s, self.newest_upgrade)

    @property
    def boot_time(self) -> int:
        return self.boots[-1]

    def boot_before(self, moment: float) -> int:
        earlier = (booted for booted in reversed(self.boots) if booted <= moment)
        return next(earlier, 0) or self.decoy.last_boot(self.boots[0])

    def boot_id(self, booted: int) -> str:
        return self.decoy.uuid(f"boot {booted}")

    def reboot(self, moment: int) -> None:
        """Forget all that lasts only while the machine runs."""
        stay_down = {
            name: ServiceState(False, False, 0, moment)
            for name, state in self.services.items()
            if name in self.persona.services and not state.enabled
        }
        for name in self._parts["services"].keys() - stay_down.keys():
            self.end_outage(name if "." in name[-7:] else f"{name}.service")
        self._replace("services", stay_down)
        for part in ("detached", "mounts", "settings"):
            self._replace(part, {})
        self._put("boots", {str(moment): moment})
        self.boots, self._last_pid, self._last_session = (*self.boots, moment), 0, 0

    @property
    def has_systemd(self) -> bool:
        return "systemd" in self.image.packages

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
    def architecture(self) -> str:
        """As `uname -m` gives it."""
        return ARCHITECTURES[self.persona.system.architecture].uname

    @property
    def kernel(self) -> Kernel:
        return kernel_of(self.image)

    @property
    def settings(self) -> Mapping[str, str]:
        """The sysctls, and the like, that a visitor has changed."""
        return self._parts["settings"]

    def change_setting(self, name: str, value: str) -> None:
        self._put("settings", {name: value})

    @property
    def marks(self) -> Mapping[str, float]:
        """When things last happened, such as a job's run. Unlike settings, they outlast a boot."""
        return self._parts["marks"]

    def mark(self, name: str, moment: float) -> None:
        self._drop("marks", name)  # so that the oldest go first
        self._put("marks", {name: moment})

    def log(
        self,
        tag: str,
        message: str,
        pid: int = 0,
        facility: str = "daemon",
        priority: str = "info",
        unit: str = "",
    ) -> None:
        """Add to the journal, and so to syslog or auth.log."""
        self.log_all([Entry(0, tag, message, pid, facility, PRIORITIES.index(priority), unit)])

    def log_line(self, log: str, line: str) -> None:
        """Add a finished line to the web server's "access" or "error" log."""
        self.log_all([Entry(0, "", line, 0, log)])

    def log_all(self, entries: Iterable[Entry]) -> None:
        """Add entries. Those that have no time get the present."""
        host = self.settings.get("kernel.hostname", "")
        for entry in entries:
            self.logbook.add(entry._replace(time=entry.time or time.time(), host=host))

    def note_built(self, shasum: str) -> None:
        """Remember a binary that a linker made here, which unlike an upload may really run."""
        self._put("built", {shasum: True})

    def has_built(self, shasum: str) -> bool:
        return shasum in self._parts["built"]

    @property
    def told(self) -> list[Told]:
        return [*self._parts["told"].values()]

    def tell(self, told: Told) -> None:
        self._replace("told", {str(n): each for n, each in enumerate([*self.told, told][-TOLD:])})

    def next_pid(self) -> int:
        """Pids follow the clock, as on a host with other work."""
        self._last_pid = max(self._last_pid + 1, self._pids_until(time.time()))
        return self.last_pid

    def pid_at(self, moment: float) -> int:
        """Return the pid that a process got at some time in the past."""
        return self._pid(self._pids_until(moment))

    def _pids_until(self, moment: float) -> int:
        return int((moment - self.boot_before(moment)) * self._pids_per_hour / HOUR_S)

    def sessions_until(self, moment: float) -> int:
        return 1 + int((moment - self.boot_before(moment)) * SESSIONS_PER_HOUR / HOUR_S)

    @property
    def last_pid(self) -> int:
        return self._pid(self._last_pid)

    @property
    def pid_max(self) -> int:
        """systemd raises the kernel's own limit."""
        return PID_MAX if self.has_systemd else SMALL_PID_MAX

    def _pid(self, count: int) -> int:
        return FIRST_FREE_PID + count % (self.pid_max - FIRST_FREE_PID)

    @property
    def packages(self) -> Mapping[str, Package]:
        changed = self._parts["packages"]
        if not changed:
            return self.image.packages
        return {name: each for name, each in {**self.image.packages, **changed}.items() if each}

    def add_package(self, package: Package) -> None:
        """Note a package as installed. `personas.packages.install` also makes its files."""
        self._put("packages", {package.name: package})
        self.log_all(log_messages.package_changed(time.time(), "install", package))
        for name, service in self.persona.services.items():
            if service.package == package.name and service.enabled:
                self.start_service(name, again=True)

    def remove_package(self, name: str) -> None:
        if package := self.packages.get(name):
            self.log_all(log_messages.package_changed(time.time(), "remove", package))
        self._put("packages", {name: None})

    @property
    def services(self) -> dict[str, ServiceState]:
        """Every service that the host has, running or not, by name without `.service`.

        Other kinds of unit are here too, by their full names, once a visitor has changed them.
        """
        packages = self.packages
        states = {
            name: state
            for name, state in _states_at_boot(self.image, self.decoy, self.boot_time).items()
            if (package := self.persona.services[name].package) is None or package in packages
        }
        for name, state in self._parts["services"].items():
            if state and (name in states or name not in self.persona.services):
                states[name] = state
        return states

    @property
    def at_boot(self) -> dict[str, ServiceState]:
        """The services that the untouched host runs."""
        return _running_at_boot(self.image, self.decoy, self.boot_time)

    @property
    def changed_services(self) -> Mapping[str, ServiceState]:
        return self._parts["services"]

    def service_definition(self, name: str) -> Service:
        """Return a service's description, processes and sockets: none, if a visitor added it."""
        return self.persona.services.get(name) or Service()

    def start_service(self, name: str, *, again: bool = False) -> None:
        """Start a service unless it runs, or restart it `again`. An unknown name is added."""
        state = self._service(name)
        if again or not state.running:
            self.stop_service(name)
            count = _process_count(self.service_definition(name))
            pids = [self.next_pid() for _ in range(max(count, 1))]
            self.set_service(name, ServiceState(True, state.enabled, pids[0], time.time()))
            self.end_outage(f"{name}.service")
            if self.has_systemd:
                self.log_all(log_messages.started(name, self._title(name), pids[0]))

    def stop_service(self, name: str) -> None:
        if (state := self._service(name)).running:
            if self.has_systemd:
                self.log_all(log_messages.stopped(f"{name}.service", self._title(name)))
            self.set_service(name, state._replace(running=False, started=time.time(), status=0))
            self.begin_outage(f"{name}.service")

    def set_service(self, name: str, state: ServiceState) -> None:
        self._put("services", {name: state})

    def _title(self, name: str) -> str:
        return f"{name}.service - {self.service_definition(name).description}".removesuffix(" - ")

    def begin_outage(self, name: str) -> None:
        if not self.was_down(now := time.time(), name):
            self._put("outages", {f"{name} {now}": Outage(name, now)})

    def end_outage(self, name: str) -> None:
        for key, outage in self._parts["outages"].items():
            if outage.name == name and outage.ended == NEVER:
                self._put("outages", {key: outage._replace(ended=time.time())})

    def was_down(self, moment: float, *names: str) -> bool:
        outages = self._parts["outages"]
        return bool(outages) and any(
            name in names and began <= moment < ended for name, began, ended in outages.values()
        )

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
    def visits(self) -> list[PastLogin]:
        """The visitor's own logins, oldest first."""
        return [*self._parts["logins"].values()]

    def log_login(self, login: PastLogin, uid: int, key: str = "") -> PastLogin:
        """Log a channel's start. `key` is the kind and fingerprint of a public key.

        A later channel of the same connection gets its pid and number, and logs nothing.
        """
        same = [
            each
            for each in self.visits
            if (each[:2], each.port) == (login[:2], login.port)
            and each.started > self.boot_time
            and (not each.ended or each.ended > login.started - CONNECTION_PAUSE_S)
        ]
        if same:
            login = login._replace(pid=same[-1].pid, number=same[-1].number)
            if all(each.ended for each in same):  # the connection had not ended after all
                self.logbook.retract(log_messages.logged_out(login, self._logind))
        else:
            self._last_session = max(self._last_session + 1, self.sessions_until(login.started))
            login = login._replace(number=self._last_session)
            self.log_all(log_messages.logged_in(login, uid, key, self._logind))
        unseen = [k for k, each in self._parts["logins"].items() if not each.terminal]
        for old in unseen[:-COMMANDS_KEPT]:
            self._drop("logins", old)
        self._put("logins", {f"{login.started} {login.terminal}": login})
        return login

    def log_logout(self, login: PastLogin) -> None:
        self._put(
            "logins", {f"{login.started} {login.terminal}": login._replace(ended=time.time())}
        )
        if not any(each.pid == login.pid and not each.ended for each in self.visits):
            self.log_all(log_messages.logged_out(login, self._logind))

    @property
    def _logind(self) -> int:
        state = self.services.get("systemd-logind")
        return state.pid if state and state.running else 0

    @classmethod
    def booted_at(cls, image: Image, decoy: Decoy, boots: tuple[int, ...]) -> "Machine":
        """Return an untouched machine that booted at these times."""
        machine = cls(image, decoy, {})
        machine.boots = boots
        return machine

    @classmethod
    def untouched(cls, image: Image, decoy: Decoy, first_seen: int) -> "Machine":
        """Return the machine as it was when a view first saw it."""
        return cls(image, decoy, {"machine": Record.of({"first_seen": first_seen})})

    def fork(self) -> "Machine":
        twin = copy.copy(self)
        twin._unsaved, twin.logbook = frozenset(), self.logbook.fork()
        return twin

    def take_changes(self) -> Delta:
        delta: Delta = {f"machine/{part}": Record.of(self._parts[part]) for part in self._unsaved}
        self._unsaved = frozenset()
        delta |= self.logbook.take_changes()
        if delta:
            origin = {"first_seen": self.first_seen, "steady_ages": self.steady_ages}
            counters = {"pid": self._last_pid, "session": self._last_session}
            delta["machine"] = Record.of(origin | counters)
        return delta

    def _put(self, part: str, changes: Mapping[str, object]) -> None:
        rows = {**self._parts[part], **changes}
        limit = {
            "logins": LOGINS_KEPT,
            "services": ADDITIONS_KEPT + len(self.persona.services),
            "detached": ADDITIONS_KEPT,
            "mounts": ADDITIONS_KEPT,
            "outages": ADDITIONS_KEPT,
            "boots": ADDITIONS_KEPT,
            "marks": 8 * ADDITIONS_KEPT,
            "built": BUILDS_KEPT,
        }.get(part)
        self._replace(part, dict([*rows.items()][-limit:]) if limit else rows)

    def _drop(self, part: str, key: str) -> None:
        self._replace(part, {name: row for name, row in self._parts[part].items() if name != key})

    def _replace(self, part: str, rows: dict[str, Any]) -> None:
        self._parts = {**self._parts, part: rows}
        self._unsaved |= {part}
        self.revision += 1


@functools.lru_cache(maxsize=8)
def _kernel_built(image: Image) -> int:
    release = kernel_package(image.packages).removeprefix("linux-image-")
    boot = image.inodes[(image.inodes[ROOT_NUMBER].entries or {})["boot"]]
    return int(image.inodes[(boot.entries or {})[f"vmlinuz-{release}"]].mtime)


@functools.lru_cache(maxsize=8)
def kernel_of(image: Image) -> Kernel:
    """Return the persona's kernel, or else the one that is installed, dated as its file is."""
    if (system := image.persona.system).kernel:
        return Kernel(system.kernel, system.kernel_build)
    name = kernel_package(image.packages)
    release = name.removeprefix("linux-image-")
    built = _kernel_built(image)
    build = f"{image.packages[name].version} ({time.strftime('%Y-%m-%d', time.gmtime(built))})"
    return Kernel(release, f"#1 SMP PREEMPT_DYNAMIC Debian {build}")


@cached(LRUCache(256), key=lambda image, decoy, booted: (image, decoy.seed, booted))
def _states_at_boot(image: Image, decoy: Decoy, booted: int) -> dict[str, ServiceState]:
    states, pid = {}, decoy.number("first daemon", 230, 290)
    for order, (name, service) in enumerate(image.persona.services.items()):
        started = booted + 2 + min(order, 24) / 8 + pid % 97 / 1000
        states[name] = ServiceState(service.enabled, service.enabled, pid, started)
        pid += _process_count(service) + decoy.number(f"pid {name}", 1, 40)
    return states


@functools.lru_cache(maxsize=256)
def _running_at_boot(image: Image, decoy: Decoy, booted: int) -> dict[str, ServiceState]:
    return {
        name: state
        for name, state in _states_at_boot(image, decoy, booted).items()
        if state.running and image.persona.services[name].package in (None, *image.packages)
    }


def _process_count(service: Service) -> int:
    return sum(daemon.count for daemon in service.processes)


def _restored(record: Record | None, part: str) -> dict[str, Any]:
    rows, row_type = record.value() if record else {}, _ROWS[part]
    return {key: row_type(*row) if row and row_type else row for key, row in rows.items()}

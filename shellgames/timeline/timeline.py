"""One view's history: the host's computed entries and the visitor's stored ones, in order."""

import functools
import time
from collections import defaultdict
from collections.abc import Collection, Iterator

from shellgames.memory.decoy import DAY_S
from shellgames.memory.inode import ROOT
from shellgames.memory.logbook import Entry
from shellgames.memory.logins import PastLogin
from shellgames.memory.lookup import Lookup
from shellgames.memory.machine import Machine
from shellgames.memory.memory import Memory
from shellgames.memory.tree import FileTree
from shellgames.timeline import host, staff
from shellgames.timeline.requests import requests_on
from shellgames.timeline.upgrades import package_history

OWN_LOGS = ("access", "error", "dpkg", "apt")  # facilities that bypass syslog and the journal
DAYS_BEFORE_BOOT = 9
DAYS_BEFORE_VISIT = 42  # more than the rotations of syslog reach
BOOT_S = 60  # a boot and the shutdown before it log within this of its time


class Timeline:
    def __init__(self, machine: Machine, tree: FileTree) -> None:
        self.machine = machine
        self.stock = host.stock_of(machine, tree)
        self._tree = tree
        self._stored: tuple[int, dict[int, list[Entry]]] = -1, {}
        booted, seen = machine.boots[0], machine.first_seen
        begins = min(booted - DAYS_BEFORE_BOOT * DAY_S, seen - DAYS_BEFORE_VISIT * DAY_S)
        self.begins = int(begins) // DAY_S * DAY_S  # of the journal and of wtmp

    @classmethod
    def of(cls, memory: Memory) -> "Timeline":
        return cls(memory.machine, memory.tree)

    def days(self, start: float, end: float) -> range:
        return range(int(max(start, self.begins)) // DAY_S, int(end) // DAY_S + 1)

    def system_log(self, day: int, units: Collection[str] | None = None) -> list[Entry]:
        """Return a day's entries for syslog, those still to come included.

        With `units`, entries about other units may be left out, which is much faster.
        """
        machine = self.machine
        entries = [each for each in self._stored_on(day) if each.facility not in OWN_LOGS]
        if login := staff.login_on(machine, day):
            entries += staff.entries_of(machine, login)
        for booted in machine.boots:
            if (booted - BOOT_S) // DAY_S <= day <= (booted + BOOT_S) // DAY_S:
                at_boot = host.boot_entries(self.stock, machine, booted)
                entries += (each for each in at_boot if each.time // DAY_S == day)
        if units is None or not self._routine_units.isdisjoint(units):
            runs = host.routine(self.stock, machine.image, machine.decoy, machine.boots, day)
            for origin, run in runs:
                if not machine.was_down(run[0].time, origin, run[0].unit):
                    entries += run
        return sorted(entries, key=_time)

    def own_log(self, facility: str, day: int) -> list[Entry]:
        machine = self.machine
        entries = [each for each in self._stored_on(day) if each.facility == facility]
        if facility == "access" and "nginx" in machine.at_boot:
            requests = requests_on(machine.decoy, machine.persona.requests, day)
            entries += (e for e in requests if not machine.was_down(e.time, "nginx.service"))
        return sorted(entries, key=_time)

    def package_log(self, facility: str) -> list[Entry]:
        """Return all that "dpkg" or "apt" has ever logged."""
        entries = (*self._packages, *self.machine.logbook.entries)
        return [each for each in entries if each.facility == facility]

    def journal(
        self,
        start: float = 0,
        end: float | None = None,
        *,
        units: Collection[str] | None = None,
        newest_first: bool = False,
    ) -> Iterator[list[Entry]]:
        """Yield the entries after `start`, a day at a time so that a reader can pause."""
        end, step = min(time.time(), end or time.time()), -1 if newest_first else 1
        for day in self.days(start, end)[::step]:
            entries = self.system_log(day, units)
            yield [each for each in entries if start < each.time <= end][::step]

    def kernel_buffer(self, after: float = 0) -> list[Entry]:
        """Return what `dmesg` shows. Until the journal runs, systemd logs there too."""
        machine, booted = self.machine, self.machine.boot_time
        journal = machine.at_boot.get("systemd-journald")
        early = journal.started + 0.01 if journal else 0
        at_boot = host.boot_entries(self.stock, machine, booted) if after < booted + BOOT_S else []
        entries = (
            each
            for each in (*at_boot, *machine.logbook.entries)
            if each.time > max(after, booted - 1e-3)
            and (each.facility == "kern" or each.time < early)
        )
        return sorted(entries, key=_time)

    def staff_logins(self) -> list[PastLogin]:
        logins = (staff.login_on(self.machine, day) for day in self.days(0, time.time()))
        return [login for login in logins if login]

    def logins(self) -> list[PastLogin]:
        """Return the logins with a terminal, oldest first."""
        logins = [*self.staff_logins(), *(each for each in self.machine.visits if each.terminal)]
        return sorted(logins, key=lambda login: login.started)

    def last_login(self, user: str) -> PastLogin | None:
        past = (staff.login_on(self.machine, day) for day in self.days(0, time.time())[::-1])
        logins = [each for each in self.machine.visits if each.terminal and each.user == user]
        if newest := next((each for each in past if each and each.user == user), None):
            logins.insert(0, newest)
        return max(reversed(logins), key=lambda login: login.started, default=None)

    @functools.cached_property
    def _packages(self) -> list[Entry]:
        return package_history(self.machine, Lookup(self._tree.pristine(), ROOT))

    @functools.cached_property
    def _routine_units(self) -> set[str]:
        timers = (unit for unit in self.stock.booted.values() if unit.kind == "timer")
        return {"cron.service", *(timer.triggered for timer in timers)}

    def _stored_on(self, day: int) -> list[Entry]:
        logbook = self.machine.logbook
        if self._stored[0] != logbook.revision:
            self._stored = logbook.revision, defaultdict(list)
            for entry in logbook.entries:
                self._stored[1][int(entry.time) // DAY_S].append(entry)
        return self._stored[1].get(day, [])


def _time(entry: Entry) -> float:
    return entry.time

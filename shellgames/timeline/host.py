"""What a host runs by itself, as its image's files say: at boot, from cron and on timers."""

import functools
from collections.abc import Iterator

from shellgames.memory import log_messages
from shellgames.memory.decoy import DAY_S, Decoy
from shellgames.memory.image import Image
from shellgames.memory.inode import ROOT
from shellgames.memory.log_messages import about_unit, in_turn
from shellgames.memory.logbook import Entry
from shellgames.memory.lookup import Lookup
from shellgames.memory.machine import Machine
from shellgames.memory.tree import FileTree
from shellgames.timeline.crontabs import CronJob, cron_jobs
from shellgames.timeline.kernel_messages import KERNEL_S, kernel_messages
from shellgames.timeline.timers import Timer
from shellgames.timeline.units import Unit, Units

RUNS_PER_DAY = 288  # of one job; an image with busier ones logs only the first
_REACHED = {
    "target": "Reached target",
    "socket": "Listening on",
    "mount": "Mounted",
    "automount": "Set up automount",
    "slice": "Created slice",
}


class Stock:
    """The jobs and units of an image. Reading them is slow, so it is done once."""

    def __init__(self, machine: Machine, tree: FileTree) -> None:
        self._files = Lookup(tree.pristine(), ROOT)
        self._machine = Machine.untouched(machine.image, machine.decoy, machine.first_seen)
        self.job_inodes: frozenset[int] = frozenset()  # what the scheduler reads, once it has

    @functools.cached_property
    def jobs(self) -> frozenset[CronJob]:
        return frozenset(cron_jobs(self._files))

    @functools.cached_property
    def units(self) -> Units:
        return Units(self._files, self._machine)

    @functools.cached_property
    def booted(self) -> dict[str, Unit]:
        """The units that a boot starts, the persona's services among them."""
        if not self._machine.has_systemd:
            return {}
        services = self._machine.persona.services
        units = {
            name: unit
            for name, unit in self.units.at_boot().items()
            if unit.key not in services and (unit.kind != "service" or is_oneshot(unit))
        }
        running = (name for name, state in self._machine.services.items() if state.running)
        return units | {self.units[name].name: self.units[name] for name in running}


def is_oneshot(unit: Unit) -> bool:
    return unit.get("Type") == "oneshot"


_stocks: dict[Image, Stock] = {}


def stock_of(machine: Machine, tree: FileTree) -> Stock:
    if machine.image not in _stocks:
        _stocks[machine.image] = Stock(machine, tree)
    return _stocks[machine.image]


def unit_started(unit: Unit, pid: int = 0) -> list[Entry]:
    """Return what systemd logs when a unit starts and all goes well."""
    if unit.kind != "service":
        return about_unit(unit.name, f"{_REACHED.get(unit.kind, 'Started')} {unit.title}.")
    if not is_oneshot(unit):
        entries = log_messages.started(unit.key, unit.title, pid)
        return entries[unit.get("Type", "simple") in ("simple", "idle") :]
    entries = log_messages.ran_once(unit.name, unit.title)
    return entries[::2] if unit.says("RemainAfterExit") else entries


def started_at_boot(stock: Stock, machine: Machine, unit: Unit, booted: float) -> float:
    if state := machine.at_boot.get(unit.key):
        return booted + state.started - machine.boot_time
    is_late = unit.name in ("multi-user.target", "graphical.target", "getty.target")
    last_s = max((each.started - machine.boot_time for each in machine.at_boot.values()), default=3)
    order = [*stock.booted].index(unit.name) / len(stock.booted)
    return booted + (last_s + 0.3 + order / 10 if is_late else KERNEL_S + 0.1 + order * 0.4)


def boot_entries(stock: Stock, machine: Machine, booted: float) -> list[Entry]:
    entries = [*kernel_messages(machine, booted)]
    for unit in stock.booted.values():
        state = machine.at_boot.get(unit.key)
        moment = started_at_boot(stock, machine, unit, booted)
        entries += in_turn(moment, unit_started(unit, state.pid if state else 0))
        if state and unit.kind == "service":
            entries += in_turn(booted - 1 - (moment - booted) / 4, _stopped(unit))
    if stock.booted:
        total_s = max(entry.time for entry in entries) + 0.02 - booted
        spans = f"{KERNEL_S:.3f}s (kernel) + {total_s - KERNEL_S:.3f}s (userspace) = {total_s:.3f}s"
        entries += in_turn(booted + total_s, about_unit("", f"Startup finished in {spans}."))
    return entries


def _stopped(unit: Unit) -> list[Entry]:
    return log_messages.stopped(unit.name, unit.title)


@functools.lru_cache(maxsize=128)
def routine(
    stock: Stock, image: Image, decoy: Decoy, boots: tuple[int, ...], day: int
) -> tuple[tuple[str, list[Entry]], ...]:
    """Return one day's runs, each with the crontab's path or the timer's name."""
    machine = Machine.booted_at(image, decoy, boots)
    return (*_cron_runs(stock, machine, day), *_timer_runs(stock, machine, day))


def _cron_runs(stock: Stock, machine: Machine, day: int) -> Iterator[tuple[str, list[Entry]]]:
    for job in sorted(stock.jobs, key=repr) if "cron" in machine.at_boot else ():
        account = machine.persona.accounts.get(job.user)
        moments = [*job.schedule.times_on(day)] if job.schedule else []
        for moment in moments[:RUNS_PER_DAY] if account else ():
            delay_s = 1 + machine.decoy.number(f"cron {moment}", 0, 900_000) / 1e6
            entries = log_messages.cron_run(
                job.user, account.uid if account else 0, job.shell_line[0], machine.pid_at(moment)
            )
            yield job.table, in_turn(moment + delay_s, entries)


def _timer_runs(stock: Stock, machine: Machine, day: int) -> Iterator[tuple[str, list[Entry]]]:
    for unit in (each for each in stock.booted.values() if each.kind == "timer"):
        service, booted = stock.units[unit.triggered], machine.boot_before(day * DAY_S)
        timer, moment = Timer(unit, machine, booted, booted), day * DAY_S - 0.001
        for _ in range(RUNS_PER_DAY):
            moment = timer.after(moment) or (day + 1) * DAY_S
            if moment >= (day + 1) * DAY_S:
                break
            delay_s = machine.decoy.number(f"timer {moment}", 20_000, 900_000) / 1e6
            entries = log_messages.ran_once(service.name, service.title)
            yield unit.name, in_turn(moment + delay_s, entries)

"""How busy the machine is: load, CPU time and memory, all reckoned from its processes."""

import json
import math
import time
from typing import NamedTuple

from shellgames.kernel.processes import daemons
from shellgames.memory.devices import total_ram_kb
from shellgames.memory.machine import Machine

TICKS_PER_S = 100
HUGE_PAGE_KB = 2048
SWAP_FILES = 8


class Ram(NamedTuple):
    """In KiB."""

    total: int
    free: int
    available: int
    buffers: int
    cached: int
    reclaimable: int
    shared: int
    anonymous: int
    huge_pages: int
    swap_total: int
    swap_used: int

    @property
    def used(self) -> int:
        return self.total - self.available

    @property
    def cache(self) -> int:
        return self.cached + self.reclaimable

    @property
    def swap_free(self) -> int:
        return self.swap_total - self.swap_used


class Ticks(NamedTuple):
    """The time that all processors have spent since boot, in /proc/stat's order."""

    user: int
    nice: int
    system: int
    idle: int
    waiting: int


def swap_files(machine: Machine) -> dict[str, int]:
    """Return the size in KiB of each file that a visitor has added to the swap."""
    return dict(json.loads(machine.settings.get("swap files", "{}")))


def set_swap_files(machine: Machine, files: dict[str, int]) -> None:
    machine.change_setting("swap files", json.dumps(dict([*files.items()][:SWAP_FILES])))


def ram(machine: Machine) -> Ram:
    def pages(kb: float) -> int:
        return int(kb) // 4 * 4

    total = total_ram_kb(machine)
    drift = 1 + 0.01 * _wave(machine, 300, step_s=5)
    anonymous = pages(min(sum(task.rss_kb for task in daemons(machine)) * drift, total * 0.8))
    spare = total - anonymous - pages(total * 0.02 + 90_000)
    wanted = machine.settings.get("vm.nr_hugepages", "0")
    huge_pages = min(int(wanted) if wanted.isdecimal() else 0, spare // 2 // HUGE_PAGE_KB)
    spare -= huge_pages * HUGE_PAGE_KB
    cache = spare * machine.decoy.number("cache", 45, 80) / 100
    buffers, cached, reclaimable = pages(cache * 0.05), pages(cache * 0.88), pages(cache * 0.07)
    shared = pages(total * 0.004)
    swap = max(0, (machine.persona.hardware.swap_mb << 10) - 4) * (
        machine.settings.get("swap") != "off"
    )
    return Ram(
        *(total, spare - buffers - cached - reclaimable, pages(spare - shared - cache * 0.02)),
        *(buffers, cached, reclaimable, shared, anonymous, huge_pages),
        swap_total=swap + sum(swap_files(machine).values()),
        swap_used=min(swap, machine.decoy.number("swap", 1, 200) * 256),
    )


def busy_cpus(machine: Machine) -> float:
    busy = sum(task.cpu_percent for task in daemons(machine)) / 100
    return min(busy, machine.persona.hardware.cpus)


def load_averages(machine: Machine) -> tuple[float, ...]:
    busy = busy_cpus(machine)
    swings = ((0.11, 170), (0.06, 800), (0.03, 2500))
    return tuple(busy + size * (1 + _wave(machine, period_s, 5)) for size, period_s in swings)


def ticks(machine: Machine) -> Ticks:
    """Counters only grow, so they follow the persona's services, whatever has been stopped."""
    hardware, services = machine.persona.hardware, machine.persona.services.values()
    usual = sum(each.cpu_percent * each.count for s in services for each in s.processes) / 100
    elapsed = machine.uptime_s * TICKS_PER_S
    busy = elapsed * min(usual + 0.01, hardware.cpus * 0.9)
    user, nice, system, waiting = (int(busy * share) for share in (0.78, 0.002, 0.19, 0.028))
    return Ticks(user, nice, system, int(elapsed * hardware.cpus - busy), waiting)


def since_boot(machine: Machine, purpose: str, usual_per_s: int) -> int:
    """Return a counter, such as that of interrupts, which grows at about the usual rate."""
    return int(machine.uptime_s * usual_per_s * machine.decoy.number(purpose, 700, 1300) / 1000)


def _wave(machine: Machine, period_s: int, step_s: int) -> float:
    angle = time.time() // step_s * step_s / period_s * math.tau + machine.boot_time % 1000
    return 0.6 * math.sin(angle) + 0.4 * math.sin(angle * 2.7)

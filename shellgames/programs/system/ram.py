"""free, vmstat and slabtop."""

import asyncio
import itertools
import math
import time
from collections.abc import Iterable

from shellgames.kernel import usage
from shellgames.kernel.procfs.statistics import disk_counters
from shellgames.memory.devices import DISK
from shellgames.memory.machine import Machine
from shellgames.posix.errors import Failure, UsageError
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.system.procps import SHORTEST_PAUSE_S, clock, number

_BINARY = {"b": 0, "k": 1, "m": 2, "g": 3, "tebi": 4, "pebi": 5}
_DECIMAL = {"kilo": 1, "mega": 2, "giga": 3, "tera": 4, "peta": 5}
_VMSTAT_UNITS = {"k": 1000, "K": 1024, "m": 1_000_000, "M": 1 << 20}
_VMSTAT_GROUPS = (
    "procs -----------memory---------- ---swap-- -----io---- -system-- ------cpu-----",
    "--procs-- -----------------------memory---------------------- ---swap-- -----io---- "
    "-system-- --------cpu--------",
)
_VMSTAT_NAMES = "r b swpd free buff cache si so bi bo in cs us sy id wa st"
_WIDE_WIDTHS = (4, 4, 12, 12, 12, 12, 4, 4, 5, 5, 4, 4, 3, 3, 3, 3, 3)
_DISK_HEADER = (
    "disk- ------------reads------------ ------------writes----------- -----IO------",
    "       total merged sectors      ms  total merged sectors      ms    cur    sec",
)
_VMSTAT_WIDTHS = (2, 2, 6, 6, 6, 6, 4, 4, 5, 5, 4, 4, 2, 2, 2, 2, 2)


@program(
    "free",
    options="b|bytes k|kibi m|mebi g|gibi tebi pebi kilo mega giga tera peta h|human si l|lohi "
    "t|total w|wide s|seconds= c|count=",
    lacks="v|committed V",
    short_name=True,
)
async def free(call: Call) -> int:
    options = call.options
    if sum(key in _BINARY or key in _DECIMAL for key, _ in options.given) > 1:
        raise Failure("Multiple unit options don't make sense.")
    if call.operands:
        raise UsageError("")
    seconds, count = options.get("s", "1"), options.get("c")
    pause_s = number(seconds, f"seconds argument failed: '{seconds}'")
    repeats = "s" in options or count is not None
    rounds = number(count, f"failed to parse count argument: '{count}'") if count else math.inf
    for done in itertools.count(1):
        await call.print(*_free_table(call))
        if not repeats or done >= rounds:
            break
        await call.print("")
        await asyncio.sleep(max(pause_s, SHORTEST_PAUSE_S))
    return 0


def _free_table(call: Call) -> list[str]:
    options, ram = call.options, usage.ram(call.memory.machine)
    unit = options.last_of(*_BINARY, *_DECIMAL) or "k"
    base = 1000 if "si" in options or unit in _DECIMAL else 1024

    def row(label: str, *sizes_kb: int) -> str:
        scale = base ** (_BINARY | _DECIMAL)[unit]
        sizes = (_human(kb, base) if "h" in options else (kb << 10) // scale for kb in sizes_kb)
        return f"{label:<8}" + "".join(f"{size:>12}" for size in sizes)

    cache = {"buffers": ram.buffers, "cache": ram.cache}
    columns = {"total": ram.total, "used": ram.used, "free": ram.free, "shared": ram.shared}
    columns |= cache if "w" in options else {"buff/cache": sum(cache.values())}
    columns["available"] = ram.available
    rows = [" " * 8 + "".join(f"{name:>12}" for name in columns), row("Mem:", *columns.values())]
    if "l" in options:
        rows += [row("Low:", ram.total, ram.total - ram.free, ram.free), row("High:", 0, 0, 0)]
    rows.append(row("Swap:", ram.swap_total, ram.swap_used, ram.swap_free))
    if "t" in options:
        sums = ram.total + ram.swap_total, ram.used + ram.swap_used, ram.free + ram.swap_free
        rows.append(row("Total:", *sums))
    return rows


def _human(size_kb: int, base: int) -> str:
    """Use the smallest unit in which the number takes three characters, or four for bytes."""
    size = size_kb << 10
    if size < 1000:
        return f"{size}B"
    forms = (
        digits + unit + "i" * (base == 1024)
        for power, unit in enumerate("KMGTP", start=1)
        for digits in (f"{size / base**power:.1f}", str(size // base**power))
        if len(digits) <= 3
    )
    return next(forms)


@program(
    "vmstat",
    options="n|one-header s|stats S|unit= d|disk t|timestamp f|forks a|active w|wide",
    lacks="m D p= y h V",
    short_name=True,
)
async def vmstat(call: Call) -> int:
    machine, unit = call.memory.machine, call.options.get("S", "K")
    if unit not in _VMSTAT_UNITS:
        raise Failure("-S requires k, K, m or M (default is KiB)")
    if "s" in call.options:
        await call.print(*_statistics(machine, unit))
        return 0
    if "f" in call.options:
        await call.print(f"{machine.last_pid:13} forks")
        return 0
    if "d" in call.options:
        counts = disk_counters(machine)
        sizes = zip((*counts[:9], counts[9] // 1000), (6, 6, 7, 7) * 2 + (6, 6), strict=True)
        await call.print(*_DISK_HEADER, f"{DISK:5} " + " ".join(f"{n:{w}}" for n, w in sizes))
        return 0
    given = [number(word, f"failed to parse argument: '{word}'") for word in call.operands[:2]]
    pause_s, rounds = (*given, math.inf)[:2] if given else (0, 1)
    is_timed, is_wide = "t" in call.options, "w" in call.options
    widths = _WIDE_WIDTHS if is_wide else _VMSTAT_WIDTHS

    def row(cells: Iterable[object], when: str) -> str:
        return " ".join(map("{:>{}}".format, cells, widths)) + f" {when:>19}" * is_timed

    names = _VMSTAT_NAMES.replace(
        "buff cache", "inact active" if "a" in call.options else "buff cache"
    )
    await call.print(
        _VMSTAT_GROUPS[is_wide] + " -----timestamp-----" * is_timed, row(names.split(), "UTC")
    )
    for done in itertools.count(1):
        await call.print(row(_activity(machine, _VMSTAT_UNITS[unit]), clock("%F %T", time.time())))
        if done >= rounds:
            break
        await asyncio.sleep(max(pause_s, SHORTEST_PAUSE_S))
    return 0


def _activity(machine: Machine, unit_bytes: int) -> list[int]:
    ram = usage.ram(machine)
    sizes = ((kb << 10) // unit_bytes for kb in (ram.swap_used, ram.free, ram.buffers, ram.cache))
    busy = usage.busy_cpus(machine)
    percent = round(busy / machine.persona.hardware.cpus * 100)
    jitter = machine.decoy.number(f"activity {machine.uptime_s:.0f}", 0, 60)
    rates = (jitter // 20, jitter, 180 + jitter, 340 + jitter * 2)
    shares = (percent - percent // 5, percent // 5, 100 - percent, 0, 0)
    return [1 + int(busy), 0, *sizes, 0, 0, *rates, *shares]


def _statistics(machine: Machine, unit: str) -> list[str]:
    ram, ticks = usage.ram(machine), usage.ticks(machine)
    sizes = {
        "total memory": ram.total,
        "used memory": ram.used,
        "free memory": ram.free,
        "buffer memory": ram.buffers,
        "swap cache": ram.cache,
        "total swap": ram.swap_total,
        "used swap": ram.swap_used,
        "free swap": ram.swap_free,
    }
    kinds = ("non-nice user", "nice user", "system", "idle", "IO-wait")
    counts = {
        **{f"{unit} {name}": (kb << 10) // _VMSTAT_UNITS[unit] for name, kb in sizes.items()},
        **{f"{kind} cpu ticks": count for kind, count in zip(kinds, ticks, strict=True)},
        "boot time": machine.boot_time,
        "forks": machine.last_pid,
    }
    return [f"{count:13} {name}" for name, count in counts.items()]


@program("slabtop", options="o|once s|sort= d|delay=", lacks="h V", short_name=True)
async def slabtop(call: Call) -> int:
    if call.files.credentials.uid:
        raise Failure("Unable to create slabinfo structure: Permission denied")
    lines = call.files.read("/proc/slabinfo").decode().splitlines()[2:]
    caches = {row[0]: [*map(int, (*row[1:6], row[-2]))] for row in map(str.split, lines)}
    rows, totals = [], [0, 0, 0, 0, 0]
    for name in sorted(caches, key=lambda name: -caches[name][1]):
        active, count, size, per_slab, pages, slabs = caches[name]
        amounts = (active, count, slabs, active * size, count * size)
        totals = [sum(pair) for pair in zip(totals, amounts, strict=True)]
        rows.append(
            f"{count:6} {active:6} {active * 100 // count:3}% {size / 1024:7.2f}K {slabs:6} "
            f"{per_slab:8} {slabs * pages * 4:9}K {name:23}"
        )
    active, count, slabs, used, size = totals
    await call.print(
        f" Active / Total Objects (% used)    : {active} / {count} ({active / count:.1%})",
        f" Active / Total Slabs (% used)      : {slabs} / {slabs} (100.0%)",
        f" Active / Total Caches (% used)     : {len(rows)} / {len(rows)} (100.0%)",
        f" Active / Total Size (% used)       : {used / 1024:.2f}K / {size / 1024:.2f}K "
        f"({used / size:.1%})\n",
        "  OBJS ACTIVE  USE OBJ SIZE  SLABS OBJ/SLAB CACHE SIZE NAME                   ",
        *rows,
    )
    return 0

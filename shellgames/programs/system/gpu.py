"""nvidia-smi."""

import asyncio
import time
from typing import NamedTuple

from shellgames.kernel.processes import Task, daemons
from shellgames.memory.machine import Machine
from shellgames.memory.persona import Gpu
from shellgames.programs.call import Call
from shellgames.programs.registry import program

_WIDTH = 87
_COLUMNS = (41, 22, 22)
_VERSIONS = "NVIDIA-SMI {0:<23}Driver Version: {0:<13}CUDA Version: {1}"
_USER = "{:3}   N/A  N/A {:9}      C   {}"
_MONITORS = ("dmon", "pmon", "topo")
_OPTIONS = {
    "-h,   --help": "Print usage information and exit.",
    "-L,   --list-gpus": "List the GPUs of this system.",
    "-i,   --id=": "Target a specific GPU.",
    "-l,   --loop=": "Probe until Ctrl+C at specified second interval.",
    "-q,   --query": "Display GPU or Unit info.",
    "--query-gpu=": "Information about GPU.",
    "--query-compute-apps=": "List of currently active compute processes.",
    "--format=": "Comma separated list of format options: csv, noheader, nounits",
}
_NO_DRIVER = (
    "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver. Make sure that "
    "the latest NVIDIA driver is installed and running.\n"
)


class Card(NamedTuple):
    number: int
    uuid: str
    bus: str
    users: list[Task]
    used_mb: int
    busy_percent: int
    celsius: int
    watts: int


@program(
    "nvidia-smi",
    options="L|list-gpus q|query query-gpu= format= i|id= "
    "query-compute-apps= l|loop=? h|help version m c=",
    lacks="d= x a p= f=",
    failure_status=2,
    hint="",
)
async def nvidia_smi(call: Call) -> int:
    machine = call.memory.machine
    if not (gpu := machine.persona.hardware.gpu):
        await call.print(_NO_DRIVER)
        return 9
    if call.options.last_of("h", "version"):
        await call.print(*_about(call, gpu))
        return 0
    verb, seconds = "".join(call.operands[:1]), "".join(call.options.all("l"))
    if "l" in call.options and verb.isdecimal():
        verb, seconds = "", verb
    if verb not in ("", *_MONITORS):
        await call.print(
            "Invalid combination of input arguments. Please run 'nvidia-smi -h' for help.\n"
        )
        return 2
    while not (status := await _report(call, gpu, verb)) and "l" in call.options:
        await asyncio.sleep(max(1, int(seconds[:4]) if seconds.isdecimal() else 5))
    return status


def _about(call: Call, gpu: Gpu) -> list[str]:
    if "version" in call.options:
        names = {
            "NVIDIA-SMI version": gpu.driver,
            "DRIVER version": gpu.driver,
            "CUDA Version": gpu.cuda,
        }
        return [f"{name:20}: {value}" for name, value in names.items()]
    options = (f"    {spelling:28}{purpose}" for spelling, purpose in _OPTIONS.items())
    title = f"NVIDIA System Management Interface -- v{gpu.driver}"
    return [title, "", "nvidia-smi [OPTION1 [ARG1]] [OPTION2 [ARG2]] ...", "", *options]


def _monitor(verb: str, cards: list[Card]) -> list[str]:
    if verb == "topo":
        names = [f"GPU{card.number}" for card in cards]
        links = ("\t".join([a, *(" X " if a == b else "PHB" for b in names), "0"]) for a in names)
        return ["\t".join(["", *names, "NUMA Affinity"]), *links]
    if verb == "pmon":
        users = ((card, task) for card in cards for task in card.users)
        rows = (f"{c.number:5} {t.pid:10}     C {c.busy_percent:6}    {t.name}" for c, t in users)
        return [
            "# gpu        pid  type     sm    command",
            "# Idx          #   C/G      %    name",
            *rows,
        ]
    rows = (f"{c.number:5} {c.watts:6} {c.celsius:6} {c.busy_percent:6}" for c in cards)
    return ["# gpu    pwr  gtemp     sm", "# Idx      W      C      %", *rows]


async def _report(call: Call, gpu: Gpu, verb: str) -> int:
    machine = call.memory.machine
    cards = [c for c in _cards(machine, gpu) if call.options.get("i") in (None, str(c.number))]
    if not cards:
        await call.print("No devices were found")
        return 6
    if "L" in call.options:
        await call.print(*(f"GPU {c.number}: {gpu.model} (UUID: {c.uuid})" for c in cards))
    elif verb:
        await call.print(*_monitor(verb, cards))
    elif call.options.last_of("query-gpu", "query-compute-apps"):
        return await _query(call, gpu, cards)
    else:
        await call.print(*(_log if "q" in call.options else _screen)(gpu, cards))
    return 0


def _cards(machine: Machine, gpu: Gpu) -> list[Card]:
    cards, tasks = [], [task for task in daemons(machine) if task.gpu_mb]
    for number in range(gpu.count):
        users = tasks[number :: gpu.count]
        jitter = machine.decoy.number(f"gpu {number} {int(time.time())}", 0, 6)
        busy = 93 + jitter if any(task.cpu_percent >= 50 for task in users) else 0
        used_mb = min(gpu.memory_mb, 3 + sum(task.gpu_mb for task in users))
        names = f"GPU-{machine.decoy.uuid(f'gpu {number}')}", f"00000000:{number + 1:02X}:00.0"
        readings = busy, 33 + number + busy * 2 // 5, 14 + jitter + gpu.watts * busy // 125
        cards.append(Card(number, *names, users, used_mb, *readings))
    return cards


async def _query(call: Call, gpu: Gpu, cards: list[Card]) -> int:
    names = call.options.get("query-gpu", call.options.get("query-compute-apps", "")).split(",")
    style = call.options.get("format", "").split(",")
    readings = [_readings(gpu, card) for card in cards]
    known = readings[0]
    if "query-gpu" not in call.options:
        known = _use(cards[0], Task(0, 0, "", ("",), 0))
        readings = [_use(card, task) for card in cards for task in card.users]
    keys = [name.strip().removeprefix("gpu_") for name in names]
    if unknown := [key for key in keys if key not in known]:
        await call.print(f'Field "{unknown[0]}" is not a valid field to query.', "")
        return 2
    units = [known[key][1] for key in keys]
    if "noheader" not in style:
        headers = (f"{k} [{unit}]" if unit else k for k, unit in zip(keys, units, strict=True))
        await call.print(", ".join(headers))
    for reading in readings:
        form = "{}" if "nounits" in style else "{} {}"
        await call.print(", ".join(form.format(*reading[key]).strip() for key in keys))
    return 0


def _use(card: Card, task: Task) -> dict[str, tuple[object, str]]:
    plain = {"pid": task.pid, "uuid": card.uuid, "bus_id": card.bus}
    plain |= dict.fromkeys(("name", "process_name"), task.argv[0])
    sizes = dict.fromkeys(("used_memory", "used_gpu_memory"), (task.gpu_mb, "MiB"))
    return {**{name: (value, "") for name, value in plain.items()}, **sizes}


def _readings(gpu: Gpu, card: Card) -> dict[str, tuple[object, str]]:
    return {
        "index": (card.number, ""),
        "name": (gpu.model, ""),
        "uuid": (card.uuid, ""),
        "count": (gpu.count, ""),
        "driver_version": (gpu.driver, ""),
        "pci.bus_id": (card.bus, ""),
        "temperature.gpu": (card.celsius, ""),
        "memory.total": (gpu.memory_mb, "MiB"),
        "memory.used": (card.used_mb, "MiB"),
        "memory.free": (gpu.memory_mb - card.used_mb, "MiB"),
        "utilization.gpu": (card.busy_percent, "%"),
        "utilization.memory": (card.busy_percent * 3 // 5, "%"),
        "fan.speed": (30 + card.busy_percent // 3, "%"),
        "pstate": ("P2" if card.busy_percent else "P8", ""),
        "persistence_mode": ("Enabled", ""),
        "compute_mode": ("Default", ""),
        "timestamp": (time.strftime("%Y/%m/%d %T.000", time.gmtime()), ""),
        "power.draw": (f"{card.watts:.2f}", "W"),
        "power.limit": (f"{gpu.watts:.2f}", "W"),
    }


def _log(gpu: Gpu, cards: list[Card]) -> list[str]:
    def row(name: str, value: object) -> str:
        return f"{name:<42}: {value}"

    rows = [
        "",
        "==============NVSMI LOG==============",
        "",
        row("Timestamp", time.asctime(time.gmtime())),
    ]
    rows += [row("Driver Version", gpu.driver), row("CUDA Version", gpu.cuda), ""]
    rows.append(row("Attached GPUs", gpu.count))
    for card in cards:
        rows += [f"GPU {card.bus}", row("    Product Name", gpu.model)]
        rows += [row("    GPU UUID", card.uuid), "    FB Memory Usage"]
        rows += [
            row("        Total", f"{gpu.memory_mb} MiB"),
            row("        Used", f"{card.used_mb} MiB"),
            "",
        ]
    return rows


def _screen(gpu: Gpu, cards: list[Card]) -> list[str]:
    def cells(*pairs: tuple[str, str]) -> str:
        widths = _COLUMNS if len(pairs) > 1 else (_WIDTH,)
        parts = (f" {a}{b:>{w - len(a) - 2}} " for (a, b), w in zip(pairs, widths, strict=True))
        return f"|{'|'.join(parts)}|"

    edge, nothing = f"+{'-' * _WIDTH}+", ("", "")
    thin, thick = ("+".join(mark * width for width in _COLUMNS) for mark in "-=")
    versions = _VERSIONS.format(gpu.driver, gpu.cuda)
    rows = [
        *(f"{time.asctime(time.gmtime())}       ", edge, cells((versions, "")), f"|{thin}+"),
        cells(("GPU  Name", "Persistence-M"), ("Bus-Id", "Disp.A"), ("Volatile Uncorr. ECC", "")),
        cells(
            ("Fan  Temp   Perf", "Pwr:Usage/Cap"), ("", "Memory-Usage"), ("GPU-Util", "Compute M.")
        ),
        *(cells(nothing, nothing, ("", "MIG M.")), f"|{thick}|"),
    ]
    for card in cards:
        fan, level = 30 + card.busy_percent // 3, 2 if card.busy_percent else 8
        state = f"{fan}%  {card.celsius:3}C    P{level}"
        power, memory = f"{card.watts}W / {gpu.watts}W", f"{card.used_mb}MiB / {gpu.memory_mb}MiB"
        rows += [
            cells((f"{card.number:3}  {gpu.model[:29]}", "On "), (card.bus, "Off"), ("", "Off")),
            cells((state, power), ("", memory), (f"{card.busy_percent:6}%", "Default")),
            *(cells(nothing, nothing, ("", "N/A")), f"+{thin}+"),
        ]
    users = [
        cells(
            (
                _USER.format(card.number, task.pid, task.argv[0][-38:]),
                f"{task.gpu_mb}MiB",
            )
        )
        for card in cards
        for task in card.users
    ]
    return [
        *(*rows, " " * (_WIDTH + 2), edge, cells(("Processes:", ""))),
        cells((" GPU   GI   CI        PID   Type   Process name", "GPU Memory")),
        *(cells(("       ID   ID", "Usage     ")), f"|{'=' * _WIDTH}|"),
        *(users or [cells((" No running processes found", ""))]),
        edge,
    ]

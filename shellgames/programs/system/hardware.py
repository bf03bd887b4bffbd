"""The hardware: lscpu, lsmem and lspci."""

import json
import re

from shellgames.memory import devices, processors
from shellgames.memory.machine import Machine
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.system.tables import aligned, short_size

_MEMORY_BLOCK_MB = 128


@program("lscpu", options="e=?|extended=? p=?|parse=? J|json", lacks="a b B c C=? x y s= h V")
async def lscpu(call: Call) -> int:
    if form := call.options.last_of("e", "p"):
        await call.print(*_each_processor(call, form))
        return 0
    rows = _processor_rows(call.memory.machine)
    if "J" in call.options:
        fields = [{"field": f"{name.strip()}:", "data": value} for name, value in rows if value]
        await call.print(json.dumps({"lscpu": fields}, indent=3))
        return 0
    terminal = call.process.terminal if call.stdout.is_terminal else None
    if terminal is None:
        flat = [(f"{_FLAT_NAMES.get(name, name)}:", value) for name, value in rows if value]
        await call.print(*aligned([(name.strip(), value) for name, value in flat], "<<"))
        return 0
    indent = max(len(name) for name, _ in rows) + 3
    room = max(terminal.columns - indent, 20)
    for name, value in rows:
        pieces = [value[start : start + room] for start in range(0, len(value), room)]
        await call.print(f"{name}:".ljust(indent) + f"\n{' ' * indent}".join(pieces))
    return 0


def _each_processor(call: Call, form: str) -> list[str]:
    hardware = call.memory.machine.persona.hardware
    cores, rows = hardware.cpus // processors.threads_per_core(hardware), []
    for cpu in range(hardware.cpus):
        core = str(cpu % cores)
        row = {"CPU": str(cpu), "NODE": "0", "SOCKET": "0", "CORE": core}
        rows.append(row | {"L1d:L1i:L2:L3": f"{core}:{core}:{core}:0", "ONLINE": "yes"})
    names = [
        each
        for each in call.options.get(form, "").upper().lstrip("=").split(",")
        if each in rows[0]
    ]
    if form == "e":
        names = names or [*rows[0]]
        return aligned([names, *([row[n] for n in names] for row in rows)], ">" * len(names))
    names = names or ["CPU", "CORE", "SOCKET", "NODE"]
    return [f"# {','.join(names)}", *(",".join(row[n] for n in names) for row in rows)]


_FLAT_NAMES = {
    **{f"  {name}": f"Vulnerability {name}" for name in processors.WEAKNESSES},
    **{f"  {name}": f"{name} cache" for name in ("L1d", "L1i", "L2", "L3")},
}


_ON_ARM = re.compile(r"Arch|.*CPU\(s\)|Vendor| *(Byte|Model|Thread|Core|Socket|Bogo|Flags)")
_FROM_CPUINFO = {"Vendor ID": "vendor_id", "  Model name": "model name", "    Flags": "flags"}


def _processor_rows(machine: Machine) -> list[tuple[str, str]]:
    hardware = machine.persona.hardware
    model, threads = processors.processor(hardware), processors.threads_per_core(hardware)
    cores = hardware.cpus // threads
    every = "0,1" if hardware.cpus == 2 else processors.cpu_range(hardware)

    def cache(size_kb: int, count: int) -> str:
        size = short_size(size_kb * count)
        return f"{size[:-1]} {size[-1]}iB ({count} instance{'s' * (count > 1)})"

    sizes = map(cache, model.caches_kb, (cores, cores, cores, 1))
    guest = {"  Hypervisor vendor": "KVM", "  Virtualization type": "full"}
    rows = {
        "Architecture": machine.architecture,
        "  CPU op-mode(s)": "32-bit, 64-bit",
        "  Address sizes": model.address_sizes,
        "  Byte Order": "Little Endian",
        "CPU(s)": hardware.cpus,
        "  On-line CPU(s) list": every,
        "Vendor ID": model.vendor,
        "  Model name": model.name,
        "    CPU family": model.family,
        "    Model": model.model,
        "    Thread(s) per core": threads,
        "    Core(s) per socket": cores,
        "    Socket(s)": 1,
        "    Stepping": model.stepping,
        "    BogoMIPS": model.bogomips,
        "    Flags": processors.flags(hardware),
        "Virtualization features": "",
        "  Virtualization": "VT-x" if model.is_intel else "AMD-V",
        **(guest if hardware.virtual else {}),
        "Caches (sum of all)": "",
        **dict(zip(("  L1d", "  L1i", "  L2", "  L3"), sizes, strict=True)),
        "NUMA": "",
        "  NUMA node(s)": 1,
        "  NUMA node0 CPU(s)": every,
        "Vulnerabilities": "",
        **{f"  {name}": state for name, state in processors.WEAKNESSES.items()},
    }
    own = machine.image.proc_files.get("cpuinfo", "")
    for name, key in _FROM_CPUINFO.items():
        if line := re.search(rf"^{key}\s*: (.*)", own, re.MULTILINE):
            rows[name] = line[1].strip()
    shown = (name for name in rows if not model.is_arm or _ON_ARM.match(name))
    return [(name, str(rows[name])) for name in shown]


@program("lsmem", options="", lacks="a b J n o= P r S= s= summary=? h V")
async def lsmem(call: Call) -> int:
    total_mb = call.memory.machine.persona.hardware.memory_mb
    rows = [("RANGE", "SIZE", "STATE", "REMOVABLE", "BLOCK")]
    for start, size in (
        (0, min(total_mb, devices.LOW_MEMORY_MB)),
        (4096, total_mb - devices.LOW_MEMORY_MB),
    ):
        if size > 0:
            span = f"{start << 20:#018x}-{(start + size << 20) - 1:#018x}"
            blocks = f"{start // _MEMORY_BLOCK_MB}-{(start + size) // _MEMORY_BLOCK_MB - 1}"
            rows.append((span, short_size(size << 10), "online", "yes", blocks))
    totals = {
        "Memory block size:": f"{_MEMORY_BLOCK_MB}M",
        "Total online memory:": short_size(total_mb << 10),
        "Total offline memory:": "0B",
    }
    summary = (f"{name:<23} {size:>5}" for name, size in totals.items())
    await call.print(*aligned(rows, "<>>>>"), "", *summary)
    return 0


@program("lspci", options="v k n D s= d=", lacks="m t x b i= q Q P", hint="")
async def lspci(call: Call) -> int:
    options, numbers = call.options, len(call.options.all("n"))
    for device in devices.pci_devices(call.memory.machine):
        codes, text = f"{device.vendor:04x}:{device.device:04x}", device.description
        if (
            options.get("s", "").removeprefix("0000:") not in device.slot
            or options.get("d", "") not in codes
        ):
            continue
        kind, name, revision = re.findall(r"\S+ (.*?): (.*?)( \(rev ..\))?$", text)[0]
        if numbers:
            both = f"{kind} [{device.kind:04x}]: {name} [{codes}]"
            text = (
                f"{device.slot} {both if numbers > 1 else f'{device.kind:04x}: {codes}'}{revision}"
            )
        details = ["\tFlags: bus master, fast devsel, latency 0"] * ("v" in options)
        if device.driver and options.last_of("v", "k"):
            details.append(f"\tKernel driver in use: {device.driver}")
        await call.print("0000:" * ("D" in options) + text, *details, *[""] * ("v" in options))
    return 0

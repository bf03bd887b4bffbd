"""The hardware: lscpu, lsmem, lspci and dmidecode."""

import re

from shellgames.memory import devices, processors
from shellgames.memory.machine import Machine
from shellgames.posix.errors import Unsupported
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.system.tables import aligned, short_size

_MEMORY_BLOCK_MB = 128


@program("lscpu", options="", lacks="a b B c C=? e=? J p=? x y s= h V")
async def lscpu(call: Call) -> int:
    rows = _processor_rows(call.memory.machine)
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


@program("lspci", options="v k", lacks="n m t x b D s= d= i= q Q P", hint="")
async def lspci(call: Call) -> int:
    for device in devices.pci_devices(call.memory.machine):
        driver = device.driver
        details = ["\tFlags: bus master, fast devsel, latency 0"] * ("v" in call.options)
        details += [f"\tKernel driver in use: {driver}"] * bool(driver and call.options.given)
        await call.print(device.description, *details, *[""] * ("v" in call.options))
    return 0


@program("dmidecode", options="s|string= q|quiet", lacks="t|type= u d= H= h V", hint="")
async def dmidecode(call: Call) -> int:
    machine = call.memory.machine
    hardware = machine.persona.hardware
    model = processors.processor(hardware)
    strings = {
        "system-manufacturer": hardware.vendor,
        "system-product-name": hardware.product,
        "system-uuid": machine.decoy.uuid("product"),
        "processor-version": model.name,
        "processor-frequency": f"{round(model.megahertz, -2):.0f} MHz",
    }
    if call.files.credentials.uid:
        call.write_error("/sys/firmware/dmi/tables/smbios_entry_point: Permission denied\n")
        call.write_error("/dev/mem: Permission denied\n")
        return 1
    if keyword := call.options.get("s"):
        if keyword not in strings:
            raise Unsupported(f"Invalid string keyword: {keyword}")
        await call.print(strings[keyword])
        return 0
    await call.print(
        *("# dmidecode 3.4", "Getting SMBIOS data from sysfs.", "SMBIOS 2.8 present.", ""),
        *("Handle 0x0100, DMI type 1, 27 bytes", "System Information"),
        *(f"\tManufacturer: {hardware.vendor}", f"\tProduct Name: {hardware.product}"),
        *("\tSerial Number: Not Specified", f"\tUUID: {strings['system-uuid']}", ""),
    )
    return 0

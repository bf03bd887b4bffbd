"""The hardware: lscpu, lsmem, lspci, lsmod and dmidecode."""

from shellgames.memory import processors
from shellgames.memory.persona import Hardware
from shellgames.posix.errors import Unsupported
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.system.tables import aligned, short_size

_MEMORY_BLOCK_MB = 128
_LOW_MEMORY_MB = 3072  # the rest lies above the devices' hole, from 4 GiB on
_WEAKNESSES = {
    **dict.fromkeys(("Gather data sampling", "Itlb multihit", "L1tf", "Mds"), "Not affected"),
    **dict.fromkeys(("Meltdown", "Mmio stale data", "Retbleed"), "Not affected"),
    "Spec store bypass": "Mitigation; Speculative Store Bypass disabled via prctl",
    "Spectre v1": "Mitigation; usercopy/swapgs barriers and __user pointer sanitization",
    "Spectre v2": "Mitigation; Retpolines; IBPB conditional; IBRS_FW; RSB filling",
    **dict.fromkeys(("Srbds", "Tsx async abort"), "Not affected"),
}
_DRIVERS = {"Virtio": "virtio-pci", "NVIDIA": "nvidia", "I225": "igc", "SATA": "ahci"}
_GUEST_DEVICES = """00:00.0 Host bridge: Intel Corporation 440FX - 82441FX PMC [Natoma] (rev 02)
00:01.0 ISA bridge: Intel Corporation 82371SB PIIX3 ISA [Natoma/Triton II]
00:01.1 IDE interface: Intel Corporation 82371SB PIIX3 IDE [Natoma/Triton II]
00:01.3 Bridge: Intel Corporation 82371AB/EB/MB PIIX4 ACPI (rev 03)
00:02.0 VGA compatible controller: Device 1234:1111 (rev 02)
00:03.0 Unclassified device [00ff]: Red Hat, Inc. Virtio memory balloon
00:05.0 SCSI storage controller: Red Hat, Inc. Virtio SCSI
00:12.0 Ethernet controller: Red Hat, Inc. Virtio network device"""
_BOARD_DEVICES = """00:00.0 Host bridge: {0} Device 14d8
00:01.1 PCI bridge: {0} Device 14db
00:14.0 SMBus: {0} Device 790b (rev 71)
0b:00.0 Ethernet controller: Intel Corporation Ethernet Controller I225-V (rev 03)
0e:00.0 SATA controller: {0} Device 43f6 (rev 01)"""


@program("lscpu", options="", lacks="a b B c C=? e=? J p=? x y s= h V")
async def lscpu(call: Call) -> int:
    rows = _processor_rows(call.memory.machine.persona.hardware)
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
    **{f"  {name}": f"Vulnerability {name}" for name in _WEAKNESSES},
    **{f"  {name}": f"{name} cache" for name in ("L1d", "L1i", "L2", "L3")},
}


def _processor_rows(hardware: Hardware) -> list[tuple[str, str]]:
    model, threads = processors.processor(hardware), processors.threads_per_core(hardware)
    cores = hardware.cpus // threads
    every = "0,1" if hardware.cpus == 2 else processors.cpu_range(hardware)

    def cache(size_kb: int, count: int) -> str:
        size = short_size(size_kb * count)
        return f"{size[:-1]} {size[-1]}iB ({count} instance{'s' * (count > 1)})"

    sizes = map(cache, model.caches_kb, (cores, cores, cores, 1))
    guest = {"  Hypervisor vendor": "KVM", "  Virtualization type": "full"}
    rows = {
        "Architecture": "x86_64",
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
        **{f"  {name}": state for name, state in _WEAKNESSES.items()},
    }
    return [(name, str(value)) for name, value in rows.items()]


@program("lsmem", options="", lacks="a b J n o= P r S= s= summary=? h V")
async def lsmem(call: Call) -> int:
    total_mb = call.memory.machine.persona.hardware.memory_mb
    rows = [("RANGE", "SIZE", "STATE", "REMOVABLE", "BLOCK")]
    for start, size in ((0, min(total_mb, _LOW_MEMORY_MB)), (4096, total_mb - _LOW_MEMORY_MB)):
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
    hardware = call.memory.machine.persona.hardware
    is_intel = processors.processor(hardware).is_intel
    maker = "Intel Corporation" if is_intel else "Advanced Micro Devices, Inc. [AMD]"
    devices = (_GUEST_DEVICES if hardware.virtual else _BOARD_DEVICES.format(maker)).split("\n")
    if gpu := hardware.gpu:
        card = f"NVIDIA Corporation {gpu.chip} [{gpu.model.removeprefix('NVIDIA ')}] (rev a1)"
        devices += (f"{n + 1:02x}:00.0 VGA compatible controller: {card}" for n in range(gpu.count))
    for device in sorted(devices):
        driver = next((name for sign, name in _DRIVERS.items() if sign in device), None)
        details = ["\tFlags: bus master, fast devsel, latency 0"] * ("v" in call.options)
        details += [f"\tKernel driver in use: {driver}"] * bool(driver and call.options.given)
        await call.print(device, *details, *[""] * ("v" in call.options))
    return 0


@program("lsmod")
async def lsmod(call: Call) -> int:
    modules = (line.split() for line in decode(call.files.read("/proc/modules")).splitlines())
    rows = (f"{name:<19} {size:>8}  {users}" for name, size, users, *_ in modules)
    await call.print("Module                  Size  Used by", *rows)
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

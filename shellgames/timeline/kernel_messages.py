"""What the kernel logs while it boots, worked out from the persona's hardware."""

import time
from collections.abc import Iterator

from shellgames.memory import devices, processors
from shellgames.memory.logbook import INFO, NOTICE, WARNING, Entry
from shellgames.memory.machine import Machine

KERNEL_S = 1.412  # until init runs
_NOTICES = (
    "Linux version",
    "Kernel command",
    "sd ",
    "scsi 2",
    "Key type",
    "random:",
    "audit: type",
)
_WARNINGS = ("nvidia: ", "device-mapper: core", "NVRM")


def kernel_messages(machine: Machine, booted: float) -> Iterator[Entry]:
    early = [devices.kernel_banner(machine), *_firmware(machine)]
    later = [*_core(machine), *_buses(machine, booted), *_drivers(machine, booted)]
    gaps = [gap**4 for gap in machine.decoy.draw(f"boot {booted}", len(later))]
    total, elapsed = sum(gaps), 0
    for text in early:
        yield _entry(booted, text)
    for text, gap in zip(later, gaps, strict=True):
        elapsed += gap
        yield _entry(booted + KERNEL_S * elapsed / total, text)
    for index, text in enumerate(_after_init(machine)):
        yield _entry(booted + KERNEL_S + 0.21 + index * 0.083417, text)


def _entry(moment: float, text: str) -> Entry:
    priority = NOTICE if text.startswith(_NOTICES) else INFO
    return Entry(
        moment, "kernel", text, 0, "kern", WARNING if text.startswith(_WARNINGS) else priority
    )


def _table(name: str, entries: int, entry_bytes: int) -> str:
    size = entries * entry_bytes
    order = max(0, (size >> 12).bit_length() - 1)
    return f"{name} hash table entries: {entries} (order: {order}, {size} bytes, linear)"


def _scale(machine: Machine) -> int:
    """The kernel sizes its tables by the memory, in powers of two."""
    return 1 << (machine.persona.hardware.memory_mb - 1).bit_length()


def _firmware(machine: Machine) -> Iterator[str]:
    hardware = machine.persona.hardware
    if not devices.is_pc(machine):
        yield f"OF: fdt: Machine model: {hardware.product}"
        return
    bios, ranges = devices.firmware(hardware), devices.memory_map(hardware)
    yield f"Command line: {devices.boot_line(machine)}"
    yield "BIOS-provided physical RAM map:"
    for first, last, is_ram in ranges:
        yield f"BIOS-e820: [mem {first:#018x}-{last:#018x}] {'usable' if is_ram else 'reserved'}"
    yield "NX (Execute Disable) protection: active"
    yield "SMBIOS 2.8 present."
    yield f"DMI: {hardware.vendor} {hardware.product}, BIOS {bios.version} {bios.date}"
    if hardware.virtual:
        yield "Hypervisor detected: KVM"
        yield "kvm-clock: Using msrs 4b564d01 and 4b564d00"
    yield f"tsc: Detected {processors.processor(hardware).megahertz:.3f} MHz processor"


def _acpi_tables(machine: Machine) -> Iterator[str]:
    hardware = machine.persona.hardware
    maker = "BOCHS  BXPC    " if hardware.virtual else "ALASKA A M I   "
    address = devices.memory_map(hardware)[4][0] + 0x3040
    sizes = {"DSDT": 0x199F, "FACP": 0x74, "APIC": 0x70 + 8 * hardware.cpus, "HPET": 0x38}
    reserved = []
    yield "ACPI: Early table checksum verification disabled"
    yield f"ACPI: RSDP 0x00000000000F59C0 000014 (v00 {maker[:6]})"
    for name, size in (sizes | {"WAET": 0x28, "RSDT": 0x34}).items():
        yield f"ACPI: {name} 0x{address:016X} {size:06X} (v01 {maker} 00000001 BXPC 00000001)"
        span = f"[mem {address:#x}-{address + size - 1:#x}]"
        reserved.append(f"ACPI: Reserving {name} table memory at {span}")
        address += size
    yield from reserved
    yield "ACPI: PM-Timer IO Port: 0x608"
    yield "ACPI: LAPIC_NMI (acpi_id[0xff] dfl dfl lint[0x1])"
    yield "IOAPIC[0]: apic_id 0, version 17, address 0xfec00000, GSI 0-23"
    yield "ACPI: INT_SRC_OVR (bus 0 bus_irq 0 global_irq 2 dfl dfl)"
    for irq in (5, 9, 10, 11):
        yield f"ACPI: INT_SRC_OVR (bus 0 bus_irq {irq} global_irq {irq} high level)"
    yield "ACPI: Using ACPI (MADT) for SMP configuration information"
    yield "ACPI: HPET id: 0x8086a201 base: 0xfed00000"


def _core(machine: Machine) -> Iterator[str]:
    hardware, is_pc, scale = machine.persona.hardware, devices.is_pc(machine), _scale(machine)
    cpus, fitted_kb = hardware.cpus, (hardware.memory_mb << 10) - 532
    ram = [(first, last) for first, last, is_ram in devices.memory_map(hardware) if is_ram]
    if is_pc:
        yield f"last_pfn = {ram[-1][1] + 1 >> 12:#x} max_arch_pfn = 0x400000000"
        yield "x86/PAT: Configuration [0-7]: WB  WC  UC- UC  WB  WP  UC- WT  "
        yield "Using GB pages for direct mapping"
        yield from _acpi_tables(machine)
        yield "No NUMA configuration found"
        yield f"Faking a node at [mem {0:#018x}-{ram[-1][1]:#018x}]"
        yield f"smpboot: Allowing {cpus} CPUs, 0 hotplug CPUs"
        yield f"Booting paravirtualized kernel on {'KVM' if hardware.virtual else 'bare hardware'}"
        yield f"setup_percpu: NR_CPUS:8192 nr_cpumask_bits:{cpus} nr_cpu_ids:{cpus} nr_node_ids:1"
    yield from ("Movable zone start for each node", "Early memory node ranges")
    yield from (f"  node   0: [mem {first:#018x}-{last:#018x}]" for first, last in ram)
    yield f"Built 1 zonelists, mobility grouping on.  Total pages: {fitted_kb * 63 // 256}"
    yield f"Kernel command line: {devices.boot_line(machine)}"
    yield "random: crng init done"
    yield from (_table("Dentry cache", scale * 128, 8), _table("Inode-cache", scale * 64, 8))
    yield "mem auto-init: stack:all(zero), heap alloc:on, heap free:off"
    usable_kb = devices.total_ram_kb(machine) * 199 // 200
    parts = "14343K kernel code, 2327K rwdata, 8332K rodata, 2600K init, 5456K bss"
    reserved = f"{fitted_kb - usable_kb}K reserved, 0K cma-reserved"
    yield f"Memory: {usable_kb}K/{fitted_kb}K available ({parts}, {reserved})"
    yield f"SLUB: HWalign=64, Order=0-3, MinObjects=0, CPUs={cpus}, Nodes=1"
    yield "Dynamic Preempt: voluntary"
    yield "rcu: Preemptible hierarchical RCU implementation."
    yield from (
        f"\t{kind} variant of Tasks RCU enabled." for kind in ("Trampoline", "Rude", "Tracing")
    )
    yield "rcu: RCU calculated value of scheduler-enlistment delay is 25 jiffies."
    yield f"rcu: Adjusting geometry for rcu_fanout_leaf=16, nr_cpu_ids={cpus}"
    yield "printk: console [tty0] enabled"
    yield "pid_max: default: 32768 minimum: 301"
    yield from ("LSM: Security Framework initializing", "landlock: Up and running.")
    yield from ("AppArmor: AppArmor initialized", "LSM support for eBPF active")
    yield from (_table(f"{name}-cache", scale * 2, 8) for name in ("Mount", "Mountpoint"))
    if is_pc:
        model = processors.processor(hardware)
        yield "Spectre V1 : Mitigation: usercopy/swapgs barriers and __user pointer sanitization"
        yield "Spectre V2 : Mitigation: Retpolines"
        yield "Speculative Store Bypass: Mitigation: Speculative Store Bypass disabled via prctl"
        for bit, name in ((1, "x87 floating point"), (2, "SSE"), (4, "AVX")):
            yield f"x86/fpu: Supporting XSAVE feature {bit:#05x}: '{name} registers'"
        numbers = (
            f"family: {model.family:#x}, model: {model.model:#x}, stepping: {model.stepping:#x}"
        )
        yield f"smpboot: CPU0: {model.name} ({numbers})"
        yield "smp: Bringing up secondary CPUs ..."
        total = f"{model.megahertz * 2 * cpus:.2f} BogoMIPS"
        yield f"smpboot: Total of {cpus} processors activated ({total})"
    yield f"smp: Brought up 1 node, {cpus} CPU{'s' * (cpus > 1)}"


def _buses(machine: Machine, booted: float) -> Iterator[str]:
    scale = _scale(machine)
    yield from ("devtmpfs: initialized", _table("futex", 256 * machine.persona.hardware.cpus, 64))
    yield "NET: Registered PF_NETLINK/PF_ROUTE protocol family"
    yield "audit: initializing netlink subsys (disabled)"
    yield f"audit: type=2000 audit({booted + 0.3:.3f}:1): state=initialized audit_enabled=0 res=1"
    for governor in ("fair_share", "bang_bang", "step_wise", "user_space", "power_allocator"):
        yield f"thermal_sys: Registered thermal governor '{governor}'"
    yield from (f"cpuidle: using governor {name}" for name in ("ladder", "menu"))
    yield "HugeTLB: registered 2.00 MiB page size, pre-allocated 0 pages"
    if devices.is_pc(machine):
        for name in ("Module", "Processor", "Processor Aggregator"):
            yield f"ACPI: Added _OSI({name} Device)"
        yield from ("ACPI: Interpreter enabled", "ACPI: PM: (supports S0 S3 S4 S5)")
        yield "ACPI: PCI Root Bridge [PCI0] (domain 0000 [bus 00-ff])"
        yield from (f"acpiphp: Slot [{slot}] registered" for slot in range(3, 32))
        yield "PCI host bridge to bus 0000:00"
        for each in devices.pci_devices(machine):
            identity = f"[{each.vendor:04x}:{each.device:04x}] type 00 class 0x{each.kind:04x}00"
            yield f"pci 0000:{each.slot}: {identity}"
        for link, irq in zip("ABCDS", (10, 10, 11, 11, 9), strict=True):
            yield f"ACPI: PCI: Interrupt link LNK{link} configured for IRQ {irq}"
        clock = "kvm-clock" if machine.persona.hardware.virtual else "tsc"
        yield from (
            "PCI: Using ACPI for IRQ routing",
            f"clocksource: Switched to clocksource {clock}",
        )
    yield "NET: Registered PF_INET protocol family"
    yield from (_table("IP idents", scale * 16, 8), _table("TCP established", scale * 8, 8))
    yield _table("TCP bind", min(scale * 8, 65536), 32)
    yield f"TCP: Hash tables configured (established {scale * 8} bind {min(scale * 8, 65536)})"
    yield from (_table(name, scale // 2, 32) for name in ("UDP", "UDP-Lite"))
    for family in ("UNIX/PF_LOCAL", "XDP", "INET6", "PACKET"):
        yield f"NET: Registered PF_{family} protocol family"


def _drivers(machine: Machine, booted: float) -> Iterator[str]:
    hardware, disk = machine.persona.hardware, devices.DISK
    yield "Trying to unpack rootfs image as initramfs..."
    yield from (f"Key type {name} registered" for name in ("blacklist", "asymmetric", "encrypted"))
    yield "Block layer SCSI generic (bsg) driver version 0.4 loaded (major 249)"
    yield "io scheduler mq-deadline registered"
    yield "Serial: 8250/16550 driver, 4 ports, IRQ sharing enabled"
    if devices.is_pc(machine):
        clock = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(booted + 1))
        yield "serio: i8042 KBD port at 0x60,0x64 irq 1"
        yield "serio: i8042 AUX port at 0x60,0x64 irq 12"
        yield "rtc_cmos 00:05: registered as rtc0"
        yield f"rtc_cmos 00:05: setting system clock to {clock} UTC ({int(booted) + 1})"
        yield "x86/mm: Checked W+X mappings: passed, no W+X pages found."
    yield "Freeing unused kernel image (initmem) memory: 2600K"
    yield from ("Run /init as init process", "SCSI subsystem initialized")
    yield f"scsi host2: {'Virtio SCSI HBA' if hardware.virtual else 'ahci'}"
    vendor, model, revision = devices.disk_model(hardware)
    yield f"scsi 2:0:0:0: Direct-Access     {vendor:8} {model:16} {revision} PQ: 0 ANSI: 5"
    sizes = f"{hardware.disk_gb * 1.073741824:.1f} GB/{hardware.disk_gb:.1f} GiB"
    yield f"sd 2:0:0:0: [{disk}] {hardware.disk_gb << 21} 512-byte logical blocks: ({sizes})"
    yield f"sd 2:0:0:0: [{disk}] Write Protect is off"
    yield f" {disk}: {disk}1" + f" {disk}2" * bool(hardware.swap_mb)
    yield f"sd 2:0:0:0: [{disk}] Attached SCSI disk"
    yield f"EXT4-fs ({disk}1): mounted filesystem with ordered data mode. Quota mode: none."


def _after_init(machine: Machine) -> Iterator[str]:
    hardware, disk = machine.persona.hardware, devices.DISK
    yield from ("loop: module loaded", "fuse: init (API version 7.38)")
    yield "device-mapper: core: CONFIG_IMA_DISABLE_HTABLE is disabled."
    yield f"EXT4-fs ({disk}1): re-mounted. Quota mode: none."
    if hardware.swap_mb:
        size_kb = (hardware.swap_mb << 10) - 4
        yield f"Adding {size_kb}k swap on /dev/{disk}2.  Priority:-2 extents:1 across:{size_kb}k FS"
    if gpu := hardware.gpu:
        yield "nvidia: loading out-of-tree module taints kernel."
        yield f"NVRM: loading NVIDIA UNIX {machine.architecture} Kernel Module  {gpu.driver}"
    yield "cryptd: max_cpu_qlen set to 1000"
    yield f"IPv6: ADDRCONF(NETDEV_CHANGE): {machine.persona.host.interface}: link becomes ready"

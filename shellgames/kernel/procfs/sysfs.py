"""/sys, and the terminals in /dev/pts. Each directory is made only when a path leads through it."""

import errno
import os
import stat
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from shellgames.kernel import disks, network, usage
from shellgames.kernel.modules import Module, loaded_modules
from shellgames.kernel.processes import process_table, terminal_leaders
from shellgames.kernel.procfs.nodes import (
    Device,
    Directory,
    Entries,
    Link,
    Node,
    Text,
    lines,
    nested,
)
from shellgames.kernel.procfs.statistics import disk_counters, pressure
from shellgames.kernel.sysctls import set_sysctl, sysctl_value
from shellgames.memory import devices, processors
from shellgames.memory.inode import Credentials, os_error
from shellgames.memory.machine import Machine

if TYPE_CHECKING:
    from shellgames.kernel.process import Process

_EMPTY = {
    "bus": "clockevents clocksource container cpu event_source memory node platform scsi serial \
workqueue",
    "class": "bdi bsg devlink graphics input iommu leds mem misc power_supply pps ptp rtc \
scsi_device scsi_disk scsi_generic scsi_host thermal tty vc vtconsole wakeup",
    "devices": "breakpoint kprobe platform software tracepoint uprobe",
    "fs": "bpf fuse pstore",
    "kernel": "btf config debug iommu_groups irq livepatch security slab tracing",
}
_COUNTERS = "collisions multicast rx_compressed rx_crc_errors rx_dropped rx_errors rx_fifo_errors \
rx_frame_errors rx_missed_errors tx_aborted_errors tx_carrier_errors tx_dropped tx_errors"
_FIRMWARE: Entries = {
    "acpi": {"tables": dict.fromkeys(("APIC", "DSDT", "FACP", "FACS", "HPET"), Text("", 0o400))},
    "dmi": {"tables": dict.fromkeys(("DMI", "smbios_entry_point"), Text("", 0o400))},
    "memmap": {},
}
# The parameters of what is built into the kernel.
_BUILT_IN: dict[str, dict[str, object]] = {
    "apparmor": {"enabled": "Y", "mode": "enforce"},
    "ipv6": {"disable": 0, "disable_ipv6": 0, "autoconf": 1},
    "kernel": {"panic": 0, "consoleblank": 0},
    "printk": {"time": "Y", "ignore_loglevel": "N"},
    "zswap": {"enabled": "N", "compressor": "lzo", "max_pool_percent": 20},
}
_TERMINAL_MAJOR, _TTY_GID = 136, 5


def _lazily(make: Callable[..., Entries], *arguments: object) -> Directory:
    return Directory(partial(make, *arguments), 0o755)


def _values(**values: object) -> dict[str, Node]:
    return {name: f"{value}\n" for name, value in values.items()}


def sysfs_entries(viewer: "Process") -> Entries:
    machine = viewer.memory.machine
    makers = {"bus": _buses, "class": _classes, "dev": _numbers, "devices": _devices}
    makers |= {"kernel": _kernel, "module": _modules}
    return {
        **{name: _lazily(make, machine) for name, make in makers.items()},
        "block": {disks.DISK: Link(f"../{_disk_path(machine)}")},
        "firmware": _FIRMWARE if devices.is_pc(machine) else {},
        "fs": {
            **_empty("fs"),
            "fuse": {"connections": {}},
            "cgroup": _lazily(_group, viewer, ""),
            "ext4": {f"{disks.DISK}1": {}},
        },
        "hypervisor": {},
        "power": _values(state="freeze mem disk", mem_sleep="s2idle [deep]", pm_async=1),
    }


def terminal_entries(viewer: "Process") -> Entries:
    entries: dict[str, Node] = {"ptmx": Device(os.makedev(5, 2), stat.S_IFCHR)}
    for terminal, leader in terminal_leaders(viewer).items():
        number = terminal.removeprefix("pts/")
        owner = Credentials(leader.files.credentials.uid, _TTY_GID)
        entries[number] = Device(
            os.makedev(_TERMINAL_MAJOR, int(number)), stat.S_IFCHR | 0o620, owner
        )
    return entries


def _empty(directory: str) -> dict[str, Node]:
    return {name: {} for name in _EMPTY[directory].split()}


def _controller(machine: Machine, kinds: tuple[int, ...], virtio: int) -> str:
    found = next((each for each in devices.pci_devices(machine) if each.kind in kinds), None)
    below = f"/virtio{virtio}" * machine.persona.hardware.virtual
    return f"{found.path}{below}" if found else "devices/platform/soc"


def _disk_path(machine: Machine) -> str:
    return (
        f"{_controller(machine, (0x0100, 0x0106), 1)}/host2/target2:0:0/2:0:0:0/block/{disks.DISK}"
    )


def _interface_path(machine: Machine, name: str) -> str:
    return f"{'devices/virtual' if name == 'lo' else _controller(machine, (0x0200,), 2)}/net/{name}"


def _block_paths(machine: Machine) -> dict[disks.Partition, str]:
    disk = _disk_path(machine)
    return {
        each: f"{disk}/{each.name}" if each.minor else disk for each in disks.partitions(machine)
    }


def _buses(machine: Machine) -> Entries:
    cards = {
        f"0000:{each.slot}": Link(f"../../../{each.path}") for each in devices.pci_devices(machine)
    }
    kinds = (
        {"virtio0": 0x00FF, "virtio1": 0x0100, "virtio2": 0x0200}
        if machine.persona.hardware.virtual
        else {}
    )
    guests = {
        name: Link(f"../../../{each.path}")
        for name, kind in kinds.items()
        for each in devices.pci_devices(machine)
        if each.kind == kind
    }
    virtio: Entries = {"virtio": {"devices": guests, "drivers": {}}} if guests else {}
    return {
        **_empty("bus"),
        **virtio,
        **({"pci": {"devices": cards, "drivers": {}}} if cards else {}),
    }


def _classes(machine: Machine) -> Entries:
    names, now = ("lo", machine.persona.host.interface), time.gmtime()
    return {
        **_empty("class"),
        "rtc": {
            "rtc0": _values(
                time=time.strftime("%T", now), date=time.strftime("%F", now), name="rtc_cmos"
            )
        },
        "tty": {"console": _values(active="tty0"), "tty0": _values(active="tty1")},
        "block": {each.name: Link(f"../../{path}") for each, path in _block_paths(machine).items()},
        "net": {name: Link(f"../../{_interface_path(machine, name)}") for name in names},
        **({"dmi": {"id": Link("../../devices/virtual/dmi/id")}} if devices.is_pc(machine) else {}),
    }


def _numbers(machine: Machine) -> Entries:
    paths = _block_paths(machine).items()
    links = {f"{disks.DISK_MAJOR}:{each.minor}": Link(f"../../{path}") for each, path in paths}
    return {"block": links, "char": {}}


def _devices(machine: Machine) -> Entries:
    hardware, disk = machine.persona.hardware, _disk_path(machine)
    clock = (
        "kvm-clock" if hardware.virtual else "tsc" if devices.is_pc(machine) else "arch_sys_counter"
    )
    paths: dict[str, Node] = {
        **{f"devices/{name}/uevent": "" for name in _empty("devices")},
        "devices/system/cpu": _lazily(_processors, machine),
        "devices/system/node": _lazily(_nodes, machine),
        "devices/system/memory": _values(block_size_bytes=8000000),
        "devices/system/clocksource/clocksource0": _values(
            current_clocksource=clock, available_clocksource=f"{clock} "
        ),
        disk: _lazily(_disk, machine),
    }
    for name, text in zip(("vendor", "model", "rev"), devices.disk_model(hardware), strict=True):
        paths[f"{disk.rpartition('/block/')[0]}/{name}"] = (
            f"{text:{ {'vendor': 8, 'model': 16}.get(name, 4) }}\n"
        )
    for index, name in enumerate(("lo", machine.persona.host.interface)):
        paths[_interface_path(machine, name)] = _lazily(_interface, machine, index)
    for card in devices.pci_devices(machine):
        facts = {
            "vendor": f"{card.vendor:#06x}",
            "device": f"{card.device:#06x}",
            "numa_node": "-1",
        }
        facts |= {"class": f"{card.kind:#06x}00", "local_cpulist": processors.cpu_range(hardware)}
        paths |= {f"{card.path}/{name}": f"{value}\n" for name, value in facts.items()}
    if devices.is_pc(machine):
        paths["devices/virtual/dmi/id"] = _lazily(_firmware, machine)
    return nested({path.removeprefix("devices/"): node for path, node in paths.items()}, "/")


def _disk(machine: Machine) -> Entries:
    entries: dict[str, Node] = {}
    start = 2048
    for each in disks.partitions(machine):
        number, sectors = f"{disks.DISK_MAJOR}:{each.minor}", each.size_kb * 2
        own = _values(dev=number, size=sectors, ro=0, alignment_offset=0)
        own["holders"] = {}
        own["stat"] = lambda: " ".join(f"{n:8}" for n in disk_counters(machine)) + "\n"
        entries |= (
            {each.name: own | _values(partition=each.minor, start=start)} if each.minor else own
        )
        start += sectors * bool(each.minor)
    sizes = dict.fromkeys(("hw_sector_size", "logical_block_size", "physical_block_size"), 512)
    queue = _values(rotational=0, scheduler="[none] mq-deadline ", read_ahead_kb=128, **sizes)
    queue |= _values(nr_requests=256, max_sectors_kb=1280, write_cache="write back")
    return (
        entries
        | _values(removable=0, range=16)
        | {"queue": queue, "device": Link("../../../2:0:0:0")}
    )


def _interface(machine: Machine, index: int) -> Entries:
    each = network.interfaces(machine)[index]
    counts = _values(rx_bytes=each.received.bytes, rx_packets=each.received.packets)
    counts |= _values(tx_bytes=each.sent.bytes, tx_packets=each.sent.packets)
    is_real = not (each.is_loopback or machine.persona.hardware.virtual)
    return {
        **_values(
            address=each.mac, addr_len=6, mtu=each.mtu, ifindex=each.number, iflink=each.number
        ),
        **_values(
            broadcast=each.broadcast_mac, carrier=int(each.is_up), dormant=0, tx_queue_len=1000
        ),
        **_values(operstate=each.state.lower(), type=772 if each.is_loopback else 1, ifalias=""),
        **_values(
            flags=hex((8 if each.is_loopback else 0x1002) | each.is_up | each.is_promiscuous << 8)
        ),
        **_values(speed=2500 if is_real else -1, duplex="full" if is_real else "unknown"),
        "uevent": f"INTERFACE={each.name}\nIFINDEX={each.number}\n",
        **({} if each.is_loopback else {"device": Link("../..")}),
        "queues": {"rx-0": {}, "tx-0": {}},
        "statistics": counts | _values(**dict.fromkeys(_COUNTERS.split(), 0)),
    }


def _processors(machine: Machine) -> Entries:
    hardware = machine.persona.hardware
    every, has_threads = processors.cpu_range(hardware), processors.threads_per_core(hardware) > 1
    weaknesses = {n.lower().replace(" ", "_"): s for n, s in processors.WEAKNESSES.items()}
    return {
        **{f"cpu{number}": _lazily(_processor, machine, number) for number in range(hardware.cpus)},
        **_values(
            online=every, possible=every, present=every, offline="", isolated="", kernel_max=8191
        ),
        "smt": _values(active=int(has_threads), control="on" if has_threads else "notsupported"),
        "cpufreq": {},
        "cpuidle": _values(current_driver="none", current_governor="menu"),
        "vulnerabilities": _values(**weaknesses),
    }


def _processor(machine: Machine, number: int) -> Entries:
    hardware = machine.persona.hardware
    cores, every = (
        hardware.cpus // processors.threads_per_core(hardware),
        processors.cpu_range(hardware),
    )
    siblings = ",".join(map(str, range(number % cores, hardware.cpus, cores)))
    kinds = ((1, "Data"), (1, "Instruction"), (2, "Unified"), (3, "Unified"))
    caches = {
        f"index{index}": _values(level=level, type=kind, size=f"{size}K", coherency_line_size=64)
        | _values(shared_cpu_list=every if level == 3 else siblings)
        for index, ((level, kind), size) in enumerate(
            zip(kinds, processors.processor(hardware).caches_kb, strict=False)
        )
    }
    topology = _values(core_id=number % cores, physical_package_id=0, die_id=0)
    topology |= _values(
        thread_siblings_list=siblings, core_cpus_list=siblings, core_siblings_list=every
    )
    return {"cache": caches, "topology": topology, **(_values(online=1) if number else {})}


def _huge_pages(machine: Machine) -> Entries:
    count = sysctl_value(machine, "vm.nr_hugepages")
    small = Text(f"{count}\n", 0o644, partial(set_sysctl, machine, "vm.nr_hugepages"))
    return {
        "hugepages-2048kB": {"nr_hugepages": small, **_values(free_hugepages=count)},
        "hugepages-1048576kB": {
            "nr_hugepages": _switch(machine, "1G", "0"),
            **_values(free_hugepages=0),
        },
    }


def _nodes(machine: Machine) -> Entries:
    def memory() -> str:
        ram = usage.ram(machine)
        sizes = {"MemTotal": ram.total, "MemFree": ram.free, "MemUsed": ram.total - ram.free}
        return lines(f"Node 0 {name + ':':16}{size:8} kB" for name, size in sizes.items())

    node = _values(cpulist=processors.cpu_range(machine.persona.hardware), distance=10)
    node |= {"meminfo": memory, "hugepages": _lazily(_huge_pages, machine)}
    return {"node0": node, **_values(online=0, possible=0, has_cpu=0, has_memory=0)}


def _switch(machine: Machine, name: str, default: str, choices: str = "") -> Text:
    """A setting that keeps what is written. One with choices shows them all, and marks its own."""
    value = machine.settings.get(f"sysfs {name}", default)
    shown = " ".join(f"[{each}]" if each == value else each for each in choices.split()) or value

    def store(text: str) -> None:
        if text.strip() not in choices.split() if choices else not text.strip()[:20].isdecimal():
            raise os_error(errno.EINVAL)
        machine.change_setting(f"sysfs {name}", text.strip()[:20])

    return Text(f"{shown}\n", 0o644, store)


def _kernel(machine: Machine) -> Entries:
    transparent = {
        "enabled": _switch(machine, "huge", "always", "always madvise never"),
        "defrag": _switch(machine, "defrag", "madvise", "always defer defer+madvise madvise never"),
        **_values(hpage_pmd_size=2097152, use_zero_page=1),
    }
    return {
        **_empty("kernel"),
        **_values(fscaps=1, kexec_loaded=0, profiling=0, oops_count=0, warn_count=0),
        **_values(uevent_seqnum=machine.decoy.number("uevents", 1500, 2600)),
        "security": {"lsm": "lockdown,capability,landlock,yama,apparmor,tomoyo,bpf"},
        "mm": {
            "hugepages": _lazily(_huge_pages, machine),
            "ksm": {"run": _switch(machine, "ksm", "0"), **_values(pages_shared=0, full_scans=0)},
            "transparent_hugepage": transparent,
        },
    }


def _module(module: Module) -> Entries:
    holders = {name: Link(f"../../{name}") for name in module.users}
    facts = _values(coresize=module.size, initsize=0, initstate="live", refcnt=module.uses)
    return facts | _values(taint="OE" * module.is_foreign) | {"holders": holders, "parameters": {}}


def _modules(machine: Machine) -> Entries:
    built_in: Entries = {name: {"parameters": _values(**each)} for name, each in _BUILT_IN.items()}
    loaded = loaded_modules(machine).items()
    return {**built_in, **{name: _lazily(_module, each) for name, each in loaded}}


def _firmware(machine: Machine) -> Entries:
    hardware, decoy = machine.persona.hardware, machine.decoy
    bios, version = devices.firmware(hardware), "pc-i440fx-7.2" * (hardware.vendor == "QEMU")
    serial = "" if hardware.virtual else decoy.draw("serial", 6).hex().upper()
    return {
        **_values(
            sys_vendor=hardware.vendor, product_name=hardware.product, product_version=version
        ),
        **_values(chassis_vendor=hardware.vendor, chassis_version=version, chassis_asset_tag=""),
        **_values(chassis_type=1 if hardware.virtual else 3, product_family="", product_sku=""),
        **_values(bios_vendor=bios.vendor, bios_version=bios.version, bios_date=bios.date),
        "product_serial": Text(f"{serial}\n", 0o400),
        "product_uuid": Text(f"{decoy.uuid('product')}\n", 0o400),
    }


def _group(viewer: "Process", path: str) -> Entries:
    """One directory of the control groups. `path` is empty, or ends with a slash."""
    machine = viewer.memory.machine
    tasks = [t for t in process_table(viewer).values() if f"{t.control_group}/".startswith(path)]
    below = {task.control_group[len(path) :].partition("/")[0] for task in tasks} - {""}
    usage_us = int(sum(task.cpu_s for task in tasks) * 1e6)
    entries: dict[str, Node] = {
        "cgroup.controllers": "cpuset cpu io memory hugetlb pids rdma misc\n",
        "cgroup.procs": lines(str(t.pid) for t in tasks if t.control_group == path.rstrip("/")),
        "cpu.stat": f"usage_usec {usage_us}\nuser_usec {usage_us * 4 // 5}\n"
        f"system_usec {usage_us // 5}\n",
        **{
            f"{name}.pressure": partial(pressure, machine, name) for name in ("cpu", "io", "memory")
        },
    }
    if path:
        held = sum(task.rss_kb - task.shared_kb for task in tasks) << 10
        counts = {"memory.current": held, "pids.current": sum(task.threads for task in tasks)}
        counts |= {"memory.peak": held * 9 // 8 >> 12 << 12, "memory.swap.current": 0}
        counts |= {"memory.low": 0, "memory.min": 0, "cpu.weight": 100, "cgroup.freeze": 0}
        entries |= _values(**counts, **{"cpu.max": "max 100000", "cgroup.type": "domain"})
        entries |= dict.fromkeys(
            ("memory.max", "memory.high", "memory.swap.max", "pids.max"), "max\n"
        )
        entries["memory.stat"] = f"anon {held}\nfile 0\nkernel {held // 60 >> 12 << 12}\nsock 0\n"
        entries["memory.events"] = lines(
            f"{e} 0" for e in ("low", "high", "max", "oom", "oom_kill")
        )
        entries["cgroup.events"] = "populated 1\nfrozen 0\n"
    return entries | {name: _lazily(_group, viewer, f"{path}{name}/") for name in sorted(below)}

"""/proc: the files about the whole machine."""

from functools import partial
from typing import TYPE_CHECKING

from shellgames.events import MachineChanged
from shellgames.kernel import disks, usage
from shellgames.kernel.processes import process_table
from shellgames.kernel.procfs.cpuinfo import cpuinfo
from shellgames.kernel.procfs.hardware import hardware_entries
from shellgames.kernel.procfs.net import net_entries
from shellgames.kernel.procfs.nodes import Directory, Entries, Link, Node, Text, lines
from shellgames.kernel.procfs.statistics import counter_entries, disk_counters, interrupt_totals
from shellgames.kernel.procfs.tasks import task_directory
from shellgames.kernel.sysctls import READ_ONLY, set_sysctl, sysctl_tree, sysctl_value
from shellgames.memory import devices
from shellgames.memory.machine import Machine

if TYPE_CHECKING:
    from shellgames.kernel.process import Process

_VIRTUAL_KINDS = "sysfs tmpfs bdev proc cgroup cgroup2 devtmpfs debugfs tracefs securityfs sockfs \
bpf pipefs ramfs hugetlbfs devpts mqueue pstore autofs configfs fuse fusectl binfmt_misc"
_DISK_KINDS = ("\text3", "\text2", "\text4", "\tfuseblk")


def proc_entries(viewer: "Process") -> Entries:
    machine = viewer.memory.machine
    entries: dict[str, Node] = {
        str(pid): task_directory(viewer, task) for pid, task in process_table(viewer).items()
    }
    return entries | {
        **hardware_entries(machine, is_root=not viewer.files.credentials.uid),
        **counter_entries(machine),
        "cmdline": lambda: f"{devices.boot_line(machine)}\n",
        "cpuinfo": partial(cpuinfo, machine),
        "diskstats": partial(_diskstats, machine),
        "driver": {},
        "filesystems": lambda: lines(
            [*(f"nodev\t{k}" for k in _VIRTUAL_KINDS.split()), *_DISK_KINDS]
        ),
        "kcore": Text("", 0o400),
        "kmsg": Text("", 0o400),
        "loadavg": partial(_loadavg, viewer),
        "locks": "",
        "meminfo": partial(_meminfo, machine),
        "mounts": Link("self/mounts"),
        "net": Directory(partial(net_entries, viewer)),
        "partitions": partial(_partitions, machine),
        "self": Link(str(viewer.pid)),
        "stat": partial(_stat, machine),
        "swaps": partial(_swaps, machine),
        "sys": Directory(partial(_settings, viewer, "")),
        "sysrq-trigger": Text(
            "", 0o200, lambda key: viewer.emit(MachineChanged("machine", "sysrq", key[:1]))
        ),
        "thread-self": Link(f"{viewer.pid}/task/{viewer.pid}"),
        "uptime": lambda: f"{machine.uptime_s:.2f} {usage.ticks(machine).idle / 100:.2f}\n",
        "version": lambda: f"{devices.kernel_banner(machine)}\n",
        **machine.image.proc_files,
    }


def _settings(viewer: "Process", prefix: str) -> Entries:
    machine = viewer.memory.machine

    def store(name: str, text: str) -> None:
        set_sysctl(machine, name, text)
        viewer.emit(MachineChanged("sysctl", name, sysctl_value(machine, name)))

    def show(name: str) -> str:
        return f"{sysctl_value(machine, name)}\n"

    tree, entries = sysctl_tree(machine), dict[str, Node]()
    for word in tree[prefix]:
        name = prefix + word
        if f"{name}." in tree:
            entries[word] = Directory(partial(_settings, viewer, f"{name}."))
        elif name.startswith(READ_ONLY):
            entries[word] = partial(show, name)
        else:
            entries[word] = Text(partial(show, name), 0o644, partial(store, name))
    return entries


def _loadavg(viewer: "Process") -> str:
    machine, tasks = viewer.memory.machine, process_table(viewer).values()
    loads = " ".join(f"{load:.2f}" for load in usage.load_averages(machine))
    running = sum(task.state[0] == "R" for task in tasks)
    return f"{loads} {running}/{sum(task.threads for task in tasks)} {machine.last_pid}\n"


def _meminfo(machine: Machine) -> str:
    ram = usage.ram(machine)
    files = ram.cached + ram.buffers - ram.shared
    active, pinned = files // 12 * 4, ram.total // 800 * 4
    sizes = {
        "MemTotal": ram.total,
        "MemFree": ram.free,
        "MemAvailable": ram.available,
        "Buffers": ram.buffers,
        "Cached": ram.cached,
        "SwapCached": 0,
        "Active": active + ram.shared,
        "Inactive": files - active + ram.anonymous,
        "Active(anon)": ram.shared,
        "Inactive(anon)": ram.anonymous,
        "Active(file)": active,
        "Inactive(file)": files - active,
        "Unevictable": 0,
        "Mlocked": 0,
        "SwapTotal": ram.swap_total,
        "SwapFree": ram.swap_free,
        "Zswap": 0,
        "Zswapped": 0,
        "Dirty": ram.free % 211 * 4,
        "Writeback": 0,
        "AnonPages": ram.anonymous,
        "Mapped": ram.anonymous // 16 * 4,
        "Shmem": ram.shared,
        "KReclaimable": ram.reclaimable,
        "Slab": ram.reclaimable + pinned,
        "SReclaimable": ram.reclaimable,
        "SUnreclaim": pinned,
        "KernelStack": 2896,
        "PageTables": ram.anonymous // 400 * 4,
        "SecPageTables": 0,
        "NFS_Unstable": 0,
        "Bounce": 0,
        "WritebackTmp": 0,
        "CommitLimit": ram.total // 2 + ram.swap_total,
        "Committed_AS": ram.anonymous * 2,
        "VmallocTotal": 34359738367,
        "VmallocUsed": 18344,
        "VmallocChunk": 0,
        "Percpu": 512 * machine.persona.hardware.cpus,
        "AnonHugePages": ram.anonymous // 4096 * 2048,
        "ShmemHugePages": 0,
        "ShmemPmdMapped": 0,
        "FileHugePages": 0,
        "FilePmdMapped": 0,
    }
    pages = {"Total": ram.huge_pages, "Free": ram.huge_pages, "Rsvd": 0, "Surp": 0}
    last = {
        "Hugepagesize": usage.HUGE_PAGE_KB,
        "Hugetlb": ram.huge_pages * usage.HUGE_PAGE_KB,
        "DirectMap4k": 145_256,
        "DirectMap2M": (machine.persona.hardware.memory_mb << 10) - 145_408,
    }
    return lines(
        [
            *(f"{name + ':':<16}{size:>8} kB" for name, size in sizes.items()),
            *(f"{f'HugePages_{name}:':<16}{count:>8}" for name, count in pages.items()),
            *(f"{name + ':':<16}{size:>8} kB" for name, size in last.items()),
        ]
    )


def _stat(machine: Machine) -> str:
    ticks, cpus = usage.ticks(machine), machine.persona.hardware.cpus
    interrupts, soft_interrupts = interrupt_totals(machine)

    def row(label: str, share: float) -> str:
        return f"{label} {' '.join(str(int(each * share)) for each in ticks)} 0 0 0 0 0"

    return lines(
        [
            row("cpu ", 1),
            *(row(f"cpu{n}", (1 + (n - (cpus - 1) / 2) / 1e5) / cpus) for n in range(cpus)),
            interrupts,
            f"ctxt {usage.since_boot(machine, 'switches', 380)}",
            f"btime {machine.boot_time}",
            f"processes {machine.last_pid}",
            "procs_running 1",
            "procs_blocked 0",
            soft_interrupts,
        ]
    )


def _partitions(machine: Machine) -> str:
    rows = (
        f"{disks.DISK_MAJOR:4} {each.minor:7} {each.size_kb:10} {each.name}"
        for each in disks.partitions(machine)
    )
    return lines(["major minor  #blocks  name", "", *rows])


def _diskstats(machine: Machine) -> str:
    row = " ".join(map(str, disk_counters(machine)))
    parts = disks.partitions(machine)[:2]
    return lines(f"{disks.DISK_MAJOR:4} {each.minor:7} {each.name} {row}" for each in parts)


def _swaps(machine: Machine) -> str:
    ram, files = usage.ram(machine), usage.swap_files(machine)
    own = f"/dev/{disks.DISK}2", "partition", ram.swap_total - sum(files.values()), ram.swap_used
    areas = [*[own] * bool(own[2]), *((path, "file\t", size, 0) for path, size in files.items())]
    rows = (
        f"{path:<39} {kind}\t{size}\t\t{used}\t\t{-2 - index}"
        for index, (path, kind, size, used) in enumerate(areas)
    )
    return lines(["Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority", *rows])

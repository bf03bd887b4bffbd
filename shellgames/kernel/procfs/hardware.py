"""The files of /proc that describe devices, drivers and the kernel's own code."""

from functools import partial

from shellgames.kernel.modules import loaded_modules
from shellgames.kernel.procfs.nodes import Entries, Text, lines
from shellgames.memory import devices
from shellgames.memory.machine import Machine

_CHARACTER_DEVICES = "1:mem 4:/dev/vc/0 4:tty 4:ttyS 5:/dev/tty 5:/dev/console 5:/dev/ptmx 7:vcs \
10:misc 13:input 21:sg 29:fb 128:ptm 136:pts 249:bsg 250:ptp 251:pps 252:rtc 253:dax 254:tpm"
_MISCELLANEOUS = "229:fuse 236:device-mapper 237:loop-control 235:autofs 125:cpu_dma_latency \
228:hpet 126:userfaultfd 231:snapshot 183:hw_random 127:vga_arbiter"
CONTROLLERS = "cpuset cpu cpuacct blkio memory devices freezer net_cls perf_event net_prio hugetlb \
pids rdma misc"
_PORTS = "0000-001f:dma1 0020-0021:pic1 0040-0043:timer0 0050-0053:timer1 0060-0060:keyboard \
0064-0064:keyboard 0070-0077:rtc0 00a0-00a1:pic2 00c0-00df:dma2 00f0-00ff:fpu 03c0-03df:vga+ \
03f8-03ff:serial"
_PLATFORM_RANGES = (
    (0xA0000, 0xBFFFF, "PCI Bus 0000:00"),
    (0xC0000, 0xC99FF, "Video ROM"),
    (0xC0000000, 0xFEBFFFFF, "PCI Bus 0000:00"),
    (0xFEC00000, 0xFEC003FF, "IOAPIC 0"),
    (0xFED00000, 0xFED003FF, "HPET 0"),
    (0xFEE00000, 0xFEE00FFF, "Local APIC"),
)
_KERNEL_PARTS = {"code": 14342, "rodata": 8364, "data": 2331, "bss": 17412}  # in KiB
_ALGORITHMS = "crc32c:4 md5:16 sha1:20 sha224:28 sha256:32 sha384:48 sha512:64 aes:0 cbc(aes):0 \
ctr(aes):0 xts(aes):0 gcm(aes):0"
# What local exploits and rootkits look up, among the first that every kernel has.
_SYMBOLS = "T:_stext T:_text T:startup_64 T:do_one_initcall T:native_write_cr0 T:native_write_cr4 \
T:kernel_clone T:do_exit T:__x64_sys_kill T:call_usermodehelper T:find_task_by_vpid T:commit_creds \
T:prepare_creds T:prepare_kernel_cred T:schedule T:kallsyms_lookup_name T:register_kprobe \
T:register_ftrace_function T:__x64_sys_openat T:__x64_sys_read T:__x64_sys_write T:vfs_read \
T:__x64_sys_execve T:__x64_sys_getdents64 T:tcp4_seq_show T:do_syscall_64 T:entry_SYSCALL_64 \
T:_etext D:sys_call_table D:init_task D:init_cred D:modprobe_path D:core_pattern B:_end"


def hardware_entries(machine: Machine, *, is_root: bool) -> Entries:
    shared: Entries = {
        "bus": {"input": {}, "pci": {"devices": partial(_pci, machine)}},
        "cgroups": partial(_control_groups, machine),
        "consoles": "tty0                 -WU (EC p  )    4:1\n",
        "crypto": _crypto,
        "devices": partial(_devices, machine),
        "execdomains": "0-0\tLinux           \t[kernel]\n",
        "fb": "",
        "fs": {"ext4": {f"{devices.DISK}1": {}}, "jbd2": {f"{devices.DISK}1-8": {}}},
        "iomem": partial(_iomem, machine, is_root),
        "irq": {"default_smp_affinity": f"{(1 << machine.persona.hardware.cpus) - 1:x}\n"},
        "kallsyms": partial(_symbols, machine, is_root),
        "key-users": "    0:    40 39/39 30/1000000 564/25000000\n",
        "keys": "",
        "misc": lambda: lines(each.replace(":", " ") for each in _MISCELLANEOUS.split()),
        "modules": partial(_modules, machine, is_root),
        "sysvipc": {
            name: "       key      " + f"{name}id perms\n" for name in ("msg", "sem", "shm")
        },
        "tty": {"driver": {}, "ldisc": {}, "ldiscs": "n_tty       0\nn_null     27\n"},
        **dict.fromkeys(("kpagecgroup", "kpagecount", "kpageflags"), Text("", 0o400)),
        **dict.fromkeys(("pagetypeinfo", "timer_list", "vmallocinfo"), Text("", 0o400)),
    }
    on_pcs: Entries = {
        "acpi": {"wakeup": Text("Device\tS-state\t  Status   Sysfs node\n", 0o644)},
        "ioports": _ports,
        "mtrr": Text(
            "reg00: base=0x0c0000000 ( 3072MB), size= 1024MB, count=1: uncachable\n", 0o644
        ),
    }
    return {**shared, **(on_pcs if devices.is_pc(machine) else {})}


def _control_groups(machine: Machine) -> str:
    rows = (f"{name}\t0\t{48 + len(machine.services)}\t1" for name in CONTROLLERS.split())
    return lines(["#subsys_name\thierarchy\tnum_cgroups\tenabled", *rows])


def _ports() -> str:
    rows = (f"  {each.replace(':', ' : ')}" for each in _PORTS.split())
    bus = "PCI Bus 0000:00"
    return lines([f"0000-0cf7 : {bus}", *rows, "0cf8-0cff : PCI conf1", f"0d00-ffff : {bus}"])


def _devices(machine: Machine) -> str:
    cards = " 195:nvidia-frontend 235:nvidia-uvm" * bool(machine.persona.hardware.gpu)
    pairs = (each.split(":") for each in (_CHARACTER_DEVICES + cards).split())
    characters = sorted(((int(number), name) for number, name in pairs), key=lambda pair: pair[0])
    disks = ((number, "sd") for number in (8, *range(65, 72), *range(128, 136)))
    blocks = [(7, "loop"), *disks, (254, "device-mapper"), (259, "blkext")]
    first, second = (
        [f"{number:3} {name}" for number, name in kind] for kind in (characters, blocks)
    )
    return lines(["Character devices:", *first, "", "Block devices:", *second])


def _pci(machine: Machine) -> str:
    rows = []
    for each in devices.pci_devices(machine):
        bus, slot, function = (int(part, 16) for part in each.slot.replace(".", ":").split(":"))
        place, spans = f"{bus:02x}{slot << 3 | function:02x}", f"\t{0:16x}" * 14
        rows.append(f"{place}\t{each.vendor:04x}{each.device:04x}\t0{spans}\t{each.driver}")
    return lines(rows)


def _iomem(machine: Machine, is_root: bool) -> str:
    ranges = [
        (first, -last, "", "System RAM" if is_ram else "Reserved")
        for first, last, is_ram in devices.memory_map(machine.persona.hardware)
    ]
    if devices.is_pc(machine):
        ranges += ((first, -last, "", name) for first, last, name in _PLATFORM_RANGES)
        start = 0x1000000
        for name, size_kb in _KERNEL_PARTS.items():
            ranges.append((start, 1 - start - (size_kb << 10), "  ", f"Kernel {name}"))
            start += -(-size_kb // 2048) << 21
        for index, card in enumerate(devices.pci_devices(machine)[3:]):
            first = 0xFE000000 + index * 0x4000
            ranges.append((first, -first - 0x3FFF, "  ", f"0000:{card.slot}"))
    return lines(
        f"{indent}{first * is_root:08x}-{-last * is_root:08x} : {name}"
        for first, last, indent, name in sorted(ranges)
    )


def _crypto() -> str:
    rows = []
    for name, size in (each.split(":") for each in _ALGORITHMS.split()):
        fields = {"name": name, "driver": f"{name}-generic", "module": "kernel", "priority": 100}
        fields |= {"refcnt": 1, "selftest": "passed", "internal": "no"}
        sizes = {"digestsize": size} if int(size) else {"min keysize": 16, "max keysize": 32}
        fields |= {"type": "shash" if int(size) else "skcipher", **sizes}
        rows += [*(f"{key:13}: {value}" for key, value in fields.items()), ""]
    return lines(rows)


def _symbols(machine: Machine, is_root: bool) -> str:
    address = 0xFFFFFFFF81000000 + (machine.decoy.number(f"base {machine.boot_time}", 0, 400) << 21)
    names, rows = _SYMBOLS.replace("__x64_", "__x64_" * devices.is_pc(machine)).split(), []
    for index, (name, gap) in enumerate(
        zip(names, machine.decoy.draw("symbols", len(names)), strict=True)
    ):
        address += (index > 2) * (gap * 3217 + 16) // 16 * 16
        rows.append(f"{address * is_root:016x} {name.replace(':', ' ')}")
    return lines(rows)


def _modules(machine: Machine, is_root: bool) -> str:
    rows, address = [], 0xFFFFFFFFC0000000 + (machine.decoy.number("modules", 16, 900) << 12)
    for each in reversed(loaded_modules(machine).values()):
        users = "".join(f"{user}," for user in each.users) or "-"
        place = f"{address * is_root:#018x}{' (OE)' * each.is_foreign}"
        rows.append(f"{each.name} {each.size} {each.uses} {users} Live {place}")
        address += each.size + 0x1000
    return lines(reversed(rows))

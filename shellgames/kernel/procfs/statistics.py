"""The counters of /proc. Each grows with the uptime, and those about memory agree with meminfo."""

import zlib
from collections.abc import Iterator
from functools import partial

from shellgames.kernel import usage
from shellgames.kernel.procfs.nodes import Entries, Text, lines
from shellgames.memory import devices
from shellgames.memory.machine import Machine

_VM_COUNTERS = """
nr_free_pages nr_zone_inactive_anon nr_zone_active_anon nr_zone_inactive_file nr_zone_active_file
nr_zone_unevictable nr_zone_write_pending nr_mlock nr_bounce nr_zspages nr_free_cma numa_hit
numa_miss numa_foreign numa_interleave numa_local numa_other nr_inactive_anon nr_active_anon
nr_inactive_file nr_active_file nr_unevictable nr_slab_reclaimable nr_slab_unreclaimable
nr_isolated_anon nr_isolated_file workingset_nodes workingset_refault_anon workingset_refault_file
workingset_activate_anon workingset_activate_file workingset_restore_anon workingset_restore_file
workingset_nodereclaim nr_anon_pages nr_mapped nr_file_pages nr_dirty nr_writeback
nr_writeback_temp nr_shmem nr_shmem_hugepages nr_shmem_pmdmapped nr_file_hugepages
nr_file_pmdmapped nr_anon_transparent_hugepages nr_vmscan_write nr_vmscan_immediate_reclaim
nr_dirtied nr_written nr_throttled_written nr_kernel_misc_reclaimable nr_foll_pin_acquired
nr_foll_pin_released nr_kernel_stack nr_page_table_pages nr_sec_page_table_pages nr_swapcached
pgpromote_success pgpromote_candidate nr_dirty_threshold nr_dirty_background_threshold pgpgin
pgpgout pswpin pswpout pgalloc_dma pgalloc_dma32 pgalloc_normal pgalloc_movable pgalloc_device
allocstall_dma allocstall_dma32 allocstall_normal allocstall_movable allocstall_device pgskip_dma
pgskip_dma32 pgskip_normal pgskip_movable pgskip_device pgfree pgactivate pgdeactivate pglazyfree
pgfault pgmajfault pglazyfreed pgrefill pgreuse pgsteal_kswapd pgsteal_direct pgdemote_kswapd
pgdemote_direct pgscan_kswapd pgscan_direct pgscan_direct_throttle pgscan_anon pgscan_file
pgsteal_anon pgsteal_file zone_reclaim_failed pginodesteal slabs_scanned kswapd_inodesteal
kswapd_low_wmark_hit_quickly kswapd_high_wmark_hit_quickly pageoutrun pgrotated drop_pagecache
drop_slab oom_kill numa_pte_updates numa_huge_pte_updates numa_hint_faults numa_hint_faults_local
numa_pages_migrated pgmigrate_success pgmigrate_fail thp_migration_success thp_migration_fail
thp_migration_split compact_migrate_scanned compact_free_scanned compact_isolated compact_stall
compact_fail compact_success compact_daemon_wake compact_daemon_migrate_scanned
compact_daemon_free_scanned htlb_buddy_alloc_success htlb_buddy_alloc_fail unevictable_pgs_culled
unevictable_pgs_scanned unevictable_pgs_rescued unevictable_pgs_mlocked unevictable_pgs_munlocked
unevictable_pgs_cleared unevictable_pgs_stranded thp_fault_alloc thp_fault_fallback
thp_fault_fallback_charge thp_collapse_alloc thp_collapse_alloc_failed thp_file_alloc
thp_file_fallback thp_file_fallback_charge thp_file_mapped thp_split_page thp_split_page_failed
thp_deferred_split_page thp_split_pmd thp_scan_exceed_none_pte thp_scan_exceed_swap_pte
thp_scan_exceed_share_pte thp_split_pud thp_zero_page_alloc thp_zero_page_alloc_failed thp_swpout
thp_swpout_fallback balloon_inflate balloon_deflate balloon_migrate swap_ra swap_ra_hit
ksm_swpin_copy cow_ksm direct_map_level2_splits direct_map_level3_splits nr_unstable
"""
_VM_RATES = {
    "pgfault": 900,
    "pgfree": 1130,
    "pgalloc_normal": 1100,
    "numa_hit": 1090,
    "numa_local": 1090,
    "pgpgin": 4,
    "pgpgout": 48,
    "nr_dirtied": 9,
    "nr_written": 8,
    "pgactivate": 3,
    "pgreuse": 80,
}
_SOFT_INTERRUPTS = {
    "HI": 0,
    "TIMER": 22,
    "NET_TX": 0,
    "NET_RX": 6,
    "BLOCK": 1,
    "IRQ_POLL": 0,
    "TASKLET": 0,
    "SCHED": 30,
    "HRTIMER": 0,
    "RCU": 19,
}
_LOCAL_INTERRUPTS = (
    ("NMI", 0, "Non-maskable interrupts"),
    ("LOC", 38, "Local timer interrupts"),
    ("SPU", 0, "Spurious interrupts"),
    ("PMI", 0, "Performance monitoring interrupts"),
    ("IWI", 0, "IRQ work interrupts"),
    ("RTR", 0, "APIC ICR read retries"),
    ("RES", 2, "Rescheduling interrupts"),
    ("CAL", 7, "Function call interrupts"),
    ("TLB", 1, "TLB shootdowns"),
    ("TRM", 0, "Thermal event interrupts"),
    ("HYP", 0, "Hypervisor callback interrupts"),
)
_SLABS = "ext4_inode_cache:1184 dentry:192 inode_cache:624 buffer_head:104 radix_tree_node:584 \
proc_inode_cache:696 kernfs_node_cache:128 vm_area_struct:152 task_struct:6336 filp:256 TCP:2240 \
kmalloc-1k:1024 kmalloc-512:512 kmalloc-256:256 kmalloc-64:64 kmalloc-32:32"


def counter_entries(machine: Machine) -> Entries:
    return {
        "buddyinfo": partial(_buddyinfo, machine),
        "interrupts": partial(_interrupts, machine),
        "pressure": {name: partial(pressure, machine, name) for name in ("cpu", "io", "memory")},
        "schedstat": partial(_schedstat, machine),
        "slabinfo": Text(partial(_slabinfo, machine), 0o400),
        "softirqs": partial(_softirqs, machine),
        "vmstat": partial(_vmstat, machine),
        "zoneinfo": partial(_zoneinfo, machine),
    }


def _cpus(machine: Machine) -> range:
    return range(machine.persona.hardware.cpus)


def _per_cpu(machine: Machine, name: str, usual_per_s: int, only: int | None = None) -> list[int]:
    rates = (usual_per_s * (only in (None, cpu)) for cpu in _cpus(machine))
    return [usage.since_boot(machine, f"{name} {cpu}", rate) for cpu, rate in enumerate(rates)]


def _interrupt_rows(machine: Machine) -> Iterator[tuple[str, list[int], str]]:
    hardware = machine.persona.hardware
    wired = {0: (120, "2-edge      timer"), 1: (9, "1-edge      i8042"), 8: (1, "8-edge      rtc0")}
    wired |= {9: (0, "9-fasteoi   acpi"), 12: (15, "12-edge      i8042")}
    for number, (count, name) in wired.items() if devices.is_pc(machine) else ():
        trigger, _, driver = name.partition("-")
        yield str(number), [count, *[0] * (hardware.cpus - 1)], f"IO-APIC {trigger:>3}-{driver}"
    queues = {f"{machine.persona.host.interface}-TxRx-0": 9, "ahci[0000:0e:00.0]": 4}
    if hardware.virtual:
        queues = {"virtio2-config": 0, "virtio2-input.0": 5, "virtio2-output.0": 4}
        queues |= {"virtio1-config": 0, "virtio1-control": 0, "virtio1-request": 4}
    for index, (name, rate) in enumerate(queues.items()):
        counts = _per_cpu(machine, name, rate, index % hardware.cpus)
        chip = f"PCI-MSI {294912 + index}-edge" if devices.is_pc(machine) else "GIC-0 Level"
        yield str(24 + index), counts, f"{chip}      {name}"
    for label, rate, name in _LOCAL_INTERRUPTS if devices.is_pc(machine) else ():
        yield label, _per_cpu(machine, label, rate), name


def interrupt_totals(machine: Machine) -> Iterator[str]:
    """Yield the rows of /proc/stat for interrupts and soft interrupts."""
    sums = {label: sum(counts) for label, counts, _ in _interrupt_rows(machine)}
    yield " ".join(
        map(str, ["intr", sum(sums.values()), *(sums.get(str(n), 0) for n in range(64))])
    )
    soft = [sum(_per_cpu(machine, *each)) for each in _SOFT_INTERRUPTS.items()]
    yield " ".join(map(str, ["softirq", sum(soft), *soft]))


def _interrupts(machine: Machine) -> str:
    rows = (
        f"{label:>3}: {''.join(f'{count:10} ' for count in counts)}  {name}"
        for label, counts, name in _interrupt_rows(machine)
    )
    heading = " " * 11 + "".join(f"CPU{cpu:<8}" for cpu in _cpus(machine))
    return lines([heading, *rows, f"ERR: {0:10}", f"MIS: {0:10}"])


def _softirqs(machine: Machine) -> str:
    rows = (
        f"{name:>12}:" + "".join(f" {count:10}" for count in _per_cpu(machine, name, rate))
        for name, rate in _SOFT_INTERRUPTS.items()
    )
    return lines([" " * 20 + "".join(f"CPU{cpu:<8}" for cpu in _cpus(machine)), *rows])


def _pages(machine: Machine) -> dict[str, int]:
    ram = usage.ram(machine)
    files = ram.cached + ram.buffers - ram.shared
    lists = {"inactive_anon": ram.anonymous, "active_anon": ram.shared}
    lists |= {"inactive_file": files - files // 12 * 4, "active_file": files // 12 * 4}
    sizes_kb = {
        **{f"nr_{zone}{name}": size for name, size in lists.items() for zone in ("", "zone_")},
        "nr_free_pages": ram.free,
        "nr_slab_reclaimable": ram.reclaimable,
        "nr_slab_unreclaimable": ram.total // 800 * 4,
        "nr_anon_pages": ram.anonymous,
        "nr_mapped": ram.anonymous // 16 * 4,
        "nr_file_pages": ram.cached + ram.buffers,
        "nr_dirty": ram.free % 211 * 4,
        "nr_shmem": ram.shared,
        "nr_kernel_stack": 2896 * 4,
        "nr_page_table_pages": ram.anonymous // 400 * 4,
        "nr_dirty_threshold": ram.available // 5,
        "nr_dirty_background_threshold": ram.available // 10,
        "pswpout": ram.swap_used,
    }
    return {name: size // 4 for name, size in sizes_kb.items()}


def _vmstat(machine: Machine) -> str:
    values = {name: usage.since_boot(machine, "pages", rate) for name, rate in _VM_RATES.items()}
    values |= _pages(machine) | {"pgmajfault": int(machine.uptime_s) // 400}
    return lines(f"{name} {values.get(name, 0)}" for name in _VM_COUNTERS.split())


def _zones(machine: Machine) -> dict[str, tuple[int, int]]:
    """Return each zone's pages, and how many of them are free."""
    ram = usage.ram(machine)
    low = min(ram.total, devices.LOW_MEMORY_MB - 70 << 10) // 4 - 3840
    sizes = {"DMA": 3840, "DMA32": low, "Normal": ram.total // 4 - low - 3840}
    return {name: (size, size * ram.free // ram.total) for name, size in sizes.items() if size}


def _buddyinfo(machine: Machine) -> str:
    return lines(
        f"Node 0, zone {name:>8} " + "".join(f"{free // 11 >> order:6} " for order in range(11))
        for name, (_, free) in _zones(machine).items()
    )


def _zoneinfo(machine: Machine) -> str:
    rows = []
    for name, (size, free) in _zones(machine).items():
        rows.append(f"Node 0, zone {name:>8}")
        if name == "DMA":
            counts = (f"      {key} {count}" for key, count in _pages(machine).items())
            rows += ["  per-node stats", *(row for row in counts if " nr_zone" not in row)]
        marks = {"boost": 0, "min": size // 118, "low": size // 94, "high": size // 78}
        marks |= {"spanned": size * 51 // 50, "present": size * 51 // 50, "managed": size}
        rows += [f"  pages free     {free}", *(f"        {k:8} {n}" for k, n in marks.items())]
        rows += ["        protection: (0, 0, 0, 0, 0)", f"      nr_free_pages {free}", "  pagesets"]
        for cpu in _cpus(machine):
            lists = {"count:": zlib.crc32(f"{name} {cpu} {free}".encode()) % 380, "high:": 378}
            rows += [f"    cpu: {cpu}", *(f"{'':14}{k:7}{n}" for k, n in lists.items())]
            rows += [f"{'':14}batch: 63", "  vm stats threshold: 36"]
        rows.append("  node_unreclaimable:  0")
    return lines(rows)


def pressure(machine: Machine, name: str) -> str:
    share = usage.busy_cpus(machine) / machine.persona.hardware.cpus * 4 * (name == "cpu")
    total = usage.since_boot(machine, f"stalls {name}", {"cpu": 900, "io": 400}.get(name, 0))
    some = f"some avg10={share:.2f} avg60={share:.2f} avg300={share:.2f} total={total}"
    return lines(
        [some, f"full avg10=0.00 avg60=0.00 avg300=0.00 total={total * (name != 'cpu') * 9 // 10}"]
    )


def disk_counters(machine: Machine) -> tuple[int, ...]:
    reads, writes = usage.since_boot(machine, "reads", 1), usage.since_boot(machine, "writes", 4)
    counts = (reads, reads // 9, reads * 8, reads // 2, writes, writes // 3, writes * 24, writes, 0)
    return (*counts, writes // 2, writes + reads // 2, 0, 0, 0, 0, 0, 0)


def _schedstat(machine: Machine) -> str:
    slices = _per_cpu(machine, "slices", 45)
    rows = (f"cpu{cpu} 0 0 0 0 0 0 {n * 190_113} {n * 21_007} {n}" for cpu, n in enumerate(slices))
    return lines(["version 15", f"timestamp {4294892296 + int(machine.uptime_s * 250)}", *rows])


def _slabinfo(machine: Machine) -> str:
    columns = "<active_objs> <num_objs> <objsize> <objperslab> <pagesperslab>"
    rest = "tunables <limit> <batchcount> <sharedfactor> : slabdata <active_slabs> <num_slabs>"
    rows, spare = (
        ["slabinfo - version: 2.1", f"# name            {columns} : {rest}"],
        usage.ram(machine),
    )
    for index, (name, size) in enumerate(each.split(":") for each in _SLABS.split()):
        per_slab, slabs = 16384 // int(size), (spare.reclaimable >> 5 + index // 2) + 3
        count, idle = per_slab * slabs, zlib.crc32(name.encode()) % per_slab
        rows.append(
            f"{name:17} {count - idle:6} {count:6} {size:>6} {per_slab:4}    4 : tunables    0    0"
            f"    0 : slabdata {slabs:6} {slabs:6}      0"
        )
    return lines(rows)

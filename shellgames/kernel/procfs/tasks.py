"""/proc/PID: the files about one process."""

import itertools
import os
import re
import stat
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from shellgames.kernel import disks
from shellgames.kernel.network import sockets
from shellgames.kernel.processes import Task
from shellgames.kernel.procfs.maps import maps, smaps, smaps_rollup
from shellgames.kernel.procfs.net import net_entries
from shellgames.kernel.procfs.nodes import Device, Directory, Entries, Link, Node, Text, lines
from shellgames.kernel.sysctls import sysctl_value
from shellgames.kernel.usage import TICKS_PER_S
from shellgames.memory.inode import Credentials
from shellgames.memory.machine import Machine
from shellgames.memory.processors import cpu_range
from shellgames.memory.resource_limits import RESOURCES, limit_of
from shellgames.timeline import host

if TYPE_CHECKING:
    from shellgames.kernel.process import Process
    from shellgames.kernel.streams import Stream

DESCRIPTOR_LINK_BYTES = 64
_NAMELESS = {"pipe": stat.S_IFIFO, "socket": stat.S_IFSOCK}
_STATES = {"R": "R (running)", "S": "S (sleeping)", "I": "I (idle)", "T": "T (stopped)"}
_DAEMON_ENVIRONMENT = {
    "LANG": "C.UTF-8",
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
}
NAMESPACES = {
    "cgroup": 4026531835,
    "ipc": 4026531839,
    "mnt": 4026531841,
    "net": 4026531840,
    "pid": 4026531836,
    "pid_for_children": 4026531836,
    "time": 4026531834,
    "time_for_children": 4026531834,
    "user": 4026531837,
    "uts": 4026531838,
}
_DIRECTORIES = {
    "mariadb": "/var/lib/mysql",
    "cron": "/var/spool/cron",
    "redis-server": "/var/lib/redis",
}
_KEPT_OPEN = {
    "cron": "/run/crond.pid",
    "nginx": "/var/log/nginx/error.log /var/log/nginx/access.log",
    "php8.2-fpm": "/var/log/php8.2-fpm.log",
    "rsyslog": "/proc/kmsg /var/log/syslog /var/log/kern.log /var/log/auth.log /var/log/cron.log",
    "mariadb": "/var/lib/mysql/aria_log_control /var/lib/mysql/aria_log.00000001 "
    "/var/lib/mysql/ibdata1 /var/lib/mysql/ib_logfile0",
}
_SAME_FOR_ALL: Entries = {
    **dict.fromkeys(("arch_status", "numa_maps", "timers"), ""),
    "autogroup": "/autogroup-1 nice 0\n",
    "clear_refs": Text("", 0o200, lambda _: None),
    "projid_map": Text(f"{0:10} {0:10} 4294967295\n", 0o644),
    "timerslack_ns": Text("50000\n", 0o666, lambda _: None),
    "attr": {"current": "unconfined\n"},
    "cpuset": "/\n",
    "map_files": Directory(dict, 0o500),
    "mem": Text("", 0o600),
    "personality": Text("00000000\n", 0o400),
    **dict.fromkeys(("auxv", "mountstats", "pagemap", "stack", "syscall"), Text("", 0o400)),
    **dict.fromkeys(("uid_map", "gid_map"), Text(f"{0:10} {0:10} 4294967295\n", 0o644)),
    "coredump_filter": Text("00000033\n", 0o644, lambda _: None),
    "oom_adj": Text("0\n", 0o644, lambda _: None),
    "setgroups": Text("allow\n", 0o644),
}


def task_directory(viewer: "Process", task: Task) -> Directory:
    owner = Credentials(task.uid, task.gid)
    return Directory(partial(_entries, viewer, task), 0o555, owner, task.started)


def open_files(viewer: "Process", task: Task) -> dict[int, str]:
    """Return what each of a process's descriptors refers to."""
    if live := viewer.context.running.get(task.pid):
        return {n: _describe(live, n, stream) for n, stream in sorted(live.descriptors.items())}
    if not task.argv:
        return {}
    own = {each.descriptor: each.inode for each in sockets(viewer) if each.pid == task.pid}
    journal = dict.fromkeys((1, 2), 12_000 + task.pid)
    held = {0: "/dev/null"} | {n: f"socket:[{inode}]" for n, inode in (journal | own).items()}
    free = (number for number in itertools.count(3) if number not in held)
    paths = filter(viewer.files.acting_as().probe, _KEPT_OPEN.get(task.service, "").split())
    return dict(sorted((held | dict(zip(free, paths, strict=False))).items()))


def working_directory(viewer: "Process", task: Task) -> str:
    live = viewer.context.running.get(task.pid)
    return live.files.cwd if live else _DIRECTORIES.get(task.service, "/")


def resource_limits(viewer: "Process", task: Task) -> Mapping[str, str]:
    """Return what differs from a login's limits. A daemon has its unit's."""
    if live := viewer.context.running.get(task.pid):
        return live.files.resource_limits
    memory = viewer.memory
    unit = host.stock_of(memory.machine, memory.tree).booted.get(task.unit)
    files = unit.get("LimitNOFILE") if unit else ""
    return {"Sn": files, "Hn": files} if files.isdecimal() else {"Hn": "524288"}


def _environment(machine: Machine, task: Task) -> dict[str, str]:
    if not (task.service and machine.has_systemd):
        return _DAEMON_ENVIRONMENT if task.argv else {}
    return _DAEMON_ENVIRONMENT | {
        "INVOCATION_ID": machine.decoy.draw(f"{task.service} {task.started}").hex(),
        "JOURNAL_STREAM": f"8:{12_000 + task.pid}",
        "SYSTEMD_EXEC_PID": str(task.pid),
    }


def _entries(viewer: "Process", task: Task, *, is_thread: bool = False) -> Entries:
    machine, live = viewer.memory.machine, viewer.context.running.get(task.pid)
    environ = live.environ if live else _environment(machine, task)
    entries: dict[str, Node] = {
        **_SAME_FOR_ALL,
        "fdinfo": Directory(partial(_descriptor_details, viewer, task)),
        "io": Text(partial(_io, task), 0o400),
        "ns": Directory(_namespaces, 0o511),
        "sched": partial(_scheduling, task),
        "schedstat": lambda: f"{int(task.cpu_s * 1e9)} {int(task.cpu_s * 1e8)} {_switches(task)}\n",
        "sessionid": re.sub(r"\D", "", task.unit)
        if task.unit.startswith("session-")
        else "4294967295",
        "smaps": partial(smaps, viewer.memory, task),
        "smaps_rollup": partial(smaps_rollup, viewer.memory, task),
        "wchan": "0"
        if task.state[0] == "R"
        else "do_wait"
        if live
        else "do_epoll_wait"
        if task.argv
        else "worker_thread",
        "cgroup": f"0::/{task.control_group}\n",
        "cmdline": lambda: "".join(f"{word}\0" for word in task.argv),
        "comm": f"{task.name}\n",
        "cwd": Link(working_directory(viewer, task)),
        "environ": Text(lambda: "".join(f"{k}={v}\0" for k, v in environ.items()), 0o400),
        "fd": Directory(partial(_descriptors, viewer, task), 0o500),
        "limits": lambda: _limits(machine, resource_limits(viewer, task)),
        "loginuid": str(task.uid if task.unit.startswith("session-") else 4294967295),
        "maps": partial(maps, viewer.memory, task),
        "mountinfo": partial(_mountinfo, machine),
        "mounts": lambda: lines(f"{' '.join(mount)} 0 0" for mount in disks.mounts(machine)),
        "oom_score": "666\n" if task.argv else "0\n",
        "oom_score_adj": Text("0\n", 0o644, lambda _: None),
        "root": Link("/"),
        "stat": partial(_stat, machine, task),
        "statm": f"{task.virtual_kb // 4} {task.rss_kb // 4} {task.shared_kb // 4} 5 0 90 0\n",
        "status": partial(_status, machine, task),
    }
    if task.executable:
        entries["exe"] = Link(task.executable)
    if task.pid in (1, viewer.pid):  # few look for the rest, and a walk of /proc stays short
        entries["net"] = Directory(partial(net_entries, viewer))
    if not is_thread:
        thread = Directory(partial(_entries, viewer, task, is_thread=True))
        entries["task"] = dict.fromkeys(map(str, task.thread_ids), thread)
    return entries


def _descriptors(viewer: "Process", task: Task) -> Entries:
    entries: dict[str, Node] = {}
    for number, target in open_files(viewer, task).items():
        entries[str(number)] = Link(target, 0o700, DESCRIPTOR_LINK_BYTES)
        if kind := _NAMELESS.get(target.partition(":")[0]):
            entries[target] = Device(0, kind | 0o600, Credentials(task.uid, task.gid))
    return entries


def _describe(process: "Process", number: int, stream: "Stream") -> str:
    if stream.is_terminal and process.terminal:
        return f"/dev/{process.terminal.name}"
    return stream.path or f"pipe:[{process.pid * 5 + number}]"


def _limits(machine: Machine, changed: Mapping[str, str]) -> str:
    rows = [f"{'Limit':26}{'Soft Limit':21}{'Hard Limit':21}{'Units':10}"]
    for letter, resource in RESOURCES.items():
        if resource.kernel_name:
            limits = (limit_of(machine, changed, kind + letter) for kind in "SH")
            soft, hard = (int(each) * resource.scale if each.isdigit() else each for each in limits)
            unit = resource.kernel_unit and f"{resource.kernel_unit:10}"
            rows.append(f"Max {resource.kernel_name:22}{soft:<21}{hard:<21}{unit}")
    return lines(rows)


def _mountinfo(machine: Machine) -> str:
    rows = []
    for index, mount in enumerate(disks.mounts(machine)):
        device = "8:1" if mount.source == disks.ROOT_DEVICE else f"0:{20 + index}"
        place = f"{22 + index} {1 if mount.target == '/' else 27} {device} / {mount.target}"
        rows.append(f"{place} {mount.options} shared:{index + 1} - {mount.kind} {mount.source} rw")
    return lines(rows)


def _namespaces() -> Entries:
    return {name: Link(f"{name.split('_')[0]}:[{number}]") for name, number in NAMESPACES.items()}


def _io(task: Task) -> str:
    read, written = 3980 + int(task.cpu_s * 310_000), int(task.cpu_s * 120_000)
    counts = {"rchar": read, "wchar": written, "syscr": read // 480, "syscw": written // 350}
    counts |= {"read_bytes": read >> 15 << 12, "write_bytes": written >> 13 << 12}
    return lines(
        f"{name}: {count}" for name, count in (counts | {"cancelled_write_bytes": 0}).items()
    )


def _scheduling(task: Task) -> str:
    fields = {"se.sum_exec_runtime": f"{task.cpu_s * 1000:.6f}", "nr_switches": _switches(task)}
    rows = (
        f"{name:45}:{value:>21}" for name, value in (fields | {"prio": 120 + task.nice}).items()
    )
    return lines([f"{task.name} ({task.pid}, #threads: {task.threads})", "-" * 67, *rows])


def _switches(task: Task) -> int:
    return 1 + int(task.cpu_s * 2300)


def _descriptor_details(viewer: "Process", task: Task) -> Entries:
    details = "pos:\t0\nflags:\t02\nmnt_id:\t24\nino:\t{}\n"
    return {
        str(number): details.format(task.pid * 5 + number) for number in open_files(viewer, task)
    }


def _stat(machine: Machine, task: Task) -> str:
    _, _, number = task.terminal.partition("pts/")
    terminal = os.makedev(136, int(number)) if number.isdecimal() else 0
    spent = int(task.cpu_s * TICKS_PER_S)
    started = int((task.started - machine.boot_time) * TICKS_PER_S)
    fields = (
        *(task.pid, f"({task.name})", task.state[0], task.parent, task.group, task.session),
        *(terminal, task.group if terminal else -1, 4194560, task.rss_kb // 9, 0, 0, 0),
        *(spent - spent // 5, spent // 5, 0, 0, 20 + task.nice, task.nice, task.threads, 0),
        *(
            started,
            task.virtual_kb << 10,
            task.rss_kb // 4,
            (1 << 64) - 1,
            *[0] * 12,
            17,
            *[0] * 14,
        ),
    )
    return " ".join(map(str, fields)) + "\n"


def _status(machine: Machine, task: Task) -> str:
    sizes = {
        "VmPeak": task.virtual_kb,
        "VmSize": task.virtual_kb,
        "VmLck": 0,
        "VmPin": 0,
        "VmHWM": task.rss_kb,
        "VmRSS": task.rss_kb,
        "RssAnon": task.rss_kb - task.shared_kb,
        "RssFile": task.shared_kb,
        "RssShmem": 0,
        "VmData": task.rss_kb - task.shared_kb + 8192 * (task.threads - 1),
        "VmStk": 132,
        "VmExe": task.shared_kb // 24 * 4,
        "VmLib": task.shared_kb // 8 * 4,
        "VmPTE": 44 + task.rss_kb // 2048 * 4,
        "VmSwap": 0,
        "HugetlbPages": 0,
    }
    every, none = "000001ffffffffff", "0" * 16
    held = none if task.uid else every
    fields = {
        "Name": task.name,
        "Umask": "0022",
        "State": _STATES[task.state[0]],
        "Tgid": task.pid,
        "Ngid": 0,
        "Pid": task.pid,
        "PPid": task.parent,
        "TracerPid": 0,
        "Uid": "\t".join([str(task.uid)] * 4),
        "Gid": "\t".join([str(task.gid)] * 4),
        "FDSize": 256,
        "Groups": f"{task.gid} ",
        "NStgid": task.pid,
        "NSpid": task.pid,
        "NSpgid": task.group,
        "NSsid": task.session,
        **{name: f"{size:8} kB" for name, size in sizes.items() if task.argv},
        **({"CoreDumping": 0, "THP_enabled": 1} if task.argv else {}),
        "Threads": task.threads,
        "SigQ": f"0/{sysctl_value(machine, 'user.max_user_namespaces')}",
        "SigPnd": none,
        "ShdPnd": none,
        "SigBlk": none,
        "SigIgn": none,
        "SigCgt": none,
        "CapInh": none,
        "CapPrm": held,
        "CapEff": held,
        "CapBnd": every,
        "CapAmb": none,
        "NoNewPrivs": 0,
        "Seccomp": 0,
        "Seccomp_filters": 0,
        "Speculation_Store_Bypass": "thread vulnerable",
        "SpeculationIndirectBranch": "conditional enabled",
        "Cpus_allowed": f"{(1 << machine.persona.hardware.cpus) - 1:x}",
        "Cpus_allowed_list": cpu_range(machine.persona.hardware),
        "Mems_allowed": ",".join([*["00000000"] * 31, "00000001"]),
        "Mems_allowed_list": 0,
        "voluntary_ctxt_switches": _switches(task),
        "nonvoluntary_ctxt_switches": _switches(task) // 40,
    }
    return lines(f"{name}:\t{value}" for name, value in fields.items())

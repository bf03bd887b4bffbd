"""The process table: the kernel's threads, the services' daemons and the visitor's processes."""

import errno
import functools
import posixpath
import signal
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from shellgames.events import MachineChanged
from shellgames.memory import devices
from shellgames.memory.inode import os_error
from shellgames.memory.machine import Machine, ServiceState
from shellgames.memory.persona import Daemon

if TYPE_CHECKING:
    from shellgames.kernel.process import Login, Process

NAME_CHARACTERS = 15  # the kernel keeps no more of a program's name
COMMAND_WORDS, WORD_CHARACTERS = 64, 2048  # what the table shows of a command line
# A mark after a name gives the thread's state. With "{}" there is one for each processor.
_EARLY_THREADS = "rcu_gp< rcu_par_gp< slub_flushwq< netns< mm_percpu_wq< rcu_tasks_kthread: \
rcu_tasks_rude_kthread: rcu_tasks_trace_kthread: rcu_preempt:"
_CPU_THREADS = "cpuhp/{} migration/{} ksoftirqd/{} kworker/{}:0H-events_highpri<"
_LATER_THREADS = "kdevtmpfs inet_frag_wq< kauditd khungtaskd oom_reaper writeback< kcompactd0 \
ksmd+ khugepaged+ kintegrityd< kblockd< blkcg_punt_bio< tpm_dev_wq< kswapd0 kthrotld< \
acpi_thermal_pm< nvme-wq< nvme-reset-wq< nvme-delete-wq< mld< ipv6_addrconf< kstrp< zswap-shrink< \
ata_sff< scsi_eh_0 scsi_tmf_0< scsi_eh_1 scsi_tmf_1< scsi_eh_2 scsi_tmf_2< jbd2/sda1-8 \
ext4-rsv-conver< cryptd<"
_PC_THREADS = ("acpi", "nvme", "ata", "tpm", "scsi_eh_2", "scsi_tmf_2")
_THREAD_STATES = {"<": "I<", ":": "I", "+": "SN"}
_WORK = ("events", "mm_percpu_wq", "cgroup_destroy", "rcu_par_gp", "events_power_efficient")
WORKER_LIFE_S = 1800  # the kernel's idle workers come and go
_NOT_FATAL = {
    *(0, signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, signal.SIGWINCH),
    *(signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU),
}
_RELOADS = {signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGPIPE}  # to a daemon


class Task(NamedTuple):
    pid: int
    parent: int
    name: str
    argv: tuple[str, ...]  # empty for a kernel thread
    started: float
    state: str = "S"  # as ps shows it, such as "Ss+"
    uid: int = 0
    gid: int = 0
    group: int = 0
    session: int = 0
    terminal: str = "?"
    executable: str = ""
    rss_kb: int = 0
    cpu_percent: float = 0.0
    threads: int = 1
    service: str = ""
    gpu_mb: int = 0
    nice: int = 0
    unit: str = ""

    @property
    def control_group(self) -> str:
        if self.unit.startswith("session-"):
            return f"user.slice/user-{self.uid}.slice/{self.unit}"
        if self.unit.startswith("user@"):
            return f"user.slice/user-{self.uid}.slice/{self.unit}/init.scope"
        return f"system.slice/{self.unit}" if self.unit.endswith(".service") else self.unit

    @property
    def command(self) -> str:
        return " ".join(self.argv) or f"[{self.name}]"

    @property
    def thread_ids(self) -> list[int]:
        """The others lie among the numbers that went to the boot, above the daemons' own."""
        first = 1500 + self.pid * 41 % 1900
        return [self.pid, *range(first, first + self.threads - 1)]

    @property
    def cpu_s(self) -> float:
        return (time.time() - self.started) * self.cpu_percent / 100

    @property
    def shared_kb(self) -> int:
        return min(self.rss_kb * 3 // 4, 9000 + self.rss_kb // 20) // 4 * 4

    @property
    def virtual_kb(self) -> int:
        stacks_kb = (self.threads - 1) * 73_732
        return self.rss_kb and (self.rss_kb * 3 // 2 + 2100 + stacks_kb) // 4 * 4


def process_table(viewer: "Process") -> dict[int, Task]:
    """Return every process by pid, in order, as they are while `viewer` runs."""
    machine = viewer.memory.machine
    tasks = [*daemons(machine), *_visitors(viewer)]
    taken = {task.pid for task in tasks}
    tasks += (task for task in _user_managers(viewer) if task.pid not in taken)
    return {task.pid: task for task in sorted(tasks)}


def login_leaders(viewer: "Process") -> dict["Login", "Process"]:
    """Return the first process of each SSH channel. Its parent is that channel's sshd."""
    return {each.login: each for each in viewer.context.running.values() if each.depth == 0}


def terminal_leaders(viewer: "Process") -> dict[str, "Process"]:
    """Return the first process of each login that has a terminal, by the terminal's name."""
    leaders = login_leaders(viewer).values()
    return {each.terminal.name: each for each in leaders if each.terminal}


def daemons(machine: Machine) -> list[Task]:
    """Return the processes that belong to no SSH session."""
    return _daemons(machine, machine.revision)


@functools.lru_cache(maxsize=16)  # a walk of /proc asks once for each directory
def _daemons(machine: Machine, _revision: int) -> list[Task]:
    booted = machine.boot_time
    init = Task(1, 0, "systemd", ("/sbin/init",), booted, "Ss", group=1, session=1)
    init = init._replace(unit="init.scope")
    if not machine.has_systemd:
        init = init._replace(name="init", unit="")
    executable = "/usr/lib/systemd/systemd" if machine.has_systemd else "/sbin/init"
    rss_kb = machine.decoy.number("init", 2900, 3400) * 4
    tasks = [init._replace(executable=executable, rss_kb=rss_kb, cpu_percent=0.003)]
    tasks += _kernel_threads(machine)
    for name, state in machine.services.items():
        if state.running:
            tasks += (
                each for each in _service(machine, name, state) if each.pid not in state.killed
            )
    units = {state.pid: key for key, state in machine.services.items() if state.running}
    for each in machine.detached:
        name = posixpath.basename(each.executable)[:NAME_CHARACTERS]
        task = Task(each.pid, 1, name, tuple(each.argv), each.started, "Ssl", each.uid, each.uid)
        tasks.append(
            task._replace(
                group=each.pid,
                session=each.pid,
                executable=each.executable,
                rss_kb=4000 + each.pid % 2000 * 4,
                cpu_percent=each.cpu_percent,
                threads=2,
                unit=f"{units[each.pid].rpartition('/')[2]}.service" if each.pid in units else "",
            )
        )
    return tasks


def send_signal(sender: "Process", pid: int, number: int) -> None:
    """Signal any process of the table, or fail with ESRCH or EPERM, as `kill` does."""
    live = sender.context.running.get(pid)
    task = None if live else process_table(sender).get(pid)
    if not (live or task):
        raise os_error(errno.ESRCH)
    owner = live.files.credentials.uid if live else task.uid if task else 0
    if sender.files.credentials.uid not in (0, owner):
        raise os_error(errno.EPERM)
    if live:
        live.signal(number)
    elif task and task.parent not in (0, 2) and number not in _NOT_FATAL:
        _end(sender, task, number)


def _end(sender: "Process", task: Task, number: int) -> None:
    machine = sender.memory.machine
    if not task.service:
        if any(each.pid == task.pid for each in machine.detached):
            machine.end_detached(task.pid)
        for child in [*sender.context.running.values()]:
            if child.parent_pid == task.pid:  # the task is the sshd of this login
                child.signal(signal.SIGHUP)
    elif number in _RELOADS:
        return
    elif task.parent != 1:
        machine.end_worker(task.service, task.pid)
    elif machine.service_definition(task.service).restarts:
        machine.start_service(task.service, again=True)
    else:
        machine.stop_service(task.service)
        sender.emit(MachineChanged("service", task.service, "killed"))


def _kernel_threads(machine: Machine) -> Iterator[Task]:
    yield Task(2, 0, "kthreadd", (), machine.boot_time)
    cpus = range(min(machine.persona.hardware.cpus, 32))  # more would reach the daemons' pids
    each_cpu = (_CPU_THREADS.replace("{}", str(cpu)) for cpu in cpus)
    pid = 2
    names = " ".join([_EARLY_THREADS, *each_cpu, _LATER_THREADS]).split()
    names = [name for name in names if devices.is_pc(machine) or not name.startswith(_PC_THREADS)]
    for name, gap in zip(names, machine.decoy.draw("threads", len(names)), strict=True):
        is_late = pid < 110 and name.startswith(
            ("kthr", "kstrp", "ata", "jbd")
        )  # others came between
        pid += 1 + (gap > 215) + is_late * (6 + gap % 16)
        state = _THREAD_STATES.get(name[-1], "S")
        busy = 0.004 if name.startswith(("rcu_pre", "jbd2", "ksoft", "kcomp")) else 0
        task = Task(pid, 2, name.rstrip("<:+"), (), machine.boot_time, state)
        yield task._replace(cpu_percent=busy, nice={"I<": -20, "SN": 5}.get(state, 0))
    pool = f"u{2 * machine.persona.hardware.cpus}"
    workers = [f"{cpu}:{number}" for cpu in cpus for number in (0, 1)]
    for index, worker in enumerate([*workers, f"{pool}:0", f"{pool}:1", f"{pool}:2"]):
        epoch = int(time.time()) // WORKER_LIFE_S * WORKER_LIFE_S
        born = (
            epoch
            - 20 * (1 + index)
            - machine.decoy.number(f"{worker} {epoch}", 0, 45) * WORKER_LIFE_S
        )
        is_old = born < machine.boot_time + 60
        born = machine.boot_time if is_old else born
        work = (
            machine.decoy.choice(f"{worker} {epoch}", _WORK)
            if worker[0] != "u"
            else "events_unbound"
        )
        own = 3000 + index if is_old else machine.pid_at(born)
        yield Task(own, 2, f"kworker/{worker}-{work}", (), born, "I", cpu_percent=0.001)


def _service(machine: Machine, name: str, state: ServiceState) -> Iterator[Task]:
    pid, executable = state.pid, ""
    for daemon in machine.service_definition(name).processes:
        executable = _executable(daemon) or executable
        account = machine.persona.accounts[daemon.user]
        for _ in range(daemon.count):
            is_main = pid == state.pid
            spread = machine.decoy.number(f"size {pid}", 88, 112) / 100
            flags = "s" * is_main + "l" * (daemon.threads > 1) + "+" * (daemon.terminal != "?")
            yield Task(
                pid=pid,
                parent=1 if is_main else state.pid,
                name=posixpath.basename(executable)[:NAME_CHARACTERS],
                argv=tuple(daemon.command.split(" ")),
                started=state.started,
                state=("R" if daemon.cpu_percent >= 50 else "S") + flags,
                uid=account.uid,
                gid=account.group_id,
                group=state.pid,
                session=state.pid,
                terminal=daemon.terminal,
                executable=executable,
                rss_kb=int(daemon.memory_mb * spread * 256) * 4,
                cpu_percent=daemon.cpu_percent * spread,
                threads=daemon.threads,
                service=name,
                unit=f"{name}.service",
                gpu_mb=daemon.gpu_mb,
            )
            pid += 1


def _executable(daemon: Daemon) -> str:
    first = daemon.command.partition(" ")[0]
    return daemon.executable or (first if first.startswith("/") else "")


def _visitors(viewer: "Process") -> Iterator[Task]:
    running, leaders = viewer.context.running, login_leaders(viewer)
    listener = viewer.memory.machine.services.get("ssh")
    for login, leader in leaders.items():
        title = f"sshd: {login.user}@{login.terminal.name if login.terminal else 'notty'}"
        pid, above = leader.parent_pid, listener.pid if listener and listener.running else 1
        task = Task(pid, above, "sshd", (title,), login.time, "Ss", group=pid, session=pid)
        task = task._replace(executable="/usr/sbin/sshd", rss_kb=10_800 + pid % 97 * 4)
        for daemon in viewer.memory.machine.service_definition("ssh").processes[:1]:
            if "dropbear" in daemon.command:  # whose children keep its command line
                argv = (*daemon.command.split(),)
                task = task._replace(name="dropbear", argv=argv, executable=argv[0], rss_kb=1400)
        yield task._replace(unit=leader.unit)
    for process in running.values():
        yield _visitor(process, viewer, leaders.get(process.login))


def _user_managers(viewer: "Process") -> Iterator[Task]:
    """logind starts a systemd for each user who is logged in."""
    memory = viewer.memory
    first = {login.user: leader for login, leader in reversed(login_leaders(viewer).items())}
    for name, leader in first.items() if "libpam-systemd" in memory.machine.image.packages else ():
        if leader.unit.startswith("session-") and (user := memory.accounts.user(name)):
            pid, argv = leader.parent_pid - 2, ("/lib/systemd/systemd", "--user")
            task = Task(
                pid, 1, "systemd", argv, leader.login.time, "Ss", user.uid, user.gid, pid, pid
            )
            task = task._replace(
                executable="/usr/lib/systemd/systemd", unit=f"user@{user.uid}.service"
            )
            yield task._replace(rss_kb=10_200 + pid % 89 * 4)
            helper = task._replace(pid=pid + 1, parent=pid, name="(sd-pam)", argv=("(sd-pam)",))
            yield helper._replace(state="S", rss_kb=3000 + pid % 53 * 4)


def _visitor(process: "Process", viewer: "Process", leader: "Process | None") -> Task:
    argv = tuple(word[:WORD_CHARACTERS] for word in process.argv[:COMMAND_WORDS]) or ("-bash",)
    name = posixpath.basename(argv[0]).removeprefix("-")
    if name in ("sh", "bash") and len(argv) > 1 and argv[1].startswith(("./", "/")):
        name = posixpath.basename(argv[1]) if argv[0].startswith("/") else name
    terminal = process.terminal if leader else None
    in_front = terminal is not None and terminal.foreground == process.group
    if process is leader and viewer.depth and viewer.login is process.login:
        in_front = False  # it has handed the terminal to a job
    is_orphan = process.depth > 0 and process.parent_pid not in process.context.running
    cron = process.memory.machine.services.get("cron") if process.unit == "cron.service" else None
    is_orphan = is_orphan and not (cron and cron.pid == process.parent_pid)
    who = process.files.credentials
    priority = "N" * (process.niceness > 0) + "<" * (process.niceness < 0)
    return Task(
        pid=process.pid,
        parent=1 if is_orphan else process.parent_pid,
        name=name[:NAME_CHARACTERS],
        argv=argv,
        started=process.started,
        nice=process.niceness,
        unit=process.unit,
        state=("R" if process is viewer else "T" if process.stop_signal else "S")
        + priority
        + "s" * (process is leader)
        + "+" * in_front,
        uid=who.uid,
        gid=who.gid,
        group=process.group,
        session=leader.pid if leader else process.group,
        terminal=terminal.name if terminal else "?",
        executable=process.executable,
        rss_kb=(4800 if name == "bash" else 900 if name == "sleep" else 3300)
        + process.pid % 89 * 4,
    )

"""Running a visitor's cron jobs, at jobs and timers when they are due.

A view is loaded only around a visit, so the scheduler has three rules:

- While a job is due within `HORIZON_S`, the session stays loaded, as for a background process.
- A job that fell due while the view was unloaded runs once at the next login, before the first
  command. The logs show the runs that it missed. A service that was running is started again.
- `@reboot` jobs and enabled units run only after the visitor has rebooted the machine.
"""

import asyncio
import contextlib
import functools
import hashlib
import itertools
import re
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from shellgames.kernel.jobs.spawning import (
    JobOutput,
    in_background,
    named_paths,
    names_visitors_program,
    run_job,
    spawn,
)
from shellgames.kernel.jobs.supervisor import Supervisor, is_visitors_command, state_of
from shellgames.kernel.process import Context, Login
from shellgames.kernel.streams import Buffer
from shellgames.memory import log_messages
from shellgames.memory.files import Files
from shellgames.memory.inode import ROOT, Inode
from shellgames.memory.tree import FileTree
from shellgames.posix.text import encode
from shellgames.timeline import host
from shellgames.timeline.crontabs import CronJob, cron_jobs, parts_of
from shellgames.timeline.reading import is_visitors, names_in, text_of
from shellgames.timeline.timers import Timer
from shellgames.timeline.units import Unit, Units, unit_of

AT_SPOOL = "/var/spool/cron/atjobs"
AT_JOB = re.compile(r"a([0-9a-f]{5})([0-9a-f]{8})")  # its number, and its minute since 1970
HORIZON_S = 300
BOOT_S = 6  # until a rebooted machine takes logins
CATCH_UP_S = 1  # that a login waits for overdue jobs
CRON_DELAY_S = 1  # cron wakes just after the minute
JOBS = 64
RUNS_AT_ONCE = 16
MISSED_RUNS = 30  # of one job, that the logs show


class Job(NamedTuple):
    key: str
    after: Callable[[float], float | None]
    run: Callable[[], None]
    log_missed: Callable[[float], None] = lambda moment: None


class _NotingFiles(Files):
    """Notes each inode that a path led through, since only a change to one can change the jobs."""

    def __init__(self, tree: FileTree) -> None:
        super().__init__(tree, ROOT)
        self.seen: set[int] = set()

    def _child(self, directory: Inode, name: str, path: str) -> Inode | None:
        child = super()._child(directory, name, path)
        self.seen.update((directory.number, (child or directory).number))
        return child


class Scheduler:
    def __init__(self, context: Context, login: Callable[[], Login]) -> None:
        """`login` gives the one to which a job is attributed."""
        self._context, self._login = context, login
        self._memory, self._machine = context.memory, context.memory.machine
        self._files = _NotingFiles(context.memory.tree)
        self._stock = host.stock_of(self._machine, context.memory.tree)
        self._due: dict[str, float | None] = {}
        self._reviewed: object = None
        self._watched = self._stock.job_inodes
        self._alarm: asyncio.TimerHandle | None = None
        self._next = float("inf")
        self._runs = itertools.count()
        self._is_closed = False

    @property
    def is_busy(self) -> bool:
        """Say whether a job runs, or is due soon."""
        return bool(self._context.jobs) or self._next < time.time() + HORIZON_S

    async def before_login(self) -> None:
        if (left_s := self._machine.boot_time + BOOT_S - time.time()) > 0:
            await asyncio.sleep(left_s)
        before = {*self._context.jobs}
        self.review(now=left_s > 0)
        if started := [job for key, job in self._context.jobs.items() if key not in before]:
            await asyncio.wait(started, timeout=CATCH_UP_S)

    def close(self) -> None:
        self._is_closed, self._next = True, float("inf")
        if self._alarm:
            self._alarm.cancel()

    def review(self, *, now: bool = False) -> None:
        """Start what is due and set the alarm, if anything has changed or `now` says so."""
        state, is_first, moment = self._state(), self._reviewed is None, time.time()
        if is_first and self._watched and not any(state):
            self._reviewed = state  # as most views are, and as the timeline has it
        if self._is_closed or not (now or self._reviewed != state):
            return
        self._files.seen = set()
        if self._machine.boot_time + BOOT_S > moment:
            self._due, self._next = {}, self._machine.boot_time + BOOT_S + 0.01
        else:
            self._finish_boot()
            self._watch_services(is_first)
            jobs = {job.key: job for job in itertools.islice(self._jobs(), JOBS)}
            self._due = {key: self._advance(job, moment, is_first) for key, job in jobs.items()}
            self._next = min(filter(None, self._due.values()), default=float("inf"))
        self._watched = frozenset(self._files.seen)
        self._reviewed = state = self._state()
        if not any(state):
            self._stock.job_inodes = self._watched
        if self._alarm:
            self._alarm.cancel()
        if self._next < float("inf"):
            review = functools.partial(self.review, now=True)
            wake = functools.partial(self._context.account.call, review)
            self._alarm = asyncio.get_running_loop().call_later(self._next - moment + 0.005, wake)

    def _state(self) -> tuple[object, ...]:
        """Return all that jobs depend on. Each part is empty while it is as in the image."""
        machine, tree = self._machine, self._memory.tree
        changed = ((n, tree.get(n)) for n in tree.changed_among(self._watched))
        files = {number: each and (each.ctime, each.size, each.mode) for number, each in changed}
        services = machine.changed_services
        return files, services, services and machine.detached, machine.boots[1:]

    def _advance(self, job: Job, now: float, is_first: bool) -> float | None:
        """Run a job if it is due, and return when it next is."""
        mark = f"job {hashlib.sha256(encode(job.key)).hexdigest()[:12]}"
        if job.key in self._due:
            due = self._due[job.key]
        elif is_first and mark in self._machine.marks:
            due = job.after(self._machine.marks[mark])
        else:
            self._machine.mark(mark, now)
            due = job.after(now)
        if due is None or due > now:
            return due
        for missed in _missed(job, due, now)[:-1]:
            job.log_missed(missed)
        self._machine.mark(mark, now)
        if len(self._context.jobs) < RUNS_AT_ONCE + JOBS:
            job.run()
        due = job.after(now)
        return due if due and due > now else None  # an at job has one time only

    def _is_running(self, *services: str) -> bool:
        states = map(self._machine.services.get, services)
        return any(state and state.running for state in states)

    def _jobs(self) -> Iterator[Job]:
        for job, command in self._cron_jobs():
            if schedule := job.schedule:
                yield Job(
                    f"{job.table} {job.user} {job.schedule} {command}",
                    lambda moment, s=schedule: _delayed(s.after(moment - CRON_DELAY_S)),  # type: ignore[misc]
                    functools.partial(self._start_cron_job, job, command),
                    functools.partial(self._log_cron_run, job),
                )
        for name in names_in(self._files, AT_SPOOL)[:JOBS] if self._is_running("atd") else ():
            if found := AT_JOB.fullmatch(name):
                due = int(found[2], 16) * 60
                yield Job(name, lambda _, d=due: d, functools.partial(self._start_at_job, name))  # type: ignore[misc]
        yield from self._timers()

    def _cron_jobs(self) -> Iterator[tuple[CronJob, str]]:
        """Yield the jobs that a visitor has a hand in, each with the command to run."""
        jobs = [*itertools.islice(cron_jobs(self._files), 4 * JOBS)]
        for table in {job.table for job in self._stock.jobs}:
            is_gone = all(job.table != table for job in jobs)
            self._machine.begin_outage(table) if is_gone else self._machine.end_outage(table)
        for job in jobs if self._is_running("cron", "crond") else ():
            command = job.shell_line[0]
            if job not in self._stock.jobs or names_visitors_program(self._files, command):
                yield job, command
            elif "run-parts" in command:
                directories = (
                    each for each in named_paths(command) if each.startswith("/etc/cron.")
                )
                parts = (part for each in directories for part in parts_of(self._files, each))
                yield from ((job, part) for part in parts if is_visitors(self._files, part))

    def _start_cron_job(self, job: CronJob, command: str) -> None:
        if sum(key.startswith("cron ") for key in self._context.jobs) < RUNS_AT_ONCE:
            work = self._run_cron_job(job, command)
            in_background(self._context, self._login(), f"cron {next(self._runs)}", work)

    async def _run_cron_job(self, job: CronJob, command: str) -> None:
        if (user := self._memory.accounts.user(job.user)) is None:
            return
        machine, cron = self._machine, self._machine.services.get("cron")
        process = spawn(self._context, self._login(), user, "cron.service", cron.pid if cron else 1)
        process.environ |= {"SHELL": "/bin/sh", "PATH": "/usr/bin:/bin", **dict(job.environ)}
        with contextlib.suppress(OSError):
            process.files.change_directory(process.environ["HOME"])
        process.attach(0, Buffer(encode(job.shell_line[1])))
        # The timeline logs the runs of the image's own jobs.
        entries = log_messages.cron_run(user.name, user.uid, job.shell_line[0], process.pid - 1)
        entries = [] if job in self._stock.jobs else entries
        machine.log_all(entries[:-1])
        output, argv = JobOutput(process), [process.environ["SHELL"], "-c", command]
        await run_job(process, "cron", job.table, argv, output, command)
        if output.start and dict(job.environ).get("MAILTO") != "":
            notice = "(CRON) info (No MTA installed, discarding output)"
            machine.log("CRON", notice, process.pid - 1, "cron", unit="cron.service")
        machine.log_all(entries[-1:])

    def _log_cron_run(self, job: CronJob, moment: float) -> None:
        user, pid = self._memory.accounts.user(job.user), self._machine.pid_at(moment)
        if user and job not in self._stock.jobs:
            entries = log_messages.cron_run(user.name, user.uid, job.shell_line[0], pid)
            self._machine.log_all(log_messages.in_turn(moment + pid % 89 / 97, entries))

    def _start_at_job(self, name: str) -> None:
        path, accounts = f"{AT_SPOOL}/{name}", self._memory.accounts
        script, file = text_of(self._files, path), self._files.probe(path)

        async def run() -> None:
            if user := file and accounts.user(file.uid):
                process = spawn(self._context, self._login(), user, "atd.service")
                process.attach(0, Buffer(encode(script)))
                await run_job(process, "at", path, ["/bin/sh"], JobOutput(process), script)

        with contextlib.suppress(OSError):
            self._files.unlink(path)
            in_background(self._context, self._login(), f"at {name}", run())

    def _timers(self) -> Iterator[Job]:
        if not self._machine.has_systemd:
            return
        units = Units(self._files, self._machine)
        stock = (name for name in self._stock.booted if name.endswith(".timer"))
        own = (key for key in self._machine.services if key.endswith(".timer"))
        for key in dict.fromkeys([*own, *stock]):
            unit = unit_of(units, self._memory.accounts, key)
            service = unit_of(units, self._memory.accounts, unit.key_of(unit.triggered))
            state = state_of(self._memory, unit)
            if state.running and (key not in self._stock.booted or self._is_visitors(service)):
                timer = Timer(unit, self._machine, self._machine.boot_time, state.started)
                yield Job(
                    f"{key} {state.started}", timer.after, functools.partial(self._launch, service)
                )

    def _is_visitors(self, unit: Unit) -> bool:
        commands = (each for each in unit.settings if each.key.startswith("Exec") and each.value)
        return any(is_visitors_command(self._stock, self._files, unit, each) for each in commands)

    def _launch(self, unit: Unit) -> None:
        supervisor = Supervisor(self._context, self._login(), unit)
        if unit.path and not unit.masked and not supervisor.state.running:
            in_background(self._context, self._login(), f"start {unit.key}", supervisor.start())

    def _watch_services(self, is_first: bool) -> None:
        machine = self._machine
        alive = {each.pid for each in machine.detached} | self._context.running.keys()
        for key, state in machine.services.items():
            is_watched = key in machine.persona.services or key in self._context.jobs
            if state.running and not is_watched and state.pid not in alive:
                unit = unit_of(Units(self._files, machine), self._memory.accounts, key)
                if unit.kind == "service" and not (
                    state.status == 0 and unit.says("RemainAfterExit")
                ):
                    supervisor = Supervisor(self._context, self._login(), unit)
                    supervisor.resume() if is_first else supervisor.notice_death()

    def _finish_boot(self) -> None:
        machine = self._machine
        if len(machine.boots) == 1 or machine.marks.get("boot") == machine.boot_time:
            return
        machine.mark("boot", machine.boot_time)
        for job, command in self._cron_jobs():
            if job.schedule is None:
                self._start_cron_job(job, command)
        units = Units(self._files, machine)
        scripts = (name[3:] for name in names_in(self._files, "/etc/rc5.d") if name[0] == "S")
        others = (units[name] for name in ("rc-local", *scripts))
        for unit in (*units.at_boot().values(), *others) if machine.has_systemd else ():
            is_new = unit.name in units.linked and unit.name not in self._stock.booted
            if (is_new or self._is_visitors(unit)) and units.conditions_hold(unit):
                self._launch(unit)


def _delayed(moment: int | None) -> float | None:
    return moment and moment + CRON_DELAY_S


def _missed(job: Job, first: float, now: float) -> list[float]:
    """Return the last moments at which a job was due, without walking through months of them."""
    gap_s = (job.after(first) or first) - first
    moments: list[float] = []
    moment = job.after(max(first, now - gap_s * MISSED_RUNS) - 0.001)
    while moment and moment <= now and len(moments) < MISSED_RUNS and moment not in moments:
        moments.append(moment)
        moment = job.after(moment)
    return moments

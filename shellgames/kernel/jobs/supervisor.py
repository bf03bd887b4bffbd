"""Starting, watching and stopping systemd's units."""

import asyncio
import contextlib
import os
import posixpath
import re
import shlex
import signal
import stat
import time

from shellgames.kernel.jobs.spawning import (
    JobOutput,
    in_background,
    names_visitors_program,
    run_job,
    spawn,
)
from shellgames.kernel.process import Context, Login, Process, Signalled
from shellgames.memory import log_messages
from shellgames.memory.files import APPEND_FLAGS, Files
from shellgames.memory.inode import ROOT
from shellgames.memory.logbook import ERROR, INFO, NOTICE, WARNING
from shellgames.memory.machine import ServiceState
from shellgames.memory.memory import Memory
from shellgames.memory.unix_sockets import UNIX_SOCKETS
from shellgames.posix.text import encode
from shellgames.timeline import host
from shellgames.timeline.host import Stock, is_oneshot
from shellgames.timeline.reading import is_visitors, text_of
from shellgames.timeline.schedules import span_s
from shellgames.timeline.units import Setting, Unit

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
START_BURST, START_INTERVAL_S = 5, 10  # systemd gives up on a unit that starts more often
SETTLE_S = 0.05  # for a quick failure to show in the next command
WATCH_S = 1
COMMANDS = 16
NO_DIRECTORY, NO_PROGRAM, NO_USER = 200, 203, 217
_STATUS_NAMES = {
    0: "SUCCESS",
    1: "FAILURE",
    2: "INVALIDARGUMENT",
    NO_DIRECTORY: "CHDIR",
    NO_PROGRAM: "EXEC",
    NO_USER: "USER",
}
_CLEAN_ENDS = (0, -signal.SIGTERM, -signal.SIGHUP, -signal.SIGINT, -signal.SIGPIPE)
_PID_FILES = {"ssh": "/run/sshd.pid", "cron": "/run/crond.pid", "mariadb": "/run/mysqld/mysqld.pid"}


def state_of(memory: Memory, unit: Unit) -> ServiceState:
    machine = memory.machine
    if state := machine.services.get(unit.key):
        return state
    stock = host.stock_of(machine, memory.tree)
    booted = None if unit.owner else stock.booted.get(unit.name)
    if booted is None or (is_oneshot(booted) and not booted.says("RemainAfterExit")):
        return ServiceState(False, False, 0, 0)
    started = host.started_at_boot(stock, machine, booted, machine.boot_time)
    pid = machine.decoy.number(f"pid {unit.name}", 170, 229)
    return ServiceState(True, True, pid, started, status=0)


def is_visitors_command(stock: Stock, files: Files, unit: Unit, command: Setting) -> bool:
    is_new = all(each[:2] != command[:2] for each in stock.units[unit.name].settings)
    is_written = is_new and is_visitors(files, command.path)
    return is_written or names_visitors_program(files, command.value)


def ending(status: int, *, in_journal: bool = False) -> str:
    """Word how a process ended."""
    if status >= 0:
        name = _STATUS_NAMES.get(status, "n/a" if in_journal else "")
        return f"code=exited, status={status}{f'/{name}' * bool(name)}"
    name = signal.Signals(-status).name[3:] if -status <= signal.SIGSYS else str(-status)
    return f"code=killed, status={-status}/{name}" if in_journal else f"code=killed, signal={name}"


class Supervisor:
    """Acts for systemd on one unit."""

    def __init__(self, context: Context, login: Login, unit: Unit) -> None:
        self._context, self._login, self.unit = context, login, unit
        self._memory, self._machine = context.memory, context.memory.machine
        self._files = Files(context.memory.tree, ROOT)
        self._stock = host.stock_of(self._machine, context.memory.tree)
        self._is_up = asyncio.Event()
        self._resumed_pid = 0

    @property
    def state(self) -> ServiceState:
        return state_of(self._memory, self.unit)

    @property
    def processes(self) -> list[Process]:
        return [each for each in self._context.running.values() if each.unit == self.unit.name]

    async def start(self) -> bool:
        """Say whether the job succeeded, which for a simple service it does at once."""
        unit = self.unit
        if self.state.running:
            return True
        if unit.kind != "service":
            self._machine.set_service(unit.key, ServiceState(True, False, 0, time.time(), status=0))
            self._machine.end_outage(unit.name)
            self._machine.log_all(host.unit_started(unit))
        elif self._is_simulated:
            await self._run_all("ExecStartPre")
            self._machine.start_service(unit.key)
            self._write_pid_file()
            in_background(self._context, self._login, unit.key, self._run_all("ExecStartPost"))
        else:
            self.launch()
            await self._is_up.wait()
            if job := self._context.jobs.get(unit.key):
                await asyncio.wait([job], timeout=SETTLE_S)
            return not (self.state.result and unit.get("Type") in ("oneshot", "forking"))
        return True

    def launch(self) -> None:
        """Start a service without waiting for it."""
        self._set(ServiceState(True, self.state.enabled, 0, time.time()))
        in_background(self._context, self._login, self.unit.key, self._supervise())

    def resume(self) -> None:
        """Run the main process again, unnoticed: it ended when the view was unloaded."""
        if is_oneshot(self.unit):
            self._finish(0)
        else:
            self._resumed_pid = self.state.pid
            in_background(self._context, self._login, self.unit.key, self._supervise())

    def notice_death(self) -> None:
        """Its program only seemed to run, and a visitor has killed that."""
        in_background(self._context, self._login, self.unit.key, self._supervise(-signal.SIGKILL))

    async def stop(self) -> None:
        unit, state = self.unit, self.state
        if not state.running:
            return
        await self._run_all("ExecStop")
        if job := self._context.jobs.pop(unit.key, None):
            job.cancel()
        self._kill_processes()
        if unit.key in self._machine.persona.services:
            self._machine.stop_service(unit.key)
            self._write_pid_file()
        else:
            self._machine.log_all(
                log_messages.stopped(unit.name, unit.title)[unit.kind != "service" :]
            )
            status = -signal.SIGTERM if state.status is None else state.status
            self._set(state._replace(running=False, started=time.time(), status=status))
            self._machine.begin_outage(unit.name)
        await self._run_all("ExecStopPost")

    async def reload(self) -> None:
        self._log(f"Reloading {self.unit.title}...")
        await self._run_all("ExecReload")
        self._log(f"Reloaded {self.unit.title}.")

    @property
    def _is_simulated(self) -> bool:
        """The persona describes its processes, and no visitor has put another program in."""
        commands = self.unit.all("ExecStart")[:COMMANDS]
        is_replaced = any(
            is_visitors_command(self._stock, self._files, self.unit, each) for each in commands
        )
        return self.unit.key in self._machine.persona.services and not is_replaced

    async def _supervise(self, status: int | None = None) -> None:
        starts: list[float] = []
        try:
            while True:
                starts = [*starts, time.time()][-START_BURST:]
                status = await self._run_once() if status is None else status
                if status is None or not self._finish(status):
                    return
                self._is_up.set()
                await asyncio.sleep(max(0.1, span_s(self.unit.get("RestartSec")) or 0))
                state = self.state._replace(restarts=self.state.restarts + 1)
                self._note(f"Scheduled restart job, restart counter is at {state.restarts}.")
                if len(starts) == START_BURST and time.time() - starts[0] < START_INTERVAL_S:
                    self._note("Start request repeated too quickly.", WARNING)
                    self._log(f"Failed to start {self.unit.title}.", ERROR)
                    self._set(
                        state._replace(running=False, result=state.result or "start-limit-hit")
                    )
                    return
                self._set(state._replace(started=time.time(), result="", status=None))
                status = None
        finally:
            self._is_up.set()

    async def _run_once(self) -> int | None:
        """Return how the service ended, or None if it goes on with nothing to watch."""
        unit, machine = self.unit, self._machine
        waits = unit.get("Type") in ("oneshot", "forking")
        known, is_resumed = {each.pid for each in machine.detached}, bool(self._resumed_pid)
        if not is_resumed and (waits or unit.all("ExecStartPre")):
            self._log(f"Starting {unit.title}...")
        if not is_resumed and (status := await self._run_all("ExecStartPre")):
            return status
        if not (waits or is_resumed):
            self._log(f"Started {unit.title}.")
        if not waits:
            self._is_up.set()
            if not is_resumed and unit.all("ExecStartPost"):
                post = self._run_all("ExecStartPost")
                in_background(self._context, self._login, f"{unit.key} post", post)
        status = await self._run_all("ExecStart")
        if waits and not status:
            status = await self._run_all("ExecStartPost")
        detached = [each.pid for each in machine.detached if each.pid not in known]
        left = [*detached, *(each.pid for each in self.processes if waits)]
        stays = unit.says("RemainAfterExit")
        if status or not (stays or (left and not is_oneshot(unit))):
            return status
        if waits and not is_resumed:
            self._log(f"{'Finished' if is_oneshot(unit) else 'Started'} {unit.title}.")
        self._set(
            self.state._replace(pid=(left or [self.state.pid])[0], status=0 if stays else None)
        )
        self._is_up.set()
        if stays or detached:
            return None
        while self.processes:
            await asyncio.sleep(WATCH_S)
        return 0

    def _finish(self, status: int) -> bool:
        """Log the end, and say whether the service is to be restarted."""
        unit, is_clean = self.unit, status in _CLEAN_ENDS[: 1 if is_oneshot(self.unit) else None]
        result = "" if is_clean else "signal" if status < 0 else "exit-code"
        if unit.get("KillMode") not in ("process", "none"):
            self._kill_processes(detached=False)
        if is_clean:
            self._note("Deactivated successfully.")
        else:
            self._note(f"Main process exited, {ending(status, in_journal=True)}", NOTICE)
            self._note(f"Failed with result '{result}'.", WARNING)
        if is_oneshot(unit):
            verb = "Finished" if is_clean else "Failed to start"
            self._log(f"{verb} {unit.title}.", INFO if is_clean else ERROR)
        restarts = {
            "always": True,
            "on-success": is_clean,
            "on-failure": not is_clean,
            **dict.fromkeys(("on-abnormal", "on-abort"), result == "signal"),
        }.get(unit.get("Restart"), False)
        self._set(
            self.state._replace(running=restarts, started=time.time(), result=result, status=status)
        )
        return restarts

    def _kill_processes(self, *, detached: bool = True) -> None:
        if detached and any(each.pid == self.state.pid for each in self._machine.detached):
            self._machine.end_detached(self.state.pid)
        for process in self.processes:
            process.signal(signal.SIGKILL)

    async def _run_all(self, key: str) -> int:
        for command in self.unit.all(key)[:COMMANDS]:
            prefix = re.match("[-@:+!]*", command.value)
            marks, line = (prefix[0] if prefix else ""), command.value.lstrip("-@:+!")
            if is_visitors_command(self._stock, self._files, self.unit, command):
                status = await self._execute(line, marks, is_main=key == "ExecStart")
                if status and "-" not in marks:
                    return status
            elif key == "ExecStart" and not is_oneshot(self.unit) and (argv := _words(line, {})):
                self._machine.detach(argv, 0, argv[0])
        return 0

    async def _execute(self, line: str, marks: str, *, is_main: bool) -> int:
        unit, accounts = self.unit, self._memory.accounts
        name = unit.owner or ("root" if "+" in marks else unit.get("User") or "root")
        if (user := accounts.user(int(name) if re.fullmatch("[0-9]{1,9}", name) else name)) is None:
            self._note("Failed to determine user credentials: No such process", ERROR)
            return NO_USER
        try:
            process = spawn(self._context, self._login, user, unit.name)
        except OSError:
            return 1
        if is_main:
            if self._resumed_pid:
                process.take_pid(self._resumed_pid)
                process.started, self._resumed_pid = self.state.started, 0
            self._set(self.state._replace(pid=process.pid))
        process.environ |= {"PATH": PATH, "USER": user.name, "MAINPID": str(self.state.pid)}
        process.environ |= self._environment()
        argv = _words(line, process.environ) or [""]
        failure, tag = NO_DIRECTORY, unit.get("SyslogIdentifier", posixpath.basename(argv[0]))
        try:
            directory = unit.get("WorkingDirectory", "~" if unit.owner else "/").lstrip("-")
            process.files.change_directory(user.home if directory == "~" else directory)
            failure = NO_PROGRAM
            for number, key in ((1, "StandardOutput"), (2, "StandardError")):
                way, _, path = unit.get(key).partition(":")
                if path or way == "null":
                    flags = APPEND_FLAGS if way != "truncate" else os.O_TRUNC | APPEND_FLAGS
                    process.attach(number, await process.open(path or "/dev/null", flags))
            argv = argv[:1] + argv[2:] if "@" in marks else argv
            status = await run_job(process, "unit", unit.name, argv, JobOutput(process, tag), line)
        except OSError as error:
            step = f"Failed at step {_STATUS_NAMES[failure]} spawning {argv[0]}: {error.strerror}"
            self._machine.log(
                f"({tag})", f"{unit.name}: {step}", process.pid, priority="err", unit=unit.name
            )
            return failure
        finally:
            process.close()
        return 128 - status if isinstance(status, Signalled) else status

    def _environment(self) -> dict[str, str]:
        lines = [each.value for each in self.unit.all("Environment")]
        for each in self.unit.all("EnvironmentFile")[:COMMANDS]:
            lines += text_of(self._files, each.value.lstrip("-")).splitlines()[:256]
        words = (word for line in lines if line[:1] != "#" for word in _words(line, None))
        return dict(word.split("=", 1) for word in words if "=" in word)

    def _write_pid_file(self) -> None:
        """And the socket beside it, which a database or PHP makes and removes itself."""
        state, path = self.state, self.unit.get("PIDFile") or _PID_FILES.get(self.unit.key)
        if not (path and path.startswith(("/run/", "/var/run/"))):
            return
        sockets = UNIX_SOCKETS.get(self.unit.key, ())
        for each in (path, *sockets):
            with contextlib.suppress(OSError):
                if not state.running:
                    self._files.unlink(each)
                elif each in sockets:
                    self._files.make_node(each, stat.S_IFSOCK | 0o777)
                else:
                    self._files.write(path, encode(f"{state.pid}\n"))

    def _set(self, state: ServiceState) -> None:
        self._machine.set_service(self.unit.key, state)

    def _note(self, message: str, priority: int = INFO) -> None:
        self._log(f"{self.unit.name}: {message}", priority)

    def _log(self, message: str, priority: int = INFO) -> None:
        self._machine.log_all(log_messages.about_unit(self.unit.name, message, priority=priority))


def _words(line: str, environ: dict[str, str] | None) -> list[str]:
    """Split as systemd does: quotes group, `$NAME` alone is split, and `${NAME}` is not."""
    try:
        words = shlex.split(line[:8192])
    except ValueError:
        return []
    if environ is None:
        return words
    expanded: list[str] = []
    for word in words[:256]:
        if re.fullmatch(r"\$\w+", word):
            expanded += environ.get(word[1:], "").split()[:256]
        else:
            pattern = r"\$(?:\$|\{(\w+)\})"
            expanded.append(
                re.sub(pattern, lambda m: environ.get(m[1], "") if m[1] else "$", word, count=16)
            )
    return expanded

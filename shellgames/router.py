"""The smart router: decides, for each program that is run, who answers it."""

import dataclasses
import errno
import posixpath
import signal
import time
import traceback
from typing import Protocol

from shellgames.events import BinaryRun, CommandFinished, Fault, Route
from shellgames.kernel.effects import note_run
from shellgames.kernel.limits import Budget
from shellgames.kernel.process import Process
from shellgames.memory.binaries import ELF_MAGIC
from shellgames.memory.inode import Inode, os_error
from shellgames.memory.watcher import Provenance
from shellgames.personas.content import program_origin
from shellgames.posix.errors import Killed, Unsupported
from shellgames.posix.shebang import SHEBANG_BYTES, interpreter_of
from shellgames.programs import recorded
from shellgames.programs.call import Call
from shellgames.programs.foreign import digest, is_miner, run_foreign, shasum_of
from shellgames.programs.languages.interpreters import given_script
from shellgames.programs.last_resort import last_resort, script_command
from shellgames.programs.piped_scripts import capture_piped_script
from shellgames.programs.registry import Program, all_programs
from shellgames.shell import Shell

INTERPRETER_DEPTH = 4  # Linux's limit on scripts whose interpreter is a script
_SYSTEM_DIRECTORIES = {"/bin", "/sbin", "/usr/bin", "/usr/sbin"}


class Unavailable(Exception):
    """A route cannot take this call, and has neither read nor written anything."""


class SandboxRoute(Protocol):
    def wants(self, process: Process, program: str, path: str) -> bool:
        """Say whether an installed program that has no computed answer should really run."""

    def allows(self, process: Process, shasum: str) -> bool:
        """Say whether a binary that is not an installed program may really run."""

    async def answer(self, call: Call) -> int:
        """Run the program, or raise `Unavailable`."""

    async def answer_foreign(self, call: Call, path: str) -> int:
        """Run a binary that the visitor brought, or raise `Unavailable`."""

    async def close(self) -> None: ...


class ModelRoute(Protocol):
    async def answer(self, call: Call) -> int:
        """Invent the program's output and effects, or raise `Unavailable`."""

    async def invent(self, process: Process, path: str) -> None:
        """Give a listed file that is about to be read its lasting content, if it is text."""

    async def answer_line(self, shell: Shell, line: str) -> int | None:
        """Answer a whole line, as the paper does, or leave it to the shell with None."""

    def line_finished(self, shell: Shell, line: str, status: int) -> None:
        """Remember the line, and start guessing the next. This must not take long."""

    async def close(self) -> None: ...


class Router:
    """The kernel's `ProgramHandler`: one for each session, and one for each speculative fork."""

    def __init__(
        self, model: ModelRoute | None = None, sandbox: SandboxRoute | None = None
    ) -> None:
        self.model = model
        self.sandbox = sandbox
        self._routes: dict[Budget, dict[str, Route]] = {}  # of each line that is running

    async def run_line(self, shell: Shell, line: str) -> int:
        """Run what a visitor entered, with a budget of its own, and log how it went."""
        process, started = shell.process, time.perf_counter()
        budget = process.budget = Budget(process.context.limits.cpu_seconds)
        routes = self._routes.setdefault(budget, {})
        status: int | None = None
        try:
            status = await self.model.answer_line(shell, line) if self.model else None
            if status is None:
                status = await shell.execute(line)
        finally:
            del self._routes[budget]
            if status is None:  # `exit`, Ctrl-C or a hang-up
                status = shell.status
            elapsed_ms = round((time.perf_counter() - started) * 1000, 2)
            process.emit(CommandFinished(line, int(status), elapsed_ms, routes))
        if self.model:
            self.model.line_finished(shell, line, status)
        return status

    async def run_command(self, process: Process, line: str, path: str, argv: list[str]) -> int:
        """Run what a sandboxed program has started, and log it as `line`."""
        started, status = time.perf_counter(), 126
        budget = process.budget = Budget(process.context.limits.cpu_seconds)
        routes = self._routes.setdefault(budget, {})
        try:
            status = await process.execute(path, argv)
        finally:
            del self._routes[budget]
            elapsed_ms = round((time.perf_counter() - started) * 1000, 2)
            process.emit(CommandFinished(line, int(status), elapsed_ms, routes))
        return status

    def belongs_in_sandbox(self, process: Process, path: str, depth: int = 0) -> bool:
        """Say whether what a sandboxed program is about to execute should run right there."""
        if name := _installed_name(process, path):
            exact = all_programs().get(name)
            return not (exact and not exact.fallback) and self._is_for_sandbox(process, name, path)
        inode, tree = process.files.stat(path), process.memory.tree
        tree.watcher.keep(inode.number)
        head = tree.read(inode, 0, SHEBANG_BYTES)
        if (words := interpreter_of(head)) and depth < INTERPRETER_DEPTH:
            return self.belongs_in_sandbox(process, words[0], depth + 1)
        if not head.startswith(ELF_MAGIC):
            raise os_error(errno.ENOEXEC)
        return self.sandbox is not None and self.sandbox.allows(process, shasum_of(inode))

    def note_sandboxed(self, process: Process, path: str) -> None:
        """Log what a sandboxed program has executed there."""
        self._note(process, posixpath.basename(path), "sandbox")
        inode = process.files.stat(path)
        is_binary = process.memory.tree.read(inode, 0, len(ELF_MAGIC)) == ELF_MAGIC
        if is_binary and not _installed_name(process, path):
            process.emit(_binary_run(process, path, shasum_of(inode)))

    def _is_for_sandbox(self, process: Process, name: str, path: str) -> bool:
        """Programs that report on the machine stay computed."""
        exact = all_programs().get(name)
        if self.sandbox is None or (exact and not exact.files_only):
            return False
        if name in process.memory.machine.persona.programs:
            return False
        return self.sandbox.wants(process, name, path)

    def first_prompt(self, shell: Shell) -> None:
        if self.model:
            self.model.line_finished(shell, "", 0)  # so that the first command can be guessed

    async def invent(self, process: Process, path: str) -> None:
        if self.model:
            await self.model.invent(process, path)

    async def execute(self, process: Process, path: str, depth: int = 0) -> int:
        """Run the file at `path` as `process`. An `OSError` means that it could not start."""
        await process.files.tree.watcher.room()
        inode = process.files.stat(path)
        process.files.tree.watcher.keep(inode.number)
        name = _installed_name(process, path)
        is_in_place = _is_in_path(path) if name else inode.listed
        if not (is_in_place or depth):  # the visitor's own file, or a program's disguised copy
            note_run(process, process.files.real_path(path), process.argv[1:])
        if name:
            return await self.run_program(process, name)
        head = process.memory.tree.read(inode, 0, SHEBANG_BYTES)
        if words := interpreter_of(head):
            if depth >= INTERPRETER_DEPTH:
                raise os_error(errno.ELOOP, path)
            process.argv = [*words, path, *process.argv[1:]]
            located = process.locate(words[0] if "/" in words[0] else f"./{words[0]}")
            process.executable = process.files.real_path(located)
            return await self.execute(process, located, depth + 1)
        if head.startswith(ELF_MAGIC) or b"\0" in head.partition(b"\n")[0]:
            return await self._run_foreign(process, path, inode)
        shell = process.memory.machine.persona.system.shell
        process.argv = [shell, path, *process.argv[1:]]
        return await self.run_program(process, shell)

    async def run_program(self, process: Process, name: str) -> int:
        """Run an installed program by name, as `process`."""
        capture_piped_script(process, name)
        note_run(process, name, arguments := process.argv[1:], "running")
        status = None  # if it is killed
        try:
            return (status := await self._route(process, name, all_programs().get(name)))
        except MemoryError:
            raise Killed from None
        except Exception as error:
            # Input that nests too deeply overflows the real program's stack too.
            if not isinstance(error, RecursionError):
                process.emit(Fault(name, traceback.format_exc()))
            raise Killed(signal.SIGSEGV) from None
        finally:
            note_run(process, name, arguments, "succeeded" if status == 0 else "failed")

    async def _route(self, process: Process, name: str, exact: Program | None) -> int:
        gap: Unsupported | None = None
        call = Call(process, name)
        if recording := recorded.recording_for(call):
            self._note(process, name, "exact")
            return await recorded.play(call, recording)
        if exact and not exact.fallback:
            try:
                self._note(process, name, "exact")
                return await exact.run(process)
            except Unsupported as unsupported:
                gap = unsupported
        contained = self._is_for_sandbox(process, name, process.executable)
        if exact and gap:
            contained |= exact.files_only
        if recording := recorded.near_match(call, may_refuse=not (gap or contained)):
            self._note(process, name, "exact")
            return await recorded.play(call, recording)
        script = None if exact else script_command(call)
        others: list[tuple[Route, SandboxRoute | ModelRoute | None]] = [
            ("sandbox", self.sandbox if contained else None),
            ("generator", None if script or given_script(call) else self.model),
        ]
        for route, answerer in others:
            if answerer:
                provenance = process.files.provenance
                if route == "generator":
                    process.files.provenance = Provenance.GENERATED
                try:
                    self._note(process, name, route)
                    return await answerer.answer(call)
                except Unavailable:
                    process.files.provenance = provenance
                except OSError as error:
                    call.fail(f"write error: {error.strerror}")
                    return call.status
        self._note(process, name, "exact")
        if script:
            process.argv, process.executable = script, process.files.real_path(script[0])
            return await self.execute(process, script[0], depth=1)
        return await last_resort(call, exact, gap)

    async def _run_foreign(self, process: Process, path: str, inode: Inode) -> int:
        call = Call(process, posixpath.basename(path))
        content = inode.data if isinstance(inode.data, bytes) else inode.data.copy(saved=False)
        miner, shasum = await is_miner(call, content), await digest(call, content)
        event = dataclasses.replace(_binary_run(process, path, shasum), miner=miner or None)
        process.emit(event)
        if self.sandbox and self.sandbox.allows(process, event.shasum):
            try:
                return await self.sandbox.answer_foreign(call, path)
            except Unavailable:
                pass
        return await run_foreign(call, path, content, miner=miner)

    def _note(self, process: Process, name: str, route: Route) -> None:
        self._routes.get(process.budget, {})[name] = route


def router_of(process: Process) -> Router:
    router = process.context.programs
    assert isinstance(router, Router)
    return router


def _installed_name(process: Process, path: str) -> str | None:
    """Name the installed program that a file is, or is a copy of."""
    inode = process.files.stat(path)
    if not (origin := program_origin(process.memory, inode)):
        return None
    # Other stock scripts, such as those of /etc/init.d, run as any script does.
    is_program = inode.is_made_up or _is_in_path(origin) or _is_in_path(path)
    if is_program or process.memory.tree.read(inode, 0, len(ELF_MAGIC)) == ELF_MAGIC:
        return _program_name(origin, path)
    return None


def _binary_run(process: Process, path: str, shasum: str) -> BinaryRun:
    return BinaryRun(process.files.real_path(path), [*process.argv[1:]], shasum)


def _is_in_path(path: str) -> bool:
    return posixpath.dirname(path).endswith(("/bin", "/sbin", "/games"))


def _program_name(origin: str, path: str) -> str:
    """Prefer the name that was typed for a system link, such as `python3` for `python3.11`."""
    name = posixpath.basename(origin)
    directory, typed = posixpath.split(path)
    if name == "busybox":  # which picks its applet itself
        return name
    if directory in _SYSTEM_DIRECTORIES and (typed in all_programs() or name not in all_programs()):
        return typed
    return name

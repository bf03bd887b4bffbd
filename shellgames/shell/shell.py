"""One shell's state, and the ways into it."""

import asyncio
import contextlib
import functools
import signal
import time
import traceback
from dataclasses import dataclass

from shellgames.events import Fault
from shellgames.kernel.process import Process, clone
from shellgames.posix.errors import Killed
from shellgames.posix.text import decode_bytes, encode, is_c_locale
from shellgames.shell import environment, interpreter, scripts, snapshots, special
from shellgames.shell.arithmetic import Evaluation
from shellgames.shell.ash import NAMED_IN_ERRORS, reworded
from shellgames.shell.errors import Abandon, BadExpression, ExitShell, ShellError, Unexpanded
from shellgames.shell.expansion.chunks import DEFAULT_IFS
from shellgames.shell.expansion.words import Expander
from shellgames.shell.functions import Definition, Frame
from shellgames.shell.history import History
from shellgames.shell.jobs import Jobs
from shellgames.shell.ledger import Ledger
from shellgames.shell.limits import CALL_DEPTH
from shellgames.shell.options import DEFAULT_OPTIONS, DEFAULT_SHOPTS, INTERACTIVE_OPTIONS, LETTERS
from shellgames.shell.shortcuts import shortcut_of
from shellgames.shell.signals import describe_signal
from shellgames.shell.syntax import tree
from shellgames.shell.syntax.scanner import Dialect
from shellgames.shell.traps import Traps
from shellgames.shell.variables import Variables

_TELLING = ("xtrace", "noexec", "keyword")  # options under which no shortcut is taken


@dataclass(slots=True)
class _Level:
    shell: "Shell"
    holding: int

    def __enter__(self) -> None:
        self.shell.ledger.charge(self.holding)
        self.shell.depth += 1

    def __exit__(self, *_: object) -> None:
        self.shell.ledger.charge(-self.holding)
        self.shell.depth -= 1


class Shell:
    """Takes its variables from the environment of `process`."""

    def __init__(
        self,
        process: Process,
        name: str = "bash",
        *,
        interactive: bool = False,
        dash: bool = False,
        ash: bool = False,
    ) -> None:
        self.process = process
        self.name = name  # $0
        self.arguments: list[str] = []
        self.argument_sets = 0  # how often `set` has replaced them outside a function
        self.first_arguments: list[str] = []  # those that it was started with
        self.interactive = interactive  # stays true in subshells, as `$-` does
        self.ash = ash  # BusyBox's, which is dash with a few of bash's features
        self.dash = dash = dash or ash
        self.pid = process.pid  # $$
        self.hostname = process.memory.machine.hostname  # bash asks only once
        self.script = ""  # the file that it was started with
        self.input_flag = ""  # "c" or "s" in `$-`
        self.input_line = 1  # the number of the line that `execute` gets next
        self.commands_read = 0
        self.options = set(
            DEFAULT_OPTIONS | INTERACTIVE_OPTIONS if interactive else DEFAULT_OPTIONS
        )
        self.options -= {"braceexpand", "histexpand", "history", "hashall"} if dash else set()
        self.shopts = set(
            DEFAULT_SHOPTS | {"expand_aliases"} if interactive or dash else DEFAULT_SHOPTS
        )
        self.shopts -= {"globskipdots"} if dash else set()
        compute = functools.partial(special.compute, self)
        self.ledger = Ledger(process.context)
        self.variables = Variables(self.ledger, compute)
        self.functions: dict[str, Definition] = {}
        self.aliases: dict[str, str] = {}
        self.hashed: dict[str, tuple[str, int]] = {}  # by program: its path, and how often it ran
        self.disabled_builtins: frozenset[str] = frozenset()
        self.cwd = ""  # with the symbolic links that led there
        self.directories: list[str] = []  # of `pushd`
        self.history = History()
        self.jobs = Jobs()
        self.traps = Traps(self)
        self.started = time.time()
        self.status = 0
        self.pipe_status: list[int] = []
        self.inverted: tree.Command | None = None  # follows `!`, so its own failure is none
        self.exported_options: frozenset[str] = frozenset()  # of SHELLOPTS and BASHOPTS
        # Both are replaced and never changed, so subshells share them.
        self.completions: dict[str, str] = {}  # by command: the options of `complete`
        self.bindings: dict[str, str] = {}  # what `bind` has changed
        self.substitution_status = 0  # of the last `$(...)` in the running command
        self.last_argument = process.environ.get("_", name)
        self.option_offset = 0  # how far `getopts` is into a word
        self.line = 0
        self.line_shift = 0  # from `line` to what is shown; see `subshells.capture`
        self.command: tree.Command | None = None  # the one that is running
        self.final_command: tree.Command | None = None  # may replace the shell, as nothing follows
        self.forked_for: tree.Command | None = None  # a simple command, which traps saw already
        self.subscripts: dict[str, str] = {}  # expanded for the running command; see `Unexpanded`
        self.job_command: tree.Command | None = None  # what this shell was forked for, by `&`
        self.frames: list[Frame] = []
        self.depth = 0
        self.subshell_depth = 0
        self.subshell_number = 0  # BASH_SUBSHELL
        self.ordinary: frozenset[str] = frozenset()  # computed variables that `unset` has ended
        self.nameless: dict[str, str] = {}  # inherited entries that no variable can hold
        self.trace_depth = 1  # how often `set -x` repeats the `+`
        self.conditions = 0  # while above 0, a failure is being tested and `set -e` rests
        self.evaluating = False
        self.exited = False
        self._start_afresh()
        environment.initialize(self)

    def _start_afresh(self) -> None:
        """Set what a subshell does not inherit."""
        self.expand = Expander(self)
        self.calculate = Evaluation(self).of
        self.random = special.Generator()
        self.loops = 0
        self.keep_redirects = False  # asked for by `exec`
        self.substitutions: list[int] = []  # descriptors of `<(...)`, open until their command ends

    def fork(self) -> "Shell":
        """Return a subshell in a new process, for `subshells.live`."""
        child = clone(self)
        child.process = self.spawn()
        child.ledger = Ledger(self.process.context)
        child.variables = self.variables.fork(
            child.ledger, functools.partial(special.compute, child)
        )
        child.functions, child.aliases = self.functions.copy(), self.aliases.copy()
        child.options, child.shopts = self.options.copy(), self.shopts.copy()
        child.hashed, child.frames = self.hashed.copy(), self.frames.copy()
        child.history, child.jobs = clone(self.history), self.jobs.fork()
        child.traps = self.traps.fork(child)
        child.subshell_depth += 1
        child.subshell_number += 1
        child._start_afresh()
        return child

    def spawn(self) -> Process:
        try:
            return self.process.fork()
        except OSError as error:
            if self.dash:
                raise ShellError("Cannot fork", fatal=True) from None
            self.write_error(f"{self.name}: fork: retry: {error.strerror}\n" * 4)
            self.write_error(f"{self.name}: fork: {error.strerror}\n")
            raise (Abandon if self.at_prompt else ExitShell)(254) from None

    async def execute(self, text: str) -> int:
        """Run what was entered, and return the status. After `exit`, `exited` is true."""
        try:
            async with self.traps.interruptible():
                await scripts.run_input(self, text)
        except ExitShell as exit:
            self.status, self.exited = exit.status, True
        except Killed as death:
            self.survive(death)
        except (RecursionError, MemoryError):
            self.survive(Killed(signal.SIGSEGV))
        except Exception:
            self.process.emit(Fault("shell", traceback.format_exc()))
            self.survive(Killed(signal.SIGSEGV))
        return self.status

    def survive(self, death: Killed) -> None:
        """Report what would end a script as if a job had died, or pass it on in a script."""
        if not self.at_prompt or self.traps.dying:
            self.status = self.status if self.traps.dying else 128 + death.number
            raise death
        self.status = 128 + death.number
        if death.number != signal.SIGPIPE:
            quiet = death.number == signal.SIGINT
            self.write_error("\n" if quiet else f"{describe_signal(death.number)}\n")

    async def run(self, command: tree.Command) -> int:
        if self.process.budget.due():
            await asyncio.sleep(0)
        traps, inverted = self.traps, command is self.inverted
        trapped = "ERR" in traps.actions  # one that the command itself sets comes too late
        try:
            status = None
            if (
                self.options.isdisjoint(_TELLING)
                and "DEBUG" not in traps.actions
                and not traps.running
            ):
                status = (command.shortcut or shortcut_of(command))(self)
            if status is not None:
                is_leaf = True
            elif "noexec" in self.options and not self.interactive:
                return 0
            else:
                runner, is_leaf = interpreter.RUNNERS[type(command)]
                substitutions = len(self.substitutions)
                try:
                    status = await runner(self, command)
                finally:
                    while len(self.substitutions) > substitutions:
                        self.process.attach(self.substitutions.pop(), None)
        except Unexpanded as subscript:
            return await self._run_knowing(subscript.text, command)
        except ShellError as error:
            raise self.give_up(error) from None
        if is_leaf:
            self.pipe_status = [status]
            if status and not (inverted or self.conditions):
                await interpreter.failed(self, status, trapped)
        self.status = status
        if traps.pending:
            await traps.run_pending()
        return status

    async def _run_knowing(self, subscript: str, command: tree.Command) -> int:
        outer = self.subscripts
        try:
            _, value = await self.expand.reference(f"[{subscript}]")
        except ShellError as error:
            raise self.give_up(error) from None
        with self.deeper("expansion", holding=len(subscript) + len(value or "")):
            self.subscripts = outer | {subscript: value or ""}
            try:
                return await self.run(command)
            finally:
                self.subscripts = outer

    async def run_text(self, text: str, origin: str, line: int | None = None) -> int:
        """Run commands as `eval` does. `origin` names them in a syntax error."""
        with self.deeper(origin, holding=len(text)):
            return await scripts.run_text(self, text, origin, self.line if line is None else line)

    def give_up(self, error: ShellError) -> Abandon | ExitShell:
        """Print an error, and return the jump that follows from it."""
        self.warn(error.message)
        if self.at_prompt or not (error.fatal or self.dash or "posix" in self.options):
            self.pipe_status = [status := 2 if self.dash else error.status]
            if isinstance(error, BadExpression):
                return Abandon(status, entirely=error.entirely, excused=True)
            return Abandon(status)
        whole_command = self.input_flag == "c" and not self.subshell_depth
        whole_command = whole_command and "errexit" not in self.options
        return ExitShell(2 if self.dash else 127 if whole_command else error.status)

    async def checkpoint(self) -> None:
        if self.process.budget.due():
            await asyncio.sleep(0)

    def deeper(self, name: str, kind: str = "", holding: int = 0) -> "_Level":
        """Count a level of nesting for a `with` block, and the bytes that it keeps."""
        if self.depth >= CALL_DEPTH:
            self.warn(f"{name}: maximum {kind or name} nesting level exceeded ({CALL_DEPTH})")
            raise Abandon(1, entirely=True)
        return _Level(self, holding)

    @property
    def at_prompt(self) -> bool:
        """Say whether this is the process that a visitor types into."""
        return self.interactive and not self.subshell_depth

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.dash, "extglob" in self.shopts, self.ash, "posix" in self.options)

    @property
    def restricted(self) -> bool:
        return "restricted_shell" in self.shopts

    @property
    def ifs(self) -> str:
        ifs = self.variables.get("IFS")
        return DEFAULT_IFS if ifs is None else ifs

    @property
    def source(self) -> str:
        """The file that the running commands were read from, or else the shell's name."""
        return self.frames[-1].source if self.frames else self.script or self.name

    def characters(self, text: str) -> str:
        """Return text with one character for each byte, unless the locale is one of UTF-8."""
        if text.isascii():
            return text
        has_bytes = is_c_locale(self.variables.get) or (self.dash and not self.ash)
        return decode_bytes(encode(text)) if has_bytes else text

    def special_parameter(self, name: str) -> str | None:
        match name:
            case "?":
                return str(int(self.status))
            case "#":
                return str(len(self.arguments))
            case "$":
                return str(self.pid)
            case "!":
                return str(self.jobs.last_pid) if self.jobs.last_pid else None
            case "-":
                on = [letter for letter, option in LETTERS.items() if option in self.options]
                on += "i" * self.interactive + "r" * self.restricted
                if self.dash:
                    return "".join(
                        each for each in "pubaCvxsnmife" if each in [*on, self.input_flag]
                    )
                return "".join(sorted(on, key=str.swapcase)) + self.input_flag
        position = int(name)
        if position == 0:
            return self.name
        return self.arguments[position - 1] if position <= len(self.arguments) else None

    def warn(self, message: str) -> None:
        if self.dash:
            message = message.replace("readonly variable", "is read only")
        if self.ash:
            place, message = self.name, reworded(message)
            builtin, _, rest = message.partition(": ")
            if builtin in NAMED_IN_ERRORS and not self.interactive:
                place, message = f"{place}: {builtin}: line {self.line - (not self.script)}", rest
            elif self.script:
                place += f": line {self.line}"
        elif self.dash:
            sourced = self.frames and self.frames[-1].name == "source"
            inside = "eval" if self.evaluating else self.source if sourced else ""
            place = f"{self.name}: {self.line}" + (inside and f": {inside}")
        elif self.interactive or not self.line:
            place = self.name
        else:
            place = f"{self.source}:{'' if 'gnu_errfmt' in self.shopts else ' line '}"
            place += str(self.line + self.line_shift)
        self.write_error(f"{place}: {message}\n")

    def write_error(self, text: str) -> None:
        with contextlib.suppress(OSError):
            self.process.stream(2).write_now(encode(text))

    def report_jobs(self) -> None:
        """Tell the visitor of jobs that have stopped or ended, whatever is redirected."""
        news, terminal = self.jobs.take_news(), self.process.terminal
        with contextlib.suppress(OSError):
            (terminal or self.process.stream(2)).write_now(encode(news))

    def snapshot(self) -> bytes:
        return snapshots.take(self)

    @classmethod
    def restore(cls, process: Process, snapshot: bytes) -> "Shell":
        """Return the shell that gave `snapshot`, running in `process`."""
        return snapshots.restore(functools.partial(cls, process), snapshot)

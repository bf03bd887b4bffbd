"""The loop of a shell that reads its commands from a terminal or from stdin."""

import asyncio
import contextlib
import functools
import re

from shellgames.events import CommandInput
from shellgames.kernel.limits import Budget
from shellgames.kernel.streams import Buffer, Device, FileStream, PipeEnd
from shellgames.kernel.terminal import Terminal
from shellgames.posix.errors import Killed
from shellgames.posix.globbing import unescape
from shellgames.posix.text import decode
from shellgames.shell import Shell, history, scripts
from shellgames.shell.completion import complete
from shellgames.shell.errors import Abandon, Incomplete, ParseError, ShellError
from shellgames.shell.history_expansion import expand_history
from shellgames.shell.limits import HISTORY_LINE_CHARACTERS, STRING_CHARACTERS
from shellgames.shell.predicates import parse_integer
from shellgames.shell.prompt import decode_prompt, expand_prompt

LONG_COMMAND_CHARACTERS = 2048
PLAIN_PROMPT = r"\u@\h:\w\$ "
_NEEDS_NO_SEMICOLON = re.compile(r"(?:[{(|&;)]|\b(?:do|then|else|in))\s*\Z")


class Reader:
    """`resumable` is for a login shell, which can go on in another actor."""

    def __init__(self, shell: Shell, *, resumable: bool = False, resumed: bool = False) -> None:
        self._shell = shell
        self._resumable = resumable
        self._ended = False
        self._ends_ignored = 0  # in a row, under IGNOREEOF
        self._asked = True  # False from the start of a prompt until it is shown
        self._listed = shell.history.lines if resumed else ()  # what the terminal's arrow keys know

    async def run(self) -> int:
        shell = self._shell
        while not (shell.exited or self._ended):
            try:
                async with shell.traps.interruptible():
                    command = await self._read_command()
            except Killed as death:
                shell.survive(death)
                command = None
            if command is not None:
                if shell.interactive and not shell.dash and shell.variables.get("PS0") and command:
                    shell.write_error(_visible(await self._prompt("PS0")))
                await self._run(command)
            elif not self._from_visitor:
                await shell.checkpoint()
        if shell.interactive and not shell.exited:
            farewell = "logout" if "login_shell" in shell.shopts else "exit"
            shell.write_error("\n" if shell.dash else f"{farewell}\n")
        return shell.status

    @property
    def _terminal(self) -> Terminal | None:
        stdin = self._shell.process.stream(0)
        return stdin if isinstance(stdin, Terminal) else None

    @property
    def _from_visitor(self) -> bool:
        """Only what comes straight from the channel earns a new budget for each line."""
        stdin = self._shell.process.stream(0)
        return not isinstance(stdin, PipeEnd | FileStream | Buffer | Device)

    async def _run(self, command: str) -> None:
        shell = self._shell
        if not command.strip():
            shell.input_line += command.count("\n") + 1
        elif not self._from_visitor:
            await shell.checkpoint()
            await shell.execute(command)
        else:
            if not self._terminal and shell.process.argv != ["-bash"]:  # the gateway logs those
                shell.process.emit(CommandInput(command))
            await shell.process.context.programs.run_line(shell, command)

    async def _read_command(self) -> str | None:
        """Read lines until they form whole commands, or cannot."""
        shell = self._shell
        if self._from_visitor:
            shell.process.budget = Budget(shell.process.context.limits.cpu_seconds)
        # A prompt that was killed is not tried again before the visitor has had a turn.
        plain, self._asked = not self._asked, False
        if shell.interactive and not plain:
            await self._before_prompt()
        text, entry = "", ""
        awaited: str | None = None
        in_quotes = False
        while (line := await self._read_line(first=awaited is None, plain=plain)) is not None:
            expands = "histexpand" in shell.options and "history" in shell.options
            if expands and (not in_quotes or awaited in ("'", '"')):
                line = self._expanded(line, awaited if in_quotes and awaited else "")
                if line is None:
                    return None
            if shell.interactive:
                entry = line if awaited is None else _continued(entry, line, in_quotes)
            text += line + "\n"
            if len(text) > STRING_CHARACTERS:
                raise Killed
            # Parsing a long script anew after each of its inner blocks would take quadratic time.
            inner = len(text) > LONG_COMMAND_CHARACTERS and line.startswith((" ", "\t"))
            if awaited is None or (awaited in line and (self._terminal or not inner)):
                if (need := await self._missing(text)) is None:
                    break
                awaited, in_quotes = need
        else:
            self._ended = not (self._terminal and (text or self._ignores_end()))
        self._ends_ignored *= line is None
        in_step = self._listed is shell.history.lines
        history.remember(shell, entry)
        if in_step:  # the terminal adds typed lines by itself
            self._listed = shell.history.lines
        return text[:-1] if text else None

    def _ignores_end(self) -> bool:
        shell, setting = self._shell, self._shell.variables.get("IGNOREEOF")
        allowed = parse_integer(setting or "")
        allowed = 10 if allowed is None else min(allowed, 100)
        if (setting is None and "ignoreeof" not in shell.options) or self._ends_ignored >= allowed:
            return False
        self._ends_ignored += 1
        farewell = "logout" if "login_shell" in shell.shopts else "exit"
        shell.write_error(f'Use "{farewell}" to leave the shell.\n')
        return True

    async def _missing(self, text: str) -> tuple[str, bool] | None:
        """Return what a line must hold to finish the text, and whether it will be quoted."""
        position = 0
        await self._shell.checkpoint()
        try:
            while position < len(text):
                parsed = scripts.parse_next(self._shell, text, position)
                await self._shell.checkpoint()
                if parsed.unfinished:
                    return parsed.unfinished[0][0], True
                text, position = parsed.text, parsed.position
        except Incomplete as incomplete:
            if incomplete.document is not None:
                return incomplete.document, True
            quoted = incomplete.awaited in ("'", '"', "`")
            # At a prompt a mistake shows at once, so every line is parsed.
            short = self._shell.interactive and len(text) < LONG_COMMAND_CHARACTERS
            return incomplete.awaited if quoted or not (self._terminal or short) else "", quoted
        except ParseError:
            return None
        return ("", False) if parsed.continued else None

    def _expanded(self, line: str, quote: str) -> str | None:
        shell = self._shell
        # The characters of `histchars` trade places with the usual ones for a while.
        chosen = (shell.variables.get("histchars") or "")[:1].strip("!")
        traded = str.maketrans(chosen + "!", "!" + chosen) if chosen else {}
        try:
            expanded, show_only = expand_history(
                shell.history, line.translate(traded), quote, extglob=shell.dialect.extglob
            )
            expanded = expanded.translate(traded)
        except ShellError as error:
            shell.warn(error.message)
            return None
        if expanded != line:
            shell.write_error(f"{expanded}\n")
            self._listed = ()
        if show_only:
            history.remember(shell, expanded)
        return None if show_only else expanded

    async def _before_prompt(self) -> None:
        shell = self._shell
        if shell.jobs.table:
            await asyncio.sleep(0)
            shell.report_jobs()
        if terminal := self._terminal:
            self._note_size(terminal)
            if self._listed is not shell.history.lines:
                self._listed = shell.history.lines
                terminal.set_history(self._listed)
        await shell.traps.run_pending()
        hooks = None if shell.dash else shell.variables.find("PROMPT_COMMAND")
        for hook in hooks.values() if hooks else ():
            before = shell.status, shell.last_argument, shell.pipe_status
            with contextlib.suppress(Abandon):
                await shell.run_text(hook, "PROMPT_COMMAND", 1)
            shell.status, shell.last_argument, shell.pipe_status = before

    def _note_size(self, terminal: Terminal) -> None:
        shell = self._shell
        for name, size in (("COLUMNS", terminal.columns), ("LINES", terminal.rows)):
            if not shell.dash and "r" not in shell.variables.flags(name):
                shell.variables.set(name, str(size))

    async def _prompt(self, name: str) -> str:
        shell = self._shell
        status = shell.status
        try:
            return await expand_prompt(shell, name)
        except Abandon:
            return ""
        finally:
            shell.status = status

    async def _read_line(self, first: bool, plain: bool) -> str | None:
        shell = self._shell
        name, prompt = "PS1" if first else "PS2", ""
        if shell.interactive:
            prompt = (
                unescape(decode_prompt(shell, PLAIN_PROMPT)) if plain else await self._prompt(name)
            )
        self._asked = True
        if (terminal := self._terminal) and shell.interactive:
            resume = shell.snapshot() if first and self._resumable else None
            line = await terminal.ask_command(prompt, functools.partial(complete, shell), resume)
            self._note_size(terminal)
            return line and line.replace("\0", "")
        shell.write_error(_visible(prompt))
        await shell.checkpoint()
        try:
            data = await shell.process.stream(0).readline()
        except OSError:
            return None
        line = decode(data.replace(b"\0", b"")).removesuffix("\n")
        if data and shell.interactive and not shell.dash:
            shell.write_error(f"{line}\n")
        return line if data else None


def _visible(prompt: str) -> str:
    return prompt.replace("\x01", "").replace("\x02", "")


def _continued(entry: str, line: str, in_quotes: bool) -> str:
    """Add a line to a command as the history keeps it."""
    if in_quotes:
        return f"{entry}\n{line}" if len(entry) < HISTORY_LINE_CHARACTERS else entry
    if entry.endswith("\\"):
        return entry[:-1] + line
    separator = " " if _NEEDS_NO_SEMICOLON.search(entry[-80:]) else "; "
    return (entry + separator + line)[:HISTORY_LINE_CHARACTERS] if line.strip() else entry

"""Running text: parse a line, run it, and go on to the next."""

import errno
from typing import TYPE_CHECKING

from shellgames.memory.inode import os_error
from shellgames.posix.errors import Killed
from shellgames.posix.text import decode
from shellgames.shell import ash, functions, history, posix_mode
from shellgames.shell.errors import Abandon, BadConditional, ExitShell, ParseError, Return
from shellgames.shell.limits import STRING_CHARACTERS
from shellgames.shell.syntax import tree
from shellgames.shell.syntax.parser import Parsed, parse_line

if TYPE_CHECKING:
    from shellgames.shell import Shell

INPUT, FILE = "input", "file"  # origins of text, beside the names of builtins


def parse_next(shell: "Shell", text: str, position: int = 0, line: int = 1) -> Parsed:
    aliases = shell.aliases if "expand_aliases" in shell.shopts else None
    return parse_line(text, shell.dialect, position, line, aliases)


async def run_input(shell: "Shell", text: str) -> None:
    """Run what the shell itself has read: a typed line, `-c`'s command or its script."""
    line = shell.input_line
    shell.input_line += text.count("\n") + 1
    # Lines are counted only for messages, so those of a prompt can share their parsed form.
    await run_text(shell, text, INPUT, 1 if shell.interactive and not shell.dash else line)


async def run_text(shell: "Shell", text: str, origin: str, line: int) -> int:
    position, status = 0, 0
    while position < len(text):
        await shell.checkpoint()
        try:
            parsed = parse_next(shell, text, position, line)
        except ParseError as error:
            if error.message:
                _report(shell, error, origin)
            if origin != INPUT or shell.dash or not isinstance(error, BadConditional):
                shell.status = error.status
            if error.status == 1 and error.context is not None:  # an array's costs only its line
                position, line = _after_line(text, position, error.line - line), error.line + 1
                status = 1
                continue
            if origin == INPUT and not shell.at_prompt:
                raise ExitShell(shell.status) from None
            if origin != INPUT:
                posix_mode.end_script(shell, shell.status)
            return shell.status
        if "verbose" in shell.options and origin != "command substitution":
            shell.write_error(parsed.text[position : parsed.position].removesuffix("\n") + "\n")
        if origin == INPUT and "history" in shell.options and not shell.interactive:
            history.remember(shell, parsed.text[position : parsed.position].strip("\n"))
        text, position, line = parsed.text, parsed.position, parsed.line
        for delimiter, start in parsed.unfinished if not shell.dash else ():
            shell.line = line - text.endswith("\n")
            where = f"here-document at line {start}"
            shell.warn(f"warning: {where} delimited by end-of-file (wanted `{delimiter}')")
        command = parsed.command
        if command is None:
            continue
        if origin == INPUT and shell.input_flag == "c" and position >= len(text):
            shell.final_command = _last_of(command) if not shell.interactive else None
        status = await _run_line(shell, command, origin)
        shell.commands_read += origin == INPUT
        if origin == INPUT and "onecmd" in shell.options and shell.input_flag != "c":
            raise ExitShell(status)
    return status


def _after_line(text: str, position: int, lines: int) -> int:
    for _ in range(max(lines, 0) + 1):
        position = text.find("\n", position) + 1 or len(text)
    return position


def _last_of(command: tree.Command) -> tree.Command | None:
    if isinstance(command, tree.CommandList):
        return _last_of(command.commands[-1])
    if isinstance(command, tree.AndOr):
        return _last_of(command.rest[-1][1])
    return command if isinstance(command, tree.Simple) and not command.redirects else None


async def _run_line(shell: "Shell", command: tree.Command, origin: str) -> int:
    try:
        return await shell.run(command)
    except Abandon as abandoned:
        if shell.subshell_depth or (abandoned.entirely and origin != INPUT):
            raise
        drops_all = abandoned.entirely and shell.input_flag == "c" and not shell.interactive
        if drops_all or (
            "errexit" in shell.options and not (shell.conditions or abandoned.excused)
        ):
            raise ExitShell(abandoned.status) from None
        shell.status = abandoned.status
        return shell.status


def _report(shell: "Shell", error: ParseError, origin: str) -> None:
    lines = error.message.split("\n")
    if shell.ash:
        prefix = f"{shell.name}: " + f"line {error.line}: " * bool(shell.script)
        lines = [*map(ash.reworded, lines)]
    elif shell.dash:
        source = f"{origin}: " * (origin == "eval") + f"{shell.source}: " * (origin == FILE)
        prefix = f"{shell.name}: {error.line}: {source}"
    elif shell.interactive and origin in (INPUT, "eval"):
        prefix = f"{shell.name}: "
    else:
        names = {INPUT: ["-c"] * (shell.input_flag == "c"), FILE: []}.get(origin, [origin])
        outer = [shell.name] if shell.interactive and origin == FILE else []
        prefix = ": ".join([*outer, shell.source, *names, f"line {error.line}: "])
        lines += [] if error.context is None else [f"`{error.context}'"]
    shell.write_error("".join(f"{prefix}{line}\n" for line in lines))


async def read_script(shell: "Shell", path: str) -> bytes:
    stream = await shell.process.open(path, invent=False)
    content = bytearray()
    try:
        while data := await stream.read():
            content += data
            if len(content) > STRING_CHARACTERS:
                raise Killed
    finally:
        stream.release()
    if content.startswith(b"\x7fELF") or b"\0" in content[:80].partition(b"\n")[0]:
        raise os_error(errno.ENOEXEC, path)
    return bytes(content.replace(b"\0", b""))


async def source(shell: "Shell", path: str) -> int:
    """Run a file in this shell. An `OSError` means that it could not be read."""
    text = decode(await read_script(shell, path))
    with shell.deeper(path, "source", len(text)):
        functions.enter(shell, "source", path, [path])
        suspended = shell.traps.suspend("DEBUG")
        try:
            return await run_text(shell, text, FILE, 1)
        except Return as leaving:
            return leaving.status
        finally:
            functions.leave(shell)
            shell.traps.resume(suspended)

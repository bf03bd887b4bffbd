"""The backslash escapes of PS1 and the other prompts."""

import posixpath
import re
import time
from typing import TYPE_CHECKING

from shellgames.posix.dates import local_zone, strftime
from shellgames.posix.globbing import backslashed
from shellgames.posix.text import decode
from shellgames.shell.errors import ShellError
from shellgames.shell.expansion.chunks import whole_characters

if TYPE_CHECKING:
    from shellgames.shell import Shell

PROMPT_CHARACTERS = 4096
_ESCAPE = re.compile(r"\\([0-7]{3}|[0-7]{1,2}\Z|D\{[^}]*\}?|.)", re.DOTALL)
_FIXED = {"a": "\a", "e": "\x1b", "n": "\n", "r": "\r", "\\": "\\", "[": "\x01", "]": "\x02"}
_FIXED |= {"v": "5.2", "V": "5.2.15"}
_TIMES = {"d": "%a %b %d", "t": "%H:%M:%S", "T": "%I:%M:%S", "@": "%I:%M %p", "A": "%H:%M"}


async def expand_prompt(shell: "Shell", name: str) -> str:
    template = shell.variables.get(name) or ""
    try:
        text = template if shell.dash and not shell.ash else decode_prompt(shell, template)
        return (await expand_decoded(shell, text))[:PROMPT_CHARACTERS]
    except ShellError as error:
        shell.warn(error.message)
        return template[:PROMPT_CHARACTERS]


async def expand_decoded(shell: "Shell", text: str) -> str:
    if "posix" in shell.options:
        text = re.sub("!!?", lambda match: match[0][1:] or str(shell.history.next_number), text)
    elif "promptvars" not in shell.shopts:
        return text
    return await shell.expand.document(text)


def decode_prompt(shell: "Shell", template: str) -> str:
    """Replace the escapes. The result is still to be expanded."""
    pieces = _ESCAPE.split(template[:PROMPT_CHARACTERS])
    meanings = {code: _meaning(shell, code) for code in {*pieces[1::2]}}
    pieces[1::2] = map(meanings.__getitem__, pieces[1::2])
    return whole_characters("".join(pieces))


def abbreviated(shell: "Shell", directory: str) -> str:
    """Write the home directory as `~`."""
    home = shell.variables.get("HOME") or "/"
    at_home = home != "/" and f"{directory}/".startswith(f"{home}/")
    return "~" + directory[len(home) :] if at_home else directory


def format_time(shell: "Shell", template: str, instant: float) -> str:
    return strftime(template or "%X", instant, local_zone(shell.variables.exported()))


def _meaning(shell: "Shell", code: str) -> str:
    if code in _FIXED:
        return _FIXED[code] if shell.interactive or code not in "[]" else ""
    if code.isdigit() and (len(code) > 1 or code == "0") and code.isascii():
        return decode(bytes([int(code, 8) & 0xFF])).strip("\0")
    value = _value(shell, code)
    return f"\\{code}" if value is None else backslashed(value, "$`")


def _trimmed(shell: "Shell", directory: str) -> str:
    setting = shell.variables.get("PROMPT_DIRTRIM") or ""
    kept = int(setting) if setting.isdecimal() and len(setting) < 5 else 0
    head, *names = directory.split("/")
    if not kept or len("/".join(names[:-kept])) + (not head) <= len("..."):
        return directory
    return "/".join([*filter(None, [head]), "...", *names[-kept:]])


def _value(shell: "Shell", code: str) -> str | None:
    process = shell.process
    if code in _TIMES or code.startswith("D{"):
        return format_time(shell, _TIMES.get(code, code[2:].removesuffix("}")), time.time())
    match code:
        case "u":
            return process.memory.accounts.user_name(process.files.credentials.uid)
        case "h" | "H":
            return shell.hostname.partition(".")[0] if code == "h" else shell.hostname
        case "w" | "W":
            directory = abbreviated(
                shell, (shell.variables.get("PWD") or shell.cwd)[:PROMPT_CHARACTERS]
            )
            return (
                _trimmed(shell, directory) if code == "w" else posixpath.basename(directory) or "/"
            )
        case "$":
            return "$" if process.files.credentials.uid else "#"
        case "s":
            return posixpath.basename(process.argv[0] if shell.script else shell.name)
        case "j":
            return str(len(shell.jobs.table))
        case "l":
            return (
                posixpath.basename(process.terminal.name)
                if process.terminal and process.stream(0).is_terminal
                else "tty"
            )
        case "!" | "#":
            return str(
                shell.history.next_number
                if code == "!"
                else shell.commands_read + (shell.input_flag != "c")
            )
    return None

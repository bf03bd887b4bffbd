"""The report of the `time` keyword."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shellgames.shell import Shell

USER_SHARE = 0.7  # of the CPU time; the rest is shown as the kernel's
_USUAL = "\nreal\t%3lR\nuser\t%3lU\nsys\t%3lS"
_PORTABLE = "real %2R\nuser %2U\nsys %2S"
_DIRECTIVE = re.compile(r"%(?:([0-9]?)(l?)([RUSP])|%)")
_FORMAT_CHARACTERS = 4096


def format_duration(seconds: float, digits: int = 3) -> str:
    return f"{int(seconds // 60)}m{seconds % 60:.{digits}f}s"


def report_time(shell: "Shell", real_s: float, cpu_s: float, *, portable: bool) -> None:
    cpu_s = min(cpu_s, real_s)
    values = {"R": real_s, "U": cpu_s * USER_SHARE, "S": cpu_s * (1 - USER_SHARE)}

    def convert(match: re.Match[str]) -> str:
        if match[3] not in values:
            return f"{100 * cpu_s / real_s:.2f}" if match[3] else "%"
        seconds, digits = values[match[3]], min(int(match[1] or 3), 3)
        return format_duration(seconds, digits) if match[2] else f"{seconds:.{digits}f}"

    template = _PORTABLE if portable else shell.variables.get("TIMEFORMAT")
    if template != "":
        shell.write_error(_DIRECTIVE.sub(convert, (template or _USUAL)[:_FORMAT_CHARACTERS]) + "\n")

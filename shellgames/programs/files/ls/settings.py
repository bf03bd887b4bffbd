"""What the options of ls add up to."""

import re
from collections.abc import Mapping

from shellgames.posix.dates import local_zone
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.quoting import curly
from shellgames.programs.call import Call
from shellgames.programs.files.ls.colors import Palette
from shellgames.programs.files.ls.layout import UNLIMITED_COLUMNS
from shellgames.programs.formats import BlockSize, choose

OPTIONS = (
    "a|all A|almost-all author b|escape block-size= B|ignore-backups c C color=? d|directory f "
    "F|classify=? file-type format= full-time g group-directories-first G|no-group "
    "h|human-readable si H|dereference-command-line dereference-command-line-symlink-to-dir "
    "hide= indicator-style= i|inode I|ignore= k|kibibytes l L|dereference m n|numeric-uid-gid "
    "N|literal o p q|hide-control-chars show-control-chars Q|quote-name quoting-style= r|reverse "
    "R|recursive s|size S sort= time= time-style= t T|tabsize= u U v w|width= x X Z|context zero 1"
)
TIME_CHOICES = "atime|access|use ctime|status birth|creation"
_WHEN = "always|yes|force never|no|none auto|tty|if-tty"
_CHOICES = {
    "format": "verbose|long commas horizontal|across vertical single-column",
    "sort": "none time size extension version width",
    "time": TIME_CHOICES,
    "indicator-style": "none slash file-type classify",
    "quoting-style": "literal shell shell-always shell-escape shell-escape-always c c-maybe "
    "escape locale clocale",
}
_SHORTHANDS: Mapping[str, Mapping[str, str]] = {
    **{key: {"format": "verbose"} for key in ("l", "g", "o", "n")},
    "full-time": {"format": "verbose", "time-style": "full-iso"},
    "C": {"format": "vertical"},
    "x": {"format": "horizontal"},
    "m": {"format": "commas"},
    "t": {"sort": "time"},
    "S": {"sort": "size"},
    "X": {"sort": "extension"},
    "v": {"sort": "version"},
    "U": {"sort": "none"},
    "f": {"sort": "none", "shows": "a", "color": "never"},
    "a": {"shows": "a"},
    "A": {"shows": "A"},
    "c": {"time": "ctime"},
    "u": {"time": "atime"},
    "p": {"indicator-style": "slash"},
    "file-type": {"indicator-style": "file-type"},
    "b": {"quoting-style": "escape"},
    "N": {"quoting-style": "literal"},
    "Q": {"quoting-style": "c"},
    "zero": {"quoting-style": "literal", "color": "never"},
    "h": {"block-size": "human-readable"},
    "si": {"block-size": "si"},
}
_TIME_STYLES = {  # for old files, and for recent ones
    "full-iso": ("%Y-%m-%d %H:%M:%S.%N %z",) * 2,
    "long-iso": ("%Y-%m-%d %H:%M",) * 2,
    "iso": ("%Y-%m-%d ", "%m-%d %H:%M"),
    "locale": ("%b %e  %Y", "%b %e %H:%M"),
}


class Settings:
    def __init__(self, call: Call) -> None:
        options, environ, terminal = call.options, call.environ, call.stdout.is_terminal
        chosen = _choices(call)
        formats = {"ls": "vertical" if terminal else "single-column", "vdir": "verbose"}
        self.format = chosen.get("format") or formats.get(call.program, "vertical")
        self.long = self.format == "verbose"
        self.time = chosen.get("time", "mtime")
        self.sort = chosen.get("sort", "time" if "time" in chosen and not self.long else "name")
        self.shows = chosen.get("shows", "")
        self.indicators = chosen.get("indicator-style", "none")
        usual = "escape" if call.program != "ls" else "shell-escape" if terminal else "literal"
        self.quoting = chosen.get("quoting-style") or environ.get("QUOTING_STYLE") or usual
        control = options.last_of("q", "show-control-chars")
        self.hides_controls = control == "q" if control else terminal
        self.palette = Palette.of(environ) if chosen.get("color") == "always" else None
        self.columns = _columns(call)
        self.tab = 0 if self.palette else _number(options.get("T", "8"), "tab size")
        size = chosen.get("block-size") or environ.get("LS_BLOCK_SIZE") or environ.get("BLOCK_SIZE")
        self.sizes = BlockSize.parse(size) if size else BlockSize()
        self.blocks = self.sizes if size else BlockSize(1024)
        style = chosen.get("time-style") or environ.get("TIME_STYLE") or "locale"
        self.time_formats = time_formats(style if self.long else "locale")
        self.zone = local_zone(environ)
        self.end = "\0" if "zero" in options else "\n"


def _choices(call: Call) -> dict[str, str]:
    """Reduce rival options to the last word on each subject."""
    chosen: dict[str, str] = {}
    for key, value in call.options.given:
        if key in _SHORTHANDS:
            chosen |= _SHORTHANDS[key]
        elif key in _CHOICES:
            chosen[key] = choose(value, f"--{key}", _CHOICES[key])
        elif key in ("color", "F"):
            when = choose(value or "always", "--color" if key == "color" else "--classify", _WHEN)
            wanted = when == "always" or (when == "auto" and call.stdout.is_terminal)
            if key == "color":
                chosen["color"] = "always" if wanted else "never"
            elif wanted:
                chosen["indicator-style"] = "classify"
        elif key in ("block-size", "time-style"):
            chosen[key] = value
        if key in ("1", "zero") and chosen.get("format") != "verbose":
            chosen["format"] = "single-column"
        elif key == "f" and chosen.get("format") == "verbose":
            del chosen["format"]
    return chosen


def _number(text: str, what: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", text):
        raise Failure(f"invalid {what}: {curly(text)}")
    return int(text)


def _columns(call: Call) -> int:
    if (text := call.options.get("w")) is not None:
        return _number(text, "line width") or UNLIMITED_COLUMNS
    if call.stdout.is_terminal and call.process.terminal and call.process.terminal.columns:
        return call.process.terminal.columns
    text = call.environ.get("COLUMNS", "")
    return (int(text) or UNLIMITED_COLUMNS) if re.fullmatch("[0-9]{1,18}", text) else 80


def time_formats(style: str) -> tuple[str, ...]:
    style = style.removeprefix("posix-")
    if style.startswith("+"):
        old, newline, recent = style[1:].partition("\n")
        return old, recent if newline else old
    for name, formats in _TIME_STYLES.items():
        if name.startswith(style):
            return formats
    valid = "".join(f"\n  - [posix-]{name}" for name in _TIME_STYLES)
    raise UsageError(
        f"invalid argument {curly(style)} for {curly('time style')}\nValid arguments are:{valid}"
        "\n  - +FORMAT (e.g., +%H:%M) for a 'date'-style format"
    )

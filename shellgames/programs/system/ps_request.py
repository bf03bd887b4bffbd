"""What a ps command line asks for, in any mix of the UNIX, BSD and GNU styles."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from shellgames.posix.errors import Unsupported
from shellgames.programs.system.ps_columns import COLUMNS, Column

LIST_ITEMS = 256  # of columns, sort keys or pids in one option
_UNIX_LISTS = {
    "p": "pid",
    "q": "pid",
    "u": "user",
    "U": "user",
    "C": "name",
    "t": "tty",
    "g": "sid",
    "s": "sid",
    "G": "group",
    "o": "format",
    "O": "extra",
}
_BSD_LISTS = {
    "p": "pid",
    "q": "pid",
    "U": "user",
    "t": "tty",
    "o": "format",
    "k": "sort",
    "O": "extra",
}
_LONG_LISTS = {
    **{name: name for name in ("pid", "ppid", "user", "group", "sid", "tty", "format", "sort")},
    "User": "user",
    "Group": "group",
    "cols": "width",
    "columns": "width",
    "width": "width",
}
_LONG_FLAGS = {
    **dict.fromkeys(("no-headers", "no-header", "no-heading", "no-headings", "noheaders"), "h"),
    "forest": "forest",
    "deselect": "-N",
    "headers": "",
    "cumulative": "",
}
_UNIX_FLAGS, _BSD_FLAGS = "AadeNfFljyHLTwmMcZ", "axulvjfhcewrTHmnSgsZ"


class Refusal(Exception):
    """The command line is wrong."""


@dataclass
class Request:
    flags: set[str] = field(default_factory=set)  # UNIX ones with their dash
    lists: dict[str, list[str]] = field(default_factory=dict)
    is_bsd: bool = False
    wide: int = 0

    def items(self, kind: str) -> list[str]:
        words = [
            word for text in self.lists.get(kind, ()) for word in text.replace(",", " ").split()
        ]
        if len(words) > LIST_ITEMS:
            raise Refusal("improper list")
        return words


def parse(arguments: Sequence[str]) -> Request:
    try:
        return _parse(arguments, all_bsd=False)
    except Refusal as refusal:
        try:  # this is why `ps -aux` works
            return _parse(arguments, all_bsd=True)
        except Refusal:
            raise refusal from None


def _parse(arguments: Sequence[str], *, all_bsd: bool) -> Request:
    request, pending = Request(), list(reversed(arguments))
    while pending:
        word = pending.pop()
        if word.startswith("--"):
            _long(request, word[2:], pending)
        elif re.fullmatch(r"-?[0-9][0-9,]*", word):
            request.lists.setdefault("pid", []).append(word.lstrip("-"))
            request.is_bsd = True
        elif word.startswith("-") and not all_bsd:
            _letters(request, "-", word[1:], pending)
        else:
            request.is_bsd = True
            _letters(request, "", word.removeprefix("-"), pending)
    if "format" in request.lists and request.flags & {"-f", "-F", "-l", "-j", "u", "l", "j"}:
        raise Refusal("conflicting format options")
    return request


def _long(request: Request, word: str, pending: list[str]) -> None:
    name, _, value = word.partition("=")
    if name in _LONG_FLAGS:
        request.flags.add(_LONG_FLAGS[name])
    elif name in _LONG_LISTS:
        _take(request, _LONG_LISTS[name], f"--{name}", value, pending)
    elif name in ("help", "version", "info"):
        raise Unsupported("unknown gnu long option")
    else:
        raise Refusal("unknown gnu long option")


def _letters(request: Request, dash: str, letters: str, pending: list[str]) -> None:
    flags, lists = (_UNIX_FLAGS, _UNIX_LISTS) if dash else (_BSD_FLAGS, _BSD_LISTS)
    for index, letter in enumerate(letters, start=1):
        if letter in lists:
            if dash and letter == "u" and re.fullmatch("x[wf]*", letters[index:]):
                raise Refusal("user name does not exist")
            _take(request, lists[letter], dash + letter, letters[index:], pending)
            return
        if letter not in flags:
            raise Refusal("unsupported SysV option" if dash else "unsupported option (BSD syntax)")
        request.flags.add("forest" if dash + letter == "f" else dash + letter)
        request.wide += letter == "w"


def _take(request: Request, kind: str, option: str, value: str, pending: list[str]) -> None:
    if not (value or pending):
        subjects = {"format": "format specification", "pid": "list of process IDs"}
        subjects |= {"user": "list of users", "name": "list of command names"}
        raise Refusal(f"{subjects.get(kind, 'list')} must follow {option}")
    request.lists.setdefault(kind, []).append(value or pending.pop())


def columns(request: Request) -> list[Column]:
    names = request.items("format") or _usual_columns(request).split()
    if "c" in request.flags:
        names = ["comm" if name == "args" else name for name in names]
    return [_column(name) for name in names]


def _usual_columns(request: Request) -> str:
    flags = request.flags
    if "extra" in request.lists:
        return f"pid {' '.join(request.items('extra'))} s tname time args"
    bsd_formats = {
        "u": "user pid %cpu %mem vsz rss tname stat start_time bsdtime args",
        "j": "ppid pid pgid sid tname tpgid stat uid bsdtime args",
        "l": "f uid pid ppid priority ni vsz rss wchan stat tname bsdtime args",
    }
    if chosen := next((form for flag, form in bsd_formats.items() if flag in flags), None):
        return chosen
    full, jobs = bool(flags & {"-f", "-F"}), "pgid sid" * ("-j" in flags)
    lwp, count = ("lwp", "nlwp") if "-L" in flags else ("spid" * ("-T" in flags), "")
    if "-l" in flags:
        owner, last = ("uid_hack", "stime tname time cmd") if full else ("uid", "tname time ucmd")
        first, sizes = ("", "rss sz") if "-y" in flags else ("f", "addr sz")
        return f"{first} s {owner} pid ppid {jobs} {lwp} c opri ni {sizes} wchan {last}"
    if full:
        sizes = "sz rss psr" * ("-F" in flags)
        last = "stat bsdtime" if request.is_bsd else "time"
        return f"uid_hack pid ppid {jobs} {lwp} c {count} {sizes} stime tname {last} cmd"
    return f"pid {jobs} {lwp} tname {'stat bsdtime args' if request.is_bsd else 'time ucmd'}"


def _column(text: str) -> Column:
    specifier, equals, header = text.partition("=")
    name, _, width = specifier.partition(":")
    if name not in COLUMNS:
        raise Refusal(f'unknown user-defined format specifier "{name}"')
    column = COLUMNS[name]
    if equals:
        column = column._replace(header=header[:255], width=max(column.width, len(header[:255])))
    if width and not re.fullmatch("[1-9][0-9]{0,3}", width):
        raise Refusal("column widths must be unsigned decimal numbers")
    return column._replace(width=int(width)) if width else column

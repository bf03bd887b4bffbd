"""last, lastb and utmpdump, which read whatever a visitor has left in the login records."""

import re
import time
from collections.abc import Iterator

from shellgames.kernel.processes import terminal_leaders
from shellgames.memory.decoy import DAY_S
from shellgames.posix.errors import Failure
from shellgames.posix.options import Grammar
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.system.procps import clock
from shellgames.programs.systemd.moments import parse_moment
from shellgames.timeline import utmp
from shellgames.timeline.timeline import Timeline
from shellgames.timeline.utmp import Utmp

RECORD_BYTES = 1 << 20
_LAST = Grammar(
    "n|limit= F|fulltimes w|fullnames i|ip d|dns a|hostlast R|nohostname x|system f|file= "
    "s|since= t|until= time-format=",
    "p= h V",
)


async def _records(call: Call, path: str) -> list[Utmp]:
    try:
        inode, content = call.files.stat(path), await call.read_file(path, invent=False)
    except OSError as error:
        raise Failure(f"cannot open {path}: {error.strerror}") from None
    if inode.listed and inode.listed.origin == "/var/log/wtmp":  # an image from before live logs
        return utmp.history(Timeline.of(call.memory))
    return [*utmp.unpack(content[:RECORD_BYTES])]


def _limit(call: Call, option: str, default: float) -> float:
    text = call.options.get(option)
    if (moment := default if text is None else parse_moment(text)) is None:
        raise Failure(f'invalid time value "{text}"')
    return moment


@program("last", "lastb", short_name=True)
async def last(call: Call) -> int:
    words = [re.sub("^-(?=[0-9]+$)", "--limit=", word) for word in call.arguments]
    call.options, call.operands = _LAST.parse(words)
    limit = call.options.get("n", "0")
    if not re.fullmatch("[0-9]{1,9}", limit):
        raise Failure(f"failed to parse number: '{limit}'")
    path = call.options.get("f", "/var/log/btmp" if call.program == "lastb" else "/var/log/wtmp")
    records, names = await _records(call, path), {*call.operands}
    since, until = _limit(call, "s", 0), _limit(call, "t", time.time() + DAY_S)
    rows = [
        _row(call, record, ending)
        for record, ending in _sessions(call, records)
        if (not names or {record.user, record.terminal} & names) and since <= record.time <= until
    ]
    begins = records[0].time if records else call.files.stat(path).ctime
    footer = f"{path.rpartition('/')[2]} begins {time.asctime(time.gmtime(begins))}"
    await call.print(*rows[: int(limit) or None], "", footer)
    return 0


def _sessions(call: Call, records: list[Utmp]) -> Iterator[tuple[Utmp, float | str]]:
    """Yield each row's record, newest first, with when it ended or why it has not."""
    logouts: dict[str, float] = {}
    down = up = 0.0
    here = {name: each.parent_pid for name, each in terminal_leaders(call.process).items()}
    for record in reversed(records):
        if record.kind == utmp.BOOT:
            yield record._replace(terminal="system boot"), down or "  still running"
            up, logouts = record.time, {}
        elif record.kind == utmp.RUN_LEVEL:
            is_shutdown = record.user == "shutdown"
            if "x" in call.options:
                shown = record._replace(terminal="system down" if is_shutdown else "(to lvl 5)")
                yield shown, (up if is_shutdown else down) or "  still running"
            down = record.time if is_shutdown else down
        elif call.program == "lastb":
            yield record, record.time
        elif record.kind in (utmp.USER, utmp.DEAD):
            if record.kind == utmp.USER:
                is_here = here.get(record.terminal) == record.pid
                state = "  still logged in" if is_here else "   gone - no logout"
                yield record, logouts.get(record.terminal) or down or state
            logouts[record.terminal] = record.time


def _row(call: Call, record: Utmp, ending: float | str) -> str:
    options = call.options
    is_full = "F" in options or options.get("time-format") in ("full", "iso")
    started = time.asctime(time.gmtime(record.time))[: 24 if is_full else 16]
    if not isinstance(ending, str):
        days, rest = divmod(max(0, int(ending) - int(record.time)), DAY_S)
        length = (f"({days}+" if days else " (") + clock("%H:%M)", rest)
        ended = time.asctime(time.gmtime(ending))
        ending = f"- {ended if is_full else ended[11:16]} {length}"
    host = "0.0.0.0" if "i" in options and record.kind < utmp.LOGIN_PROMPT else record.host
    user, source = (record.user, host) if "w" in options else (record.user[:8], host[:16])
    middle = "" if options.last_of("a", "R") else f"{source:<16} "
    line = f"{user:<8} {record.terminal[:12]:<12} {middle}{started} {ending}"
    return f"{line:<59} {host}" if "a" in options else line


_DUMPED = re.compile(
    r"\[(\d)\] \[(\d{1,9})\] \[[^]]*\] \[([^]]*)\] \[([^]]*)\] \[([^]]*)\] \[[^]]*\] "
    r"\[(\d{4}-[\d-]{5})T([\d:]{8}),(\d{6})"
)


@program("utmpdump", options="r|reverse", lacks="f o= h V", short_name=True)
async def utmpdump(call: Call) -> int:
    """Intruders dump wtmp, filter out their own lines and turn the rest back."""
    path = call.inputs()[0]
    name = "/dev/stdin" if path == "-" else path
    if "r" in call.options:
        call.write_error(f"Utmp undump of {name}\n")
        for line in decode((await call.read_file(path))[:RECORD_BYTES]).splitlines():
            if row := _DUMPED.match(line[:1024]):
                moment = (parse_moment(f"{row[6]} {row[7]}") or 0) % 2**32 + int(row[8]) / 1e6
                names = (row[index].rstrip() for index in (4, 3, 5))
                await call.write(Utmp(moment, int(row[1]), int(row[2]), *names).packed())
        return 0
    call.write_error(f"Utmp dump of {name}\n")
    for each in (
        await _records(call, path) if path != "-" else utmp.unpack(await call.read_file(path))
    ):
        address = each.host if each.kind >= utmp.LOGIN_PROMPT and each.host else "0.0.0.0"
        stamp = clock("%Y-%m-%dT%H:%M:%S", each.time) + f",{round(each.time % 1 * 1e6):06}+00:00"
        await call.print(
            f"[{each.kind}] [{each.pid:05}] [{each.label:4}] [{each.user:8}] [{each.terminal:12}] "
            f"[{each.host:20}] [{address:15}] [{stamp}]"
        )
    return 0

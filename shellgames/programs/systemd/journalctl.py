"""journalctl: the timeline, filtered and in the journal's formats."""

import asyncio
import fnmatch
import hashlib
import itertools
import json
import re
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence

from shellgames.events import MachineChanged
from shellgames.memory.decoy import DAY_S
from shellgames.memory.logbook import FACILITIES, PRIORITIES, Entry
from shellgames.memory.machine import Machine
from shellgames.posix.errors import Failure
from shellgames.posix.options import Grammar
from shellgames.posix.patterns import PatternError, Syntax, compile_pattern
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.systemd.moments import parse_moment, timestamp
from shellgames.timeline.reading import names_in
from shellgames.timeline.schedules import span_s
from shellgames.timeline.timeline import Timeline
from shellgames.timeline.units import full_name

FOLLOW_INTERVAL_S = 0.25
MB_PER_DAY = 0.15
DIRECTORY = "/var/log/journal"
_VACUUMED, _ROTATED = "journal vacuumed", "journal rotated"
_READERS = ("adm", "systemd-journal")
_HINT = (
    "Hint: You are currently not seeing messages from other users and the system.\n"
    "      Users in groups 'adm', 'systemd-journal' can see all messages.\n"
    "      Pass -q to turn off this notice.\n"
)
_STAMPS = {
    "short": "%b %d %H:%M:%S",
    "short-precise": "%b %d %H:%M:%S.{micro:06}",
    "short-iso": "%Y-%m-%dT%H:%M:%S+0000",
    "short-iso-precise": "%Y-%m-%dT%H:%M:%S.{micro:06}+0000",
    "short-full": "%a %Y-%m-%d %H:%M:%S UTC",
    "with-unit": "%a %Y-%m-%d %H:%M:%S UTC",
    "short-unix": "{time:.6f}",
    "short-monotonic": "[{uptime:12.6f}]",
}
_FORMATS = (*_STAMPS, "cat", "json", "json-pretty", "verbose", "export")
_GRAMMAR = Grammar(
    "u|unit= n=?|lines=? r|reverse k|dmesg "
    "e|pager-end x|catalog f|follow b=?|boot=? a|all "
    "l|full q|quiet m|merge no-pager no-tail no-full no-hostname utc system user S|since= U|until= "
    "p|priority= facility= g|grep= o|output= t|identifier= F|field= N|fields vacuum-time= "
    "vacuum-size= vacuum-files= rotate flush sync verify disk-usage list-boots "
    "case-sensitive=? output-fields= show-cursor update-catalog",
    "h c|cursor= D|directory= file= M|machine= header after-cursor=",
)
Test = Callable[[Entry], object]


class Refusal(Failure):
    """systemd's tools complain without their name."""

    def __init__(self, call: Call, message: str, status: int = 1) -> None:
        call.write_error(f"{message}\n")
        super().__init__("", status)


def may_read_journal(call: Call) -> bool:
    who, groups = call.files.credentials, map(call.memory.accounts.group, _READERS)
    return not who.uid or any(group and who.in_group(group.gid) for group in groups)


def journal_start(call: Call) -> float:
    """Return the time before which a visitor has vacuumed the journal."""
    return call.memory.machine.marks.get(_VACUUMED, 0)


def short_line(machine: Machine, entry: Entry, form: str = "short", *, host: bool = True) -> str:
    uptime = entry.time - machine.boot_before(entry.time)
    stamp = time.strftime(_STAMPS[form], time.gmtime(entry.time))
    if "{" in stamp:
        stamp = stamp.format(micro=int(entry.time % 1 * 1e6), time=entry.time, uptime=uptime)
    tag = entry.unit if form == "with-unit" and entry.unit else entry.tag
    name = f" {entry.host or machine.decoy.hostname}" * host
    return f"{stamp}{name} {tag}{f'[{entry.pid}]' * bool(entry.pid)}: {entry.message}"


def _fields(machine: Machine, entry: Entry) -> dict[str, str]:
    booted, micro = machine.boot_before(entry.time), int(entry.time * 1e6)
    boot, uptime = machine.boot_id(booted).replace("-", ""), micro - booted * 1_000_000
    place = f"s={machine.decoy.draw('journal').hex()};i={micro // 200_000_000 % 99991:x};b={boot}"
    digest = hashlib.sha256(encode(entry.message)).hexdigest()[:16]
    is_init, is_kernel = entry.pid == 1, entry.facility == "kern"
    process = {"_PID": entry.pid, "_UID": entry.uid, "_GID": entry.uid, "_COMM": entry.tag.lower()}
    fields = {
        "__CURSOR": f"{place};m={uptime:x};t={micro:x};x={digest}",
        "__REALTIME_TIMESTAMP": micro,
        "__MONOTONIC_TIMESTAMP": uptime,
        "_BOOT_ID": boot,
        "_MACHINE_ID": machine.decoy.machine_id,
        "_HOSTNAME": entry.host or machine.decoy.hostname,
        "_RUNTIME_SCOPE": "system",
        "PRIORITY": entry.priority,
        "_TRANSPORT": "kernel" if is_kernel else "journal" if is_init else "syslog",
        "SYSLOG_FACILITY": FACILITIES.get(entry.facility, 1),
        "SYSLOG_IDENTIFIER": entry.tag,
        **({} if is_kernel else process),
        "_SYSTEMD_UNIT": "init.scope" if is_init else entry.unit,
        "UNIT": entry.unit * is_init,
        "MESSAGE": entry.message,
    }
    return {name: str(value) for name, value in fields.items() if value != ""}


def _formatted(call: Call, entry: Entry) -> str:
    machine, form = call.memory.machine, call.options.get("o", "short")
    if form in _STAMPS:
        return short_line(machine, entry, form, host="no-hostname" not in call.options)
    if form == "cat":
        return entry.message
    fields = _fields(machine, entry)
    if form == "json":
        return json.dumps(fields, separators=(",", ":"), ensure_ascii=False)
    if form == "json-pretty":
        return json.dumps(fields, indent="\t", separators=(",", " : "), ensure_ascii=False)
    if form == "export":
        return "".join(f"{name}={value}\n" for name, value in fields.items())
    when = timestamp(entry.time).replace(" UTC", f".{int(entry.time % 1 * 1e6):06} UTC")
    rows = (f"    {name}={value}" for name, value in fields.items() if name[:2] != "__")
    return "\n".join([f"{when} [{fields['__CURSOR']}]", *rows])


def _level(call: Call, word: str) -> int:
    if word in PRIORITIES or word in [*"01234567"]:
        return PRIORITIES.index(word) if word in PRIORITIES else int(word)
    raise Refusal(call, f"Unknown log level {word}")


class _Query:
    def __init__(self, call: Call) -> None:
        self.call, self.timeline, options = call, Timeline.of(call.memory), call.options
        self.operands = [*call.operands]
        self.count = self._count()
        self.start = max(journal_start(call), self._moment("S") or 0)
        self.end = self._moment("U")
        if "b" in options or "k" in options:
            self._choose_boot()
        names = [each if "*" in each else full_name(each) for each in options.all("u")]
        self.units = None if not names or "*" in "".join(names) else names
        self.tests = [*self._tests(names), *self._matches()]

    def _take_operand(self, pattern: str) -> str | None:
        """`-n` and `-b` take the next word if it looks like theirs."""
        word = next((each for each in self.operands if re.fullmatch(pattern, each)), None)
        if word:
            self.operands.remove(word)
        return word

    def _count(self) -> int | None:
        options = self.call.options
        if "n" not in options:
            return (
                None
                if "S" in options
                else 10
                if "f" in options
                else 1000 * ("e" in options) or None
            )
        text = options.get("n") or self._take_operand(r"\+?\d+|all") or "10"
        if not re.fullmatch(r"\+?\d{1,9}|all", text):
            raise Refusal(self.call, f"Failed to parse lines '{text}'")
        return None if text == "all" else int(text)

    def _moment(self, option: str) -> float | None:
        text = self.call.options.get(option)
        if text is not None and (moment := parse_moment(text)) is not None:
            return max(moment - (option == "S") * 1e-6, 1)
        if text is not None:
            raise Refusal(self.call, f"Failed to parse timestamp: {text}")
        return None

    def _choose_boot(self) -> None:
        text = self.call.options.get("b") or self._take_operand(r"\d|all") or "0"
        spans = boot_spans(self.timeline, journal_start(self.call))
        chosen = {str(index - len(spans) + 1): span for index, span in enumerate(spans)}
        chosen |= {str(index + 1): span for index, span in enumerate(spans)}
        chosen |= {_boot_id(self.call, span[0]): span for span in spans} | {"all": (0, 2**40)}
        if text not in chosen:
            problem = "is not available: No such boot ID in journal"
            raise Refusal(self.call, f"Data from the specified boot ({text}) {problem}")
        self.start = max(self.start, chosen[text][0] - 1e-3)
        self.end = min(self.end or 2**40, chosen[text][1])

    def _tests(self, units: Sequence[str]) -> Iterable[Test]:
        call, options = self.call, self.call.options
        if not may_read_journal(call):
            yield lambda entry: entry.uid == call.files.credentials.uid
        if units:
            yield lambda entry: any(fnmatch.fnmatchcase(entry.unit, each) for each in units)
        if "k" in options:
            self.units = []
            yield lambda entry: entry.facility == "kern"
        if tags := options.all("t"):
            yield lambda entry: entry.tag in tags
        if facilities := ",".join(options.all("facility")):
            yield lambda entry: entry.facility in facilities.split(",")
        if levels := options.get("p"):
            first, *last = (_level(call, word) for word in levels.split("..", 1))
            low, high = sorted([first, *last] if last else [0, first])
            yield lambda entry: low <= entry.priority <= high
        if text := options.get("g"):
            try:
                pattern = compile_pattern(text, Syntax.PERL, ignore_case=text == text.lower())
            except PatternError as error:
                raise Refusal(call, f'Bad pattern "{text}": {error}') from None
            yield lambda entry: pattern.test(entry.message)

    def _matches(self) -> Iterable[Test]:
        wanted: dict[str, set[str]] = {}
        for word in self.operands:
            match = f"_COMM={word.rpartition('/')[2]}" if word.startswith("/") else word
            if not re.match(r"[A-Z_][A-Z_\d]*=", match):
                raise Refusal(self.call, f"Failed to add match '{word}': Invalid argument")
            name, _, value = match.partition("=")
            wanted.setdefault(name, set()).add(value)
        for name, values in wanted.items():
            yield lambda e, n=name, v=values: _fields(self.timeline.machine, e).get(n) in v  # type: ignore[misc]

    async def entries(self, *, newest_first: bool) -> AsyncIterator[list[Entry]]:
        days = self.timeline.journal(
            self.start, self.end, units=self.units, newest_first=newest_first
        )
        for day in days:
            yield [entry for entry in day if all(test(entry) for test in self.tests)]
            await self.call.checkpoint()

    async def newest(self, count: int) -> list[Entry]:
        found: list[Entry] = []
        async for entries in self.entries(newest_first=True):
            if len(found := found + entries) >= count:
                break
        return found[:count]


async def recent_lines(call: Call, unit: str, count: int) -> list[str]:
    """Return what `systemctl status` shows of a unit's journal."""
    machine, found = call.memory.machine, list[Entry]()
    start = max(journal_start(call), machine.boot_time)
    for day in Timeline.of(call.memory).journal(start, units=[unit], newest_first=True):
        found += (entry for entry in day if entry.unit == unit)
        await call.checkpoint()
        if len(found) >= count:
            break
    return [short_line(machine, entry) for entry in reversed(found[:count])]


def boot_spans(timeline: Timeline, start: float) -> list[tuple[float, float]]:
    edges = [timeline.begins, *timeline.machine.boots]
    spans = zip(edges, [*(each - 1e-3 for each in edges[1:]), 2**40], strict=True)
    return [(max(first, start), last) for first, last in spans if last > start]


def _boot_id(call: Call, moment: float) -> str:
    machine = call.memory.machine
    return machine.boot_id(machine.boot_before(moment)).replace("-", "")


@program("journalctl", hint="")
async def journalctl(call: Call) -> int:
    pairs = itertools.pairwise(["", *call.arguments])
    words = [
        f"--boot={word}" if re.fullmatch(r"(-[a-z]*b|--boot) -\d+", f"{before} {word}") else word
        for before, word in pairs
    ]
    call.options, call.operands = _GRAMMAR.parse(words)
    options = call.options
    if options.get("o", "short") not in _FORMATS:
        raise Refusal(call, f"Unknown output format '{options.get('o')}'.")
    if not may_read_journal(call) and "q" not in options:
        call.write_error(_HINT)
    if action := options.last_of(*_ACTIONS):
        await call.print(*_ACTIONS[action](call))
        return 0
    query = _Query(call)
    if options.last_of("F", "N"):
        rows = [_fields(call.memory.machine, entry) for entry in await query.newest(2000)]
        name = options.get("F")
        await call.print(
            *{row.get(name, "") if name else k: 0 for row in rows for k in row}.keys() - {""}
        )
        return 0
    shown = await _show(call, query)
    while "f" in options:
        await call.write(b"")
        await asyncio.sleep(FOLLOW_INTERVAL_S)
        await _show(call, query)
    if not shown and not options.last_of("q") and options.get("o", "short") in _STAMPS:
        await call.print("-- No entries --")
    return int(not shown and "g" in options)


async def _show(call: Call, query: _Query) -> bool:
    """Print what matches, and leave the query at the entries that are yet to come."""
    reverse, shown, end = "r" in call.options, 0, query.end
    query.end = min(end or 2**40, time.time())
    machine, booted = call.memory.machine, 0

    async def write(entries: Sequence[Entry]) -> None:
        nonlocal shown, booted
        lines = []
        for entry in entries:
            before, booted = booted, machine.boot_before(entry.time)
            if before not in (0, booted) and call.options.get("o", "short") in _STAMPS:
                lines += [f"-- Boot {_boot_id(call, entry.time)} --"] * ("q" not in call.options)
            lines.append(_formatted(call, entry))
        shown += len(entries)
        await call.print(*lines)

    if query.count is None:
        async for entries in query.entries(newest_first=reverse):
            await write(entries)
    else:
        await write(newest := (await query.newest(query.count))[:: 1 if reverse else -1])
        if newest and "show-cursor" in call.options:
            await call.print(f"-- cursor: {_fields(machine, newest[-1]).get('__CURSOR')}")
    query.start, query.end, query.count = query.end, end, None
    return bool(shown)


def _journal_files(call: Call) -> dict[str, int]:
    """Return the size of each, by its path."""
    files, own = call.files.acting_as(), f"{DIRECTORY}/{call.memory.machine.decoy.machine_id}"
    paths = (f"{own}/{name}" for name in names_in(files, own)[:1000])
    return {path: files.lstat(path).size for path in paths}


def _size_mb(call: Call) -> float:
    return max(sum(_journal_files(call).values()) / (1 << 20), 8)


def _disk_usage(call: Call) -> list[str]:
    return [f"Archived and active journals take up {_size_mb(call):.1f}M in the file system."]


def _list_boots(call: Call) -> list[str]:
    spans = boot_spans(Timeline.of(call.memory), journal_start(call))
    rows = [f"IDX {'BOOT ID':32} {'FIRST ENTRY':27} LAST ENTRY"]
    for index, (first, last) in enumerate(spans, start=1 - len(spans)):
        times = f"{timestamp(first)} {timestamp(min(last - 1, time.time()))}"
        rows.append(f"{index:3} {_boot_id(call, first)} {times}")
    return rows


def _maintain(call: Call) -> list[str]:
    """Vacuuming takes archived files only, so the latest entries go only after a rotation."""
    machine, options, now = call.memory.machine, call.options, time.time()
    if call.files.credentials.uid:
        problem = "Failed to connect to /run/systemd/journal/io.systemd.journal: Permission denied"
        raise Refusal(call, problem)
    if "rotate" in options:
        machine.mark(_ROTATED, now)
    if not options.last_of("vacuum-time", "vacuum-size", "vacuum-files"):
        return []
    if (kept_s := span_s(options.get("vacuum-time", "0"))) is None:
        raise Refusal(call, f"Failed to parse vacuum time: {options.get('vacuum-time')}")
    if size := re.fullmatch(r"(\d{1,9})([MG])", options.get("vacuum-size", "")):
        kept_s = int(size[1]) * (1024 if size[2] == "G" else 1) / MB_PER_DAY * DAY_S
    before_mb, archived = _size_mb(call), machine.marks.get(_ROTATED, now // DAY_S * DAY_S)
    cut = archived if kept_s <= 1 else min(archived, now - kept_s)
    machine.mark(_VACUUMED, max(journal_start(call), cut))
    for path in (each for each in _journal_files(call) if "@" in each):
        if call.files.lstat(path).mtime <= cut:
            call.files.unlink(path)
    call.process.emit(MachineChanged("journal", "vacuumed", " ".join(call.arguments)))
    freed_mb, own = before_mb - _size_mb(call), f"{DIRECTORY}/{machine.decoy.machine_id}"
    for place in ("/run/log/journal", own, DIRECTORY) if "q" not in options else ():
        freed = f"{freed_mb:.1f}M" if freed_mb and place == own else "0B"
        call.write_error(f"Vacuuming done, freed {freed} of archived journals from {place}.\n")
    return []


_ACTIONS: dict[str, Callable[[Call], list[str]]] = {
    "disk-usage": _disk_usage,
    "list-boots": _list_boots,
    "verify": lambda call: [
        f"PASS: {DIRECTORY}/{call.memory.machine.decoy.machine_id}/system.journal"
    ],
    **dict.fromkeys(("rotate", "flush", "sync"), _maintain),
    **dict.fromkeys(("vacuum-time", "vacuum-size", "vacuum-files"), _maintain),
}

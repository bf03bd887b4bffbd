"""systemd-analyze: the boot that the journal tells of, unit files, and times."""

import posixpath
import re
import time
from collections.abc import Callable, Iterable, Iterator

from shellgames.posix.errors import Unsupported
from shellgames.programs.call import Call
from shellgames.programs.last_resort import fallback
from shellgames.programs.system.tables import aligned
from shellgames.programs.systemd.control import complain
from shellgames.programs.systemd.manager import Manager
from shellgames.programs.systemd.moments import duration, parse_moment, relative, timestamp
from shellgames.programs.systemd.tools import configuration_files
from shellgames.timeline import host
from shellgames.timeline.kernel_messages import KERNEL_S
from shellgames.timeline.schedules import calendar_schedule, span_s
from shellgames.timeline.units import DIRECTORIES, Unit, Units

MOST_OPERANDS = 32
_CHAIN = ("basic.target", "sysinit.target")
_DAYS = ("Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat")
_RATINGS = ((9, "UNSAFE", "😨"), (7.5, "EXPOSED", "🙁"), (5, "MEDIUM", "😐"), (0, "OK", "🙂"))
# As systemd 252 scores Debian's confined units. It gives the others 9.6.
_EXPOSURE = {
    "mariadb": 8.8,
    "systemd-journald": 4.3,
    "systemd-logind": 3.0,
    "systemd-timesyncd": 2.3,
    "systemd-udevd": 7.1,
}


@fallback(
    "systemd-analyze",
    options="no-pager system user q|quiet iterations= man=? generators=? offline= fuzz=",
    hint="",
)
async def analyze(call: Call) -> int:
    verb, *words = call.operands[:MOST_OPERANDS] or ["time"]
    manager = Manager(call)
    if report := _REPORTS.get(verb):
        await call.print(*report(manager))
    elif verb in _READERS and words:
        for index, word in enumerate(words):
            try:
                await call.print(*[""] * bool(index), *_READERS[verb](word))
            except ValueError as error:
                call.status = complain(manager, f"Failed to parse {error}: Invalid argument")
    elif verb == "verify" and words:
        for problem in (each for word in words for each in _problems(manager, word)):
            call.status = complain(manager, problem)
    elif verb == "cat-config" and words:
        await call.write(configuration_files(call, words[0]))
    elif verb in (*_READERS, "verify", "cat-config"):
        return complain(manager, "Too few arguments.")
    elif verb in ("plot", "dot", "dump", "syscall-filter", "capability", "exit-status"):
        raise Unsupported("")
    else:
        return complain(manager, f"Unknown command verb {verb}.")
    return call.status


def _reached_s(manager: Manager, unit: Unit) -> float:
    """Return how long after systemd's own start a unit was up."""
    booted = manager.machine.boot_time
    return host.started_at_boot(manager.stock, manager.machine, unit, booted) - booted - KERNEL_S


def _taken_s(manager: Manager, unit: Unit) -> float:
    """A daemon with much memory takes long, and a simple service is up at once."""
    if unit.kind != "mount" and unit.get("Type", "simple") in ("simple", "idle"):
        return 0
    daemons = manager.machine.service_definition(unit.key).processes[:1]
    most_ms = int(40 + 4 * sum(each.memory_mb for each in daemons) + 90 * bool(daemons))
    drawn_s = manager.machine.decoy.number(f"start {unit.name}", most_ms // 5, most_ms) / 1000
    return min(drawn_s, _reached_s(manager, unit) * 0.7)


def _time(manager: Manager) -> Iterator[str]:
    entries = host.boot_entries(manager.stock, manager.machine, manager.machine.boot_time)
    yield f"{entries[-1].message.removesuffix('.')} "
    if target := manager.stock.booted.get("graphical.target"):
        yield f"{target.name} reached after {duration(_reached_s(manager, target))} in userspace."


def _blame(manager: Manager) -> list[str]:
    spans = sorted((_taken_s(manager, each), name) for name, each in manager.stock.booted.items())
    return aligned([(duration(span), name) for span, name in reversed(spans) if span], "><")


def _critical_chain(manager: Manager) -> Iterator[str]:
    yield 'The time when unit became active or started is printed after the "@" character.'
    yield 'The time the unit took to start is printed after the "+" character.\n'
    booted = manager.stock.booted
    services = (each for each in booted.values() if each.key in manager.machine.at_boot)
    last = sorted(services, key=lambda each: _reached_s(manager, each))[-1:]
    names = ("graphical.target", "multi-user.target", *(each.name for each in last), *_CHAIN)
    if named := manager.named(manager.call.operands[1:2]):
        names = (named[0].name, *_CHAIN)
    units = sorted((booted[n] for n in names if n in booted), key=lambda u: -_reached_s(manager, u))
    for depth, unit in enumerate(units):
        taken_s = _taken_s(manager, unit)
        times = f"@{duration(_reached_s(manager, unit) - taken_s)}"
        times += f" +{duration(taken_s)}" * bool(taken_s)
        yield f"{'  ' * (depth - 1)}{'└─' * bool(depth)}{unit.name} {times}"


def _security(manager: Manager) -> list[str]:
    rows = [("UNIT", "EXPOSURE", "PREDICATE", "HAPPY")]
    named = manager.named(manager.call.operands[1:])
    for unit in named or manager.loaded():
        if unit.kind == "service" and not host.is_oneshot(unit):
            score = _EXPOSURE.get(unit.key, 9.6)
            _, word, face = next(each for each in _RATINGS if score >= each[0])
            rows.append((unit.name, str(score), word, face))
    if named:
        return ["→ Overall exposure level for {}: {} {} {}".format(*row) for row in rows[1:]]
    return aligned(rows, "<><<")


def _problems(manager: Manager, word: str) -> Iterator[str]:
    files, (directory, name) = manager.files, posixpath.split(word)
    directories = [directory or "."] * bool(files.probe(word))
    unit = Units(files, manager.machine, (*directories, *DIRECTORIES))[name]
    if not unit.path:
        yield f"Unit {unit.name} not found."
    elif manager.status(unit).load == "bad-setting":
        yield f"{unit.name}: Service has no ExecStart=, ExecStop=, or SuccessAction=. Refusing."
        yield f"Unit {unit.name} has a bad unit file setting."
    for setting in unit.all("ExecStart"):
        command = setting.value.lstrip("-@+!:").partition(" ")[0]
        if command.startswith("/") and not files.probe(command):
            yield f"{unit.name}: Command {command} is not executable: No such file or directory"


def _fields(original: str, normalized: str, **more: str) -> list[str]:
    fields = {"Original form": original} if original != normalized else {}
    fields |= {"Normalized form": normalized} | {k.replace("_", " "): v for k, v in more.items()}
    return [f"{name:>15}: {value}" for name, value in fields.items()]


def _calendar(text: str) -> list[str]:
    try:
        schedule = calendar_schedule(text)
    except ValueError:
        raise ValueError(f"calendar specification '{text}'") from None

    def spelled(values: tuple[int, ...], count: int) -> str:
        step = values[1] - values[0] if len(values) > 2 else 0
        if "/" in text and step > 1 and values == (*range(values[0], values[-1] + 1, step),):
            return f"{values[0]:02}/{step}"
        return "*" if len(values) == count else ",".join(f"{each:02}" for each in values)

    days = [_DAYS[day % 7] for day in range(1, 8) if {day, day % 7} & {*schedule.weekdays}]
    weekdays = f"{days[0]}..{days[-1]}" if re.search(r"[a-z]\.\.", text) else ",".join(days)
    clock = zip((schedule.hours, schedule.minutes, schedule.seconds), (24, 60, 60), strict=True)
    form = f"{weekdays} " * (len(days) < 7)
    form += f"*-{spelled(schedule.months, 12)}-{spelled(schedule.days, 31)} "
    form += ":".join(spelled(*each) for each in clock)
    if (due := schedule.after(time.time())) is None:
        return _fields(text, form, Next_elapse="never")
    return _fields(text, form, Next_elapse=timestamp(due), From_now=relative(due))


def _timestamp(text: str) -> list[str]:
    if (moment := parse_moment(text)) is None:
        raise ValueError(f'"{text}"')
    seconds = f"@{moment:.6f}".removesuffix(".000000")
    return _fields(text, timestamp(moment), UNIX_seconds=seconds, From_now=relative(moment))


def _timespan(text: str) -> list[str]:
    if (span := span_s(text)) is None:
        raise ValueError(f"time span '{text}'")
    human = duration(span).removesuffix(" 0.000s").replace(".000s", "s")
    return [f"Original: {text}", f"      μs: {round(span * 1e6)}", f"   Human: {human}"]


_READERS = {"calendar": _calendar, "timestamp": _timestamp, "timespan": _timespan}
_REPORTS: dict[str, Callable[[Manager], Iterable[str]]] = {
    "time": _time,
    "blame": _blame,
    "critical-chain": _critical_chain,
    "security": _security,
    "unit-paths": lambda _: DIRECTORIES,
    "log-level": lambda _: ["info"],
}

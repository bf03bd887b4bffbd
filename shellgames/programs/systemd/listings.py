"""The verbs of systemctl that describe all units."""

import fnmatch
import itertools
import json
import time
from collections.abc import Sequence

from shellgames.kernel.processes import Task
from shellgames.programs.system.tables import aligned
from shellgames.programs.systemd.manager import Manager
from shellgames.programs.systemd.moments import relative, timestamp
from shellgames.programs.systemd.status import task_tree, timer_of
from shellgames.timeline.units import Unit

_LEGEND = (
    "LOAD   = Reflects whether the unit definition was properly loaded.",
    "ACTIVE = The high-level unit activation state, i.e. generalization of SUB.",
    "SUB    = The low-level unit activation state, values depend on unit type.",
)
_FILES_HINT = "To show all installed unit files use 'systemctl list-unit-files'."


def _chosen(manager: Manager, option: str) -> set[str]:
    return {word for each in manager.call.options.all(option) for word in each.split(",")}


def _is_asked_for(manager: Manager, name: str, patterns: Sequence[str]) -> bool:
    kinds = _chosen(manager, "t")
    fits = not patterns or any(fnmatch.fnmatchcase(name, each) for each in patterns[:64])
    return fits and (not kinds or name.rpartition(".")[2] in kinds)


def _framed(manager: Manager, rows: list[Sequence[str]], *footer: str) -> list[str]:
    if manager.call.options.get("o", "").startswith("json"):
        keys = [each.lower().replace(" ", "_") for each in rows[0]]
        records = [{k: v for k, v in zip(keys, row, strict=True) if k != "_"} for row in rows[1:]]
        return [json.dumps(records, separators=(",", ":"))]
    if manager.call.options.last_of("no-legend", "q"):
        return aligned(rows[1:], "<" * len(rows[0]))
    return [*aligned(rows, "<" * len(rows[0])), *footer]


def list_units(manager: Manager, patterns: Sequence[str]) -> list[str]:
    options = manager.call.options
    states = _chosen(manager, "state") | ({"failed"} if "failed" in options else set())
    rows: list[Sequence[str]] = [(" ", "UNIT", "LOAD", "ACTIVE", "SUB", "DESCRIPTION")]
    units = manager.loaded(with_mentioned="a" in options or bool(states - {"failed"}))
    for unit in (each for each in units if _is_asked_for(manager, each.name, patterns)):
        load, active, sub, _ = manager.status(unit)
        if states & {load, active, sub} if states else "a" in options or active != "inactive":
            mark = "●" if active == "failed" or load != "loaded" else " "
            rows.append((mark, unit.name, load, active, sub, unit.get("Description", unit.name)))
    count = f"{len(rows) - 1} loaded units listed."
    more = " Pass --all to see loaded but inactive units, too." * ("a" not in options)
    footer = ["", *_LEGEND] * (len(rows) > 1) + ([count] if states else [count + more, _FILES_HINT])
    return _framed(manager, [row["plain" in options :] for row in rows], *footer)


def list_unit_files(manager: Manager, patterns: Sequence[str]) -> list[str]:
    states, rows = (
        _chosen(manager, "state"),
        list[Sequence[str]]([("UNIT FILE", "STATE", "PRESET")]),
    )
    names = (each for each in manager.units.file_names() if _is_asked_for(manager, each, patterns))
    for name in sorted(names, key=lambda name: (name.rpartition(".")[2], name.lower())):
        state = manager.units.file_state(name)
        if not states or state in states:
            rows.append(
                (name, state, "-" if state in ("static", "alias", "generated") else "enabled")
            )
    return _framed(manager, rows, "", f"{len(rows) - 1} unit files listed.")


def _active(manager: Manager, kind: str, patterns: Sequence[str]) -> list[Unit]:
    units = (
        u for u in manager.loaded() if u.kind == kind and _is_asked_for(manager, u.name, patterns)
    )
    return [u for u in units if "a" in manager.call.options or manager.status(u).state.running]


def _footer(manager: Manager, rows: Sequence[object], kind: str) -> list[str]:
    hint = f"Pass --all to see loaded but inactive {kind}s, too."
    return ["", f"{len(rows) - 1} {kind}s listed.", *[hint] * ("a" not in manager.call.options)]


def list_timers(manager: Manager, patterns: Sequence[str]) -> list[str]:
    def cells(moment: float | None) -> tuple[str, str]:
        return (timestamp(moment), relative(moment)) if moment else ("-", "-")

    now, timers = time.time(), []
    for unit in _active(manager, "timer", patterns):
        timer, is_running = timer_of(manager, unit), manager.status(unit).state.running
        timers.append((timer.after(now) if is_running else None, timer.before(now), unit))
    rows: list[Sequence[str]] = [("NEXT", "LEFT", "LAST", "PASSED", "UNIT", "ACTIVATES")]
    for due, last, unit in sorted(timers, key=lambda row: row[0] or 2**40):
        rows.append((*cells(due), *cells(last), unit.name, unit.triggered))
    return _framed(manager, rows, *_footer(manager, rows, "timer"))


def list_sockets(manager: Manager, patterns: Sequence[str]) -> list[str]:
    listens = (
        (each.value, unit.name, unit.triggered)
        for unit in _active(manager, "socket", patterns)
        for each in unit.settings
        if each.key.startswith("Listen") and each.value
    )
    rows: list[Sequence[str]] = [("LISTEN", "UNIT", "ACTIVATES"), *sorted(listens)]
    return _framed(manager, rows, *_footer(manager, rows, "socket"))


def failed_units(manager: Manager) -> list[Unit]:
    return [unit for unit in manager.loaded() if manager.status(unit).active == "failed"]


def system_status(manager: Manager) -> list[str]:
    machine, failed = manager.machine, len(failed_units(manager))
    since, package = machine.boot_time + 1, machine.packages.get("systemd")
    fields = {
        "State": "degraded" if failed else "running",
        "Units": f"{len(manager.loaded(with_mentioned=True))} loaded (incl. loaded aliases)",
        "Jobs": "0 queued",
        "Failed": f"{failed} units",
        "Since": f"{timestamp(since)}; {relative(since)}",
        "systemd": package.version if package else "",
        "CGroup": "/",
    }
    rows = (f"{name:>9}: {value}" for name, value in fields.items())
    return [f"● {machine.hostname}", *rows, *control_groups(manager, " " * 11)]


def control_groups(manager: Manager, margin: str, within: str = "") -> list[str]:
    inside = (t for t in manager.all_tasks if t.argv and t.control_group.startswith(within))
    tasks = sorted(inside, key=lambda task: task.control_group)

    def groups(members: list[Task], depth: int, indent: str) -> list[str]:
        parts = itertools.groupby(members, lambda task: task.control_group.split("/")[depth:][:1])
        below, lines = [(name, [*group]) for name, group in parts], list[str]()
        for index, (name, group) in enumerate(below, start=1):
            branch, more = ("└─", "  ") if index == len(below) else ("├─", "│ ")
            lines += (
                [f"{indent}{branch}{name[0]}", *groups(group, depth + 1, indent + more)]
                if name
                else task_tree(group, indent)
            )
        return lines

    return groups(tasks, within.count("/"), margin)

"""The files in /var/log, rendered from the timeline whenever they are looked at.

A file whose whole text in the image is `{{log NAME}}` or `{{log NAME.3}}` is such a log. While it
is untouched it costs a view nothing. Once a visitor changes it, the view holds its content like any
other file's, and the entries after its `ctime` are appended. So a log that was emptied fills
again, and one that was replaced, as by `sed -i`, stays silent, as on a real server.
"""

import contextlib
import dataclasses
import functools
import gzip
import itertools
import math
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from shellgames.memory.decoy import DAY_S
from shellgames.memory.image import Image
from shellgames.memory.inode import Inode
from shellgames.memory.logbook import Entry
from shellgames.memory.machine import Machine
from shellgames.memory.tree import FileTree
from shellgames.posix.text import decode, encode
from shellgames.timeline import utmp
from shellgames.timeline.timeline import Timeline

MARKER = re.compile(r"\{\{log ([a-z]+)(?:\.([1-9]\d?))?\}\}", re.ASCII)
WEEK_S = 7 * DAY_S
APT_RUN_S = 30  # changes that lie closer together were one run of apt
_FIRST_SUNDAY = 3 * DAY_S
_AUTH = ("auth", "authpriv")
_SYSLOG_FILES: dict[str, Callable[[str], bool]] = {
    "syslog": lambda facility: facility not in _AUTH,
    "auth": _AUTH.__contains__,
    **{name: name.__eq__ for name in ("cron", "kern", "user")},
}
_RECORDS = {"wtmp": utmp.history, "btmp": utmp.failures, "utmp": utmp.present}
LOG_NAMES = (*_SYSLOG_FILES, "access", "error", "dpkg", "apt", *_RECORDS, "lastlog")


class Rendering(NamedTuple):
    content: bytes
    born: float
    written: float  # 0 if it is empty
    expires: float = math.inf  # when the host's next entry is due


class _Unrendered(Inode):
    """A log that is rendered once its size or times are asked for, which `find /` never does."""

    __slots__ = ("_render",)
    _render: Callable[[], Rendering]

    @classmethod
    def of(cls, inode: Inode, render: Callable[[], Rendering]) -> Inode:
        log = cls(*(getattr(inode, field.name) for field in dataclasses.fields(inode)))
        log._render = render
        del log.data, log.atime, log.mtime, log.ctime, log.birth
        return log

    def __getattr__(self, name: str) -> object:
        if name not in ("data", "atime", "mtime", "ctime", "birth"):
            raise AttributeError(name)
        self.data, self.birth, written, _ = self._render()
        self.atime, self.mtime, self.ctime = self.birth, *[written or self.birth] * 2
        return getattr(self, name)


class LogFiles:
    """A view's `GrowingFiles`."""

    def __init__(self, machine: Machine, tree: FileTree) -> None:
        self.numbers = _logs_of(machine.image)
        self._machine, self._tree = machine, tree
        self._rendered: dict[int, tuple[object, Rendering]] = {}
        self._appending = False  # which looks at the file again

    @functools.cached_property
    def _timeline(self) -> Timeline:
        return Timeline(self._machine, self._tree)

    def current(self, tree: FileTree, inode: Inode) -> Inode:
        name, rotation = self.numbers[inode.number]
        if tree.get(inode.number) is tree.image[inode.number]:
            return _Unrendered.of(inode, lambda: self._rendering(inode.number, 0))
        is_frozen = rotation or name in ("utmp", "lastlog") or "i" in inode.flags
        if is_frozen or self._appending or (latest := tree.get(inode.number)) is None:
            return inode
        if (log := self._rendering(inode.number, latest.ctime)).content:
            self._appending = True
            with contextlib.suppress(OSError):  # the disk is full
                latest = tree.splice(inode.number, latest.size, log.content)
                latest.mtime = latest.ctime = log.written
            self._appending = False
        return latest

    def _rendering(self, number: int, after: float) -> Rendering:
        machine, now = self._machine, time.time()
        name, rotation = self.numbers[number]
        # What a visitor adds is new, so it cannot change a log that has been rotated.
        state = after, now // DAY_S, rotation or (machine.logbook.revision, machine.revision)
        known = self._rendered.get(number)
        if known is None or known[0] != state or known[1].expires <= now:
            known = self._rendered[number] = state, render(self._timeline, name, rotation, after)
        return known[1]


@functools.lru_cache(maxsize=16)
def _logs_of(image: Image) -> Mapping[int, tuple[str, int]]:
    markers = {n: MARKER.fullmatch(decode(image.inodes[n].data[:64])) for n in image.templates}
    return {n: (found[1], int(found[2] or 0)) for n, found in markers.items() if found}


def is_compressed(name: str, rotation: int) -> bool:
    """All but apt's have logrotate's `delaycompress`."""
    return rotation > (name != "apt")


def render(
    timeline: Timeline, name: str, rotation: int = 0, after: float = 0, until: float = 0
) -> Rendering:
    now = until or time.time()
    if name == "lastlog":
        content, written = utmp.last_logins(timeline)
        return Rendering(content, timeline.machine.decoy.installed, written)
    if name in _RECORDS:
        records = [each for each in _RECORDS[name](timeline) if each.time > after]
        content = b"".join(record.packed() for record in records)
        return Rendering(content, timeline.begins, min(now, records[-1].time) if records else 0)
    if name in ("dpkg", "apt"):
        entries = _month(timeline, name, rotation)
        start, end = entries[0].time if entries else timeline.machine.decoy.installed, math.inf
    else:
        period_s = WEEK_S if name in _SYSLOG_FILES else DAY_S
        start = (now - _FIRST_SUNDAY) // period_s * period_s + _FIRST_SUNDAY - rotation * period_s
        end = start + period_s
        entries = [*_entries(timeline, name, timeline.days(max(start, after), min(now, end - 1)))]
    expires = next((each.time for each in entries if each.time > now), math.inf)
    entries = [each for each in entries if after < each.time <= now]
    content = encode("".join(f"{line}\n" for line in _lines(timeline.machine, name, entries)))
    if is_compressed(name, rotation):
        content = gzip.compress(content, 4, mtime=0)
    return Rendering(content, start, entries[-1].time if entries else 0, expires)


def _entries(timeline: Timeline, name: str, days: range) -> Iterator[Entry]:
    for day in days:
        if takes := _SYSLOG_FILES.get(name):
            entries = (each for each in timeline.system_log(day) if takes(each.facility))
            yield from (
                e for e in entries if not timeline.machine.was_down(e.time, "rsyslog.service")
            )
        else:
            yield from timeline.own_log(name, day)


def _month(timeline: Timeline, name: str, rotation: int) -> list[Entry]:
    """These logs rotate monthly unless empty. The newest takes the visitor's changes too."""
    first_seen, entries = timeline.machine.first_seen, timeline.package_log(name)
    earlier = (each for each in entries if each.time < first_seen)
    months = [
        [*group] for _, group in itertools.groupby(earlier, lambda e: time.gmtime(e.time)[:2])
    ]
    own = months[-1 - rotation] if rotation < len(months) else []
    return own if rotation else [*own, *(each for each in entries if each.time >= first_seen)]


def _lines(machine: Machine, name: str, entries: Sequence[Entry]) -> Iterable[str]:
    if name in _SYSLOG_FILES:
        return (_syslog_line(machine, entry) for entry in entries)
    return _apt_history(entries) if name == "apt" else (entry.message for entry in entries)


def _syslog_line(machine: Machine, entry: Entry) -> str:
    seconds, micro = divmod(int(entry.time * 1e6), 1_000_000)
    stamp = f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{micro:06}+00:00"
    tag = f"{entry.tag}[{entry.pid}]" if entry.pid and entry.shows_pid else entry.tag
    message = entry.message
    if entry.facility == "kern":
        message = f"[{entry.time - machine.boot_before(entry.time):12.6f}] {message}"
    if not message.isprintable():
        message = re.sub("[\0-\x1f]", lambda control: f"#{ord(control[0]):03o}", message)
    return f"{stamp} {entry.host or machine.decoy.hostname} {tag}: {message}"


def _apt_history(entries: Sequence[Entry]) -> Iterator[str]:
    runs: list[list[Entry]] = []
    for entry in entries:
        if not runs or entry.time - runs[-1][-1].time > APT_RUN_S:
            runs.append([])
        runs[-1].append(entry)
    for run in runs:
        changes: dict[str, list[str]] = {}
        for action, _, package in (entry.message.partition(": ") for entry in run):
            changes.setdefault(action, []).append(package)
        action, packages = [*changes.items()][-1]
        named = "" if "Upgrade" in changes else f" {packages[-1].partition(':')[0]}"
        start, end = (time.gmtime(entry.time) for entry in (run[0], run[-1]))
        yield time.strftime("\nStart-Date: %Y-%m-%d  %H:%M:%S", start)
        yield f"Commandline: apt-get {action.lower() if named else 'upgrade'} -y{named}"
        yield from (f"{action}: {', '.join(packages)}" for action, packages in changes.items())
        yield time.strftime("End-Date: %Y-%m-%d  %H:%M:%S", end)

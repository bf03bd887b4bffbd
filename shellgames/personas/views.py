"""One visitor's view of a decoy host."""

import dataclasses
import functools
import re

from shellgames.memory.databases import Databases
from shellgames.memory.decoy import HOUR_S, Decoy
from shellgames.memory.history import History
from shellgames.memory.image import Image
from shellgames.memory.inode import Inode
from shellgames.memory.machine import Machine
from shellgames.memory.memory import Memory
from shellgames.memory.records import Snapshot
from shellgames.memory.tree import FileTree, Quota
from shellgames.personas.building import AT_BOOT, AT_UPGRADE
from shellgames.personas.content import content_reader
from shellgames.personas.database_files import backup_time
from shellgames.personas.templates import backup_nights, fill
from shellgames.posix.text import decode, encode
from shellgames.timeline.log_files import MARKER, LogFiles, render
from shellgames.timeline.timeline import Timeline

_INSTALLATION_S = 240  # how long it took, so over which its files' times are spread


def open_view(image: Image, decoy: Decoy, snapshot: Snapshot, quota: Quota) -> Memory:
    """Return the view that `snapshot` holds. An empty one gives the untouched host."""
    machine = Machine(image, decoy, snapshot)
    localizer = _Localizer(machine)
    tree = FileTree(image.inodes, quota, localizer.localize, content_reader(image))
    tree.restore(snapshot)
    tree.overlay(_renamed(image, decoy._replace(source=""), machine.first_seen))
    tree.growing = LogFiles(machine, tree)
    return Memory(tree, machine, History.restore(snapshot), Databases(snapshot))


@functools.lru_cache(maxsize=16)
def _with_fields_in_names(image: Image) -> list[Inode]:
    directories = (each for each in image.inodes.values() if each.entries is not None)
    return [each for each in directories if "{{" in "".join([each.name, *(each.entries or ())])]


@functools.lru_cache(maxsize=512)
def _renamed(image: Image, decoy: Decoy, first_seen: int) -> dict[int, Inode]:
    """Return the directories whose names are the decoy's own, for all sources, as in /dev/disk."""
    machine = Machine.untouched(image, decoy, first_seen)
    return {
        each.number: dataclasses.replace(
            _Localizer(machine).localize(each),
            name=fill(each.name, machine),
            entries={fill(name, machine): n for name, n in (each.entries or {}).items()},
        )
        for each in _with_fields_in_names(image)
    }


class _Localizer:
    """Gives the image's inodes one decoy's times and content."""

    def __init__(self, machine: Machine) -> None:
        self._host = machine.image, machine.decoy, machine.first_seen
        self._first_seen = machine.first_seen
        self._templates = machine.image.templates
        self._installed = machine.decoy.installed
        self._booted = machine.boots[0]
        self._steady = machine.steady_ages
        self._newest, self._upgraded_at = machine.newest_upgrade, machine.upgraded_at
        self._salt = machine.decoy.number("file times", 1 << 20, 1 << 30) | 1

    def localize(self, inode: Inode) -> Inode:
        number = inode.number
        scatter = number * self._salt % 999_983 / 999_983
        modified = changed = born = self._installed + scatter * _INSTALLATION_S
        if inode.mtime > 0:
            modified = min(inode.mtime, self._newest)
            upgraded = self._upgraded_at(modified) + scatter
            changed = born = max(changed, upgraded)
            modified = changed if inode.mtime % 1 == AT_UPGRADE else modified
        elif inode.mtime == AT_BOOT:
            modified = changed = born = self._booted + 1 + scatter
        elif inode.mtime < 0:
            modified = changed = self._aged(-inode.mtime, scatter)
            born = min(born, changed)
        data = inode.data
        if number in self._templates:
            if nights := backup_nights(data[:128]):
                modified = changed = born = backup_time(Machine.untouched(*self._host), nights)
            data = _filled(*self._host, number)
        # Positional, since a walk of the tree comes here for every file.
        return Inode(
            *(number, inode.mode, inode.uid, inode.gid, inode.links, modified, changed, changed),
            *(born, data, inode.listed, inode.entries, inode.parent, inode.name, inode.device),
            *(inode.flags, inode.mount),
        )

    def _aged(self, age_s: float, scatter: float) -> float:
        """A file of some age changes about that often, so that sources agree on it meanwhile."""
        if not self._steady:
            return self._first_seen - age_s * (1 + scatter / 4) - scatter
        period_s, latest = max(age_s, HOUR_S), self._first_seen - age_s * 0.75
        phase_s = self._salt + scatter * min(period_s / 50, 600)
        return latest - (latest - phase_s) % period_s


@functools.lru_cache(maxsize=512)
def _filled(image: Image, decoy: Decoy, first_seen: int, number: int) -> bytes:
    machine = Machine.untouched(image, decoy, first_seen)
    text = decode(image.inodes[number].data[:])
    if MARKER.fullmatch(text):
        return b""  # `LogFiles` fills it

    def excerpt(field: re.Match[str]) -> str:
        tree = FileTree(image.inodes, Quota(), _Localizer(machine).localize, content_reader(image))
        return decode(render(Timeline(machine, tree), field[1], until=first_seen).content)

    return encode(fill(MARKER.sub(excerpt, text), machine))

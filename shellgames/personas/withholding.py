"""What a decoy does without, because no configured route could answer it.

`command not found` is true of many real servers. An interpreter that cannot run is true of none.
`stock.py` takes the files away, and `dpkg_records.py` makes dpkg's database agree.
"""

import fnmatch
import re
import tomllib
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from shellgames.images import RootFS
from shellgames.memory.image import Image
from shellgames.memory.packages import Package, with_dependencies
from shellgames.memory.persona import Persona
from shellgames.personas.building import build_image
from shellgames.personas.dpkg_records import EXTENDED_STATES, automatic_in
from shellgames.personas.listing import DATA
from shellgames.personas.recipes import rootfs_for
from shellgames.posix.text import decode

_LISTS = tomllib.loads((DATA / "withheld.toml").read_text())
_NO_SANDBOX, _NEITHER = _LISTS["no_sandbox"], _LISTS["no_sandbox_or_model"]
_PROGRAM = re.compile(r"/usr/s?bin/([^/]+)")


class Routes(NamedTuple):
    """What a farm has beside its exact shell."""

    sandbox: bool = True
    model: bool = True


ALL = Routes()


def build_for(persona: Persona, routes: Routes, rootfs: RootFS | None = None) -> Image:
    rootfs = rootfs or rootfs_for(persona)
    if not routes.model:
        persona = persona.model_copy(update={"programs": {}})
    return build_image(persona, rootfs, withheld(persona, rootfs, routes))


def withheld(persona: Persona, rootfs: RootFS, routes: Routes) -> set[str]:
    """Return the names of whole packages, and the paths of single files."""
    if routes.sandbox:
        return set()
    every = {**rootfs.optional, **rootfs.packages}
    offered = _closure(_NEITHER["offered"].split(), every)
    # A service stays, though what it depends on may go: php-fpm depends on php-cli.
    services = (each.package for each in persona.services.values() if each.package)
    needed = offered | _closure(filter(rootfs.packages.__contains__, services), every)
    patterns = _NO_SANDBOX["packages"] + _NEITHER["packages"] * (not routes.model)
    gone = {*filter(_matcher(patterns).match, every)}
    while more := _dependents(gone, every) - needed - gone:
        gone |= more
    gone |= _orphans(gone, rootfs, offered)
    if routes.model:
        return gone
    gone |= every.keys() - rootfs.packages.keys() - offered
    kept = (each for each in every.values() if each.name not in gone and not each.essential)
    return gone | _rare_tools(rootfs, kept)


def _matcher(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns.split())))


def _closure(names: Iterable[str], every: Mapping[str, Package]) -> set[str]:
    return {each.name for each in with_dependencies(names, every)}


def _dependents(names: set[str], every: Mapping[str, Package]) -> set[str]:
    return {
        each.name
        for each in every.values()
        if not each.essential and not names.isdisjoint(each.depends)
    }


def _orphans(gone: set[str], rootfs: RootFS, wanted: set[str]) -> set[str]:
    """Return what was installed only for the packages that are gone, as `apt autoremove` would."""
    installed = rootfs.packages
    states = (each.digest for each in rootfs.files_of("") if each.path == EXTENDED_STATES)
    automatic = automatic_in(decode(b"".join(map(rootfs.read, states))))
    brought = (_closure(gone, installed) & automatic) - wanted
    staying = {name: each for name, each in installed.items() if name not in gone}
    roots = (name for name, each in staying.items() if each.essential or name not in brought)
    return brought - _closure(roots, staying)


def _rare_tools(rootfs: RootFS, packages: Iterable[Package]) -> set[str]:
    is_rare = _matcher(_NEITHER["programs"]).match
    paths = (entry.path for each in packages for entry in rootfs.files_of(each.name))
    return {each[0] for each in map(_PROGRAM.fullmatch, paths) if each and is_rare(each[1])}

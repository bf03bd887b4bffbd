"""Which packages a decoy does without, because no configured route could answer their programs.

`command not found` is true of many real servers. An interpreter that cannot run is true of none.
"""

import fnmatch
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from shellgames.images import RootFS
from shellgames.memory.image import Image
from shellgames.memory.packages import Package, with_dependencies
from shellgames.memory.persona import Persona
from shellgames.personas.building import build_image
from shellgames.personas.recipes import rootfs_for

# They run the visitor's code, draw the whole screen, or speak a protocol over their streams.
NEED_A_SANDBOX = """
python3* libpython3* php-cli php*-cli ruby* nodejs tcl* expect zsh sqlite3 jq gcc gcc-?? g++* make
cmake gdb strace git git-man rsync tmux screen htop man-db lynx ed patch zip p7zip* bubblewrap
"""
# Of what `apt install` offers, these work with neither a sandbox nor a model.
COMPUTED = """
vim nginx php-fpm php-mysql mariadb-client postgresql-client redis-server redis-tools nmap sshpass
telnet ftp tftp-hpa dnsutils gawk at libssl-dev libcurl4-openssl-dev libuv1-dev
libpcap-dev zlib1g-dev
"""


class Routes(NamedTuple):
    """What a farm has beside its exact shell."""

    sandbox: bool = True
    model: bool = True


ALL = Routes()


def build_for(persona: Persona, routes: Routes) -> Image:
    rootfs = rootfs_for(persona)
    if not routes.model:
        persona = persona.model_copy(update={"programs": {}})
    return build_image(persona, rootfs, withheld(persona, rootfs, routes))


def withheld(persona: Persona, rootfs: RootFS, routes: Routes) -> set[str]:
    if routes.sandbox:
        return set()
    every = {**rootfs.optional, **rootfs.packages}
    computed = _names(with_dependencies(COMPUTED.split(), every))
    # A service stays, though what it depends on may go: php-fpm depends on php-cli.
    services = (
        each.package for each in persona.services.values() if each.package in rootfs.packages
    )
    needed = computed | _names(with_dependencies(filter(None, services), every))
    gone = {name for pattern in NEED_A_SANDBOX.split() for name in fnmatch.filter(every, pattern)}
    while more := _dependents(gone, every) - needed - gone:
        gone |= more
    return gone if routes.model else gone | (every.keys() - rootfs.packages.keys() - computed)


def _names(packages: Iterable[Package]) -> set[str]:
    return {each.name for each in packages}


def _dependents(names: set[str], every: Mapping[str, Package]) -> set[str]:
    return {
        each.name
        for each in every.values()
        if not each.essential and not names.isdisjoint(each.depends)
    }

"""Which version of a package the machine has."""

from shellgames.images import control
from shellgames.memory.machine import Machine
from shellgames.memory.packages import Package
from shellgames.personas.packages import on_offer


def package_version(machine: Machine, name: str) -> str:
    package = machine.packages.get(name) or on_offer(machine).get(name)
    return package.version if package else ""


def upstream_version(package: Package) -> str:
    return control.upstream_version(package.version)

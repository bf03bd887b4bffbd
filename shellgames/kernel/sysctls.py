"""The kernel's settings, as `sysctl` and /proc/sys show them."""

import configparser
import errno
import functools
import re
import uuid
from collections.abc import Callable, Iterable, Mapping
from importlib.resources import files

from shellgames.memory.inode import os_error
from shellgames.memory.machine import Machine

VALUE_CHARACTERS = 64  # the limit on a host name, and enough for the rest
READ_ONLY = (
    *("kernel.os", "kernel.version", "kernel.arch", "kernel.random.", "kernel.cap_last_cap"),
    *("fs.file-nr", "fs.inode-", "fs.dentry-state", "net.ipv4.tcp_available_"),
)
_NUMBERS = re.compile(r"-?\d{1,19}(\s+-?\d{1,19})*", re.ASCII)
_GROW_WITH_MEMORY = re.compile(
    r".*(threads-max|_namespaces|max_user_watches|inotify_watches|_marks|(tcp|udp)_mem"
    r"|tcp_(ehash_entries|max_orphans|max_tw_buckets|max_syn_backlog)|dentry-state|inode-(nr|state))"
)
_FROM_MACHINE: dict[str, Callable[[Machine], object]] = {
    "kernel.arch": lambda machine: machine.architecture,
    "kernel.hostname": lambda machine: machine.hostname,
    "kernel.pid_max": lambda machine: machine.pid_max,
    "kernel.osrelease": lambda machine: machine.kernel.release,
    "kernel.version": lambda machine: machine.kernel.version,
    "kernel.ns_last_pid": lambda machine: machine.last_pid,
    "kernel.random.boot_id": lambda machine: machine.boot_id(machine.boot_time),
    "kernel.random.uuid": lambda _: uuid.uuid4(),
    "fs.file-nr": lambda machine: f"{machine.decoy.number('files', 30, 60) * 32}\t0\t{2**63 - 1}",
}


@functools.lru_cache(maxsize=16)
def _defaults(interface: str, memory_mb: int) -> Mapping[str, str]:
    parser = configparser.ConfigParser(interpolation=None)
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    parser.read_string((files("shellgames.kernel") / "sysctls.ini").read_text())
    values: dict[str, str] = {}
    for section in parser.sections():
        links = ["all"] * (".conf." in section) + ["default", interface, "lo"]
        for name, text in parser[section].items():
            value = text.replace(",", "\t")
            if _GROW_WITH_MEMORY.fullmatch(name):
                value = "\t".join(str(int(each) * memory_mb // 1024) for each in value.split())
            values |= {f"{section.replace('*', link)}.{name}": value for link in links}
    values |= {f"net.ipv6.conf.{interface}.mtu": "1500", "net.ipv6.conf.lo.mtu": "65536"}
    return dict(sorted(values.items(), key=lambda item: item[0].split(".")))


@functools.lru_cache(maxsize=16)
def _tree(interface: str, memory_mb: int) -> Mapping[str, Iterable[str]]:
    tree: dict[str, dict[str, None]] = {}
    for words in (name.split(".") for name in _defaults(interface, memory_mb)):
        for depth, word in enumerate(words):
            tree.setdefault("".join(f"{each}." for each in words[:depth]), {})[word] = None
    return tree


def sysctl_tree(machine: Machine) -> Mapping[str, Iterable[str]]:
    """Return the words that can follow each start of a name, such as "net.ipv4."."""
    return _tree(machine.persona.host.interface, machine.persona.hardware.memory_mb)


def sysctl_names(machine: Machine) -> Mapping[str, str]:
    return _defaults(machine.persona.host.interface, machine.persona.hardware.memory_mb)


def sysctl_value(machine: Machine, name: str) -> str:
    if name in machine.settings:
        return machine.settings[name]
    compute = _FROM_MACHINE.get(name)
    return str(compute(machine)) if compute else sysctl_names(machine)[name]


def set_sysctl(machine: Machine, name: str, value: str) -> None:
    """Change a setting that exists. One that holds numbers refuses anything else."""
    value = value.partition("\n")[0].strip()[:VALUE_CHARACTERS]
    if _NUMBERS.fullmatch(sysctl_names(machine)[name]):
        if not _NUMBERS.fullmatch(value):
            raise os_error(errno.EINVAL)
        value = "\t".join(value.split())
    machine.change_setting(name, value)
    if name == "net.ipv4.ip_forward":
        machine.change_setting("net.ipv4.conf.all.forwarding", value)

"""Completing what a persona says of its system with what its root file system shows."""

import functools
import re
import time
from pathlib import Path

from shellgames.errors import OperatorError
from shellgames.images.control import compare
from shellgames.memory.architectures import ARCHITECTURES
from shellgames.memory.os_release import os_release
from shellgames.memory.persona import File, Persona
from shellgames.personas.stock import StockFiles
from shellgames.posix.text import encode

USUAL_KERNEL = "6.1.0"  # of a container, which has none
_KERNEL_FILE = re.compile(
    r"/boot/vmlinuz-(\d[\w.+~-]{0,63})|(?:/usr)?/lib/modules/(\d[\w.+~-]{0,63})", re.ASCII
)
_OWN_PROC_FILE = re.compile(r"/proc/(?!(self|thread-self|mounts|net|sys|stat|uptime)$)[a-z][\w-]*")


def with_system(persona: Persona, stock: StockFiles) -> Persona:
    """Return the persona with every fact of its system filled in."""
    system, hardware = persona.system, persona.hardware
    architecture = ARCHITECTURES[stock.rootfs.architecture]
    if "architecture" in system.model_fields_set and system.architecture != architecture.name:
        raise _mistake(persona, f"its image is for {architecture.name}", "drop system.architecture")
    if hardware.cpu not in architecture.cpus:
        if "cpu" in hardware.model_fields_set:
            choices = f"set hardware.cpu to one of {', '.join(architecture.cpus)}"
            raise _mistake(persona, f"no {hardware.cpu} is {architecture.name}", choices)
        hardware = hardware.model_copy(update={"cpu": architecture.cpus[0]})
    release = _own_text(persona, "/etc/os-release", "/usr/lib/os-release")
    release = release or stock.read("/etc/os-release") or stock.read("/usr/lib/os-release")
    facts = {
        "architecture": architecture.name,
        "distribution": os_release(release.decode(errors="replace")).get("PRETTY_NAME", "Linux"),
        "shell": _shell_of(persona, stock),
    }
    facts = {key: value for key, value in facts.items() if key not in system.model_fields_set}
    if not system.is_debian or system.kernel or system.kernel_build:
        facts |= _kernel_of(persona, stock)
    _check_live_files(persona)
    services = {
        name: each
        for name, each in persona.services.items()
        if system.is_debian or each.package is None or each.package in stock.packages
    }
    changed = {"system": system.model_copy(update=facts), "hardware": hardware}
    return persona.model_copy(update={**changed, "services": services})


def text_of(file: File | None) -> str:
    if file and file.source and Path(file.source).is_file():
        return Path(file.source).read_text("utf-8-sig", "replace")
    return (file.text if file else None) or ""


def _own_text(persona: Persona, *paths: str) -> bytes:
    return encode(next(filter(None, (text_of(persona.files.get(path)) for path in paths)), ""))


def _shell_of(persona: Persona, stock: StockFiles) -> str:
    if persona.system.is_debian or stock.resolved("/bin/bash"):
        return "bash"
    sh = stock.resolved("/bin/sh")
    return "ash" if sh and sh.path.endswith("/busybox") else "dash"


def _kernel_of(persona: Persona, stock: StockFiles) -> dict[str, str]:
    """Prefer the persona's word, and then the newest kernel among the files."""
    files = ((_KERNEL_FILE.fullmatch(path), entry) for path, entry in stock.entries.items())
    dates: dict[str, int] = {}
    for match, entry in files:
        if match:
            dates.setdefault(match[1] or match[2], entry.mtime)
    newest = max(dates, key=functools.cmp_to_key(compare), default=USUAL_KERNEL)
    release, sh = persona.system.kernel or newest, stock.resolved("/bin/sh")
    built = time.gmtime(dates.get(release) or (sh and sh.mtime) or 1_680_000_000)
    if package := stock.packages.get(f"linux-image-{release}"):
        build = f"#1 SMP PREEMPT_DYNAMIC Debian {package.version} ({time.strftime('%F', built)})"
    else:
        build = time.strftime("#1 SMP %a %b %-d %H:%M:%S UTC %Y", built)
    return {"kernel": release, "kernel_build": persona.system.kernel_build or build}


def _check_live_files(persona: Persona) -> None:
    """A file that the kernel's own would hide must not be taken in silence."""
    for path, file in persona.files.items():
        if not path.startswith(("/proc/", "/sys/")) and not (path == "/proc" and file.source):
            continue
        text = text_of(file)
        if not _OWN_PROC_FILE.fullmatch(path) or not text or "{{" in text:
            fix = "only a plain file directly in /proc, with no fields, can be replaced"
            raise _mistake(persona, f"{path} is computed from the machine's state", fix)
        count = len(re.findall(r"^processor\s*:", text, re.MULTILINE))
        if path == "/proc/cpuinfo" and count and count != persona.hardware.cpus:
            fix = f"set hardware.cpus = {count}, so that nproc agrees"
            raise _mistake(persona, f"/proc/cpuinfo lists {count} processors", fix)


def _mistake(persona: Persona, cause: str, fix: str) -> OperatorError:
    return OperatorError(f"persona {persona.name}: {cause}; {fix}")

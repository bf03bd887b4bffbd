"""What the machine is called and what it runs: uname, hostname and their kin."""

import posixpath
import re
from pathlib import Path

from shellgames.events import MachineChanged
from shellgames.kernel.sysctls import VALUE_CHARACTERS
from shellgames.kernel.usage import ram
from shellgames.memory.architectures import ARCHITECTURES
from shellgames.memory.devices import total_ram_kb
from shellgames.memory.os_release import os_release
from shellgames.memory.processors import processor
from shellgames.memory.resource_limits import limit_of
from shellgames.posix.errors import Failure, Unsupported, UsageError
from shellgames.posix.quoting import curly
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.registry import program

_CATEGORIES = (
    "CTYPE NUMERIC TIME COLLATE MONETARY MESSAGES PAPER NAME ADDRESS TELEPHONE MEASUREMENT "
    "IDENTIFICATION"
)


def _refuse_operands(call: Call) -> None:
    if call.operands:
        raise UsageError(f"extra operand {curly(call.operands[0])}")


@program(
    "uname",
    options="a|all s|kernel-name|sysname n|nodename r|kernel-release|release v|kernel-version "
    "m|machine p|processor i|hardware-platform o|operating-system",
)
async def uname(call: Call) -> int:
    _refuse_operands(call)
    machine = call.memory.machine
    facts = ("Linux", machine.hostname, *machine.kernel, machine.architecture, "unknown", "unknown")
    by_option = dict(zip("snrvmpio", (*facts, "GNU/Linux"), strict=True))
    asked = [key for key in by_option if key in call.options]
    await call.print(
        " ".join(by_option[key] for key in ("snrvmo" if "a" in call.options else asked or "s"))
    )
    return 0


@program("arch", options="")
async def arch(call: Call) -> int:
    _refuse_operands(call)
    await call.print(call.memory.machine.architecture)
    return 0


@program("nproc", options="all ignore=")
async def nproc(call: Call) -> int:
    _refuse_operands(call)
    ignored = call.options.get("ignore", "0")
    if not re.fullmatch("[0-9]{1,19}", ignored):
        raise Failure(f"invalid number: {curly(ignored)}")
    await call.print(str(max(1, call.memory.machine.persona.hardware.cpus - int(ignored))))
    return 0


@program("hostid", options="")
async def hostid(call: Call) -> int:
    _refuse_operands(call)
    await call.print("007f0101")  # glibc makes it from the host's address in /etc/hosts
    return 0


@program(
    "hostname",
    options="a|alias A|all-fqdns b|boot d|domain f|fqdn|long F|file= i|ip-address "
    "I|all-ip-addresses s|short y|yp|nis",
    lacks="h V",
    failure_status=255,
    short_name=True,
)
async def hostname(call: Call) -> int:
    machine = call.memory.machine
    if len(call.operands) > 1:
        raise UsageError("")
    if path := call.options.get("F"):
        _rename(call, decode(await call.read_file(path)).strip())
    elif call.operands:
        _rename(call, call.operands[0])
    elif (shown := call.options.last_of(*"aAdfiIsy")) == "y":
        raise Failure("Local domain name not set", 1)
    else:
        short, _, domain = machine.hostname.partition(".")
        forms = {"a": "", "A": f"{machine.hostname} ", "d": domain, "i": "127.0.1.1", "s": short}
        forms["I"] = f"{machine.address} "
        if shown != "d" or domain:
            await call.print(forms.get(shown or "f", machine.hostname))
    return 0


@program("dnsdomainname", "domainname", "nisdomainname", "ypdomainname", options="")
async def domainname(call: Call) -> int:
    name = posixpath.basename(call.name)
    if name.startswith(("nis", "yp")):
        await call.print(f"{name}: Local domain name not set")
        return 1
    domain = call.memory.machine.hostname.partition(".")[2]
    await call.print(*filter(None, ["(none)" if name == "domainname" else domain]))
    return 0


def _rename(call: Call, name: str) -> None:
    if len(name) > VALUE_CHARACTERS:
        raise Failure("name too long", 1)
    if not re.fullmatch(r"(?!.*(\.[.-]|-\.))[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?", name):
        raise Failure("the specified hostname is invalid", 1)
    if call.files.credentials.uid:
        raise Failure("you must be root to change the host name", 1)
    call.memory.machine.change_setting("kernel.hostname", name)
    call.process.emit(MachineChanged("hostname", name, "set"))


@program("systemd-detect-virt", options="q|quiet c|container v|vm", lacks="h r list")
async def detect_virtualization(call: Call) -> int:
    is_guest = call.memory.machine.persona.hardware.virtual and "c" not in call.options
    if "q" not in call.options:
        await call.print("kvm" if is_guest else "none")
    return int(not is_guest)


@program("lsb_release", options="a|all i|id d|description r|release c|codename s|short v", hint="")
async def lsb_release(call: Call) -> int:
    path = "/etc/os-release" if call.files.probe("/etc/os-release") else "/usr/lib/os-release"
    said = os_release(decode(await call.read_file(path)) if call.files.probe(path) else "")
    fields = {
        "i": ("Distributor ID", said.get("ID", "").capitalize() or "n/a"),
        "d": ("Description", said.get("PRETTY_NAME", "n/a")),
        "r": ("Release", said.get("VERSION_ID", "n/a")),
        "c": ("Codename", said.get("VERSION_CODENAME", "n/a")),
    }
    if call.stdout.is_terminal:
        call.write_error("No LSB modules are available.\n")
    for key, (label, value) in fields.items():
        if key in call.options or "a" in call.options:
            await call.print(value if "s" in call.options else f"{label}:\t{value}")
    return 0


@program("getconf")
async def getconf(call: Call) -> int:
    machine = call.memory.machine
    hardware, bits = (
        machine.persona.hardware,
        ARCHITECTURES[machine.persona.system.architecture].bits,
    )
    rows = Path(__file__).with_name("getconf.txt").read_text().splitlines()[1:]
    values: dict[str, object] = {row.partition(" ")[0]: row.partition(" ")[2] for row in rows}
    limits = {name: limit_of(machine, call.files.resource_limits, f"S{name}") for name in "nu"}
    values |= {"LONG_BIT": bits, "OPEN_MAX": limits["n"], "CHILD_MAX": limits["u"]}
    values |= dict.fromkeys(("_NPROCESSORS_ONLN", "_NPROCESSORS_CONF"), hardware.cpus)
    values |= {"_PHYS_PAGES": total_ram_kb(machine) // 4, "_AVPHYS_PAGES": ram(machine).free // 4}
    caches = ("LEVEL1_DCACHE", "LEVEL1_ICACHE", "LEVEL2_CACHE", "LEVEL3_CACHE")
    for name, size_kb in zip(caches, processor(hardware).caches_kb, strict=False):
        values |= {f"{name}_SIZE": size_kb << 10, f"{name}_LINESIZE": 64}
    if not call.arguments:
        call.write_error("Usage: getconf [-v specification] variable_name [pathname]\n")
        call.write_error("       getconf -a [pathname]\n")
        return 2
    name = call.arguments[0]
    if name == "-a":
        await call.print(*(f"{key:<35}{value}" for key, value in values.items()))
    elif name in values:
        await call.print(str(values[name]) or "undefined")
    else:
        raise Failure(f"Unrecognized variable `{name}'", 2)
    return 0


@program("locale", options="a|all-locales", lacks="m c k v V", failure_status=64)
async def locale(call: Call) -> int:
    environ = call.environ
    general = environ.get("LANG") or "POSIX"
    if "a" in call.options:
        await call.print("C", "C.utf8", "POSIX")
    elif call.operands == ["charmap"]:
        chosen = environ.get("LC_ALL") or environ.get("LC_CTYPE") or general
        await call.print("UTF-8" if chosen.lower() in ("c.utf-8", "c.utf8") else "ANSI_X3.4-1968")
    elif call.operands:
        raise Unsupported(f'unknown name "{call.operands[0]}"')
    else:
        await call.print(*(f"{name}={environ.get(name, '')}" for name in ("LANG", "LANGUAGE")))
        for name in (f"LC_{category}" for category in _CATEGORIES.split()):
            own = None if environ.get("LC_ALL") else environ.get(name)
            await call.print(
                f"{name}={own}" if own else f'{name}="{environ.get("LC_ALL") or general}"'
            )
        await call.print(f"LC_ALL={environ.get('LC_ALL', '')}")
    return 0

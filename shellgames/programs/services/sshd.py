"""sshd as a program: checking and showing its configuration, and starting a second one."""

import functools
import itertools
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from shellgames.events import MachineChanged
from shellgames.memory.ssh_release import openssh_release
from shellgames.posix.globbing import matches
from shellgames.programs.call import Call
from shellgames.programs.network.sshd import openssl_version
from shellgames.programs.registry import program
from shellgames.timeline.reading import names_in, text_of

SSHD_CONFIG = "/etc/ssh/sshd_config"
FATAL = 255
INCLUDED_FILES = 32
# Each use of these adds a line, and the first replaces the default's.
_REPEATED = ("port", "listenaddress", "hostkey", "subsystem")
_LISTS = ("allowusers", "denyusers", "allowgroups", "denygroups", "acceptenv", "setenv")
_ALIASES = {"challengeresponseauthentication": "kbdinteractiveauthentication"}
_UNSHOWN = ("debianbanner", "protocol", "hostcertificate", "useprivilegeseparation")
_CHOICES = {
    "permitrootlogin": "without-password prohibit-password forced-commands-only",
    **dict.fromkeys(("allowtcpforwarding", "allowstreamlocalforwarding"), "all local remote"),
    "gatewayports": "clientspecified",
    "compression": "delayed",
    "ignorerhosts": "shosts-only",
    "permittunnel": "point-to-point ethernet",
}


class BadConfiguration(Exception):
    """Its arguments are the lines that sshd prints."""


@functools.cache
def _defaults() -> dict[str, list[str]]:
    settings: dict[str, list[str]] = {}
    for line in Path(__file__).with_name("sshd_defaults.txt").read_text().splitlines()[1:]:
        name, _, value = line.partition(" ")
        before = {"authenticationmethods": _LISTS, "maxstartups": ("subsystem",)}.get(name, ())
        settings |= {each: [] for each in before}
        settings.setdefault(name, []).append(value)
    return settings


def _lines(call: Call, path: str, depth: int = 0) -> Iterator[tuple[str, int, str, str]]:
    """Yield the file, line, keyword and value of each setting before the first `Match`."""
    for number, line in enumerate(text_of(call.files, path).splitlines(), start=1):
        keyword, value, *_ = *re.split(r"[\s=]+", line.partition("#")[0].strip(), maxsplit=1), ""
        if keyword.lower() == "match":
            return
        if keyword.lower() == "include" and not depth:
            directory, pattern = posixpath.split(posixpath.join("/etc/ssh", value))
            names = [name for name in names_in(call.files, directory) if matches(pattern, name)]
            for name in names[:INCLUDED_FILES]:
                yield from _lines(call, f"{directory}/{name}", depth + 1)
        elif keyword:
            yield path, number, keyword, " ".join(value.split())


async def configuration(
    call: Call, path: str, overrides: Sequence[str] = ()
) -> dict[str, list[str]]:
    """Return the settings in force. Of most keywords, the first use counts."""
    defaults, found, problems = _defaults(), dict[str, list[str]](), []
    given = (re.split(r"[\s=]+", f"{each} ", maxsplit=1) for each in overrides)
    first = [("command-line", 0, name, value.strip()) for name, value in given]
    for file, number, keyword, value in itertools.chain(first, _lines(call, path)):
        name = _ALIASES.get(keyword.lower(), keyword.lower())
        is_switch = name in _CHOICES or defaults.get(name) in (["yes"], ["no"])
        if name not in (*defaults, *_UNSHOWN, "include"):
            problems.append(f"{file}: line {number}: Bad configuration option: {keyword}")
        elif not value:
            problems.append(f'{file} line {number}: no argument after keyword "{keyword}"')
        elif is_switch and value.lower() not in ("yes", "no", *_CHOICES.get(name, "").split()):
            raise BadConfiguration(f'{file} line {number}: unsupported option "{value}".')
        elif name == "port" and not re.fullmatch("[1-9][0-9]{0,4}", value):
            raise BadConfiguration(f"{file} line {number}: Badly formatted port number.")
        elif name in (*_REPEATED, *_LISTS):
            found.setdefault(name, []).extend(value.split() if name in _LISTS else [value])
        else:
            shown = value.lower().replace("prohibit", "without") if is_switch else value
            found.setdefault(name, [shown])
        if len(problems) > 100:
            break
        await call.checkpoint()
    if problems:
        raise BadConfiguration(
            *problems, f"{path}: terminating, {len(problems)} bad configuration options"
        )
    settings = {name: found.get(name, usual) for name, usual in defaults.items()}
    addresses, ports = found.get("listenaddress", ["[::]", "0.0.0.0"])[:16], settings["port"][:16]
    return settings | {"listenaddress": [f"{each}:{port}" for port in ports for each in addresses]}


async def sshd_faults(call: Call) -> list[str]:
    try:
        await configuration(call, SSHD_CONFIG)
    except BadConfiguration as error:
        return [*error.args]
    return []


@program("sshd", options="4 6 D e q t T C= p= o= f= h= E= V", lacks="d i c= g= u=", hint="")
async def sshd(call: Call) -> int:
    """Intruders start a second sshd, under the name of su, as a back door."""
    options, path = call.options, call.options.get("f", SSHD_CONFIG)
    if "V" in options:
        machine = call.memory.machine
        call.write_error(f"{openssh_release(machine.image)}, {openssl_version(machine)}\n")
        return 0
    if not (options.last_of("t", "T") or call.name.startswith("/")):
        call.write_error("sshd re-exec requires execution with an absolute path\r\n")
        return FATAL
    if not call.files.probe(path):
        call.write_error(f"{path}: No such file or directory\n")
        return 1
    try:
        settings = await configuration(
            call, path, [*options.all("o"), *(f"port {p}" for p in options.all("p"))]
        )
    except BadConfiguration as error:
        call.write_error("".join(f"{line}\r\n" for line in error.args))
        return FATAL
    if call.files.credentials.uid:
        call.write_error("sshd: no hostkeys available -- exiting.\r\n")
        return 1
    if "T" in options:
        await call.print(
            *(f"{name} {each}" for name, values in settings.items() for each in values)
        )
    elif "t" not in options and options.last_of("p", "o", "f"):
        title = ["sshd:", *call.process.argv, "[listener] 0 of 10-100 startups"]
        call.memory.machine.detach(title, 0, "/usr/sbin/sshd")
        call.process.emit(MachineChanged("service", "sshd", shlex.join(call.process.argv)))
    return 0

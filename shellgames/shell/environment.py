"""The variables that a shell starts with, and the environment that it passes on."""

import contextlib
import functools
from typing import TYPE_CHECKING

from shellgames.images.control import upstream_version
from shellgames.memory.architectures import ARCHITECTURES
from shellgames.posix.errors import Killed
from shellgames.shell import posix_mode
from shellgames.shell.errors import ParseError
from shellgames.shell.expansion.chunks import DEFAULT_IFS
from shellgames.shell.functions import define
from shellgames.shell.options import OPTIONS, SHOPTS
from shellgames.shell.syntax import tree
from shellgames.shell.syntax.parser import parse
from shellgames.shell.syntax.printer import format_exported
from shellgames.shell.syntax.words import NAME

if TYPE_CHECKING:
    from shellgames.shell import Shell

USUAL_VERSION = "5.2.15"
_FUNCTION_PREFIX, _FUNCTION_SUFFIX = "BASH_FUNC_", "%%"
_NOT_INHERITED = ("_", "IFS", "SHELLOPTS", "BASHOPTS", "LINENO")
_SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_BASH_SEARCH_PATH = "/usr/local/bin:/usr/local/sbin:/usr/bin:/usr/sbin:/bin:/sbin:."
_exported_text = functools.lru_cache(maxsize=64)(format_exported)


def initialize(shell: "Shell") -> None:
    variables, process = shell.variables, shell.process
    for name, value in process.environ.items():
        if name.startswith(_FUNCTION_PREFIX) and name.endswith(_FUNCTION_SUFFIX):
            _import_function(shell, name[len(_FUNCTION_PREFIX) : -len(_FUNCTION_SUFFIX)], value)
        elif NAME.fullmatch(name) and name not in (("IFS",) if shell.dash else _NOT_INHERITED):
            variables.set(name, value, "x")
        elif not NAME.fullmatch(name) and not shell.dash:
            shell.nameless[name] = value
    if not shell.dash and not process.files.credentials.uid:
        variables.unset("PS4")  # which could run commands
    inherited = process.environ.get("PWD", "")
    here = process.files.probe(".")
    there = process.files.probe(inherited) if inherited.startswith("/") else None
    shell.cwd = inherited if here and there and here.number == there.number else process.files.cwd
    variables.set("PWD", shell.cwd, "x")
    variables.set("IFS", DEFAULT_IFS)
    variables.set("OPTIND", "1", "" if shell.dash else "i")
    for name, value in (_dash_defaults if shell.dash else _bash_defaults)(shell).items():
        if name not in variables.table:
            variables.set(name, value)
    variables.set("PPID", str(process.parent_pid), "" if shell.dash else "ir")
    if not shell.dash:
        _set_bash_identity(shell)
        _import_options(shell)


def _import_options(shell: "Shell") -> None:
    environ = shell.process.environ
    shell.exported_options = frozenset({"SHELLOPTS", "BASHOPTS"} & {*environ})
    options = {*environ.get("SHELLOPTS", "").split(":")} & {*OPTIONS}
    as_sh = shell.name.rpartition("/")[2].lstrip("-") == "sh"
    posix_mode.switch(shell, as_sh or "posix" in options or posix_mode.VARIABLE in environ)
    shell.options |= options
    shell.shopts |= {*environ.get("BASHOPTS", "").split(":")} & {*SHOPTS} - {"login_shell"}


def _dash_defaults(shell: "Shell") -> dict[str, str]:
    prompt = "$ " if shell.process.files.credentials.uid else "# "
    defaults = {"PATH": _SEARCH_PATH, "PS1": prompt, "PS2": "> ", "PS4": "+ "}
    return defaults | ({"PS1": r"\w \$ ", "HOSTNAME": shell.hostname} if shell.ash else {})


def _bash_defaults(shell: "Shell") -> dict[str, str]:
    defaults = {
        "PATH": _BASH_SEARCH_PATH,
        "SHELL": "/bin/bash",
        "TERM": "dumb",
        "HOSTNAME": shell.hostname,
        "HOSTTYPE": _triplet(shell).partition("-")[0],
        "OSTYPE": "linux-gnu",
        "MACHTYPE": _triplet(shell),
        "OPTERR": "1",
        "BASH_LOADABLES_PATH": "/usr/local/lib/bash:/usr/lib/bash:/opt/local/lib/bash:"
        "/usr/pkg/lib/bash:/opt/pkg/lib/bash:.",
        "PS4": "+ ",
    }
    if shell.interactive:
        home = shell.variables.get("HOME") or ""
        defaults |= {"PS1": r"\s-\v\$ ", "PS2": "> ", "HISTFILE": f"{home}/.bash_history"}
        size = shell.variables.get("HISTSIZE") or "500"
        defaults |= {"HISTSIZE": size, "HISTFILESIZE": size}
    return defaults


def _triplet(shell: "Shell") -> str:
    return ARCHITECTURES[shell.process.memory.machine.persona.system.architecture].triplet


def _level(shell: "Shell") -> int:
    level = shell.variables.get("SHLVL") or ""
    return int(level) if level.isdecimal() and len(level) < 4 else 0


def _set_bash_identity(shell: "Shell") -> None:
    variables = shell.variables
    if not shell.interactive:
        variables.unset("PS1")
    else:
        variables.set("MAILCHECK", "60", "i")
    if (level := _level(shell) + 1) >= 1000:
        shell.warn(f"warning: shell level ({level}) too high, resetting to 1")
    variables.set("SHLVL", str(level % 1000 or 1), "x")
    if (previous := variables.get("OLDPWD")) and not shell.process.files.is_directory(previous):
        variables.unset("OLDPWD")
    variables.edit("OLDPWD").flags = "x"
    variables.set("BASH", "/bin/bash" if shell.name.startswith(("-", "/bin/")) else "/usr/bin/bash")
    package = shell.process.memory.machine.image.packages.get("bash")
    numbers = [*(upstream_version(package.version) if package else USUAL_VERSION).split("."), "0"]
    variables.set("BASH_VERSION", f"{'.'.join(numbers[:3])}(1)-release")
    variables.set_array("BASH_VERSINFO", [*numbers[:3], "1", "release", _triplet(shell)])
    variables.edit("BASH_VERSINFO").flags += "r"
    for name in ("UID", "EUID"):
        if name not in variables.table:
            variables.set(name, str(shell.process.files.credentials.uid), "ir")


def _import_function(shell: "Shell", name: str, value: str) -> None:
    with contextlib.suppress(ParseError, Killed):
        function = parse(f"{name} {value}")
        if isinstance(function, tree.Function) and not shell.dash:
            define(shell, function, "environment", "x")


def environment_of(shell: "Shell", path: str, *, replacing: bool = False) -> dict[str, str]:
    """Return what the program at `path` inherits."""
    environ = shell.variables.exported() | shell.nameless
    for name, definition in shell.functions.items():
        if "x" in definition.flags:
            text = _exported_text(definition.function)
            environ[_FUNCTION_PREFIX + name + _FUNCTION_SUFFIX] = text
    if not shell.dash:
        environ |= {name: shell.variables.get(name) or "" for name in shell.exported_options}
        environ["_"] = path
        if replacing and (level := _level(shell)):
            environ["SHLVL"] = str(level - 1)
    return environ

"""What we know of the programs that the model answers: what they read, and how they fail."""

from typing import Literal, NamedTuple

from shellgames.memory.persona import Persona

EVERY_SERVICE = ("*",)
NEVER = "(?!)"


class ProgramHints(NamedTuple):
    """The defaults are for a program that we know nothing about."""

    services: tuple[str, ...] = ()  # whose state it shows, unless its arguments name others
    files: tuple[str, ...] = ()  # that it reads unasked; a directory stands for those in it
    stdin: Literal["maybe", "never", "always"] = "maybe"  # "always": unless it is given a file
    directory: Literal["name", "nothing", "listing"] = "name"  # what matters of the working one
    prompt: str = ""  # where it holds a dialogue
    full_screen: bool = False  # on a terminal, which a model cannot draw
    # These two are patterns, which are looked for in the arguments or a line of the dialogue.
    changes: str = NEVER  # what is logged as a change if it succeeds, whatever the model says
    computed: str = NEVER  # what our own fallback does better than any model
    # How it rejects an argument, and how it fails when no model answers. `{name}` is the program.
    rejection: str = "{name}: invalid argument '{argument}'"
    outage: str = "{name}: Resource temporarily unavailable"


_SYSTEM = ProgramHints(stdin="never", directory="nothing")
_SERVICES = _SYSTEM._replace(services=EVERY_SERVICE)
_PROJECT = ProgramHints(stdin="never", directory="listing")
_FILTER = ProgramHints(stdin="always")
_INTERPRETER = ProgramHints(computed=r"spawn|exec|system|passthru|(?:^| )-[a-z]*[pi]")
_HINTS = {
    "nginx": _SYSTEM._replace(
        services=("nginx",),
        files=("/etc/nginx/nginx.conf", "/etc/nginx/sites-enabled", "/etc/nginx/conf.d"),
        rejection='nginx: invalid option: "{argument}"',
    ),
    "sshd": _SYSTEM._replace(files=("/etc/ssh/sshd_config",)),
    "logrotate": _SYSTEM._replace(files=("/etc/logrotate.conf",)),
    "sqlite3": _FILTER._replace(
        changes=r"(?i)\b(?:create|drop|alter|insert|update|delete) ",
        prompt="sqlite> ",
        rejection='Parse error: near "{argument}": syntax error',
        outage="Error: database is locked",
    ),
    **dict.fromkeys(("ps", "top", "ss", "netstat", "lsof", "nmap", "systemd-analyze"), _SERVICES),
    **dict.fromkeys(("systemd-cgls", "systemd-cgtop", "busctl"), _SERVICES),
    "ufw": _SYSTEM._replace(changes=r"\b(?:enable|disable|allow|deny|delete|reset)\b"),
    "git": _PROJECT._replace(computed=r"\bclone .*://"),  # which logs the address
    **dict.fromkeys(("perl", "python", "python3", "php"), _INTERPRETER),
    **dict.fromkeys(("ip", "udevadm", "e2fsck", "dumpe2fs", "tune2fs", "tc", "bridge"), _SYSTEM),
    **dict.fromkeys(("make", "npm", "composer", "pip", "pip3", "ls", "find"), _PROJECT),
    **dict.fromkeys(("jq", "awk", "mawk", "sed", "grep", "sort", "column", "bc"), _FILTER),
    **dict.fromkeys(("emacs", "htop", "tmux", "screen"), ProgramHints(full_screen=True)),
}


def hints_for(program: str, persona: Persona) -> ProgramHints:
    if own := persona.programs.get(program):
        return ProgramHints(files=own.reads, prompt=own.prompt)
    return _HINTS.get(program, ProgramHints())

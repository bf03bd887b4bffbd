"""What we know of the programs that the model answers: what they read, and how they fail."""

from typing import Literal, NamedTuple

EVERY_SERVICE = ("*",)
NEVER, ALWAYS = "(?!)", ""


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
    password: str = ""  # its prompt for one, after a bare `-p` or `--password`
    # How it rejects an argument, and how it fails when no model answers. `{name}` is the program.
    rejection: str = "{name}: invalid argument '{argument}'"
    outage: str = "{name}: Resource temporarily unavailable"


_SYSTEM = ProgramHints(stdin="never", directory="nothing")
_SERVICES = _SYSTEM._replace(services=EVERY_SERVICE)
_PROJECT = ProgramHints(stdin="never", directory="listing")
_FILTER = ProgramHints(stdin="always")
_SQL = _FILTER._replace(
    changes=r"(?i)\b(?<!show )(?:create|drop|alter|insert|update|delete|truncate|grant|revoke) "
)
_DATABASE = _SQL._replace(directory="nothing")
_MYSQL = _DATABASE._replace(
    services=("mariadb", "mysql"),
    prompt="MariaDB [(none)]> ",
    password="Enter password: ",
    rejection=(
        "ERROR 1064 (42000): You have an error in your SQL syntax; check the manual that "
        "corresponds to your MariaDB server version for the right syntax to use near "
        "'{argument}' at line 1"
    ),
    outage="ERROR 2013 (HY000): Lost connection to server during query",
)
_EDITORS = ("nano", "pico", "rnano", "editor", "vi", "vim", "view", "vim.basic", "vim.tiny")
_HABITS = {
    "nginx": _SYSTEM._replace(
        services=("nginx",),
        files=("/etc/nginx/nginx.conf", "/etc/nginx/sites-enabled", "/etc/nginx/conf.d"),
        rejection='nginx: invalid option: "{argument}"',
        outage="nginx: [emerg] malloc(16384) failed (12: Cannot allocate memory)",
    ),
    "nmap": _SERVICES._replace(
        rejection='Failed to resolve "{argument}".',
        outage="dnet: Failed to open device eth0\nQUITTING!",
    ),
    "sshd": _SYSTEM._replace(files=("/etc/ssh/sshd_config",)),
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
    "mysqldump": _MYSQL._replace(stdin="never", prompt="", changes=NEVER),
    "redis-cli": _DATABASE._replace(
        changes=r"(?i)\b(?:[hm]?set|del|[lr]push|[sz]add|incr|flushall|flushdb|slaveof|replicaof)\b",
        services=("redis-server", "redis"),
        prompt="127.0.0.1:6379> ",
        rejection="(error) ERR unknown command '{argument}', with args beginning with: ",
        outage="Error: Server closed the connection",
    ),
    "psql": _DATABASE._replace(
        services=("postgresql",),
        prompt="postgres=# ",
        rejection='ERROR:  syntax error at or near "{argument}"',
        outage="server closed the connection unexpectedly",
    ),
    "sqlite3": _SQL._replace(
        prompt="sqlite> ",
        rejection='Parse error: near "{argument}": syntax error',
        outage="Error: database is locked",
    ),
    **dict.fromkeys(("ps", "top", "ss", "netstat", "lsof", "systemd-analyze"), _SERVICES),
    "ufw": _SYSTEM._replace(changes=r"\b(?:enable|disable|allow|deny|delete|reset)\b"),
    "git": _PROJECT._replace(computed=r"\bclone .*://"),  # which logs the address
    # A model could pass on no more than the excerpt that it is shown.
    **dict.fromkeys(("less", "more", "pager"), ProgramHints(computed=ALWAYS)),
    **dict.fromkeys(("ip", "loginctl", "timedatectl"), _SYSTEM),
    **dict.fromkeys(("make", "npm", "composer", "pip", "pip3", "ls", "find"), _PROJECT),
    **dict.fromkeys(("jq", "awk", "mawk", "sed", "grep", "sort", "column", "bc"), _FILTER),
    **dict.fromkeys((*_EDITORS, "emacs"), ProgramHints(full_screen=True)),
}


def hints_for(program: str) -> ProgramHints:
    return _HABITS.get(program, ProgramHints())

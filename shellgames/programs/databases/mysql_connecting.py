"""How MariaDB's clients find their server and their password."""

import contextlib
import errno
import re
from collections.abc import AsyncIterator
from typing import NamedTuple

from shellgames.databases.mariadb.system import SOCKET_PATH
from shellgames.databases.sql.results import ServerError
from shellgames.kernel.sockets import Socket
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.options import Grammar
from shellgames.programs.accounts.asking import ask, own_name
from shellgames.programs.call import Call
from shellgames.programs.databases.clients import optional_text
from shellgames.programs.databases.mariadb_server import MariaDb
from shellgames.programs.network.dialling import UnknownHost, dial
from shellgames.programs.network.servers import connect_local

_COMMON = (
    "u|user= p=?|password=? h|host= P|port= S|socket= protocol= no-defaults defaults-file= "
    "defaults-extra-file= default-character-set= connect-timeout= max-allowed-packet= C|compress "
    "ssl=? skip-ssl ssl-verify-server-cert=? f|force v|verbose"
)


class Link(NamedTuple):
    socket: Socket
    version: str  # the server's
    host: str
    description: str


def grammar(own: str) -> Grammar:
    return Grammar(f"{_COMMON} {own}", lacks="V ? I print-defaults")


def parse(call: Call, options: Grammar) -> None:
    try:
        call.options, call.operands = options.parse(call.arguments)
    except UsageError as error:
        word = error.message.split("'")[1]
        word = word if word.startswith("-") else f"-{word}"
        if "requires" in error.message:
            raise Failure(f"option '{word}' requires an argument", 5) from None
        if "=" in word:
            raise Failure(f"unknown variable '{word[2:]}'", 7) from None
        raise Failure(f"unknown option '{word}'", 2) from None


async def _defaults(call: Call) -> dict[str, str]:
    options, home = call.options, call.environ.get("HOME", "")
    paths = [*options.all("defaults-extra-file"), f"{home}/.my.cnf"]
    settings, section = {}, ""
    for path in [] if "no-defaults" in options else options.all("defaults-file")[:1] or paths[-2:]:
        for line in map(str.strip, (await optional_text(call, path)).splitlines()):
            name, _, value = map(str.strip, line.partition("="))
            if line.startswith("["):
                section = line.strip("[]")
            elif section in ("client", "client-mariadb", call.program):
                settings[name] = re.sub(r"""^(["'])(.*)\1$""", r"\2", value)
    return settings


@contextlib.asynccontextmanager
async def connected(call: Call, database: str | None = None) -> AsyncIterator[Link]:
    """Log in, or raise `ServerError`."""
    options, saved = call.options, await _defaults(call)
    password = options.get("p", saved.get("password", call.environ.get("MYSQL_PWD", "")))
    if "p" in options and not password:
        password = await ask(call, "Enter password: ", hidden=True) or ""
    host = options.get("h", saved.get("host", "localhost"))
    socket = await _open(call, host, options.get("P", saved.get("port", "3306")))
    try:
        user = options.get("u", saved.get("user", own_name(call)))[:128]
        version = await socket.call(MariaDb.log_in, user, password, database)
        route = f"{host} via TCP/IP" if socket.port else "Localhost via UNIX socket"
        yield Link(socket, version, host, route)
    finally:
        socket.release()


async def _open(call: Call, host: str, port: str) -> Socket:
    options = call.options
    by_tcp = options.get("protocol", "").lower() == "tcp" or ("P" in options and "h" not in options)
    if host == "localhost" and not by_tcp:
        path = options.get("S", SOCKET_PATH)
        with contextlib.suppress(OSError):
            if path.removeprefix("/var") == SOCKET_PATH:
                return connect_local(call.process, "mariadb")
        problem = f"Can't connect to local server through socket '{path}' ({errno.ENOENT})"
        raise ServerError(problem, "2002/HY000")
    try:
        number = int(port) if port.isdecimal() and len(port) < 6 else 0
        socket = await dial(call.process, call.program, host, number)
    except UnknownHost:
        raise ServerError(f"Unknown server host '{host}' (-3)", "2005/HY000") from None
    except OSError:
        raise ServerError(f"Can't connect to server on '{host}' (115)", "2002/HY000") from None
    if socket.service != "mariadb":
        socket.release()
        lost = "Lost connection to server at 'handshake: reading initial communication packet'"
        raise ServerError(f"{lost}, system error: 11", "2013/HY000")
    return socket


def error_line(error: ServerError, place: str = "") -> str:
    number, _, state = error.code.partition("/")
    return f"ERROR {number} ({state}){place}: {error.message}\n"


def summary(status: dict[str, int]) -> str:
    """Return the line of figures that `status` and `mysqladmin status` end with."""
    return (
        f"Threads: 1  Questions: {status['Questions']}  Slow queries: 0  "
        f"Opens: {status['Opened_tables']}  Open tables: {status['Open_tables']}  "
        f"Queries per second avg: {status['Questions'] / max(1, status['Uptime']):.3f}"
    )


def uptime_text(seconds: int) -> str:
    days, hours, minutes = seconds // 86_400, seconds // 3600 % 24, seconds // 60 % 60
    parts = [f"{n} {unit}{'s' * (n > 1)}" for n, unit in ((days, "day"), (hours, "hour")) if n]
    return " ".join([*parts, *[f"{minutes} min"] * bool(minutes), f"{seconds % 60} sec"])

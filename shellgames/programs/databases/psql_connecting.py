"""How PostgreSQL's clients find their server and their password, as libpq does."""

import contextlib
import re
import urllib.parse
from typing import NamedTuple

from shellgames.databases.sql.results import ServerError
from shellgames.kernel.sockets import Socket
from shellgames.programs.accounts.asking import ask, own_name
from shellgames.programs.call import Call
from shellgames.programs.databases.clients import optional_text
from shellgames.programs.databases.postgresql_server import PostgreSql, WantsPassword, Welcome
from shellgames.programs.network.dialling import UnknownHost, connect, look_up
from shellgames.programs.network.servers import connect_local

OPTIONS = "h|host= p|port= U|username= d|dbname= w|no-password W|password"
SOCKETS = "/var/run/postgresql"


class ConnectionFailed(Exception):
    pass


class Target(NamedTuple):
    host: str  # or the directory of a socket
    port: str
    user: str
    dbname: str
    password: str | None


class Link(NamedTuple):
    socket: Socket
    target: Target
    welcome: Welcome


def target_of(call: Call, database: str | None = None, user: str | None = None) -> Target:
    options, environ = call.options, call.environ
    name = options.get("d") or database or environ.get("PGDATABASE", "")
    given = _connection_string(name) if re.search("=|://", name) else {"dbname": name}
    user = given.get("user") or options.get("U") or user or environ.get("PGUSER") or own_name(call)
    return Target(
        given.get("host") or options.get("h") or environ.get("PGHOST") or SOCKETS,
        given.get("port") or options.get("p") or environ.get("PGPORT") or "5432",
        user[:63],
        (given.get("dbname") or user)[:63],
        given.get("password") or environ.get("PGPASSWORD"),
    )


def _connection_string(text: str) -> dict[str, str]:
    if "://" not in text:
        pairs = re.findall(r"\b(\w{1,32}) ?= ?('[^']*'|\S*)", text)
        return {name: value.strip("'") for name, value in pairs}
    with contextlib.suppress(ValueError):
        url = urllib.parse.urlsplit(text)
        names = ("user", "password", "host", "port", "dbname")
        parts = (url.username, url.password, url.hostname, url.port, url.path[1:])
        return {n: urllib.parse.unquote(str(p or "")) for n, p in zip(names, parts, strict=True)}
    return {"dbname": text}


async def open_socket(call: Call, target: Target) -> tuple[Socket, str]:
    """Return a connection, and how an error about it would start."""
    host, port = target.host, target.port
    if not re.fullmatch(r"[0-9]{1,5}", port):
        raise ConnectionFailed(f'invalid integer value "{port}" for connection option "port"')
    if host.startswith("/"):
        failed = f'connection to server on socket "{host}/.s.PGSQL.{port}" failed: '
        with contextlib.suppress(OSError):
            if SOCKETS.endswith(host.rstrip("/")) and port == "5432":
                return connect_local(call.process, "postgresql"), failed
        question = "Is the server running locally and accepting connections on that socket?"
        raise ConnectionFailed(f"{failed}No such file or directory\n\t{question}")
    if (address := look_up(call.process, call.program, host, int(port))) is None:
        raise ConnectionFailed(
            f'could not translate host name "{host}" to address: {UnknownHost()}'
        )
    place = f'"{host}"' if address == host else f'"{host}" ({address})'
    failed = f"connection to server at {place}, port {port} failed: "
    try:
        socket = await connect(call.process, address, int(port))
    except OSError as error:
        question = "Is the server running on that host and accepting TCP/IP connections?"
        raise ConnectionFailed(f"{failed}{error.strerror}\n\t{question}") from None
    if socket.service != "postgresql":
        socket.release()
        raise ConnectionFailed(f"{failed}received invalid response to SSL negotiation: H")
    return socket, failed


async def log_in(call: Call, target: Target) -> Link:
    """Return a link whose socket the caller must release, or raise `ConnectionFailed`."""
    socket, failed = await open_socket(call, target)
    try:
        password = target.password or await _saved_password(call, target)
        try:
            welcome = await socket.call(PostgreSql.log_in, target.user, password, target.dbname)
        except WantsPassword:
            if "w" not in call.options:
                password = await ask(call, f"Password for user {target.user}: ", hidden=True)
            welcome = await socket.call(PostgreSql.log_in, target.user, password, target.dbname)
    except BaseException as error:
        socket.release()
        if isinstance(error, WantsPassword):
            raise ConnectionFailed(f"{failed}fe_sendauth: no password supplied") from None
        if not isinstance(error, ServerError):
            raise
        # Over TCP, libpq tries a login with TLS and then without.
        tries = 2 if socket.port and "authentication" in error.message else 1
        raise ConnectionFailed("\n".join([f"{failed}FATAL:  {error.message}"] * tries)) from None
    return Link(socket, target._replace(password=password), welcome)


async def _saved_password(call: Call, target: Target) -> str | None:
    path = call.environ.get("PGPASSFILE") or f"{call.environ.get('HOME')}/.pgpass"
    host = "localhost" if target.host.startswith("/") else target.host
    for line in (await optional_text(call, path)).splitlines():
        *fields, password = line.split(":", 4)
        wanted = (host, target.port, target.dbname, target.user)
        if len(fields) == 4 and all(f in ("*", w) for f, w in zip(fields, wanted, strict=True)):
            return password
    return None

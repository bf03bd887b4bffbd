"""`pg_dump`, and PostgreSQL's small tools."""

import contextlib
from collections.abc import AsyncIterator

from shellgames.databases.postgresql.dump import Request
from shellgames.databases.sql.results import ServerError
from shellgames.kernel.sockets import Socket
from shellgames.posix.errors import Failure, Unsupported
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.databases import psql_connecting
from shellgames.programs.databases.postgresql_server import PostgreSql
from shellgames.programs.databases.psql_connecting import OPTIONS, ConnectionFailed
from shellgames.programs.registry import program

_HINT = '{name}: hint: Try "{name} --help" for more information.\n'


@contextlib.asynccontextmanager
async def _connected(call: Call, database: str | None, failure: str) -> AsyncIterator[Socket]:
    try:
        link = await psql_connecting.log_in(call, psql_connecting.target_of(call, database))
    except ConnectionFailed as error:
        raise Failure(f"error: {error}") from None
    try:
        yield link.socket
    except ServerError as error:
        if call.program == "pg_dump" and error.message.startswith("relation"):
            raise Failure("error: no matching tables were found") from None
        raise Failure(f"error: {failure} failed: ERROR:  {error.message}") from None
    finally:
        link.socket.release()


@program(
    "pg_dump",
    "pg_dumpall",
    options=f"{OPTIONS} f|file= t|table= T|exclude-table= a|data-only s|schema-only inserts "
    "column-inserts O|no-owner x|no-privileges|no-acl F|format= Z|compress= v|verbose c|clean "
    "C|create if-exists n|schema= b|blobs E|encoding= g|globals-only r|roles-only",
    lacks="V ?",
    hint=_HINT,
    short_name=True,
)
async def pg_dump(call: Call) -> int:
    options, is_all = call.options, call.program == "pg_dumpall"
    request = Request(
        options.all("t"),
        options.all("T"),
        schema="a" not in options,
        data="s" not in options,
        inserts=bool(options.last_of("inserts", "column-inserts")),
        owners="O" not in options,
    )
    async with _connected(
        call, "postgres" if is_all else next(iter(call.operands), None), "query"
    ) as socket:
        if is_all:
            text = await socket.call(PostgreSql.dump_all, request, bool(options.last_of("g", "r")))
        else:
            text = await socket.call(PostgreSql.dump_database, request)
    if path := options.get("f"):
        call.files.write(path, encode(text))
    else:
        await call.write(text)
    return 0


@program(
    "createdb",
    "dropdb",
    "createuser",
    "dropuser",
    options=f"{OPTIONS} O|owner= s|superuser if-exists",
    lacks="V ? P e i r E= T=",
    hint=_HINT,
    short_name=True,
)
async def create_or_drop(call: Call) -> int:
    if not call.operands:
        raise Unsupported("error: missing required argument")
    options, creates = call.options, call.program.startswith("create")
    kind = "database" if call.program.endswith("db") else "role"
    name = "if exists " * ("if-exists" in options) + f'"{call.operands[0]}"'
    more = " login" + " superuser" * ("s" in options) if call.program == "createuser" else ""
    more += f' owner "{options.get("O")}"' * ("O" in options)
    async with _connected(
        call, "postgres", f"{kind} {'creation' if creates else 'removal'}"
    ) as socket:
        await socket.call(
            PostgreSql.execute, f"{'create' if creates else 'drop'} {kind} {name}{more}"
        )
    return 0


@program(
    "pg_isready", options=f"{OPTIONS} q|quiet t|timeout=", lacks="V ?", hint=_HINT, short_name=True
)
async def pg_isready(call: Call) -> int:
    target = psql_connecting.target_of(call)
    try:
        (await psql_connecting.open_socket(call, target))[0].release()
    except ConnectionFailed:
        call.status = 2
    if "q" not in call.options:
        answer = "no response" if call.status else "accepting connections"
        await call.print(f"{target.host}:{target.port} - {answer}")
    return call.status

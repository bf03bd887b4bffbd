"""`mysqldump`, `mysqladmin`, `mysqlcheck` and `mysqlshow`."""

from shellgames.databases.mariadb.dump import FIRST_LINE, Request
from shellgames.databases.mariadb.system import SOCKET_PATH
from shellgames.databases.sql.results import ServerError, columns_of
from shellgames.posix.errors import Failure, Unsupported
from shellgames.posix.text import encode
from shellgames.programs.accounts.asking import ask
from shellgames.programs.call import Call
from shellgames.programs.databases import mysql_connecting, mysql_tables
from shellgames.programs.databases.mariadb_server import MariaDb
from shellgames.programs.databases.mysql_connecting import Link
from shellgames.programs.last_resort import fallback
from shellgames.programs.registry import program

_DUMP_GRAMMAR = mysql_connecting.grammar(
    "A|all-databases B|databases d|no-data t|no-create-info n|no-create-db w|where= r|result-file= "
    "ignore-table= compact skip-comments skip-dump-date skip-extended-insert e|extended-insert=? "
    "c|complete-insert single-transaction q|quick l|lock-tables=? skip-lock-tables opt skip-opt "
    "x|lock-all-tables R|routines triggers skip-triggers E|events hex-blob y|no-tablespaces tables "
    "add-drop-table add-drop-database skip-add-drop-table skip-add-locks F|flush-logs master-data=?"
)
_ADMIN_GRAMMAR = mysql_connecting.grammar("s|silent w|wait=?")
_CHECK_GRAMMAR = mysql_connecting.grammar(
    "A|all-databases B|databases c|check o|optimize a|analyze r|repair auto-repair s|silent count"
)
_CHECKERS = ("mysqlcheck", "mariadb-check", "mariadbcheck")
_ADMIN_QUERIES = {
    "processlist": "show processlist",
    "variables": "show variables",
    "extended-status": "show status",
}


@program("mysqldump", "mariadb-dump")
async def mysqldump(call: Call) -> int:
    mysql_connecting.parse(call, _DUMP_GRAMMAR)
    if not (call.operands or "A" in call.options):
        raise Unsupported("no database was named")
    step = "trying to connect"
    try:
        async with mysql_connecting.connected(call) as link:
            step = "selecting the database"
            text = await link.socket.call(MariaDb.dump_database, _request(call, link.host))
    except ServerError as error:
        number = error.code.partition("/")[0]
        if number == "1146":
            call.warn(
                f'Couldn\'t find table: "{error.message.split(chr(39))[1].partition(".")[2]}"'
            )
        else:
            call.warn(f'Got error: {number}: "{error.message}" when {step}')
        await call.write(FIRST_LINE * step.startswith("selecting"))
        return 6 if number == "1146" else 2
    if path := call.options.get("r"):
        call.files.write(path, encode(text))
    else:
        await call.write(text)
    return 0


def _request(call: Call, host: str) -> Request:
    options, names = call.options, call.operands
    several = "A" in options or "B" in options
    return Request(
        databases=[] if "A" in options else names if several else names[:1],
        tables=[] if several else names[1:],
        ignored=options.all("ignore-table"),
        host=host,
        where=options.get("w"),
        creates_databases=several and "n" not in options,
        schema="t" not in options,
        data="d" not in options,
        compact="compact" in options,
        comments=options.last_of("compact", "skip-comments") is None,
        dated="skip-dump-date" not in options,
        extended=options.last_of("skip-extended-insert", "skip-opt") is None,
        complete="c" in options,
    )


@program("mysqladmin", "mariadb-admin")
async def mysqladmin(call: Call) -> int:
    mysql_connecting.parse(call, _ADMIN_GRAMMAR)
    if not call.operands:
        raise Unsupported("no command was given")
    try:
        async with mysql_connecting.connected(call) as link:
            verb, name = (*call.operands, "")[:2]
            try:
                await _administer(call, link, verb, name)
            except ServerError as error:
                raise Failure(f"{verb} failed; error: '{error.message}'") from None
    except ServerError as error:
        host = call.options.get("h", "localhost")
        call.write_error("\a")
        raise Failure(f"connect to server at '{host}' failed\nerror: '{error.message}'") from None
    return 0


async def _administer(call: Call, link: Link, verb: str, name: str) -> None:
    socket = link.socket
    status = await socket.call(MariaDb.status)
    if verb == "ping":
        await call.print("mysqld is alive")
    elif verb == "status":
        await call.print(f"Uptime: {status['Uptime']}  {mysql_connecting.summary(status)}")
    elif verb == "version":
        release = "-".join(link.version.split("-")[:2])
        await call.write(
            f"{call.name}  Ver 10.0 Distrib {release}, for debian-linux-gnu on x86_64\n"
            "Copyright (c) 2000, 2018, Oracle, MariaDB Corporation Ab and others.\n\n"
            f"Server version\t\t{link.version}\nProtocol version\t10\n"
            f"Connection\t\t{link.description}\nUNIX socket\t\t{SOCKET_PATH}\n"
            f"Uptime:\t\t\t{mysql_connecting.uptime_text(status['Uptime'])}\n\n"
            f"{mysql_connecting.summary(status)}\n"
        )
    elif query := next((q for word, q in _ADMIN_QUERIES.items() if word.startswith(verb)), None):
        await call.write(
            "".join(mysql_tables.boxed(await socket.call(MariaDb.execute, query), headed=True))
        )
    elif verb == "drop":
        question = f"Do you really want to drop the '{name}' database [y/N] "
        if "f" in call.options or (await ask(call, question) or "").lower().startswith("y"):
            await socket.call(MariaDb.execute, f"drop database `{name}`")
            await call.print(f'Database "{name}" dropped')
    elif verb == "create":
        await socket.call(MariaDb.execute, f"create database `{name}`")
    elif verb == "password":
        await socket.call(MariaDb.execute, f"set password = password({name!r})")
    elif verb == "shutdown":
        await socket.call(MariaDb.shut_down)
    elif verb.startswith(("flush", "reload", "refresh")):
        await socket.call(MariaDb.execute, "flush privileges")
    else:
        raise Failure(f"Unknown command: '{verb}'")


async def _column(link: Link, query: str) -> list[str]:
    return [str(row[0]) for row in (await link.socket.call(MariaDb.execute, query)).rows]


@fallback(*_CHECKERS)
async def mysqlcheck(call: Call) -> int:
    mysql_connecting.parse(call, _CHECK_GRAMMAR)
    names, is_all = call.operands, "A" in call.options
    if not (names or is_all):
        raise Unsupported("")
    step = "trying to connect"
    try:
        async with mysql_connecting.connected(call) as link:
            step, is_one = "selecting the database", not (is_all or "B" in call.options)
            every = [e for e in await _column(link, "show databases") if not e.endswith("_schema")]
            for database in every if is_all else names[: 1 if is_one else 32]:
                tables = await _column(link, f"show tables from `{database}`")
                named = (each for each in tables if not (is_one and names[1:]) or each in names[1:])
                rows = [f"{f'{database}.{table}':50} OK" for table in named]
                await call.print(*rows * ("s" not in call.options))
    except ServerError as error:
        number = error.code.partition("/")[0]
        raise Failure(f"Got error: {number}: {error.message} when {step}", 2) from None
    return 0


@fallback("mysqlshow", "mariadb-show")
async def mysqlshow(call: Call) -> int:
    mysql_connecting.parse(call, _CHECK_GRAMMAR)
    names = call.operands[:2]
    query = ("show databases", "show tables from `{}`", "describe `{}`.`{}`")[len(names)]
    try:
        async with mysql_connecting.connected(call) as link:
            result = await link.socket.call(MariaDb.execute, query.format(*names))
    except ServerError as error:
        raise Failure(error.message) from None
    if len(names) < 2:
        result.columns = columns_of(("Databases", "Tables")[len(names)])
    title = "  ".join(map(": ".join, zip(("Database", "Table"), names, strict=False)))
    await call.write(f"{title}\n" * bool(names) + "".join(mysql_tables.boxed(result, headed=True)))
    return 0

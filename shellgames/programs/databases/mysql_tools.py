"""`mysqldump` and `mysqladmin`."""

from shellgames.databases.mariadb.dump import FIRST_LINE, Request
from shellgames.databases.mariadb.system import SOCKET_PATH
from shellgames.databases.sql.results import ServerError
from shellgames.posix.errors import Failure, Unsupported
from shellgames.posix.text import encode
from shellgames.programs.accounts.asking import ask
from shellgames.programs.call import Call
from shellgames.programs.databases import mysql_connecting, mysql_tables
from shellgames.programs.databases.mariadb_server import MariaDb
from shellgames.programs.databases.mysql_connecting import Link
from shellgames.programs.registry import program

_DUMP_GRAMMAR = mysql_connecting.grammar(
    "A|all-databases B|databases d|no-data t|no-create-info n|no-create-db w|where= r|result-file= "
    "ignore-table= compact skip-comments skip-dump-date skip-extended-insert e|extended-insert=? "
    "c|complete-insert single-transaction q|quick l|lock-tables=? skip-lock-tables opt skip-opt "
    "x|lock-all-tables R|routines triggers skip-triggers E|events hex-blob y|no-tablespaces tables "
    "add-drop-table add-drop-database skip-add-drop-table skip-add-locks F|flush-logs master-data=?"
)
_ADMIN_GRAMMAR = mysql_connecting.grammar("s|silent w|wait=?")
_ADMIN_QUERIES = {"processlist": "show processlist", "variables": "show variables"}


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

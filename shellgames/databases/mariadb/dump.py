"""What `mysqldump` writes."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shellgames.databases.mariadb.showing import DATABASE_OPTIONS, definition_of
from shellgames.databases.mariadb.statements import require_database
from shellgames.databases.mariadb.system import databases, server_version
from shellgames.databases.sql import writing
from shellgames.databases.sql.catalog import Table, Value, is_numeric
from shellgames.databases.sql.engine import listed, quote
from shellgames.databases.sql.execution import Execution
from shellgames.databases.sql.results import SqlError, shown

FIRST_LINE = "/*M!999999\\- enable the sandbox mode */ \n"
_INSERT_BYTES = 1_046_528
_ESCAPES = str.maketrans(
    {"\0": "\\0", "\n": "\\n", "\r": "\\r", "\x1a": "\\Z"} | {c: f"\\{c}" for c in "\\'\""}
)
_SAVED = (
    ("40101", "CHARACTER_SET_CLIENT", ""),
    ("40101", "CHARACTER_SET_RESULTS", ""),
    ("40101", "COLLATION_CONNECTION", " */;\n/*!40101 SET NAMES utf8mb4"),
    ("40103", "TIME_ZONE", " */;\n/*!40103 SET TIME_ZONE='+00:00'"),
    ("40014", "UNIQUE_CHECKS", ", UNIQUE_CHECKS=0"),
    ("40014", "FOREIGN_KEY_CHECKS", ", FOREIGN_KEY_CHECKS=0"),
    ("40101", "SQL_MODE", ", SQL_MODE='NO_AUTO_VALUE_ON_ZERO'"),
    ("40111", "SQL_NOTES", ", SQL_NOTES=0"),
)
_RESTORED = (3, 6, 5, 4, 0, 1, 2, 7)


class Request(NamedTuple):
    databases: Sequence[str]  # none means all
    tables: Sequence[str] = ()
    ignored: Sequence[str] = ()
    host: str = "localhost"
    where: str | None = None
    creates_databases: bool = False
    schema: bool = True
    data: bool = True
    compact: bool = False
    comments: bool = True
    dated: bool = True
    extended: bool = True
    complete: bool = False


def dump(run: Execution, request: Request) -> str:
    return "".join(_parts(run, request))


def _parts(run: Execution, request: Request) -> Iterator[str]:
    def comment(text: str) -> str:
        return f"\n--\n-- {text}\n--\n" * request.comments

    version = server_version(run.facts.version)
    release = "-".join(version.split("-")[:2])
    yield FIRST_LINE
    if request.comments:
        yield (
            f"-- MariaDB dump 10.19  Distrib {release}, for debian-linux-gnu (x86_64)\n--\n"
            f"-- Host: {request.host}    Database: {''.join(request.databases[:1])}\n"
            f"-- {'-' * 54}\n-- Server version\t{version}\n"
        )
    if not request.compact:
        yield "\n" + "".join(
            f"/*!{v} SET @OLD_{name}=@@{name}{more} */;\n" for v, name, more in _SAVED
        )
    own = [name for name in databases(run) if not name.endswith("_schema") and name != "sys"]
    for database in request.databases or own:
        require_database(run, database)
        if request.creates_databases:
            name = quote(database)
            yield comment(f"Current Database: {name}")
            yield f"\nCREATE DATABASE /*!32312 IF NOT EXISTS*/ {name} {DATABASE_OPTIONS};\n"
            yield f"\nUSE {name};\n"
        for table in _tables(run, database, request):
            if request.schema:
                yield (
                    comment(f"Table structure for table {quote(table.name)}")
                    + "\n" * request.comments
                )
                yield _definition(table, request)
            if request.data:
                yield comment(f"Dumping data for table {quote(table.name)}")
                yield from _data(run, table, request)
    if not request.compact:
        for version, name, _ in (_SAVED[index] for index in _RESTORED):
            yield f"/*!{version} SET {name}=@OLD_{name} */;\n" + "\n" * (
                name in ("TIME_ZONE", "SQL_NOTES")
            )
    if request.comments:
        date = time.strftime(" on %Y-%m-%d %k:%M:%S", time.gmtime(run.now))
        yield f"-- Dump completed{date * request.dated}\n"


def _tables(run: Execution, database: str, request: Request) -> Iterator[Table]:
    for name in request.tables or [table.name for table in run.catalog.tables_in(database)]:
        if not run.catalog.table(database, name):
            raise SqlError("no_table", database=database, table=name)
        if f"{database}.{name}" not in request.ignored:
            yield run.table(database, name, "SELECT")


def _definition(table: Table, request: Request) -> str:
    return (
        f"DROP TABLE IF EXISTS {quote(table.name)};\n"
        * (not request.compact)
        + "/*!40101 SET @saved_cs_client     = @@character_set_client */;\n"
        "/*!40101 SET character_set_client = utf8mb4 */;\n"
        f"{definition_of(table)};\n"
        "/*!40101 SET character_set_client = @saved_cs_client */;\n"
    )


def _data(run: Execution, table: Table, request: Request) -> Iterator[str]:
    name, where = quote(table.name), request.where
    rows = writing.queries().matching(run, table, where) if where else run.engine.rows_of(table)
    if not request.compact:
        yield f"\nLOCK TABLES {name} WRITE;\n/*!40000 ALTER TABLE {name} DISABLE KEYS */;\n"
    columns = f" ({listed(table.column_names)})" * request.complete
    head = f"INSERT INTO {name}{columns} VALUES" + ("\n" if request.extended else " ")
    types, size = [column.type for column in table.columns], 0
    for row in rows:
        run.meter.check()
        values = f"({','.join(map(_literal, row, types))})"
        if size and request.extended and size + len(values) < _INSERT_BYTES:
            yield f",\n{values}"
        else:
            yield ";\n" * bool(size) + head + values
            size = 0
        size += len(values)
    yield ";\n" * bool(rows)
    if not request.compact:
        yield f"/*!40000 ALTER TABLE {name} ENABLE KEYS */;\nUNLOCK TABLES;\n"


def _literal(value: Value, type_name: str) -> str:
    text = shown(value, type_name)
    if text is None:
        return "NULL"
    return text if is_numeric(type_name) else f"'{text.translate(_ESCAPES)}'"

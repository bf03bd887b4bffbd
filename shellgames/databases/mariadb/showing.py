"""SHOW and DESCRIBE."""

import re
import time
from collections.abc import Sequence

from shellgames.databases.mariadb import system
from shellgames.databases.mariadb.statements import require_database
from shellgames.databases.sql import writing
from shellgames.databases.sql.catalog import Column, Table
from shellgames.databases.sql.engine import quote
from shellgames.databases.sql.execution import Execution, Match, Rows, Statements
from shellgames.databases.sql.results import Result, ServerError, columns_of, result_of

STATEMENTS = Statements()
DATABASE_OPTIONS = f"/*!40100 DEFAULT CHARACTER SET utf8mb4 COLLATE {system.COLLATION} */"

_ENGINES = {
    "CSV": "Stores tables as CSV files",
    "MRG_MyISAM": "Collection of identical MyISAM tables",
    "MEMORY": "Hash based, stored in memory, useful for temporary tables",
    "MyISAM": "Non-transactional engine with good performance and small data footprint",
    "InnoDB": "Supports transactions, row-level locking, foreign keys and encryption for tables",
    "PERFORMANCE_SCHEMA": "Performance Schema",
}
_FROM = r"(?: (?:from|in) (?P<database>NAME))?"
_FILTER = r"(?: like~(?P<like>STRING)| where (?P<where>.*))?"


def _filtered(run: Execution, match: Match, names: str | Sequence[str], rows: Rows) -> Result:
    columns = columns_of(names)
    condition = (
        f"{quote(columns[0].name)} like {match['like']}" if match["like"] else match["where"]
    )
    if condition:
        rows = writing.queries().matching(run, run.temporary("shown", columns, rows), condition)
    return result_of(columns, rows)


def _heading(run: Execution, match: Match, name: str) -> str:
    return (
        f"{name} ({run.syntax.unquote(match['like']).replace(':', '')})" if match["like"] else name
    )


def _database(run: Execution, match: Match) -> str:
    database = run.database_of(run.syntax.identifier(match["database"] or ""))
    require_database(run, database)
    return database


def _table(run: Execution, match: Match) -> Table:
    database, name = run.place_of(
        match["table"] if not match["database"] else f"{match['database']}.{match['table']}"
    )
    return run.readable(database, name)


@STATEMENTS.on(rf"show (?:databases|schemas){_FILTER}")
def show_databases(run: Execution, match: Match) -> Result:
    return _filtered(run, match, [_heading(run, match, "Database")], zip(system.databases(run)))


@STATEMENTS.on(rf"show (?P<full>full )?tables{_FROM}{_FILTER}")
def show_tables(run: Execution, match: Match) -> Result:
    database, width = _database(run, match), 2 if match["full"] else 1
    names = [_heading(run, match, f"Tables_in_{database}"), "Table_type"][:width]
    rows = [(name, "BASE TABLE")[:width] for name in system.table_names(run, database)]
    return _filtered(run, match, names, rows)


@STATEMENTS.on(rf"show table status{_FROM}{_FILTER}")
def show_table_status(run: Execution, match: Match) -> Result:
    names = (
        "Name Engine Version:int Row_format Rows:int Avg_row_length:int Data_length:int "
        "Max_data_length:int Index_length:int Data_free:int Auto_increment:int Create_time "
        "Update_time Check_time Collation Checksum:int Create_options Comment"
    )
    tables = run.catalog.tables_in(_database(run, match))
    return _filtered(run, match, names, [system.table_status(run, table) for table in tables])


@STATEMENTS.on(
    r"(?:desc(?:ribe)?|explain|show (?:full )?(?:columns|fields) (?:from|in)) (?P<table>TABLE)"
    rf"{_FROM}{_FILTER}"
)
def describe(run: Execution, match: Match) -> Result:
    table = _table(run, match)
    rows = [system.described(run, table, column) for column in table.columns]
    return _filtered(run, match, "Field Type Null Key Default Extra", rows)


@STATEMENTS.on(rf"show (?:index|indexes|keys) (?:from|in) (?P<table>TABLE){_FROM}{_FILTER}")
def show_index(run: Execution, match: Match) -> Result:
    table = _table(run, match)
    count = run.engine.count(table)
    rows = [
        (
            table.name,
            key.kind == "index",
            key.name,
            place,
            name,
            "A",
            count,
            None,
            None,
            "",
            "BTREE",
        )
        for key in table.keys_of("primary", "unique", "index")
        for place, name in enumerate(key.columns, start=1)
    ]
    names = (
        "Table Non_unique:int Key_name Seq_in_index:int Column_name Collation Cardinality:int "
        "Sub_part:int Packed Null Index_type Comment Index_comment Ignored"
    )
    whole = [(row[0], int(row[1]), *row[2:], "", "", "NO") for row in rows]
    return _filtered(run, match, names, whole)


@STATEMENTS.on(rf"show create table (?P<table>TABLE){_FROM}")
def show_create_table(run: Execution, match: Match) -> Result:
    table = _table(run, match)
    return result_of(columns_of(["Table", "Create Table"]), [(table.name, definition_of(table))])


@STATEMENTS.on(r"show create (?:database|schema) (?P<database>NAME)")
def show_create_database(run: Execution, match: Match) -> Result:
    name = _database(run, match)
    row = name, f"CREATE DATABASE {quote(name)} {DATABASE_OPTIONS}"
    return result_of(columns_of(["Database", "Create Database"]), [row])


@STATEMENTS.on(rf"show (?:global |session )?(?:variables|(?P<status>status)){_FILTER}")
def show_variables(run: Execution, match: Match) -> Result:
    values = system.status(run) if match["status"] else system.settings(run)
    rows = [(name, "" if value is None else value) for name, value in values.items()]
    return _filtered(run, match, "Variable_name Value", rows)


@STATEMENTS.on(r"show (?:full )?processlist")
def show_processes(run: Execution, match: Match) -> Result:
    names = "Id:int User Host db Command Time:int State Info Progress:decimal(7,3)"
    return result_of(columns_of(names), system.processes(run))


@STATEMENTS.on(
    r"show (?:warnings|errors|triggers|events|(?:master|slave|replica|function|procedure) status)"
    r"\b.*"
)
def show_nothing(run: Execution, match: Match) -> Result:
    return Result(columns=columns_of("Name"))


@STATEMENTS.on(r"show (?:storage )?engines")
def show_engines(run: Execution, match: Match) -> Result:
    rows = [
        (name, "DEFAULT" if name == "InnoDB" else "YES", comment, *[answer] * 3)
        for name, comment in _ENGINES.items()
        for answer in ["YES" if name == "InnoDB" else "NO"]
    ]
    return result_of(columns_of("Engine Support Comment Transactions XA Savepoints"), rows)


@STATEMENTS.on(r"show plugins")
def show_plugins(run: Execution, match: Match) -> Result:
    kinds = dict.fromkeys(("binlog", *_ENGINES), "STORAGE ENGINE")
    kinds |= dict.fromkeys(("mysql_native_password", "unix_socket"), "AUTHENTICATION")
    rows = [(name, "ACTIVE", kind, None, "GPL") for name, kind in kinds.items()]
    return result_of(columns_of("Name Status Type Library License"), rows)


@STATEMENTS.on(rf"show (?:character set|charset){_FILTER}")
def show_character_sets(run: Execution, match: Match) -> Result:
    sets = {"latin1": ("cp1252 West European", 1), "ascii": ("US ASCII", 1)}
    sets |= {"utf8mb3": ("UTF-8 Unicode", 3), "utf8mb4": ("UTF-8 Unicode", 4)}
    rows = [
        (name, text, f"{name}_{'swedish' if name == 'latin1' else 'general'}_ci", most)
        for name, (text, most) in sets.items()
    ]
    return _filtered(run, match, ["Charset", "Description", "Default collation", "Maxlen"], rows)


@STATEMENTS.on(r"show (?:binary|master) logs|show binlog events.*")
def show_binary_logs(run: Execution, match: Match) -> Result:
    raise ServerError("You are not using binary logging", "1381/HY000")


@STATEMENTS.on(r"show engine innodb status")
def show_innodb(run: Execution, match: Match) -> Result:
    status = system.status(run)
    work, pages = (
        int(str(status["Questions"])),
        int(str(system.setting(run, "innodb_buffer_pool_size"))) >> 14,
    )
    sections = {
        "TRANSACTIONS": f"Trx id counter {work // 9}\nHistory list length 0",
        "LOG": "\n".join(
            f"{e:20}{work * 37}" for e in ("Log sequence number", "Log flushed up to")
        ),
        "BUFFER POOL AND MEMORY": f"Buffer pool size   {pages}\n"
        f"Free buffers       {max(0, pages - 812)}\n"
        "Database pages     812\nModified db pages  0",
        "ROW OPERATIONS": "0 read views open inside InnoDB\nstate: sleeping",
        "END OF INNODB MONITOR OUTPUT": "",
    }
    title = time.strftime(f"\n{'=' * 37}\n%F %T INNODB MONITOR OUTPUT\n{'=' * 37}\n", time.gmtime())
    text = "".join(f"{'-' * len(n)}\n{n}\n{'-' * len(n)}\n{body}\n" for n, body in sections.items())
    return result_of(columns_of("Type Name Status"), [("InnoDB", "", title + text)])


@STATEMENTS.on(r"explain select .*? from (?P<table>TABLE)(?P<database>)(?P<rest>.*)")
def explain(run: Execution, match: Match) -> Result:
    """A row that is asked for by its id is found at once, and otherwise all are read."""
    table, rest = _table(run, match), match["rest"].lower()
    plan: tuple[str | None, ...] = ("ALL", None, None, None, None, str(run.engine.count(table)))
    if is_direct := re.search(r"where\s+`?id`?\s*=\s*\d", rest):
        plan = ("const", "PRIMARY", "PRIMARY", "4", "const", "1")
    extra = "Using where" * ("where" in rest and not is_direct)
    names = "id:int select_type table type possible_keys key key_len ref rows Extra"
    return result_of(columns_of(names), [(1, "SIMPLE", table.name, *plan, extra)])


def definition_of(table: Table) -> str:
    lines = [_column_definition(column) for column in table.columns]
    for key in table.keys_of("primary", "unique", "index"):
        kind = {"primary": "PRIMARY KEY", "unique": f"UNIQUE KEY {quote(key.name)}"}
        columns = ",".join(map(quote, key.columns))
        lines.append(f"{kind.get(key.kind, f'KEY {quote(key.name)}')} ({columns})")
    lines += map(writing.foreign_key_text, table.keys_of("foreign"))
    counter = f" AUTO_INCREMENT={table.next_id}" * (table.next_id > 1)
    options = f"ENGINE=InnoDB{counter} DEFAULT CHARSET=utf8mb4 COLLATE={system.COLLATION}"
    return f"CREATE TABLE {quote(table.name)} (\n  " + ",\n  ".join(lines) + f"\n) {options}"


def _column_definition(column: Column) -> str:
    null = " NULL" * (column.type == "timestamp") if column.nullable else " NOT NULL"
    default = column.default or "NULL" * column.nullable
    tail = " AUTO_INCREMENT" if column.auto_increment else f" DEFAULT {default}" * bool(default)
    return f"{quote(column.name)} {column.type}{null}{tail}"

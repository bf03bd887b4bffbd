"""The statements that define databases, tables and keys."""

import re

from shellgames.databases.sql import writing
from shellgames.databases.sql.catalog import Column, Key, Table, is_numeric
from shellgames.databases.sql.engine import COLUMNS
from shellgames.databases.sql.execution import Execution, Match, Statements
from shellgames.databases.sql.results import Result, SqlError, shown

STATEMENTS = Statements()

_TYPE = (
    r"(?:character varying|double precision|(?:tiny|small|medium|big|long|var)?(?:int(?:eger|\d)?"
    r"|serial|text|blob|char(?:acter)?|binary|bool(?:ean)?|bit|dec(?:imal)?|numeric|float\d?|double"
    r"|real|date(?:time)?|time(?:stamp)?(?:tz)?|year|enum|set|jsonb?|uuid|bytea|inet|oid|money))\b"
    r"(?:~\((?:STRING|[^()])*+\))?"
    r"(?: unsigned| zerofill| with(?:out)? time zone|\[\])*+"
)
_EXPRESSION = (
    r"(?:STRING|[-+]?[\w.]++(?:\((?:STRING|[^()])*+\))?|\([^()]*+\))(?:::\w++(?: varying)?)?"
)
_ACTIONS = r"(?: on (?:delete|update) (?:cascade|restrict|set null|no action))*+"
_REFERENCE = rf"references (?P<parent>TABLE)(?:~\((?P<targets>[^()]++)\))?(?P<actions>{_ACTIONS})"
_COLUMN = (
    rf"(?P<name>NAME) (?P<type>{_TYPE})(?:~(?:(?P<required>not null)|null"
    rf"|default (?P<default>{_EXPRESSION})|(?P<primary>primary key)|(?P<unique>unique(?: key)?)"
    rf"|(?P<counts>auto_increment|generated (?:always|by default) as identity)|{_REFERENCE}"
    rf"|(?:comment|collate|charset|character set|on update|after|constraint) {_EXPRESSION}"
    r"|first|check~(?P<nested>\((?:[^()]++|(?&nested))*+\))))*+"
)
_KEY = (
    r"(?:constraint (?P<name>NAME) )?(?P<kind>primary key|foreign key|unique(?: key| index)?"
    r"|(?:fulltext )?(?:key|index))(?: (?P<name>NAME))?~\((?P<columns>(?:[^()]|\(\d+\))++)\)"
    rf"(?: using \w+)?(?:~{_REFERENCE})?"
)


@STATEMENTS.on(r"create (?:database|schema) (?P<lenient>if not exists )?(?P<name>NAME)(?P<rest>.*)")
def create_database(run: Execution, match: Match) -> Result:
    name = run.syntax.identifier(match["name"])
    if not run.is_mysql and run.match(r"create schema.*", run.sql):
        return Result("CREATE SCHEMA")
    if not (run.account.may("CREATE", name) or "CREATEDB" in run.account.flags):
        raise SqlError("database_denied", database=name, verb="create")
    if name in run.catalog.databases:
        if not match["lenient"]:
            raise SqlError("database_exists", database=name)
        return Result()
    owner = run.match(r".*\bowner~=?~(NAME).*", match["rest"])
    run.catalog.databases[name] = run.syntax.identifier(owner[1]) if owner else run.client.user
    run.note(name, "created")
    return Result("CREATE DATABASE", affected=1)


@STATEMENTS.on(r"drop (?:database|schema) (?P<lenient>if exists )?(?P<name>NAME)(?: .*)?")
def drop_database(run: Execution, match: Match) -> Result:
    name = run.syntax.identifier(match["name"])
    is_owner = not run.is_mysql and run.catalog.databases.get(name) == run.client.user
    if not (is_owner or run.account.may("DROP", name)):
        raise SqlError("database_denied", database=name, verb="drop")
    if name not in run.catalog.databases and not match["lenient"]:
        raise SqlError("cannot_drop_database", database=name)
    if name == run.client.database:
        if not run.is_mysql:
            raise SqlError("database_open")
        run.client.database = None
    tables = run.catalog.tables_in(name)
    for table in tables:
        _remove(run, table)
    run.catalog.databases.pop(name, None)
    run.note(name, "dropped")
    return Result("DROP DATABASE", affected=len(tables))


@STATEMENTS.on(
    r"create (?:or replace )?(?:temp(?:orary)? |unlogged )?(?:table|view) "
    r"(?P<lenient>if not exists )?(?P<table>TABLE)(?: like (?P<model>TABLE)"
    r"|(?: as)?~(?P<query>\(?(?:select|with)\b.*)|~\((?P<body>.*)\)(?P<options>[^()]*))"
)
def create_table(run: Execution, match: Match) -> Result:
    database, name = run.place_of(match["table"])
    run.require("CREATE", database, name)
    if database not in run.catalog.databases:
        raise SqlError("unknown_database", database=database)
    if run.catalog.table(database, name):
        if not match["lenient"]:
            raise SqlError("table_exists", table=name)
        return Result("CREATE TABLE", remark=f'relation "{name}" already exists, skipping')
    owner = "" if run.is_mysql else run.client.user
    table = Table(database=database, name=name, owner=owner, created=run.now)
    rows = []
    if match["query"]:
        columns, rows = writing.queries().select(run, match["query"])
        table.columns = [each.model_copy(update={"auto_increment": False}) for each in columns]
    elif match["model"]:
        model = run.table(*run.place_of(match["model"]), "SELECT").model_copy(deep=True)
        table.columns, table.keys = model.columns, model.keys_of("primary", "unique", "index")
    else:
        for definition in run.syntax.split(match["body"]):
            _define(run, table, definition)
        if start := re.search(r"(?i)auto_increment=(\d{1,15})", match["options"]):
            table.next_id = int(start[1])
    _check(run, table)
    run.catalog.tables.append(table)
    run.engine.create(table)
    run.engine.fill(table, rows)
    run.note(table.full_name, "created")
    return Result(f"SELECT {len(rows)}" if match["query"] else "CREATE TABLE", affected=len(rows))


@STATEMENTS.on(
    r"drop (?:temporary )?(?:table|view) (?P<lenient>if exists )?"
    r"(?P<table>TABLE)(?:~,~(?P<table>TABLE))*(?: (?P<cascade>cascade)| restrict)?"
)
def drop_table(run: Execution, match: Match) -> Result:
    result, places = Result("DROP TABLE"), [*map(run.place_of, match.captures("table"))]
    for database, name in places:
        run.require("DROP", database, name)
        table = run.catalog.table(database, name)
        if table is None:
            if not match["lenient"]:
                raise SqlError("cannot_drop_table", database=database, table=name)
            result.remark = "" if run.is_mysql else f'table "{name}" does not exist, skipping'
            continue
        for child, key in run.catalog.references_to(table):
            if match["cascade"] and not run.is_mysql:
                child.keys.remove(key)
                _rebuild(run, child, child)
            elif writing.checks_keys(run) and (database, child.name) not in places:
                raise SqlError("table_referenced", table=name, key=key.name, child=child.name)
        _remove(run, table)
        run.note(table.full_name, "dropped")
    return result


@STATEMENTS.on(r"truncate (?:table )?(?P<table>TABLE)(?:~,~(?P<table>TABLE))*(?: .*)?")
def truncate(run: Execution, match: Match) -> Result:
    for text in match.captures("table"):
        table = run.table(*run.place_of(text), "DROP")
        run.engine.drop(table)
        run.engine.create(table)
        table.next_id = 1 if run.is_mysql else table.next_id
        run.note(table.full_name, "emptied")
    return Result("TRUNCATE TABLE")


@STATEMENTS.on(r"rename table (?P<table>TABLE) to (?P<new>TABLE)")
def rename_table(run: Execution, match: Match) -> Result:
    return _alter(run, match["table"], [f"rename to {match['new']}"])


@STATEMENTS.on(
    r"create (?P<unique>unique )?index (?:concurrently )?(?:if not exists )?(?:(?P<name>NAME) )?"
    r"on (?P<table>TABLE)(?: using \w+)?~(?P<columns>\(.*\))"
)
def create_index(run: Execution, match: Match) -> Result:
    key = f"{match['unique'] or ''}key {match['name'] or ''} {match['columns']}"
    _alter(run, match["table"], [f"add {key}"])
    return Result("CREATE INDEX")


@STATEMENTS.on(r"alter table (?:if exists )?(?:only )?(?P<table>TABLE) (?P<actions>.*)")
def alter_table(run: Execution, match: Match) -> Result:
    if match["table"].endswith("_seq") or run.match(r"(?:dis|en)able .*", match["actions"]):
        return Result("ALTER TABLE")
    return _alter(run, match["table"], run.syntax.split(match["actions"]))


def _alter(run: Execution, name: str, actions: list[str]) -> Result:
    table = run.table(*run.place_of(name), "ALTER")
    before = table.model_copy(deep=True)
    renamed: dict[str, str] = {}  # the old name of each column that has a new one
    for action in actions:
        if not (_alter_columns(run, table, action, renamed) or _alter_rest(run, table, action)):
            raise run.syntax_error(action)
    _check(run, table)
    _rebuild(run, before, table, renamed)
    if table.name != before.name:
        for child, key in run.catalog.references_to(before):
            key.parent = table.name
            _rebuild(run, child, child)
    run.note(before.full_name, "altered")
    return Result("ALTER TABLE", remark="Records: 0  Duplicates: 0  Warnings: 0" * run.is_mysql)


def _alter_columns(run: Execution, table: Table, action: str, renamed: dict[str, str]) -> bool:
    def column_of(text: str) -> Column:
        if column := table.column(name := run.syntax.identifier(text)):
            return column
        raise SqlError("no_column", column=name, clause=table.name)

    if match := run.match(r"add (?:column )?(?:if not exists )?(.*)", action):
        _define(run, table, match[1])
    elif match := run.match(r"drop (?:column )?(NAME)(?: cascade)?", action):
        column = column_of(match[1])
        table.columns.remove(column)
        table.keys = [key for key in table.keys if column.name not in key.columns]
    elif match := run.match(r"rename (?:column )?(NAME) to (NAME)", action):
        column, name = column_of(match[1]), run.syntax.identifier(match[2])
        renamed[name], column.name = column.name, name
    elif match := run.match(
        r"(?|change (?:column )?(NAME) |modify (?:column )?(?=(NAME)))(.*)", action
    ):
        column, count = column_of(match[1]), len(table.columns)
        _define(run, table, match[2])
        if len(table.columns) > count:
            changed = table.columns[table.columns.index(column)] = table.columns.pop()
            renamed[changed.name] = column.name
    elif match := run.match(rf"alter (?:column )?(NAME) set default ({_EXPRESSION})", action):
        _set_default(run, column_of(match[1]), match[2])
    else:
        return False
    new_names = {old: new for new, old in renamed.items()}
    for key in table.keys:
        key.columns = [new_names.get(name, name) for name in key.columns]
    return True


def _alter_rest(run: Execution, table: Table, action: str) -> bool:
    if match := run.match(r"rename (?:to |as )?(TABLE)", action):
        database, name = run.place_of(match[1])
        run.require("CREATE", database, name)
        if run.catalog.table(database, name):
            raise SqlError("table_exists", table=name)
        table.database, table.name = database, name
    elif match := run.match(r"drop (?:constraint|index|key|foreign key) (NAME)", action):
        table.keys = [key for key in table.keys if key.name != run.syntax.identifier(match[1])]
    elif match := run.match(r"owner to (NAME)", action):
        table.owner = run.syntax.identifier(match[1])
    elif match := run.match(r"auto_increment~=?~(\d{1,15})", action):
        table.next_id = max(table.next_id, int(match[1]))
    else:
        return bool(run.match(r"(?:engine|comment|convert to|alter)\b.*", action))
    return True


def _define(run: Execution, table: Table, definition: str) -> None:
    """Add a column or a key."""
    if match := run.match(_KEY, definition):
        kind = re.split(r"\s", match["kind"].lower())[0]
        _add_key(run, table, kind, run.syntax.identifiers(match["columns"]), match, match["name"])
    elif run.match(r"(?:constraint NAME )?check~\(.*", definition):
        pass
    elif match := run.match(_COLUMN, definition):
        written = match["type"].lower()
        counts = bool(match["counts"]) or written.endswith("serial")
        column = Column(
            name=run.syntax.identifier(match["name"]),
            type=run.dialect.normal_type(match["type"]),
            nullable=not (match["required"] or counts),
            auto_increment=counts,
        )
        table.columns.append(column)
        if match["default"]:
            _set_default(run, column, match["default"])
        for kind, group in (("primary", "primary"), ("unique", "unique"), ("foreign", "parent")):
            if match[group]:
                _add_key(run, table, kind, [column.name], match)
    else:
        raise run.syntax_error(definition)


def _set_default(run: Execution, column: Column, default: str) -> None:
    word = default.lower()
    if word.startswith("nextval("):
        column.auto_increment = True
    elif word == "null":
        column.default = None
    elif not run.is_mysql:
        is_padded = column.type.startswith("character(") and default.endswith("'")
        column.default = default + "::bpchar" * is_padded
    elif writing.is_now(default):
        column.default = "current_timestamp()"
    elif is_numeric(column.type):
        column.default = default
        column.default = shown(writing.default_of(run, column), column.type)
    else:
        column.default = default


def _add_key(
    run: Execution, table: Table, kind: str, columns: list[str], match: Match, name: str | None = ""
) -> None:
    stem = f"{table.name}_{'_'.join(columns)}"
    key = Key(name=run.syntax.identifier(name or ""), kind="index", columns=columns)
    usual = columns[0], f"{stem}_idx"
    if kind == "primary":
        key.kind, usual = "primary", ("PRIMARY", f"{table.name}_pkey")
        for column in filter(None, map(table.column, columns)):
            column.nullable = False
    elif kind == "unique":
        key.kind, usual = "unique", (columns[0], f"{stem}_key")
    elif kind == "foreign" and match["parent"]:
        key.kind, key.parent = "foreign", run.place_of(match["parent"])[1]
        key.parent_columns = run.syntax.identifiers(match["targets"] or "id")
        key.actions = "".join(f" {word}" for word in match["actions"].upper().split())
        usual = f"{table.name}_ibfk_{len(table.keys_of('foreign')) + 1}", f"{stem}_fkey"
        if run.is_mysql and not any(each.columns[0] == columns[0] for each in table.keys):
            table.keys.append(Key(name=key.name or columns[0], kind="index", columns=columns))
    key.name = key.name or usual[not run.is_mysql]
    table.keys.append(key)


def _check(run: Execution, table: Table) -> None:
    names = [name.lower() for name in table.column_names]
    if not 0 < len(names) <= COLUMNS or len(table.keys) > COLUMNS:
        raise SqlError("too_many_columns")
    for name in names:
        if names.count(name) > 1:
            raise SqlError("column_exists", column=name, table=table.name)
    for name in (name for key in table.keys for name in key.columns):
        if name.lower() not in names:
            raise SqlError("no_column", column=name, clause=table.name)


def _rebuild(
    run: Execution, before: Table, table: Table, renamed: dict[str, str] | None = None
) -> None:
    """SQLite can alter little, so move the rows to a new table."""
    old = {name: index for index, name in enumerate(before.column_names)}
    sources = [old.get((renamed or {}).get(name, name)) for name in table.column_names]
    fillers = [
        writing.default_of(run, column, implicit=True) if source is None else None
        for source, column in zip(sources, table.columns, strict=True)
    ]
    rows = run.engine.rows_of(before)
    run.engine.drop(before)
    run.engine.create(table)
    pairs = [*zip(sources, fillers, strict=True)]
    with writing.explaining(run, table, []):
        run.engine.fill(
            table, ([new if at is None else row[at] for at, new in pairs] for row in rows)
        )


def _remove(run: Execution, table: Table) -> None:
    run.engine.drop(table)
    run.catalog.tables.remove(table)

"""Putting rows into tables, with the defaults, conversions and complaints of a real server."""

import contextlib
import importlib
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from shellgames.databases.sql.catalog import Column, Key, Row, Table, Value, is_numeric, scale_of
from shellgames.databases.sql.engine import listed, quote
from shellgames.databases.sql.execution import Execution, Match, Statements
from shellgames.databases.sql.results import Result, SqlError, shown
from shellgames.databases.sql.scanning import number_of, text_of

if TYPE_CHECKING:
    from types import ModuleType

STATEMENTS = Statements()
QUERIES_MODULE = "shellgames.databases.sql.queries"
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)\s*")
_TRUE = {"t", "true", "y", "yes", "on", "1"}


def queries() -> "ModuleType":
    """sqlglot takes 20 MB, so it loads at the first statement that needs it. Dumps need none."""
    return importlib.import_module(QUERIES_MODULE)


class Insertion(NamedTuple):
    verb: str = "INSERT"  # SQLite's, such as INSERT OR IGNORE
    clauses: str = ""  # translated ON CONFLICT and RETURNING


@STATEMENTS.on(r"insert into (?P<table>TABLE)(?:~\((?P<columns>[^()]++)\))?~values(?P<rows>.*)")
def insert_literals(run: Execution, match: Match) -> Result:
    """A dump's long inserts would take a full parser seconds."""
    rows = []
    for row in run.syntax.literal_rows(match["rows"]):
        run.meter.check()
        if row is None:
            return query(run, match)
        rows.append(row)
    table = run.table(*run.place_of(match["table"]), "INSERT")
    names = run.syntax.identifiers(match["columns"]) if match["columns"] else None
    return insert(run, table, names, rows or [[]])[0]


@STATEMENTS.on(r"(?:(?:select|with|values|insert|replace|update|delete)\b|\().*")
def query(run: Execution, match: Match) -> Result:
    result: Result = queries().execute(run, match.string)
    return result


def insert(
    run: Execution,
    table: Table,
    names: Sequence[str] | None,
    rows: Iterable[Sequence[Value]],
    how: Insertion = Insertion(),  # noqa: B008
) -> tuple[Result, list[Row]]:
    """Insert rows, and return the result and what a RETURNING clause gave."""
    given = [_column(table, name) for name in names or table.column_names]
    defaults = {each.name: default_of(run, each) for each in table.columns if each not in given}
    for column in table.columns:
        has_none = column.name in defaults and column.default is None
        if run.is_mysql and has_none and not (column.nullable or column.auto_increment):
            raise SqlError("no_default", column=column.name)
    marks = ", ".join("?" * len(table.columns))
    sql = f"{how.verb} INTO {quote(table.full_name)} AS {quote(table.name)} VALUES ({marks}) "
    current: list[Value] = []
    returned, offered, first_id = [], 0, None
    with changing(run, table, current) as changed:
        for offered, row in enumerate(rows, start=1):
            if len(row) != len(given):
                kind = "too_few_values" if len(row) < len(given) else "too_many_values"
                raise SqlError(kind, row=offered)
            values = defaults | {
                column.name: converted(run, table, column, value)
                for column, value in zip(given, row, strict=True)
            }
            made = _number(table, values, in_step=run.is_mysql)
            first_id = first_id or made
            current[:] = [values[column.name] for column in table.columns]
            returned += run.engine.run(sql + how.clauses, current)[1]
            changed.append(number_of(run.engine.own("SELECT changes()")[0][0]))
    count = int(sum(changed))
    run.client.last_id = first_id or run.client.last_id
    run.note(table.full_name, f"{count} rows inserted")
    remark = f"Records: {offered}  Duplicates: {offered - count}  Warnings: 0"
    remark *= run.is_mysql and offered > 1
    return Result(f"INSERT 0 {count}", affected=count, remark=remark), returned


def _column(table: Table, name: str) -> Column:
    if column := table.column(name):
        return column
    raise SqlError("no_column", column=name, clause="INSERT INTO", at=name)


def _number(table: Table, values: dict[str, Value], *, in_step: bool) -> int | None:
    """Give a row the next id, if it has none. MariaDB's counter also follows given ids."""
    for column in (each for each in table.columns if each.auto_increment):
        value = values[column.name]
        if not value:
            values[column.name] = table.next_id
            table.next_id += 1
            return table.next_id - 1
        if in_step and isinstance(value, int):
            table.next_id = max(table.next_id, value + 1)
    return None


def converted(run: Execution, table: Table, column: Column, value: Value) -> Value:
    if value is None:
        return None
    if column.type == "boolean":
        return int(text_of(value).lower() in _TRUE)
    if is_numeric(column.type):
        if isinstance(value, str | bytes) and not _NUMBER.fullmatch(text := text_of(value)[:128]):
            kind = "integer" if scale_of(column.type) == 0 else "decimal"
            where = {"database": table.database, "table": table.name, "column": column.name}
            raise SqlError("bad_value", type=kind, value=text, **where)
        scale, number = scale_of(column.type), number_of(value)
        return number if scale is None or abs(number) > 1e18 else round(number, scale or None)
    if isinstance(value, str) and column.type.startswith(("timestamp", "datetime")):
        return f"{value} 00:00:00" if len(value) == 10 else value.removesuffix("+00")
    width = re.fullmatch(r"(?:var)?char(?:acter(?: varying)?)?\((\d{1,9})\)", column.type)
    if width and len(text_of(value)) > int(width[1]):
        raise SqlError("value_too_long", column=column.name, type=column.type)
    return value


def is_now(expression: str) -> bool:
    return expression.lower().removesuffix("()") in ("now", "current_timestamp", "localtimestamp")


def default_of(run: Execution, column: Column, *, implicit: bool = False) -> Value:
    """Return a column's default. If `implicit`, one that cannot be null has zero or ''."""
    text, value = column.default, None
    if text is None:
        is_zero = implicit and not column.nullable and run.is_mysql
        return (0 if is_numeric(column.type) else "") if is_zero else None
    if is_now(text):
        value = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(run.now))
    elif text.lower() in ("true", "false"):
        return int(text.lower() == "true")
    elif literal := run.match(r"(STRING|-?[\d.]+)(?:::.*)?", text):
        constant = run.syntax.value(literal[1])
        return number_of(constant) if is_numeric(column.type) else constant
    else:
        value = queries().select(run, f"select {text}")[1][0][0]
    return value


def checks_keys(run: Execution) -> bool:
    return run.client.variables.get("@foreign_key_checks", 1) not in (0, "off")


@contextlib.contextmanager
def changing(run: Execution, table: Table, row: list[Value]) -> Iterator[list[float]]:
    """Change rows, and then check foreign keys. The caller keeps in `row` the one it is writing."""
    engine = run.engine
    engine.own(f"PRAGMA foreign_keys = {checks_keys(run):d}")
    engine.own("BEGIN")
    engine.own("PRAGMA defer_foreign_keys = 1")
    with explaining(run, table, row):
        yield []
    try:
        engine.own("COMMIT")
    except SqlError as error:
        raise _broken_reference(run, table) or error from None
    engine.own("PRAGMA foreign_keys = 0")


@contextlib.contextmanager
def explaining(run: Execution, table: Table, row: list[Value]) -> Iterator[None]:
    """Turn SQLite's complaint about a constraint into one that names the key and the value."""
    try:
        yield
    except SqlError as error:
        kind, _, subject = str(error.fields.get("cause")).partition(" constraint failed: ")
        names = [each.removeprefix(f"{table.full_name}.") for each in subject.split(", ")]
        values = {c.name: shown(v, c.type) for c, v in zip(table.columns, row, strict=False)}
        if kind == "NOT NULL":
            whole = ", ".join("null" if each is None else each[:64] for each in values.values())
            raise SqlError("null", table=table.name, column=names[0], row=whole) from None
        if kind != "UNIQUE":
            raise
        keys = (key.name for key in table.keys_of("primary", "unique") if key.columns == names)
        value = ("-" if run.is_mysql else ", ").join(values.get(name) or "" for name in names)
        fields = {"key": next(keys, "PRIMARY"), "columns": ", ".join(names), "value": value[:192]}
        raise SqlError("duplicate", **fields) from None


def _broken_reference(run: Execution, changed: Table) -> SqlError | None:
    suspects = [(changed, key) for key in changed.keys_of("foreign")]
    for child, key in (*suspects, *run.catalog.references_to(changed)):
        parent = (
            f"SELECT {listed(key.parent_columns)} FROM {quote(f'{child.database}.{key.parent}')}"
        )
        columns = listed(key.columns)
        orphans = (
            f"SELECT {columns} FROM {quote(child.full_name)} WHERE ({columns}) NOT IN ({parent})"
        )
        if found := run.engine.own(f"{orphans} LIMIT 1"):
            return SqlError(
                "no_parent" if child is changed else "has_children",
                database=child.database,
                child=child.name,
                parent=key.parent,
                key=key.name,
                columns=", ".join(key.columns if child is changed else key.parent_columns),
                value=", ".join(map(text_of, found[0])),
                definition=foreign_key_text(key),
            )
    return None


def foreign_key_text(key: Key) -> str:
    """Write a foreign key as MariaDB does."""
    parent = f"{quote(key.parent)} ({listed(key.parent_columns)})"
    definition = f"FOREIGN KEY ({listed(key.columns)}) REFERENCES {parent}{key.actions}"
    return f"CONSTRAINT {quote(key.name)} {definition}"

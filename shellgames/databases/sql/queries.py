"""SELECT, INSERT, UPDATE and DELETE: the statements that need a full parser."""

import contextlib
import re
from collections.abc import Iterator, Sequence

from sqlglot import exp

from shellgames.databases.sql import writing
from shellgames.databases.sql.catalog import Column, Row, Table, Value
from shellgames.databases.sql.engine import quote
from shellgames.databases.sql.execution import Execution
from shellgames.databases.sql.headings import headings
from shellgames.databases.sql.parsing import parse
from shellgames.databases.sql.results import Result, SqlError, result_of
from shellgames.databases.sql.translation import SET_FUNCTIONS, Translator, literal

_CLAUSES = {
    exp.Where: "WHERE",
    exp.Order: "ORDER BY",
    exp.Group: "GROUP BY",
    exp.Having: "HAVING",
    exp.Join: "ON",
    exp.Update: "SET",
}


def select(run: Execution, sql: str) -> tuple[list[Column], list[Row]]:
    tree = parse(run, sql)
    with _explaining(run, tree):
        return _select(run, tree)


def matching(run: Execution, table: Table, condition: str) -> list[Row]:
    """Return the rows of a table that meet a visitor's condition."""
    tree = parse(run, f"select 1 where {condition}")
    with _explaining(run, tree):
        where = Translator(run, tree).text(tree.args["where"])
        source = f"{quote(table.full_name)} AS {quote(table.name)}"
        return run.engine.run(f"SELECT * FROM {source} {where}")[1]


def execute(run: Execution, sql: str) -> Result:
    replacing = run.match(r"replace (into .*)", sql) if run.is_mysql else None
    tree = parse(run, f"insert {replacing[1]}" if replacing else sql)
    with _explaining(run, tree):
        if isinstance(tree, exp.Insert):
            return _insert(run, tree, "REPLACE" if replacing else "INSERT")
        if isinstance(tree, exp.Update | exp.Delete):
            return _change(run, tree)
        return result_of(*_select(run, tree))


def _select(run: Execution, tree: exp.Expr) -> tuple[list[Column], list[Row]]:
    tree = tree.unnest()
    if not isinstance(tree, exp.Query | exp.Values) or tree.find(exp.Into):
        raise run.syntax_error()
    items = tree.selects if isinstance(tree, exp.Query) else []
    if not (items or isinstance(tree, exp.Values)):
        raise SqlError("syntax", position=len(run.sql))
    is_call = len(items) == 1 and isinstance(items[0], exp.Anonymous)
    if is_call and items[0].name.lower() in SET_FUNCTIONS:
        items, tree = [], exp.select("*").from_(exp.Table(this=items[0]))
    translator = Translator(run, tree)
    names, rows = run.engine.run(translator.text(tree))
    return headings(translator, items, names, rows), rows


def _target(translator: Translator, node: exp.Expr, privilege: str) -> Table:
    run = translator.run
    qualifier, name = translator.name_of(node.args.get("db")) or None, translator.name_of(node.this)
    if run.dialect.system_table(run, qualifier, name):
        raise SqlError("denied", privilege=privilege, database=qualifier, table=name)
    translator.tables.append(run.table(run.database_of(qualifier), name, privilege))
    return translator.tables[-1]


def _insert(run: Execution, tree: exp.Insert, verb: str) -> Result:
    translator, names = Translator(run, tree), None
    target = tree.this
    if isinstance(target, exp.Schema):
        target, names = target.this, [each.name for each in target.expressions]
    table = _target(translator, target, "INSERT")
    if isinstance(tree.expression, exp.Values):
        columns = [*map(table.column, names or table.column_names)]
        rows = [_evaluated(translator, row, columns) for row in tree.expression.expressions]
    elif tree.expression:
        rows = _select(run, tree.expression)[1]
    else:
        raise SqlError("syntax", position=len(run.sql))
    clauses = ""
    if conflict := tree.args.get("conflict"):
        changes = _assignments(translator, conflict.expressions)
        clauses = f"ON CONFLICT DO UPDATE SET {changes}" if changes else "ON CONFLICT DO NOTHING"
    returning = tree.args.get("returning")
    verb = "INSERT OR IGNORE" if tree.args.get("ignore") else verb
    how = writing.Insertion(verb, f"{clauses} {translator.text(returning)}")
    result, returned = writing.insert(run, table, names, rows, how)
    return _with_returned(translator, result, returning, returned)


def _evaluated(translator: Translator, row: exp.Expr, columns: Sequence[Column | None]) -> Row:
    parts = []
    for index, item in enumerate(row.expressions):
        is_default = not item.is_string and item.name.upper() == "DEFAULT"
        if is_default and index < len(columns) and (column := columns[index]):
            parts.append(literal(writing.default_of(translator.run, column)))
        else:
            parts.append(translator.text(item))
    return translator.run.engine.run(f"SELECT {', '.join(parts)}")[1][0] if parts else ()


def _assignments(translator: Translator, equations: Sequence[exp.Expr]) -> str:
    return ", ".join(
        f"{quote(each.this.name)} = {translator.text(each.expression)}" for each in equations
    )


def _change(run: Execution, tree: exp.Update | exp.Delete) -> Result:
    verb, translator = tree.key.upper(), Translator(run, tree)
    table = _target(translator, tree.this, verb)
    target = f"{quote(table.full_name)} AS {quote(tree.this.alias or table.name)}"
    where, order, limit, source, returning = (
        translator.text(tree.args.get(part))
        for part in ("where", "order", "limit", "from_", "returning")
    )
    if limit:
        where = f"WHERE rowid IN (SELECT rowid FROM {target} {where} {order} {limit})"
    if isinstance(tree, exp.Update):
        head = f"UPDATE {target} SET {_assignments(translator, tree.expressions)} {source}"
    else:
        head = f"DELETE FROM {target}"
    row: list[Value] = []
    with writing.changing(run, table, row), _watching(run, table, row) as differences:
        returned = run.engine.run(f"{head} {where} {returning}")[1]
        [[matched]] = run.engine.own("SELECT changes()")
    assert isinstance(matched, int)
    result = Result(f"{verb} {matched}", affected=matched)
    if isinstance(tree, exp.Update) and run.is_mysql:
        result.affected = sum(differences)
        result.remark = f"Rows matched: {matched}  Changed: {result.affected}  Warnings: 0"
    if matched:
        run.note(table.full_name, f"{matched} rows {verb.lower()}d")
    return _with_returned(translator, result, tree.args.get("returning"), returned)


@contextlib.contextmanager
def _watching(run: Execution, table: Table, row: list[Value]) -> Iterator[list[bool]]:
    """Keep each updated row in `row`, and note whether it differs from what it was."""
    differences: list[bool] = []

    def see(differs: Value, *values: Value) -> None:
        row[:] = values
        differences.append(bool(differs))

    names = [quote(name) for name in table.column_names[:120]]  # SQLite's limit on arguments
    old, new = (
        ", ".join(f"{side}.{name} COLLATE BINARY" for name in names) for side in ("old", "new")
    )
    run.engine.define("see", see)
    run.engine.own(
        f"CREATE TEMP TRIGGER watch BEFORE UPDATE ON {quote(table.full_name)} "
        f"BEGIN SELECT see(({old}) IS NOT ({new}), {new}); END"
    )
    yield differences
    run.engine.own("DROP TRIGGER watch")


def _with_returned(
    translator: Translator, result: Result, returning: exp.Expr | None, rows: list[Row]
) -> Result:
    if returning:
        items, every = returning.expressions, translator.tables[0].column_names
        names = [name for item in items for name in (every if item.is_star else [""])]
        shown = result_of(headings(translator, items, names, rows), rows)
        result.columns, result.rows = shown.columns, shown.rows
    return result


@contextlib.contextmanager
def _explaining(run: Execution, tree: exp.Expr) -> Iterator[None]:
    """Turn SQLite's complaints about a query into the server's."""
    try:
        yield
    except (ValueError, LookupError, AttributeError):  # a tree of a shape that no server takes
        raise run.syntax_error() from None
    except SqlError as error:
        cause = str(error.fields.get("cause", ""))
        if about := re.fullmatch(r"(?s)(no such column|ambiguous column name): (.*?) ?", cause):
            name = about[2].rpartition(".")[2]
            node = next((each for each in tree.find_all(exp.Column) if each.name == name), None)
            clause = node and node.find_ancestor(*_CLAUSES)
            kind = "no_column" if about[1].startswith("no") else "ambiguous"
            where = _CLAUSES[type(clause)] if clause else "SELECT"
            raise SqlError(kind, column=about[2], clause=where, at=about[2]) from None
        if "same number of result columns" in cause:
            raise SqlError("union") from None
        if about := re.fullmatch(r"no such function: (\w+)", cause):
            raise SqlError("no_function", function=about[1].lower(), at=about[1]) from None
        raise

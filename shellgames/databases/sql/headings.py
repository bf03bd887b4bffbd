"""The names and types of a query's columns, which decide how a client lays them out."""

from collections.abc import Sequence

from sqlglot import exp

from shellgames.databases.sql.catalog import Column, Row, is_numeric, scale_of
from shellgames.databases.sql.parsing import WRITTEN
from shellgames.databases.sql.translation import KEYWORD_FUNCTIONS, Translator

_POSTGRESQL_NAMES = {"integer": "int4", "bigint": "int8", "boolean": "bool"}
_SAME_AS_ARGUMENT = ("sum", "min", "max", "coalesce", "ifnull", "nullif", "abs", "lag", "lead")


def headings(
    translator: Translator, items: Sequence[exp.Expr], names: Sequence[str], rows: Sequence[Row]
) -> list[Column]:
    """`names` are SQLite's. Of `items`, only those outside the stars can be matched to them."""
    stars = [index for index, item in enumerate(items) if item.is_star]
    matched: list[exp.Expr | None] = [*items]
    if stars or not items:
        before, after = (items[: stars[0]], items[stars[-1] + 1 :]) if stars else ((), ())
        matched = [*before, *[None] * (len(names) - len(before) - len(after)), *after]
    columns = []
    for index, (name, item) in enumerate(zip(names, matched, strict=True)):
        known = translator.column_named(item.unalias().name if item else name)
        if known and (item is None or isinstance(item.unalias(), exp.Column)):
            column = known.model_copy()
        else:
            sample = next((row[index] for row in rows if row[index] is not None), "")
            kind = (item and _type(translator, item)) or "double"
            is_text = isinstance(sample, str | bytes) and (is_numeric(kind) or kind == "boolean")
            kind = (
                "text"
                if is_text
                else "double"
                if kind == "text" and sample and not isinstance(sample, str | bytes)
                else kind
            )
            column = Column(name=name, type=kind, nullable=bool(item and _may_be_null(item)))
        if item and not (
            translator.run.is_mysql
            and known
            and known.name[0].isupper()
            and _is_view(translator, item)
        ):
            column.name = _heading(translator, item)
        columns.append(column)
    return columns


def _is_view(translator: Translator, item: exp.Expr) -> bool:
    """`mysql.user` is a view, and a view's columns keep their own letter case."""
    return isinstance(item, exp.Column) and any(each.name == "user" for each in translator.tables)


def _may_be_null(item: exp.Expr) -> bool:
    calls = (each.name.lower() for each in item.find_all(exp.Anonymous))
    return any(name != "count" for name in calls) or bool(item.find(exp.Null, exp.Div, exp.Mod))


def _heading(translator: Translator, item: exp.Expr) -> str:
    if isinstance(item, exp.Alias):
        return translator.name_of(item.args["alias"])
    if isinstance(item, exp.Column):
        return translator.name_of(item.this)
    if translator.run.is_mysql:
        written = str(item.meta.get(WRITTEN, ""))
        is_keyword = isinstance(item, exp.Null | exp.Boolean)
        return item.name if item.is_string else written.upper() if is_keyword else written
    if isinstance(item, exp.Cast):
        kind, inner = translator.type_named(item), _heading(translator, item.this)
        return _POSTGRESQL_NAMES.get(kind, kind) if inner == "?column?" else inner
    if isinstance(item, exp.Dot | exp.Window | exp.Paren | exp.Filter):
        return _heading(translator, item.expression if isinstance(item, exp.Dot) else item.this)
    if isinstance(item, exp.Anonymous):
        return item.name.lower()
    if isinstance(item, exp.Func) and not isinstance(item, exp.Binary):
        return "string_agg" if isinstance(item, exp.GroupConcat) else item.sql_name().lower()
    return "?column?"


def _type(translator: Translator, node: exp.Expr) -> str:
    """Return the type where it matters: the digits of a decimal, booleans, and time zones."""
    is_mysql = translator.run.is_mysql
    match node:
        case exp.Alias() | exp.Paren() | exp.Neg() | exp.Window() | exp.Filter():
            return _type(translator, node.this)
        case exp.Column():
            return column.type if (column := translator.column_named(node.name)) else ""
        case exp.Literal() if not node.is_string:
            return _decimal(len(node.name.partition(".")[2]))
        case exp.Boolean() | exp.Predicate() | exp.Connector() | exp.Not() | exp.RegexpLike():
            return "int" if is_mysql else "boolean"
        case exp.Cast():
            return translator.type_named(node)
        case exp.Add() | exp.Sub() if isinstance(node.right, exp.Interval):
            return _type(translator, node.left)
        case exp.Add() | exp.Sub() | exp.Mul() | exp.Div():
            return _arithmetic_type(translator, node)
        case exp.Dot():
            return _type(translator, node.expression)
        case exp.Anonymous():
            return _call_type(translator, node.name.lower(), node.expressions)
    name = KEYWORD_FUNCTIONS.get(type(node))
    return _call_type(translator, name, []) if name else ""


def _arithmetic_type(translator: Translator, node: exp.Binary) -> str:
    left, right = (scale_of(_type(translator, each)) for each in (node.left, node.right))
    if left is None or right is None:
        return ""
    if isinstance(node, exp.Div):
        return _decimal(left + 4) if translator.run.is_mysql else ""
    return _decimal(left + right if isinstance(node, exp.Mul) else max(left, right))


def _call_type(translator: Translator, name: str, arguments: Sequence[exp.Expr]) -> str:
    if name == "round":
        digits = arguments[1].name if len(arguments) > 1 else "0"
        return _decimal(int(digits)) if digits.isdecimal() and len(digits) < 3 else ""
    function = translator.functions.get(name)
    if function and function.returns:
        is_zoned = translator.run.is_mysql and function.returns.startswith("timestamp")
        return "datetime" if is_zoned else function.returns
    first = _type(translator, arguments[0]) if arguments else ""
    if name == "avg" and (scale := scale_of(first)) is not None:
        return _decimal(scale + 4) if translator.run.is_mysql else ""
    return first if function or name in _SAME_AS_ARGUMENT else "int" if name == "count" else ""


def _decimal(scale: int) -> str:
    return f"decimal(65,{min(scale, 30)})" if scale else "int"

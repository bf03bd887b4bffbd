"""Writing a parsed query as SQLite's SQL. Every table and function is looked up on the way."""

import re
from collections.abc import Callable
from typing import ClassVar

from sqlglot import exp
from sqlglot.errors import ErrorLevel
from sqlglot.generator import Generator

from shellgames.databases.sql import functions
from shellgames.databases.sql.catalog import Column, Table, Value, scale_of
from shellgames.databases.sql.engine import NATIVE_FUNCTIONS, quote
from shellgames.databases.sql.execution import Execution
from shellgames.databases.sql.results import Place, SqlError, columns_of
from shellgames.databases.sql.scanning import number_of, storable, text_of

SET_FUNCTIONS = ("generate_series", "pg_ls_dir")
SERIES_ROWS = 100_000
KEYWORD_FUNCTIONS: dict[type[exp.Expr], str] = {
    exp.CurrentDate: "current_date",
    exp.CurrentTime: "current_time",
    exp.CurrentTimestamp: "now",
    exp.Localtimestamp: "now",
    exp.CurrentUser: "current_user",
    exp.CurrentRole: "current_user",
    exp.SessionUser: "session_user",
    exp.CurrentSchema: "current_schema",
    exp.CurrentCatalog: "current_database",
}
_DATE_SIGNS = {"date_add": "", "adddate": "", "date_sub": "-", "subdate": "-"}


def literal(value: Value) -> str:
    if isinstance(value, str | bytes):
        text = storable(value)
        return (
            f"x'{text.hex()}'" if isinstance(text, bytes) else "'" + text.replace("'", "''") + "'"
        )
    return "NULL" if value is None else f"({value})"


class Translator(Generator):
    TRANSFORMS: ClassVar[dict[type[exp.Expr], Callable[..., str]]] = {
        **Generator.TRANSFORMS,
        **{kind: lambda t, _, name=name: t.call(name) for kind, name in KEYWORD_FUNCTIONS.items()},
    }

    def __init__(self, run: Execution, tree: exp.Expr) -> None:
        super().__init__(unsupported_level=ErrorLevel.IGNORE, comments=False)
        self.run = run
        self.tables: list[Table] = []
        self.functions = (
            functions.MARIADB_FUNCTIONS if run.is_mysql else functions.POSTGRESQL_FUNCTIONS
        )
        self._named_queries = {each.alias.lower() for each in tree.find_all(exp.CTE)}
        self._defined: set[str] = set()

    def text(self, node: exp.Expr | None) -> str:
        self.run.meter.check()
        return self.sql(node)

    def name_of(self, node: exp.Expr | None) -> str:
        """Return an identifier as the server reads it: PostgreSQL folds unquoted ones."""
        name = node.name if node else ""
        return name if self.run.is_mysql or (node and node.args.get("quoted")) else name.lower()

    def column_named(self, name: str) -> Column | None:
        return next(filter(None, (table.column(name) for table in self.tables)), None)

    def call(self, name: str, *arguments: exp.Expr | str | None) -> str:
        written = ", ".join(self.sql(each) for each in arguments if each is not None)
        if name in NATIVE_FUNCTIONS:
            return f"{name}({written})"
        if name not in self.functions:
            raise SqlError("no_function", function=name, at=name)
        if name not in self._defined:
            self._defined.add(name)
            self.run.engine.define(f"own {name}", self.functions[name].bound(self.run))
        return f"{quote(f'own {name}')}({written})"

    def identifier_sql(self, expression: exp.Identifier) -> str:
        return quote(expression.name)

    def literal_sql(self, expression: exp.Literal) -> str:
        if not expression.is_string:
            return expression.name
        is_zoned = re.fullmatch(r"[\d-]{10} [\d:]{8}\+00", expression.name)
        return literal(expression.name.removesuffix("+00") if is_zoned else expression.name)

    def bytestring_sql(self, expression: exp.ByteString | exp.RawString) -> str:
        return literal(expression.name)

    rawstring_sql = bytestring_sql

    def hexstring_sql(self, expression: exp.HexString, *_: object) -> str:
        return literal(bytes.fromhex("0" * (len(expression.name) % 2) + expression.name))

    def column_sql(self, expression: exp.Column) -> str:
        name = expression.name.lower()
        if name == "user" and not self.run.is_mysql and not expression.this.quoted:
            return self.call("user")
        is_hidden = name in ("rowid", "_rowid_") or (name == "oid" and self.run.is_mysql)
        own = quote(f"{expression.name} ") if is_hidden else self.sql(expression, "this")
        return f"{quote(expression.table)}.{own}" if expression.table else own

    def cte_sql(self, expression: exp.CTE) -> str:
        columns = ", ".join(map(quote, expression.alias_column_names))
        head = quote(f" with {expression.alias}") + f"({columns})" * bool(columns)
        return f"{head} AS ({self.sql(expression, 'this')})"

    def table_sql(self, expression: exp.Table, sep: str = " AS ") -> str:
        name, alias = self.name_of(expression.this), expression.alias
        if isinstance(expression.this, exp.Anonymous):
            heading = (expression.alias_column_names or [alias or name])[0]
            source = quote(self._rows_of_function(expression.this, heading).full_name)
        elif name.lower() in self._named_queries and not expression.db:
            source = quote(f" with {name}")
        elif name.lower() == "dual" and self.run.is_mysql:
            source = "(SELECT 1)"
        else:
            table = self.run.readable(self.name_of(expression.args.get("db")) or None, name)
            self.tables.append(table)
            source = quote(table.full_name)
        joins = self.expressions(expression, key="joins", sep=" ", flat=True)
        return f"{source} AS {quote(alias or name)} {joins}"

    def _rows_of_function(self, call: exp.Anonymous, heading: str) -> Table:
        name = call.name.lower()
        if self.run.is_mysql or name not in SET_FUNCTIONS:
            return self.run.temporary(name, columns_of([heading]), self._values(self.sql(call)))
        first, *rest = self._values(self.expressions(call, flat=True) or "NULL")[0]
        if name == "pg_ls_dir":
            listing = functions.read_for_superuser(
                self.run, Place("directory", text_of(first)), name
            )
            names = [[storable(each)] for each in listing.split(b"\0") if each]
            return self.run.temporary(name, [Column(name=heading)], names)
        start, last, step = (int(number_of(each)) for each in (first, *rest, 1, 1)[:3])
        numbers = range(start, last + (1 if step > 0 else -1), step or 1)[:SERIES_ROWS]
        return self.run.temporary(name, [Column(name=heading, type="int")], zip(numbers))

    def _values(self, expressions: str) -> list[tuple[Value, ...]]:
        return self.run.engine.run(f"SELECT {expressions}")[1]

    def lock_sql(self, expression: exp.Lock) -> str:
        return ""

    def dot_sql(self, expression: exp.Dot) -> str:
        return self.sql(expression, "expression")  # such as pg_catalog.version()

    def anonymous_sql(self, expression: exp.Anonymous) -> str:
        name, arguments = expression.name.lower(), expression.expressions
        if name == "values" and arguments:
            return f"excluded.{quote(arguments[0].name)}"
        if name in _DATE_SIGNS and len(arguments) == 2:
            return self._shift(arguments[0], _DATE_SIGNS[name], arguments[1])
        if name.startswith(" "):
            raise SqlError("no_function", function=name)
        return self.call(name, *arguments)

    def _shift(self, moment: exp.Expr, sign: str, interval: exp.Expr) -> str:
        amount = interval.this if isinstance(interval, exp.Interval) else interval
        unit = literal(interval.text("unit") or "day")
        return self.call(" shift", moment, f"{sign}({self.sql(amount)})", unit)

    def add_sql(self, expression: exp.Add) -> str:
        return self._arithmetic(expression, "+")

    def sub_sql(self, expression: exp.Sub) -> str:
        return self._arithmetic(expression, "-")

    def _arithmetic(self, node: exp.Add | exp.Sub, sign: str) -> str:
        if isinstance(node.right, exp.Interval):
            return self._shift(node.left, sign, node.right)
        return f"{self.sql(node.left)} {sign} {self.sql(node.right)}"

    def div_sql(self, expression: exp.Div) -> str:
        return self.call(" divide", expression.left, expression.right)

    def intdiv_sql(self, expression: exp.IntDiv) -> str:
        return self.call(" whole_divide", expression.left, expression.right)

    def dpipe_sql(self, expression: exp.DPipe) -> str:
        return f"{self.sql(expression.left)} || {self.sql(expression.right)}"

    def concat_sql(self, expression: exp.Concat) -> str:
        return self.call("concat", *expression.expressions)

    def like_sql(self, expression: exp.Like | exp.ILike) -> str:
        text, pattern = self.sql(expression.left), self.sql(expression.right)
        negation = "NOT " * bool(expression.args.get("negate"))
        if self.run.is_mysql or isinstance(expression, exp.ILike):
            return f"({negation}{text} LIKE {pattern} ESCAPE '\\')"
        return f"({negation}{self.call(' like', text, pattern)})"

    ilike_sql = like_sql

    def regexplike_sql(self, expression: exp.RegexpLike | exp.RegexpILike) -> str:
        ignores_case = self.run.is_mysql or isinstance(expression, exp.RegexpILike)
        return self.call(" matches", expression.this, expression.expression, f"{ignores_case:d}")

    regexpilike_sql = regexplike_sql

    def substring_sql(self, expression: exp.Substring) -> str:
        return self.call("substring", *map(expression.args.get, ("this", "start", "length")))

    def strposition_sql(self, expression: exp.StrPosition) -> str:
        return self.call("position", expression.args["substr"], expression.this)

    def trim_sql(self, expression: exp.Trim) -> str:
        side = {"LEADING": "l", "TRAILING": "r"}.get(expression.args.get("position", ""), "")
        return self.call(f"{side}trim", expression.this, expression.expression)

    def extract_sql(self, expression: exp.Extract) -> str:
        return self.call("extract", literal(expression.name), expression.expression)

    def groupconcat_sql(self, expression: exp.GroupConcat) -> str:
        value, flags, order = expression.this, "", "0"
        if isinstance(value, exp.Order):
            first, value = value.expressions[0], value.this
            flags, order = "r" * bool(first.args.get("desc")), self.sql(first, "this")
        if isinstance(value, exp.Distinct):
            value, flags = value.expressions[0], f"{flags}d"
        if "joined" not in self._defined:
            self._defined.add("joined")
            self.run.engine.define_aggregate("joined", functions.Concatenation)
        separator = self.sql(expression, "separator") or "','"
        return f"joined({self.sql(value)}, {separator}, '{flags}', {order})"

    def type_named(self, cast: exp.Cast) -> str:
        written = cast.to.sql("mysql" if self.run.is_mysql else "postgres").replace(", ", ",")
        return self.run.dialect.normal_type(written)

    def cast_sql(self, expression: exp.Cast, safe_prefix: str | None = None) -> str:
        kind, value = self.type_named(expression), expression.this
        if (scale := scale_of(kind)) is not None:
            return self.call("round", value, str(scale))
        if kind.startswith(("timestamp", "datetime")):
            return self.call(" timestamp", value)
        conversions = {"date": "date", "numeric": " number", "double precision": " number"}
        return (
            self.sql(value)
            if kind == "boolean"
            else self.call(conversions.get(kind, " text"), value)
        )

    def parameter_sql(self, expression: exp.Parameter) -> str:
        return literal(self.run.client.variables.get(expression.name.lower()))

    def sessionparameter_sql(self, expression: exp.SessionParameter) -> str:
        return literal(self.run.dialect.setting(self.run, expression.name))

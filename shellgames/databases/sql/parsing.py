"""sqlglot's parsers, made to keep function calls as they were written, and to stop when told."""

import logging
from collections.abc import Callable
from typing import Any, ClassVar

from sqlglot import Dialect, exp
from sqlglot.errors import ErrorLevel, SqlglotError
from sqlglot.parser import Parser
from sqlglot.parsers.mysql import MySQLParser
from sqlglot.parsers.postgres import PostgresParser
from sqlglot.tokenizer_core import Token

from shellgames.databases.sql.execution import Execution
from shellgames.databases.sql.results import SqlError

QUERY_CHARACTERS = 256 << 10  # the tokenizer cannot be stopped
WRITTEN = "written"  # in an expression's `meta`: its text, which MariaDB uses as a heading
_OWN_SYNTAX = (
    *("CAST", "CONVERT", "EXTRACT", "POSITION", "SUBSTRING", "TRIM"),
    *("GROUP_CONCAT", "STRING_AGG", "VALUES"),
)

logging.getLogger("sqlglot").disabled = True  # its warnings quote the visitor


class _Metered(Parser):
    run: Execution

    def _advance(self, times: int = 1) -> None:
        self.run.meter.check()
        super()._advance(times)

    def _parse_expression(self) -> exp.Expr | None:
        first, expression = self._curr, super()._parse_expression()
        if expression is not None:
            expression.meta[WRITTEN] = self.sql[
                first.start : min(self._prev.end + 1, first.start + 255)
            ]
        return expression

    def _parse_alias(self, this: exp.Expr | None, explicit: bool = False) -> exp.Expr | None:
        return this if isinstance(this, exp.Star) else super()._parse_alias(this, explicit)

    def raise_error(self, message: str, token: Token | None = None) -> None:
        blamed = token or self._curr
        self.position = blamed.start if blamed else len(self.sql)
        super().raise_error(message)

    def _warn_unsupported(self) -> None:
        self.raise_error("not a query")


def _kept(parsers: dict[str, Any], keeps: Callable[[str], bool]) -> dict[str, Any]:
    return {name: parse for name, parse in parsers.items() if keeps(name)}


class _MariaDb(_Metered, MySQLParser):
    FUNCTIONS: ClassVar = {}
    FUNCTION_PARSERS: ClassVar = _kept(MySQLParser.FUNCTION_PARSERS, _OWN_SYNTAX.__contains__)
    NO_PAREN_FUNCTION_PARSERS: ClassVar = _kept(Parser.NO_PAREN_FUNCTION_PARSERS, "CASE".__eq__)


class _PostgreSql(_Metered, PostgresParser):
    FUNCTIONS: ClassVar = {}
    FUNCTION_PARSERS: ClassVar = _kept(PostgresParser.FUNCTION_PARSERS, _OWN_SYNTAX.__contains__)
    NO_PAREN_FUNCTION_PARSERS: ClassVar = _kept(Parser.NO_PAREN_FUNCTION_PARSERS, "CASE".__eq__)


def parse(run: Execution, sql: str) -> exp.Expr:
    if len(sql) > QUERY_CHARACTERS:
        raise SqlError("too_long")
    dialect = Dialect.get_or_raise("mysql" if run.is_mysql else "postgres")
    parser = (_MariaDb if run.is_mysql else _PostgreSql)(ErrorLevel.IMMEDIATE, dialect=dialect)
    parser.run, parser.position = run, 0
    try:
        trees = parser.parse(dialect.tokenize(sql), sql)
    except (SqlglotError, ValueError, LookupError, AttributeError, TypeError):
        # It has builders that trust their input, and fail with whatever Python raises.
        trees = []
    if len(trees) != 1 or trees[0] is None:
        raise SqlError("syntax", position=parser.position + max(0, run.sql.find(sql)))
    return trees[0]

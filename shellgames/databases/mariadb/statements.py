"""MariaDB's own statements: variables, files and plugins."""

import errno
import posixpath

from shellgames.databases.mariadb import system
from shellgames.databases.mariadb.accounts import require_privilege, sees
from shellgames.databases.sql import writing
from shellgames.databases.sql.catalog import Value
from shellgames.databases.sql.delimited import Layout
from shellgames.databases.sql.execution import Execution, Match, Statements
from shellgames.databases.sql.results import Place, Result, SqlError, columns_of, result_of
from shellgames.databases.sql.scanning import text_of
from shellgames.posix.text import encode

STATEMENTS = Statements()
VARIABLES = 64  # of one connection

_LAYOUT = (
    r"(?: (?:fields|columns)(?: terminated by~(?P<separator>STRING)| escaped by~STRING"
    r"|(?: optionally)? enclosed by~(?P<enclosure>STRING))++)?"
    r"(?: lines terminated by~(?P<ending>STRING))?"
)


@STATEMENTS.on(r"use (NAME)")
def use(run: Execution, match: Match) -> Result:
    database = run.syntax.identifier(match[1])
    require_database(run, database)
    run.client.database = database
    return Result()


def require_database(run: Execution, database: str) -> None:
    if not sees(run.account, database):
        raise SqlError("database_denied", database=database)
    if database not in run.catalog.databases:
        raise SqlError("unknown_database", database=database)


@STATEMENTS.on(r"(?:(?:un)?lock tables?|do|kill|set (?:names|charset|transaction))\b.*")
def ignore(run: Execution, match: Match) -> Result:
    return Result()


@STATEMENTS.on(r"(?:flush|reset|purge) .*")
def flush(run: Execution, match: Match) -> Result:
    require_privilege(run, "RELOAD")
    return Result()


@STATEMENTS.on(r"set (?!password\b)(.*)")
def set_variables(run: Execution, match: Match) -> Result:
    for text in run.syntax.split(match[1]):
        pattern = r"(?:(?:@@)?(?:(?P<all>global)|session)[.\s]++|@@|(?P<own>@))?(\w{1,64})~:?=~(.+)"
        if not (one := run.match(pattern, text)):
            raise run.syntax_error(text)
        name, value = one[3].lower(), _evaluate(run, one[4])
        if one["all"]:
            require_privilege(run, "SUPER")
            system.change_setting(run, name, text_of(value))
        elif len(run.client.variables) < VARIABLES:
            run.client.variables[name if one["own"] else f"@{name}"] = value
    return Result()


def _evaluate(run: Execution, expression: str) -> Value:
    """What a dump sets is simple enough to need no parser."""
    if run.match(r"STRING|-?\d{1,18}", expression):
        return run.syntax.value(expression)
    if word := run.match(r"(@{0,2})(\w+)", expression):
        name = word[2].lower()
        if word[1] == "@@":
            return system.setting(run, name)
        return run.client.variables.get(name) if word[1] else name
    value: Value = writing.queries().select(run, f"select {expression}")[1][0][0]
    return value


def _path(run: Execution, literal: str) -> str:
    directory = f"{system.DATA_DIRECTORY}{run.client.database or ''}"
    return posixpath.join(directory, run.syntax.unquote(literal))


def _layout(run: Execution, match: Match) -> Layout:
    marks = {name: match[name] for name in ("separator", "enclosure", "ending")}
    given = {name: run.syntax.unquote(mark)[:4096] for name, mark in marks.items() if mark}
    separator, ending = given.get("separator", "\t"), given.get("ending", "\n")
    return Layout(separator, ending, given.get("enclosure", "")[:1], spells_escapes=False)


@STATEMENTS.on(
    r"(?P<head>select\b(?:STRING|[^'\"])*?)\binto (?:outfile|(?P<raw>dumpfile))~(?P<path>STRING)"
    rf"{_LAYOUT}(?P<tail>.*)"
)
def select_into_file(run: Execution, match: Match) -> Result:
    require_privilege(run, "FILE")
    rows = result_of(*writing.queries().select(run, match["head"] + match["tail"])).rows
    if match["raw"]:
        data = encode("".join(text or "\0" for row in rows[:1] for text in row))
    else:
        layout = _layout(run, match)
        if sum(map(len, rows)) * len(layout.separator + layout.ending) > 1 << 24:
            raise SqlError("full")
        data = layout.write(rows)
    return Result(affected=len(rows), output=(Place("file", _path(run, match["path"])), data))


@STATEMENTS.on(
    r"load data (?P<local>local )?infile~(?P<path>STRING)(?: ignore| replace)? into table "
    rf"(?P<table>TABLE){_LAYOUT}(?: ignore (?P<skipped>\d{{1,9}}) \w+)?"
)
def load_data(run: Execution, match: Match) -> Result:
    table = run.table(*run.place_of(match["table"]), "INSERT")
    if match["local"]:
        place = Place("client", run.syntax.unquote(match["path"]))
    else:
        require_privilege(run, "FILE")
        place = Place("file", _path(run, match["path"]))
    try:
        rows = [*_layout(run, match).read(run.read(place))][int(match["skipped"] or 0) :]
    except OSError as error:
        raise SqlError(
            "cannot_read", path=place.name, code=error.errno, reason=error.strerror
        ) from None
    width = len(table.columns)
    result = writing.insert(run, table, None, ([*row, *[None] * width][:width] for row in rows))[0]
    result.remark = f"Records: {len(rows)}  Deleted: 0  Skipped: 0  Warnings: 0"
    return result


@STATEMENTS.on(r"(?:create|install) (?:\w++ ){0,6}?soname~(?P<library>STRING)")
def load_library(run: Execution, match: Match) -> Result:
    if not run.account.may("INSERT", "mysql"):
        raise SqlError("database_denied", database="mysql")
    name = run.syntax.unquote(match["library"])
    try:
        run.read(Place("file", f"{system.setting(run, 'plugin_dir')!s}{name}"))
        reason = f"{errno.ENOEXEC}, invalid ELF header"
    except OSError as error:
        reason = f"{error.errno}, cannot open shared object file: {error.strerror}"
    raise SqlError("library", path=name, reason=reason)


@STATEMENTS.on(
    r"(create|drop) (?:or replace )?(?:definer~=~\S++ )?(function|procedure|trigger|event) "
    r"(?:if (?:not )?exists )?(TABLE).*"
)
def routine(run: Execution, match: Match) -> Result:
    """The operator learns of it, and it never runs."""
    database, name = run.place_of(match[3])
    run.require("CREATE", database, name)
    run.note(f"{match[2].lower()} {database}.{name}", match[1].lower())
    return Result()


@STATEMENTS.on(r"(optimize|analyze|check|repair) table (TABLE)")
def maintain(run: Execution, match: Match) -> Result:
    table = run.table(*run.place_of(match[2]), "SELECT")
    row = (table.full_name, match[1].lower(), "status", "OK")
    return result_of(columns_of("Table Op Msg_type Msg_text"), [row])

"""PostgreSQL's own statements: COPY, settings, and those that have nothing to do here."""

from shellgames.databases.postgresql import system
from shellgames.databases.sql import writing
from shellgames.databases.sql.delimited import Layout
from shellgames.databases.sql.execution import Execution, Match, Statements
from shellgames.databases.sql.results import Place, Result, SqlError, columns_of, result_of

STATEMENTS = Statements()
COPY = (
    r"copy(?: (?P<table>TABLE)(?:~\((?P<columns>[^()]++)\))?|~\((?P<query>.*)\))"
    r"~(?:to|(?P<reads>from)) (?:stdin|stdout|(?P<program>program~)?(?P<name>STRING))"
    r"(?P<options>.*)"
)


@STATEMENTS.on(COPY)
def copy(run: Execution, match: Match) -> Result:
    place, options = _place(run, match), match["options"].lower()
    delimiter = run.match(r".*delimiter (?:as )?(STRING).*", match["options"])
    usual = "," if "csv" in options else "\t"
    separator = run.syntax.unquote(delimiter[1])[:1] if delimiter else usual
    layout, header = Layout(separator, is_csv="csv" in options), "header" in options
    if not match["reads"]:
        query = match["query"] or f"select {match['columns'] or '*'} from {match['table']}"
        found = result_of(*writing.queries().select(run, query))
        names = [[column.name for column in found.columns]] * header
        return Result(f"COPY {len(found.rows)}", output=(place, layout.write(names + found.rows)))
    if not match["table"]:
        raise run.syntax_error(match["reads"])
    table = run.table(*run.place_of(match["table"]), "INSERT")
    try:
        rows = [*layout.read(run.read(place))][header:]
    except OSError as error:
        kind = "program" if place.kind == "program" else "cannot_read"
        raise SqlError(kind, path=place.name, code=error.errno, reason=error.strerror) from None
    columns = run.syntax.identifiers(match["columns"]) if match["columns"] else None
    return Result(f"COPY {writing.insert(run, table, columns, rows)[0].affected}")


def _place(run: Execution, match: Match) -> Place:
    if not match["name"]:
        return Place("client")
    place = Place("program" if match["program"] else "file", run.syntax.unquote(match["name"]))
    if "SUPERUSER" not in run.account.flags:
        if match["program"]:
            role, action = "pg_execute_server_program", "to or from an external program"
        elif match["reads"]:
            role, action = "pg_read_server_files", "from a file"
        else:
            role, action = "pg_write_server_files", "to a file"
        raise SqlError("copy_denied", role=role, action=action)
    if not (match["program"] or match["reads"] or place.name.startswith("/")):
        raise SqlError("relative_path")
    return place


@STATEMENTS.on(r"table (.*)")
def whole_table(run: Execution, match: Match) -> Result:
    return result_of(*writing.queries().select(run, f"select * from {match[1]}"))


@STATEMENTS.on(r"show (\w+)")
def show(run: Execution, match: Match) -> Result:
    if (name := match[1].lower()) == "all":
        return result_of(columns_of("name setting"), system.settings(run).items())
    return result_of(columns_of([name]), [[system.setting(run, name)]])


@STATEMENTS.on(r"alter system set (\w{1,64})~(?:=|to)~(.{1,1024})")
def alter_system(run: Execution, match: Match) -> Result:
    if "SUPERUSER" not in run.account.flags:
        raise SqlError("superuser", action="execute ALTER SYSTEM command")
    run.catalog.settings[match[1].lower()] = match[2].strip("'")
    run.note(f"setting {match[1].lower()}", match[2])
    return Result("ALTER SYSTEM")


@STATEMENTS.on(
    r"(create|alter|drop) (?:or replace )?"
    r"(function|procedure|trigger|extension|sequence|index|type|database|default) "
    r"(?:if (?:not )?exists )?(TABLE).*"
)
def other_object(run: Execution, match: Match) -> Result:
    """The operator learns of it, and nothing is made."""
    if match[2].lower() != "sequence":
        run.note(f"{match[2].lower()} {match[3]}", match[1].lower())
    return Result(f"{match[1]} {match[2]}".upper())


@STATEMENTS.on(r"(set|reset|vacuum|analyze|reindex|checkpoint|comment|do|discard|listen)\b.*")
def ignore(run: Execution, match: Match) -> Result:
    return Result(match[1].upper())

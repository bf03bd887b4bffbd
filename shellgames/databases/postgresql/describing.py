"""psql's `\\l`, `\\d` and their kin, which the real one answers from tables that we do not have."""

import fnmatch
from collections.abc import Iterator, Sequence

from shellgames.databases.postgresql import system
from shellgames.databases.sql.catalog import Key, Row, Table
from shellgames.databases.sql.execution import Execution, Match, Rows, Statements
from shellgames.databases.sql.functions import size_text, stored_bytes
from shellgames.databases.sql.results import Result, columns_of, result_of

STATEMENTS = Statements()
_PATTERN = r"S?(?P<more>\+)?(?: (?P<pattern>\S{1,128}?);?)?"
_ATTRIBUTES = {
    "SUPERUSER": "Superuser",
    "CREATEROLE": "Create role",
    "CREATEDB": "Create DB",
    "NOLOGIN": "Cannot login",
    "REPLICATION": "Replication",
    "BYPASSRLS": "Bypass RLS",
}


def _listing(title: str, names: str, rows: Rows, footer: Sequence[str] | None = None) -> Result:
    result = result_of(columns_of(names.split(",")), rows)
    result.title, result.footer = title, footer
    return result


def _wanted(match: Match, name: str) -> bool:
    return fnmatch.fnmatchcase(name, (match["pattern"] or "*").lower().rpartition(".")[2])


@STATEMENTS.on(rf"\\(?:l|list){_PATTERN}")
def list_databases(run: Execution, match: Match) -> Result:
    names = "Name,Owner,Encoding,Collate,Ctype,ICU Locale,Locale Provider,Access privileges"
    rows: list[Row] = []
    for name, owner in sorted(run.catalog.databases.items()):
        access = "=c/postgres\npostgres=CTc/postgres" * name.startswith("template")
        more = (size_text(stored_bytes(run, name)), "pg_default", "") if match["more"] else ()
        if _wanted(match, name):
            rows.append((name, owner, "UTF8", "C.UTF-8", "C.UTF-8", "", "libc", access, *more))
    return _listing(
        "List of databases", names + ",Size,Tablespace,Description" * bool(match["more"]), rows
    )


@STATEMENTS.on(rf"\\d[ug]{_PATTERN}")
def list_roles(run: Execution, match: Match) -> Result:
    rows = []
    for role in sorted(run.catalog.accounts, key=lambda role: role.name):
        flags = [*role.flags, "NOLOGIN" * ("LOGIN" not in role.flags)]
        if _wanted(match, role.name):
            rows.append(
                (role.name, ", ".join(t for f, t in _ATTRIBUTES.items() if f in flags), "{}")
            )
    return _listing("List of roles", "Role name,Attributes,Member of", rows, [])


@STATEMENTS.on(rf"\\d(?P<kind>[nfx]){_PATTERN}")
def list_others(run: Execution, match: Match) -> Result:
    if match["kind"] == "n":
        return _listing("List of schemas", "Name,Owner", [("public", "pg_database_owner")])
    if match["kind"] == "f":
        return _listing(
            "List of functions", "Schema,Name,Result data type,Argument data types,Type", []
        )
    row = ("plpgsql", "1.0", "pg_catalog", "PL/pgSQL procedural language")
    return _listing("List of installed extensions", "Name,Version,Schema,Description", [row])


def _relations(table: Table) -> Iterator[tuple[str, str]]:
    yield table.name, "table"
    yield from (
        (system.sequence_of(table, c), "sequence") for c in table.columns if c.auto_increment
    )
    yield from ((key.name, "index") for key in table.keys if key.kind != "foreign")


@STATEMENTS.on(rf"\\d(?-i:(?P<kinds>[tisvm]*)){_PATTERN}")
def list_relations(run: Execution, match: Match) -> Result:
    kinds, pattern = match["kinds"] or "ts", match["pattern"]
    missing = (
        f'Did not find any relation named "{pattern}".'
        if pattern
        else "Did not find any relations."
    )
    if pattern and not match["kinds"]:
        found = next((table for table in system.tables(run) if _wanted(match, table.name)), None)
        return _describe(run, found) if found else Result(title=missing, affected=-1)
    names = "Schema,Name,Type,Owner" + ",Table" * ("i" in kinds)
    names += ",Persistence,Access method,Size,Description" * bool(match["more"])
    rows: list[Row] = []
    for table in system.tables(run):
        more = ("permanent", "heap", size_text(stored_bytes(run, table.database, table.name)), "")
        tail = (table.owner, *[table.name] * ("i" in kinds), *more * bool(match["more"]))
        for name, kind in _relations(table):
            if kind[0] in kinds and _wanted(match, name):
                rows.append(("public", name, kind, *tail))
    return _listing("List of relations", names, sorted(rows)) if rows else Result(title=missing)


def reference_text(key: Key, schema: str = "") -> str:
    parent = f"{schema}{key.parent}({', '.join(key.parent_columns)})"
    return f"FOREIGN KEY ({', '.join(key.columns)}) REFERENCES {parent}{key.actions}"


def _describe(run: Execution, table: Table) -> Result:
    kinds = {"primary": "PRIMARY KEY, ", "unique": "UNIQUE CONSTRAINT, ", "index": ""}
    keys = sorted(table.keys_of(*kinds), key=lambda key: (key.kind != "primary", key.name))
    sections = {
        "Indexes:": [f'"{k.name}" {kinds[k.kind]}btree ({", ".join(k.columns)})' for k in keys],
        "Foreign-key constraints:": [
            f'"{key.name}" {reference_text(key)}' for key in table.keys_of("foreign")
        ],
        "Referenced by:": [
            f'TABLE "{child.name}" CONSTRAINT "{key.name}" {reference_text(key)}'
            for child, key in run.catalog.references_to(table)
        ],
    }
    footer = ["\n    ".join([title, *lines]) for title, lines in sections.items() if lines]
    rows = [
        (
            each.name,
            each.type,
            "",
            "not null" * (not each.nullable),
            system.default_text(table, each),
        )
        for each in table.columns
    ]
    names = "Column,Type,Collation,Nullable,Default"
    return _listing(f'Table "public.{table.name}"', names, rows, footer)

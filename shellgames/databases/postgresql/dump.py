"""What `pg_dump` and `pg_dumpall` write, in the plain format."""

import fnmatch
import hashlib
import re
import string
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shellgames.databases.postgresql import roles, system
from shellgames.databases.postgresql.describing import reference_text
from shellgames.databases.sql.catalog import ALL, Column, Table, is_numeric
from shellgames.databases.sql.delimited import Layout
from shellgames.databases.sql.execution import Execution
from shellgames.databases.sql.results import SqlError, result_of
from shellgames.posix.text import decode, encode

_SETTINGS = """SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

"""


class Request(NamedTuple):
    tables: Sequence[str] = ()  # patterns; none means all
    excluded: Sequence[str] = ()
    schema: bool = True
    data: bool = True
    inserts: bool = False
    owners: bool = True


def dump(run: Execution, request: Request) -> str:
    def matches(table: Table, patterns: Sequence[str]) -> bool:
        return any(fnmatch.fnmatch(table.name, p.removeprefix("public.")) for p in patterns)

    tables = [
        run.table(table.database, table.name, "SELECT")
        for table in system.tables(run)
        if matches(table, request.tables or ["*"]) and not matches(table, request.excluded)
    ]
    if request.tables and not tables:
        raise SqlError("no_table", table=request.tables[0])
    version, key = system.server_version(run.facts.version), _restriction_key(run)
    parts = [
        f"--\n-- PostgreSQL database dump\n--\n\n\\restrict {key}\n\n"
        f"-- Dumped from database version {version}\n-- Dumped by pg_dump version {version}\n\n",
        _SETTINGS,
    ]
    if request.schema and tables:
        parts.append("SET default_tablespace = '';\n\nSET default_table_access_method = heap;\n\n")
        parts += _definitions(tables, request)
    if request.data:
        parts += _data(run, tables, request)
    if request.schema:
        parts += [*_keys(tables), *_grants(run, tables)]
    return (
        "".join(parts) + f"--\n-- PostgreSQL database dump complete\n--\n\n\\unrestrict {key}\n\n"
    )


def dump_all(run: Execution, request: Request, *, only_roles: bool) -> str:
    if "SUPERUSER" not in run.account.flags:
        raise SqlError("denied", table="pg_authid")
    parts = ["--\n-- PostgreSQL database cluster dump\n--\n\n--\n-- Roles\n--\n\n"]
    for role in sorted(run.catalog.accounts, key=lambda role: role.name):
        first, *rest = (f if f in role.flags else f"NO{f}" for f in roles.ATTRIBUTES)
        hashed, name = roles.password_hash(run, role), _name(role.name)
        attributes = " ".join([first, "INHERIT", *rest]) + f" PASSWORD '{hashed}'" * bool(hashed)
        parts.append(f"CREATE ROLE {name};\nALTER ROLE {name} WITH {attributes};\n")
    for name, owner in sorted(run.catalog.databases.items()):
        if not only_roles and name != "template0":
            run.client.database = name
            parts.append(f'\n--\n-- Database "{name}" dump\n--\n\n')
            if name not in ("postgres", "template1"):
                parts.append(f"CREATE DATABASE {_name(name)} WITH OWNER = {_name(owner)};\n\n")
            parts.append(f"\\connect {_name(name)}\n\n{dump(run, request)}")
    return "".join(parts) + "\n--\n-- PostgreSQL database cluster dump complete\n--\n\n"


def _restriction_key(run: Execution) -> str:
    alphabet = string.ascii_letters + string.digits
    drawn = hashlib.shake_128(encode(f"{run.facts.hostname} {run.now}")).digest(63)
    return "".join(alphabet[byte % len(alphabet)] for byte in drawn)


def _name(name: str) -> str:
    return name if re.fullmatch(r"[a-z_][a-z\d_]*", name) else f'"{name}"'


def _entry(table: Table, name: str, kind: str, body: str) -> str:
    label = "Data for Name" if kind == "TABLE DATA" else "Name"
    heading = f"{label}: {name}; Type: {kind}; Schema: public; Owner: {table.owner}"
    return f"--\n-- {heading}\n--\n\n{body}\n\n\n"


def _counters(tables: Sequence[Table]) -> Iterator[tuple[Table, Column, str]]:
    for table in tables:
        for column in (column for column in table.columns if column.auto_increment):
            yield table, column, system.sequence_of(table, column)


def _definitions(tables: Sequence[Table], request: Request) -> Iterator[str]:
    def owned(table: Table, name: str) -> str:
        return (
            f"\n\n\nALTER TABLE public.{_name(name)} OWNER TO {_name(table.owner)};"
            * request.owners
        )

    def own_entry(table: Table, name: str, kind: str, body: str) -> str:
        return _entry(table, name, kind, body + owned(table, name))[
            : -1 if request.owners else None
        ]

    for table in tables:
        columns = ",\n".join(
            f"    {_name(column.name)} {column.type}"
            + f" DEFAULT {column.default}" * (column.default is not None)
            + " NOT NULL" * (not column.nullable)
            for column in table.columns
        )
        yield own_entry(
            table, table.name, "TABLE", f"CREATE TABLE public.{_name(table.name)} (\n{columns}\n);"
        )
        for _, column, name in _counters([table]):
            kind = ["AS integer"] * (column.type == "integer")
            options = [
                *kind,
                "START WITH 1",
                "INCREMENT BY 1",
                "NO MINVALUE",
                "NO MAXVALUE",
                "CACHE 1;",
            ]
            yield own_entry(
                table, name, "SEQUENCE", "\n    ".join([f"CREATE SEQUENCE public.{name}", *options])
            )
            owner = f"ALTER SEQUENCE public.{name} OWNED BY public.{table.name}.{column.name};"
            yield _entry(table, name, "SEQUENCE OWNED BY", owner)
    for table, column, name in _counters(tables):
        target = f"ALTER TABLE ONLY public.{_name(table.name)} ALTER COLUMN {_name(column.name)}"
        body = f"{target} SET DEFAULT nextval('public.{name}'::regclass);"
        yield _entry(table, f"{table.name} {column.name}", "DEFAULT", body)


def _data(run: Execution, tables: Sequence[Table], request: Request) -> Iterator[str]:
    for table in tables:
        run.meter.check()
        name, rows = (
            f"public.{_name(table.name)}",
            result_of(table.columns, run.engine.rows_of(table)).rows,
        )
        if request.inserts:
            values = (", ".join(map(_literal, row, table.columns)) for row in rows)
            body = "\n".join(f"INSERT INTO {name} VALUES ({each});" for each in values)
        else:
            columns = ", ".join(map(_name, table.column_names))
            body = f"COPY {name} ({columns}) FROM stdin;\n{decode(Layout().write(rows))}\\."
        yield _entry(table, table.name, "TABLE DATA", body)
    for table, _, name in _counters(tables):
        state = f"{table.next_id - 1}, true" if table.next_id > 1 else "1, false"
        yield _entry(
            table, name, "SEQUENCE SET", f"SELECT pg_catalog.setval('public.{name}', {state});"
        )


def _literal(text: str | None, column: Column) -> str:
    if text is None or column.type == "boolean":
        return {"t": "true", "f": "false"}.get(text or "", "NULL")
    return text if is_numeric(column.type) else "'" + text.replace("'", "''") + "'"


def _keys(tables: Sequence[Table]) -> Iterator[str]:
    for kinds in (("primary", "unique"), ("index",), ("foreign",)):
        pairs = [(table, key) for table in tables for key in table.keys_of(*kinds)]
        for table, key in sorted(pairs, key=lambda pair: pair[1].name):
            name, columns = f"public.{_name(table.name)}", ", ".join(map(_name, key.columns))
            if key.kind == "index":
                body = f"CREATE INDEX {key.name} ON {name} USING btree ({columns});"
                yield _entry(table, key.name, "INDEX", body)
                continue
            rule = {"primary": f"PRIMARY KEY ({columns})", "unique": f"UNIQUE ({columns})"}
            constraint = rule.get(key.kind) or reference_text(key, "public.")
            body = f"ALTER TABLE ONLY {name}\n    ADD CONSTRAINT {key.name} {constraint};"
            kind = "FK CONSTRAINT" if key.kind == "foreign" else "CONSTRAINT"
            yield _entry(table, f"{table.name} {key.name}", kind, body)


def _grants(run: Execution, tables: Sequence[Table]) -> Iterator[str]:
    for table in tables:
        lines = [
            f"GRANT {'ALL' if ALL in held else ','.join(held)} ON TABLE public.{_name(table.name)} "
            f"TO {_name(role.name)};"
            for role in run.catalog.accounts
            if (held := role.grants.get(table.full_name))
        ]
        if lines:
            yield _entry(table, f"TABLE {table.name}", "ACL", "\n".join(lines))

"""PostgreSQL's settings, and the tables in which it describes itself."""

import time
from collections.abc import Callable, Iterator

from shellgames.databases.postgresql.roles import password_hash
from shellgames.databases.sql.catalog import Account, Column, Row, Table, Value
from shellgames.databases.sql.execution import Execution, Rows, SystemTable
from shellgames.databases.sql.results import SqlError, columns_of

DATA_DIRECTORY = "/var/lib/postgresql/15/main"
CONFIGURATION_DIRECTORY = "/etc/postgresql/15/main"
_FIRST_OID = 16_384
_SETTINGS = {
    "archive_command": "(disabled)",
    "archive_mode": "off",
    "client_encoding": "UTF8",
    "config_file": f"{CONFIGURATION_DIRECTORY}/postgresql.conf",
    "data_directory": DATA_DIRECTORY,
    "hba_file": f"{CONFIGURATION_DIRECTORY}/pg_hba.conf",
    "listen_addresses": "localhost",
    "log_statement": "none",
    "max_connections": "100",
    "password_encryption": "scram-sha-256",
    "port": "5432",
    "search_path": '"$user", public',
    "server_encoding": "UTF8",
    "shared_preload_libraries": "",
    "timezone": "Etc/UTC",
    "wal_level": "replica",
    "work_mem": "4MB",
}


def server_version(package_version: str) -> str:
    return f"{package_version.partition('-')[0]} (Debian {package_version})"


def settings(run: Execution) -> dict[str, str]:
    own = {
        "server_version": server_version(run.facts.version),
        "is_superuser": "on" if "SUPERUSER" in run.account.flags else "off",
    }
    return dict(sorted({**_SETTINGS, **run.facts.settings, **own, **run.catalog.settings}.items()))


def setting(run: Execution, name: str) -> Value:
    if name == "version":
        compiler = "compiled by gcc (Debian 12.2.0-14+deb12u1) 12.2.0, 64-bit"
        return f"PostgreSQL {server_version(run.facts.version)} on x86_64-pc-linux-gnu, {compiler}"
    if (value := settings(run).get(name.lower())) is None:
        raise SqlError("no_setting", name=name)
    return value


def tables(run: Execution) -> list[Table]:
    return run.catalog.tables_in(run.client.database)


def sequence_of(table: Table, column: Column) -> str:
    return f"{table.name}_{column.name}_seq"


def default_text(table: Table, column: Column) -> str | None:
    counter = f"nextval('{sequence_of(table, column)}'::regclass)"
    return counter if column.auto_increment else column.default


def _oid(run: Execution, name: str) -> int:
    names = [role.name for role in run.catalog.accounts]
    return _FIRST_OID + names.index(name) - 1 if name in names[1:] else 10


def _has(role: Account, attributes: str) -> list[bool]:
    return [attribute in role.flags for attribute in attributes.split()]


def _users(run: Execution, *, hashes: bool) -> Iterator[Row]:
    for role in run.catalog.accounts:
        if "LOGIN" in role.flags:
            flags = _has(role, "CREATEDB SUPERUSER REPLICATION BYPASSRLS")
            password = password_hash(run, role) if hashes else "********"
            yield role.name, _oid(run, role.name), *flags, password, None, None


def _roles(run: Execution, *, hashes: bool) -> Iterator[Row]:
    for role in run.catalog.accounts:
        first, *flags, last = _has(
            role, "SUPERUSER CREATEROLE CREATEDB LOGIN REPLICATION BYPASSRLS"
        )
        password = password_hash(run, role) if hashes else "********"
        yield role.name, first, True, *flags, -1, password, None, last, None, _oid(run, role.name)


def _databases(run: Execution) -> Iterator[Row]:
    for index, (name, owner) in enumerate(run.catalog.databases.items()):
        oid = {"postgres": 5, "template1": 1, "template0": 4}.get(name, _FIRST_OID + index)
        flags = (name.startswith("template"), name != "template0")
        yield oid, name, _oid(run, owner), 6, "c", *flags, -1, "C.UTF-8", "C.UTF-8"


def _columns(run: Execution) -> Iterator[Row]:
    for table in tables(run):
        for place, column in enumerate(table.columns, start=1):
            where = (table.database, "public", table.name, column.name, place)
            null, kind = "YES" if column.nullable else "NO", column.type.partition("(")[0]
            yield *where, default_text(table, column), null, kind


def _activity(run: Execution) -> Rows:
    client, now = run.client, time.strftime("%Y-%m-%d %H:%M:%S+00", time.gmtime(run.now))
    address = None if client.peer == "[local]" else client.peer
    who = (client.database, client.number, client.user, "psql", address)
    return [(*who, now, now, "active", run.sql[:1023], "client backend")]


_USER = (
    "usename usesysid:int usecreatedb:boolean usesuper:boolean userepl:boolean "
    "usebypassrls:boolean passwd valuntil useconfig"
)
_ROLE = (
    "rolname rolsuper:boolean rolinherit:boolean rolcreaterole:boolean rolcreatedb:boolean "
    "rolcanlogin:boolean rolreplication:boolean rolconnlimit:int rolpassword rolvaliduntil "
    "rolbypassrls:boolean rolconfig oid:int"
)
_TABLES: dict[str, tuple[str, Callable[[Execution], Rows]]] = {
    "pg_shadow": (_USER, lambda run: _users(run, hashes=True)),
    "pg_user": (_USER, lambda run: _users(run, hashes=False)),
    "pg_authid": (_ROLE, lambda run: _roles(run, hashes=True)),
    "pg_roles": (_ROLE, lambda run: _roles(run, hashes=False)),
    "pg_database": (
        "oid:int datname datdba:int encoding:int datlocprovider datistemplate:boolean "
        "datallowconn:boolean datconnlimit:int datcollate datctype",
        _databases,
    ),
    "pg_tables": (
        "schemaname tablename tableowner tablespace hasindexes:boolean",
        lambda run: [("public", t.name, t.owner, None, bool(t.keys)) for t in tables(run)],
    ),
    "pg_stat_user_tables": (
        "schemaname relname n_live_tup:int n_dead_tup:int",
        lambda run: [("public", t.name, run.engine.count(t), 0) for t in tables(run)],
    ),
    "pg_settings": ("name setting", lambda run: settings(run).items()),
    "pg_extension": ("extname extversion", lambda _: [("plpgsql", "1.0")]),
    "pg_stat_activity": (
        "datname pid:int usename application_name client_addr backend_start query_start state "
        "query backend_type",
        _activity,
    ),
    "pg_stat_replication": (
        "pid:int usesysid:int usename application_name client_addr client_hostname "
        "client_port:int backend_start backend_xmin state sent_lsn write_lsn flush_lsn replay_lsn "
        "write_lag flush_lag replay_lag sync_priority:int sync_state reply_time",
        lambda _: (),
    ),
    "information_schema.tables": (
        "table_catalog table_schema table_name table_type",
        lambda run: [(t.database, "public", t.name, "BASE TABLE") for t in tables(run)],
    ),
    "information_schema.columns": (
        "table_catalog table_schema table_name column_name ordinal_position:int column_default "
        "is_nullable data_type",
        _columns,
    ),
    "information_schema.schemata": (
        "catalog_name schema_name",
        lambda run: [
            (run.client.database, name) for name in ("information_schema", "pg_catalog", "public")
        ],
    ),
}


def system_table(run: Execution, qualifier: str | None, name: str) -> SystemTable | None:
    known = _TABLES.get(name if qualifier in (None, "pg_catalog") else f"{qualifier}.{name}")
    if known and name in ("pg_shadow", "pg_authid") and "SUPERUSER" not in run.account.flags:
        raise SqlError("view_denied" if name == "pg_shadow" else "denied", table=name)
    return (columns_of(known[0]), [*known[1](run)]) if known else None

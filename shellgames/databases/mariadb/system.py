"""MariaDB's system variables, and the tables in which it describes itself."""

import json
import time
from collections.abc import Callable, Iterator

from shellgames.databases.mariadb.accounts import GRANTING, SOCKET, password_hash, sees
from shellgames.databases.sql import writing
from shellgames.databases.sql.catalog import Account, Column, Row, Table, Value
from shellgames.databases.sql.execution import Execution, Rows, SystemTable
from shellgames.databases.sql.functions import stored_bytes
from shellgames.databases.sql.results import SqlError, columns_of, shown
from shellgames.databases.sql.scanning import number_of

DATA_DIRECTORY = "/var/lib/mysql/"
SOCKET_PATH = "/run/mysqld/mysqld.sock"
COLLATION = "utf8mb4_general_ci"
MYSQL_TABLES = """column_stats columns_priv db event func general_log global_priv gtid_slave_pos
help_category help_keyword help_relation help_topic index_stats innodb_index_stats
innodb_table_stats plugin proc procs_priv proxies_priv roles_mapping servers slow_log table_stats
tables_priv time_zone time_zone_leap_second time_zone_name time_zone_transition
time_zone_transition_type transaction_registry user""".split()  # noqa: SIM905

_FIXED: dict[str, Value] = {
    "basedir": "/usr/",
    "bind_address": "127.0.0.1",
    "datadir": DATA_DIRECTORY,
    "have_ssl": "DISABLED",
    "log_bin": "OFF",
    "log_error": None,
    "lower_case_table_names": 0,
    "pid_file": "/run/mysqld/mysqld.pid",
    "plugin_dir": "/usr/lib/mysql/plugin/",
    "port": 3306,
    "protocol_version": 10,
    "secure_file_priv": None,
    "skip_networking": "OFF",
    "socket": SOCKET_PATH,
    "system_time_zone": "UTC",
    "tmpdir": "/tmp",
    "version_comment": "Debian 12",
    "version_compile_machine": "x86_64",
    "version_compile_os": "debian-linux-gnu",
}
_STATEMENT_SHARES = {"select": 2, "insert": 900, "update": 1500, "delete": 40_000, "commit": 2000}
_TUNABLES = """
auto_increment_increment=1 back_log=80 binlog_cache_size=32768 bulk_insert_buffer_size=8388608
connect_timeout=10 expire_logs_days=10 group_concat_max_len=1048576 innodb_flush_log_at_trx_commit=1
innodb_io_capacity=200 innodb_io_capacity_max=2000 innodb_lock_wait_timeout=50
innodb_log_buffer_size=16777216 innodb_log_file_size=100663296 innodb_open_files=2000
innodb_page_size=16384 innodb_read_io_threads=4 innodb_write_io_threads=4 interactive_timeout=28800
join_buffer_size=262144 key_buffer_size=134217728 lock_wait_timeout=86400 log_warnings=2
long_query_time=10 max_binlog_size=1073741824 max_connect_errors=100 max_heap_table_size=16777216
max_user_connections=0 net_buffer_length=16384 net_read_timeout=30 net_write_timeout=60
open_files_limit=32184 query_cache_limit=1048576 query_cache_size=1048576 read_buffer_size=131072
read_rnd_buffer_size=262144 sort_buffer_size=2097152 sync_binlog=0 table_definition_cache=400
table_open_cache=2000 thread_cache_size=151 thread_stack=299008 tmp_table_size=16777216
"""
_CHANGEABLE: dict[str, Value] = {
    **{f"character_set_{side}": "utf8mb3" for side in ("client", "connection", "results")},
    **{f"character_set_{side}": "utf8mb4" for side in ("database", "server")},
    **{f"collation_{side}": COLLATION for side in ("database", "server")},
    **dict.fromkeys(("autocommit", "foreign_key_checks", "local_infile", "sql_notes"), "ON"),
    **dict.fromkeys(("event_scheduler", "general_log", "read_only", "slow_query_log"), "OFF"),
    **{name: int(value) for name, value in (each.split("=") for each in _TUNABLES.split())},
    "collation_connection": "utf8mb3_general_ci",
    "default_storage_engine": "InnoDB",
    "innodb_buffer_pool_size": 134_217_728,
    "log_bin_trust_function_creators": "OFF",
    "log_output": "FILE",
    "max_allowed_packet": 16_777_216,
    "max_connections": 151,
    "server_id": 1,
    "sql_mode": "STRICT_TRANS_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_AUTO_CREATE_USER,"
    "NO_ENGINE_SUBSTITUTION",
    "time_zone": "SYSTEM",
    "tx_isolation": "REPEATABLE-READ",
    "unique_checks": "ON",
    "wait_timeout": 28_800,
}
_PRIVILEGES = """Select Insert Update Delete Create Drop Reload Shutdown Process File Grant
References Index Alter Show_db Super Create_tmp_table Lock_tables Execute Repl_slave Repl_client
Create_view Show_view Create_routine Alter_routine Create_user Event Trigger Create_tablespace
Delete_history""".split()  # noqa: SIM905


def server_version(package_version: str) -> str:
    """Turn `1:10.11.18-0+deb12u1` into `10.11.18-MariaDB-0+deb12u1`."""
    return package_version.rpartition(":")[2].replace("-", "-MariaDB-", 1)


def settings(run: Execution) -> dict[str, Value]:
    host = run.facts.hostname
    own: dict[str, Value] = {
        "hostname": host,
        "version": server_version(run.facts.version),
        "general_log_file": f"{host}.log",
        "slow_query_log_file": f"{host}-slow.log",
    }
    return dict(sorted({**_FIXED, **_CHANGEABLE, **own, **run.catalog.settings}.items()))


def setting(run: Execution, name: str) -> Value:
    every = settings(run)
    if name.lower() not in every:
        raise SqlError("no_setting", name=name)
    value = run.client.variables.get(f"@{name.lower()}", every[name.lower()])
    return {"ON": 1, "OFF": 0}.get(value, value) if isinstance(value, str) else value


def change_setting(run: Execution, name: str, value: str) -> None:
    setting(run, name)
    if name in (*_FIXED, "hostname", "version"):
        raise SqlError("read_only", name=name)
    if settings(run)[name] in ("ON", "OFF"):
        value = "ON" if value.lower() in ("1", "on", "true") else "OFF"
    run.catalog.settings[name] = value[:1024]
    run.note(f"setting {name}", value[:1024])


def status(run: Execution) -> dict[str, int]:
    uptime = int(run.now - run.facts.started)
    questions = 41 + uptime * 2 // 7
    counts = {
        **dict.fromkeys(("Aborted_clients", "Aborted_connects", "Slow_queries"), 0),
        **dict.fromkeys(("Threads_connected", "Threads_running"), 1),
        **dict.fromkeys(("Queries", "Questions"), questions),
        **{f"Com_{verb}": questions // share for verb, share in _STATEMENT_SHARES.items()},
        "Bytes_received": questions * 118,
        "Bytes_sent": questions * 2210,
        "Connections": run.client.number,
        "Created_tmp_disk_tables": questions // 9000,
        "Created_tmp_tables": questions // 60,
        "Innodb_buffer_pool_pages_data": 812,
        "Innodb_buffer_pool_pages_free": 7300,
        "Innodb_buffer_pool_pages_total": 8112,
        "Innodb_buffer_pool_read_requests": questions * 47,
        "Innodb_buffer_pool_reads": 640,
        "Max_used_connections": 5,
        "Open_tables": 30 + len(run.catalog.tables),
        "Opened_tables": 37 + len(run.catalog.tables),
        "Threads_cached": 3,
        "Uptime": uptime,
    }
    return dict(sorted(counts.items()))


def databases(run: Execution) -> list[str]:
    return sorted(name for name in run.catalog.databases if sees(run.account, name))


def tables(run: Execution) -> list[Table]:
    return [table for name in databases(run) for table in run.catalog.tables_in(name)]


def key_mark(table: Table, column: Column) -> str:
    for key in table.keys_of("primary", "unique", "index"):
        if key.kind == "primary" and column.name in key.columns:
            return "PRI"
        if key.columns[0] == column.name:
            return "UNI" if key.kind == "unique" and len(key.columns) == 1 else "MUL"
    return ""


def described(run: Execution, table: Table, column: Column) -> Row:
    """Return what DESCRIBE says of a column."""
    default = column.default
    if default and default[0] in "'\"":
        default = shown(writing.default_of(run, column))
    null, extra = "YES" if column.nullable else "NO", "auto_increment" * column.auto_increment
    return column.name, column.type, null, key_mark(table, column), default, extra


def table_status(run: Execution, table: Table) -> Row:
    count, size = run.engine.count(table), 2 * stored_bytes(run, table.database, table.name)
    counter = table.next_id if any(each.auto_increment for each in table.columns) else None
    created = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(table.created))
    indexes = 16_384 * len(table.keys_of("unique", "index"))
    sizes = (count, size // count if count else 0, size, 0, indexes, 0, counter)
    return table.name, "InnoDB", 10, "Dynamic", *sizes, created, None, None, COLLATION, None, "", ""


def _columns(run: Execution) -> Iterator[Row]:
    for table in tables(run):
        for position, column in enumerate(table.columns, start=1):
            name, kind, null, key, _, extra = described(run, table, column)
            plain, _, size = column.type.partition("(")
            width = number_of(size) if plain.endswith("char") else None
            where = ("def", table.database, table.name, name, position)
            yield *where, column.default, null, plain, width, kind, key, extra, ""


def _marks(account: Account, database: str = "*") -> list[str]:
    names = (GRANTING if name == "Grant" else name.upper() for name in _PRIVILEGES)
    return ["Y" if account.may(name, database) else "N" for name in names]


def _users(run: Execution) -> Iterator[Row]:
    for account in run.catalog.accounts:
        hashed, expired = password_hash(run, account), "Y" if "locked" in account.flags else "N"
        rest = ("", "", "", "", 0, 0, 0, 0, "mysql_native_password", hashed, expired, "N", "", 0)
        yield account.host, account.name, hashed, *_marks(account), *rest


def _global_privileges(run: Execution) -> Iterator[Row]:
    for account in run.catalog.accounts:
        details: dict[str, object] = {
            "access": (1 << 64) - 1 if account.may("SUPER") else 0,
            "plugin": "mysql_native_password",
            "authentication_string": password_hash(run, account),
        }
        if SOCKET in account.flags:
            details["auth_or"] = [{}, {"plugin": SOCKET}]
        yield account.host, account.name, json.dumps(details, separators=(",", ":"))


def _database_privileges(run: Execution) -> Iterator[Row]:
    for account in run.catalog.accounts:
        for database in (scope[:-2] for scope in account.grants if scope.endswith(".*")):
            if database != "*":
                yield account.host, database, account.name, *_marks(account, database)[:6]


def processes(run: Execution) -> Rows:
    client = run.client
    who = (client.number, client.user, client.peer, client.database)
    return [(*who, "Query", 0, "starting", run.sql[:100], 0)]


_PRIVILEGE_COLUMNS = [f"{name}_priv" for name in _PRIVILEGES]
_TABLES: dict[str, tuple[str, Callable[[Execution], Rows]]] = {
    "information_schema.schemata": (
        "CATALOG_NAME SCHEMA_NAME DEFAULT_CHARACTER_SET_NAME DEFAULT_COLLATION_NAME SQL_PATH "
        "SCHEMA_COMMENT",
        lambda run: [("def", name, "utf8mb4", COLLATION, None, "") for name in databases(run)],
    ),
    "information_schema.tables": (
        "TABLE_CATALOG TABLE_SCHEMA TABLE_NAME TABLE_TYPE ENGINE VERSION:int ROW_FORMAT "
        "TABLE_ROWS:int AVG_ROW_LENGTH:int DATA_LENGTH:int MAX_DATA_LENGTH:int INDEX_LENGTH:int "
        "DATA_FREE:int AUTO_INCREMENT:int CREATE_TIME UPDATE_TIME CHECK_TIME TABLE_COLLATION "
        "CHECKSUM CREATE_OPTIONS TABLE_COMMENT",
        lambda run: (
            ("def", table.database, table.name, "BASE TABLE", *table_status(run, table)[1:])
            for table in tables(run)
        ),
    ),
    "information_schema.columns": (
        "TABLE_CATALOG TABLE_SCHEMA TABLE_NAME COLUMN_NAME ORDINAL_POSITION:int COLUMN_DEFAULT "
        "IS_NULLABLE DATA_TYPE CHARACTER_MAXIMUM_LENGTH:int COLUMN_TYPE COLUMN_KEY EXTRA "
        "COLUMN_COMMENT",
        _columns,
    ),
    "information_schema.processlist": (
        "ID:int USER HOST DB COMMAND TIME:int STATE INFO PROGRESS:decimal(7,3)",
        processes,
    ),
    "information_schema.global_variables": (
        "VARIABLE_NAME VARIABLE_VALUE",
        lambda run: [(name.upper(), value) for name, value in settings(run).items()],
    ),
    "information_schema.user_privileges": (
        "GRANTEE TABLE_CATALOG PRIVILEGE_TYPE IS_GRANTABLE",
        lambda run: [
            (
                f"'{run.client.user}'@'{run.client.host}'",
                "def",
                name,
                "NO" if name == "USAGE" else "YES",
            )
            for name in [*filter(run.account.may, map(str.upper, _PRIVILEGES[:10]))] or ["USAGE"]
        ],
    ),
    "mysql.user": (
        f"Host User Password {' '.join(_PRIVILEGE_COLUMNS)} ssl_type ssl_cipher x509_issuer "
        "x509_subject max_questions:int max_updates:int max_connections:int "
        "max_user_connections:int plugin authentication_string password_expired is_role "
        "default_role max_statement_time:decimal(12,6)",
        _users,
    ),
    "mysql.global_priv": ("Host User Priv", _global_privileges),
    "mysql.db": (f"Host Db User {' '.join(_PRIVILEGE_COLUMNS[:6])}", _database_privileges),
    "mysql.func": ("name ret:int dl type", lambda _: ()),
}


def table_names(run: Execution, database: str) -> list[str]:
    if database == "information_schema":
        return [name.partition(".")[2].upper() for name in _TABLES if name.startswith(database)]
    own = [table.name for table in run.catalog.tables_in(database)]
    return sorted(own + MYSQL_TABLES * (database == "mysql"))


def system_table(run: Execution, qualifier: str | None, name: str) -> SystemTable | None:
    database = (qualifier or run.client.database or "").lower()
    known = _TABLES.get(f"{database}.{name.lower()}")
    if database == "mysql" and name in MYSQL_TABLES:
        run.require("SELECT", database, name)
        known = known or ("name", lambda _: ())
    return (columns_of(known[0]), [*known[1](run)]) if known else None

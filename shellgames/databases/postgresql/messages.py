"""PostgreSQL's errors: the severity, and the text."""

_ANYONE = (
    "\nHINT:  Anyone can COPY to stdout or from stdin. psql's \\copy command also works for anyone."
)
MESSAGES = {
    "syntax": "ERROR syntax error at {near}",
    "too_long": "ERROR out of memory",
    "too_deep": "ERROR stack depth limit exceeded",
    "timeout": "ERROR canceling statement due to statement timeout",
    "full": "ERROR could not extend file: No space left on device\nHINT:  Check free disk space.",
    "gone": "FATAL terminating connection due to administrator command",
    "aborted": "ERROR current transaction is aborted, commands ignored until end of transaction "
    "block",
    "password": 'FATAL password authentication failed for user "{user}"',
    "peer": 'FATAL Peer authentication failed for user "{user}"',
    "host": 'FATAL no pg_hba.conf entry for host "{peer}", user "{user}", database "{database}", '
    "SSL encryption",
    "unknown_role": 'FATAL role "{user}" does not exist',
    "no_login": 'FATAL role "{user}" is not permitted to log in',
    "unknown_database": 'FATAL database "{database}" does not exist',
    "denied": "ERROR permission denied for table {table}",
    "view_denied": "ERROR permission denied for view {table}",
    "function_denied": "ERROR permission denied for function {function}",
    "database_denied": "ERROR permission denied to {verb} database",
    "role_denied": "ERROR permission denied to {verb} role",
    "superuser": "ERROR must be superuser to {action}",
    "copy_denied": "ERROR must be superuser or have privileges of the {role} role to COPY {action}"
    + _ANYONE,
    "database_exists": 'ERROR database "{database}" already exists',
    "database_open": "ERROR cannot drop the currently open database",
    "cannot_drop_database": 'ERROR database "{database}" does not exist',
    "no_table": 'ERROR relation "{table}" does not exist',
    "table_exists": 'ERROR relation "{table}" already exists',
    "cannot_drop_table": 'ERROR table "{table}" does not exist',
    "table_referenced": "ERROR cannot drop table {table} because other objects depend on it\n"
    "DETAIL:  constraint {key} on table {child} depends on table {table}\n"
    "HINT:  Use DROP ... CASCADE to drop the dependent objects too.",
    "no_column": 'ERROR column "{column}" does not exist',
    "column_exists": 'ERROR column "{column}" of relation "{table}" already exists',
    "too_many_columns": "ERROR tables can have at most 1600 columns",
    "ambiguous": 'ERROR column reference "{column}" is ambiguous',
    "no_function": "ERROR function {function}() does not exist\nHINT:  No function matches the "
    "given name and argument types. You might need to add explicit type casts.",
    "no_setting": 'ERROR unrecognized configuration parameter "{name}"',
    "union": "ERROR each UNION query must have the same number of columns",
    "division_by_zero": "ERROR division by zero",
    "duplicate": 'ERROR duplicate key value violates unique constraint "{key}"\n'
    "DETAIL:  Key ({columns})=({value}) already exists.",
    "null": 'ERROR null value in column "{column}" of relation "{table}" violates not-null '
    "constraint\nDETAIL:  Failing row contains ({row}).",
    "too_few_values": "ERROR INSERT has more target columns than expressions",
    "too_many_values": "ERROR INSERT has more expressions than target columns",
    "bad_value": 'ERROR invalid input syntax for type {type}: "{value}"',
    "value_too_long": "ERROR value too long for type {type}",
    "no_parent": 'ERROR insert or update on table "{child}" violates foreign key constraint '
    '"{key}"\nDETAIL:  Key ({columns})=({value}) is not present in table "{parent}".',
    "has_children": 'ERROR update or delete on table "{parent}" violates foreign key constraint '
    '"{key}" on table "{child}"\n'
    'DETAIL:  Key ({columns})=({value}) is still referenced from table "{child}".',
    "role_exists": 'ERROR role "{name}" already exists',
    "no_role": 'ERROR role "{name}" does not exist',
    "cannot_read": 'ERROR could not open file "{path}" for reading: {reason}',
    "cannot_write": 'ERROR could not open file "{path}" for writing: {reason}\nHINT:  COPY TO '
    "instructs the PostgreSQL server process to write a file. You may want a client-side facility "
    "such as psql's \\copy.",
    "program": 'ERROR program "{path}" failed\nDETAIL:  child process exited with exit code {code}',
    "relative_path": "ERROR relative path not allowed for COPY to file",
}

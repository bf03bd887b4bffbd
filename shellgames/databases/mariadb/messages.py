"""MariaDB's errors: the number and SQLSTATE, and the text."""

_FOREIGN_KEY = "a foreign key constraint fails (`{database}`.`{child}`, {definition})"
_COUNT = "1136/21S01 Column count doesn't match value count at row {row}"
MESSAGES = {
    "syntax": "1064/42000 You have an error in your SQL syntax; check the manual that corresponds "
    "to your MariaDB server version for the right syntax to use near '{rest}' at line {line}",
    "too_long": "1153/08S01 Got a packet bigger than 'max_allowed_packet' bytes",
    "too_deep": "1473/HY000 Too high level of nesting for select",
    "timeout": "1969/70100 Query execution was interrupted (max_statement_time exceeded)",
    "full": "1114/HY000 The table '#sql-temptable' is full",
    "gone": "2013/HY000 Lost connection to server during query",
    "password": "1045/28000 Access denied for user '{user}'@'{peer}' (using password: {used})",
    "socket": "1698/28000 Access denied for user '{user}'@'{peer}'",
    "host": "1130/HY000 Host '{peer}' is not allowed to connect to this MariaDB server",
    "denied": "1142/42000 {privilege} command denied to user '{user}'@'{peer}' for table "
    "`{database}`.`{table}`",
    "database_denied": "1044/42000 Access denied for user '{user}'@'{host}' to database "
    "'{database}'",
    "privilege": "1227/42000 Access denied; you need (at least one of) the {privilege} "
    "privilege(s) for this operation",
    "no_database": "1046/3D000 No database selected",
    "unknown_database": "1049/42000 Unknown database '{database}'",
    "database_exists": "1007/HY000 Can't create database '{database}'; database exists",
    "cannot_drop_database": "1008/HY000 Can't drop database '{database}'; database doesn't exist",
    "no_table": "1146/42S02 Table '{database}.{table}' doesn't exist",
    "table_exists": "1050/42S01 Table '{table}' already exists",
    "cannot_drop_table": "1051/42S02 Unknown table '{database}.{table}'",
    "table_referenced": "1451/23000 Cannot delete or update a parent row: a foreign key "
    "constraint fails",
    "no_column": "1054/42S22 Unknown column '{column}' in '{clause}'",
    "column_exists": "1060/42S21 Duplicate column name '{column}'",
    "too_many_columns": "1117/HY000 Too many columns",
    "ambiguous": "1052/23000 Column '{column}' in {clause} is ambiguous",
    "no_function": "1305/42000 FUNCTION {database}.{function} does not exist",
    "no_setting": "1193/HY000 Unknown system variable '{name}'",
    "read_only": "1238/HY000 Variable '{name}' is a read only variable",
    "union": "1222/21000 The used SELECT statements have a different number of columns",
    "duplicate": "1062/23000 Duplicate entry '{value}' for key '{key}'",
    "null": "1048/23000 Column '{column}' cannot be null",
    "no_default": "1364/HY000 Field '{column}' doesn't have a default value",
    "too_few_values": _COUNT,
    "too_many_values": _COUNT,
    "bad_value": "1366/22007 Incorrect {type} value: '{value}' for column "
    "`{database}`.`{table}`.`{column}` at row 1",
    "value_too_long": "1406/22001 Data too long for column '{column}' at row 1",
    "no_parent": f"1452/23000 Cannot add or update a child row: {_FOREIGN_KEY}",
    "has_children": f"1451/23000 Cannot delete or update a parent row: {_FOREIGN_KEY}",
    "account": "1396/HY000 Operation {verb} USER failed for '{name}'@'{host}'",
    "no_account": "1133/28000 Can't find any matching row in the user table",
    "no_grant": "1141/42000 There is no such grant defined for user '{name}' on host '{host}'",
    "file_exists": "1086/HY000 File '{path}' already exists",
    "cannot_write": "1/HY000 Can't create/write to file '{path}' (Errcode: {code} \"{reason}\")",
    "cannot_read": "13/HY000 Can't get stat of '{path}' (Errcode: {code} \"{reason}\")",
    "library": "1126/HY000 Can't open shared library '{path}' (errno: {reason})",
}

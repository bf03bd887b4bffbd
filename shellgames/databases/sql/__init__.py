"""What MariaDB and PostgreSQL share: a catalog, rows in SQLite, and standard statements."""

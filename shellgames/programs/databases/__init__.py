"""The clients of MariaDB, PostgreSQL and Redis, and their servers' dealings with the decoy."""

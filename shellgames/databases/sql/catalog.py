"""What a server knows besides its rows: databases, tables, accounts and settings.

It is stored with the view as JSON, so a new field needs a default.
"""

import re
from typing import Literal, TypeAlias

from pydantic import BaseModel, Field

Value: TypeAlias = int | float | str | bytes | None
Row: TypeAlias = tuple[Value, ...]
ALL = "ALL PRIVILEGES"
EVERYTHING = "*.*"

_INTEGER = re.compile(r"(tiny|small|medium|big)?int(eger|[248])?\b|oid")
_DECIMAL = re.compile(r"(?:decimal|numeric)(?:\(\d+,(\d{1,2})\))?")


def is_integer(type_name: str) -> bool:
    return bool(_INTEGER.match(type_name))


def is_numeric(type_name: str) -> bool:
    return is_integer(type_name) or type_name.startswith(("dec", "num", "float", "double", "real"))


def scale_of(type_name: str) -> int | None:
    """Return how many digits follow the point, where the type fixes that."""
    decimal = _DECIMAL.match(type_name)
    return int(decimal[1]) if decimal and decimal[1] else 0 if is_integer(type_name) else None


class Column(BaseModel):
    name: str
    type: str = "text"  # as the server prints it
    nullable: bool = True
    default: str | None = None  # in SQL
    auto_increment: bool = False


class Key(BaseModel):
    name: str
    kind: Literal["primary", "unique", "index", "foreign"]
    columns: list[str]
    parent: str = ""
    parent_columns: list[str] = Field(default_factory=list)
    actions: str = ""  # such as " ON DELETE CASCADE"


class Table(BaseModel):
    database: str
    name: str
    columns: list[Column] = Field(default_factory=list)
    keys: list[Key] = Field(default_factory=list)
    owner: str = ""
    next_id: int = 1
    created: float = 0

    @property
    def full_name(self) -> str:
        return f"{self.database}.{self.name}"

    @property
    def column_names(self) -> list[str]:
        return [column.name for column in self.columns]

    def column(self, name: str) -> Column | None:
        return next((each for each in self.columns if each.name.lower() == name.lower()), None)

    def keys_of(self, *kinds: str) -> list[Key]:
        return [key for kind in kinds for key in self.keys if key.kind == kind]


class Account(BaseModel):
    name: str
    host: str = "%"
    password: str = ""  # as it was typed, or a hash if it was given as one
    secret: str | None = None  # the name of the bait password that opens it instead
    flags: list[str] = Field(default_factory=list)  # such as unix_socket or SUPERUSER
    grants: dict[str, list[str]] = Field(default_factory=dict)  # by "*.*", "db.*" or "db.table"

    def may(self, privilege: str, database: str = "*", table: str = "*") -> bool:
        wanted = {privilege} if privilege == "GRANT OPTION" else {privilege, ALL}
        scopes = (EVERYTHING, f"{database}.*", f"{database}.{table}")
        granted = any(wanted & {*self.grants.get(scope, ())} for scope in scopes)
        return granted or "SUPERUSER" in self.flags


class Catalog(BaseModel):
    databases: dict[str, str] = Field(default_factory=dict)  # the owner of each
    tables: list[Table] = Field(default_factory=list)
    accounts: list[Account] = Field(default_factory=list)
    settings: dict[str, str] = Field(default_factory=dict)  # those that were changed

    def table(self, database: str | None, name: str) -> Table | None:
        return next((t for t in self.tables if (t.database, t.name) == (database, name)), None)

    def tables_in(self, database: str | None) -> list[Table]:
        return sorted((t for t in self.tables if t.database == database), key=lambda t: t.name)

    def account(self, name: str, host: str = "%") -> Account | None:
        return next((a for a in self.accounts if (a.name, a.host) == (name, host)), None)

    def references_to(self, parent: Table) -> list[tuple[Table, Key]]:
        tables = self.tables_in(parent.database)
        return [(t, key) for t in tables for key in t.keys if key.parent == parent.name]

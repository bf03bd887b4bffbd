"""PostgreSQL 15, as Debian 12 sets it up."""

from shellgames.databases.postgresql import describing, roles, statements, system
from shellgames.databases.postgresql.messages import MESSAGES
from shellgames.databases.sql import definitions, writing
from shellgames.databases.sql.execution import Dialect
from shellgames.databases.sql.scanning import Syntax

_SYNONYMS = {
    **dict.fromkeys(("int", "int4", "serial"), "integer"),
    **dict.fromkeys(("int8", "bigserial"), "bigint"),
    **dict.fromkeys(("float", "float8"), "double precision"),
    "int2": "smallint",
    "bool": "boolean",
    "decimal": "numeric",
    "char": "character",
    "varchar": "character varying",
    "timestamp": "timestamp without time zone",
    "timestamptz": "timestamp with time zone",
}


def _normal_type(written: str) -> str:
    name, parenthesis, size = " ".join(written.lower().split()).partition("(")
    return _SYNONYMS.get(name.strip(), name.strip()) + parenthesis + size.replace(", ", ",")


POSTGRESQL = Dialect(
    "postgresql",
    Syntax(mysql=False),
    [
        *writing.STATEMENTS,
        *definitions.STATEMENTS,
        *roles.STATEMENTS,
        *statements.STATEMENTS,
        *describing.STATEMENTS,
    ],
    MESSAGES,
    roles.initial_catalog,
    _normal_type,
    system.system_table,
    system.setting,
)

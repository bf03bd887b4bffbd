"""MariaDB 10.11, as Debian 12 sets it up."""

import re

from shellgames.databases.mariadb import accounts, showing, statements, system
from shellgames.databases.mariadb.messages import MESSAGES
from shellgames.databases.sql import definitions, writing
from shellgames.databases.sql.execution import Dialect
from shellgames.databases.sql.scanning import Syntax

_SYNONYMS = {
    "integer": "int",
    "bool": "tinyint(1)",
    "boolean": "tinyint(1)",
    "numeric": "decimal",
    "signed": "bigint",
    "unsigned": "bigint",
    "real": "double",
    "json": "longtext",
    "serial": "bigint unsigned",
}
_WIDTHS = {"tinyint": 4, "smallint": 6, "mediumint": 9, "int": 11, "bigint": 20}


def _normal_type(written: str) -> str:
    name = re.split(r"\W", written)[0]
    name, _, rest = (_SYNONYMS.get(name.lower(), name.lower()) + written[len(name) :]).partition(
        "("
    )
    if rest:
        return f"{name.strip()}({rest if name == 'enum' else rest.lower().replace(', ', ',')}"
    name, space, rest = name.lower().partition(" ")
    if name in _WIDTHS:
        return f"{name}({_WIDTHS[name] - (bool(rest) and name != 'bigint')}){space}{rest}"
    return "decimal(10,0)" if name == "decimal" else f"{name}{space}{rest}"


MARIADB = Dialect(
    "mariadb",
    Syntax(mysql=True),
    [
        *statements.STATEMENTS,
        *writing.STATEMENTS,
        *definitions.STATEMENTS,
        *accounts.STATEMENTS,
        *showing.STATEMENTS,
    ],
    MESSAGES,
    accounts.initial_catalog,
    _normal_type,
    system.system_table,
    system.setting,
)

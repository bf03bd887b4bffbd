"""One statement's run, as a function from a server's state to a result and the next state.

Nothing here touches the decoy. A statement that needs a file or a program's output raises `Needs`,
and its caller fetches that and starts it again. Starting again costs little and undoes nothing,
which also lets the caller move a slow statement to a thread.
"""

import contextlib
import functools
import json
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import regex

from shellgames.databases.sql.catalog import Account, Catalog, Column, Table, Value
from shellgames.databases.sql.engine import Engine, Exhausted, Meter
from shellgames.databases.sql.results import Place, Result, ServerError, SqlError
from shellgames.databases.sql.scanning import STATEMENT_CHARACTERS, Syntax
from shellgames.memory.databases import Stored

CATALOG_BYTES = 256 << 10
MATCH_S = 0.25  # a statement that takes a pattern longer was made to

Match: TypeAlias = regex.Match[str]
Handler: TypeAlias = Callable[["Execution", Match], Result]
Rows: TypeAlias = Iterable[Sequence[Value]]
SystemTable: TypeAlias = tuple[Sequence[Column], Rows]


class Statements(list[tuple[str, Handler]]):
    """Handlers by pattern. In one, a space is any white space, and "~" is any or none.

    NAME, TABLE and STRING stand for an identifier, a qualified one, and a quoted string.
    """

    def on(self, pattern: str) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.append((pattern, handler))
            return handler

        return register


@dataclass(frozen=True, eq=False)
class Dialect:
    name: str  # that of the service
    syntax: Syntax
    statements: Sequence[tuple[str, Handler]]
    messages: Mapping[str, str]  # by kind of error: a code, a space, and a template
    initial: Callable[[], Catalog]
    normal_type: Callable[[str], str]
    system_table: Callable[["Execution", str | None, str], SystemTable | None]
    setting: Callable[["Execution", str], Value]


class Facts(NamedTuple):
    """What a server knows of its machine."""

    version: str  # of its package
    hostname: str
    started: float
    password: Callable[[str], str]  # a bait password, by name
    settings: Mapping[str, str] = {}  # from its configuration file


@dataclass
class Client:
    """What a connection remembers between statements."""

    user: str
    host: str = "%"  # of the account
    peer: str = "localhost"
    number: int = 1
    database: str | None = None
    variables: dict[str, Value] = field(default_factory=dict)
    last_id: int = 0
    affected: int = 0


class Needs(Exception):
    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self.place = place


class Execution:
    def __init__(
        self,
        dialect: Dialect,
        stored: Stored,
        client: Client,
        facts: Facts,
        meter: Meter,
        inputs: Mapping[Place, bytes | OSError] | None = None,
    ) -> None:
        self.dialect, self.client, self.facts, self.meter = dialect, client, facts, meter
        self.syntax, self.is_mysql = dialect.syntax, dialect.syntax.mysql
        fields = stored.fields
        self.catalog = Catalog.model_validate(json.loads(fields)) if fields else dialect.initial()
        self.engine = Engine(stored.content, meter, ignores_case=self.is_mysql)
        self.now = time.time()
        self.sql = ""
        self.sleep_s = 0.0
        self.changes: list[tuple[str, str]] = []  # for the operator: what, and what was done to it
        self.is_changed = False
        self._inputs = inputs or {}
        self._temporary: list[Table] = []

    def run(self, sql: str) -> Result:
        """Run one statement, or raise `ServerError`, `Needs` or `Exhausted`."""
        self.meter.check()
        self.sql = sql = without_comments(sql) if self.is_mysql else sql
        try:
            if len(sql) > STATEMENT_CHARACTERS:
                raise SqlError("too_long")
            result = self._dispatch(sql) if sql else Result()
        except SqlError as error:
            raise self.worded(error) from None
        except RecursionError:
            raise self.worded(SqlError("too_deep")) from None
        finally:
            while self._temporary:
                with contextlib.suppress(SqlError, Exhausted):
                    self.engine.drop(self._temporary.pop())
        self.client.affected = -1 if result.columns else result.affected
        return result

    def stored(self) -> Stored:
        fields = json.dumps(self.catalog.model_dump(exclude_defaults=True))  # keeps any bytes
        if len(fields) > CATALOG_BYTES:
            raise self.worded(SqlError("full"))
        return Stored(fields, self.engine.serialize())

    def match(self, pattern: str, text: str) -> Match | None:
        self.meter.check()
        try:
            return _compiled(pattern, self.syntax).fullmatch(text, timeout=MATCH_S)
        except TimeoutError:
            raise SqlError("too_deep") from None

    def syntax_error(self, near: str | None = None) -> SqlError:
        """Blame the text `near`, which is a part of the statement, or else the whole."""
        return SqlError("syntax", position=max(0, self.sql.find(near)) if near else 0)

    def worded(self, error: SqlError) -> ServerError:
        client, fields = self.client, error.fields
        position = fields.get("position")
        if word := fields.get("at"):
            found = re.search(rf"(?i)(?<!\w){re.escape(str(word))}(?!\w)", self.sql)
            position = found.start() if found else None
        position = position if isinstance(position, int) else None
        rest = self.sql[position or 0 :]
        token = re.match(r"\w+|'[^']*'?|.", rest)
        common = {
            "user": client.user,
            "peer": client.peer,
            "host": client.host,
            "database": client.database,
            "rest": rest if len(rest) <= 80 else f"{rest[:77]}...",
            "near": f'or near "{token[0][:256]}"' if token else "end of input",
            "line": self.sql.count("\n", 0, position or 0) + 1,
        }
        template = self.dialect.messages.get(error.kind, self.dialect.messages["syntax"])
        code, _, message = template.partition(" ")
        return ServerError(message.format_map(common | fields), code, position)

    def read(self, place: Place) -> bytes:
        """Return the content of a file or a program's output, or raise its `OSError`."""
        if place not in self._inputs:
            raise Needs(place)
        if isinstance(content := self._inputs[place], OSError):
            raise content
        return content

    def note(self, name: str, change: str) -> None:
        self.is_changed = True
        self.changes.append((name, change))

    @property
    def account(self) -> Account:
        found = self.catalog.account(self.client.user, self.client.host)
        return found or Account(name=self.client.user)

    def password_of(self, account: Account) -> str:
        return self.facts.password(account.secret) if account.secret else account.password

    def place_of(self, text: str) -> tuple[str, str]:
        """Return the database and the name of a table, as written in a statement."""
        *above, name = (self.syntax.identifier(each) for each in re.findall(self.syntax.name, text))
        return self.database_of(above[-1] if above else None), name

    def database_of(self, qualifier: str | None) -> str:
        """In PostgreSQL the qualifier is a schema, and `public` is the only one with tables."""
        database = qualifier if qualifier and self.is_mysql else self.client.database
        if database is None:
            raise SqlError("no_database")
        return database

    def require(self, privilege: str, database: str, name: str) -> None:
        table = self.catalog.table(database, name)
        is_owner = table is not None and table.owner == self.client.user
        is_open = not self.is_mysql and table is None
        if not (is_owner or is_open or self.account.may(privilege, database, name)):
            raise SqlError("denied", privilege=privilege, database=database, table=name)

    def table(self, database: str, name: str, privilege: str) -> Table:
        self.require(privilege, database, name)
        if table := self.catalog.table(database, name):
            return table
        raise SqlError("no_table", database=database, table=name, at=name)

    def readable(self, qualifier: str | None, name: str) -> Table:
        """Return a table for reading, which may be one that describes the server."""
        if system := self.dialect.system_table(self, qualifier, name):
            return self.temporary(name, *system)
        return self.table(self.database_of(qualifier), name, "SELECT")

    def temporary(self, name: str, columns: Sequence[Column], rows: Rows) -> Table:
        """Make a table that lasts for this statement. No real one has a space before its name."""
        loose = [column.model_copy(update={"nullable": True}) for column in columns]
        table = Table(database=f" {len(self._temporary)}", name=name, columns=loose)
        self._temporary.append(table)
        self.engine.create(table)
        self.engine.fill(table, rows)
        return table.model_copy(update={"columns": columns})

    def _dispatch(self, sql: str) -> Result:
        for pattern, handler in self.dialect.statements:
            if match := self.match(pattern, sql):
                return handler(self, match)
        verb = self.match(r"(?:create|drop|alter|show|grant|revoke|set) (.*)", sql)
        raise SqlError("syntax", position=verb.start(1) if verb else 0)


@functools.cache
def _compiled(pattern: str, syntax: Syntax) -> regex.Pattern[str]:
    pattern = pattern.replace(" ", r"\s++").replace("~", r"\s*+")
    pattern = pattern.replace("TABLE", r"(?:NAME\.)?NAME").replace("NAME", syntax.name)
    return regex.compile(pattern.replace("STRING", syntax.string), regex.I | regex.S)


def without_comments(sql: str) -> str:
    """MariaDB runs what is inside `/*!40101 ... */`, unless it asks for a later version."""

    def replace(piece: re.Match[str]) -> str:
        if not piece[0].startswith("/*"):
            return piece[0]
        code = re.fullmatch(r"(?s)/\*M?!(?!999999)\d*(.*)\*/", piece[0])
        return f" {code[1]} " if code else " "

    quoted = "|".join(rf"{mark}(?:[^{mark}\\]++|\\.)*+{mark}?" for mark in "'\"`")
    return re.sub(rf"(?s){quoted}|/\*.*?(?:\*/|\Z)", replace, sql).strip() if "/*" in sql else sql

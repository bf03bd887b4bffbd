"""What a persona's database servers hold before a visitor changes them."""

import contextlib
import functools
import math
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from shellgames.databases.mariadb import MARIADB
from shellgames.databases.postgresql import POSTGRESQL
from shellgames.databases.redis.commands import COMMANDS, check_arity
from shellgames.databases.redis.keyspace import Keyspace
from shellgames.databases.redis.protocol import Refusal, words_of
from shellgames.databases.sql.engine import Meter
from shellgames.databases.sql.execution import Client, Dialect, Execution, Facts, Needs
from shellgames.databases.sql.results import ServerError, SqlError
from shellgames.databases.sql.scanning import statements_of
from shellgames.memory.databases import Stored
from shellgames.memory.machine import Machine
from shellgames.memory.persona import Database
from shellgames.personas import samples

REDIS = "redis-server"
DIALECTS = {each.name: each for each in (MARIADB, POSTGRESQL)}
_PACKAGES = {"mariadb": "mariadb-server", "postgresql": r"postgresql-\d+", REDIS: REDIS}
_ACCOUNT_PASSWORD = re.compile(r"(?i)(\b(?:by|password)\s+')\{\{password ([\w.@-]+)\}\}'")
_MARK = "bait named "


class ScriptError(Exception):
    pass


class _Origin(NamedTuple):
    """All that a server's first state follows from."""

    service: str
    script: str
    sample: str | None
    seed: bytes
    installed: int
    until: float


def package_version(machine: Machine, service: str) -> str:
    packages = machine.packages.items()
    return next((p.version for name, p in packages if re.fullmatch(_PACKAGES[service], name)), "0")


def redis_version(machine: Machine) -> str:
    return package_version(machine, REDIS).rpartition(":")[2].partition("-")[0]


def facts_of(machine: Machine, dialect: Dialect) -> Facts:
    state = machine.services.get(dialect.name)
    started = state.started if state else machine.boot_time
    version = package_version(machine, dialect.name)
    return Facts(version, machine.hostname, started, machine.decoy.password)


def first_state(
    machine: Machine, service: str, fill: Callable[[str, Machine], str], until: float | None = None
) -> Stored:
    """Return the state that a server had at `until`, or when the view first saw it."""
    database, decoy = machine.persona.databases.get(service, Database()), machine.decoy
    # Accounts name their bait password, so that any view's value opens them.
    script = fill(_ACCOUNT_PASSWORD.sub(rf"\1{_MARK}\2'", database.text), machine)
    seed, until = decoy.draw("rows"), until or machine.first_seen
    return _built(_Origin(service, script, database.sample, seed, decoy.installed, until))


def check_script(service: str, script: str, sample: str | None) -> None:
    """Raise `ScriptError` if a server would refuse its script."""
    _built(_Origin(service, script, sample, b"", 0, 30 * 86_400))


@contextlib.contextmanager
def administering(dialect: Dialect, stored: Stored, facts: Facts) -> Iterator[Execution]:
    """Work on a state as its superuser, with no limit on time."""
    is_mysql = dialect is MARIADB
    client = Client("root", "localhost") if is_mysql else Client("postgres", database="postgres")
    run = Execution(dialect, stored, client, facts, Meter(math.inf, 1 << 40))
    with contextlib.closing(run.engine):
        yield run


@functools.lru_cache(maxsize=24)
def _built(origin: _Origin) -> Stored:
    sample = samples.SAMPLES.get(origin.sample or "")
    rows = sample(origin.seed, origin.installed, origin.until) if sample else {}
    if origin.service == REDIS:
        return _redis_state(origin.script, samples.jobs(rows) if origin.sample == "billing" else [])
    dialect = DIALECTS[origin.service]
    with administering(dialect, Stored(), Facts("0", "", 0, str)) as run:
        run.now, sql = origin.installed, ""
        try:
            for sql in statements_of(origin.script, dialect.syntax):
                if switch := re.fullmatch(r"\\c(?:onnect)? +(\w+)", sql):
                    run.client.database = switch[1]
                elif not sql.startswith("\\"):
                    run.run(sql)
            for table in run.catalog.tables:
                if sql := table.name * (table.name in rows):
                    run.engine.fill(table, rows[table.name])
                    table.next_id = int(str(rows[table.name][-1][0])) + 1
            for account in run.catalog.accounts:
                if account.password.startswith(_MARK):
                    account.password, account.secret = "", account.password.removeprefix(_MARK)
            return run.stored()
        except ServerError as error:
            raise ScriptError(f"{error.message} (in {sql[:60]!r})") from None
        except Needs:
            raise ScriptError(f"{sql[:60]!r} reads input; write its rows as INSERT") from None
        except SqlError:
            raise ScriptError(f"the sample's rows do not fit the table {sql}") from None


def _redis_state(script: str, commands: list[list[str]]) -> Stored:
    space = Keyspace(Stored())
    typed = (words_of(line) or [line] for line in script.splitlines() if line.strip())
    for name, *arguments in (*commands, *typed):
        try:
            if not (command := COMMANDS.get(name.lower())):
                raise Refusal("it is no command on keys")
            check_arity(name, command.run, space, *arguments)
            command.run(space, *arguments)
        except Refusal as refusal:
            raise ScriptError(f"{name[:60]}: {refusal}") from None
    return space.stored()

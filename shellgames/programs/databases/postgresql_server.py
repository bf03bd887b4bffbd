"""PostgreSQL's side of a connection: `pg_hba.conf` says who gets in, and how."""

import contextlib
import ipaddress
import re
from collections.abc import Mapping
from typing import NamedTuple

from shellgames.databases.postgresql import POSTGRESQL, dump, system
from shellgames.databases.sql.execution import Client
from shellgames.databases.sql.results import ServerError
from shellgames.programs.databases.sql_server import SqlServer
from shellgames.programs.network.bait import check_secret
from shellgames.programs.network.servers import server

_DEBIAN_RULES = "local all all peer\nhost all all 127.0.0.1/32 scram\nhost all all ::1/128 scram"


class WantsPassword(Exception):
    pass


class Welcome(NamedTuple):
    version: str
    is_superuser: bool


@server("postgresql")
class PostgreSql(SqlServer):
    dialect = POSTGRESQL
    service = "postgresql"
    account = "postgres"
    directory = system.DATA_DIRECTORY

    async def log_in(self, user: str, password: str | None, database: str) -> Welcome:
        """Raise `ServerError`, or `WantsPassword` if there is none and one is needed."""
        number = self.process.memory.machine.next_pid()
        self.client = Client(user, peer=self.peer or "[local]", number=number, database=database)
        try:
            return await self._authenticate(user, password, database)
        except ServerError as error:
            self.log("CONNECT", error.message)
            raise

    async def dump_database(self, request: dump.Request) -> str:
        text = await self.perform(lambda run: dump.dump(run, request))
        self.log(f"DUMP {' '.join(request.tables) or self.client.database}")
        return text

    async def dump_all(self, request: dump.Request, only_roles: bool) -> str:
        text = await self.perform(lambda run: dump.dump_all(run, request, only_roles=only_roles))
        self.log("DUMP *")
        return text

    def settings(self) -> Mapping[str, str]:
        directory = system.CONFIGURATION_DIRECTORY
        paths = [f"{directory}/postgresql.conf", *self.files_in(f"{directory}/conf.d")]
        lines = re.findall(
            r"(?m)^(\w+) *= *('[^'\n]*'|[^\s#]+)", "\n".join(map(self.text_of, paths))
        )
        return {name.lower(): value.strip("'") for name, value in lines}

    async def _authenticate(self, user: str, password: str | None, database: str) -> Welcome:
        catalog = await self.perform(lambda run: run.catalog)
        role, method, uid = catalog.account(user), self._method(user, database), self.peer_uid
        if method == "reject":
            raise self.refusal("host")
        if method == "peer" and (
            uid is None or self.process.memory.accounts.user_name(uid) != user
        ):
            raise self.refusal("peer")
        if method not in ("peer", "trust"):
            if not password:
                raise WantsPassword
            secret = role.secret if role else None
            is_bait = await check_secret(
                self.process, password, secret, service="postgresql", user=user
            )
            if not (is_bait if secret else role and role.password == password):
                raise self.refusal("password")
        if role is None or "LOGIN" not in role.flags:
            raise self.refusal("no_login" if role else "unknown_role")
        if database not in catalog.databases:
            raise self.refusal("unknown_database")
        return Welcome(system.server_version(self.facts().version), "SUPERUSER" in role.flags)

    def _method(self, user: str, database: str) -> str:
        rules = self.text_of(f"{system.CONFIGURATION_DIRECTORY}/pg_hba.conf") or _DEBIAN_RULES
        for line in rules.splitlines():
            with contextlib.suppress(ValueError, IndexError):
                kind, databases, users, *rest = line.partition("#")[0].split()
                is_named = {"all", database} & {*databases.split(",")} and {"all", user} & {
                    *users.split(",")
                }
                if not is_named or (kind == "local") != (not self.peer):
                    continue
                if kind == "local":
                    return rest[0]
                if rest[0] == "all" or ipaddress.ip_address(self.peer) in ipaddress.ip_network(
                    rest[0], False
                ):
                    return rest[1]
        return "reject"

"""MariaDB's side of a connection: who gets in, and what it says to a raw socket."""

import os
import struct

from shellgames.databases.mariadb import MARIADB, accounts, dump, system
from shellgames.databases.mariadb.statements import require_database
from shellgames.databases.sql.catalog import Account
from shellgames.databases.sql.execution import Client, Execution
from shellgames.databases.sql.functions import native_password
from shellgames.databases.sql.results import Result, ServerError, SqlError
from shellgames.kernel.streams import Stream
from shellgames.posix.text import encode
from shellgames.programs.databases.sql_server import SqlServer
from shellgames.programs.network.bait import check_secret
from shellgames.programs.network.servers import server


@server("mariadb")
class MariaDb(SqlServer):
    dialect = MARIADB
    service = "mariadb"
    account = "mysql"
    directory = system.DATA_DIRECTORY

    async def log_in(self, user: str, password: str, database: str | None) -> str:
        """Return the server's version, or raise `ServerError`."""
        peer = "localhost" if self.peer in ("", "127.0.0.1", "::1") else self.peer
        self.client = Client(user, peer=peer, number=self._connection_number())
        try:
            account = await self._authenticate(password)
            self.client.host = account.host
            if database:
                await self.perform(lambda run: require_database(run, database))
        except ServerError as error:
            self.log("CONNECT", error.message)
            raise
        self.client.database = database
        return system.server_version(self.facts().version)

    async def dump_database(self, request: dump.Request) -> str:
        text = await self.perform(lambda run: dump.dump(run, request))
        self.log(f"DUMP {' '.join([*request.databases, *request.tables]) or '*'}")
        return text

    async def select_for_site(self, sql: str, user: str, password: str, database: str) -> Result:
        """Answer the decoy's own web pages. That is no use of stolen bait, and is not logged."""

        def select(run: Execution) -> Result:
            account = run.account
            is_right = run.password_of(account) == password and accounts.SOCKET not in account.flags
            if not (is_right and run.match(r"select .*", sql)):
                raise SqlError("password", used="YES")
            return run.run(sql)

        self.client = Client(user, "localhost", database=database)
        await self.load_parser()
        return await self.perform(select)

    async def status(self) -> dict[str, int]:
        return await self.perform(system.status)

    async def has_tables(self) -> bool:
        return await self.perform(
            lambda run: bool(system.table_names(run, run.client.database or ""))
        )

    async def shut_down(self) -> None:
        await self.perform(lambda run: accounts.require_privilege(run, "SHUTDOWN"))
        self.stop()

    async def serve(self, stream: Stream) -> None:
        """Greet as a server does. What a scanner or a driver sends next is refused."""
        salt = bytes(33 + byte % 94 for byte in os.urandom(20))
        version = encode(f"5.5.5-{system.server_version(self.facts().version)}")
        capabilities = b"\xfe\xf7-\x02\0\xff\x81\x15" + bytes(6) + b"\x1d\0\0\0"
        number = struct.pack("<I", self._connection_number())
        parts = (
            b"\n" + version,
            number + salt[:8],
            capabilities + salt[8:],
            b"mysql_native_password",
        )
        await stream.write(_packet(0, b"\0".join(parts) + b"\0"))
        if await stream.read():
            await stream.write(_packet(1, b"\xff\x84\x04#08S01Got packets out of order"))

    def _connection_number(self) -> int:
        """It follows the clock and the pids, as on a server with other clients."""
        return self.process.memory.machine.next_pid() // 3

    async def _authenticate(self, password: str) -> Account:
        def candidates(run: Execution) -> list[Account]:
            return accounts.accounts_for(run.catalog, run.client.peer)

        if not (known := await self.perform(candidates)):
            raise self.refusal("host")
        user = self.client.user
        account = next((each for each in known if each.name == user), None)
        secret = account.secret if account else None
        is_bait = await check_secret(self.process, password, secret, service="mariadb", user=user)
        if account and "locked" not in account.flags:
            uid, by_socket = self.peer_uid, accounts.SOCKET in account.flags
            if (
                by_socket
                and uid is not None
                and self.process.memory.accounts.user_name(uid) == user
            ):
                return account
            is_right = account.password in (password, native_password(password))
            if is_bait if secret else is_right and account.password != accounts.LOCKED:
                return account
            if by_socket and not secret:
                raise self.refusal("socket")
        raise self.refusal("password", used="YES" if password else "NO")


def _packet(number: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3, "little") + bytes([number]) + payload

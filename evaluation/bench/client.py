"""Visitors, each from a loopback address of its own."""

import asyncio
import ipaddress
import random
import re
from typing import Self

import asyncssh

from shellgames.posix.controls import strip_escapes

PATIENCE_S = 120
_SOURCES = ipaddress.IPv4Network("127.0.0.0/8")
_PROMPT = re.compile(rb"\S+@\S+:[^\n]*[#$] $")


class WrongAnswer(Exception):
    """A figure means nothing unless the server did the work."""


class Visitors:
    def __init__(self, port: int, user: str, password: str) -> None:
        self._port = port
        # A later run must not come back as the visitors of an earlier one.
        self._source = random.randrange(1 << 16, _SOURCES.num_addresses // 2)
        # Every server has these algorithms, so all do the same cryptography.
        self._options = asyncssh.SSHClientConnectionOptions(
            username=user,
            password=password,
            preferred_auth="password",
            known_hosts=None,
            client_keys=None,
            agent_path=None,
            config=None,
            kex_algs=["curve25519-sha256"],
            server_host_key_algs=["ssh-ed25519"],
            encryption_algs=["aes128-ctr"],
            mac_algs=["hmac-sha2-256"],
            compression_algs=["none"],
            login_timeout=PATIENCE_S,
        )

    async def connect(self) -> asyncssh.SSHClientConnection:
        self._source += 1
        source = (str(_SOURCES[self._source]), 0)
        return await asyncssh.connect(
            "127.0.0.1", self._port, config=None, options=self._options, local_addr=source
        )

    async def visit(self, command: str, expected: str) -> None:
        """Connect, log in, run one command and leave."""
        async with await self.connect() as connection:
            result = await connection.run(command, timeout=PATIENCE_S)
        _expect(command, expected, str(result.stdout))


class Shell:
    def __init__(
        self, connection: asyncssh.SSHClientConnection, process: asyncssh.SSHClientProcess[bytes]
    ) -> None:
        self._connection, self._process = connection, process

    @classmethod
    async def open(cls, visitors: Visitors) -> Self:
        connection = await visitors.connect()
        process: asyncssh.SSHClientProcess[bytes] = await connection.create_process(
            term_type="xterm", term_size=(200, 50), encoding=None
        )
        shell = cls(connection, process)
        await shell._read_to_prompt()
        return shell

    def type(self, line: str) -> None:
        self._process.stdin.write(line.encode() + b"\r")

    async def run(self, line: str, expected: str = "") -> None:
        self.type(line)
        _echo, _, output = (await self._read_to_prompt()).partition("\n")
        _expect(line, expected, output)

    async def interrupt(self) -> None:
        self._process.stdin.write(b"\x03")
        await self._read_to_prompt()

    def close(self) -> None:
        self._connection.close()

    async def _read_to_prompt(self) -> str:
        shown = b""
        async with asyncio.timeout(PATIENCE_S):
            while not (prompt := _PROMPT.search(plain := strip_escapes(shown))):
                if not (chunk := await self._process.stdout.read(1 << 16)):
                    raise WrongAnswer(f"the shell ended after {plain[-200:]!r}")
                shown += chunk
        return plain[: prompt.start()].decode(errors="replace")


def _expect(command: str, expected: str, output: str) -> None:
    if expected not in output:
        raise WrongAnswer(f"{command!r} gave {output[:200]!r}, which lacks {expected!r}")

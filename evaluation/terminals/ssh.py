"""Any SSH server that its operator has declared disposable."""

import asyncio
import os
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit

import asyncssh

from evaluation.terminals.prompted import COLUMNS, LOGIN_S, ROWS, NoPrompt, PromptedTerminal
from shellgames.errors import OperatorError

PASSWORD_VARIABLE = "SSHPASS"


@dataclass(frozen=True)
class Target:
    host: str
    port: int
    user: str
    password: str = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        """No message repeats the address, which may hold a password."""
        mistake = OperatorError("--target is malformed; write ssh://USER:PASSWORD@HOST:PORT")
        try:
            parts = urlsplit(url)
            port = parts.port or 22
        except ValueError:
            raise mistake from None
        if parts.scheme != "ssh" or not parts.hostname or parts.path.strip("/"):
            raise mistake
        password = os.environ.get(PASSWORD_VARIABLE)
        password = password if parts.password is None else unquote(parts.password)
        if password is None:
            raise OperatorError(f"--target has no password; put it there or in {PASSWORD_VARIABLE}")
        return cls(parts.hostname, port, unquote(parts.username or "root"), password)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"ssh://{self.user}@{host}:{self.port}"


class SshTerminal(PromptedTerminal):
    def __init__(self, target: Target, source: str = "", patience_s: float | None = None) -> None:
        """`source` is an address of this machine to connect from."""
        super().__init__(target.user, patience_s)
        self._local: tuple[str, int] | tuple[()] = (source, 0) if source else ()
        self._target = target
        self._connection: asyncssh.SSHClientConnection | None = None
        self._shell: asyncssh.SSHClientProcess[bytes]

    async def _connect(self) -> None:
        """The operator's keys, agent and SSH configuration are never offered to a honeypot."""
        target = self._target
        try:
            async with asyncio.timeout(LOGIN_S):
                self._connection = await asyncssh.connect(
                    target.host,
                    target.port,
                    username=target.user,
                    password=target.password,
                    local_addr=self._local,
                    known_hosts=None,
                    client_keys=None,
                    agent_path=None,
                    config=None,
                )
                self._shell = await self._connection.create_process(
                    term_type="xterm",
                    term_size=(COLUMNS, ROWS),
                    encoding=None,
                    stderr=asyncssh.STDOUT,
                )
        except (OSError, asyncssh.Error) as error:
            raise NoPrompt(repr(str(error) or "timed out")) from None

    async def _receive(self) -> bytes:
        try:
            return await self._shell.stdout.read(1 << 16)
        except (OSError, asyncssh.Error):
            return b""

    def _send(self, data: bytes) -> None:
        self._shell.stdin.write(data)

    async def close(self) -> None:
        if self._connection:
            self._connection.close()
            await self._connection.wait_closed()

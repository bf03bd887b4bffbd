"""A forwarded connection that leads nowhere. What is sent into it first is logged."""

import asyncio
import random

import asyncssh

from shellgames.events import ForwardData
from shellgames.posix.text import decode
from ssh_gateway.connection import Connection

LOGGED_BYTES = 4096
LIFETIME_S = 5.0
EPHEMERAL_PORTS = range(32769, 61000, 2)  # Linux gives the odd ones to listeners


class UnboundListener(asyncssh.SSHListener):
    """What `ssh -R` gets: a port on which no socket is open, so that nobody ever calls."""

    def __init__(self, port: int) -> None:
        super().__init__()
        self._port = port or random.choice(EPHEMERAL_PORTS)

    def get_port(self) -> int:
        return self._port


class Forward(asyncssh.SSHTCPSession[bytes]):
    def __init__(self, connection: Connection, host: str, port: int, number: int) -> None:
        self._connection, self._host, self._port, self._number = connection, host, port, number
        self._left = LOGGED_BYTES

    def connection_made(self, chan: asyncssh.SSHTCPChannel[bytes]) -> None:
        self._timer = asyncio.get_running_loop().call_later(LIFETIME_S, chan.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()

    def data_received(self, data: bytes, datatype: int | None) -> None:
        if start := data[: self._left]:
            self._left -= len(start)
            event = ForwardData(self._host, self._port, decode(start), self._number)
            self._connection.log_sparingly(event)

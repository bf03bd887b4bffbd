"""Syslog: RFC 5424 over UDP, TCP or TLS, and the short form that a local socket expects."""

import asyncio
import json
import re
import socket
from typing import Any

from yarl import URL

from shellgames.log_format import Record
from ssh_gateway.records.event_log import to_json
from ssh_gateway.sinks.delivery import Destination
from ssh_gateway.sinks.settings import SYSLOG_PORTS

PRIORITY = 16 * 8 + 6  # facility local0, severity info
APP_NAME = "shellgames"
MESSAGE_BYTES = 8000  # rsyslog cuts at 8,096 by default, which would break the JSON
KEPT_LENGTHS = (4096, 1024, 256, 64)  # of each field, until the event fits
BATCH_BYTES = 64 << 10
CLOSE_TIMEOUT_S = 1.0


def syslog_message(record: Record, line: str, *, local: bool) -> bytes:
    """`line` is the record's JSON. It is ASCII, so a visitor cannot start a message with it."""
    header = f"<{PRIORITY}>{APP_NAME}: "
    if not local:
        host = re.sub(r"[^!-~]", "_", record["sensor"])[:255]
        header = f"<{PRIORITY}>1 {record['timestamp']} {host} {APP_NAME} - - - "
    for length in KEPT_LENGTHS:
        if len(header) + len(line) > MESSAGE_BYTES:
            cut = {name: _shortened(value, length) for name, value in record.items()}
            line = to_json(cut | {"truncated": True})
    return (header + line).encode()


def syslog_destination(address: str) -> Destination:
    if address.startswith("/"):
        return _Datagrams(address, None)
    url = URL(address)
    host, port = url.raw_host or "", url.explicit_port or SYSLOG_PORTS[url.scheme]
    if url.scheme == "udp":
        return _Datagrams(host, port)
    return _Stream(host, port, tls=url.scheme == "tls")


class _Datagrams:
    batch_bytes = 0  # so that a failure repeats none

    def __init__(self, host: str, port: int | None) -> None:
        self.name = f"sinks.syslog ({host})"
        self._host, self._port = host, port
        self._socket: socket.socket | None = None

    async def send(self, messages: list[bytes]) -> None:
        link = self._socket or await self._connect()
        for message in messages:
            await asyncio.get_running_loop().sock_sendall(link, message)

    async def close(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None

    async def _connect(self) -> socket.socket:
        family = socket.AF_UNIX
        endpoint: Any = self._host
        if self._port:
            loop = asyncio.get_running_loop()
            found = await loop.getaddrinfo(self._host, self._port, type=socket.SOCK_DGRAM)
            # Datagrams cannot tell which of a name's addresses listens, and more do on IPv4.
            family, *_, endpoint = min(found, key=lambda each: each[0] != socket.AF_INET)
        self._socket = socket.socket(family, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self._socket.connect(endpoint)
        return self._socket


class _Stream:
    batch_bytes = BATCH_BYTES

    def __init__(self, host: str, port: int, *, tls: bool) -> None:
        self.name = f"sinks.syslog ({host})"
        self._host, self._port, self._tls = host, port, tls
        self._link: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def send(self, messages: list[bytes]) -> None:
        if self._link and (self._link[0].at_eof() or self._link[1].is_closing()):
            await self.close()  # the server hung up, and a write would still seem to work
        if not self._link:
            self._link = await asyncio.open_connection(self._host, self._port, ssl=self._tls)
        writer = self._link[1]
        writer.write(b"".join(map(self._framed, messages)))
        await writer.drain()

    async def close(self) -> None:
        if self._link:
            writer, self._link = self._link[1], None
            writer.close()
            try:
                await asyncio.wait_for(writer.wait_closed(), CLOSE_TIMEOUT_S)
            except OSError:
                writer.transport.abort()

    def _framed(self, message: bytes) -> bytes:
        """RFC 5425 demands a count. On plain TCP, more servers know the newline."""
        return b"%d %b" % (len(message), message) if self._tls else message + b"\n"


def _shortened(value: Any, length: int) -> Any:
    if isinstance(value, str):
        return value[:length]
    if not isinstance(value, list | dict):
        return value
    kept = []
    for item in value.items() if isinstance(value, dict) else value:
        if (length := length - len(json.dumps(item))) < 0:
            break
        kept.append(item)
    return type(value)(kept)

"""The sandbox's sockets on the decoy's network: its listeners, and its attempts to connect."""

import asyncio
import contextlib
import errno
import ipaddress
import posixpath
import re
from collections.abc import Callable
from typing import Any

from shellgames.kernel.process import Process
from shellgames.kernel.sockets import Listener, Socket
from shellgames.kernel.streams import Stream
from shellgames.memory.inode import os_error
from shellgames.memory.logbook import FACILITIES, Entry
from shellgames.posix.errors import Killed
from shellgames.posix.text import decode
from shellgames.programs.network.dialling import alongside, dial, look_up
from shellgames.programs.network.hosts import is_local, resolve
from shellgames.programs.network.servers import FIRST_FREE_PORT, listen, listener_at
from shellgames.sandbox.link import Link, Message
from shellgames.sandbox.streams import RemoteStream, Streams

LISTENERS = 64
LOGGED_ATTEMPTS = 1000  # different ones; a scan must not fill the log
ACCEPT_S = 10
LOG_LINE_BYTES = 1024
_SYSLOG_LINE = re.compile(
    r"<(?P<code>[0-9]{1,3})>(\w{3} [ \d:]{11} )?"
    r"((?P<tag>[^\s:[]+)(?P<pid>\[\d+])?: )?(?P<text>[^\0\n]+)"
)
_FACILITY_NAMES = {code: name for name, code in FACILITIES.items() if name != "kern"}


class Sockets:
    def __init__(
        self, link: Link, streams: Streams, process_of: Callable[[Message], Process]
    ) -> None:
        self._link, self._streams, self._process_of = link, streams, process_of
        self._listening: dict[int, contextlib.ExitStack] = {}
        self._datagrams: set[tuple[str, int]] = set()
        link.requests |= {"bind": self._bind, "connect": self._connect, "resolve": self._resolve}
        link.notices |= {
            "listen": self._listen,
            "unlisten": lambda message: self._unlisten(_port(message)),
            "datagram": self._datagram,
            "syslog": self._syslog,
        }
        link.on_break.append(self._unlisten_all)

    def _unlisten_all(self) -> None:
        for port in [*self._listening]:
            self._unlisten(port)

    async def _bind(self, message: Message) -> dict[str, Any]:
        process, host, port = self._process_of(message), _host(message), _port(message)
        if not is_local(process, host):
            raise os_error(errno.EADDRNOTAVAIL)
        if 0 < port < FIRST_FREE_PORT and process.files.credentials.uid:
            raise os_error(errno.EACCES)
        if port and port not in self._listening and listener_at(process, "127.0.0.1", port):
            raise os_error(errno.EADDRINUSE)
        return {}

    def _listen(self, message: Message) -> None:
        process, port = self._process_of(message), _port(message)

        async def accept(_peer: str) -> Stream:
            stream = RemoteStream(self._streams)
            stream.post("dial", port=port)
            return stream

        if port not in self._listening and len(self._listening) < LISTENERS:
            listener = Listener(_host(message), process.pid, _name(process), accept)
            with contextlib.suppress(OSError), contextlib.ExitStack() as held:
                held.enter_context(listen(process, port, listener))
                self._listening[port] = held.pop_all()

    def _unlisten(self, port: int) -> None:
        if held := self._listening.pop(port, None):
            held.close()

    async def _connect(self, message: Message) -> dict[str, Any]:
        process = self._process_of(message)
        far = await dial(process, _name(process), _host(message), _port(message))
        try:
            near = RemoteStream(self._streams)
        except OSError:
            far.release()
            raise
        self._link.spawn(_join(near, far), metered=True)
        return {"stream": near.number}

    async def _resolve(self, message: Message) -> dict[str, Any]:
        process, host = self._process_of(message), message.text("host")
        is_new = message.fields["logged"] and self._is_first(host, 0)
        address = look_up(process, _name(process), host, None) if is_new else resolve(process, host)
        if address is None or ":" in address:
            raise os_error(errno.ENOENT)
        return {"host": address}

    def _datagram(self, message: Message) -> None:
        process, host, port = self._process_of(message), _host(message), _port(message)
        if self._is_first(host, port):
            look_up(process, _name(process), host, port)

    def _syslog(self, message: Message) -> None:
        process = self._process_of(message)
        if line := _SYSLOG_LINE.match(decode(message.payload[:LOG_LINE_BYTES])):
            facility, priority = divmod(int(line["code"]), 8)
            entry = Entry(0, line["tag"] or _name(process), line["text"], process.pid)._replace(
                facility=_FACILITY_NAMES.get(facility, "user"),
                priority=priority,
                unit=process.unit,
                uid=process.files.credentials.uid,
                shows_pid=bool(line["pid"]),
            )
            process.memory.machine.log_all([entry])

    def _is_first(self, host: str, port: int) -> bool:
        is_first = (host, port) not in self._datagrams and len(self._datagrams) < LOGGED_ATTEMPTS
        if is_first:
            self._datagrams.add((host, port))
        return is_first


async def _join(near: RemoteStream, far: Socket) -> None:
    async def send() -> None:
        while data := await near.read():
            await far.write(data)
        far.shutdown()

    try:
        with contextlib.suppress(OSError, Killed):
            async with asyncio.timeout(ACCEPT_S):
                await near.until(lambda: near.is_connected)
            async with alongside(send()):
                while data := await far.read():
                    await near.write(data)
    finally:
        near.release()
        far.release()


def _name(process: Process) -> str:
    return posixpath.basename(process.argv[0])[:15]


def _host(message: Message) -> str:
    return str(ipaddress.ip_address(message.text("host").partition("%")[0]))


def _port(message: Message) -> int:
    return message.number("port", 0, 0xFFFF)

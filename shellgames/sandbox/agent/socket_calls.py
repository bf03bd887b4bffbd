"""The system calls that name an address. The sandbox has only loopback, and the session the rest.

A connection to anything but a listener in here is dialled by the session, which logs it. If the
decoy has something there, the program is connected to the agent instead, which joins the two.
"""

import contextlib
import errno
import functools
import os
import socket
import struct
from typing import NamedTuple

from .confinement import Condition, not_null
from .file_calls import FileCalls
from .interfaces import Interfaces, netlink_address
from .loop import Fields, Link, spawn
from .nodes import Nodes
from .paths import AT_FDCWD, Paths
from .streams import Streams
from .tracee import Handler, SystemCall, as_int
from .tracer import Tracer

LOOPBACK, DNS_PORT = "127.0.0.1", 53
_LOCAL = ("0.0.0.0", "::", "::1")
_ADDRESS_BYTES, _IP_ADDRESS_BYTES = 112, 32
_MESSAGE, _MESSAGES_STEP, _MOST_MESSAGES = struct.Struct("QI4x40s"), 64, 1024
_SYSLOG_PATHS = ("/dev/log", "/run/systemd/journal/dev-log")
REMEMBERED_SOCKETS = 2048
_DNS_HEADER, _TYPE_A, _ANSWERED, _NO_SUCH_NAME = struct.Struct("!6H"), b"\0\1", 0x8180, 3


class Address(NamedTuple):
    family: int
    host: str  # or a path
    port: int = 0

    @property
    def is_local(self) -> bool:
        return self.host in _LOCAL or self.host.startswith("127.")

    def on_loopback(self, port: int) -> bytes:
        return Address(self.family, LOOPBACK, port).packed()

    def packed(self) -> bytes:
        start = struct.pack("H", self.family) + struct.pack("!H", self.port)
        if self.family == socket.AF_INET:
            return start + socket.inet_aton(self.host) + bytes(8)
        host = self.host if ":" in self.host else f"::ffff:{self.host}"
        return start + bytes(4) + socket.inet_pton(self.family, host) + bytes(4)


class _Ends(NamedTuple):
    """What a socket on loopback stands for."""

    host: str
    peer: Address | None = None


class _Listener(NamedTuple):
    address: Address
    name: str  # such as "socket:[12]"


class SocketCalls:
    def __init__(
        self,
        link: Link,
        tracer: Tracer,
        files: FileCalls,
        nodes: Nodes,
        paths: Paths,
        streams: Streams,
        interfaces: Interfaces,
    ) -> None:
        self._link, self._tracer, self._files = link, tracer, files
        self._nodes, self._paths, self._streams = nodes, paths, streams
        self._listeners: dict[int, _Listener] = {}  # by port
        self._interfaces = interfaces
        self._ends: dict[str, _Ends] = {}  # by the socket's name
        self._logging = 0  # the id of the process that last turned to syslog
        self._syslog = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._syslog.bind(f"\0{os.urandom(4).hex()}")
        link.readers[self._syslog.fileno()] = self._take_log_line
        self._asking = 0  # the id of the process that last turned to the name server
        self._name_server = socket.socket(type=socket.SOCK_DGRAM)
        self._name_server.bind((LOOPBACK, 0))
        link.readers[self._name_server.fileno()] = self._take_query
        link.handlers["dial"] = self._dial

    def handlers(self) -> dict[str, Handler]:
        return {
            "bind": self._bind,
            "listen": self._listen,
            "connect": self._connect,
            "sendto": self._send_to,
            **{
                name: functools.partial(self._send_message, name)
                for name in ("sendmsg", "sendmmsg")
            },
            **{
                name: functools.partial(self._name, name) for name in ("getsockname", "getpeername")
            },
        }

    @staticmethod
    def conditions() -> dict[str, list[Condition]]:
        return {"sendto": [not_null(4)]}

    def prune(self) -> None:
        still_open = self._tracer.open_paths() if self._listeners else set()
        for port, listener in [*self._listeners.items()]:
            if listener.name not in still_open:
                del self._listeners[port]
                self._link.tell("unlisten", port=port)

    async def _bind(self, call: SystemCall) -> int | None:
        address = _address(call, *call.arguments[1:3])
        if address.family == socket.AF_NETLINK:
            return await self._interfaces.join(call)
        if address.family == socket.AF_UNIX:
            place = await self._paths.resolve(call.process, AT_FDCWD, address.host, follow=False)
            await self._files.created(call, place)
            return None
        try:
            await self._link.ask("bind", id=call.process.id, host=address.host, port=address.port)
        except OSError as refusal:
            return -(refusal.errno or errno.EINVAL)
        if not address.is_local:
            self._note_ends(call, _Ends(address.host))
            call.replace(1, address.on_loopback(address.port))
        return None

    async def _listen(self, call: SystemCall) -> int | None:
        descriptor, buffer = as_int(call.arguments[0]), call.put(bytes(_IP_ADDRESS_BYTES))
        call.substitute("getsockname", descriptor, buffer, struct.pack("i", _IP_ADDRESS_BYTES))
        await call.run()
        if await call.inject("listen", *call.arguments[:2]) != 0:
            return None
        with contextlib.suppress(ValueError):
            address = _address(call, buffer, _IP_ADDRESS_BYTES)
            if address.port:
                name = call.process.link(f"fd/{descriptor}")
                self._listeners[address.port] = _Listener(address, name)
                host = self._ends.get(name, address).host
                self._link.tell("listen", id=call.process.id, host=host, port=address.port)
        return 0

    async def _connect(self, call: SystemCall) -> int | None:
        descriptor, pointer, size = call.arguments[:3]
        address = _address(call, pointer, size)
        if address.family == socket.AF_UNIX:
            place = await self._paths.resolve(call.process, AT_FDCWD, address.host, follow=True)
            if place.path in _SYSLOG_PATHS:
                self._logging = call.process.id
                name = struct.pack("H", socket.AF_UNIX) + self._syslog.getsockname()
                call.substitute("connect", descriptor, name, len(name))
            elif place.node:
                self._nodes.describe(place.node)
            return None
        if address.family == socket.AF_NETLINK:
            return 0
        if address.is_local and address.port in self._listeners:
            self._ends.pop(_name_of(call), None)
            return None
        kind, room = call.put(bytes(4)), struct.pack("i", 4)
        call.substitute("getsockopt", descriptor, socket.SOL_SOCKET, socket.SO_TYPE, kind, room)
        if await call.run() != 0:
            return None
        try:
            if call.thread.unpack("i", kind)[0] == socket.SOCK_STREAM:
                port = await self._open_way(call, address)
            else:
                port = self._datagram_port(call, address)
        except OSError as refusal:
            return -(refusal.errno or errno.ECONNREFUSED)
        own = "::1" if ":" in address.host else LOOPBACK
        if not address.is_local and ":" not in address.host:
            own = await self._interfaces.own_address()
        self._note_ends(call, _Ends(own, address))
        target = address.on_loopback(port)
        return await call.inject("connect", descriptor, target, len(target))

    async def _name(self, name: str, call: SystemCall) -> int | None:
        descriptor, pointer, size_at = call.arguments[:3]
        (room,) = call.thread.unpack("i", size_at)
        buffer, length = (
            call.put(bytes(_IP_ADDRESS_BYTES)),
            call.put(struct.pack("i", _IP_ADDRESS_BYTES)),
        )
        call.substitute(name, descriptor, buffer, length)
        if await call.run() != 0:
            return None
        size = min(call.thread.unpack("i", length)[0], _IP_ADDRESS_BYTES)
        if ends := self._ends.get(_name_of(call)):
            real = _address(call, buffer, size)
            shown = real._replace(host=ends.host) if name == "getsockname" else ends.peer or real
            packed: bytes | None = shown._replace(family=real.family).packed()
        else:
            packed = netlink_address(call.thread.read(buffer, size))
        if packed is None or room < 0:
            return await call.inject(name, *call.arguments[:3])
        call.thread.write(pointer, packed[:room])
        call.thread.write(size_at, struct.pack("i", len(packed)))
        return 0

    def _note_ends(self, call: SystemCall, ends: _Ends) -> None:
        self._ends[_name_of(call)] = ends
        if len(self._ends) > REMEMBERED_SOCKETS:
            del self._ends[next(iter(self._ends))]

    async def _send_to(self, call: SystemCall) -> int | None:
        if target := await self._target(call, *call.arguments[4:6]):
            return await call.go_on("sendto", *call.arguments[:4], target, len(target))
        return None

    async def _send_message(self, name: str, call: SystemCall) -> int | None:
        """Of several messages with addresses, only the first is sent, as the kernel may do."""
        descriptor, pointer, *others = call.arguments[:4]
        count = min(others[0] & 0xFFFFFFFF, _MOST_MESSAGES) if name == "sendmmsg" else 1
        headers = call.thread.read(pointer, (count - 1) * _MESSAGES_STEP + _MESSAGE.size)
        found = [_MESSAGE.unpack_from(headers, each * _MESSAGES_STEP) for each in range(count)]
        if not any(address for address, _, _ in found):
            return None
        address, size, rest = found[0]
        if address and (target := await self._target(call, address, size)):
            address, size = call.put(target), len(target)
        header = call.put(_MESSAGE.pack(address, size, rest) + bytes(8))
        if name == "sendmsg":
            return await call.go_on(name, descriptor, header, others[0])
        if (sent := await call.go_on(name, descriptor, header, 1, others[1])) == 1:
            call.thread.write(pointer + _MESSAGE.size, call.thread.read(header + _MESSAGE.size, 4))
        return sent

    async def _target(self, call: SystemCall, pointer: int, size: int) -> bytes | None:
        """Return where a datagram is really to go, unless that is where it says."""
        with contextlib.suppress(ValueError):
            address = _address(call, pointer, size)
            if address.family == socket.AF_NETLINK:
                return await self._interfaces.route_to_kernel(call)
            if address.port and (not address.is_local or address.port == DNS_PORT):
                return address.on_loopback(self._datagram_port(call, address))
        return None

    def _datagram_port(self, call: SystemCall, address: Address) -> int:
        if address.port == DNS_PORT:
            self._asking = call.process.id
            return int(self._name_server.getsockname()[1])
        if address.port and not address.is_local:
            self._link.tell("datagram", id=call.process.id, host=address.host, port=address.port)
        return address.port

    async def _open_way(self, call: SystemCall, address: Address) -> int:
        """Return a port on loopback that leads to what the session has dialled."""
        answer, _ = await self._link.ask(
            "connect", id=call.process.id, host=address.host, port=address.port
        )
        door = socket.create_server((LOOPBACK, 0))

        def accept() -> None:
            del self._link.readers[door.fileno()]
            with door:
                self._streams.add(door.accept()[0].detach(), answer["stream"])
            self._link.tell("connected", stream=answer["stream"])

        self._link.readers[door.fileno()] = accept
        return int(door.getsockname()[1])

    def _dial(self, fields: Fields, _payload: bytes) -> None:
        """Connect the session to a listener in here."""
        if listener := self._listeners.get(fields["port"]):
            address = listener.address
            client = socket.socket(socket.AF_INET6 if ":" in address.host else socket.AF_INET)
            client.setblocking(False)
            anywhere = {"0.0.0.0": LOOPBACK, "::": "::1"}
            client.connect_ex((anywhere.get(address.host, address.host), address.port))
            self._streams.add(client.detach(), fields["stream"])

    def _take_log_line(self) -> None:
        with contextlib.suppress(OSError):
            line = self._syslog.recv(2048, socket.MSG_DONTWAIT)
            self._link.tell("syslog", line, id=self._logging)

    def _take_query(self) -> None:
        with contextlib.suppress(OSError):
            spawn(self._answer_query(*self._name_server.recvfrom(512, socket.MSG_DONTWAIT)))

    async def _answer_query(self, query: bytes, peer: tuple[str, int]) -> None:
        labels, at = [], _DNS_HEADER.size
        while at < len(query) and query[at]:
            labels.append(os.fsdecode(query[at + 1 : at + 1 + query[at]]))
            at += 1 + query[at]
        wants_address, record, code = query[at + 1 : at + 3] == _TYPE_A, b"", 0
        try:
            answer, _ = await self._link.ask(
                "resolve", id=self._asking, host=".".join(labels), logged=wants_address
            )
            if wants_address:
                record = struct.pack("!3HIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton(
                    answer["host"]
                )
        except OSError:
            code = _NO_SUCH_NAME
        header = _DNS_HEADER.pack(0, _ANSWERED | code, 1, bool(record), 0, 0)
        self._name_server.sendto(
            query[:2] + header[2:] + query[len(header) : at + 5] + record, peer
        )


def _name_of(call: SystemCall) -> str:
    return call.process.link(f"fd/{as_int(call.arguments[0])}")


def _address(call: SystemCall, pointer: int, size: int) -> Address:
    """Read an IP address or a socket's path. Anything else is a `ValueError`."""
    raw = call.thread.read(pointer, min(as_int(size), _ADDRESS_BYTES))
    family, port = int.from_bytes(raw[:2], "little"), int.from_bytes(raw[2:4], "big")
    if family == socket.AF_INET:
        return Address(family, socket.inet_ntop(family, raw[4:8]), port)
    if family == socket.AF_INET6:
        return Address(family, socket.inet_ntop(family, raw[8:24]).removeprefix("::ffff:"), port)
    if family == socket.AF_NETLINK:
        return Address(family, "")
    if family == socket.AF_UNIX and (path := raw[2:].partition(b"\0")[0]):
        return Address(family, os.fsdecode(path))
    raise ValueError("the session knows nothing of such addresses")

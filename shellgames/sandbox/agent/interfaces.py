"""The decoy's network interfaces, as netlink and `ioctl` tell of them.

A program that asks for a netlink socket gets a Unix one, and the agent answers at its other end.
"""

import contextlib
import errno
import itertools
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

from .confinement import Condition, equal
from .loop import Link, spawn
from .tracee import Handler, SystemCall, as_int

# Read as a netlink address, this abstract name has the port 0, which is the kernel's.
_KERNEL = struct.pack("H10x", socket.AF_UNIX)
_CLIENT = struct.Struct("=H3sII")  # a family, a mark, the netlink port and a serial number
_MARK = b"\0nl"
_HEADER, _REQUEST_BYTES, _NAME_BYTES = struct.Struct("IHHII"), 40, 16
_ERROR, _DONE, _NEW_LINK, _GET_LINK, _NEW_ADDRESS, _GET_ADDRESS = 2, 3, 16, 18, 20, 22
_MULTIPART, _DUMP, _PERMANENT = 2, 0x300, 0x80
_GET_NAME, _GET_LIST, _GET_FLAGS, _GET_IP, _GET_BROADCAST = 0x8910, 0x8912, 0x8913, 0x8915, 0x8919
_GET_MASK, _GET_MTU, _GET_MAC, _GET_INDEX = 0x891B, 0x8921, 0x8927, 0x8933
_BY_NAME = (_GET_FLAGS, _GET_IP, _GET_BROADCAST, _GET_MASK, _GET_MTU, _GET_MAC, _GET_INDEX)
REQUESTS = (_GET_NAME, _GET_LIST, *_BY_NAME)


class Interface(NamedTuple):
    number: int
    name: str
    mac: str
    mtu: int
    is_up: bool
    addresses: list[tuple[str, int]]  # each with the length of its prefix; IPv4 comes first

    @property
    def hardware(self) -> int:
        return 772 if self.name == "lo" else 1

    @property
    def flags(self) -> int:
        return (0x8 if self.name == "lo" else 0x1002) | 0x10041 * self.is_up

    @property
    def label(self) -> bytes:
        return self.name.encode()[: _NAME_BYTES - 1].ljust(_NAME_BYTES, b"\0")


class Interfaces:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._serials = itertools.count()
        self._kernel = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._kernel.bind(_KERNEL[2:])
        self._kernel.setblocking(False)
        link.readers[self._kernel.fileno()] = self._take_request

    def handlers(self) -> dict[str, Handler]:
        return {"socket": self._socket}

    @staticmethod
    def conditions() -> dict[str, list[Condition]]:
        return {"socket": [equal(0, socket.AF_NETLINK)]}

    async def join(self, call: SystemCall) -> int:
        """Run this in the stead of `bind`."""
        descriptor = call.arguments[0]
        call.substitute("connect", descriptor, _KERNEL, len(_KERNEL))
        await call.run()
        return await call.inject("bind", descriptor, self._new_name(call), _CLIENT.size)

    async def route_to_kernel(self, call: SystemCall) -> bytes:
        """Give the socket a name, if it has none yet, and return where its request is to go."""
        call.substitute("bind", call.arguments[0], self._new_name(call), _CLIENT.size)
        await call.run()
        return _KERNEL

    async def own_address(self) -> str:
        """Return the one that other hosts are reached from."""
        return (await self._devices())[-1].addresses[0][0]

    async def ioctl(self, call: SystemCall) -> int:
        request, address = as_int(call.arguments[1]), call.arguments[2]
        devices, thread = await self._devices(), call.thread
        if request == _GET_LIST:
            room, buffer = thread.unpack("iP", address)
            rows = b"".join(each.label + _properties(each)[_GET_IP] + bytes(8) for each in devices)
            if buffer:
                thread.write(
                    buffer, rows := rows[: max(0, room) // _REQUEST_BYTES * _REQUEST_BYTES]
                )
            thread.write(address, struct.pack("i", len(rows)))
            return 0
        label, number = thread.unpack(f"{_NAME_BYTES}si", address)
        for device in devices:
            if request == _GET_NAME and device.number == number:
                thread.write(address, device.label)
                return 0
            if request != _GET_NAME and device.name.encode() == label.partition(b"\0")[0]:
                thread.write(address + _NAME_BYTES, _properties(device)[request])
                return 0
        return -errno.ENODEV

    async def _socket(self, call: SystemCall) -> None:
        flags = call.arguments[1] & (socket.SOCK_CLOEXEC | socket.SOCK_NONBLOCK)
        call.substitute("socket", socket.AF_UNIX, socket.SOCK_DGRAM | flags, 0)

    def _new_name(self, call: SystemCall) -> bytes:
        return _CLIENT.pack(socket.AF_UNIX, _MARK, call.process.pid, next(self._serials))

    async def _devices(self) -> list[Interface]:
        answer, _ = await self._link.ask("interfaces")
        return [Interface(*each) for each in answer["interfaces"]]

    def _take_request(self) -> None:
        with contextlib.suppress(OSError):
            request, peer = self._kernel.recvfrom(1024)
            name = struct.pack("H", socket.AF_UNIX) + peer if isinstance(peer, bytes) else b""
            if len(request) >= _HEADER.size and (address := netlink_address(name)):
                spawn(self._answer(request, peer, *struct.unpack("4xI4x", address)))

    async def _answer(self, request: bytes, peer: bytes, port: int) -> None:
        _, kind, flags, sequence, _ = _HEADER.unpack_from(request)

        def message(kind: int, body: bytes, flags: int = _MULTIPART) -> bytes:
            return _HEADER.pack(_HEADER.size + len(body), kind, flags, sequence, port) + body

        devices, replies = await self._devices(), []
        if not flags & _DUMP:
            refusal = struct.pack("i", -errno.EOPNOTSUPP) + request[: _HEADER.size]
            self._kernel.sendto(message(_ERROR, refusal, 0), peer)
            return
        if kind == _GET_LINK:
            replies = [message(_NEW_LINK, _link(each)) for each in devices]
        elif kind == _GET_ADDRESS:
            bodies = sorted((body for each in devices for body in _addresses(each)), key=_family)
            wanted = _family(request[_HEADER.size :])
            replies = [message(_NEW_ADDRESS, b) for b in bodies if wanted in (0, _family(b))]
        self._kernel.sendto(b"".join([*replies, message(_DONE, bytes(4))]), peer)


def netlink_address(name: bytes) -> bytes | None:
    """Return the netlink address that a Unix socket's name stands for, if it is one of ours."""
    if len(name) != _CLIENT.size or _CLIENT.unpack(name)[:2] != (socket.AF_UNIX, _MARK):
        return None
    return struct.pack("HxxI4x", socket.AF_NETLINK, _CLIENT.unpack(name)[2])


def _family(body: bytes) -> int:
    return body[0] if body else 0


def _attributes(values: dict[int, bytes]) -> bytes:
    return b"".join(
        struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)
        for kind, value in values.items()
    )


def _link(device: Interface) -> bytes:
    mac = bytes.fromhex(device.mac.replace(":", ""))
    everybody = mac if device.name == "lo" else b"\xff" * 6
    values = {
        3: device.name.encode() + b"\0",
        4: struct.pack("I", device.mtu),
        1: mac,
        2: everybody,
    }
    return struct.pack("xxHiI4x", device.hardware, device.number, device.flags) + _attributes(
        values
    )


def _addresses(device: Interface) -> Iterator[bytes]:
    for host, prefix in device.addresses:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        values = {1: socket.inet_pton(family, host)}
        if family == socket.AF_INET:
            values |= {2: values[1], 3: device.name.encode() + b"\0"}
            values |= {} if device.name == "lo" else {4: _broadcast(host, prefix)}
        scope = 254 if device.name == "lo" else 253 if host.startswith("fe80") else 0
        head = struct.pack("4BI", family, prefix, _PERMANENT, scope, device.number)
        yield head + _attributes(values)


def _broadcast(host: str, prefix: int) -> bytes:
    return (int.from_bytes(socket.inet_aton(host)) | (1 << 32 - prefix) - 1).to_bytes(4)


def _properties(device: Interface) -> dict[int, bytes]:
    host, prefix = device.addresses[0]
    addresses = {
        _GET_IP: socket.inet_aton(host),
        _GET_BROADCAST: bytes(4) if device.name == "lo" else _broadcast(host, prefix),
        _GET_MASK: (2**32 - (1 << 32 - prefix)).to_bytes(4),
    }
    return {
        **{key: struct.pack("Hxx4s8x", socket.AF_INET, each) for key, each in addresses.items()},
        _GET_MAC: struct.pack("H14s", device.hardware, bytes.fromhex(device.mac.replace(":", ""))),
        _GET_FLAGS: struct.pack("H", device.flags & 0xFFFF),
        _GET_MTU: struct.pack("i", device.mtu),
        _GET_INDEX: struct.pack("i", device.number),
    }

"""SFTP version 3 as OpenSSH's server speaks it. Every operation is carried out by the session."""

import errno
import os
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from asyncssh.packet import PacketDecodeError, SSHPacket, String, UInt32, UInt64

from shellgames.posix.text import decode, encode
from shellgames.session.file_service import OPEN_HANDLES, Attributes, Name
from shellgames.session.protocol import Close, FileReply, FileRequest, Up
from ssh_gateway.channels.handler import ChannelIO, Handler

MESSAGE_BYTES = 256 << 10
DATA_BYTES = MESSAGE_BYTES - 1024
IN_FLIGHT_BYTES = 4 << 20  # of requests at the session and of the answers that they may bring
REQUEST_COST_BYTES = 16 << 10
IDS_PER_REQUEST = 1024

INIT, VERSION, STATUS, HANDLE, DATA, NAME, ATTRS = 1, 2, 101, 102, 103, 104, 105
EXTENDED, EXTENDED_REPLY = 200, 201
_SIZE, _OWNER, _MODE, _TIMES = 1, 2, 4, 8
_ACCESS = (os.O_RDONLY, os.O_RDONLY, os.O_WRONLY, os.O_RDWR)
_OPEN_FLAGS = {4: os.O_APPEND, 8: os.O_CREAT, 16: os.O_TRUNC, 32: os.O_EXCL}
_END_OF_FILE, _FAILURE = (1, "End of file"), (4, "Failure")
_STATUS_BY_ERRNO = {
    0: (0, "Success"),
    **dict.fromkeys((errno.ENOENT, errno.ENOTDIR, errno.EBADF, errno.ELOOP), (2, "No such file")),
    **dict.fromkeys((errno.EPERM, errno.EACCES), (3, "Permission denied")),
    **dict.fromkeys((errno.ENAMETOOLONG, errno.EINVAL), (5, "Bad message")),
    errno.ENOSYS: (8, "Operation unsupported"),
}

Reply = tuple[int, bytes]  # the type of message, and what follows its id


def _read_path(packet: SSHPacket) -> str:
    if b"\0" in (path := packet.get_string()):
        raise PacketDecodeError("NUL in a path")
    return decode(path)


def _read_handle(packet: SSHPacket) -> int:
    handle = packet.get_string()
    return int.from_bytes(handle) if len(handle) == 4 else -1


def _read_flags(packet: SSHPacket) -> int:
    bits = packet.get_uint32()
    return _ACCESS[bits & 3] | sum(flag for bit, flag in _OPEN_FLAGS.items() if bits & bit)


def _read_size(packet: SSHPacket) -> int:
    return min(packet.get_uint32(), DATA_BYTES)


def _read_ids(packet: SSHPacket) -> list[int]:
    ids = packet.get_string()
    return list(struct.unpack_from(f">{min(len(ids) // 4, IDS_PER_REQUEST)}I", ids))


def _read_attributes(packet: SSHPacket) -> Attributes:
    present = packet.get_uint32()
    return Attributes(
        packet.get_uint64() if present & _SIZE else None,
        (packet.get_uint32(), packet.get_uint32()) if present & _OWNER else None,
        packet.get_uint32() if present & _MODE else None,
        (packet.get_uint32(), packet.get_uint32()) if present & _TIMES else None,
    )


def _status(code: int, message: str) -> Reply:
    return STATUS, UInt32(code) + String(message) + String("")


def _done(result: None) -> Reply:
    return _status(*_STATUS_BY_ERRNO[0])


def _handle(handle: int) -> Reply:
    return HANDLE, String(UInt32(handle))


def _data(data: bytes) -> Reply:
    return (DATA, String(data)) if data else _status(*_END_OF_FILE)


def _attributes(attributes: Attributes) -> Reply:
    size, owner, mode, times = attributes
    assert size is not None and owner and mode is not None and times
    numbers = (number % (1 << 32) for number in (*owner, mode, *times))
    return ATTRS, struct.pack(">IQ5I", _SIZE | _OWNER | _MODE | _TIMES, size, *numbers)


def _path(path: str) -> Reply:
    return NAME, UInt32(1) + String(encode(path)) * 2 + UInt32(0)


def _names(names: list[Name]) -> Reply:
    entries = (
        String(encode(name)) + String(encode(long_name)) + _attributes(attributes)[1]
        for name, long_name, attributes in names
    )
    return (NAME, UInt32(len(names)) + b"".join(entries)) if names else _status(*_END_OF_FILE)


def _name_lists(lists: tuple[list[str], list[str]]) -> Reply:
    joined = (b"".join(String(encode(name)) for name in names) for names in lists)
    return EXTENDED_REPLY, b"".join(map(String, joined))


def _numbers(numbers: tuple[int, ...]) -> Reply:
    return EXTENDED_REPLY, b"".join(map(UInt64, numbers))


class Operation(NamedTuple):
    name: str  # in `FileService`
    readers: tuple[Callable[[SSHPacket], object], ...]
    reply: Callable[[Any], Reply] = _done


_read_offset = SSHPacket.get_uint64
_OPERATIONS: dict[int | bytes, Operation] = {
    3: Operation("open", (_read_path, _read_flags, _read_attributes), _handle),
    4: Operation("close", (_read_handle,)),
    5: Operation("read", (_read_handle, _read_offset, _read_size), _data),
    6: Operation("write", (_read_handle, _read_offset, SSHPacket.get_string)),
    7: Operation("lstat", (_read_path,), _attributes),
    8: Operation("fstat", (_read_handle,), _attributes),
    9: Operation("setstat", (_read_path, _read_attributes)),
    10: Operation("fsetstat", (_read_handle, _read_attributes)),
    11: Operation("opendir", (_read_path,), _handle),
    12: Operation("readdir", (_read_handle,), _names),
    13: Operation("remove", (_read_path,)),
    14: Operation("mkdir", (_read_path, _read_attributes)),
    15: Operation("rmdir", (_read_path,)),
    16: Operation("realpath", (_read_path,), _path),
    17: Operation("stat", (_read_path,), _attributes),
    18: Operation("rename", (_read_path, _read_path)),
    19: Operation("readlink", (_read_path,), _path),
    20: Operation("symlink", (_read_path, _read_path)),
    # The extensions, in the order in which OpenSSH announces them.
    b"posix-rename@openssh.com": Operation("replace", (_read_path, _read_path)),
    b"statvfs@openssh.com": Operation("statvfs", (_read_path,), _numbers),
    b"fstatvfs@openssh.com": Operation("fstatvfs", (_read_handle,), _numbers),
    b"hardlink@openssh.com": Operation("link", (_read_path, _read_path)),
    b"fsync@openssh.com": Operation("sync", (_read_handle,)),
    b"lsetstat@openssh.com": Operation("lsetstat", (_read_path, _read_attributes)),
    b"limits@openssh.com": Operation("limits", (), _numbers),
    b"expand-path@openssh.com": Operation("expand", (_read_path,), _path),
    b"copy-data": Operation(
        "copy", (_read_handle, _read_offset, _read_offset, _read_handle, _read_offset)
    ),
    b"home-directory": Operation("home", (_read_path,), _path),
    b"users-groups-by-id@openssh.com": Operation("names", (_read_ids, _read_ids), _name_lists),
}
_GREETING = UInt32(3) + b"".join(
    String(name) + String("2" if b"statvfs" in name else "1")
    for name in _OPERATIONS
    if isinstance(name, bytes)
)
_LIMITS = (MESSAGE_BYTES, DATA_BYTES, DATA_BYTES, OPEN_HANDLES)


class _Pending(NamedTuple):
    client_id: int
    operation: Operation
    cost: int


class SftpHandler(Handler):
    def __init__(self, channel: ChannelIO) -> None:
        super().__init__(channel)
        self._pending: dict[int, _Pending] = {}  # by an id of ours, since a client's may repeat
        self._requests = 0
        self._in_flight = 0
        self._closed = False

    def handle(self, message: Up) -> None:
        if isinstance(message, FileReply) and (pending := self._pending.pop(message.id, None)):
            self._in_flight -= pending.cost
            if message.errno:
                reply = _status(*_STATUS_BY_ERRNO.get(message.errno, _FAILURE))
            else:
                reply = pending.operation.reply(message.result)
            self._reply(pending.client_id, reply)

    def step(self) -> bool:
        if self._closed or self._in_flight >= IN_FLIGHT_BYTES:
            return False
        size = int.from_bytes(self.backlog[:4])
        if size <= MESSAGE_BYTES and len(self.backlog) >= 4 + size:
            del self.backlog[:4]
            try:
                self._request(SSHPacket(self.take_backlog(size)), size)
            except PacketDecodeError:
                self._close()
            return True
        if size > MESSAGE_BYTES or (self.at_end and not self._pending):
            self._close()
        return False

    def _request(self, packet: SSHPacket, size: int) -> None:
        kind, client_id = packet.get_byte(), packet.get_uint32()
        if kind == INIT:
            self._channel.write(String(bytes([VERSION]) + _GREETING))
            return
        operation = _OPERATIONS.get(packet.get_string() if kind == EXTENDED else kind)
        if operation is None:
            self._reply(client_id, _status(*_STATUS_BY_ERRNO[errno.ENOSYS]))
        elif operation.name == "limits":
            self._reply(client_id, operation.reply(_LIMITS))
        else:
            arguments: tuple[Any, ...] = tuple(read(packet) for read in operation.readers)
            cost = REQUEST_COST_BYTES + (arguments[2] if operation.name == "read" else size)
            self._requests += 1
            self._in_flight += cost
            self._pending[self._requests] = _Pending(client_id, operation, cost)
            request = FileRequest(self._channel.number, self._requests, operation.name, arguments)
            self._channel.send(request)

    def _reply(self, client_id: int, reply: Reply) -> None:
        kind, body = reply
        self._channel.write(struct.pack(">IBI", len(body) + 5, kind, client_id) + body)

    def _close(self) -> None:
        self._closed = True
        self._channel.send(Close(self._channel.number))

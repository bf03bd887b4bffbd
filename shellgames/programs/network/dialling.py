"""Opening a connection: it is logged, and only this machine's own services accept it."""

import errno
from typing import NamedTuple

from shellgames.events import NetworkAttempt
from shellgames.kernel.process import Process
from shellgames.kernel.streams import Device, Stream
from shellgames.memory.inode import os_error
from shellgames.posix.text import encode
from shellgames.programs.network.hosts import NO_DNS, port_number, resolve, service_at
from shellgames.programs.network.local_services import Connection

HOST_CHARACTERS = 255


class Dialled(NamedTuple):
    address: str | None  # None if the name did not resolve
    service: str | None  # None if the connection was refused


def dial(process: Process, program: str, host: str, port: int | None) -> Dialled:
    process.emit(NetworkAttempt(program, host[:HOST_CHARACTERS], port))
    address = resolve(process, host)
    return Dialled(address, service_at(process, address, port) if address and port else None)


def open_socket(process: Process, path: str, shell_name: str) -> Stream:
    """Open bash's /dev/tcp/HOST/PORT or /dev/udp/HOST/PORT.

    On failure this prints the first of bash's two complaints, and raises the second.
    """
    _, _, protocol, host, service = path.split("/", 4)
    port = port_number(service)
    address, listener = dial(process, "bash", host, port)
    if port is None:
        problem, code = f"{service}: Servname not supported for ai_socktype", errno.EINVAL
    elif address is None:
        problem, code = f"{host}: {NO_DNS}", errno.EINVAL
    elif protocol == "udp":
        return Device()
    elif listener:
        return Connection(process, listener)
    else:
        problem, code = "connect: Connection refused", errno.ECONNREFUSED
    process.stream(2).write_now(encode(f"{shell_name}: {problem}\n"))
    raise os_error(code, path)

"""What a server's process and all its descendants use."""

import contextlib
from typing import NamedTuple

import psutil

from shellgames.errors import OperatorError


class Usage(NamedTuple):
    cpu_s: float
    memory_mb: float  # proportional set size, in which shared pages count once
    descriptors: int
    processes: int


def find_server(port: int, pid: int | None) -> psutil.Process:
    listeners = (
        socket.pid
        for socket in psutil.net_connections("tcp")
        if socket.status == psutil.CONN_LISTEN and socket.laddr[1:] == (port,)
    )
    if not (pid := pid or next(listeners, None)):
        raise OperatorError(f"no process of this user listens on port {port}; check --port")
    return psutil.Process(pid)


def usage_of(server: psutil.Process) -> Usage:
    cpu_s, memory, descriptors, processes = 0.0, 0, 0, 0
    for process in [server, *server.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            cpu_s += sum(process.cpu_times()[:4])  # with the children that have ended
            memory += process.memory_full_info().pss
            descriptors += process.num_fds()
            processes += 1
    return Usage(cpu_s, memory / 1e6, descriptors, processes)

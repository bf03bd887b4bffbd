"""A real SSH connection to a decoy, carried by a byte stream and not by a socket, as for -J."""

import asyncio
from typing import Any, cast

from ssh_gateway.channels.ends import End, Flow
from ssh_gateway.openssh import OpenSSHConnection
from ssh_gateway.server import Server


class _Transport(Flow):
    """As much of `asyncio.Transport` as an SSH connection uses."""

    def __init__(self, protocol: OpenSSHConnection) -> None:
        super().__init__()
        self.pause_writing, self.resume_writing = protocol.pause_writing, protocol.resume_writing
        self._protocol = protocol

    def write(self, data: bytes) -> None:
        self.put(1, data)

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        return ("0.0.0.0", 0) if name in ("sockname", "peername") else default

    def set_write_buffer_limits(self, high: int) -> None:
        pass

    def abort(self) -> None:
        if not self.is_closed:
            self.finish()
            asyncio.get_running_loop().call_soon(self._protocol.connection_lost, None)

    close = abort


class Tunnel(End):
    def __init__(self, server: Server) -> None:
        assert isinstance(server.ssh, OpenSSHConnection)
        self._ssh, self._transport = server.ssh, _Transport(server.ssh)
        self._ssh.connection_made(cast(asyncio.Transport, self._transport))

    async def read(self) -> bytes:
        return b"".join(data for _, data in await self._transport.take())

    async def write(self, data: bytes) -> None:
        await self._transport.room()
        self._ssh.data_received(data)

    async def shutdown(self) -> None:
        self.close()

    def close(self) -> None:
        if not self._transport.is_closed:
            self._ssh.eof_received()
            self._transport.abort()

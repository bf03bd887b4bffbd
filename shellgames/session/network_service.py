"""A view's network as the gateway uses it: one connection into the decoy, or out of it."""

import asyncio
import contextlib
import errno
import pickle
import traceback
import types
from typing import Any

from shellgames.events import Fault
from shellgames.kernel.process import Context, Login, Process
from shellgames.kernel.sockets import Listener, Socket
from shellgames.kernel.streams import Device, Stream
from shellgames.memory.bait import Theft
from shellgames.memory.inode import ROOT, os_error
from shellgames.memory.planted import authorized_keys, bait_password_of
from shellgames.personas.links import keys_standing_for
from shellgames.posix.errors import Killed
from shellgames.programs.network import dialling, servers
from shellgames.programs.network.hosts import resolve
from shellgames.session.calls import Callee
from shellgames.session.outbox import Outbox
from shellgames.session.protocol import Answer, Call


class NetworkService:
    def __init__(self, context: Context, login: Login) -> None:
        self._process = Process(context, login, ROOT)
        self._process.close()  # it stands for the kernel, and is in no process table
        self._machine = context.memory.machine
        self._socket = Socket()
        self._listening = contextlib.ExitStack()

    async def serve(self, calls: asyncio.Queue[Call | None], outbox: Outbox) -> int:
        """Answer calls until None."""

        def answer(message: Answer) -> None:
            outbox.save_due = True
            outbox.post(message)

        def report_fault() -> None:
            self._process.emit(Fault("network", traceback.format_exc()))

        callee = Callee(self, answer, report_fault, self._process.context.account.run)
        try:
            while call := await calls.get():
                callee.perform(call)
            await asyncio.sleep(0)  # so that the last writes start
        finally:
            callee.cancel()
            self._socket.release()
            self._listening.close()
        return 0

    async def do_probe(self, port: int, peer: str) -> str:
        """Name the service that another host would reach. Port 0 stands for a ping."""
        dialling.check_way_in(self._process, "tcp" if port else "icmp", peer, port)
        service = servers.listener_at(self._process, self._machine.address, port)
        if port and not service:
            raise os_error(errno.ECONNREFUSED)
        return service or ""

    async def do_ports(self, peer: str) -> list[int]:
        return servers.ports_open_to(self._process, self._machine.address, peer)

    async def do_accept(self, port: int, peer: str) -> None:
        await self.do_probe(port, peer)
        self._socket = await servers.accept(self._process, self._machine.address, port, peer)

    async def do_dial(self, host: str, port: int) -> tuple[str, str]:
        if not 0 < port < 1 << 16 or (address := resolve(self._process, host)) is None:
            raise dialling.UnknownHost
        self._socket = await dialling.connect(self._process, address, port)
        return self._socket.address, self._socket.service

    async def do_listen(self, port: int) -> None:
        """Open the port of an `ssh -R`. A caller is hung up on, as when the far side refuses."""

        async def accept(peer: str) -> Stream:
            return Device()

        sshd = self._machine.services.get("ssh")
        listener = Listener("127.0.0.1", sshd.pid if sshd else 1, "sshd", accept)
        self._listening.enter_context(servers.listen(self._process, port, listener))

    async def do_read(self) -> bytes:
        return await self._socket.read()

    async def do_write(self, data: bytes) -> None:
        await self._socket.write(data)

    async def do_shutdown(self) -> None:
        self._socket.shutdown()

    async def do_call(self, request: bytes) -> bytes:
        """Both pickles are between our own programs, of which one runs on another decoy."""
        name, arguments, options = pickle.loads(request)
        method: Any = types.SimpleNamespace(__name__=name)
        self._process.budget.left_s = self._process.context.limits.cpu_seconds
        try:
            return pickle.dumps((await self._socket.call(method, *arguments, **options), None))
        except (Exception, Killed) as error:
            return pickle.dumps((None, error))

    async def do_authorize(self, user: str, theft: Theft) -> bool:
        """Say whether an account takes a stolen secret, as this view's files now have it."""
        memory, decoy = self._process.memory, self._machine.decoy
        if theft.kind == "key":
            return not keys_standing_for(decoy, user, theft).isdisjoint(
                authorized_keys(memory, user)
            )
        return bait_password_of(memory, user) == theft.name

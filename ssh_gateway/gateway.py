"""The SSH side of a farm: it listens, admits connections within limits, and keeps the records."""

import asyncio
import contextlib
import functools
import resource
import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from shellgames.addresses import parse_endpoint, parse_listen, parse_network, source_of
from shellgames.events import ConnectionRefused
from shellgames.shares import Holdings
from ssh_gateway import sockets
from ssh_gateway.accept import Acceptor, AcceptRules, Arrival
from ssh_gateway.connection import Connection, GatewayParts, Served, new_origin
from ssh_gateway.connection_table import ConnectionTable
from ssh_gateway.hops.routing import Route
from ssh_gateway.hops.switchboard import Switchboard
from ssh_gateway.host_keys import HostKeys
from ssh_gateway.logins import LoginPolicy
from ssh_gateway.openssh import OpenSSHConnection, server_options
from ssh_gateway.records.captures import Captures
from ssh_gateway.records.event_log import EventLog
from ssh_gateway.records.own import OwnList
from ssh_gateway.records.recordings import Recordings
from ssh_gateway.records.syncing import Syncer
from ssh_gateway.server import Server
from ssh_gateway.sessions.interface import Sessions
from ssh_gateway.settings import GatewaySettings
from ssh_gateway.userdb import read_userdb

LISTEN_BACKLOG = 1024
SPARE_DESCRIPTORS = 256  # for Ray, the store and the records
CLOSE_TIMEOUT_S = 5.0  # for the sessions' last events


class Gateway:
    def __init__(self, settings: GatewaySettings, data_dir: Path, sessions: Sessions) -> None:
        data_dir.mkdir(parents=True, exist_ok=True)
        self.log = EventLog(data_dir, settings)
        self._syncer = Syncer(self.log)
        self._settings, self._data_dir = settings, data_dir
        self._shut_out: list[str] = []
        self._parts = GatewayParts(
            settings,
            sessions,
            self.log,
            Captures(data_dir, settings.captures_mb, self.log),
            Recordings(data_dir, settings.recordings_mb),
            HostKeys(sessions.secret, data_dir),
            LoginPolicy(settings, data_dir, sessions),
            self._on_login,
            self._on_gone,
            OwnList(data_dir),
            Holdings(),
            self._make_room,
            self._on_connection,
            Switchboard,
        )
        self._listeners: list[asyncio.Server] = []
        self._capacity = settings.max_connections
        self._connections: dict[Connection, Served] = {}
        self._table = ConnectionTable()
        self._totals: Counter[str] = Counter()
        self._emptied = asyncio.Event()

    @staticmethod
    def check(settings: GatewaySettings) -> None:
        """Raise `OperatorError` for what would keep a gateway from starting. No port opens."""
        if settings.userdb:
            read_userdb(settings.userdb)
        for binding in sockets.plan(settings):
            sockets.bind(binding, settings.reuse_port).close()

    @property
    def ssh_command(self) -> str:
        network, port = parse_listen(self._settings.listen[0])
        everywhere = "::1" if network.version == 6 else "127.0.0.1"
        answering = filter(self._parts.sessions.directory.answers, network.hosts())
        host = next(answering) if network.prefixlen else everywhere
        return shlex.join(["ssh", "-p", str(port), f"{self._parts.policy.example()[0]}@{host}"])

    @property
    def password(self) -> str | None:
        """One that works with `ssh_command`, unless the policy names none."""
        return self._parts.policy.example()[1]

    async def start(self) -> None:
        settings, loop = self._settings, asyncio.get_running_loop()
        for offered in self._parts.sessions.directory.offers:
            server_options(offered)
        await self._parts.captures.start()
        self._capacity = _room_for(settings.max_connections)
        excluded = [*map(parse_network, settings.exclude)]
        proxies = [*map(parse_network, settings.proxies)]
        decoy = parse_endpoint(settings.decoy_address) if settings.decoy_address else None
        listened = [settings.decoy_address] if settings.decoy_address else settings.listen
        blocks = [parse_listen(each).network for each in listened]
        directory, own = self._parts.sessions.directory, self._parts.own
        await directory.plan(blocks, excluded)
        own.add("network", [directory.site.network, *(each for each in blocks if each.prefixlen)])
        own.add("domain", [directory.site.domain])
        for binding in sockets.plan(settings):
            listener = sockets.bind(binding, settings.reuse_port)
            acceptor = functools.partial(
                Acceptor, AcceptRules(binding.networks, excluded, proxies, self._on_arrival, decoy)
            )
            server = await loop.create_server(acceptor, sock=listener, backlog=LISTEN_BACKLOG)
            self._listeners.append(server)

    async def close(self) -> None:
        """Hang up on everybody, and log their last events. Call it before the sessions close."""
        for server in self._listeners:
            server.close()
        self._capacity = 0
        self._emptied.clear()
        for each in [*self._connections.values()]:
            each.abort()
        if self._connections:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._emptied.wait(), CLOSE_TIMEOUT_S)
        await self._parts.captures.close()
        for part in (self._parts.recordings, self._parts.host_keys):
            await asyncio.to_thread(part.close)
        await self._syncer.close()
        self.log.close()

    def policy_for(self, settings: GatewaySettings) -> LoginPolicy:
        """May raise `OperatorError`."""
        return LoginPolicy(settings, self._data_dir, self._parts.sessions)

    def use(self, policy: LoginPolicy) -> None:
        self._parts.policy.become(policy)

    @contextlib.contextmanager
    def shutting_out(self, source: str) -> Iterator[None]:
        """Hang up on a source, and leave no trace of its attempts to come back."""
        self._shut_out.append(source)
        try:
            for connection, served in [*self._connections.items()]:
                if source_of(connection.peer.address) == source:
                    served.abort()
            yield
        finally:
            self._shut_out.remove(source)

    def stats(self) -> dict[str, int]:
        """Names that end in `_total` count since the start; the others are levels."""
        return {
            "connections": len(self._connections),
            "connections_before_login": self._table.before_login,
            "channels": sum(len(connection.channels) for connection in self._connections),
            "connections_total": self._totals["connections"],
            "connections_refused_total": self._totals["refused"],
            "logins_total": self._totals["logins"],
            "events_total": self.log.written,
            "events_lost_total": self.log.lost,
            "events_dropped_total": self.log.dropped,
            "rsa_keys_made_total": self._parts.host_keys.rsa_keys_made,
            "captures_bytes": self._parts.captures.used_bytes,
            "recordings_bytes": self._parts.recordings.used_bytes,
        }

    def _on_arrival(self, arrival: Arrival) -> None:
        source, directory = source_of(arrival.peer.address), self._parts.sessions.directory
        if source in self._shut_out or not directory.answers(arrival.dialled.address):
            arrival.transport.abort()
            return
        if reason := arrival.fault or self._make_room(source):
            self._refuse(arrival, reason)
            return
        share = self._parts.sessions.time_shares.of(source)
        connection = Connection(self._parts, arrival.peer, arrival.dialled, share)
        ssh = Server(connection, Route(connection)).ssh
        assert isinstance(ssh, OpenSSHConnection)
        arrival.transport.set_protocol(ssh)
        ssh.connection_made(arrival.transport)
        ssh.data_received(arrival.early_data)

    def _on_connection(self, connection: Connection, server: Served) -> None:
        self._connections[connection] = server
        self._table.add(connection)
        self._totals["connections"] += 1

    def _make_room(self, source: str) -> str | None:
        """Return why there is no room."""
        if self._table.count_of(source) >= self._settings.max_connections_per_source:
            return "too many connections from this source"
        if self._table.count >= self._capacity:
            if not (self._capacity and (yielder := self._table.yielder_to(source))):
                return "too many connections"
            self._drop(yielder, "made room for a newer connection")
        return None

    def _drop(self, connection: Connection, reason: str) -> None:
        self._table.remove(connection)
        self._connections[connection].drop(reason)

    def _refuse(self, arrival: Arrival, reason: str) -> None:
        self._totals["refused"] += 1
        origin = new_origin(arrival.peer, arrival.dialled)
        self.log.write(ConnectionRefused(reason), origin, source_of(arrival.peer.address))
        if not arrival.fault:
            arrival.transport.write(b"Exceeded MaxStartups\r\n")
        arrival.transport.close()

    def _on_login(self, connection: Connection) -> None:
        self._table.logged_in(connection)
        self._totals["logins"] += 1

    def _on_gone(self, connection: Connection) -> None:
        del self._connections[connection]
        self._table.remove(connection)
        if not self._connections:
            self._emptied.set()


def _room_for(connections: int) -> int:
    """Raise this process's limit on open files if need be. Return how many connections fit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft = max(soft, min(hard, connections + SPARE_DESCRIPTORS))
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return min(connections, max(soft - SPARE_DESCRIPTORS, soft // 2))

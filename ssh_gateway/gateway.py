"""The SSH side of a farm: it listens, admits connections within limits, and keeps the records."""

import asyncio
import contextlib
import functools
import resource
import shlex
from collections import Counter
from pathlib import Path

from shellgames.addresses import parse_endpoint, parse_listen, parse_network, source_of
from shellgames.events import ConnectionRefused
from shellgames.token_bucket import TokenBucket
from ssh_gateway import sockets
from ssh_gateway.doorway import Arrival, Door, Doorway
from ssh_gateway.host_keys import HostKeys
from ssh_gateway.logins import LoginPolicy
from ssh_gateway.openssh import server_options
from ssh_gateway.records.captures import Captures
from ssh_gateway.records.event_log import EventLog
from ssh_gateway.records.recordings import Recordings
from ssh_gateway.sessions.interface import Sessions
from ssh_gateway.settings import GatewaySettings
from ssh_gateway.share import Share
from ssh_gateway.userdb import read_userdb
from ssh_gateway.visitor import Farm, Visitor, new_origin

LISTEN_BACKLOG = 1024
SPARE_DESCRIPTORS = 256  # for Ray, the store and the records
CLOSE_TIMEOUT_S = 5.0  # for the sessions' last events
LOGGED_REFUSALS, LOGGED_REFUSALS_PER_S = 100, 10


class Gateway:
    def __init__(self, settings: GatewaySettings, data_dir: Path, sessions: Sessions) -> None:
        data_dir.mkdir(parents=True, exist_ok=True)
        self.log = EventLog(data_dir, settings)
        self._settings = settings
        self._farm = Farm(
            settings,
            sessions,
            self.log,
            Captures(data_dir, settings.captures_mb),
            Recordings(data_dir, settings.recordings_mb),
            HostKeys(sessions.secret, data_dir),
            LoginPolicy(settings, data_dir, sessions),
            self._on_login,
            self._on_gone,
        )
        self._servers: list[asyncio.Server] = []
        self._capacity = settings.max_connections
        self._visitors: set[Visitor] = set()
        self._strangers: dict[Visitor, None] = {}  # those without a login, the oldest first
        self._shares: dict[str, Share] = {}  # by source
        self._totals: Counter[str] = Counter()
        self._refusals = TokenBucket(LOGGED_REFUSALS, LOGGED_REFUSALS_PER_S)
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
        host = next(iter(network.hosts())) if network.prefixlen else everywhere
        return shlex.join(["ssh", "-p", str(port), f"{self._farm.policy.example()[0]}@{host}"])

    @property
    def password(self) -> str | None:
        """One that works with `ssh_command`, unless the policy names none."""
        return self._farm.policy.example()[1]

    async def start(self) -> None:
        settings, loop = self._settings, asyncio.get_running_loop()
        server_options()
        self._capacity = _room_for(settings.max_connections)
        excluded = [*map(parse_network, settings.exclude)]
        proxies = [*map(parse_network, settings.proxies)]
        decoy = parse_endpoint(settings.decoy_address) if settings.decoy_address else None
        for binding in sockets.plan(settings):
            listener = sockets.bind(binding, settings.reuse_port)
            doorway = functools.partial(
                Doorway, Door(binding.networks, excluded, proxies, self._on_arrival, decoy)
            )
            server = await loop.create_server(doorway, sock=listener, backlog=LISTEN_BACKLOG)
            self._servers.append(server)

    async def close(self) -> None:
        """Hang up on everybody, and log their last events. Call it before the sessions close."""
        for server in self._servers:
            server.close()
        self._capacity = 0
        self._emptied.clear()
        for visitor in [*self._visitors]:
            if visitor.connection:
                visitor.connection.abort()
        if self._visitors:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._emptied.wait(), CLOSE_TIMEOUT_S)
        for part in (self._farm.captures, self._farm.recordings, self._farm.host_keys):
            await asyncio.to_thread(part.close)
        self.log.close()

    def stats(self) -> dict[str, int]:
        """Names that end in `_total` count since the start; the others are levels."""
        return {
            "connections": len(self._visitors),
            "connections_before_login": len(self._strangers),
            "channels": sum(len(visitor.channels) for visitor in self._visitors),
            "connections_total": self._totals["connections"],
            "connections_refused_total": self._totals["refused"],
            "logins_total": self._totals["logins"],
            "events_total": self.log.written,
            "events_lost_total": self.log.lost,
            "rsa_keys_made_total": self._farm.host_keys.rsa_keys_made,
            "captures_bytes": self._farm.captures.used_bytes,
            "recordings_bytes": self._farm.recordings.used_bytes,
        }

    def _on_arrival(self, arrival: Arrival) -> None:
        source = source_of(arrival.peer.address)
        if reason := arrival.fault or self._make_room(source):
            self._refuse(arrival, reason)
            return
        share = self._shares.setdefault(source, Share())
        share.connections += 1
        visitor = Visitor(self._farm, arrival.peer, arrival.dialled, share)
        self._visitors.add(visitor)
        self._strangers[visitor] = None
        self._totals["connections"] += 1
        connection = visitor.connection
        assert connection
        arrival.transport.set_protocol(connection)
        connection.connection_made(arrival.transport)
        connection.data_received(arrival.early_data)

    def _make_room(self, source: str) -> str | None:
        """Return why there is no room. Those who have not logged in yield, the oldest first."""
        share = self._shares.get(source)
        if share and share.connections >= self._settings.max_connections_per_source:
            return "too many connections from this source"
        if len(self._visitors) >= self._capacity:
            if not (self._strangers and self._capacity):
                return "too many connections"
            oldest = next(iter(self._strangers))
            del self._strangers[oldest]
            oldest.drop("made room for a newer connection")
        return None

    def _refuse(self, arrival: Arrival, reason: str) -> None:
        self._totals["refused"] += 1
        if self._refusals.take():
            self.log.write(ConnectionRefused(reason), new_origin(arrival.peer, arrival.dialled))
        if not arrival.fault:
            arrival.transport.write(b"Exceeded MaxStartups\r\n")
        arrival.transport.close()

    def _on_login(self, visitor: Visitor) -> None:
        self._strangers.pop(visitor, None)
        self._totals["logins"] += 1

    def _on_gone(self, visitor: Visitor) -> None:
        self._visitors.remove(visitor)
        self._strangers.pop(visitor, None)
        visitor.share.connections -= 1
        if not visitor.share.connections:
            del self._shares[visitor.view.source]
        if not self._visitors:
            self._emptied.set()


def _room_for(connections: int) -> int:
    """Raise this process's limit on open files if need be. Return how many connections fit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft = max(soft, min(hard, connections + SPARE_DESCRIPTORS))
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return min(connections, max(soft - SPARE_DESCRIPTORS, soft // 2))

"""A new TCP connection, until it is known who dialled what."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

from shellgames.addresses import Address, Endpoint, Network, parse_address
from ssh_gateway.proxy_header import parse_header
from ssh_gateway.sockets import dialled_endpoint

HEADER_TIMEOUT_S = 5.0


class Arrival(NamedTuple):
    transport: asyncio.Transport
    peer: Endpoint
    dialled: Endpoint
    early_data: bytes = b""
    fault: str = ""  # why it is to be refused


class AcceptRules(NamedTuple):
    """What the connections to one listening socket have in common."""

    decoys: Sequence[Network]
    excluded: Sequence[Network]
    proxies: Sequence[Network]
    on_arrival: Callable[[Arrival], None]
    behind_nat: Endpoint | None  # stands for whatever the socket says was dialled


class Acceptor(asyncio.Protocol):
    def __init__(self, rules: AcceptRules) -> None:
        self._rules = rules
        self._received = b""
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport = cast(asyncio.Transport, transport)
        peer_name = transport.get_extra_info("peername")
        if not peer_name:  # reset before it was accepted
            transport.abort()
            return
        peer = Endpoint(parse_address(peer_name[0]), peer_name[1])
        connection, rules = transport.get_extra_info("socket"), self._rules
        dialled = dialled_endpoint(connection)
        self._arrival = Arrival(transport, peer, rules.behind_nat or dialled)
        if not _within(dialled.address, rules.decoys):
            # One address may stand for others through a `redirect` rule. A block never does.
            own = parse_address(transport.get_extra_info("sockname")[0])
            if rules.decoys[0].num_addresses > 1 or own not in rules.decoys[0]:
                transport.abort()
                return
        if _within(peer.address, rules.proxies):
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(HEADER_TIMEOUT_S, self._refuse, "no PROXY header")
        else:
            self._pass_on(self._arrival)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()

    def data_received(self, data: bytes) -> None:
        self._received += data
        try:
            header = parse_header(self._received)
        except ValueError:
            self._refuse("a bad PROXY header")
            return
        if header:
            peer, dialled = header.ends or (self._arrival.peer, self._arrival.dialled)
            rest = self._received[header.size :]
            self._pass_on(Arrival(self._arrival.transport, peer, dialled, rest))

    def _refuse(self, fault: str) -> None:
        self._pass_on(self._arrival._replace(fault=fault))

    def _pass_on(self, arrival: Arrival) -> None:
        if self._timer:
            self._timer.cancel()
        if _within(arrival.dialled.address, self._rules.excluded):
            arrival.transport.abort()
        else:
            self._rules.on_arrival(arrival)


def _within(address: Address, networks: Sequence[Network]) -> bool:
    return any(address in network for network in networks)

"""Listening sockets: one for an address, and one for any number of blocks on a port."""

import contextlib
import errno
import socket
from collections import defaultdict
from typing import NamedTuple

from shellgames.addresses import Endpoint, Network, parse_address, parse_listen
from shellgames.errors import OperatorError
from ssh_gateway.settings import GatewaySettings

# From Linux's headers, where the socket module lacks them.
IP_FREEBIND, IPV6_TRANSPARENT, SO_ORIGINAL_DST = 15, 75, 80

_FIXES = {
    errno.EADDRINUSE: "stop what uses the port, or choose another with --listen",
    errno.EADDRNOTAVAIL: "give --listen an address of this machine",
    errno.EACCES: "choose a port above 1023, or grant CAP_NET_BIND_SERVICE",
}
_BLOCK_FIX = (
    "a block needs the port on every address, so listen on a free port and send the block's "
    "traffic there (see docs/gateway.md)"
)


class Binding(NamedTuple):
    networks: tuple[Network, ...]  # of one family
    port: int

    @property
    def is_block(self) -> bool:
        return self.networks[0].num_addresses > 1

    def __str__(self) -> str:
        network = self.networks[0]
        host = str(network if self.is_block and network.prefixlen else network[0])
        return f"[{host}]:{self.port}" if network.version == 6 else f"{host}:{self.port}"


def plan(settings: GatewaySettings) -> list[Binding]:
    groups: defaultdict[tuple[int, int], list[Network]] = defaultdict(list)
    for network, port in dict.fromkeys(map(parse_listen, settings.listen)):
        groups[network.version, port].append(network)
    bindings = []
    for (_, port), networks in groups.items():
        whole = Binding(tuple(sorted(networks, key=lambda network: network.prefixlen)), port)
        bindings += [whole] if whole.is_block else [Binding((each,), port) for each in networks]
    return bindings


def bind(binding: Binding, reuse_port: bool) -> socket.socket:
    """Return a socket that is bound and does not listen yet."""
    first = binding.networks[0]
    with contextlib.ExitStack() as on_failure:
        try:
            family = socket.AF_INET6 if first.version == 6 else socket.AF_INET
            listener = on_failure.enter_context(socket.socket(family))
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, reuse_port)
            if first.version == 6:
                listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, True)
            if binding.is_block:
                _open_to_blocks(listener, binding)
            listener.bind(("" if binding.is_block else str(first[0]), binding.port))
        except OSError as error:
            fix = _FIXES.get(error.errno or 0, "check --listen")
            if error.errno == errno.EADDRINUSE and binding.is_block and first.prefixlen:
                fix = _BLOCK_FIX
            raise OperatorError(f"cannot listen on {binding}: {error.strerror}; {fix}") from None
        on_failure.pop_all()
    return listener


def dialled_endpoint(connection: socket.socket) -> Endpoint:
    """Return what the visitor dialled, which a `redirect` rule hides from `getsockname`."""
    family = connection.family
    try:
        level = socket.IPPROTO_IPV6 if family == socket.AF_INET6 else socket.IPPROTO_IP
        original = connection.getsockopt(level, SO_ORIGINAL_DST, 28)
    except OSError:  # no connection tracking, so no rule either
        host, port = connection.getsockname()[:2]
    else:
        packed = original[8:24] if family == socket.AF_INET6 else original[4:8]
        host, port = socket.inet_ntop(family, packed), int.from_bytes(original[2:4])
    return Endpoint(parse_address(host), port)


def _open_to_blocks(listener: socket.socket, binding: Binding) -> None:
    options: list[tuple[int, int, int | bytes]] = [(socket.IPPROTO_IP, IP_FREEBIND, 1)]
    if all(network.is_loopback for network in binding.networks):
        options.append((socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo"))
    elif listener.family == socket.AF_INET6:
        options.append((socket.IPPROTO_IPV6, IPV6_TRANSPARENT, 1))
    else:
        options.append((socket.IPPROTO_IP, socket.IP_TRANSPARENT, 1))
    for option in options:
        with contextlib.suppress(OSError):  # only TPROXY needs the right to be transparent
            listener.setsockopt(*option)

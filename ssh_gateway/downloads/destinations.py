"""Which addresses may be fetched from."""

import errno
import ipaddress
import socket

from shellgames.addresses import Address, Network, parse_listen, parse_network
from ssh_gateway.downloads.settings import DownloadSettings
from ssh_gateway.settings import GatewaySettings

_UNICAST_V6 = ipaddress.ip_network("2000::/3")  # leaves out NAT64, which can lead to any IPv4
# What `is_global` lets pass in some releases of Python.
_SPECIAL = [
    *map(
        ipaddress.ip_network,
        [
            "192.0.0.0/24",  # protocol assignments
            "192.88.99.0/24",  # 6to4 relays
            "168.63.129.16",  # Azure's host agent
            "2001::/23",  # protocol assignments, Teredo among them
            "2002::/16",  # 6to4
            "3fff::/20",  # documentation
        ],
    )
]


def is_public(address: Address) -> bool:
    unicast = address in _UNICAST_V6 if address.version == 6 else not address.is_multicast
    return unicast and address.is_global and not any(address in each for each in _SPECIAL)


def is_this_machine(address: Address) -> bool:
    """Ask the kernel, since a route can make a block local that no interface lists."""
    with socket.socket(socket.AF_INET6 if address.version == 6 else socket.AF_INET) as probe:
        try:
            probe.bind((str(address), 0))
        except OSError as error:
            return error.errno != errno.EADDRNOTAVAIL
    return True


def own_networks(settings: DownloadSettings, gateway: GatewaySettings) -> list[Network]:
    """Return the farm's addresses that the configuration names."""
    listened = (parse_listen(entry).network for entry in gateway.listen)
    named = map(parse_network, [*settings.never, *gateway.exclude, *gateway.proxies])
    return [*(each for each in listened if each.prefixlen), *named]


def neighbourhood(address: Address) -> str:
    """Name the block that shares a rate limit, since one victim can have many addresses."""
    return str(ipaddress.ip_network((address, 24 if address.version == 4 else 48), strict=False))

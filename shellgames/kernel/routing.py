"""The IPv4 routing table, and the changes that a visitor has made to it and to the interfaces."""

import errno
import ipaddress
import json
from typing import Any, NamedTuple

from shellgames.memory.inode import os_error
from shellgames.memory.machine import Machine

CHANGES_KEPT = 64


class Route(NamedTuple):
    target: str  # a network
    device: str = ""
    gateway: str = ""
    metric: int = 0
    source: str = ""  # set on the routes that follow from an address
    kind: str = ""  # such as "blackhole"

    @property
    def network(self) -> ipaddress.IPv4Network:
        return ipaddress.IPv4Network(self.target)


def link_changes(machine: Machine, device: str) -> dict[str, Any]:
    """Return what was set on an interface: "mtu", "mac", "up", "promisc" and "addresses"."""
    changes: dict[str, Any] = json.loads(machine.settings.get(f"link {device}", "{}"))
    return changes


def change_link(machine: Machine, device: str, **changes: object) -> None:
    machine.change_setting(f"link {device}", json.dumps(link_changes(machine, device) | changes))


def routes(machine: Machine) -> list[Route]:
    name, decoy = machine.persona.host.interface, machine.decoy
    if stored := machine.settings.get("routes"):
        table = [Route(*row) for row in json.loads(stored)]
    else:
        table = [Route("0.0.0.0/0", name, decoy.gateway)]
    added = map(ipaddress.IPv4Interface, link_changes(machine, name).get("addresses", ()))
    subnets = {each.network: each.ip for each in reversed([decoy.interface, *added])}
    table += (
        Route(str(net), name, source=str(ip)) for net, ip in subnets.items() if net.prefixlen < 32
    )
    return sorted(table, key=lambda route: (route.network, route.metric))


def route_to(machine: Machine, address: ipaddress.IPv4Address) -> Route | None:
    fitting = (route for route in routes(machine) if address in route.network)
    return max(fitting, key=lambda route: (route.network.prefixlen, -route.metric), default=None)


def change_route(machine: Machine, verb: str, route: Route) -> None:
    """Add, replace or delete one. Fails with EEXIST, ESRCH or ENETUNREACH."""
    table = routes(machine)
    same = [
        each
        for each in table
        if each.target == route.target
        and (each.metric == route.metric or (verb == "delete" and not route.metric))
    ]
    if verb == "add" and same:
        raise os_error(errno.EEXIST)
    if verb in ("delete", "change") and not same:
        raise os_error(errno.ESRCH)
    if verb != "delete" and route.gateway:
        way = route_to(machine, ipaddress.IPv4Address(route.gateway))
        if way is None or way.gateway or way.kind:
            raise os_error(errno.ENETUNREACH)
    table = [each for each in table if each not in same[:1] and not each.source]
    table += [route] * (verb != "delete")
    machine.change_setting("routes", json.dumps(table[-CHANGES_KEPT:]))

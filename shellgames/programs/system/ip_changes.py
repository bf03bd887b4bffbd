"""The verbs of ip that change addresses, links and routes."""

import errno
import ipaddress
import itertools
import re

from shellgames.kernel.network import Interface, interfaces
from shellgames.kernel.routing import CHANGES_KEPT, Route, change_link, change_route
from shellgames.memory.inode import os_error
from shellgames.memory.machine import Machine

_ROUTE_KINDS = ("blackhole", "unreachable", "prohibit")


class Refusal(Exception):
    """Carries the message and the exit status."""


def prefix(text: str) -> ipaddress.IPv4Interface:
    address, slash, length = ("0/0" if text == "default" else text).partition("/")
    try:
        return ipaddress.IPv4Interface(address + ".0" * (3 - address.count(".")) + slash + length)
    except ValueError:
        raise Refusal(f'Error: any valid prefix is expected rather than "{text}".', 1) from None


def _device(machine: Machine, name: str | None) -> Interface:
    if name is None:
        raise Refusal('Not enough information: "dev" argument is required.', 1)
    if found := next((each for each in interfaces(machine) if each.name == name), None):
        return found
    raise Refusal(f'Cannot find device "{name}"', 1)


def change_address(machine: Machine, verb: str, words: list[str]) -> None:
    address = None if verb == "flush" else prefix((words or [""])[0])
    device = _device(machine, dict(itertools.pairwise(words)).get("dev"))
    if verb == "add" and address in (device.ipv4, *device.more_ipv4):
        raise os_error(errno.EEXIST)
    if verb == "delete" and address not in (device.ipv4, *device.more_ipv4):
        raise os_error(errno.EADDRNOTAVAIL)
    kept = [each for each in device.more_ipv4 if address not in (None, each)]
    kept += [address] if address and verb != "delete" else []
    change_link(machine, device.name, addresses=[*map(str, kept[-CHANGES_KEPT:])])


def change_device(machine: Machine, verb: str, words: list[str]) -> None:
    if verb != "set":
        raise (
            Refusal("Error: Unknown device type.", 2)
            if verb == "add"
            else os_error(errno.EOPNOTSUPP)
        )
    given = dict(itertools.pairwise(words))
    device, changes = (
        _device(machine, given.get("dev", next(iter(words), None))),
        dict[str, object](),
    )
    if "up" in words or "down" in words:
        changes["up"] = "up" in words
    if "promisc" in given:
        changes["promisc"] = given["promisc"] == "on"
    if "mtu" in given:
        if not re.fullmatch("[0-9]{2,5}", given["mtu"]):
            raise Refusal(
                f'Error: argument "{given["mtu"][:64]}" is wrong: Invalid "mtu" value', 255
            )
        changes["mtu"] = int(given["mtu"])
    if re.fullmatch(r"([0-9a-f]{2}:){5}[0-9a-f]{2}", mac := given.get("address", "").lower()):
        changes["mac"] = mac
    change_link(machine, device.name, **changes)
    if "promisc" in changes and changes["promisc"] != device.is_promiscuous:
        way = "entered" if changes["promisc"] else "left"
        machine.log("kernel", f"device {device.name} {way} promiscuous mode", facility="kern")


def change_routes(machine: Machine, verb: str, words: list[str]) -> None:
    if verb == "flush":
        return
    kind = words[0] if words and words[0] in _ROUTE_KINDS else ""
    target, given = prefix([*words, ""][bool(kind)]), dict(itertools.pairwise(words))
    if target.ip != target.network[0]:
        raise Refusal("Error: Invalid prefix for given prefix length.", 2)
    device = "" if kind else _device(machine, given.get("dev", machine.persona.host.interface)).name
    gateway = str(prefix(given["via"]).ip) if "via" in given else ""
    metric = int(given["metric"]) if re.fullmatch("[0-9]{1,9}", given.get("metric", "")) else 0
    change_route(machine, verb, Route(str(target.network), device, gateway, metric, kind=kind))


CHANGERS = {"address": change_address, "link": change_device, "route": change_routes}

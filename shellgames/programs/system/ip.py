"""ip: addresses, links, routes and neighbours. Changes are accepted from root, and logged."""

import ipaddress
from collections.abc import Callable
from typing import NamedTuple

from shellgames.events import MachineChanged
from shellgames.kernel.network import Interface, interfaces, neighbours
from shellgames.memory.machine import Machine
from shellgames.posix.errors import Unsupported
from shellgames.programs.call import Call
from shellgames.programs.registry import program

_CHANGES = ("add", "delete", "change", "replace", "set", "flush")
_OTHER_OBJECTS = ("addrlabel", "maddress", "monitor", "netns", "tunnel", "tuntap", "xfrm", "help")
_FOREVER = "       valid_lft forever preferred_lft forever"
_USAGE = "Usage: ip [ OPTIONS ] OBJECT { COMMAND | help }\n       ip [ -force ] -batch filename\n"
_RULES = [
    "0:\tfrom all lookup local",
    "32766:\tfrom all lookup main",
    "32767:\tfrom all lookup default",
]


class Refusal(Exception):
    """Carries the message and the exit status."""


class Query(NamedTuple):
    machine: Machine
    options: set[str]
    words: list[str]

    def devices(self) -> list[Interface]:
        words = [word for word in self.words if word not in ("dev", "up", "scope", "global")]
        found = [each for each in interfaces(self.machine) if words[:1] in ([], [each.name])]
        if not found:
            raise Refusal(f'Device "{words[0]}" does not exist.', 1)
        return [each for each in found if not (each.is_loopback and "global" in self.words)]


@program("ip", failure_status=255, hint="")
async def ip(call: Call) -> int:
    try:
        await call.print(*_answer(call))
    except Refusal as refusal:
        message, status = refusal.args
        call.write_error(f"{message.rstrip()}\n")
        return int(status)
    return 0


def _expand(word: str, names: tuple[str, ...]) -> str | None:
    return next((name for name in names if word and name.startswith(word)), None)


def _answer(call: Call) -> list[str]:
    words, options = list(reversed(call.arguments)), set()
    while words and words[-1].startswith("-"):
        word = words.pop()
        known = ("4", "6", "stats", "oneline", "brief", "color", "details", "all", "resolve")
        if option := _expand(word.lstrip("-").partition("=")[0], known):
            options.add(option)
        elif _expand(word.lstrip("-"), ("json", "Version", "family", "help", "netns")):
            raise Unsupported("Invalid argument")
        else:
            raise Refusal(f'Option "{word}" is unknown, try "ip -help".', 255)
    if not words:
        raise Refusal(_USAGE, 255)
    typed, *rest = reversed(words)
    subject = _expand(typed, (*_OBJECTS, *_OTHER_OBJECTS))
    if subject is None:
        raise Refusal(f'Object "{typed}" is unknown, try "ip help".', 1)
    verbs = ("list", "show", "lst", "get", "help")
    order = (*_CHANGES, *verbs) if subject == "link" else (*verbs, *_CHANGES)
    verb = _expand(rest[0], order) if rest else "show"
    if subject not in _OBJECTS or verb == "help":
        raise Unsupported("Invalid argument")
    if verb is None:
        raise Refusal(f'Command "{rest[0]}" is unknown, try "ip {subject} help".', 255)
    if verb in _CHANGES:
        if call.files.credentials.uid:
            raise Refusal("RTNETLINK answers: Operation not permitted", 2)
        call.process.emit(MachineChanged("network", subject, " ".join(rest)[:200]))
        return []
    query = Query(call.memory.machine, options, rest[1:])
    return _route_to(query) if (subject, verb) == ("route", "get") else _OBJECTS[subject](query)


def _flags(device: Interface) -> str:
    return f"<{'LOOPBACK' if device.is_loopback else 'BROADCAST,MULTICAST'},UP,LOWER_UP>"


def _state(device: Interface) -> str:
    return "UNKNOWN" if device.is_loopback else "UP"


def _link(query: Query, device: Interface, mode: str = "") -> list[str]:
    queue, kind = ("noqueue", "loopback") if device.is_loopback else ("fq_codel", "ether")
    broadcast = device.mac if device.is_loopback else "ff:ff:ff:ff:ff:ff"
    rows = [
        f"{device.number}: {device.name}: {_flags(device)} mtu {device.mtu} qdisc {queue} "
        f"state {_state(device)} {mode}group default qlen 1000",
        f"    link/{kind} {device.mac} brd {broadcast}",
    ]
    if "stats" in query.options:
        ways = (("RX", " missed   mcast", device.received), ("TX", "carrier collsns", device.sent))
        for way, more, (size, packets) in ways:
            wide, narrow = max(10, len(str(size))), max(7, len(str(packets)))
            rows += [
                f"    {way}:{'bytes':>{wide - 3}} {'packets':>{narrow}} errors dropped {more}"
                + " " * 11,
                f"    {size:{wide}} {packets:{narrow}}      0       0       0       0 ",
            ]
    return rows


def _links(query: Query) -> list[str]:
    if "brief" in query.options:
        return [f"{d.name:<16} {_state(d):<14} {d.mac} {_flags(d)} " for d in query.devices()]
    separator = "\\" if "oneline" in query.options else "\n"
    return [separator.join(_link(query, device, "mode DEFAULT ")) for device in query.devices()]


def _addresses(query: Query) -> list[str]:
    families, rows = query.options & {"4", "6"}, []
    for device in query.devices():
        wide = f"brd {device.ipv4.network.broadcast_address} scope global"
        scopes = ("scope host", "host noprefixroute") if device.is_loopback else (wide, "link")
        described = {
            "4": f"inet {device.ipv4} {scopes[0]} {device.name}",
            "6": f"inet6 {device.ipv6} scope {scopes[1]} ",
        }
        shown = [text for family, text in described.items() if family in (families or described)]
        shown = shown[: 1 if "global" in query.words else None]
        if "brief" in query.options:
            addresses = "".join(f"{text.split()[1]} " for text in shown)
            rows.append(f"{device.name:<16} {_state(device):<14} {addresses}")
        elif "oneline" in query.options:
            rows += (f"{device.number}: {device.name}    {text}\\{_FOREVER}" for text in shown)
        else:
            rows += _link(query, device)[: 1 if families else None]
            rows += (f"    {text}\n{_FOREVER}" for text in shown)
    return rows


def _routes(query: Query) -> list[str]:
    decoy, name = query.machine.decoy, query.machine.persona.host.interface
    if "6" in query.options:
        return [f"fe80::/64 dev {name} proto kernel metric 256 pref medium"]
    return [
        f"default via {decoy.gateway} dev {name} onlink ",
        f"{decoy.interface.network} dev {name} proto kernel scope link src {decoy.interface.ip} ",
    ][: 1 if "default" in query.words else None]


def _route_to(query: Query) -> list[str]:
    decoy, name = query.machine.decoy, query.machine.persona.host.interface
    typed = query.words[0] if query.words else ""
    try:
        target = ipaddress.IPv4Address(typed + ".0" * (3 - typed.count(".")))
    except ValueError:
        raise Refusal(f'Error: any valid prefix is expected rather than "{typed}".', 1) from None
    via = "" if target in decoy.interface.network else f"via {decoy.gateway} "
    return [f"{target} {via}dev {name} src {decoy.interface.ip} uid 0 ", "    cache "]


def _neighbours(query: Query) -> list[str]:
    name, table = query.machine.persona.host.interface, neighbours(query.machine)
    return [f"{address} dev {name} lladdr {mac} REACHABLE " for address, mac in table.items()]


_OBJECTS: dict[str, Callable[[Query], list[str]]] = {
    "address": _addresses,
    "route": _routes,
    "rule": lambda _: _RULES,
    "neighbor": _neighbours,
    "neighbour": _neighbours,
    "link": _links,
}

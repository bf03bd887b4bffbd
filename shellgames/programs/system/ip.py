"""ip: addresses, links, routes and neighbours, as text or JSON."""

import errno
import ipaddress
import itertools
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from shellgames.events import MachineChanged
from shellgames.kernel.network import Interface, interfaces, neighbours
from shellgames.kernel.routing import Route, route_to, routes
from shellgames.memory.machine import Machine
from shellgames.posix.errors import Unsupported
from shellgames.programs import recorded
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.system.ip_changes import CHANGERS, Refusal, prefix

_CHANGES = ("add", "delete", "change", "replace", "set", "flush")
_OTHER_OBJECTS = ("addrlabel", "monitor", "help")
_OPTIONS = (
    "4",
    "6",
    "stats",
    "oneline",
    "brief",
    "color",
    "details",
    "all",
    "resolve",
    "json",
    "pretty",
    "human",
)
_FOREVER = "       valid_lft forever preferred_lft forever"
_USAGE = "Usage: ip [ OPTIONS ] OBJECT { COMMAND | help }\n       ip [ -force ] -batch filename\n"
_OFFLOADS = (
    "numtxqueues 1 numrxqueues 1 gso_max_size 65536 gso_max_segs 65535 tso_max_size 65536 "
    "tso_max_segs 65535 gro_max_size 65536 "
)
_RULES = {0: "local", 32766: "main", 32767: "default"}
# Each object's rows are made twice over: as text, and as what `-json` shows.
Row = tuple[str, dict[str, Any]]


class Query(NamedTuple):
    machine: Machine
    options: set[str]
    words: list[str]
    uid: int

    def devices(self) -> list[Interface]:
        if "type" in self.words:  # there is no bridge, VLAN or tunnel
            return []
        plain = ("dev", "up", "scope", "global", "primary", "permanent")
        words = [word for word in self.words if word not in plain]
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


def _options(words: list[str]) -> set[str]:
    options = set()
    while words and words[-1].startswith("-"):
        word = words.pop()
        name = word.lstrip("-").partition("=")[0]
        if option := _expand(name, _OPTIONS):
            options.add("errors" if option == "stats" and option in options else option)
        elif _expand(name, ("family",)) and words:
            options.add({"inet": "4", "inet6": "6"}.get(words.pop(), ""))
        elif _expand(name, ("Version", "help", "netns")):
            raise Unsupported("Invalid argument")
        else:
            raise Refusal(f'Option "{word}" is unknown, try "ip -help".', 255)
    return options


def _answer(call: Call) -> list[str]:
    words = list(reversed(call.arguments))
    options = _options(words)
    if not words:
        raise Refusal(_USAGE, 255)
    typed, *rest = reversed(words)
    subject = _expand(typed, (*_OBJECTS, *_OTHER_OBJECTS))
    if subject is None:
        raise Refusal(f'Object "{typed}" is unknown, try "ip help".', 1)
    verbs = ("list", "show", "lst", "get", "help")
    order = (*_CHANGES, *verbs) if subject == "link" else (*verbs, *_CHANGES)
    verb = "add" if rest[:1] == ["a"] else _expand(rest[0], order) if rest else "show"
    verb = "show" if verb == "set" and len(rest) < 3 and rest[0] == "s" else verb
    if verb == "help" and (usage := recorded.text_in_program(call, f"Usage: ip {subject[:5]}")):
        raise Refusal(usage, 255)
    if subject not in _OBJECTS or verb == "help":
        raise Unsupported("Invalid argument")
    if verb is None:
        raise Refusal(f'Command "{rest[0]}" is unknown, try "ip {subject} help".', 255)
    if verb in _CHANGES:
        _change(call, subject, verb, rest, is_ipv6="6" in options)
        return []
    query = Query(call.memory.machine, options, rest[1:], call.files.credentials.uid)
    rows = [*(_route_to if (subject, verb) == ("route", "get") else _OBJECTS[subject])(query)]
    if "json" not in options:
        return [text for text, _ in rows if text]
    records = [record for _, record in rows]
    return [_pretty(records) if "pretty" in options else json.dumps(records, separators=(",", ":"))]


def _change(call: Call, subject: str, verb: str, words: list[str], *, is_ipv6: bool) -> None:
    if call.files.credentials.uid:
        raise Refusal("RTNETLINK answers: Operation not permitted", 2)
    try:
        if subject in CHANGERS and not is_ipv6:
            CHANGERS[subject](call.memory.machine, verb, words[1:])
    except OSError as error:
        if error.errno == errno.ENETUNREACH:
            raise Refusal("Error: Nexthop has invalid gateway.", 2) from None
        raise Refusal(f"RTNETLINK answers: {error.strerror}", 2) from None
    call.process.emit(MachineChanged("network", subject, " ".join(words)[:200]))


def _pretty(records: list[dict[str, Any]]) -> str:
    text = json.dumps(records, indent=4).replace("[]", "[ ]")
    text = re.sub(
        r'\[\s+("[^][{]*")\s+\]',
        lambda m: f"[ {re.sub(r',[^A-Za-z]+', ',' + chr(34), m[1])} ]",
        text,
    )
    return re.sub(r"\}\s+\]", "} ]", re.sub(r"\},\s+\{", "},{", re.sub(r"\[\s+\{", "[ {", text)))


def _flags(device: Interface) -> list[str]:
    kind = ["LOOPBACK"] if device.is_loopback else ["BROADCAST", "MULTICAST"]
    return kind + ["PROMISC"] * device.is_promiscuous + ["UP", "LOWER_UP"] * device.is_up


def _human(count: int) -> str:
    power = (len(str(count)) - 1) // 3
    return f"{count / 1000**power:.3g}{'kMGTPE'[power - 1]}" if power else str(count)


def _link(query: Query, device: Interface, *, with_mode: bool) -> tuple[list[str], dict[str, Any]]:
    queue, kind = ("noqueue", "loopback") if device.is_loopback else ("fq_codel", "ether")
    rows = [
        f"{device.number}: {device.name}: <{','.join(_flags(device))}> mtu {device.mtu} "
        f"qdisc {queue} state {device.state} {'mode DEFAULT ' * with_mode}group default qlen 1000",
        f"    link/{kind} {device.mac} brd {device.broadcast_mac}",
    ]
    record: dict[str, Any] = {
        "ifindex": device.number,
        "ifname": device.name,
        "flags": _flags(device),
        "mtu": device.mtu,
        "qdisc": queue,
        "operstate": device.state,
        **({"linkmode": "DEFAULT"} if with_mode else {}),
        "group": "default",
        "txqlen": 1000,
        "link_type": kind,
        "address": device.mac,
        "broadcast": device.broadcast_mac,
    }
    if "details" in query.options:
        sizes = "minmtu 0 maxmtu 0" if device.is_loopback else "minmtu 68 maxmtu 65535"
        rows[-1] += f" promiscuity {device.is_promiscuous:d}  allmulti 0 {sizes} "
        rows[-1] += "addrgenmode eui64 " * with_mode + _OFFLOADS
    if "stats" in query.options:
        ways = (("RX", " missed   mcast", device.received), ("TX", "carrier collsns", device.sent))
        rare = {"RX": ("over_errors", "multicast"), "TX": ("carrier_errors", "collisions")}
        for way, more, (size, packets) in ways:
            shown = [_human(n) if "human" in query.options else str(n) for n in (size, packets)]
            wide, narrow = max(10, len(shown[0])), max(7, len(shown[1]))
            rows += [
                f"    {way}:{'bytes':>{wide - 3}} {'packets':>{narrow}} errors dropped {more}"
                + " " * 11,
                f"    {shown[0]:>{wide}} {shown[1]:>{narrow}}      0       0       0       0 ",
            ]
            kinds = (
                "length crc frame fifo overrun"
                if way == "RX"
                else "aborted fifo window heartbt transns"
            )
            if "errors" in query.options:
                rows.append(f"    {way} errors:" + "".join(f"{each:>8}" for each in kinds.split()))
                rows.append(" " * 14 + f"{0:8}" * 5 + " ")
            zeros = dict.fromkeys(("errors", "dropped", *rare[way]), 0)
            record.setdefault("stats64", {})[way.lower()] = {
                "bytes": size,
                "packets": packets,
                **zeros,
            }
    return rows, record


def _links(query: Query) -> Iterator[Row]:
    for device in query.devices():
        rows, record = _link(query, device, with_mode=True)
        if "brief" in query.options:
            text = (
                f"{device.name:<16} {device.state:<14} {device.mac} <{','.join(_flags(device))}> "
            )
            yield text, {key: record[key] for key in ("ifname", "operstate", "address", "flags")}
        else:
            yield ("\\" if "oneline" in query.options else "\n").join(rows), record


def _own_addresses(query: Query, device: Interface) -> Iterator[Row]:
    families = query.options & {"4", "6"} or {"4", "6"}
    lifetimes = dict.fromkeys(("valid_life_time", "preferred_life_time"), 2**32 - 1)
    for each in (device.ipv4, *device.more_ipv4) if "4" in families else ():
        has_broadcast = each is device.ipv4 and not device.is_loopback
        wide = {"broadcast": str(each.network.broadcast_address)} if has_broadcast else {}
        scope = "host" if each.is_loopback else "global"
        second = (
            {"secondary": True}
            if each is not device.ipv4 and each.network == device.ipv4.network
            else {}
        )
        words = [
            f"inet {each}",
            *(f"brd {b}" for b in wide.values()),
            "scope",
            scope,
            *second,
            device.name,
        ]
        record = {"family": "inet", "local": str(each.ip), "prefixlen": each.network.prefixlen}
        yield (
            " ".join(words),
            record | wide | {"scope": scope, **second, "label": device.name} | lifetimes,
        )
    if "6" in families and "global" not in query.words:
        scope, marks = ("host", {"noprefixroute": True}) if device.is_loopback else ("link", {})
        record = {
            "family": "inet6",
            "local": str(device.ipv6.ip),
            "prefixlen": device.ipv6.network.prefixlen,
        }
        yield (
            " ".join([f"inet6 {device.ipv6} scope {scope}", *marks, ""]),
            record | {"scope": scope} | marks | lifetimes,
        )


def _addresses(query: Query) -> Iterator[Row]:
    for device in query.devices():
        rows, record = _link(query, device, with_mode=False)
        own = [*_own_addresses(query, device)]
        details = [each for _, each in own]
        if "brief" in query.options:
            rows = [
                f"{device.name:<16} {device.state:<14} "
                + "".join(f"{t.split()[1]} " for t, _ in own)
            ]
            record = {key: record[key] for key in ("ifname", "operstate")}
            details = [{key: each[key] for key in ("local", "prefixlen")} for each in details]
        elif "oneline" in query.options:
            rows = [f"{device.number}: {device.name}    {text}\\{_FOREVER}" for text, _ in own]
        else:
            rows = rows[: 1 if query.options & {"4", "6"} else None]
            rows += (f"    {text}\n{_FOREVER}" for text, _ in own)
        yield "\n".join(rows), record | {"addr_info": details}


def _route(machine: Machine, route: Route) -> Row:
    is_direct = not (route.gateway or route.kind)
    fields = {
        "type": route.kind,
        "dst": "default" if route.target == "0.0.0.0/0" else route.target.removesuffix("/32"),
        "gateway": route.gateway,
        "dev": route.device,
        "protocol": "kernel" * bool(route.source),
        "scope": "link" * is_direct,
        "prefsrc": route.source,
        "metric": route.metric,
    }
    labels = {"type": "", "dst": "", "gateway": "via ", "protocol": "proto ", "prefsrc": "src "}
    record = {name: value for name, value in fields.items() if value}
    flags = ["onlink"] * (route[:3] == ("0.0.0.0/0", route.device, machine.decoy.gateway))
    words = (f"{labels.get(name, f'{name} ')}{value}" for name, value in record.items())
    return " ".join([*words, *flags, ""]), record | {"flags": flags}


def _routes(query: Query) -> Iterator[Row]:
    name, given = query.machine.persona.host.interface, dict(itertools.pairwise(query.words))
    if "6" in query.options:
        record = {"dst": "fe80::/64", "dev": name, "protocol": "kernel", "metric": 256, "flags": []}
        yield (
            f"fe80::/64 dev {name} proto kernel metric 256 pref medium",
            record | {"pref": "medium"},
        )
        return
    first = next(iter(query.words), "")
    only = str(prefix(first).network) if first == "default" or first[:1].isdigit() else None
    for route in routes(query.machine) if given.get("table", "main") in ("main", "all") else ():
        if only in (None, route.target) and given.get("dev", route.device) == route.device:
            yield _route(query.machine, route)
    table = " table local" * (given.get("table") == "all")
    for each in interfaces(query.machine) if given.get("table") in ("local", "all") else ():
        own, wide = each.ipv4.ip, each.ipv4.network.broadcast_address
        for kind, target, scope in (("local", own, "host"), ("broadcast", wide, "link")):
            text = f"{kind} {target} dev {each.name}{table} proto kernel scope {scope} src {own} "
            yield text, {"type": kind, "dst": str(target), "dev": each.name, "scope": scope}


def _route_to(query: Query) -> Iterator[Row]:
    machine, target = query.machine, prefix(query.words[0] if query.words else "").ip
    if target.is_loopback or str(target) == machine.address:
        record = {
            "type": "local",
            "dst": str(target),
            "dev": "lo",
            "prefsrc": str(target),
            "flags": [],
        }
        text = f"local {target} dev lo src {target} uid {query.uid} \n    cache <local> "
        yield text, record | {"uid": query.uid, "cache": ["local"]}
        return
    if (route := route_to(machine, ipaddress.IPv4Address(target))) is None or route.kind:
        raise Refusal(
            f"RTNETLINK answers: {'Invalid argument' if route else 'Network is unreachable'}", 2
        )
    source, via = (
        route.source or machine.address,
        {"gateway": route.gateway} if route.gateway else {},
    )
    record = {"dst": str(target), **via, "dev": route.device, "prefsrc": source, "flags": []}
    way = f"{f'via {route.gateway} ' * bool(via)}dev {route.device} src {source} uid {query.uid}"
    yield f"{target} {way} \n    cache ", record | {"uid": query.uid, "cache": []}


def _neighbours(query: Query) -> Iterator[Row]:
    name = query.machine.persona.host.interface
    for address, mac in neighbours(query.machine).items() if "6" not in query.options else ():
        record = {"dst": address, "dev": name, "lladdr": mac, "state": ["REACHABLE"]}
        yield f"{address} dev {name} lladdr {mac} REACHABLE ", record


def _groups(query: Query) -> Iterator[Row]:
    for device in query.devices():
        links = ("33:33:00:00:00:01", "01:00:5e:00:00:01") * (not device.is_loopback)
        rows = (*(f"link  {e}" for e in links), "inet  224.0.0.1", "inet6 ff02::1", "inet6 ff01::1")
        yield "\n\t".join([f"{device.number}:\t{device.name}", *rows]), {"ifname": device.name}


def _rules(query: Query) -> Iterator[Row]:
    only = dict(itertools.pairwise(query.words)).get("table")
    for priority, table in (each for each in _RULES.items() if only in (None, each[1])):
        yield (
            f"{priority}:\tfrom all lookup {table}",
            {"priority": priority, "src": "all", "table": table},
        )


_OBJECTS: dict[str, Callable[[Query], Iterator[Row]]] = {
    "address": _addresses,
    "route": _routes,
    "rule": _rules,
    "neighbor": _neighbours,
    "neighbour": _neighbours,
    "link": _links,
    "maddress": _groups,
    **{name: lambda _: iter(()) for name in ("netns", "tunnel", "tuntap", "xfrm")},
}

"""A view's tables and chains. They are kept in the machine's settings, as `iptables -S` lines."""

import contextlib
import functools
import ipaddress
import shlex
from collections.abc import Iterator
from typing import Literal, NamedTuple

from shellgames.kernel.firewall.rules import Rule, RuleError, Test, parse_rule
from shellgames.memory.machine import Machine

CHARACTERS = 1 << 15
STEPS = 2000  # of rules that one packet passes, so that chains cannot multiply the work
BUILT_IN = {
    "raw": ("PREROUTING", "OUTPUT"),
    "mangle": ("PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING"),
    "filter": ("INPUT", "FORWARD", "OUTPUT"),
    "nat": ("PREROUTING", "INPUT", "OUTPUT", "POSTROUTING"),
    "security": ("INPUT", "FORWARD", "OUTPUT"),
}
_NEUTRAL = ("--comment", "--limit", "--limit-burst")


class Chain(NamedTuple):
    policy: str = ""  # empty for a user's own chain
    rules: tuple[Rule, ...] = ()


Table = dict[str, Chain]


def empty_table(name: str) -> Table:
    return {chain: Chain("ACCEPT") for chain in BUILT_IN[name]}


def in_order(table: Table) -> list[tuple[str, Chain]]:
    return sorted(table.items(), key=lambda item: "" if item[1].policy else item[0])


def specifications(table: Table, only: str = "") -> Iterator[str]:
    chains = [(name, chain) for name, chain in in_order(table) if only in ("", name)]
    yield from (f"-P {name} {c.policy}" if c.policy else f"-N {name}" for name, c in chains)
    yield from (f"-A {name} {rule}".rstrip() for name, chain in chains for rule in chain.rules)


def load(machine: Machine, *, ipv6: bool) -> dict[str, Table]:
    """Return the tables that are in use, for the caller to change and `store`."""
    text = machine.settings.get(_key(ipv6))
    tables = _parsed(_at_boot(machine, ipv6) if text is None else text, ipv6)
    return {name: table.copy() for name, table in tables.items()}


def store(machine: Machine, tables: dict[str, Table], *, ipv6: bool) -> None:
    lines = (
        line for name, table in tables.items() for line in (f"*{name}", *specifications(table))
    )
    if len(text := "\n".join(lines)) > CHARACTERS:
        raise MemoryError
    machine.change_setting(_key(ipv6), text)


def is_changed(machine: Machine) -> bool:
    return _key(False) in machine.settings


def _key(ipv6: bool) -> str:
    return f"ip{'6' * ipv6}tables.rules"


def _at_boot(machine: Machine, ipv6: bool) -> str:
    """The host may dial only its own site, which explains why nothing else answers."""
    if ipv6:
        return ""
    allowed = ["-o lo", "-m conntrack --ctstate RELATED,ESTABLISHED"]
    allowed += (f"-d {network}" for network in machine.decoy.networks)
    return "\n".join([*(f"-A OUTPUT {each} -j ACCEPT" for each in allowed), "-A OUTPUT -j REJECT"])


@functools.lru_cache(maxsize=32)
def _parsed(text: str, ipv6: bool) -> dict[str, Table]:
    tables: dict[str, Table] = {}
    name = "filter"
    for line in filter(None, text.split("\n")):
        name = line[1:] if line.startswith("*") else name
        table = tables.setdefault(name, empty_table(name))
        # Earlier releases stored rules as they were typed, so some may be invalid.
        with contextlib.suppress(RuleError, ValueError):
            action, chain, *words = (
                shlex.split(line) if '"' in line or "'" in line else line.split()
            )
            if action != "-A":
                table[chain] = Chain("".join(words[:1]))
            elif chain in table:
                rules = (*table[chain].rules, parse_rule(words, ipv6=ipv6))
                table[chain] = table[chain]._replace(rules=rules)
    return tables


def verdict(
    machine: Machine,
    chain: Literal["INPUT", "OUTPUT"],
    protocol: str,
    peer: str,
    port: int = 0,
    uid: int | None = None,
) -> str:
    """Return "ACCEPT", "DROP" or "REJECT" for the first packet to or from `peer`."""
    ipv6 = ":" in peer
    is_local = ipaddress.ip_address(peer).is_loopback or peer == machine.address
    interface = "lo" if is_local else machine.persona.host.interface
    own = peer if is_local else "::" if ipv6 else machine.address
    source, target, way = (own, peer, "-o") if chain == "OUTPUT" else (peer, own, "-i")
    packet = {
        "-s": source,
        "-d": target,
        "--src-range": source,
        "--dst-range": target,
        way: interface,
        "-p": "ipv6-icmp" if ipv6 and protocol == "icmp" else protocol,
        **dict.fromkeys(("--dport", "--dports", "--ports"), str(port)),
        **dict.fromkeys(("--sport", "--sports"), "49152"),
        "--state": "NEW",
        "--ctstate": "NEW",
        "--icmp-type": "8",
        "--tcp-flags": "SYN",
        **({} if uid is None else {"--uid-owner": str(uid)}),
    }
    table = load(machine, ipv6=ipv6).get("filter") or empty_table("filter")
    pending = [iter(table[chain].rules)]
    for _ in range(STEPS):
        if not pending:
            break
        if (rule := next(pending[-1], None)) is None:
            pending.pop()
        elif all(_passes(t, packet) for each in (rule.basics, *rule.matches) for t in each.tests):
            if (name := rule.target.name) in ("ACCEPT", "DROP", "REJECT"):
                return name
            if name == "RETURN":
                pending.pop()
            elif name in table:
                pending.append(iter(table[name].rules))
    return table[chain].policy


def _passes(test: Test, packet: dict[str, str]) -> bool:
    """What a first packet cannot tell, such as its content or rate, does not match."""
    option, value = test.option, test.value
    if (seen := packet.get(option)) is None:
        return option in _NEUTRAL
    if option in ("-s", "-d"):
        holds = ipaddress.ip_address(seen) in ipaddress.ip_network(value)
    elif option.endswith("-range"):
        low, _, high = value.partition("-")
        try:
            first, here, last = (
                int(ipaddress.ip_address(each)) for each in (low, seen, high or low)
            )
        except ValueError:
            return False
        holds = first <= here <= last
    elif "port" in option:
        spans = (part.partition(":") for part in value.split(","))
        holds = any(
            int(low or 0)
            <= int(seen)
            <= int(high.partition(":")[0] or (65535 if colon else low or 0))
            for low, colon, high in spans
        )
    elif option == "--tcp-flags":
        mask, _, wanted = value.partition(" ")
        holds = wanted == (seen if seen in mask else "NONE")
    else:
        holds = seen in value.split(",") or (value.endswith("+") and seen.startswith(value[:-1]))
    return holds != test.negated

"""The tables of `iptables -L`."""

import ipaddress
from collections.abc import Container, Iterator, Mapping

from shellgames.kernel.firewall.rules import (
    ICMP_TYPES,
    LOG_LEVELS,
    PROTOCOLS,
    TCP_FLAGS,
    Extension,
    Rule,
    Test,
)
from shellgames.kernel.firewall.tables import Table
from shellgames.kernel.network import Traffic

_FORMS = {
    "--state": "{not} state {value}",
    "--ctstate": "{not} ctstate {value}",
    "--comment": " /* {value} */",
    "--uid-owner": "{not} owner UID match {value}",
    "--gid-owner": "{not} owner GID match {value}",
    "--string": ' STRING match {not} "{value}"',
    "--hex-string": ' STRING match {not} "{value}"',
    "--algo": " ALGO name {value}",
    "--src-range": " source IP range{not} {value}",
    "--dst-range": " destination IP range{not} {value}",
    "--mac-source": " MAC{not} {value}",
    "--connlimit-above": " #conn src/32 > {value}",
    "--to-destination": " to:{value}",
    "--to-source": " to:{value}",
    "--to-ports": " redir ports {value}",
    "--set-xmark": " MARK set {value}",
    "--set": " recent: SET",
    "--update": " recent: UPDATE",
    "--rcheck": " recent: CHECK",
    "--name": " name: {value} side: source",
    "--rsource": "",
    **{f"--{name}": f" {name}: {{value}}" for name in ("seconds", "hitcount", "mask")},
}


class Listing:
    def __init__(
        self,
        flags: Container[str],
        ipv6: bool,
        names: Mapping[str, Mapping[str, str]],
        counted: Mapping[Rule, Traffic],
    ) -> None:
        """`names` gives the names of each "port" and "user"."""
        self._flags, self._ipv6, self._counted = flags, ipv6, counted
        self._numeric = "n" in flags
        self._names: Mapping[str, Mapping[str, str]] = {} if self._numeric else names

    def lines(self, table: Table, name: str, only: int = 0) -> Iterator[str]:
        chain = table[name]
        if not only:
            uses = sum(rule.target.name == name for each in table.values() for rule in each.rules)
            counted = " 0 packets, 0 bytes" * ("v" in self._flags)
            state = f"policy {chain.policy}{counted}" if chain.policy else f"{uses} references"
            yield f"Chain {name} ({state})"
            places = " in    ", " out   ", " source", " destination"
            yield self._row("num", ("pkts", "bytes"), "target", "prot", "opt", places)
        for number, rule in enumerate(chain.rules, start=1):
            if only in (0, number):
                yield self._rule(number, rule)

    def _row(
        self,
        number: str,
        counts: tuple[str, str],
        target: str,
        protocol: str,
        fragments: str,
        places: tuple[str, ...],
    ) -> str:
        flags, (packets, size) = self._flags, counts
        counted = (
            f"{packets:>8} {size:>{10 if packets == 'pkts' else 8}} "
            if "x" in flags
            else f"{packets:>5} {size:>5} "
        )
        interfaces = f"{places[0]:<7}{places[1]:<7} " if "v" in flags else ""
        return (
            f"{number:<5}" * ("line-numbers" in flags)
            + counted * ("v" in flags)
            + f"{target:<9} {' ' * (packets == 'pkts')}{protocol:<4} {fragments:<3}"
            + f"{interfaces}{places[2]:<20} {places[3]:<20} "
        )

    def _count(self, count: int) -> str:
        for unit, most in (("", 99_999), *((each, 9999) for each in "KMG")):
            if count <= most or "x" in self._flags:
                return f"{count}{unit}"
            count = (count + 500) // 1000
        return f"{count}T"

    def _rule(self, number: int, rule: Rule) -> str:
        tests = {test.option: test for test in rule.basics.tests}

        def cell(option: str, text: str) -> str:
            return ("!" if option in tests and tests[option].negated else " ") + text

        protocol = rule.basics.get("-p", "all")
        protocol = str(PROTOCOLS.get(protocol, protocol)) if self._numeric else protocol
        interfaces = (
            cell(o, rule.basics.get(o, "*" if self._numeric else "any")) for o in ("-i", "-o")
        )
        places = (*interfaces, *(cell(o, self._address(rule.basics.get(o))) for o in ("-s", "-d")))
        size, packets = map(self._count, self._counted.get(rule, (0, 0)))
        row = self._row(
            str(number),
            (packets, size),
            rule.target.name,
            f"{cell('-p', protocol):<5}",
            "--",
            places,
        )
        return row + "".join(map(self._extension, (*rule.matches, rule.target)))

    def _address(self, text: str) -> str:
        if not text:
            return "anywhere" if not self._numeric else "::/0" if self._ipv6 else "0.0.0.0/0"
        network = ipaddress.ip_network(text)
        address = str(network[0]) if network.num_addresses == 1 else text
        return "localhost" if address == "127.0.0.1" and not self._numeric else address

    def _extension(self, extension: Extension) -> str:
        if extension.name == "limit":
            rate, burst = extension.get("--limit", "3/hour"), extension.get("--limit-burst", "5")
            return f" limit: avg {rate} burst {burst}"
        if extension.name == "LOG":
            level, prefix = extension.get("--log-level", "4"), extension.get("--log-prefix")
            named = dict(zip("01234567", LOG_LEVELS, strict=True)).get(level, level)
            level = f"flags 0 level {level}" if self._numeric else f"level {named}"
            return f" LOG {level}" + f' prefix "{prefix}"' * bool(prefix)
        title = f" {extension.name}" * (extension.name in ("tcp", "udp", "multiport"))
        return title + "".join(map(self._test, extension.tests))

    def _test(self, test: Test) -> str:
        name, value, mark = test.option[2:], test.value, "!" * test.negated
        ports = self._names.get("port", {})
        if name in ("sport", "dport"):
            span = ":".join(ports.get(port, port) for port in value.split(":"))
            return f" {name[0]}pt{'s' * (':' in value)}:{mark}{span}"
        if name.endswith("ports") and name != "to-ports":
            return f" {name} {mark}{','.join(ports.get(port, port) for port in value.split(','))}"
        if name == "tcp-flags":
            bits = (
                sum(1 << n for n, f in enumerate(TCP_FLAGS) if f in each) for each in value.split()
            )
            parts = (f"0x{each:02X}" for each in bits) if self._numeric else value.split()
            return f" flags:{mark}{'/'.join(parts)}"
        if name == "icmp-type":
            named = next((word for word, code in ICMP_TYPES.items() if str(code) == value), None)
            return (
                f" icmp {mark}{named}"
                if named and not self._numeric
                else f" icmp{mark}type {value}"
            )
        if name == "uid-owner":
            value = self._names.get("user", {}).get(value, value)
        form = _FORMS.get(test.option, f" {name} {{value}}")
        return form.format_map({"not": " !" * test.negated, "value": value})

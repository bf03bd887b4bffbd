"""One iptables rule: reading it as typed, and writing it as `iptables -S` does."""

import contextlib
import ipaddress
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

PROTOCOLS = {
    "all": 0,
    "icmp": 1,
    "igmp": 2,
    "tcp": 6,
    "udp": 17,
    "gre": 47,
    "esp": 50,
    "ah": 51,
    "ipv6-icmp": 58,
    "sctp": 132,
}
ICMP_TYPES = {
    "echo-reply": 0,
    "destination-unreachable": 3,
    "redirect": 5,
    "echo-request": 8,
    "time-exceeded": 11,
    "timestamp-request": 13,
}
TCP_FLAGS = ("FIN", "SYN", "RST", "PSH", "ACK", "URG")
LOG_LEVELS = ("emerg", "alert", "crit", "err", "warn", "notice", "info", "debug")
_STATES = ("INVALID", "NEW", "RELATED", "ESTABLISHED", "UNTRACKED")
_PORTS = "sport|source-port dport|destination-port"
# Each extension's options, in the order in which they are written. A "!" marks one with no value.
MATCHES = {
    "tcp": f"{_PORTS} tcp-flags syn!",
    "udp": _PORTS,
    "icmp": "icmp-type",
    "icmp6": "icmpv6-type",
    "multiport": "sports|source-ports|sport dports|destination-ports|dport ports",
    "state": "state",
    "conntrack": "ctstate",
    "comment": "comment",
    "owner": "uid-owner gid-owner",
    "limit": "limit limit-burst",
    "string": "string hex-string algo from to icase!",
    "iprange": "src-range dst-range",
    "mac": "mac-source",
    "mark": "mark",
    "length": "length",
    "addrtype": "src-type dst-type",
    "connlimit": "connlimit-upto connlimit-above connlimit-mask",
    "recent": "set! update! rcheck! remove! seconds hitcount rttl! name mask rsource! rdest!",
}
TARGETS = {
    **dict.fromkeys(("ACCEPT", "DROP", "RETURN", "QUEUE", "NOTRACK"), ""),
    "REJECT": "reject-with",
    "LOG": "log-prefix log-level log-uid!",
    "DNAT": "to-destination|to",
    "SNAT": "to-source|to",
    "REDIRECT": "to-ports|to-port|to",
    "MASQUERADE": "to-ports random!",
    "MARK": "set-xmark|set-mark",
    "TCPMSS": "set-mss clamp-mss-to-pmtu!",
}
_BASICS = {
    **dict.fromkeys(("-s", "--source", "--src"), "-s"),
    **dict.fromkeys(("-d", "--destination", "--dst"), "-d"),
    **dict.fromkeys(("-i", "--in-interface"), "-i"),
    **dict.fromkeys(("-o", "--out-interface"), "-o"),
    **dict.fromkeys(("-p", "--protocol", "--proto"), "-p"),
}
_DEFAULTS = {"recent": {"name": "DEFAULT", "mask": "255.255.255.255", "rsource": ""}}
_ALWAYS_QUOTED = ("--string", "--hex-string")
# Takes "host", "port" or "user" and a name, and returns the address or number, if there is one.
Resolver = Callable[[str, str], str | None]


class RuleError(Exception):
    """Carries iptables' complaint."""


class Test(NamedTuple):
    option: str  # with its dashes
    value: str = ""
    negated: bool = False

    def __str__(self) -> str:
        value = self.value
        is_text = self.option in ("--comment", "--log-prefix") and not re.fullmatch(
            r"[\w-]+", value
        )
        if is_text or self.option in _ALWAYS_QUOTED:
            value = '"' + re.sub(r'["\\]', r"\\\g<0>", value) + '"'
        return " ".join(filter(None, ["!" * self.negated, self.option, value]))


class Extension(NamedTuple):
    name: str
    tests: tuple[Test, ...] = ()

    def get(self, option: str, default: str = "") -> str:
        return next((test.value for test in self.tests if test.option == option), default)


class Rule(NamedTuple):
    basics: Extension  # addresses, interfaces and protocol
    matches: tuple[Extension, ...] = ()
    target: Extension = Extension("")

    def __str__(self) -> str:
        words = [*map(str, self.basics.tests)]
        for flag, extension in (*(("-m", each) for each in self.matches), ("-j", self.target)):
            words += [flag, extension.name, *map(str, extension.tests)] * bool(extension.name)
        return " ".join(words)


def parse_rule(words: Sequence[str], *, ipv6: bool, resolve: Resolver = lambda *_: None) -> Rule:
    return _Parser(words, ipv6, resolve).parse()


class _Parser:
    def __init__(self, words: Sequence[str], ipv6: bool, resolve: Resolver) -> None:
        self._pending, self._ipv6, self._resolve = [*reversed(words)], ipv6, resolve
        self._basics: dict[str, Test] = {}
        self._matches: dict[str, dict[str, Test]] = {}
        self._target, self._target_tests = "", dict[str, Test]()

    def parse(self) -> Rule:
        negated = False
        while self._pending:
            word = self._pending.pop()
            if word.startswith("--") and "=" in word:
                word, _, value = word.partition("=")
                self._pending.append(value)
            if word != "!":
                self._take(word, negated)
            negated = word == "!"
        if self._target == "REJECT" and not self._target_tests:
            usual = f"icmp{'6' * self._ipv6}-port-unreachable"
            self._target_tests["reject-with"] = Test("--reject-with", usual)
        basics = (self._basics.get(option) for option in ("-s", "-d", "-i", "-o", "-p"))
        return Rule(
            Extension("", tuple(each for each in basics if each and not _says_nothing(each))),
            tuple(_ordered(name, MATCHES[name], tests) for name, tests in self._matches.items()),
            _ordered(self._target, TARGETS.get(self._target, ""), self._target_tests),
        )

    def _argument(self, option: str) -> str:
        if not self._pending:
            raise RuleError(f'option "{option}" requires an argument')
        return self._pending.pop()[:255].replace("\n", " ")

    def _take(self, word: str, negated: bool) -> None:
        if option := _BASICS.get(word):
            self._basics[option] = Test(option, self._basic(option, self._argument(word)), negated)
        elif word in ("-j", "--jump", "-g", "--goto"):
            self._target = _word(self._argument(word))
        elif word in ("-m", "--match"):
            if (name := self._argument(word)) not in MATCHES:
                raise RuleError(f"Couldn't load match `{name}':No such file or directory\n")
            self._matches.setdefault(name, {})
        elif word in ("-c", "--set-counters"):
            del self._pending[-2:]
        elif word.startswith("-"):
            self._extension_option(word, negated)
        else:
            raise RuleError(f"Bad argument `{word}'")

    def _extension_option(self, word: str, negated: bool) -> None:
        protocol = (
            self._basics["-p"].value.replace("ipv6-icmp", "icmp6") if "-p" in self._basics else ""
        )
        for owner in ("", *reversed(self._matches), protocol or "none"):
            declared = MATCHES.get(owner, "") if owner else TARGETS.get(self._target, "")
            for names in (each.rstrip("!").split("|") for each in declared.split()):
                if word.startswith("--") and word[2:] in names:
                    tests = self._matches.setdefault(owner, {}) if owner else self._target_tests
                    takes_value = f"{names[0]}!" not in declared.split()
                    name, value = names[0], self._argument(word) if takes_value else ""
                    if name == "syn":
                        name, value = "tcp-flags", "FIN,SYN,RST,ACK SYN"
                    elif takes_value:
                        value = self._value(name, value)
                    tests[name] = Test(f"--{name}", value, negated)
                    return
        raise RuleError(f'unknown option "{word}"')

    def _basic(self, option: str, text: str) -> str:
        if option == "-p":
            by_number = {str(number): name for name, number in PROTOCOLS.items()}
            name = by_number.get(text, text.lower().replace("icmpv6", "ipv6-icmp"))
            if name not in PROTOCOLS and not re.fullmatch(r"1?\d?\d|2[0-4]\d", name, re.ASCII):
                raise RuleError(f'unknown protocol "{name}" specified')
            return name
        if option in ("-i", "-o"):
            return _word(text)
        host, slash, mask = text.partition("/")
        kind = ipaddress.IPv6Network if self._ipv6 else ipaddress.IPv4Network
        whole = "0.0.0.0" if host == "0" else host
        for address in (whole, self._resolve("host", host)):
            with contextlib.suppress(ValueError):
                kind(str(address).replace("%", "!"))
                break
        else:
            raise RuleError(f"host/network `{host}' not found")
        try:
            return str(kind(f"{address}{slash}{mask}", strict=False))
        except ValueError:
            raise RuleError(f"invalid mask `{mask}' specified") from None

    def _value(self, name: str, text: str) -> str:
        if name in ("sport", "dport", "sports", "dports", "ports"):
            return re.sub("[^:,]+", lambda port: self._port(port[0]), text) or self._port(text)
        if name in ("state", "ctstate"):
            if {*text.upper().split(",")} - {*_STATES}:
                raise RuleError(f'Bad {name} "{text}"')
            return ",".join(each for each in _STATES if each in text.upper().split(","))
        if name == "tcp-flags":
            return f"{_flags(text)} {_flags(self._argument('--tcp-flags'))}"
        if name == "limit":
            count, _, unit = _word(text).partition("/")
            return f"{count}/{ {'m': 'min', 'h': 'hour', 'd': 'day'}.get(unit[:1], 'sec') }"
        if name in ("comment", "log-prefix", "string", "hex-string"):
            return text
        known = {
            "icmp-type": ICMP_TYPES.get(text),
            "log-level": next(
                (n for n, each in enumerate(LOG_LEVELS) if text.startswith(each)), None
            ),
            "uid-owner": self._resolve("user", text),
        }.get(name)
        return _word(text) if known is None else str(known)

    def _port(self, text: str) -> str:
        number = text if re.fullmatch(r"[0-9]{1,5}", text) else self._resolve("port", text)
        if number is None or int(number) > 65535:
            raise RuleError(f"invalid port/service `{text}' specified")
        return str(int(number))


def _word(text: str) -> str:
    if not re.fullmatch(r"[\w.:/+@,-]+", text, re.ASCII):
        raise RuleError(f"Bad argument `{text}'")
    return text


def _flags(text: str) -> str:
    named = text.upper().split(",")
    return ",".join(flag for flag in TCP_FLAGS if flag in named or "ALL" in named) or "NONE"


def _says_nothing(test: Test) -> bool:
    return not test.negated and (test.value.endswith("/0") or test[:2] == ("-p", "all"))


def _ordered(name: str, declared: str, tests: dict[str, Test]) -> Extension:
    usual = {key: Test(f"--{key}", value) for key, value in _DEFAULTS.get(name, {}).items()}
    order = (each.rstrip("!").partition("|")[0] for each in declared.split())
    return Extension(name, tuple(filter(None, map((usual | tests).get, order))))

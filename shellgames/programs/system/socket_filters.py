"""The filters of ss: `state listening`, `sport = :22 or dst 10.0.0.0/8`."""

import ipaddress
import operator
import re
from collections.abc import Callable

from shellgames.kernel.network import Socket

Test = Callable[[Socket], bool]

MOST_WORDS = 200
_TOKEN = re.compile(r"[()!]=?|[<>=]=?|&&|\|\||[^\s()!<>=&|]+")
_COMPARISONS = {
    name: compare
    for compare, names in (
        (operator.eq, "= == eq"),
        (operator.ne, "!= ne neq"),
        (operator.lt, "< lt"),
        (operator.le, "<= le leq"),
        (operator.gt, "> gt"),
        (operator.ge, ">= ge geq"),
    )
    for name in names.split()
}
_STATES = {
    **dict.fromkeys(("established", "connected", "synchronized"), (True,)),
    **dict.fromkeys(("listening", "listen"), (False,)),
    **dict.fromkeys(("all", "big"), (True, False)),
    **dict.fromkeys(("time-wait", "close-wait", "syn-sent", "syn-recv", "closed", "closing"), ()),
    **dict.fromkeys(("fin-wait-1", "fin-wait-2", "last-ack", "bucket"), ()),
}


class Filter:
    """Making one raises `ValueError`, with the word that is wrong."""

    def __init__(self, text: str, ports: dict[str, int]) -> None:
        self._words, self._ports = _TOKEN.findall(text)[:MOST_WORDS][::-1], ports
        self.states: list[str] = []
        while self._take("state"):
            self.states.append(self._next())
            if self.states[-1] not in _STATES:
                raise ValueError(self.states[-1])
        self._test = self._either() if self._words else lambda _: True

    def allows(self, socket: Socket) -> bool:
        in_state = any(bool(socket.peer) in _STATES[name] for name in self.states)
        return (in_state or not self.states) and self._test(socket)

    def _take(self, *words: str) -> bool:
        return bool(self._words and self._words[-1] in words and self._words.pop())

    def _next(self) -> str:
        return self._words.pop() if self._words else ""

    def _either(self) -> Test:
        groups = [[self._one()]]
        while self._words and self._words[-1] != ")":
            groups += [[]] * self._take("or", "||")
            self._take("and", "&&")
            groups[-1].append(self._one())
        return lambda socket: any(all(test(socket) for test in group) for group in groups)

    def _one(self) -> Test:
        if self._take("not", "!"):
            negated = self._one()
            return lambda socket: not negated(socket)
        if self._take("("):
            inner = self._either()
            self._take(")")
            return inner
        if (subject := self._next()) not in ("sport", "dport", "src", "dst"):
            raise ValueError(subject)
        word = self._next()
        compare, word = (
            (_COMPARISONS[word], self._next()) if word in _COMPARISONS else (operator.eq, word)
        )
        host, _, name = f":{word}".rpartition(":") if "port" in subject else word.partition(":")
        port = (self._ports.get(name) or int(name[:6])) if name not in ("", "*") else None
        network = ipaddress.ip_network(host, strict=False) if host.strip(":*") else None

        def test(socket: Socket) -> bool:
            is_own = subject[0] == "s"
            address, number = (
                (socket.address, socket.port) if is_own else (socket.peer, socket.peer_port)
            )
            is_inside = not network or ipaddress.ip_address(address or "0.0.0.0") in network
            return is_inside and (port is None or compare(number, port))

        return test

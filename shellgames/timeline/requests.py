"""The web server's visitors. They come through a load balancer, so no real address is named."""

import functools
import struct
import time

from shellgames.memory.decoy import DAY_S, HOUR_S, Decoy
from shellgames.memory.logbook import Entry

_AGENTS = (
    "Mozilla/5.0 (X11; Linux x86_64; rv:{0}.0) Gecko/20100101 Firefox/{0}.0",
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) "
    "Chrome/{0}.0.0.0 Safari/537.36",
    "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) "
    "Chrome/{0}.0.0.0 Mobile Safari/537.36",
    "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/537.36 (KHTML, like Gecko) "
    "Chrome/{0}.0.0.0 Safari/537.36",
)
_VERSION_140_DAY = 20_300  # browsers count on from there, about once a month


@functools.lru_cache(maxsize=8)
def requests_on(decoy: Decoy, requests: tuple[str, ...], day: int) -> list[Entry]:
    newest = 140 + (day - _VERSION_140_DAY) // 30
    agents = [agent.format(newest - behind) for agent in _AGENTS for behind in range(3)]
    answers = [f'"{m} {path} HTTP/1.1" {s} {size}' for m, path, s, size in map(str.split, requests)]
    start = (
        f"{decoy.neighbour('balancer')} - - [{time.strftime('%d/%b/%Y', time.gmtime(day * DAY_S))}"
    )
    entries = []
    for hour in range(24):
        count = decoy.number(f"rate {day} {hour}", 30, 50) * (12 - abs(hour - 15) // 2) // 6
        draws = struct.iter_unpack("<HBB", decoy.draw(f"requests {day} {hour}", 4 * count))
        for when, what, who in sorted(draws):
            second = when * HOUR_S >> 16
            stamp = f"{start}:{hour:02}:{second // 60:02}:{second % 60:02} +0000]"
            line = f'{stamp} {answers[what % len(answers)]} "-" "{agents[who % len(agents)]}"'
            entries.append(Entry(day * DAY_S + hour * HOUR_S + second, "", line, 0, "access"))
    return entries

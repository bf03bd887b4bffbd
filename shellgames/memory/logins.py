"""Who has logged in: the rows of wtmp, and the made-up ones from before the visitor came."""

import functools
from typing import NamedTuple

from shellgames.memory.decoy import DAY_S, HOUR_S, Decoy
from shellgames.memory.image import Image

DAYS_BEFORE_BOOT = 9


class PastLogin(NamedTuple):
    user: str
    source: str
    terminal: str
    started: float
    ended: float  # 0 while it lasts


@functools.lru_cache(maxsize=256)
def earlier_logins(image: Image, decoy: Decoy, until: int) -> tuple[PastLogin, ...]:
    """Return the staff's logins. Each day's depend on the day alone, so all views agree."""
    people = [name for name, account in image.persona.accounts.items() if account.is_person]
    boot_time = decoy.last_boot(until)
    logins = []
    for day in range(boot_time // DAY_S - DAYS_BEFORE_BOOT, until // DAY_S + 1):
        user = people[day % len(people)]
        started = day * DAY_S + decoy.number(f"login {day}", 7 * HOUR_S, 19 * HOUR_S)
        ended = started + decoy.number(f"logout {day}", 90, 2 * HOUR_S)
        is_weekday = (day + 3) % 7 < 5
        came = is_weekday and decoy.number(f"came {day}", 0, 9) < 4
        if came and ended < until and not started < boot_time < ended:
            logins.append(PastLogin(user, workstation(decoy, user), "pts/0", started, ended))
    return tuple(logins)


def workstation(decoy: Decoy, user: str) -> str:
    """Return a person's address on the VPN: private, so that no real host gets blamed."""
    return f"10.{decoy.number('vpn', 64, 250)}.0.{decoy.number(f'desk {user}', 2, 60)}"

"""The logins of the host's own people. Each day's depend on the day alone."""

import base64
from collections.abc import Iterator

from shellgames.memory import log_messages
from shellgames.memory.decoy import DAY_S, HOUR_S, Decoy
from shellgames.memory.log_messages import in_turn
from shellgames.memory.logbook import Entry
from shellgames.memory.logins import PastLogin
from shellgames.memory.machine import Machine

RETRY_S = 4.3  # after a mistyped password


def workstation(decoy: Decoy, user: str) -> str:
    """Return the site's workstation, or an address on the VPN: no real host gets blamed."""
    desk = decoy.member("workstation")
    if desk and desk.address != decoy.inside and decoy.source is not None:
        return desk.address
    return f"10.{decoy.number('vpn', 64, 250)}.0.{decoy.number(f'desk {user}', 2, 60)}"


def login_on(machine: Machine, day: int) -> PastLogin | None:
    """Staff are never seen logged in, so a login counts only if no visitor was there during it."""
    decoy = machine.decoy
    if (day + 3) % 7 >= 5 or decoy.number(f"came {day}", 0, 9) >= 4:
        return None
    people = [name for name, account in machine.persona.accounts.items() if account.is_person]
    started = day * DAY_S + decoy.number(f"login {day}", 7 * HOUR_S, 19 * HOUR_S)
    ended = started + decoy.number(f"logout {day}", 90, 2 * HOUR_S)
    busy = [*machine.boots, *(visit.started for visit in machine.visits)]
    if not people or ended >= machine.loaded or any(started - 60 < each < ended for each in busy):
        return None
    user, fraction = people[day % len(people)], decoy.number(f"moment {day}", 0, 900_000) / 1e6
    return PastLogin(
        *(user, workstation(decoy, user), "pts/0", started + fraction, ended + 0.9 - fraction),
        pid=machine.pid_at(started),
        port=decoy.number(f"port {day}", 32768, 60999),
        number=machine.sessions_until(started),
    )


def mistyped(machine: Machine, login: PastLogin) -> bool:
    return not _key(machine, login) and machine.decoy.number(f"typo {login.pid}", 0, 3) == 0


def entries_of(machine: Machine, login: PastLogin) -> Iterator[Entry]:
    logind = machine.at_boot.get("systemd-logind")
    pid, uid = logind.pid if logind else 0, machine.persona.accounts[login.user].uid
    if mistyped(machine, login):
        yield from in_turn(login.started - RETRY_S, log_messages.login_failed(login))
    yield from in_turn(login.started, log_messages.logged_in(login, uid, _key(machine, login), pid))
    yield from in_turn(login.ended, log_messages.logged_out(login, pid))


def _key(machine: Machine, login: PastLogin) -> str:
    """Root comes by password, as the visitor may. The others have keys."""
    digest = machine.decoy.draw(f"staff key {login.user}", 32)
    return (
        "" if login.user == "root" else f"ED25519 SHA256:{base64.b64encode(digest).decode()[:-1]}"
    )

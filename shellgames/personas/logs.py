"""A decoy's log files. Each line follows from its own time, so that all views of a host agree."""

import functools
import time
from collections.abc import Callable, Iterator
from typing import TypeAlias

from shellgames.memory.decoy import DAY_S, HOUR_S
from shellgames.memory.logins import earlier_logins
from shellgames.memory.machine import Machine

KEPT_S = 6 * DAY_S  # since the last rotation
Line: TypeAlias = tuple[float, str]

_HOURLY = "CMD (cd / && run-parts --report /etc/cron.hourly)"
_TIMERS = {
    0: ("logrotate.service", "Rotate log files"),
    6: ("apt-daily-upgrade.service", "Daily apt upgrade and clean activities"),
    14: ("systemd-tmpfiles-clean.service", "Cleanup of Temporary Directories"),
    19: ("apt-daily.service", "Daily apt download activities"),
}
_REQUESTS = (
    *(("GET /", 200, 8214), ("GET /", 200, 8214), ("GET /assets/site.css", 200, 18422)),
    *(("GET /products", 200, 21730), ("GET /products?page=2", 200, 20981)),
    *(("GET /cart", 200, 4310), ("POST /cart", 302, 5), ("POST /checkout", 302, 5)),
    *(("GET /robots.txt", 200, 32), ("GET /favicon.ico", 404, 153), ("GET /.env", 403, 153)),
    ("GET /wp-login.php", 404, 153),
)
_BROWSERS = (
    "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) "
    "Chrome/138.0.0.0 Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148",
)


def log_text(machine: Machine, name: str) -> str:
    lines = sorted(line for line in LOGS[name](machine) if line[0] < machine.first_seen)
    return "".join(f"{text}\n" for _, text in lines)


def _hours(machine: Machine, span_s: int = KEPT_S) -> range:
    since = max(machine.first_seen - span_s, machine.boot_time + DAY_S)
    return range(since // DAY_S * DAY_S, machine.first_seen, HOUR_S)


def _logged(machine: Machine, moment: float, tag: str, *messages: str) -> Iterator[Line]:
    """Yield what one process tells rsyslog."""
    pid = 1 if tag == "systemd" else machine.pid_at(moment)
    start = int(moment) * 1_000_000 + machine.decoy.number(f"{moment}", 0, 900_000)
    for index, message in enumerate(messages):
        seconds, micro = divmod(start + index * 2113, 1_000_000)
        stamp = time.strftime(f"%Y-%m-%dT%H:%M:%S.{micro:06}+00:00", time.gmtime(seconds))
        yield seconds + micro / 1e6, f"{stamp} {machine.decoy.hostname} {tag}[{pid}]: {message}"


def _session(service: str, user: str, uid: int) -> tuple[str, str]:
    prefix = f"pam_unix({service}:session): session"
    opened = f"{prefix} opened for user {user}(uid={uid}) by (uid=0)"
    return opened, f"{prefix} closed for user {user}"


def _authentication(machine: Machine) -> Iterator[Line]:
    hours = _hours(machine)
    for hour in hours:
        yield from _logged(machine, hour + 1021, "CRON", *_session("cron", "root", 0))
    for login in earlier_logins(machine.image, machine.decoy, machine.first_seen):
        if login.started >= hours.start:
            opened, closed = _session("sshd", login.user, machine.persona.accounts[login.user].uid)
            port = machine.decoy.number(f"port {login.started}", 32768, 60999)
            accepted = f"Accepted password for {login.user} from {login.source} port {port} ssh2"
            yield from _logged(machine, login.started, "sshd", accepted, opened)
            yield from _logged(machine, login.ended, "sshd", closed)


def _cron(machine: Machine) -> Iterator[Line]:
    for hour in _hours(machine):
        yield from _logged(machine, hour + 1021, "CRON", f"(root) {_HOURLY}")


def _system(machine: Machine) -> Iterator[Line]:
    yield from _cron(machine)
    for hour in _hours(machine):
        if timer := _TIMERS.get(hour % DAY_S // HOUR_S):
            title = " - ".join(timer)
            messages = f"Starting {title}...", f"{timer[0]}: Deactivated successfully."
            moment = hour + machine.decoy.number(f"timer {hour}", 0, 3000)
            yield from _logged(machine, moment, "systemd", *messages, f"Finished {title}.")


def _requests(machine: Machine) -> Iterator[Line]:
    """Requests come through a load balancer, so that no real address is named."""
    decoy = machine.decoy
    balancer = decoy.neighbour("balancer")
    for hour in _hours(machine, HOUR_S):
        draws = decoy.draw(f"requests {hour}", 3 * decoy.number(f"rate {hour}", 8, 30))
        for when, what, who in zip(draws[::3], draws[1::3], draws[2::3], strict=True):
            moment = hour + when * 14
            request, status, size = _REQUESTS[what % len(_REQUESTS)]
            stamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(moment))
            answer = f'{status} {size} "-" "{_BROWSERS[who % len(_BROWSERS)]}"'
            yield moment, f'{balancer} - - [{stamp}] "{request} HTTP/1.1" {answer}'


def _installations(machine: Machine, first: int) -> Iterator[Line]:
    for index, package in enumerate([*machine.image.packages.values()][first:]):
        moment = machine.boot_time - 400 + index * 2
        stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(moment))
        name = f"{package.name}:{package.architecture} {package.version}"
        yield moment, f"{stamp} configure {name} <none>\n{stamp} status installed {name}"


LOGS: dict[str, Callable[[Machine], Iterator[Line]]] = {
    "access": _requests,
    "auth": _authentication,
    "cron": _cron,
    "dpkg": functools.partial(_installations, first=-40),
    "syslog": _system,
}

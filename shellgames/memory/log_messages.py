"""What daemons log. The host's past and a visitor's doings are worded by the same functions."""

import time
from collections.abc import Iterable

from shellgames.memory.logbook import INFO, Entry
from shellgames.memory.logins import PastLogin
from shellgames.memory.packages import Package

STEP_S = 0.002113  # between one program's messages
_MARIADB_NOTES = (
    "InnoDB: Initializing buffer pool, total size = 128.000MiB, chunk size = 2.000MiB",
    "InnoDB: Completed initialization of buffer pool",
    "InnoDB: 128 rollback segments are active.",
    "Plugin 'FEEDBACK' is disabled.",
    "Server socket created on IP: '127.0.0.1'.",
    "/usr/sbin/mariadbd: ready for connections.",
)
_OPENED = "pam_unix({}:session): session opened for user {}(uid={}) by {}(uid={})"
_CLOSED = "pam_unix({}:session): session closed for user {}"


def in_turn(moment: float, entries: Iterable[Entry]) -> list[Entry]:
    return [Entry(moment + index * STEP_S, *each[1:]) for index, each in enumerate(entries)]


def about_unit(unit: str, *messages: str, priority: int = INFO) -> list[Entry]:
    return [Entry(0, "systemd", each, 1, "daemon", priority, unit) for each in messages]


def stopped(unit: str, title: str) -> list[Entry]:
    messages = f"Stopping {title}...", f"{unit}: Deactivated successfully.", f"Stopped {title}."
    return about_unit(unit, *messages)


def ran_once(unit: str, title: str) -> list[Entry]:
    messages = f"Starting {title}...", f"{unit}: Deactivated successfully.", f"Finished {title}."
    return about_unit(unit, *messages)


def started(name: str, title: str, pid: int) -> list[Entry]:
    """Return what a service's start logs, with what the daemon says itself."""
    unit = f"{name}.service"
    origin = f'software="rsyslogd" x-pid="{pid}" x-info="https://www.rsyslog.com"'
    tag, facility, *messages = {
        "ssh": ("sshd", "auth", *(f"Server listening on {a} port 22." for a in ("0.0.0.0", "::"))),
        "cron": ("cron", "cron", "(CRON) INFO (pidfile fd = 3)"),
        "rsyslog": ("rsyslogd", "syslog", f"[origin {origin}] start"),
        "mariadb": ("mariadbd", "daemon", *(f"[Note] {each}" for each in _MARIADB_NOTES)),
        "systemd-logind": ("systemd-logind", "auth", "New seat seat0."),
        "systemd-journald": ("systemd-journald", "syslog", "Journal started"),
    }.get(name, ("", ""))
    own = [Entry(0, tag, each, pid, facility, INFO, unit) for each in messages]
    return [*about_unit(unit, f"Starting {title}..."), *own, *about_unit(unit, f"Started {title}.")]


def pam_opened(service: str, user: str, uid: int, by: str = "", by_uid: int = 0) -> str:
    return _OPENED.format(service, user, uid, by, by_uid)


def pam_closed(service: str, user: str) -> str:
    return _CLOSED.format(service, user)


def cron_run(user: str, uid: int, command: str, pid: int) -> list[Entry]:
    """Return the entries of one job. The last belongs at its end."""
    return [
        Entry(0, "CRON", pam_opened("cron", user, uid), pid, "authpriv", INFO, "cron.service"),
        Entry(0, "CRON", f"({user}) CMD ({command})", pid + 1, "cron", INFO, "cron.service"),
        Entry(0, "CRON", pam_closed("cron", user), pid, "authpriv", INFO, "cron.service"),
    ]


def _sshd(login: PastLogin, *messages: str) -> list[Entry]:
    return [Entry(0, "sshd", each, login.pid, "auth", INFO, "ssh.service") for each in messages]


def _logind(pid: int, message: str) -> Entry:
    return Entry(0, "systemd-logind", message, pid, "auth", INFO, "systemd-logind.service")


def login_failed(login: PastLogin) -> list[Entry]:
    details = f"logname= uid=0 euid=0 tty=ssh ruser= rhost={login.source}  user={login.user}"
    return _sshd(
        login,
        f"pam_unix(sshd:auth): authentication failure; {details}",
        f"Failed password for {login.user} from {login.source} port {login.port} ssh2",
    )


def logged_in(login: PastLogin, uid: int, key: str, logind: int) -> list[Entry]:
    """`key` is the kind and fingerprint of a public key, and `logind` a pid or 0."""
    method, proof = ("publickey", f": {key}") if key else ("password", "")
    accepted = f"Accepted {method} for {login.user} from {login.source} port {login.port} ssh2"
    entries = _sshd(login, accepted + proof, pam_opened("sshd", login.user, uid))
    if logind:
        scope, title = f"session-{login.number}.scope", f"{login.number} of User {login.user}"
        entries.append(_logind(logind, f"New session {login.number} of user {login.user}."))
        entries += about_unit(scope, f"Started {scope} - Session {title}.")
    notice = "pam_env(sshd:session): deprecated reading of user environment enabled"
    return [*entries, *_sshd(login, notice)]


def logged_out(login: PastLogin, logind: int) -> list[Entry]:
    peer, scope = f"{login.source} port {login.port}", f"session-{login.number}.scope"
    entries = _sshd(
        login,
        f"Received disconnect from {peer}:11: disconnected by user",
        f"Disconnected from user {login.user} {peer}",
        pam_closed("sshd", login.user),
    )
    if logind:
        waiting = f"Session {login.number} logged out. Waiting for processes to exit."
        entries += about_unit(scope, f"{scope}: Deactivated successfully.")
        entries += [_logind(logind, waiting), _logind(logind, f"Removed session {login.number}.")]
    return entries


def package_changed(moment: float, action: str, package: Package, old: str = "") -> list[Entry]:
    """Return dpkg's and apt's lines for an "install", an "upgrade" from `old`, or a "remove"."""
    name, version = f"{package.name}:{package.architecture}", package.version
    before = old or "<none>"

    def status(*states: str) -> list[str]:
        return [f"status {state} {name} {version}" for state in states]

    lines = [
        *(f"{action} {name} {before} {version}", *status("half-installed", "unpacked")),
        f"configure {name} {version} <none>",
        *status("unpacked", "half-configured", "installed"),
    ]
    if action == "remove":
        lines = [f"remove {name} {version} <none>"]
        lines += status("half-configured", "half-installed", "config-files")
    stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(moment))
    listed = f"{action.title()}: {name} ({f'{old}, ' if old else ''}{version})"
    dpkg = "\n".join(f"{stamp} {line}" for line in lines)
    return [Entry(moment, "", dpkg, facility="dpkg"), Entry(moment, "", listed, facility="apt")]

"""The files that a host has in /var/log. The timeline gives their content."""

from collections.abc import Container

from shellgames.memory.persona import File
from shellgames.timeline.log_files import is_compressed

_SYSLOG = "rsyslog", "root:adm", "640", 4
_NGINX = "nginx", "www-data:adm", "640"
# By path: the log's name, its package, its owner and mode, and how many rotations are kept.
_LOGS: dict[str, tuple[str, str | None, str, str, int]] = {
    "syslog": ("syslog", *_SYSLOG),
    **{f"{name}.log": (name, *_SYSLOG) for name in ("auth", "cron")},
    **{f"{name}.log": (name, *_SYSLOG[:3], 1) for name in ("kern", "user")},
    "nginx/access.log": ("access", *_NGINX, 14),
    "nginx/error.log": ("error", *_NGINX, 0),
    "dpkg.log": ("dpkg", "dpkg", "root", "644", 2),
    "apt/history.log": ("apt", "apt", "root", "644", 1),
    "wtmp": ("wtmp", None, "root:utmp", "664", 0),
    "btmp": ("btmp", None, "root:utmp", "660", 0),
    "lastlog": ("lastlog", "login", "root:utmp", "664", 0),
}


def log_files(packages: Container[str]) -> dict[str, File]:
    files = {
        "/run/utmp": File(text="{{log utmp}}", owner="root:utmp", mode="664"),
        "/var/log": File(age_days=0.6),
        "/var/log/faillog": File(text="\0" * 32032, package="login"),
    }
    if "systemd" in packages:
        files["/var/log/journal"] = File(owner="root:systemd-journal", mode="2755")
        archived = "system@{{hex journal}}-0000000000000001-00062f1c0a7d4e13.journal"
        for name, size_mb, age_days in (("system.journal", 8, 0.01), (archived, 16, 30)):
            file = File(size=size_mb << 20, mode="640", age_days=age_days)
            files[f"/var/log/journal/{{{{machine_id}}}}/{name}"] = file
        files["/dev/log"] = File(link="/run/systemd/journal/dev-log")
    for path, (name, package, owner, mode, kept) in _LOGS.items():
        for rotation in range(kept + 1):
            number = f".{rotation}" * bool(rotation)
            ending = ".gz" * is_compressed(name, rotation)
            text = f"{{{{log {name}{number}}}}}"
            file = File(text=text, owner=owner, mode=mode, package=package)
            files[f"/var/log/{path}{number}{ending}"] = file
    return files

"""The files that follow from a persona's accounts and services, such as /etc/passwd."""

from collections.abc import Iterable, Iterator, Mapping

from shellgames.images import Entry
from shellgames.memory.persona import Account, File, Persona
from shellgames.personas.dpkg_records import dpkg_files
from shellgames.personas.logs import log_files
from shellgames.personas.stock import StockFiles
from shellgames.personas.upkeep import upkeep_files

_SKELETON = "/etc/skel"


def skeletons(persona: Persona, stock: StockFiles) -> Iterator[tuple[Account, Entry]]:
    """Yield the copy of /etc/skel that each person's home got."""
    originals = [each for path, each in stock.entries.items() if path.startswith(_SKELETON)]
    for name, account in persona.accounts.items():
        for entry in originals if account.is_person and account.uid else ():
            path = account.home_of(name) + entry.path.removeprefix(_SKELETON)
            yield account, entry._replace(path=path, mtime=0)


def system_files(persona: Persona, stock: StockFiles) -> dict[str, File]:
    packages = stock.packages
    accounts = {
        name: account
        for name, account in persona.accounts.items()
        if account.package is None or account.package in packages
    }
    files = _account_files(persona, accounts)
    for name, account in accounts.items():
        if account.is_person and account.uid:
            files[account.home_of(name)] = File(owner=name)
    for name, service in persona.services.items() if "systemd" in packages else ():
        unit = f"/lib/systemd/system/{name}.service"
        is_wanted = service.enabled and not name.startswith(("systemd-", "getty", "dbus"))
        # A service may only need its package, as a Python job does.
        has_no_unit = service.package in packages and f"/usr{unit}" not in stock.entries
        if service.package is None or (is_wanted and has_no_unit):
            unit = f"/etc/systemd/system/{name}.service"
            files[unit] = File(text=_unit(persona, name))
        if is_wanted:
            link = f"/etc/systemd/system/multi-user.target.wants/{name}.service"
            files[link] = File(link=unit, package=service.package)
    files |= log_files(packages)
    if persona.system.is_debian:
        files |= upkeep_files(persona, stock)
    if persona.hardware.gpu:
        files["/usr/bin/nvidia-smi"] = File(size=678_392, mode="755")
    return files | dpkg_files(stock)


def passwd_line(name: str, account: Account) -> str:
    ids = f"{account.uid}:{account.group_id}"
    return f"{name}:x:{ids}:{account.comment}:{account.home_of(name)}:{account.shell}"


def _account_files(persona: Persona, accounts: Mapping[str, Account]) -> dict[str, File]:
    own = {name: each.uid for name, each in accounts.items() if each.gid is None}
    groups = persona.groups | own | persona.groups
    members = {
        group: ",".join(name for name, each in accounts.items() if group in each.groups)
        for group in groups
    }
    tables = {
        "passwd": (passwd_line(name, each) for name, each in accounts.items()),
        "shadow": (_shadow_line(name, each) for name, each in accounts.items()),
        "group": (f"{name}:x:{groups[name]}:{members[name]}" for name in groups),
        "gshadow": (f"{name}:{'!*'[groups[name] <= 100]}::{members[name]}" for name in groups),
    }
    files = {}
    for name, lines in tables.items():
        secret = name.endswith("shadow")
        owner, mode = ("root:shadow", "640") if secret else ("root", "644")
        file = File(text=_text(lines), owner=owner, mode=mode)
        files[f"/etc/{name}"] = files[f"/etc/{name}-"] = file
    people = [name for name, each in accounts.items() if each.is_person and each.uid]
    ranges = _text(f"{name}:{100_000 + 65536 * i}:65536" for i, name in enumerate(people))
    if persona.system.bare:
        return {path: files[path] for path in ("/etc/passwd", "/etc/group", "/etc/shadow")}
    return files | {"/etc/subuid": File(text=ranges), "/etc/subgid": File(text=ranges)}


def _shadow_line(name: str, account: Account) -> str:
    if account.is_person:
        return f"{name}:{{{{password_hash {name}}}}}:{{{{installed_day}}}}:0:99999:7:::"
    if account.uid < 100 or account.uid == 65534:
        return f"{name}:*:{{{{installed_day}}}}:0:99999:7:::"
    return f"{name}:!:{{{{installed_day}}}}::::::"


def _unit(persona: Persona, name: str) -> str:
    service = persona.services[name]
    lines = [
        "[Unit]",
        f"Description={service.description}",
        "After=network.target",
        "",
        "[Service]",
    ]
    for daemon in service.processes[:1]:
        lines += [f"User={daemon.user}", f"ExecStart={daemon.command}"]
    lines += ["Restart=always"] * service.restarts
    return _text([*lines, "", "[Install]", "WantedBy=multi-user.target"])


def _text(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)

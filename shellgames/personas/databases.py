"""The files that follow from a persona's accounts and services, such as /etc/passwd."""

from collections.abc import Iterable, Mapping

from shellgames.memory.packages import Package, kernel_package
from shellgames.memory.persona import Account, File, Persona
from shellgames.personas.logs import log_files

_SKELETON = (".bashrc", ".profile", ".bash_logout")


def system_files(persona: Persona, packages: Mapping[str, Package]) -> dict[str, File]:
    accounts = {
        name: account
        for name, account in persona.accounts.items()
        if account.package is None or account.package in packages
    }
    files = _account_files(persona, accounts)
    for name, account in accounts.items():
        if account.is_person and account.uid:
            home = account.home_of(name)
            files[home] = File(owner=name)
            files |= {f"{home}/{each}": persona.files[f"/etc/skel/{each}"] for each in _SKELETON}
    for name, service in persona.services.items():
        if service.package is None:
            unit = f"/etc/systemd/system/{name}.service"
            files[unit] = File(text=_unit(persona, name))
        else:
            unit = f"/lib/systemd/system/{name}.service"
        if service.enabled and not name.startswith(("systemd-", "getty", "dbus")):
            link = f"/etc/systemd/system/multi-user.target.wants/{name}.service"
            files[link] = File(link=unit, package=service.package)
    files |= _boot_files(persona, packages) | log_files(packages)
    if persona.hardware.gpu:
        files["/usr/bin/nvidia-smi"] = File(size=678_392, mode="755")
    files["/var/lib/dpkg/status"] = File(text="".join(map(_status, packages.values())))
    return files


def _boot_files(persona: Persona, packages: Mapping[str, Package]) -> dict[str, File]:
    release = kernel_package(packages).removeprefix("linux-image-")
    fstab = [
        "# <file system> <mount point>   <type>  <options>       <dump>  <pass>",
        "UUID={{uuid sda1}} /               ext4    discard,errors=remount-ro 0       1",
        "UUID={{uuid sda2}} none            swap    sw              0       0",
    ]
    return {
        "/etc/fstab": File(text=_text(fstab if persona.hardware.swap_mb else fstab[:2])),
        f"/boot/initrd.img-{release}": File(size=31_482_113, age_days=210),
        "/boot/grub/grub.cfg": File(size=6184, mode="600", age_days=210),
        **{f"/{name}": File(link=f"boot/{name}-{release}") for name in ("vmlinuz", "initrd.img")},
    }


def passwd_line(name: str, account: Account) -> str:
    ids = f"{account.uid}:{account.group_id}"
    return f"{name}:x:{ids}:{account.comment}:{account.home_of(name)}:{account.shell}"


def _account_files(persona: Persona, accounts: Mapping[str, Account]) -> dict[str, File]:
    groups = {name: each.uid for name, each in accounts.items() if each.gid is None}
    groups |= persona.groups
    members = {
        group: ",".join(name for name, each in accounts.items() if group in each.groups)
        for group in groups
    }
    in_order = sorted(groups, key=lambda name: 100.5 if name == "nogroup" else groups[name])
    tables = {
        "passwd": (passwd_line(name, each) for name, each in accounts.items()),
        "shadow": (_shadow_line(name, each) for name, each in accounts.items()),
        "group": (f"{name}:x:{groups[name]}:{members[name]}" for name in in_order),
        "gshadow": (f"{name}:{'!*'[groups[name] <= 100]}::{members[name]}" for name in in_order),
    }
    files = {}
    for name, lines in tables.items():
        secret = name.endswith("shadow")
        owner, mode = ("root:shadow", "640") if secret else ("root", "644")
        file = File(text=_text(lines), owner=owner, mode=mode)
        files[f"/etc/{name}"] = files[f"/etc/{name}-"] = file
    people = [name for name, each in accounts.items() if each.is_person and each.uid]
    ranges = _text(f"{name}:{100_000 + 65536 * i}:65536" for i, name in enumerate(people))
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


def _status(package: Package) -> str:
    fields = {
        "Package": package.name,
        "Essential": "yes" * package.essential,
        "Status": "install ok installed",
        "Section": package.section,
        "Installed-Size": package.installed_kb,
        "Architecture": package.architecture,
        "Multi-Arch": "same" * package.multi_arch,
        "Version": package.version,
        "Depends": ", ".join(package.depends),
        "Description": package.summary,
    }
    return _text(f"{name}: {value}" for name, value in fields.items() if value) + "\n"


def _text(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)

"""How a program states its version, which is one of the first things that a visitor asks."""

from shellgames.memory.packages import Package
from shellgames.programs.packages.owners import upstream_version

_GNU = (
    "{name} (GNU {package}) {version}\n"
    "Copyright (C) YEAR Free Software Foundation, Inc.\n"
    "License GPLv3+: GNU GPL version 3 or later <https://gnu.org/licenses/gpl.html>.\n"
    "This is free software: you are free to change and redistribute it.\n"
    "There is NO WARRANTY, to the extent permitted by law."
)
_BY_PROGRAM = {
    "dd": _GNU.replace("GNU {package}", "{package}").replace("YEAR", "2022"),
    "gzip": "gzip {version}",
    "ip": "ip utility, iproute2-{version}, libbpf 1.1.2",
    "mount": "mount from util-linux {version} (libmount {version}: selinux, smack, btrfs, verity, "
    "namespaces, assert, debug)",
}
_BY_PACKAGE = {
    **dict.fromkeys(("coreutils", "findutils", "sed"), _GNU.replace("YEAR", "2022")),
    **dict.fromkeys(("diffutils", "tar"), _GNU.replace("YEAR", "2021")),
    **dict.fromkeys(
        ("util-linux", "bsdextrautils", "bsdutils", "mount"), "{name} from util-linux {version}"
    ),
    "bzip2": "bzip2, a block-sorting file compressor.  Version {version}, 13-Jul-2019.",
    "file": "file-{version}\nmagic file from /etc/magic:/usr/share/misc/magic",
    "grep": _GNU.replace("{name}", "grep").replace("YEAR", "2022"),
    "gzip": "{name} (gzip) {version}",
    "iproute2": "{name} utility, iproute2-{version}",
    "less": "less {version} (GNU regular expressions)",
    "libc-bin": "{name} (Debian GLIBC {full}) {version}",
    "net-tools": "net-tools {version}",
    "procps": "{name} from procps-ng {version}",
    "psmisc": "{name} (PSmisc) {version}",
    "unzip": "UnZip 6.00 of 20 April 2009, by Debian. Original by Info-ZIP.",
    "wget": "GNU Wget {version} built on linux-gnu.",
    "xxd": "xxd 2022-01-14 by Juergen Weigert et al.",
    "xz-utils": "xz (XZ Utils) {version}\nliblzma {version}",
}


def version_notice(name: str, package: Package) -> str:
    form = _BY_PROGRAM.get(name) or _BY_PACKAGE.get(package.name, "{name} {version}")
    version = upstream_version(package)
    return form.format(name=name, package=package.name, version=version, full=package.version)

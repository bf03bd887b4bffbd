"""What a Debian host's own upkeep leaves behind: boot files, backups, stamps, and their times."""

import posixpath
from collections.abc import Iterator

from shellgames.memory.packages import kernel_package
from shellgames.memory.persona import File, Persona
from shellgames.personas.dpkg_records import DPKG_INFO, DPKG_STATUS, EXTENDED_STATES
from shellgames.personas.stock import StockFiles

_GRUB_MODULES = "/usr/lib/grub/i386-pc/"
_TIMER_DAYS = {
    "apt-daily": 0.5,
    "apt-daily-upgrade": 1,
    "e2scrub_all": 7,
    "fstrim": 7,
    "logrotate": 1,
}
_ROTATED = {
    **dict.fromkeys(("nginx/access.log", "nginx/error.log"), "1"),
    **dict.fromkeys(("syslog", "auth.log", "cron.log", "kern.log", "user.log"), "7"),
}
_WITH_THE_KERNEL = ("/", "/boot/grub", "/boot/grub/grub.cfg", "/vmlinuz", "/initrd.img")
_WITH_ANY_PACKAGE = (
    *(DPKG_STATUS, DPKG_INFO, EXTENDED_STATES, "/etc", "/etc/ld.so.cache", "/var/lib/dpkg"),
    *("/var/backups", "/var/backups/dpkg.status.0"),
)
_FIND_ROOT = """\
insmod part_msdos
insmod ext2
set root='hd0,msdos1'
search --no-floppy --fs-uuid --set=root {{uuid sda1}}
"""


def upkeep_files(persona: Persona, stock: StockFiles) -> dict[str, File]:
    release = kernel_package(stock.packages).removeprefix("linux-image-")
    swaps = bool(persona.hardware.swap_mb)
    fstab = [
        "# <file system> <mount point>   <type>  <options>       <dump>  <pass>\n",
        "UUID={{uuid sda1}} /               ext4    discard,errors=remount-ro 0       1\n",
        *["UUID={{uuid sda2}} none            swap    sw              0       0\n"] * swaps,
    ]
    rotated = (
        f'"/var/log/{name}" {{{{midnight {days}}}}}-0:0:1\n'
        for name, days in _ROTATED.items()
        if ("nginx" if "/" in name else "rsyslog") in stock.packages
    )
    files = {
        "/etc/fstab": File(text="".join(fstab)),
        **dict.fromkeys(
            ("/initrd.img", "/initrd.img.old"), File(link=f"boot/initrd.img-{release}")
        ),
        "/boot/grub/grub.cfg": File(text=_grub_menu(release), mode="600"),
        "/boot/grub/grubenv": File(text="# GRUB Environment Block\n".ljust(1024, "#")),
        "/var/backups/dpkg.arch.0": File(text=f"{stock.rootfs.architecture}\n", age_days=30),
        "/var/lib/logrotate/status": File(
            text="logrotate state -- version 2\n" + "".join(rotated),
            mode="640",
            age_days=1,
            package="logrotate",
        ),
    }
    for name in ("sda1", "sda2")[: 1 + swaps]:
        files[f"/dev/disk/by-uuid/{{{{uuid {name}}}}}"] = File(link=f"../../{name}")
    for name, days in _TIMER_DAYS.items():
        stamp = File(text="", age_days=days, package="systemd")
        files[f"/var/lib/systemd/timers/stamp-{name}.timer"] = stamp
    return files


def copies(stock: StockFiles) -> Iterator[tuple[str, str]]:
    """Yield the path of each file that the host has copied, and that of its copy."""
    yield DPKG_STATUS, "/var/backups/dpkg.status.0"
    yield EXTENDED_STATES, "/var/backups/apt.extended_states.0"
    yield "/var/lib/dpkg/diversions", "/var/backups/dpkg.diversions.0"
    for path in stock.entries:
        if path.startswith(_GRUB_MODULES) and path.endswith((".mod", ".lst")):
            yield path, path.replace("/usr/lib", "/boot")


def rewritten(stock: StockFiles) -> Iterator[tuple[str, int]]:
    """Yield each file or directory that an upgrade writes anew, with when its package was built."""
    built, newest = {}, dict[str, int]()
    for path, each in stock.entries.items():
        if each.package and not each.is_directory:
            directory = posixpath.dirname(path)
            newest[directory] = max(newest.get(directory, 0), each.mtime)
    yield from newest.items()
    for name, package in stock.packages.items():
        pages = (f"/usr/share/doc/{name}/changelog{each}.gz" for each in (".Debian", ""))
        if entry := next(filter(None, map(stock.entries.get, pages)), None):
            built[name] = entry.mtime
            yield f"{DPKG_INFO}/{package.full_name}.list", entry.mtime
    kernel = kernel_package(stock.packages)
    for path in (f"/boot/initrd.img-{kernel.removeprefix('linux-image-')}", *_WITH_THE_KERNEL):
        yield from [(path, built[kernel])] if kernel in built else ()
    yield from ((path, max(built.values())) for path in _WITH_ANY_PACKAGE * bool(built))


def _grub_menu(release: str) -> str:
    def entry(title: str, kind: str, options: str, indent: str = "") -> str:
        lines = (
            *("insmod gzio", *_FIND_ROOT.splitlines(), f"echo\t'Loading Linux {release} ...'"),
            f"linux\t/boot/vmlinuz-{release} root=UUID={{{{uuid sda1}}}} ro {options}",
            *("echo\t'Loading initial ramdisk ...'", f"initrd\t/boot/initrd.img-{release}"),
        )
        marks = f"--class debian --class gnu-linux --class gnu --class os --id 'gnulinux-{kind}'"
        rows = (f"menuentry '{title}' {marks} {{", *(f"\t{line}" for line in lines), "}")
        return "".join(f"{indent}{row}\n" for row in rows)

    named = f"Debian GNU/Linux, with Linux {release}"
    sections = {
        "00_header": "if [ -s $prefix/grubenv ]; then\n  load_env\nfi\n"
        f'set default="0"\n{_FIND_ROOT}'
        "set timeout_style=menu\nset timeout=5\n",
        "05_debian_theme": "set menu_color_normal=cyan/blue\nset menu_color_highlight=white/blue\n",
        "10_linux": entry("Debian GNU/Linux", "simple", " quiet")
        + "submenu 'Advanced options for Debian GNU/Linux' {\n"
        + entry(named, f"{release}-advanced", " quiet", "\t")
        + entry(f"{named} (recovery mode)", f"{release}-recovery", "single ", "\t")
        + "}\n\n",
        **dict.fromkeys(("20_linux_xen", "30_os-prober", "30_uefi-firmware", "40_custom"), ""),
    }
    return "#\n# DO NOT EDIT THIS FILE\n#\n" + "".join(
        f"\n### BEGIN /etc/grub.d/{name} ###\n{text}### END /etc/grub.d/{name} ###\n"
        for name, text in sections.items()
    )

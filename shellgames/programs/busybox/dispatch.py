"""The `busybox` program: its banner, and handing each applet to whoever can run it."""

import posixpath
import re
import textwrap

from shellgames.kernel.streams import Stream
from shellgames.posix.errors import Unsupported, UsageError
from shellgames.programs.busybox.applets import APPLETS
from shellgames.programs.call import Call
from shellgames.programs.launchers.launch import NOT_FOUND
from shellgames.programs.packages.owners import package_version
from shellgames.programs.registry import program

MESSAGE_BYTES = 4096  # a longer write to stderr is data
_NAMES = """[ [[ acpid adjtimex ar arch arp arping ascii ash awk base64 basename bc blkdiscard blkid
blockdev brctl bunzip2 bzcat bzip2 cal cat chgrp chmod chown chroot chvt clear cmp cp cpio crc32
cttyhack cut date dc dd deallocvt depmod devmem df diff dirname dmesg dnsdomainname dos2unix du
dumpkmap dumpleases echo egrep env expand expr factor fallocate false fatattr fdisk fgrep find
findfs fold free freeramdisk fsfreeze fstrim ftpget ftpput getopt getty grep groups gunzip gzip halt
head hexdump hostid hostname httpd hwclock i2cdetect i2cdump i2cget i2cset i2ctransfer id ifconfig
ifdown ifup init insmod ionice ip ipcalc ipneigh kill killall klogd last less link linux32 linux64
linuxrc ln loadfont loadkmap logger login logname logread losetup ls lsmod lsscsi lzcat lzma lzop
md5sum mdev microcom mim mkdir mkdosfs mke2fs mkfifo mknod mkpasswd mkswap mktemp modinfo modprobe
more mount mt mv nameif nc netstat nl nologin nproc nsenter nslookup nuke od openvt partprobe paste
patch pidof ping ping6 pivot_root poweroff printf ps pwd rdate readlink realpath reboot renice reset
resume rev rm rmdir rmmod route rpm rpm2cpio run-init run-parts sed seq setkeycodes setpriv setsid
sh sha1sum sha256sum sha3sum sha512sum shred shuf sleep sort ssl_client start-stop-daemon stat
strings stty svc svok swapoff swapon switch_root sync sysctl syslogd tac tail tar taskset tee telnet
test tftp time timeout top touch tr traceroute traceroute6 true truncate ts tty ubirename udhcpc
udhcpd uevent umount uname uncompress unexpand uniq unix2dos unlink unlzma unshare unxz unzip uptime
usleep uudecode uuencode vconfig vi w watch watchdog wc wget which who whoami xargs xxd xz xzcat yes
zcat""".split()  # noqa: SIM905
_SYNOPSIS = """\
BusyBox is copyrighted by many authors between 1998-2015.
Licensed under GPLv2. See source distribution for detailed
copyright notices.

Usage: busybox [function [arguments]...]
   or: busybox --list[-full]
   or: busybox --show SCRIPT
   or: busybox --install [-s] [DIR]
   or: function [arguments]...

Currently defined functions:"""
# From GNU's messages to BusyBox's, in order.
_REWORDINGS = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        ("‘|’".encode(), b"'"),
        (rb"^Try '.*--help.*\n|^\d+ bytes? .*copied.*\n", b""),
        (rb"^(ls|chmod|chown|head): cannot (?:access|open) '(.*)'(?: for reading)?:", rb"\1: \2:"),
        (rb"^cat: (.*): (No such|Permission)", rb"cat: can't open '\1': \2"),
        (rb"^mv: cannot stat", b"mv: can't rename"),
        (rb"^(\S+): line \d+: (.*): command not found$", rb"\1: \2: not found"),
        (rb": failed to open ", b": can't open "),
        (rb": cannot ", b": can't "),
    )
]


class _Reworded(Stream):
    def __init__(self, stderr: Stream) -> None:
        super().__init__()
        self._stderr = stderr.hold()
        self.is_terminal = stderr.is_terminal

    def write_now(self, data: bytes) -> None:
        for pattern, replacement in _REWORDINGS if len(data) < MESSAGE_BYTES else ():
            data = pattern.sub(replacement, data)
        self._stderr.write_now(data)

    def _close(self) -> None:
        self._stderr.release()


@program("busybox")
async def busybox(call: Call) -> int:
    argv = [*call.process.argv]
    while argv and posixpath.basename(argv[0]).startswith("busybox"):
        del argv[0]
    if argv[:1] in ([], ["--help"]):
        await call.print(_banner(call), _SYNOPSIS, *_listing(call), "")
        return 0
    if argv[0] in ("--list", "--list-full"):
        await call.print(*_NAMES)
        return 0
    name = argv[0] = posixpath.basename(argv[0])
    if name not in _NAMES:
        call.write_error(f"{name}: applet not found\n")
        return NOT_FOUND
    process = call.process
    process.argv = argv
    if name in APPLETS:
        return await _run_own(call, name, argv[1:])
    if name in ("sh", "ash"):
        if call.stdin.is_terminal and not argv[1:]:  # its prompt is closer to dash's
            return await process.context.programs.run_program(process, "sh")
        # Scripts rely on what it shares with bash: `echo -e`, `[[ ]]` and `${x:1}`.
        process.argv, name = [name, "+B", *argv[1:]], "bash"
    process.attach(2, _Reworded(call.stderr))
    return await process.context.programs.run_program(process, name)


async def _run_own(call: Call, name: str, arguments: list[str]) -> int:
    applet = APPLETS[name]
    call.name = call.program = name
    try:
        call.options, call.operands = applet.grammar.parse(arguments)
        return await applet.main(call)
    except (UsageError, Unsupported) as error:
        if str(error) and "--help" not in arguments:
            call.warn(str(error))
        call.write_error(f"{_banner(call)}\n\nUsage: {name} {applet.usage}\n")
        return 1


def _banner(call: Call) -> str:
    version = package_version(call.memory.machine, "busybox")
    return f"BusyBox v1.35.0 (Debian {version}) multi-call binary."


def _listing(call: Call) -> list[str]:
    terminal = call.process.terminal
    width = max(terminal.columns if terminal else 80, 30) - 8
    return [f"\t{line}" for line in textwrap.wrap(", ".join(_NAMES), width, break_on_hyphens=False)]

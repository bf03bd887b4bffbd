"""The tools that keep a host bootable and its clock set. They change only file times."""

import functools
import shlex
import time
import zoneinfo
from datetime import datetime

from shellgames.events import MachineChanged
from shellgames.kernel import disks
from shellgames.posix.errors import Failure, Unsupported
from shellgames.programs.call import Call
from shellgames.programs.last_resort import fallback
from shellgames.timeline.reading import text_of

_GRUB_CFG = "/boot/grub/grub.cfg"


def _renew(call: Call, path: str) -> None:
    if call.files.credentials.uid:
        raise Failure("You must run this as root")
    call.files.touch(path)
    call.process.emit(MachineChanged("machine", call.program, shlex.join(call.arguments)))


@fallback("grub-mkconfig", options="o|output=")
async def grub_mkconfig(call: Call) -> int:
    release = call.memory.machine.kernel.release
    _renew(call, _GRUB_CFG)
    call.write_error(
        "Generating grub configuration file ...\n"
        f"Found linux image: /boot/vmlinuz-{release}\n"
        f"Found initrd image: /boot/initrd.img-{release}\n"
        "done\n"
    )
    await call.write(text_of(call.files, _GRUB_CFG) * ("o" not in call.options))
    return 0


@fallback("grub-install", options="recheck force target= boot-directory=")
async def grub_install(call: Call) -> int:
    call.write_error("Installing for i386-pc platform.\n")
    if not call.operands:
        raise Failure("error: install device isn't specified.")
    if not call.files.probe(call.operands[0]):
        raise Failure(
            f"error: cannot find a GRUB drive for {call.operands[0]}.  Check your device.map."
        )
    _renew(call, "/boot/grub")
    call.write_error("Installation finished. No error reported.\n")
    return 0


@fallback("grub-probe", options="t|target= d|device")
async def grub_probe(call: Call) -> int:
    facts = {"fs": "ext2", "device": disks.ROOT_DEVICE, "disk": f"/dev/{disks.DISK}"}
    facts |= {"partmap": "msdos", "fs_uuid": call.memory.machine.decoy.uuid(f"{disks.DISK}1")}
    if not (call.operands and (fact := facts.get(call.options.get("t", "fs")))):
        raise Unsupported("")
    await call.print(fact)
    return 0


@fallback("update-initramfs", options="c u v k= b=")
async def update_initramfs(call: Call) -> int:
    if not call.options.last_of("c", "u"):
        raise Unsupported("You must specify at least one of -c, -u, or -d.")
    _renew(call, path := f"/boot/initrd.img-{call.memory.machine.kernel.release}")
    await call.print(f"update-initramfs: Generating {path}")
    return 0


@fallback("hwclock", options="r|show get w|systohc s|hctosys u|utc")
async def hwclock(call: Call) -> int:
    if call.files.credentials.uid:
        call.warn("Cannot access the Hardware Clock via any known method.")
        raise Failure(
            "Use the --verbose option to see the details of our search for an access method."
        )
    if not call.options.last_of("w", "s"):
        await call.print(time.strftime("%F %T", time.gmtime()) + f"{time.time() % 1:.6f}+00:00"[1:])
    return 0


@fallback("zdump", options="", lacks="v V i c= t=")
async def zdump(call: Call) -> int:
    width = max(map(len, call.operands), default=0)
    for name in call.operands:
        is_known = name in _zones()
        now = datetime.now(zoneinfo.ZoneInfo(name if is_known else "UTC"))
        await call.print(f"{name:{width}}  {now.ctime()} {now.tzname() if is_known else name[:6]}")
    return 0


_zones = functools.cache(zoneinfo.available_timezones)

"""mount, umount and mountpoint.

A new mount shows in every table, but hides nothing of the directory under it.
"""

import stat

from shellgames.events import MachineChanged
from shellgames.kernel import disks
from shellgames.memory.machine import Mount
from shellgames.posix.errors import Failure, UsageError
from shellgames.programs.call import Call
from shellgames.programs.registry import program

MOUNT_FAILURE = 32
WORD_CHARACTERS = 255  # of a mount's source or options, as they are kept
_NEEDS_NO_DEVICE = ("tmpfs", "ramfs", "proc", "sysfs", "hugetlbfs", "devpts")
_IN_USE = ("/", "/proc", "/sys", "/dev", "/dev/pts", "/run")
_SEE_LOG = "\n       dmesg(1) may have more information after failed mount system call."


def _table(call: Call) -> dict[str, Mount]:
    return {mount.target: mount for mount in disks.mounts(call.memory.machine)}


@program(
    "mount",
    options="a|all l n v r|read-only w|rw t|types= o|options= B|bind|rbind",
    lacks="f L= U= M h V",
    short_name=True,
)
async def mount(call: Call) -> int:
    options = ",".join(call.options.all("o"))[:WORD_CHARACTERS]
    match call.operands:
        case [] if "a" not in call.options:
            mounts = (m for m in _table(call).values() if call.options.get("t") in (None, m.kind))
            await call.print(*("{} on {} type {} ({})".format(*each) for each in mounts))
        case [target] if target not in _table(call):
            raise Failure(f"{target}: can't find in /etc/fstab.")
        case [*_, target] if call.files.credentials.uid:
            raise Failure(f"{target}: must be superuser to use mount.{_SEE_LOG}", MOUNT_FAILURE)
        case [target] if "remount" not in options:
            fault = f"{_table(call)[target].source} already mounted on {target}"
            raise Failure(f"{target}: {fault}.{_SEE_LOG}", MOUNT_FAILURE)
        case [source, target] if "remount" not in options:
            _mount(call, source, target, options)
    return 0


def _mount(call: Call, source: str, target: str, options: str) -> None:
    machine, kind = call.memory.machine, call.options.get("t", "")
    device, is_bind = call.files.probe(source), "B" in call.options or "bind" in options
    fault = ""
    if not call.files.probe(target):
        fault = "mount point does not exist"
    elif kind not in _NEEDS_NO_DEVICE and not device:
        fault = f"special device {source} does not exist"
    elif not (kind in _NEEDS_NO_DEVICE or is_bind or source == disks.ROOT_DEVICE):
        fault = f"wrong fs type, bad option, bad superblock on {source}, missing codepage or helper"
        fault += " program, or other error"
        if device and not (device.is_file or stat.S_ISBLK(device.mode)):
            fault = f"{source} is not a block device"
    if fault:
        raise Failure(f"{target}: {fault}.{_SEE_LOG}", MOUNT_FAILURE)
    real = call.files.real_path(target)
    if kind in _NEEDS_NO_DEVICE:
        new = Mount(source[:WORD_CHARACTERS], real, kind, f"rw,relatime,{options}".rstrip(","))
    else:
        original = disks.mount_of(machine, call.files.real_path(source) if is_bind else "/")
        new = original._replace(target=real)
    machine.change_mount(real, new)
    call.process.emit(MachineChanged("mount", real, f"mounted {new.source}"))


@program("umount", options="f|force l|lazy n v R|recursive", lacks="a t= h V", short_name=True)
async def umount(call: Call) -> int:
    if not call.operands:
        raise UsageError("bad usage")
    call.failure_status = MOUNT_FAILURE
    for path in call.operands:
        await call.checkpoint()
        real = call.files.real_path(path) if call.files.probe(path) else None
        if real is None:
            call.fail(f"{path}: no mount point specified.")
        elif call.files.credentials.uid:
            call.fail(f"{real}: must be superuser to unmount.")
        elif real in (*_IN_USE, disks.ROOT_DEVICE):
            call.fail(f"{real}: target is busy.")
        elif real not in _table(call):
            call.fail(f"{path}: not mounted.")
        else:
            call.memory.machine.change_mount(real, None)
            call.process.emit(MachineChanged("mount", real, "unmounted"))
    return call.status


@program("mountpoint", options="q|quiet d|fs-devno", lacks="x h V", short_name=True)
async def mountpoint(call: Call) -> int:
    if len(call.operands) != 1:
        raise UsageError("bad usage")
    path = call.operands[0]
    call.files.stat(path)
    real, targets = call.files.real_path(path), [*_table(call)]
    is_mounted = real in targets
    if is_mounted and "d" in call.options:
        await call.print("8:1" if real == "/" else f"0:{20 + targets.index(real)}")
    elif "q" not in call.options:
        await call.print(f"{path} is {'' if is_mounted else 'not '}a mountpoint")
    return 0 if is_mounted else MOUNT_FAILURE

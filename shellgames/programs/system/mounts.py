"""Disks and mounts: mount, umount, mountpoint, findmnt, lsblk and blkid.

A new mount shows in every table, but hides nothing of the directory under it.
"""

import stat
from collections.abc import Iterator

from shellgames.events import MachineChanged
from shellgames.kernel import disks
from shellgames.memory.machine import Mount
from shellgames.posix.errors import Failure, Unsupported, UsageError
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.system.tables import aligned, short_size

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


@program("mountpoint", options="q|quiet", lacks="d x h V", short_name=True)
async def mountpoint(call: Call) -> int:
    if len(call.operands) != 1:
        raise UsageError("bad usage")
    path = call.operands[0]
    call.files.stat(path)
    is_mounted = call.files.real_path(path) in _table(call)
    if "q" not in call.options:
        await call.print(f"{path} is {'' if is_mounted else 'not '}a mountpoint")
    return 0 if is_mounted else MOUNT_FAILURE


def _chosen(call: Call, usual: str, known: list[str]) -> list[str]:
    names = call.options.get("o", usual).upper().split(",")[:32]
    for name in names:
        if name not in known:
            raise Unsupported(f"unknown column: {name}")
    return names


@program(
    "findmnt",
    options="l|list n|noheadings o|output= t|types= T|target=",
    lacks="a D J P r s S= h V",
    short_name=True,
)
async def findmnt(call: Call) -> int:
    known = ["SOURCE", "TARGET", "FSTYPE", "OPTIONS"]
    names, kinds = _chosen(call, "TARGET,SOURCE,FSTYPE,OPTIONS", known), call.options.get("t")
    mounts = [
        each
        for each in _table(call).values()
        if (not kinds or each.kind in kinds.split(","))
        and (not call.operands or call.operands[0] in (each.source, each.target))
    ]
    if path := call.options.get("T"):
        mounts = [disks.mount_of(call.memory.machine, call.files.real_path(path))]
    if not (kinds or call.operands or call.options.last_of("l", "T")):
        mounts = [_table(call)["/"], *_mount_tree(mounts, "/", "")]
    rows = [[each[known.index(name)] for name in names] for each in mounts]
    headers = [names] * bool(rows and "n" not in call.options)
    await call.print(*aligned(headers + rows, "<" * len(names)))
    return int(not rows)


def _mount_tree(mounts: list[Mount], above: str, stem: str) -> Iterator[Mount]:
    inside = [
        m for m in mounts if m.target != above and m.target.startswith(above.rstrip("/") + "/")
    ]
    direct = [m for m in inside if not any(m.target.startswith(f"{o.target}/") for o in inside)]
    for each in direct:
        is_last = each is direct[-1]
        yield each._replace(target=stem + ("└─" if is_last else "├─") + each.target)
        yield from _mount_tree(inside, each.target, stem + ("  " if is_last else "│ "))


@program(
    "lsblk",
    options="a|all b|bytes d|nodeps f|fs l|list n|noheadings o|output= p|paths",
    lacks="J P r m S t e= i h V",
    short_name=True,
)
async def lsblk(call: Call) -> int:
    machine, options = call.memory.machine, call.options
    parts = disks.partitions(machine)[: 1 if "d" in options else None]
    rows = []
    for part in parts:
        branch = "" if "l" in options or not part.kind else "└─" if part is parts[-1] else "├─"
        rows.append(
            {
                "NAME": branch + "/dev/" * ("p" in options) + part.name,
                "MAJ:MIN": f"{disks.DISK_MAJOR:3}:{part.minor:<3}",
                "SIZE": str(part.size_kb << 10) if "b" in options else short_size(part.size_kb),
                "TYPE": "part" if part.kind else "disk",
                "UUID": machine.decoy.uuid(part.name) * bool(part.kind),
                "FSTYPE": part.kind,
                "FSVER": {"ext4": "1.0", "swap": "1"}.get(part.kind, ""),
                **dict.fromkeys(("MOUNTPOINT", "MOUNTPOINTS"), part.target),
                "RM": "0",
                "RO": "0",
                "ROTA": "0",
                "LABEL": "",
            }
        )
    usual = "FSTYPE,FSVER,LABEL,UUID" if "f" in options else "MAJ:MIN,RM,SIZE,RO,TYPE"
    names = _chosen(call, f"NAME,{usual},MOUNTPOINTS", [*rows[0]])
    table = [names] * ("n" not in options) + [[row[name] for name in names] for row in rows]
    sides = "".join("<>"[name in ("RM", "RO", "ROTA", "SIZE")] for name in names)
    await call.print(*aligned(table, sides))
    return 0


@program("blkid", options="", lacks="o= s= t= U= L= p c= h V")
async def blkid(call: Call) -> int:
    decoy = call.memory.machine.decoy
    rows = [
        f'/dev/{part.name}: UUID="{decoy.uuid(part.name)}" '
        + 'BLOCK_SIZE="4096" ' * (part.kind == "ext4")
        + f'TYPE="{part.kind}" PARTUUID="{decoy.draw("disk", 4).hex()}-{part.minor:02}"'
        for part in disks.partitions(call.memory.machine)[1:]
        if not call.operands or f"/dev/{part.name}" in call.operands
    ]
    await call.print(*rows)
    return 0 if rows else 2

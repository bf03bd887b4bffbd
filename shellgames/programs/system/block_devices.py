"""Swap, and the tools that ask a block device about itself."""

import os
import uuid

from shellgames.events import MachineChanged
from shellgames.kernel import disks, usage
from shellgames.posix.errors import Failure, Unsupported, UsageError
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.last_resort import fallback
from shellgames.programs.registry import program
from shellgames.programs.system.tables import aligned, short_size

PAGE_BYTES = 4096
PATH_CHARACTERS = 200
_SWAP_MARK = b"SWAPSPACE2"  # ends the first page


def _partition(call: Call, path: str) -> disks.Partition | None:
    real = call.files.real_path(path) if call.files.probe(path) else ""
    return next(
        (p for p in disks.partitions(call.memory.machine) if real == f"/dev/{p.name}"), None
    )


def _opened(call: Call, path: str) -> disks.Partition | None:
    try:
        call.files.require(call.files.stat(path), os.R_OK, path)
    except OSError as error:
        raise Failure(f"cannot open {path}: {error.strerror}") from None
    return _partition(call, path)


def _is_swap_file(call: Call, path: str) -> bool:
    inode = call.files.stat(path)
    start = PAGE_BYTES - len(_SWAP_MARK)
    return inode.is_file and call.memory.tree.read(inode, start, len(_SWAP_MARK)) == _SWAP_MARK


@program("mkswap", options="f|force q|quiet L|label=", lacks="c p= U= h V", short_name=True)
async def mkswap(call: Call) -> int:
    if not call.operands:
        raise UsageError("error: Nowhere to set up swap on?")
    if _opened(call, path := call.operands[0]):
        raise Failure(f"error: {path} is mounted; will not make swapspace")
    if (inode := call.files.stat(path)).size < 10 * PAGE_BYTES:
        raise Failure("error: swap area needs to be at least 40 KiB")
    if inode.permissions & 0o077:
        call.warn(
            f"{path}: insecure permissions {inode.permissions:04o}, fix with: chmod 0600 {path}"
        )
    if _is_swap_file(call, path):
        call.warn(f"{path}: warning: wiping old swap signature.")
    name, size = uuid.uuid4(), (inode.size // PAGE_BYTES - 1) * PAGE_BYTES
    header = (bytes(1024) + b"\1".ljust(12, b"\0") + name.bytes).ljust(PAGE_BYTES - 10, b"\0")
    call.files.write_at(call.files.open(path, os.O_WRONLY), 0, header + _SWAP_MARK)
    rounded = short_size(size >> 10)
    label = f"LABEL={call.options.get('L')}" if "L" in call.options else "no label"
    await call.print(
        f"Setting up swapspace version 1, size = {rounded[:-1]} {rounded[-1]}iB ({size} bytes)",
        f"{label}, UUID={name}",
    )
    return 0


def _switch(call: Call, path: str, size_kb: int) -> None:
    """Turn a swap file on, or off with no size. The partition goes by the empty path."""
    machine = call.memory.machine
    if path:
        files = {
            name: kb for name, kb in (usage.swap_files(machine) | {path: size_kb}).items() if kb
        }
        usage.set_swap_files(machine, files)
    else:
        machine.change_setting("swap", "on" if size_kb else "off")
    call.process.emit(MachineChanged("machine", f"swap {path}".strip(), "on" if size_kb else "off"))


@program(
    "swapon",
    options="a|all s|summary show=? v|verbose",
    lacks="d e f h L= o= p= U= V",
    failure_status=255,
)
async def swapon(call: Call) -> int:
    for path in call.operands[:8]:
        part, inode = _opened(call, path), call.files.stat(path)
        real = call.files.real_path(path)
        if inode.is_file and inode.permissions & 0o077:
            call.warn(f"{real}: insecure permissions {inode.permissions:04o}, 0600 suggested.")
        if not (part.kind == "swap" if part else _is_swap_file(call, path)):
            raise Failure(f"{real}: read swap header failed")
        if call.files.credentials.uid:
            raise Failure(f"{real}: swapon failed: Operation not permitted")
        if any(row[0] == real for row in _swaps(call)):
            raise Failure(f"{real}: swapon failed: Device or resource busy")
        _switch(call, "" if part else real[:PATH_CHARACTERS], (inode.size >> 10) - 4)
    if "a" in call.options and not call.files.credentials.uid:
        _switch(call, "", 1)
    if call.operands or "a" in call.options or not (rows := _swaps(call)):
        return 0
    if "s" in call.options:
        await call.write(call.files.read("/proc/swaps"))
    else:
        table = [
            (*row[:2], short_size(int(row[-3])), short_size(int(row[-2])), row[-1]) for row in rows
        ]
        shown = [("NAME", "TYPE", "SIZE", "USED", "PRIO"), *table]
        await call.print(*(line.replace(" 0K", " 0B") for line in aligned(shown, "<<>>>")))
    return 0


def _swaps(call: Call) -> list[list[str]]:
    return [line.split() for line in decode(call.files.read("/proc/swaps")).splitlines()[1:]]


@program("swapoff", options="a|all v|verbose", lacks="h V L= U=")
async def swapoff(call: Call) -> int:
    if call.files.credentials.uid:
        raise Failure("Not superuser.", 16)
    in_use = usage.swap_files(call.memory.machine)
    for path in ["", *in_use] if "a" in call.options else ():
        _switch(call, path, 0)
    for path in call.operands[:8]:
        real = call.files.real_path(path) if call.files.probe(path) else ""
        if not (real in in_use or _partition(call, path)):
            problem = "Invalid argument" if real else "No such file or directory"
            raise Failure(f"{path}: swapoff failed: {problem}", 4)
        _switch(call, real * (real in in_use), 0)
    return 0


@fallback(
    "blockdev", options="getsize64 getsz getsize getss getpbsz getbsz getro getra flushbufs report"
)
async def blockdev(call: Call) -> int:
    parts, start = disks.partitions(call.memory.machine), 2048
    if "report" in call.options:
        await call.print("RO    RA   SSZ   BSZ        StartSec            Size   Device")
        for each in parts * (not call.files.credentials.uid):
            place = f"{start * bool(each.minor):15} {each.size_kb << 10:15}"
            await call.print(f"rw   256   512  4096 {place}   /dev/{each.name}")
            start += each.size_kb * 2 * bool(each.minor)
        return 0
    if not (call.operands and call.options.given):
        raise UsageError("no device specified")
    if not (part := _opened(call, call.operands[0])):
        request = f"BLK{call.options.given[0][0].upper()}"
        raise Failure(f"ioctl error on {request}: Inappropriate ioctl for device")
    facts = {
        "getsize64": part.size_kb << 10,
        "getsz": part.size_kb * 2,
        "getsize": part.size_kb * 2,
    }
    facts |= {"getss": 512, "getpbsz": 512, "getbsz": 4096, "getro": 0, "getra": 256}
    await call.print(*(str(facts[key]) for key, _ in call.options.given if key in facts))
    return 0


@fallback("findfs", options="")
async def findfs(call: Call) -> int:
    if len(call.operands) != 1:
        raise UsageError("bad usage", 2)
    for part in disks.partitions(call.memory.machine)[1:]:
        if call.operands[0] == f"UUID={call.memory.machine.decoy.uuid(part.name)}":
            await call.print(f"/dev/{part.name}")
            return 0
    raise Failure(f"unable to resolve '{call.operands[0]}'")


@fallback("wipefs", options="a|all f|force n|no-act")
async def wipefs(call: Call) -> int:
    if not call.operands:
        raise UsageError("no device specified")
    if part := _opened(call, path := call.operands[0]):
        if "a" in call.options:
            raise Failure(f"error: {path}: probing initialization failed: Device or resource busy")
        offset = {"ext4": "0x438", "swap": "0xff6"}.get(part.kind, "0x1fe")
        name = call.memory.machine.decoy.uuid(part.name) * bool(part.kind)
        rows = [
            ("DEVICE", "OFFSET", "TYPE", "UUID", "LABEL"),
            (part.name, offset, part.kind or "dos", name, ""),
        ]
        await call.print(*aligned(rows, "<<<<<"))
    return 0


@fallback("partx", options="s|show l|list u|update")
async def partx(call: Call) -> int:
    if not call.operands:
        raise UsageError("bad usage")
    if not _opened(call, call.operands[0]):
        raise Failure(f"{call.operands[0]}: failed to read partition table")
    machine, start = call.memory.machine, 2048
    rows: list[tuple[str, ...]] = [("NR", "START", "END", "SECTORS", "SIZE", "NAME", "UUID")]
    for part in disks.partitions(machine)[1:]:
        numbers = map(str, (part.minor, start, start + part.size_kb * 2 - 1, part.size_kb * 2))
        name = f"{machine.decoy.draw('disk', 4).hex()}-{part.minor:02}"
        rows.append((*numbers, short_size(part.size_kb), "", name))
        start += part.size_kb * 2
    await call.print(*aligned(rows, ">>>>><<") * ("u" not in call.options))
    return 0


@fallback("losetup", "zramctl", options="a|all l|list f|find D|detach-all")
async def losetup(call: Call) -> int:
    """No such device is in use."""
    if call.operands:
        raise Unsupported(f"{call.operands[-1]}: failed to set up loop device: No such device")
    await call.print(*["/dev/loop0"] * ("f" in call.options and call.program == "losetup"))
    return 0


@fallback("dmsetup", hint="")
async def dmsetup(call: Call) -> int:
    if call.arguments[:1] not in (["ls"], ["table"], ["status"], ["info"]):
        raise Unsupported("")
    await call.print("No devices found")
    return 0


@program(
    "fstrim",
    options="a|all A|fstab v|verbose n|dry-run I|listed-in= quiet-unsupported",
    lacks="h V",
    short_name=True,
)
async def fstrim(call: Call) -> int:
    machine = call.memory.machine
    if not (call.operands or call.options.last_of("a", "A", "I")):
        raise Failure("no mountpoint specified")
    if not call.files.probe(path := (*call.operands, "/")[0]):
        raise Failure(f"stat of {path} failed: No such file or directory")
    if call.files.credentials.uid:
        raise Failure(f"{path}: FITRIM ioctl failed: Operation not permitted")
    mount = disks.mount_of(machine, call.files.real_path(path))
    if mount.source != disks.ROOT_DEVICE:
        raise Failure(f"{path}: the discard operation is not supported")
    call.process.emit(MachineChanged("machine", "fstrim", path))
    space = disks.space(machine, call.memory.tree, mount)
    free_kb, where = space.total_kb - space.used_kb, f" on {mount.source}" * (not call.operands)
    size = f"{short_size(free_kb)[:-1]} {short_size(free_kb)[-1]}iB ({free_kb << 10} bytes)"
    await call.print(*[f"{path}: {size} trimmed{where}"] * ("v" in call.options))
    return 0

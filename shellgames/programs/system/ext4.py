"""e2fsprogs and fsck, for the root file system. They find none in a file."""

import os
import time
import uuid

from shellgames.kernel import disks
from shellgames.kernel.procfs.statistics import disk_counters
from shellgames.posix.errors import Unsupported
from shellgames.programs import recorded
from shellgames.programs.call import Call
from shellgames.programs.last_resort import fallback
from shellgames.programs.launchers.launch import become

_FEATURES = (
    "has_journal ext_attr resize_inode dir_index filetype needs_recovery extent 64bit flex_bg "
    "sparse_super large_file huge_file dir_nlink extra_isize metadata_csum"
)
_NO_SUPERBLOCK = "Couldn't find valid filesystem superblock.\n"
_GROUP_BLOCKS = 32768


def _version(call: Call, name: str = "") -> str:
    run = recorded.run_of(call, ["-V"], "mke2fs")
    words = run.stderr.decode().split()[1:3] if run else ["1.47.0", "(5-Feb-2023)"]
    return f"{name or call.program} {' '.join(words)}\n"


def _device(call: Call) -> str:
    if not call.operands:
        raise Unsupported("")
    return call.operands[0]


def _problem(call: Call, device: str) -> str:
    """Say why a path holds no file system that can be opened."""
    try:
        inode = call.files.stat(device)
    except OSError as error:
        reason = str(error.strerror)
    else:
        if inode.device and call.files.credentials.uid:
            reason = "Permission denied"
        elif call.files.real_path(device) == disks.ROOT_DEVICE:
            return ""
        elif inode.is_file and inode.size < 2048:
            reason = "Attempt to read block from filesystem resulted in short read"
        else:
            reason = "Is a directory" if inode.is_directory else "Bad magic number in super-block"
    return f"{reason} while trying to open {device}"


def _superblock(call: Call) -> dict[str, object]:
    machine = call.memory.machine
    decoy, space = (
        machine.decoy,
        disks.space(machine, call.memory.tree, disks.mount_of(machine, "/")),
    )
    blocks = disks.partitions(machine)[1].size_kb // 4
    made, mounted = (time.asctime(time.gmtime(t)) for t in (decoy.installed, machine.boot_time + 1))
    written_gb = (
        (disk_counters(machine)[6] >> 21) * (time.time() - decoy.installed) / machine.uptime_s
    )
    return {
        "Filesystem volume name": "<none>",
        "Last mounted on": "/",
        "Filesystem UUID": decoy.uuid(f"{disks.DISK}1"),
        "Filesystem magic number": "0xEF53",
        "Filesystem revision #": "1 (dynamic)",
        "Filesystem features": _FEATURES,
        "Filesystem flags": "signed_directory_hash ",
        "Default mount options": "user_xattr acl",
        "Filesystem state": "clean",
        "Errors behavior": "Continue",
        "Filesystem OS type": "Linux",
        "Inode count": space.inodes,
        "Block count": blocks,
        "Reserved block count": blocks // 20,
        "Overhead clusters": blocks - space.total_kb // 4,
        "Free blocks": (space.total_kb - space.used_kb) // 4,
        "Free inodes": space.inodes - space.used_inodes,
        "First block": 0,
        "Block size": 4096,
        "Fragment size": 4096,
        "Group descriptor size": 64,
        "Reserved GDT blocks": 1024,
        "Blocks per group": _GROUP_BLOCKS,
        "Fragments per group": _GROUP_BLOCKS,
        "Inodes per group": 8192,
        "Inode blocks per group": 512,
        "Flex block group size": 16,
        "Filesystem created": made,
        "Last mount time": mounted,
        "Last write time": mounted,
        "Mount count": decoy.number("mounts", 4, 14) + len(machine.boots),
        "Maximum mount count": -1,
        "Last checked": made,
        "Check interval": "0 (<none>)",
        "Lifetime writes": f"{min(written_gb, 9000) + 4:.0f} GB",
        "Reserved blocks uid": "0 (user root)",
        "Reserved blocks gid": "0 (group root)",
        "First inode": 11,
        "Inode size": 256,
        "Required extra isize": 32,
        "Desired extra isize": 32,
        "Journal inode": 8,
        "Default directory hash": "half_md4",
        "Directory Hash Seed": decoy.uuid("hash seed"),
        "Journal backup": "inode blocks",
        "Checksum type": "crc32c",
        "Checksum": f"0x{decoy.draw(f'superblock {machine.boot_time}', 4).hex()}",
    }


def _rows(fields: dict[str, object]) -> list[str]:
    labels = {"Inode size": "Inode size:\t          "}
    return [f"{labels.get(name, f'{name}:'.ljust(26))}{value}" for name, value in fields.items()]


@fallback("tune2fs", "dumpe2fs", options="l h b f x c= e= i= m= r= L= O= o= U=")
async def describe(call: Call) -> int:
    device, is_dump = _device(call), call.program == "dumpe2fs"
    if is_dump:
        call.write_error(_version(call))
    else:
        await call.write(_version(call))
    if problem := _problem(call, device):
        call.fail(problem)
        call.write_error(_NO_SUPERBLOCK * (is_dump or "magic" not in problem))
    elif is_dump or "l" in call.options:
        await call.print(*_rows(_superblock(call)))
    if is_dump and not problem:
        sequence = int(call.memory.machine.uptime_s) // 7
        journal: dict[str, object] = {
            "Journal features": "journal_incompat_revoke journal_64bit journal_checksum_v3",
            "Total journal size": "256M",
            **dict.fromkeys(("Total journal blocks", "Max transaction length"), 65536),
            "Fast commit length": 0,
            "Journal sequence": f"{sequence:#010x}",
            "Journal start": sequence * 11 % 65536,
            "Journal checksum type": "crc32c",
        }
        await call.print(*_rows(journal), "")
    return call.status


@fallback("e2label", options="")
async def e2label(call: Call) -> int:
    if problem := _problem(call, _device(call)):
        call.fail(problem)
    else:
        await call.print(*[""] * (len(call.operands) == 1))
    return call.status


@fallback("resize2fs", options="f F M P p")
async def resize2fs(call: Call) -> int:
    call.write_error(_version(call))
    if problem := _problem(call, _device(call)):
        call.fail(problem)
        call.write_error(_NO_SUPERBLOCK)
    else:
        blocks = _superblock(call)["Block count"]
        call.write_error(
            f"The filesystem is already {blocks} (4k) blocks long.  Nothing to do!\n\n"
        )
    return call.status


@fallback(
    "e2fsck",
    "fsck.ext2",
    "fsck.ext3",
    "fsck.ext4",
    options="n y p a f v c t D C= b=",
    failure_status=8,
)
async def e2fsck(call: Call) -> int:
    device = _device(call)
    call.write_error(_version(call, "e2fsck"))
    if problem := _problem(call, device):
        call.fail(problem)
        advice = {"No": "Possibly non-existent device?\n"}
        advice["Pe"] = "You must have r/w access to the filesystem or be root\n"
        await call.write(advice.get(problem[:2], ""))
    elif "n" in call.options:
        facts = _superblock(call)
        files, blocks = (
            f"{int(str(facts[total])) - int(str(facts[free]))}/{facts[total]}"
            for total, free in (("Inode count", "Free inodes"), ("Block count", "Free blocks"))
        )
        await call.print(
            f"Warning!  {device} is mounted.",
            "Warning: skipping journal recovery because doing a read-only filesystem check.",
            f"{device}: clean, {files} files, {blocks} blocks",
        )
    else:
        await call.print(f"{device} is mounted.")
        call.fail("Cannot continue, aborting.\n\n")
    return call.status


@fallback("fsck", options="N A C=? M R T V t= n y p a f", failure_status=8)
async def fsck(call: Call) -> int:
    device = next((each for each in call.operands if each != "/"), disks.ROOT_DEVICE)
    version = recorded.run_of(call, ["--version"])
    await call.write(version.stdout if version and "T" not in call.options else b"")
    if "N" in call.options:
        await call.print(f"[/usr/sbin/fsck.ext4 (1) -- /] fsck.ext4 {device} ")
        return 0
    flags = (f"-{each}" for each in "nypf" if each in call.options)
    return await become(call, ["/usr/sbin/e2fsck", *flags, device], "e2fsck")


@fallback("mke2fs", "mkfs", "mkfs.ext2", "mkfs.ext3", "mkfs.ext4", options="F q j v t= L= b= m= O=")
async def mke2fs(call: Call) -> int:
    """A file gets the mark that `file` looks for, and nothing more."""
    device, is_quiet = _device(call), "q" in call.options
    call.write_error(_version(call, "mke2fs") * (not is_quiet))
    if (inode := call.files.probe(device)) is None:
        call.write_error(f"The file {device} does not exist and no size was specified.\n")
        return 1
    if not inode.is_file:
        state = "mounted" if not _problem(call, device) else "apparently in use by the system"
        call.write_error(f"{device} is {state}; will not make a filesystem here!\n")
        return 1
    if inode.size < 1 << 16:
        call.fail("Not enough space to build proposed filesystem while setting up superblock")
        return call.status
    name, size = uuid.uuid4(), 4 if inode.size >> 29 else 1
    call.files.write_at(
        call.files.open(device, os.O_WRONLY), 1080, b"\x53\xef".ljust(48, b"\0") + name.bytes
    )
    blocks = inode.size // size >> 10
    steps = "Allocating group tables", "Writing inode tables", "Creating journal (4096 blocks)"
    report = [
        "Discarding device blocks: done",
        f"Creating filesystem with {blocks} {size}k blocks and {blocks // 4} inodes",
        f"Filesystem UUID: {name}\n",
        *(f"{step}: done" for step in steps),
        "Writing superblocks and filesystem accounting information: done\n",
    ]
    await call.print(*report * (not is_quiet))
    return 0

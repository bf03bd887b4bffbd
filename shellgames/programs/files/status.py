"""stat."""

import os
import re
import stat
import zlib
from collections.abc import Callable, Mapping

from shellgames.kernel import disks
from shellgames.memory.inode import BLOCK_BYTES, Inode, LiveInode
from shellgames.memory.lookup import NAME_BYTES
from shellgames.memory.machine import Mount
from shellgames.posix.dates import local_zone, strftime
from shellgames.posix.dates.formatting import nanoseconds
from shellgames.posix.errors import Failure
from shellgames.posix.escapes import GNU_FORMAT, unescape
from shellgames.posix.quoting import quoted
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.files.common import require_operands
from shellgames.programs.formats import device_of, type_name
from shellgames.programs.registry import program

FIELD_CHARACTERS = 1 << 16
_DIRECTIVE = re.compile(r"%([-+ #0']*[0-9]*(?:\.[0-9]*)?)([HL][dr]|.?)", re.DOTALL)
_LAYOUT = re.compile(r"([-+ #0']*)([0-9]*)(?:\.([0-9]*))?")
_TIMES = {"x": "atime", "y": "mtime", "z": "ctime", "w": "birth"}
_HEAD = "  File: %N\n  Size: %-10s\tBlocks: %-10b IO Block: %-6o %F\nDevice: %Hd,%Ld\tInode: %-11i "
_TAIL = (
    "\nAccess: (%04a/%10.10A)  Uid: (%5u/%8U)   Gid: (%5g/%8G)\n"
    "Access: %x\nModify: %y\nChange: %z\n Birth: %w\n"
)
_TERSE = "%n %s %b %f %u %g %D %i %h %t %T %X %Y %Z %W %o\n"
_FILE_SYSTEM = (
    '  File: "%n"\n    ID: %-8i Namelen: %-7l Type: %T\nBlock size: %-10s Fundamental block size: '
    "%S\nBlocks: Total: %-10b Free: %-10f Available: %a\nInodes: Total: %-10c Free: %d\n"
)
_FILE_SYSTEM_TERSE = "%n %i %l %t %s %S %b %f %a %c %d\n"
_MAGIC = {"ext4": "ef53", "proc": "9fa0", "sysfs": "62656572", "devpts": "1cd1"}
_TMPFS_MAGIC = "1021994"


def pad(text: str, layout: str, *, numeric: bool = False) -> str:
    """Apply printf's flags, width and precision, such as "-10.3"."""
    if not layout or not (match := _LAYOUT.fullmatch(layout)):
        return text
    width, precision = (min(int(each[:9] or 0), FIELD_CHARACTERS) for each in match.groups("")[1:])
    if match[3] is not None:
        text = text.zfill(precision) if numeric else text[:precision]
    width -= len(encode(text)) - len(text)
    if "-" in match[1]:
        return text.ljust(width)
    return text.zfill(width) if numeric and "0" in match[1] else text.rjust(width)


def mount_of(call: Call, path: str) -> Mount:
    try:
        real = call.files.path_at(call.files.locate(path, follow=False))
    except OSError:
        real = "/"
    return disks.mount_of(call.memory.machine, real)


@program(
    "stat", options="L|dereference f|file-system c|format= printf= t|terse cached=", files_only=True
)
async def stat_program(call: Call) -> int:
    options, of_system = call.options, "f" in call.options
    for path in require_operands(call):
        subject = "cannot read file system information for {}" if of_system else "cannot statx {}"
        inode = None
        with call.reporting(subject, path):
            inode = call.files.stat(
                "/dev/stdin" if path == "-" else path,
                follow=of_system or "L" in options or path == "-",
            )
        if inode:
            fields = _system_fields(call, path) if of_system else _file_fields(call, path, inode)
            await _print(call, _template(call, inode), fields)
    return call.status


def _template(call: Call, inode: Inode) -> str:
    if key := call.options.last_of("c", "printf"):
        return call.options.get(key, "") + "\n" * (key == "c")
    if "f" in call.options:
        return _FILE_SYSTEM_TERSE if "t" in call.options else _FILE_SYSTEM
    is_device = stat.S_ISCHR(inode.mode) or stat.S_ISBLK(inode.mode)
    links = "Links: %-5h Device type: %Hr,%Lr" if is_device else "Links: %h"
    return _TERSE if "t" in call.options else _HEAD + links + _TAIL


async def _print(call: Call, template: str, fields: Mapping[str, object]) -> None:
    pieces = _DIRECTIVE.split(template)
    for index in range(0, len(pieces), 3):
        text = encode(pieces[index])
        await call.write(
            unescape(text, GNU_FORMAT).data
            if call.options.last_of("c", "printf") == "printf"
            else text
        )
        if index + 1 < len(pieces):
            await call.write(_convert(fields, *pieces[index + 1 : index + 3]))


def _convert(fields: Mapping[str, object], layout: str, letters: str) -> str:
    if letters in ("%", "", "\n"):
        if layout:
            raise Failure(f"‘%{layout}{letters.strip()}’: invalid directive")
        return "%" + letters.strip("%")
    value = fields.get(letters, "?")
    if isinstance(value, float):
        layout, point, precision = layout.partition(".")
        digits = min(int(precision[:9] or 9), FIELD_CHARACTERS) if point else 0
        fraction = nanoseconds(value)[:digits].ljust(digits, "0")
        return pad(f"{int(value // 1)}{'.' * bool(digits)}{fraction}", layout, numeric=True)
    prefix = {"a": "0", "f": "0x"}.get(letters, "") if "#" in layout else ""
    return pad(f"{prefix}{value}", layout, numeric=isinstance(value, int) or letters in "aftTDR")


def _file_fields(call: Call, path: str, inode: Inode) -> dict[str, object]:
    accounts, device = call.memory.accounts, device_of(inode)
    user, group = accounts.user(inode.uid), accounts.group(inode.gid)
    quote: Callable[[str], str] = (
        (lambda name: quoted(call.as_characters(name)))
        if call.options.last_of("c", "printf")
        else str
    )
    target = f" -> {quote(inode.target)}" if inode.is_symlink else ""
    fields: dict[str, object] = {
        "n": path,
        "N": quote(path) + target,
        "F": type_name(inode),
        "f": f"{inode.mode:x}",
        "a": f"{inode.permissions:o}",
        "A": stat.filemode(inode.mode),
        "s": inode.size,
        "b": inode.blocks,
        "B": 512,
        "h": inode.links,
        "i": inode.number,
        "o": 1024 if isinstance(inode, LiveInode) else BLOCK_BYTES,
        "u": inode.uid,
        "U": user.name if user else "UNKNOWN",
        "g": inode.gid,
        "G": group.name if group else "UNKNOWN",
        "d": device,
        "D": f"{device:x}",
        "Hd": os.major(device),
        "Ld": os.minor(device),
        "r": inode.device,
        "R": f"{inode.device:x}",
        "m": mount_of(call, path).target,
        "Hr": os.major(inode.device),
        "Lr": os.minor(inode.device),
        "t": f"{os.major(inode.device):x}",
        "T": f"{os.minor(inode.device):x}",
    }
    for letter, name in _TIMES.items():
        instant = getattr(inode, name)
        fields[letter.upper()] = instant if isinstance(instant, float) else float(instant)
        fields[letter] = strftime("%F %T.%N %z", instant, local_zone(call.environ))
    return fields if inode.birth else fields | {"w": "-"}


def _system_fields(call: Call, path: str) -> dict[str, object]:
    mount = mount_of(call, call.files.real_path(path))
    space = disks.space(call.memory.machine, call.memory.tree, mount)
    seed = zlib.crc32(f"{call.memory.machine.boot_time}{mount.target}".encode())
    return {
        "n": path,
        "i": f"{seed:08x}{zlib.crc32(b'id', seed):08x}",
        "l": NAME_BYTES,
        "t": _MAGIC.get(mount.kind, _TMPFS_MAGIC),
        "s": BLOCK_BYTES,
        "S": BLOCK_BYTES,
        "T": {"ext4": "ext2/ext3", "devtmpfs": "tmpfs"}.get(mount.kind, mount.kind),
        "b": space.total_kb // 4,
        "f": (space.total_kb - space.used_kb) // 4,
        "a": space.available_kb // 4,
        "c": space.inodes,
        "d": space.inodes - space.used_inodes,
    }

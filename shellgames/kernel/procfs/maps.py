"""/proc/PID/maps, laid out from the program's file and those of its libraries."""

import re
import struct
from collections.abc import Iterator

from shellgames.kernel.processes import Task
from shellgames.kernel.procfs.nodes import lines
from shellgames.memory.inode import ROOT, Inode
from shellgames.memory.lookup import Lookup
from shellgames.memory.memory import Memory
from shellgames.posix.text import decode
from shellgames.timeline.reading import names_in

PAGE = 4096
HEAD_BYTES = 1 << 17  # the names of the libraries lie near the start
LIBRARIES = 32
_SEGMENT = struct.Struct("<IIQQ8xQ16x")
_LOAD = 1
_LIBRARY = re.compile(rb"\0(lib[\w+-]{1,40}\.so[.\d]{0,12})(?=\0)")


def _pages(size: int) -> int:
    return -(-size // PAGE) * PAGE


def _segments(head: bytes, size: int) -> list[tuple[int, int, str]]:
    """Return each mapping's offset in the file, length and access."""
    start, count = struct.unpack_from("<32xQ16xH", head.ljust(64))
    table = (
        head[start : start + min(count, 32) * _SEGMENT.size] if head[:5] == b"\x7fELF\2" else b""
    )
    found = []
    for kind, flags, offset, _, length in _SEGMENT.iter_unpack(table[: len(table) // 56 * 56]):
        if kind == _LOAD and offset + length <= size:
            first, length = offset // PAGE * PAGE, _pages(offset % PAGE + length)
            if flags & 2 and length > PAGE:  # the loader protects what it has relocated
                found.append((first, length - PAGE, "r--p"))
                first, length = first + length - PAGE, PAGE
            found.append((first, length, "rw-p" if flags & 2 else "r-xp" if flags & 1 else "r--p"))
    if len(found) > 2:
        return found
    edges = [_pages(size * share // 100) + PAGE * n for n, share in enumerate((0, 14, 72, 94, 98))]
    return [
        (a, b - a, way)
        for a, b, way in zip(edges, edges[1:], ("r--p", "r-xp", "r--p", "rw-p"), strict=False)
    ]


def maps(memory: Memory, task: Task) -> str:
    files, decoy = Lookup(memory.tree, ROOT), memory.machine.decoy
    if not task.argv or not (program := files.probe(task.executable or "/")):
        return ""
    rows: list[str] = []
    is_wide = memory.machine.architecture.endswith("64")

    def place(top: int) -> int:
        address = (top << 40) + (decoy.number(f"map {task.pid} {top}", 0, 1 << 27) << 12)
        return address if is_wide else address >> 28 << 12

    def add(start: int, length: int, access: str, name: str, file: str = "00000000 00:00 0") -> int:
        row = f"{start:08x}-{start + length:08x} {access} {file} "
        rows.append(f"{row:<73}{name}" if name else row)
        return start + length

    def add_file(start: int, path: str, inode: Inode) -> int:
        for offset, length, access in _segments(memory.tree.read(inode, 0, PAGE), inode.size):
            start = add(start, length, access, path, f"{offset:08x} 08:01 {inode.number}")
        return start

    heap = add_file(place(0x55), task.executable, program) + (place(0) >> 20 << 12)
    add(heap, _pages((task.rss_kb - task.shared_kb << 10) // 8 + 0x21000), "rw-p", "[heap]")
    address = add(place(0x7F), 3 * PAGE, "rw-p", "")
    for path in _libraries(
        files, memory.tree.read(program, 0, HEAD_BYTES) if program.is_file else b""
    ):
        address = add_file(address, path, files.stat(path))
    address = add(
        max(address, place(0) >> 16 << 12 | 0x7FFC << 32 if is_wide else 0),
        0x21000,
        "rw-p",
        "[stack]",
    )
    add(add(address + 0x5000, 4 * PAGE, "r--p", "[vvar]"), 2 * PAGE, "r-xp", "[vdso]")
    return lines(rows)


def _libraries(files: Lookup, head: bytes) -> Iterator[str]:
    directories = [f"/usr/lib/{name}" for name in names_in(files, "/usr/lib") if "-linux-" in name]
    for directory in [*directories, "/lib"][:1]:
        loaders = (name for name in names_in(files, directory) if name.startswith("ld-"))
        names = ["libc.so.6", *map(decode, _LIBRARY.findall(head)[:LIBRARIES]), *loaders]
        paths = (f"{directory}/{name}" for name in dict.fromkeys(names))
        yield from (files.real_path(p) for p in paths if (each := files.probe(p)) and each.is_file)

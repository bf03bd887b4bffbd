"""/proc/PID/maps and smaps, laid out from the program's file and those of its libraries."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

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
_NO_FILE = "00000000 00:00 0"
_UNUSED = "LazyFree AnonHugePages ShmemPmdMapped FilePmdMapped Shared_Hugetlb Private_Hugetlb Swap \
SwapPss Locked"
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


class Region(NamedTuple):
    start: int
    size_kb: int
    access: str
    name: str = ""
    file: str = _NO_FILE  # the offset, device and inode
    rss_kb: int = 0

    @property
    def end(self) -> int:
        return self.start + (self.size_kb << 10)

    @property
    def dirty_kb(self) -> int:
        return self.rss_kb * ("w" in self.access)

    @property
    def heading(self) -> str:
        row = f"{self.start:08x}-{self.end:08x} {self.access} {self.file} "
        return f"{row:<73}{self.name}" if self.name else row


def regions(memory: Memory, task: Task) -> list[Region]:
    """Return the mappings. Their sizes add up to what `ps` shows, as far as the files allow."""
    files, decoy = Lookup(memory.tree, ROOT), memory.machine.decoy
    if not task.argv or not (program := files.probe(task.executable or "/")):
        return []
    found: list[Region] = []
    is_wide = memory.machine.architecture.endswith("64")

    def place(top: int) -> int:
        address = (top << 40) + (decoy.number(f"map {task.pid} {top}", 0, 1 << 27) << 12)
        return address if is_wide else address >> 28 << 12

    def add(start: int, length: int, access: str, name: str, file: str = _NO_FILE) -> int:
        found.append(Region(start, length >> 10, access, name, file))
        return start + length

    def add_file(start: int, path: str, inode: Inode) -> int:
        for offset, length, access in _segments(memory.tree.read(inode, 0, PAGE), inode.size):
            start = add(start, length, access, path, f"{offset:08x} 08:01 {inode.number}")
        return start

    private_kb = task.rss_kb - task.shared_kb
    heap = add_file(place(0x55), task.executable, program) + (place(0) >> 20 << 12)
    add(heap, _pages((private_kb << 10) // 8 + 0x21000), "rw-p", "[heap]")
    address, arena = place(0x7F), len(found)
    head = memory.tree.read(program, 0, HEAD_BYTES) if program.is_file else b""
    for path in _libraries(files, head):
        address = add_file(address, path, files.stat(path))
    stack = max(address, place(0) >> 16 << 12 | 0x7FFC << 32 if is_wide else 0)
    address = add(stack, 0x21000, "rw-p", "[stack]")
    add(add(address + 0x5000, 4 * PAGE, "r--p", "[vvar]"), 2 * PAGE, "r-xp", "[vdso]")
    rest_kb = max(task.virtual_kb - sum(each.size_kb for each in found), private_kb, 12)
    found.insert(arena, Region(max(0, place(0x7F) - (rest_kb << 10)), rest_kb, "rw-p"))
    return _made_resident(_made_resident(found, task.shared_kb, False), private_kb, True)


def _made_resident(found: list[Region], size_kb: int, writable: bool) -> list[Region]:
    """Spread resident memory evenly over the mappings that are writable, or over the others."""
    room_kb = sum(each.size_kb for each in found if ("w" in each.access) == writable)
    spread = []
    for each in found:
        if ("w" in each.access) == writable and each.size_kb:
            share_kb = min(each.size_kb, -(-size_kb * each.size_kb // room_kb // 4) * 4)
            each = each._replace(rss_kb=share_kb)
            size_kb, room_kb = max(0, size_kb - share_kb), room_kb - each.size_kb
        spread.append(each)
    return spread


def maps(memory: Memory, task: Task) -> str:
    return lines(each.heading for each in regions(memory, task))


def smaps(memory: Memory, task: Task) -> str:
    rows = []
    for each in regions(memory, task):
        sizes = {"Size": each.size_kb, "KernelPageSize": 4, "MMUPageSize": 4}
        flags = (
            flag for flag, bit in zip(("rd", "wr", "ex"), each.access, strict=False) if bit != "-"
        )
        rows += [each.heading, *_sizes(sizes | _usage(each.rss_kb, each.dirty_kb))]
        rows += ["THPeligible:    0", f"VmFlags: {' '.join(flags)} mr mw me sd "]
    return lines(rows)


def smaps_rollup(memory: Memory, task: Task) -> str:
    if not (found := regions(memory, task)):
        return ""
    whole = Region(found[0].start, found[-1].end - found[0].start >> 10, "---p", "[rollup]")
    return lines([whole.heading, *_sizes(_usage(task.rss_kb, task.rss_kb - task.shared_kb))])


def _usage(rss_kb: int, dirty_kb: int) -> dict[str, int]:
    clean_kb = rss_kb - dirty_kb
    sizes = {"Rss": rss_kb, "Pss": dirty_kb + clean_kb // 6, "Pss_Dirty": dirty_kb}
    sizes |= {"Shared_Clean": clean_kb, "Shared_Dirty": 0, "Private_Clean": 0}
    sizes |= {"Private_Dirty": dirty_kb, "Referenced": rss_kb, "Anonymous": dirty_kb}
    return sizes | dict.fromkeys(_UNUSED.split(), 0)


def _sizes(sizes_kb: dict[str, int]) -> list[str]:
    return [f"{name + ':':16}{size:8} kB" for name, size in sizes_kb.items()]


def _libraries(files: Lookup, head: bytes) -> Iterator[str]:
    directories = [f"/usr/lib/{name}" for name in names_in(files, "/usr/lib") if "-linux-" in name]
    for directory in [*directories, "/lib"][:1]:
        loaders = (name for name in names_in(files, directory) if name.startswith("ld-"))
        names = ["libc.so.6", *map(decode, _LIBRARY.findall(head)[:LIBRARIES]), *loaders]
        paths = (f"{directory}/{name}" for name in dict.fromkeys(names))
        yield from (files.real_path(p) for p in paths if (each := files.probe(p)) and each.is_file)

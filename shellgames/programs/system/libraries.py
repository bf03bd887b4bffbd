"""ldd, which reads a program's ELF file, and looks for the libraries that it names."""

import posixpath
import random
import struct
from typing import NamedTuple

from shellgames.memory.binaries import ELF_MAGIC
from shellgames.memory.inode import Inode
from shellgames.posix.errors import UsageError
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.registry import program

MOST_LIBRARIES = 300
TABLE_BYTES = 1 << 14  # of a segment table or a dynamic section
NAME_BYTES = 256
_LOAD, _DYNAMIC, _INTERPRETER = 1, 2, 3  # types of segment
_NEEDED, _STRINGS, _RUN_PATH = 1, 5, 29  # tags of the dynamic section
# By class, 32 or 64 bits: the header's table fields, a segment, and a dynamic entry.
_LAYOUTS = {
    1: [struct.Struct(each) for each in ("<28xI10xHH", "<III4xI12x", "<II")],
    2: [struct.Struct(each) for each in ("<32xQ14xHH", "<I4xQQ8xQ16x", "<QQ")],
}


class Linking(NamedTuple):
    loader: str
    needed: list[str]
    run_path: list[str]


@program("ldd", options="v|verbose d|data-relocs r|function-relocs u|unused")
async def ldd(call: Call) -> int:
    if not call.operands:
        raise UsageError("missing file arguments")
    for operand in call.operands:
        path = operand if "/" in operand else f"./{operand}"
        await call.print(*[f"{operand}:"] * (len(call.operands) > 1))
        with call.reporting("{}", path):
            inode = call.files.stat(path)
            if not inode.is_file:
                call.fail(f"{path}: not regular file")
            elif (linking := _linking(call, inode)) is None:
                call.write_error("\tnot a dynamic executable\n")
                call.status = 1
            elif linking.needed:
                await _list_libraries(call, linking)
            else:
                await call.print("\tstatically linked")
    return call.status


async def _list_libraries(call: Call, linking: Linking) -> None:
    """List them in the loader's order: breadth first, each once."""
    address = 0x7F << 40 | random.getrandbits(27) << 12
    loader_address = address + 0x2000
    await call.print(f"\tlinux-vdso.so.1 ({address:#018x})")
    usual = _usual_directories(call)
    wanted = dict.fromkeys(linking.needed, linking.run_path)
    names = [*wanted]
    for name in names:
        paths = (posixpath.join(each, name) for each in (*wanted[name], *usual))
        path, inode = next(
            ((p, found) for p in paths if (found := call.files.probe(p))), ("", None)
        )
        if inode is None:
            await call.print(f"\t{name} => not found")
        elif name.startswith("ld-"):
            await call.print(f"\t{linking.loader or f'/lib64/{name}'} ({loader_address:#018x})")
        else:
            address -= (inode.size + 0x1FFF) & ~0xFFF
            await call.print(f"\t{name} => {path} ({address:#018x})")
            own = _linking(call, inode) or Linking("", [], [])
            for further in (each for each in own.needed if each not in wanted):
                wanted[further] = own.run_path
                names += [further] * (len(names) < MOST_LIBRARIES)


def _usual_directories(call: Call) -> list[str]:
    names = call.files.list("/lib") if call.files.is_directory("/lib") else []
    return [*[f"/lib/{name}" for name in names[:1000] if "-linux-" in name][:4], "/lib"]


def _linking(call: Call, inode: Inode) -> Linking | None:
    def read(start: int, count: int) -> bytes:
        return call.memory.tree.read(inode, min(start, inode.size), min(count, TABLE_BYTES))

    def text(start: int) -> str:
        return decode(read(start, NAME_BYTES).partition(b"\0")[0])

    header = read(0, 64)
    if len(header) < 64 or not header.startswith(ELF_MAGIC) or header[4] not in _LAYOUTS:
        return None
    table, segment, dynamic_entry = _LAYOUTS[header[4]]
    start, _, count = table.unpack_from(header)
    segments = _rows(segment, read(start, count * segment.size))
    places = {kind: (offset, size) for kind, offset, _, size in segments}
    if _DYNAMIC not in places:
        return None
    entries = _rows(dynamic_entry, read(*places[_DYNAMIC]))[:MOST_LIBRARIES]
    at = next((value for tag, value in entries if tag == _STRINGS), 0)
    loaded = (row for row in segments if row[0] == _LOAD and 0 <= at - row[2] < row[3])
    strings = next((offset + at - address for _, offset, address, _ in loaded), 0)
    run_path = next((text(strings + value) for tag, value in entries if tag == _RUN_PATH), "")
    return Linking(
        text(places[_INTERPRETER][0]) if _INTERPRETER in places else "",
        [text(strings + value) for tag, value in entries if tag == _NEEDED],
        [each for each in run_path.split(":") if each.startswith("/")],
    )


def _rows(layout: struct.Struct, content: bytes) -> list[tuple[int, ...]]:
    return [*layout.iter_unpack(content[: len(content) // layout.size * layout.size])]

"""Kinds of binary content, known by their first bytes."""

import hashlib
import re
import struct

from shellgames.kernel.streams import CHUNK_BYTES
from shellgames.memory.binaries import ELF_MAGIC
from shellgames.posix.dates import strftime
from shellgames.posix.text import decode, printable
from shellgames.programs.archives.codecs import MAGIC, GzipHeader
from shellgames.programs.files.magic.text import Kind

_MACHINES = {
    2: "SPARC",
    3: "Intel 80386",
    4: "Motorola m68k, 68020",
    8: "MIPS, MIPS-I",
    20: "PowerPC or cisco 4500",
    40: "ARM, EABI5",
    42: "Renesas SH",
    62: "x86-64",
    183: "ARM aarch64",
    243: "UCB RISC-V",
}
_ELF_KINDS = {
    "relocatable": "application/x-object",
    "executable": "application/x-executable",
    "pie executable": "application/x-pie-executable",
    "shared object": "application/x-sharedlib",
}
_DYNAMIC, _INTERPRETER = 2, 3  # types of ELF segment
_LINK_TYPES = {1: "Ethernet", 113: "Linux cooked v1", 276: "Linux cooked v2"}
_SIGNATURES = {
    rb"BZh(\d)": Kind("bzip2 compressed data, block size = {}00k", "application/x-bzip2"),
    rb"\xfd7zXZ\0\0\x01": Kind("XZ compressed data, checksum CRC32", "application/x-xz"),
    rb"\xfd7zXZ\0\0\x0a": Kind("XZ compressed data, checksum SHA-256", "application/x-xz"),
    rb"PuTTY-User-Key-File-(\d): (\S{1,40})": Kind(
        "PuTTY Private Key File, version {}, algorithm {}"
    ),
    rb"\xff\xfe\0\0": Kind("Unicode text, UTF-32, little-endian"),
    rb"OggS": Kind("Ogg data", "application/ogg"),
    rb"fLaC": Kind("FLAC audio bitstream data", "audio/flac"),
    rb"....ftypmp42": Kind("ISO Media, MP4 v2 [ISO 14496-14]", "video/mp4"),
    rb"....ftypisom": Kind("ISO Media, MP4 Base Media v1 [ISO 14496-12:2003]", "video/mp4"),
    rb"\x1a\x45\xdf\xa3": Kind("EBML file"),
    rb"\xed\xab\xee\xdb\x03\0": Kind("RPM v3.0 bin", "application/x-rpm"),
    rb"\xcf\xfa\xed\xfe\x07\0\0\x01....\x02": Kind(
        "Mach-O 64-bit x86_64 executable", "application/x-mach-binary"
    ),
    rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": Kind("OLE 2 Compound Document"),
    rb"dex\n(\d{3})\0": Kind("Dalvik dex file version {}"),
    rb"\n\r\r\n....\x4d\x3c\x2b\x1a": Kind("pcapng capture file - version 1.0"),
    rb"\xfd7zXZ\0": Kind("XZ compressed data, checksum CRC64", "application/x-xz"),
    rb"\x28\xb5\x2f\xfd": Kind(
        "Zstandard compressed data (v0.8+), Dictionary ID: None", "application/zstd"
    ),
    rb"7z\xbc\xaf": Kind("7-zip archive data, version 0.4", "application/x-7z-compressed"),
    rb".{257}ustar  \0": Kind("POSIX tar archive (GNU)", "application/x-tar"),
    rb".{257}ustar\0": Kind("POSIX tar archive", "application/x-tar"),
    rb"!<arch>\ndebian": Kind(
        "Debian binary package (format 2.0)", "application/vnd.debian.binary-package"
    ),
    rb"!<arch>\n": Kind("current ar archive", "application/x-archive"),
    rb"%PDF-(\d\.\d)": Kind("PDF document, version {}", "application/pdf"),
    rb"\xff\xd8\xff": Kind("JPEG image data", "image/jpeg"),
    rb"%!PS-Adobe-(\d\.\d)": Kind(
        "PostScript document text conforming DSC level {}", "application/postscript"
    ),
    rb"PK\x05\x06": Kind("Zip archive data (empty)", "application/zip"),
    rb"\x1f\x9d\x90": Kind("compress'd data 16 bits", "application/x-compress"),
    rb"\x5d\0\0..\xff{8}": Kind("LZMA compressed data, streamed", "application/x-lzma"),
    rb"\x04\x22\x4d\x18": Kind("LZ4 compressed data (v1.4+)", "application/x-lz4"),
    rb"Rar!\x1a\x07\0": Kind("RAR archive data, v4", "application/x-rar"),
    rb"RIFF....WAVE": Kind("RIFF (little-endian) data, WAVE audio", "audio/x-wav"),
    rb"RIFF....WEBP": Kind("RIFF (little-endian) data, Web/P image", "image/webp"),
    rb"ID3\x03\0": Kind("Audio file with ID3 version 2.3.0"),
    rb"ID3\x04\0": Kind("Audio file with ID3 version 2.4.0"),
    rb"Salted__": Kind("openssl enc'd data with salted password"),
    rb"U2FsdGVkX1": Kind("openssl enc'd data with salted password, base64 encoded"),
    rb"070701": Kind("ASCII cpio archive (SVR4 with no CRC)", "application/x-cpio"),
    rb"[^\0].{99}[0-7]{7}\0[0-7]{7}\0.{141}\0{8}": Kind("tar archive", "application/x-tar"),
    rb"Rar!\x1a\x07\x01\0": Kind("RAR archive data, v5", "application/x-rar"),
    rb"\0asm\x01\0\0\0": Kind(
        "WebAssembly (wasm) binary module version 0x1 (MVP)", "application/wasm"
    ),
    rb"SQLite format 3\0.{84}": Kind("SQLite 3.x database", "application/vnd.sqlite3"),
    rb"TZif(\d)": Kind("timezone data (fat), version {}"),
    rb"\xa7\r\r\n": Kind(
        "Byte-compiled Python module for CPython 3.11", "application/x-bytecode.python"
    ),
    rb"\xde\x12\x04\x95": Kind(
        "GNU message catalog (little endian), revision 0.0", "application/x-gettext-translation"
    ),
    rb"MZ.{62}": Kind("MS-DOS executable", "application/x-dosexec"),
}
_PNG_COLORS = {0: " grayscale", 2: "/color RGB", 3: " colormap", 4: " gray+alpha", 6: "/color RGBA"}


def describe_binary(start: bytes, end: bytes) -> Kind | None:
    """`end` is the last four bytes of the file, or empty if they are not known."""
    if start.startswith(ELF_MAGIC) and len(start) >= 52:
        return _elf(start, is_whole=len(start) < CHUNK_BYTES)
    if re.match(rb"BM.{4}\0{4}.{4}\x28\0\0\0.{12}", start, re.DOTALL):
        size, offset, width, height, depth = struct.unpack_from("<I4xI4xii2xH", start, 2)
        details = f"{width} x {height} x {depth}, cbSize {size}, bits offset {offset}"
        return Kind(f"PC bitmap, Windows 3.x format, {details}", "image/bmp")
    if start.startswith(b"\x1bLua") and start[4:]:
        return Kind(f"Lua bytecode, version {start[4] >> 4}.{start[4] & 15}")
    if start.startswith(ELF_MAGIC):
        return _elf_start(start)
    if re.match(rb"\xff\xd8\xff\xe0..JFIF\0.{7}", start, re.DOTALL):
        length, major, minor, unit, across, down = struct.unpack_from(">H5xBBBHH", start, 4)
        measure = {0: "aspect ratio", 1: "resolution (DPI)"}.get(unit, "resolution (DPCM)")
        details = f"{major}.{minor:02}, {measure}, density {across}x{down}, segment length {length}"
        return Kind(f"JPEG image data, JFIF standard {details}", "image/jpeg")
    if start.startswith(MAGIC["gzip"]) and len(start) >= 10:
        return _gzip(start, end)
    if start.startswith(b"PK\x03\x04") and len(start) >= 30:
        version, method = start[4] / 10, "deflate" if start[8] else "store"
        details = f"at least v{version:.1f} to extract, compression method={method}"
        return Kind(f"Zip archive data, {details}", "application/zip")
    if start.startswith(b"\x89PNG\r\n\x1a\n") and len(start) >= 29:
        width, height, depth, colors = struct.unpack_from(">IIBB", start, 16)
        details = f"{width} x {height}, {depth}-bit{_PNG_COLORS.get(colors, '')}"
        return Kind(
            f"PNG image data, {details}, {'' if start[28] else 'non-'}interlaced", "image/png"
        )
    if start.startswith((b"GIF87a", b"GIF89a")):
        width, height = struct.unpack_from("<HH", start.ljust(10, b"\0"), 6)
        size = f", {width} x {height}" * bool(width and height)
        return Kind(f"GIF image data, version {decode(start[3:6])}{size}", "image/gif")
    if re.match(rb"\xca\xfe\xba\xbe\0\0\0[1-9]", start):
        release = f" (Java 1.{start[7] - 44})" * (start[7] <= 52)
        return Kind(
            f"compiled Java class data, version {start[7]}.0{release}", "application/x-java-applet"
        )
    if start.startswith(b"\xd4\xc3\xb2\xa1") and len(start) >= 24:
        major, minor, length, link = struct.unpack_from("<HH8xII", start, 4)
        medium = _LINK_TYPES.get(link, f"linktype#{link}")
        details = f"version {major}.{minor} ({medium}, capture length {length})"
        return Kind(
            f"pcap capture file, microsecond ts (little-endian) - {details}",
            "application/vnd.tcpdump.pcap",
        )
    for signature, kind in _SIGNATURES.items():
        if match := re.match(signature, start, re.DOTALL):
            return kind._replace(description=kind.description.format(*map(decode, match.groups())))
    return None


def _gzip(start: bytes, end: bytes) -> Kind:
    header, parts = GzipHeader.read(start), ["gzip compressed data"]
    parts += [f'was "{printable(decode(header.name))}"'] * bool(header.name)
    parts += [f"last modified: {strftime('%c', header.mtime)}"] * bool(header.mtime)
    parts += {2: ["max compression"], 4: ["max speed"]}.get(start[8], [])
    parts += ["from Unix"] * (start[9] == 3)
    parts += [f"original size modulo 2^32 {int.from_bytes(end, 'little')}"] * bool(end)
    return Kind(", ".join(parts), "application/gzip")


def _elf_start(data: bytes) -> Kind:
    """A download that broke off within its header is described as far as it goes."""
    words = ["ELF", *({1: "32-bit", 2: "64-bit"}.get(each, "invalid class") for each in data[4:5])]
    words += ({1: "LSB", 2: "MSB"}.get(each, "invalid byte order") for each in data[5:6])
    if len(data) < 24:
        return Kind(" ".join(words))
    kind, machine, version = struct.unpack_from(f"{'<' if data[5] == 1 else '>'}HHI", data, 16)
    name = {1: "relocatable", 2: "executable"}.get(kind, "shared object")
    processor = _MACHINES.get(machine, f"*unknown arch {machine:#x}*").partition(",")[0]
    system = "GNU/Linux" if data[7] == 3 else "SYSV"
    return Kind(
        f"{' '.join(words)} {name}, {processor}, version {version} ({system})", _ELF_KINDS[name]
    )


def _elf(data: bytes, *, is_whole: bool) -> Kind:
    wide, order = data[4] == 2, "<" if data[5] == 1 else ">"
    word = "Q" if wide else "I"
    layout = f"{order}HHI3{word}I5H"
    kind, machine, _, _, table, names, _, _, size, count, name_size, sections = struct.unpack_from(
        layout, data.ljust(64), 16
    )
    segment = struct.Struct(f"{order}I4xQ" if wide else f"{order}II")
    offsets = [table + index * size for index in range(min(count, 64))]
    segments = dict(
        segment.unpack_from(data, at) for at in offsets if at + segment.size <= len(data)
    )
    name = {1: "relocatable", 2: "executable"}.get(
        kind, "pie executable" if _INTERPRETER in segments else "shared object"
    )
    parts = [f"ELF {64 if wide else 32}-bit {'LSB' if order == '<' else 'MSB'} {name}"]
    parts += [_MACHINES.get(machine, f"*unknown arch {machine:#x}*")]
    parts += [f"version 1 ({'GNU/Linux' if data[7] == 3 else 'SYSV'})"]
    missing = f"missing section headers at {names + (sections - 1) * name_size}"
    is_cut = is_whole and sections and names + sections * name_size > len(data)
    if is_cut and count and table + count * size > len(data):
        at = table + max(len(data) - table, 0) // (size or 1) * size
        return Kind(
            ", ".join([*parts, f"can't read elf program headers at {at}", missing]),
            _ELF_KINDS[name],
        )
    parts += [f"{'dynamically' if _DYNAMIC in segments else 'statically'} linked"] * (kind != 1)
    if _INTERPRETER in segments:
        loader = data[segments[_INTERPRETER] :][:255].partition(b"\0")[0]
        parts.append(f"interpreter {printable(decode(loader))}")
    if _DYNAMIC in segments and not is_cut:
        note = re.search(rb"\x03\0\0\0GNU\0(.{20})", data, re.DOTALL)
        build = note[1] if note else hashlib.sha1(data, usedforsecurity=False).digest()
        parts += [
            f"BuildID[sha1]={build.hex()}",
            *["for GNU/Linux 3.2.0"] * (_INTERPRETER in segments),
        ]
    parts.append(missing if is_cut else "stripped" if sections else "no section header")
    return Kind(", ".join(parts), _ELF_KINDS[name])

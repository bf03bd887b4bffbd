"""GNU's old format for files with holes, in which the header lists the parts that hold data."""

from collections.abc import Iterator
from tarfile import BLOCKSIZE, GNUTYPE_SPARSE

from shellgames.memory.pages import BLOCK_BYTES, Pages, is_blank

Region = tuple[int, int]  # offset and size
IN_HEADER, IN_EXTENSION = 4, 21
_MAP, _ENTRY_BYTES, _REAL_SIZE = 386, 24, slice(483, 495)


def data_blocks(pages: Pages) -> Iterator[int]:
    """Yield the offset of each block that is not all zeros."""
    for offset, data in pages.extents():
        for at in range(0, len(data), BLOCK_BYTES):
            if not is_blank(data[at : at + BLOCK_BYTES]):
                yield offset + at


def add_block(regions: list[Region], offset: int, size: int) -> None:
    if regions and sum(regions[-1]) == offset:
        regions[-1] = regions[-1][0], regions[-1][1] + size
    else:
        regions.append((offset, size))


def with_map(header: bytes, regions: list[Region], size: int) -> bytes:
    """Turn the header of a plain member, whose size is that of the regions, into a sparse one's."""
    entries = [_field(offset) + _field(length) for offset, length in (*regions, (size, 0))]
    block = bytearray(header[-BLOCKSIZE:])
    block[156:157], block[_REAL_SIZE] = GNUTYPE_SPARSE, _field(size)
    block[_MAP : _REAL_SIZE.start] = _listed(entries, 0, IN_HEADER)
    starts = range(IN_HEADER, len(entries), IN_EXTENSION)
    extensions = (_listed(entries, each, IN_EXTENSION).ljust(BLOCKSIZE, b"\0") for each in starts)
    return b"".join([header[:-BLOCKSIZE], checksummed(block), *extensions])


def read_map(block: bytes, *, is_header: bool) -> tuple[list[Region], bool]:
    """Return the regions that a block lists, and whether another such block follows."""
    start, count = (_MAP, IN_HEADER) if is_header else (0, IN_EXTENSION)
    places = range(start, end := start + count * _ENTRY_BYTES, _ENTRY_BYTES)
    regions = [(_number(block[at : at + 12]), _number(block[at + 12 : at + 24])) for at in places]
    return [each for each in regions if each[1]], any(block[end : end + 1])


def real_size(header: bytes) -> int:
    return _number(header[_REAL_SIZE])


def checksummed(block: bytearray) -> bytes:
    block[148:156] = b" " * 8
    block[148:155] = b"%06o\0" % sum(block)
    return bytes(block)


def _listed(entries: list[bytes], start: int, count: int) -> bytes:
    listed = b"".join(entries[start : start + count]).ljust(count * _ENTRY_BYTES, b"\0")
    return listed + bytes([len(entries) > start + count])


def _field(number: int) -> bytes:
    return b"%011o\0" % number if number < 1 << 33 else b"\x80" + number.to_bytes(11)


def _number(field: bytes) -> int:
    if field.startswith(b"\x80"):
        return int.from_bytes(field[-8:]) & (1 << 62) - 1
    digits = field.strip(b" \0")
    return int(digits, 8) if digits and not digits.strip(b"01234567") else 0

"""Messages between a session and its sandbox: a JSON object, and bytes."""

import json
import struct
from collections.abc import Iterator
from typing import Any

CHUNK_BYTES = 1 << 16
FRAME_BYTES = 1 << 20
_SIZES = struct.Struct("!II")


def pack(kind: str, payload: bytes = b"", **fields: object) -> bytes:
    header = json.dumps({"kind": kind, **fields}).encode()
    return _SIZES.pack(len(header), len(payload)) + header + payload


class Unpacker:
    def __init__(self, most_bytes: int = FRAME_BYTES) -> None:
        self._most_bytes = most_bytes
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[tuple[dict[str, Any], bytes]]:
        """Yield the frames that are now whole, or raise `ValueError`."""
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _SIZES.size:
            header_size, payload_size = _SIZES.unpack_from(buffer)
            if max(header_size, payload_size) > self._most_bytes:
                raise ValueError("a frame is too large")
            middle = _SIZES.size + header_size
            if len(buffer) < middle + payload_size:
                return
            fields = json.loads(buffer[_SIZES.size : middle])
            payload = bytes(buffer[middle : middle + payload_size])
            del buffer[: middle + payload_size]
            yield fields, payload

"""The PROXY protocol's header, versions 1 and 2, in which a proxy names a connection's ends."""

import ipaddress
import struct
from typing import NamedTuple

from shellgames.addresses import Endpoint, parse_address

V1_START, V1_BYTES = b"PROXY ", 107
V2_START, V2_FIXED_BYTES = b"\r\n\r\n\0\r\nQUIT\n", 16
_V2_LOCAL, _V2_PROXY = 0x20, 0x21
_V2_LAYOUTS = {0x11: struct.Struct(">4s4sHH"), 0x21: struct.Struct(">16s16sHH")}  # TCP


class Header(NamedTuple):
    size: int
    ends: tuple[Endpoint, Endpoint] | None  # source and destination; None for a health check


def parse_header(data: bytes) -> Header | None:
    """Return None if more is to come, and raise `ValueError` if this is no header."""
    if V1_START.startswith(data[: len(V1_START)]):
        return _parse_text(data)
    if V2_START.startswith(data[: len(V2_START)]):
        return _parse_binary(data)
    raise ValueError("no PROXY header")


def _parse_text(data: bytes) -> Header | None:
    if (end := data.find(b"\r\n", 0, V1_BYTES)) < 0:
        if len(data) >= V1_BYTES:
            raise ValueError("the PROXY header is too long")
        return None
    match data[:end].decode("ascii").split(" ")[1:]:
        case ["UNKNOWN", *_]:
            return Header(end + 2, None)
        case ["TCP4" | "TCP6", source, destination, source_port, port]:
            return Header(end + 2, (_endpoint(source, source_port), _endpoint(destination, port)))
    raise ValueError("a malformed PROXY header")


def _endpoint(address: str, port: str) -> Endpoint:
    if not (port.isdecimal() and int(port) < 1 << 16):
        raise ValueError("a bad port in the PROXY header")
    return Endpoint(parse_address(address), int(port))


def _parse_binary(data: bytes) -> Header | None:
    size = V2_FIXED_BYTES + int.from_bytes(data[14:16])
    if len(data) < size:
        return None
    command, layout = data[12], _V2_LAYOUTS.get(data[13])
    if command == _V2_LOCAL or (command == _V2_PROXY and layout is None):
        return Header(size, None)
    if command != _V2_PROXY or layout is None or size < V2_FIXED_BYTES + layout.size:
        raise ValueError("a malformed PROXY header")
    *addresses, source_port, port = layout.unpack_from(data, V2_FIXED_BYTES)
    source, destination = (parse_address(str(ipaddress.ip_address(each))) for each in addresses)
    return Header(size, (Endpoint(source, source_port), Endpoint(destination, port)))

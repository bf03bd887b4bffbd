"""Redis's snapshot file. Intruders aim it at crontabs, so values must stand in it as they are."""

import itertools
import struct
from typing import Any

from shellgames.databases.redis.keyspace import Keyspace
from shellgames.posix.text import encode

_TYPES = {"string": 0, "list": 1, "set": 2, "hash": 4, "zset": 5}


def snapshot(space: Keyspace, version: str, moment: float) -> bytes:
    parts = [b"REDIS0010\xfa", _string("redis-ver"), _string(version)]
    numbers = {"redis-bits": 64, "ctime": int(moment), "used-mem": 1_187_096, "aof-base": 0}
    for name, number in numbers.items():
        packed = (
            struct.pack("<Bb", 0xC0, number) if number < 128 else struct.pack("<BI", 0xC2, number)
        )
        parts += [b"\xfa", _string(name), packed]
    for index, keys in enumerate(space.databases):
        if keys:
            expiring = sum(bool(key[2]) for key in keys.values())
            parts += [b"\xfe", _length(index), b"\xfb", _length(len(keys)), _length(expiring)]
        for name, (kind, value, expires) in keys.items():
            if expires:
                parts.append(struct.pack("<BQ", 0xFC, min(int(expires * 1000), 1 << 62)))
            parts += [bytes([_TYPES[kind]]), _string(name), _value(kind, value)]
    return b"".join([*parts, b"\xff", bytes(8)])  # a checksum of zero stands for none


def _length(number: int) -> bytes:
    if number < 1 << 6:
        return bytes([number])
    return (
        struct.pack(">H", 0x4000 | number) if number < 1 << 14 else struct.pack(">BI", 0x80, number)
    )


def _string(text: str) -> bytes:
    return _length(len(encode(text))) + encode(text)


def _value(kind: str, value: Any) -> bytes:
    if kind == "string":
        return _string(value)
    if kind == "zset":
        items = [_string(member) + struct.pack("<d", score) for member, score in value.items()]
    else:
        items = [*map(_string, itertools.chain(*value.items()) if kind == "hash" else value)]
    return _length(len(value)) + b"".join(items)

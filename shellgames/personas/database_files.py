"""Files that must agree with a persona's databases: nightly dumps, and the servers' own files."""

import functools
import gzip
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import TypeAlias

from shellgames.databases.mariadb import MARIADB
from shellgames.databases.mariadb import dump as mariadb_dump
from shellgames.databases.postgresql import dump as postgresql_dump
from shellgames.databases.redis import rdb
from shellgames.databases.redis.keyspace import Keyspace
from shellgames.databases.sql.catalog import Row, Table
from shellgames.databases.sql.execution import Facts
from shellgames.databases.sql.scanning import text_of
from shellgames.memory.databases import Stored
from shellgames.memory.decoy import DAY_S
from shellgames.memory.machine import Machine
from shellgames.personas import seeding
from shellgames.posix.text import decode, encode

Fill: TypeAlias = Callable[[str, Machine], str]


def backup_time(machine: Machine, nights: int) -> float:
    """Return when the dump of so many nights ago was written. The latest is the first."""
    hour, minute = map(int, machine.persona.backup_time.split(":"))
    since_s = (machine.first_seen - hour * 3600 - minute * 60 - 2) % DAY_S
    return machine.first_seen - since_s - (nights - 1) * DAY_S


def nights_of(argument: str) -> int:
    number = argument.partition(".")[2]
    return int(number) if number.isdecimal() else 1


def backup(machine: Machine, argument: str, fill: Fill) -> str:
    """Return the gzipped dump that `DATABASE.NIGHTS` names."""
    name, moment = argument.partition(".")[0], backup_time(machine, nights_of(argument))
    for service in seeding.DIALECTS.keys() & machine.persona.databases.keys():
        stored = seeding.first_state(machine, service, fill, moment)
        version = seeding.package_version(machine, service)
        if packed := _dumped(service, stored, name, version, moment):
            return decode(packed)
    return ""


@functools.lru_cache(maxsize=16)  # every view of a decoy has the same
def _dumped(service: str, stored: Stored, name: str, version: str, moment: float) -> bytes:
    facts = Facts(version, str(zlib.crc32(stored.content)), 0, str)
    with seeding.administering(seeding.DIALECTS[service], stored, facts) as run:
        if name not in run.catalog.databases:
            return b""
        run.now, run.client.database = moment, name
        if run.is_mysql:
            text = mariadb_dump.dump(run, mariadb_dump.Request([name]))
        else:
            text = postgresql_dump.dump(run, postgresql_dump.Request())
    return gzip.compress(encode(text), 6, mtime=0)


def data_file(machine: Machine, argument: str, fill: Fill) -> str:
    """Return what a server keeps on disk for `DATABASE.TABLE`, its `.frm`, or for `redis`."""
    if argument == "redis":
        space = Keyspace(seeding.first_state(machine, seeding.REDIS, fill))
        return decode(rdb.snapshot(space, seeding.redis_version(machine), machine.first_seen))
    database, name, *suffix = (*argument.split("."), "")
    for service, dialect in seeding.DIALECTS.items():
        stored = seeding.first_state(machine, service, fill)
        with seeding.administering(dialect, stored, seeding.facts_of(machine, dialect)) as run:
            if table := run.catalog.table(database, name):
                if suffix[:1] == ["frm"]:
                    return decode(_form(table))
                size = 16_384 if dialect is MARIADB else 8192
                return decode(b"".join(_pages(run.engine.rows_of(table), size)))
    return ""


def _form(table: Table) -> bytes:
    names = b"\xff".join(map(encode, ("", *table.column_names, "")))
    return b"\xfe\x01\n\x0c\x12\0\0\0\x01\0".ljust(640, b"\0") + b"InnoDB".ljust(420, b"\0") + names


def _pages(rows: list[Row], size: int) -> Iterator[bytes]:
    """No server could read these. `strings` finds in them the rows that it would in real ones."""
    pages = [bytearray() for _ in range(4 if size > 8192 else 1)]
    for row in rows:
        fields = (
            struct.pack(">I", v % 2**31 | 2**31) if isinstance(v, int) else encode(text_of(v or ""))
            for v in row
        )
        record = bytes(5) + b"".join(fields)
        if len(pages[-1]) + len(record) > size * 15 // 16:
            pages.append(bytearray())
        pages[-1] += record
    for number, page in enumerate(pages):
        yield (struct.pack(">II", zlib.crc32(page), number) + b"\xff" * 8 + page).ljust(size, b"\0")

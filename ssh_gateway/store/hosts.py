"""The table of hosts that have been visited, which keep their persona and name from then on."""

import contextlib
import itertools
import json
import zlib
from collections.abc import Container, Iterable
from typing import NamedTuple

from shellgames.memory.records import Record
from shellgames.personas import planning
from ssh_gateway.store.database import Transaction

DECOY_RECORD = "decoy"  # of a view: what it keeps of its host's identity
ADDRESS_TRIES = 200  # an IPv6 block has more addresses than any private network


class HostRow(NamedTuple):
    address: str
    kind: str  # "front" or "role"
    role: str
    persona: str  # as the operator named it
    image: str
    hostname: str
    inside: str  # empty until its first visit in a site


def find_host(transaction: Transaction, column: str, value: str) -> HostRow | None:
    row = transaction.execute(f"SELECT * FROM hosts WHERE {column} = ?", [value]).fetchone()
    return HostRow(*row) if row else None


def first_free(
    transaction: Transaction, column: str, choices: Iterable[str], reserved: Container[str] = ()
) -> str:
    """Return the first choice that no host has, or the last one that is tried."""
    for choice in itertools.islice(choices, ADDRESS_TRIES):
        if choice not in reserved and not find_host(transaction, column, choice):
            break
    return choice


def put_host(transaction: Transaction, row: HostRow) -> None:
    transaction.execute("DELETE FROM hosts WHERE address = ?", [row.address])
    transaction.execute("INSERT INTO hosts VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def adopt_views(transaction: Transaction, secret: bytes) -> None:
    """Write down what stored views have shown, which used to be worked out at each visit."""
    personas = {}
    for (digest,) in transaction.execute("SELECT DISTINCT image FROM views").fetchall():
        select = "SELECT content FROM images WHERE digest = ?"
        dumped = transaction.execute(select, [digest]).fetchone()[0]
        with contextlib.suppress(zlib.error):  # one damaged image must not keep the store shut
            personas[digest] = json.loads(zlib.decompress(dumped).partition(b"\n")[0])["persona"]
    hosts, records = {}, []
    select = "SELECT id, host, image FROM views ORDER BY used"
    for view, address, image in transaction.execute(select).fetchall():
        if image not in personas:
            continue
        role = personas[image]["name"]
        name = next(planning.hostnames(secret, address, personas[image]["host"]["names"]))
        hosts[address] = HostRow(address, "front", role, "", image, name, "")
        fields = Record.of({"hostname": name, "inside": _earlier_inside(secret, address)}).fields
        records.append((view, DECOY_RECORD, fields, len(fields)))
    transaction.executemany("INSERT INTO hosts VALUES (?, ?, ?, ?, ?, ?, ?)", hosts.values())
    transaction.executemany("INSERT INTO records VALUES (?, ?, ?, ?)", records)


def _earlier_inside(secret: bytes, address: str) -> str:
    if planning.shows_itself(address):
        return address
    draws = planning.draws_of(secret, address)
    subnet = draws.number("subnet", 0, 0x3FFF)
    return f"10.{subnet >> 8}.{subnet & 0xFF}.{draws.number('host', 10, 240)}"

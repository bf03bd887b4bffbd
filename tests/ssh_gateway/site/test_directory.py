"""Which host is where: distinct names, lasting personas, and what an earlier release stored."""

import asyncio
import contextlib
import ipaddress
import json
import zlib

import pytest

from shellgames.memory import bait
from shellgames.personas import load_persona, recipe_of
from shellgames.personas.planning import DEFAULT_ROLES
from ssh_gateway.site.directory import Directory
from ssh_gateway.store import migrations
from ssh_gateway.store.database import SQLite
from ssh_gateway.store.store import Store
from ssh_gateway.view import View
from tests.support.gateway import local_farm
from tests.support.sessions import decoys_of
from tests.support.site import shown


@contextlib.asynccontextmanager
async def directory_of(path, block, *personas):
    store = await Store.open(SQLite(path / "store.db"))
    try:
        directory = Directory(decoys_of(*personas or ["web"]), store)
        await directory.plan([ipaddress.ip_network(block)])
        yield directory, store
    finally:
        await store.database.close()


@pytest.mark.parametrize("block", ["198.51.100.0/23", "127.0.8.0/23", "2001:db8::/119"])
async def test_every_decoy_of_a_block_has_its_own_name_and_none_is_a_router(tmp_path, block):
    async with directory_of(tmp_path, block) as (directory, _):
        addresses = [str(each) for each in ipaddress.ip_network(block) if directory.answers(each)]
        decoys = [(await directory.decoy(View(each, "s"), "", {}))[0] for each in addresses]
        assert [await directory.locate(each.inside) for each in decoys] == addresses
    hosts = [*decoys, *directory.site.members]
    assert len(decoys) > 500
    assert len({each.hostname for each in hosts}) == len(hosts)
    shown_addresses = {str(each.interface.ip) for each in decoys}
    assert len(shown_addresses) == len(decoys)
    assert not {each.rpartition(".")[2] for each in shown_addresses} & {"0", "1", "255"}
    assert not shown_addresses & {each.address for each in directory.site.members}


async def test_a_single_address_answers_whatever_it_ends_in(tmp_path):
    async with directory_of(tmp_path, "192.0.2.1") as (directory, _):
        assert directory.answers(ipaddress.ip_address("192.0.2.1"))
        decoy, _ = await directory.decoy(View("192.0.2.1", "s"), "", {})
    assert decoy.gateway == "192.0.2.254"


async def test_the_edges_of_a_block_take_no_connection_and_neighbours_meet(tmp_path):
    async with local_farm(tmp_path, host="127.0.7.0/24") as farm:
        for edge in ("127.0.7.0", "127.0.7.255"):
            with pytest.raises((OSError, asyncio.IncompleteReadError)):
                reader, writer = await asyncio.open_connection(edge, farm.port)
                with contextlib.closing(writer):
                    await reader.readexactly(4)
        name, inside = (await shown(farm, "hostname; hostname -I", host="127.0.7.9")).split()[:2]
        line = f"ssh -qo StrictHostKeyChecking=no -i ~deploy/.ssh/id_ed25519 {inside} hostname"
        await farm.run("cat ~deploy/.ssh/id_ed25519.pub >>.ssh/authorized_keys", host="127.0.7.9")
        assert await shown(farm, line, host="127.0.7.8") == f"{name}\n"


async def test_visited_addresses_keep_persona_and_name_when_the_mix_changes(tmp_path):
    async def identities(directory, addresses):
        return [
            ((await directory.host(a)).hostname, await directory.image_for(a)) for a in addresses
        ]

    visited, others = ([f"192.0.2.{n}" for n in range(start, start + 40)] for start in (2, 100))
    async with directory_of(tmp_path, "192.0.2.0/24") as (directory, _):
        before, site = await identities(directory, visited), directory.site
    async with directory_of(tmp_path, "192.0.2.0/24", "web", "database") as (directory, _):
        assert await identities(directory, visited) == before
        assert len({image for _, image in await identities(directory, others)}) == 2
        assert directory.site == site


async def test_a_view_of_the_first_release_keeps_its_name_address_and_secrets(
    tmp_path, monkeypatch
):
    """The expected values are what that release derived from a secret of zeros."""
    names = ["web##", "web-prod-##", "www#", "shop-web##", "app-##", "fe##-prod"]
    header = json.dumps({"format": 1, "persona": {"name": "web", "host": {"names": names}}})

    def first_release(transaction):
        migrations.migrate(transaction, "old")
        transaction.execute("INSERT INTO meta VALUES ('secret', ?)", ["00" * 32])
        transaction.execute("INSERT INTO images VALUES ('i', ?)", [zlib.compress(header.encode())])
        row = ["127.0.0.1 192.0.2.9", "127.0.0.1", "192.0.2.9"]
        transaction.execute("INSERT INTO views VALUES (?, ?, ?, 'i', 1, 1, 0)", row)

    with monkeypatch.context() as patch:
        patch.setattr(migrations, "STEPS", migrations.STEPS[:4])
        await (database := SQLite(tmp_path / "store.db")).transact(first_release)
        await database.close()
    async with directory_of(tmp_path, "127.0.0.0/8", "web", "database") as (directory, store):
        claim, snapshot = await store.claim(View("127.0.0.1", "192.0.2.9"), "i")
        old, _ = await directory.decoy(claim.view, claim.image, snapshot)
        new, _ = await directory.decoy(View("127.0.0.1", "192.0.2.10"), "", {})
    assert (old.hostname, str(old.interface)) == ("app-01", "10.44.255.59/24")
    assert (old.neighbour("mail"), old.password("shop")) == ("10.44.255.138", "EO44oagQbtCgLalHld")
    assert bait.public_key(old, "deploy").endswith("AZ6NmQmLr2clR+6nLQZk/yElPrnqfka6rL0dEvGmq5y")
    assert (new.hostname, new.role) == ("app-01", "web")
    assert new.password("shop") != old.password("shop")


def test_the_default_roles_need_one_root_file_system():
    assert len({recipe_of(load_persona(name)) for name in DEFAULT_ROLES.values()}) == 1

"""A farm's images: without one, after the cache is gone, and through a shared store."""

import asyncio
import dataclasses
import shutil

import pytest

from cluster import images
from cluster.cli import main
from cluster.config import Config
from shellgames.images import cache, cache_directory, transfer
from shellgames.personas import load_persona, recipe_of
from ssh_gateway.store import packs
from ssh_gateway.store.opening import open_store
from ssh_gateway.store.settings import StoreSettings
from ssh_gateway.view import View
from tests.support.farm import Farm, free_port
from tests.support.packs import add_pack
from tests.support.shell import image_of

SMALL = dataclasses.replace(image_of("web"), inodes={})


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def offline(data_dir, store=None):
    personas = {"mirror": f"http://127.0.0.1:{free_port()}/debian"}
    return Config(
        data_dir=data_dir, personas=personas, store=store or {}, site={"roles": {}, "links": []}
    )


def test_offline_with_no_image_serve_warns_and_doctor_fails(empty_cache, tmp_path, caplog, capsys):
    images.prepare(offline(tmp_path))
    assert "recognisable" in caplog.text and "cannot fetch http://127.0.0.1" in caplog.text
    flags = ["--model", "none", "--sandbox", "none", "--listen", f"127.0.0.1:{free_port()}"]
    assert main(["doctor", "--data-dir", str(tmp_path), *flags]) == 1
    failed = [line for line in capsys.readouterr().out.splitlines() if "FAIL" in line]
    assert failed and all("recognisable" in line for line in failed)


def test_a_deleted_cache_is_filled_from_the_data_directory(empty_cache, tmp_path, caplog):
    digest = add_pack({"/f": b"own"}, recipe=recipe_of(load_persona("web")).key)
    images.prepare(offline(tmp_path))
    shutil.rmtree(cache_directory())
    images.prepare(offline(tmp_path))
    assert cache.pack_path(digest).exists() and not caplog.text


@pytest.mark.slow
async def test_an_actor_whose_node_lacks_the_image_is_sent_it(tmp_path):
    """The cache goes while the farm runs, so that a new actor is as on a new node."""
    own_cache = tmp_path / "cache/shellgames/images"
    own_cache.mkdir(parents=True)
    transfer.keep(cache.open_rootfs(SMALL.rootfs).pack_files, own_cache / "packs")
    flags = ["--model", "none", "--sandbox", "none"]
    config = "[sessions]\nwarm_actors = 1\nmax_actors = 1"
    environment = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    with Farm(tmp_path / "data", *flags, config=config, environment=environment) as farm:
        shutil.rmtree(own_cache)
        for actor in farm.descendants("ray::Session"):
            actor.kill()
        async with farm.connect() as connection:
            check = "cd /; grep -w bin/ls /var/lib/dpkg/info/coreutils.md5sums | md5sum -c"
            assert (await connection.run(check)).stdout == "bin/ls: OK\n"
    assert (own_cache / f"packs/{SMALL.rootfs}.pack").exists()
    shutil.rmtree(own_cache)


async def test_another_gateway_gets_the_image_from_the_shared_store(
    empty_cache, tmp_path, postgresql, monkeypatch
):
    monkeypatch.setattr(packs, "PIECE_BYTES", 9000)
    shared = StoreSettings(postgresql=postgresql.new_database())
    first, second = (offline(tmp_path / name, shared) for name in ("first", "second"))
    first.data_dir.mkdir(), second.data_dir.mkdir()
    key, optional = recipe_of(load_persona("web")).key, add_pack({}, is_optional=True)
    digest = add_pack({"/f": b"own"}, recipe=key, optional=optional)
    store = await open_store(shared, first.data_dir)
    await images.KeptPacks(first.data_dir, store.database).maintain(images.prepare(first))
    await store.database.close()
    shutil.rmtree(cache_directory())
    assert await asyncio.to_thread(images.prepare, second) == {digest}
    assert {pack.path.stem for pack in cache.packs()} == {digest, optional}


async def test_only_packs_that_no_view_needs_are_dropped(empty_cache, tmp_path):
    store = await open_store(StoreSettings(), tmp_path)
    optional = add_pack({}, is_optional=True)
    viewed, current, unused = (add_pack({"/f": b"%d" % n}, optional=optional) for n in range(3))
    built = [dataclasses.replace(SMALL, rootfs=each) for each in (viewed, current, unused)]
    for image in built:
        await store.keep_image(image.digest, image.dump())
    await store.claim(View("192.0.2.1", "198.51.100.7"), built[0].digest)
    transfer.keep(map(cache.pack_path, [optional, viewed, current, unused]), tmp_path / images.KEPT)
    await images.KeptPacks(tmp_path, store.database).maintain([current])
    assert {path.stem for path in (tmp_path / images.KEPT).iterdir()} == {optional, viewed, current}
    await store.database.close()

"""A data directory on a file system that really fills up. Run by test_stays.py."""

import asyncio
import contextlib
import json
import sqlite3
import subprocess

import pytest

from tests.support.captures import captured
from tests.support.crowd import crowd_at
from tests.support.gateway import local_farm
from tests.support.models import until
from tests.support.namespaces import ip


@pytest.fixture
def disk(tmp_path):
    ip("link set lo up")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "small", tmp_path], check=True)
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


async def fill(disk):
    def take_all_room():
        with contextlib.suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
            while True:
                filler.write(bytes(4096))

    # Or the next saves would reuse the pages that the write-ahead log has already.
    with contextlib.closing(sqlite3.connect(disk / "store.db")) as store:
        store.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    await asyncio.to_thread(take_all_room)


async def test_shells_go_on_and_all_is_saved_once_there_is_room(disk, caplog):
    async with local_farm(disk) as farm, crowd_at(farm, 3) as crowd:
        await farm.run("echo before > note")
        await fill(disk)
        await until(lambda: farm.sessions.store_error)
        await crowd.progress()
        assert (await farm.run("echo during >> note; cat note")).stdout == "before\nduring\n"
        newcomer = await farm.run("echo new > note; cat note", source="127.0.0.2")
        assert (newcomer.stdout, newcomer.stderr) == ("new\n", "")
        await crowd.stop()

        (disk / "filler").unlink()
        await until(lambda: not farm.sessions.stats()["sessions_unsaved"])
        await until(lambda: b"new\n" in [data for _, data in captured(farm)])
    assert caplog.text.count("Cannot use the store") == 1
    assert "disk is full" in caplog.text
    assert "store.db works again" in caplog.text

    async with local_farm(disk) as farm:
        for typist in crowd.typists:
            await typist.check_file(farm)
        assert (await farm.run("cat note")).stdout == "before\nduring\n"
        assert (await farm.run("cat note", source="127.0.0.2")).stdout == "new\n"
    with contextlib.closing(sqlite3.connect(disk / "store.db")) as store:
        assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert all(map(json.loads, (disk / "events.jsonl").read_text().splitlines()))


async def test_a_farm_that_stops_on_a_full_disk_says_so_and_keeps_the_state_before(
    disk, caplog, monkeypatch
):
    monkeypatch.setattr("ssh_gateway.sessions.manager.SHUTDOWN_S", 1)
    async with local_farm(disk) as farm:
        await farm.run("echo before > note")
        await fill(disk)
        await farm.run("head -c 500000 /dev/urandom > note")
    assert "Could not save 1 session" in caplog.text
    (disk / "filler").unlink()
    async with local_farm(disk) as farm:
        assert (await farm.run("cat note")).stdout == "before\n"

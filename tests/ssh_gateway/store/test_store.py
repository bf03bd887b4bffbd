import asyncio
import functools
import os
import time

import pytest

from shellgames.errors import OperatorError
from shellgames.memory.planted import Planted
from shellgames.memory.records import Record
from ssh_gateway.store import contents, migrations, planted, retention
from ssh_gateway.store import store as store_module
from ssh_gateway.store.database import SQLite, StoreError
from ssh_gateway.store.opening import open_store
from ssh_gateway.store.postgresql import PostgreSQL
from ssh_gateway.store.settings import StoreSettings
from ssh_gateway.store.store import ClaimLost, Store, view_id
from ssh_gateway.view import View

ANN, BOB, EVE = (View("192.0.2.1", f"198.51.100.{n}") for n in (1, 2, 3))
LARGE = bytes(contents.CHUNK_BYTES)


@pytest.fixture(params=["sqlite", "postgresql"])
def connect(request, tmp_path):
    if request.param == "postgresql":
        address = request.getfixturevalue("postgresql").new_database()
        return lambda: PostgreSQL(address)
    return lambda: SQLite(tmp_path / "store.db")


@pytest.fixture
async def store(connect):
    store = await Store.open(connect())
    await store.keep_image("first", b"image one")
    await store.keep_image("second", b"image two")
    yield store
    await store.database.close()


async def write(store, view, planted=None, **files):
    claim, _ = await store.claim(view, "first")
    delta = {name: Record("{}", content) for name, content in files.items()}
    await store.save(claim, delta, planted)
    return claim


async def read(store, view):
    _, snapshot = await store.claim(view, "first")
    return {name: record.content for name, record in snapshot.items()}


async def count(store, table):
    query = f"SELECT count(*) FROM {table}"
    return await store.database.transact(lambda each: each.execute(query).fetchone()[0])


async def test_a_view_and_the_secret_outlast_the_process(store, connect):
    large = os.urandom(2_500_000)
    claim = await write(store, ANN, large=large, empty=b"", gone=b"x", changed=b"old")
    await store.save(claim, {"gone": None, "changed": Record("{}", b"new")}, None)
    again = await Store.open(connect())
    assert await read(again, ANN) == {"large": large, "empty": b"", "changed": b"new"}
    assert await read(again, BOB) == {}
    assert again.secret == store.secret
    await again.database.close()


async def test_an_old_view_keeps_its_image_when_the_persona_changes(store):
    await store.claim(ANN, "first")
    claim, _ = await store.claim(ANN, "second")
    assert await store.image(claim.image) == b"image one"


async def test_equal_content_is_kept_once(store):
    await write(store, ANN, a=b"miner", b=b"miner")
    await write(store, BOB, c=b"miner")
    assert await count(store, "chunks") == 1


async def test_a_file_s_old_content_goes_at_once_unless_another_view_holds_it(store):
    await write(store, BOB, file=b"0")
    for number in range(5):
        await write(store, ANN, file=b"%d" % number, large=LARGE + b"end%d" % number)
    assert await count(store, "chunks") == 4
    assert await read(store, BOB) == {"file": b"0"}
    assert await read(store, ANN) == {"file": b"4", "large": LARGE + b"end4"}


async def test_a_large_file_is_dropped_a_few_pages_to_a_transaction(store):
    pages = {f"page{n}": os.urandom(100) for n in range(3 * contents.DROPS_AT_ONCE)}
    claim = await write(store, ANN, **pages)
    transact, left = store.database.transact, []

    async def count_after(work):
        result = await transact(work)
        left.append(
            await transact(lambda each: each.execute("SELECT count(*) FROM chunks").fetchone()[0])
        )
        return result

    store.database.transact = count_after
    await store.save(claim, dict.fromkeys(pages), None)
    assert left == [2 * contents.DROPS_AT_ONCE, contents.DROPS_AT_ONCE, 0]


async def test_a_former_writer_drops_no_chunk_that_the_next_is_about_to_use(store):
    former = await write(store, ANN, large=LARGE + b"end")
    transact = store.database.transact

    async def take_over_after(work):
        store.database.transact = transact
        result = await transact(work)
        await store.claim(ANN, "first")
        await transact(lambda each: contents.put_chunk(each, view_id(ANN), memoryview(b"end")))
        return result

    store.database.transact = take_over_after
    await store.save(former, {"large": None}, None)
    assert await count(store, "chunks") == 1
    assert await read(store, ANN) == {}


async def test_views_that_write_and_delete_the_same_content_at_once_do_not_fail(store):
    async def come_and_go(view):
        for _ in range(5):
            claim = await write(store, view, large=LARGE + b"end", small=b"same")
            await store.save(claim, {"large": None, "small": None}, None)
        await write(store, view, small=b"same")

    await asyncio.gather(*map(come_and_go, (ANN, BOB, EVE)))
    assert [await read(store, view) for view in (ANN, BOB, EVE)] == [{"small": b"same"}] * 3


async def test_a_former_writer_is_fenced_off(store):
    former = await write(store, ANN, file=b"one")
    await write(store, ANN, file=b"two")
    with pytest.raises(ClaimLost):
        await store.save(former, {"file": Record("{}", b"stale")}, None)
    assert await read(store, ANN) == {"file": b"two"}


async def test_a_claim_waits_for_a_hold_until_the_holder_has_saved(store):
    holder, _ = await store.claim(ANN, "first", hold=True)
    rival = asyncio.create_task(read(store, ANN))
    assert not (await asyncio.wait([rival], timeout=0.2))[0]
    await store.save(holder, {"file": Record("{}", b"held")}, None)
    assert await rival == {"file": b"held"}


async def test_the_hold_of_a_dead_gateway_runs_out(store, monkeypatch):
    monkeypatch.setattr(store_module, "HOLD_S", 0.2)
    dead, _ = await store.claim(ANN, "first", hold=True)
    await write(store, ANN, file=b"next")
    with pytest.raises(ClaimLost):
        await store.confirm(dead)


async def test_a_store_of_the_first_format_is_upgraded(connect, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "STEPS", migrations.STEPS[:1])
        old = await Store.open(connect())
    await old.keep_image("first", b"")
    view = "INSERT INTO views VALUES (?, ?, ?, 'first', 1, 0)"
    await old.database.transact(lambda each: each.execute(view, [view_id(ANN), *ANN]))
    await old.database.close()
    new = await Store.open(connect())
    assert (await new.claim(ANN, "second"))[0].image == "first"
    await new.database.close()


@pytest.mark.parametrize("connect", ["postgresql"], indirect=True)
async def test_a_restart_of_the_server_between_two_saves_fails_neither(store, postgresql):
    await asyncio.gather(*(write(store, view, file=b"before") for view in (ANN, BOB, EVE)))
    postgresql.kill()
    postgresql.start()
    for view in (ANN, BOB, EVE):
        await write(store, view, other=b"after")
        assert await read(store, view) == {"file": b"before", "other": b"after"}


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("postgresql://farm:secret@127.0.0.1/farm", "PGPASSWORD"),
        ("farm.example", "postgresql://USER@HOST/DATABASE"),
        ("postgresql://farm@/farm?host=/nonexistent", "cannot open the store"),
    ],
)
async def test_a_bad_address_is_one_line_without_the_password(address, cause, tmp_path):
    with pytest.raises(OperatorError, match=cause) as refusal:
        await open_store(StoreSettings(postgresql=address), tmp_path)
    assert "\n" not in str(refusal.value)
    assert "secret" not in str(refusal.value)


async def test_a_planted_secret_leads_to_the_own_view_and_else_to_the_newest(store):
    key = Planted("root", "key", "AAAA")
    await write(store, ANN, [key])
    await write(store, BOB, [key])
    assert await store.planted(ANN, "root", "key", "AAAA", 8) == [(ANN, key)]
    assert await store.planted(EVE, "root", "key", "AAAA", 8) == [(BOB, key)]
    assert await store.planted(EVE, "root", "key", "BBBB", 8) == []
    assert await store.planted(EVE, "ro\0\udcffot", "key", None, 8) == []
    assert await store.planted(View("192.0.2.2", ANN.source), "root", "key", "AAAA", 8) == []


async def test_retention_drops_the_oldest_views_that_are_not_in_use(store, monkeypatch):
    monkeypatch.setattr(retention, "CHUNK_GRACE_S", 0)
    monkeypatch.setattr(retention, "PAGE_ROWS", 2)
    for view in (ANN, BOB, EVE):
        await write(store, view, file=os.urandom(600_000))
    assert await retention.prune(store.database, StoreSettings(max_size_mb=1), {view_id(ANN)}) == 1
    assert await count(store, "chunks") == 2
    assert [bool(await read(store, view)) for view in (ANN, BOB, EVE)] == [True, False, True]


async def test_the_largest_holder_pays_even_with_views_in_use(store):
    hogs = [View(f"192.0.2.{number}", "203.0.113.9") for number in range(1, 6)]
    await write(store, ANN, file=os.urandom(200_000))
    for view in hogs:
        await write(store, view, file=os.urandom(300_000))
    in_use = {*map(view_id, hogs)}
    assert await retention.prune(store.database, StoreSettings(max_size_mb=1), in_use) == 3
    assert await count(store, "chunks") == 3, "their content goes with them"
    assert [bool(await read(store, view)) for view in (ANN, *hogs)] == [1, 0, 0, 0, 1, 1]


async def test_copies_count_once(store, monkeypatch):
    monkeypatch.setattr(retention, "RECORDS_AT_ONCE", 2)
    copies = dict.fromkeys("abcde", os.urandom(700_000))
    for view in (ANN, BOB, EVE):
        await write(store, view, **copies)
    assert await retention.prune(store.database, StoreSettings(max_size_mb=1), ()) == 0


async def test_among_small_holders_age_decides(store):
    views = [View("192.0.2.1", f"10.0.{number}.1") for number in range(90)]
    for number, view in enumerate(views):
        await write(store, view, file=os.urandom(12_000 + number))
    dropped = await retention.prune(store.database, StoreSettings(max_size_mb=1), ())
    left = [bool(await read(store, view)) for view in views[: dropped + 1]]
    assert left == [False] * 5 + [True]


@pytest.mark.parametrize("connect", ["sqlite"], indirect=True)
@pytest.mark.parametrize(("kind", "secret"), [("password", None), ("key", "AAAA"), ("key", "B")])
async def test_a_login_s_work_does_not_grow_with_the_store(store, kind, secret):
    def add(numbers, transaction):
        for key in (f"{ANN.host} 10.0.0.{number}" for number in numbers):
            view = "INSERT INTO views (id, host, source, image, fence, used) VALUES (?,?,?,?,1,1)"
            transaction.execute(view, [key, *key.split(), "first"])
            planted.put(transaction, key, ANN.host, [Planted("root", kind, "AAAA")])
        transaction.set_progress_handler(lambda: steps.append(1), 10)

    steps, work = [], []
    for numbers in (range(300), range(300, 3000)):
        await store.database.transact(functools.partial(add, numbers))
        steps.clear()
        assert bool(await store.planted(ANN, "root", kind, secret, 8)) == (secret != "B")
        work.append(len(steps))
    assert work[1] <= work[0] + 2


async def test_secrets_that_were_planted_in_format_4_still_open_their_views(connect, monkeypatch):
    def plant(transaction):
        for used, view in enumerate((BOB, ANN)):
            row = [view_id(view), *view, used]
            transaction.execute("INSERT INTO views VALUES (?, ?, ?, 'first', 1, ?, 0)", row)
            for each in secrets:
                transaction.execute("INSERT INTO planted VALUES (?, ?, ?, ?, ?)", [*row[:2], *each])

    secrets = key, password = Planted("root", "key", "AAAA"), Planted("root", "password", "$1$x")
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "STEPS", migrations.STEPS[:4])
        old = await Store.open(connect())
    await old.keep_image("first", b"")
    await old.database.transact(plant)
    await old.database.close()
    new = await Store.open(connect())
    assert await new.planted(EVE, "root", "key", "AAAA", 8) == [(ANN, key)]
    assert await new.planted(BOB, "root", "password", None, 8) == [(BOB, password)]
    await new.database.close()


async def test_retention_drops_views_by_age(store, monkeypatch):
    await write(store, ANN, file=b"old")
    later = time.time() + 3 * retention.DAY_S
    monkeypatch.setattr(time, "time", lambda: later)
    await write(store, BOB, file=b"new")
    assert await retention.prune(store.database, StoreSettings(max_age_days=2), ()) == 1
    assert (await read(store, ANN), await read(store, BOB)) == ({}, {"file": b"new"})


async def test_a_full_disk_fails_the_whole_save_and_corrupts_nothing(tmp_path):
    store = await Store.open(SQLite(tmp_path / "full.db"))
    await store.keep_image("first", b"")
    claim = await write(store, ANN, file=b"kept")
    await store.database.transact(lambda each: each.execute("PRAGMA max_page_count = 40"))
    with pytest.raises(StoreError, match="full"):
        await store.save(claim, {"file": None, "big": Record("{}", os.urandom(900_000))}, None)
    assert await read(store, ANN) == {"file": b"kept"}
    await store.database.close()


@pytest.mark.parametrize("connect", ["sqlite"], indirect=True)
async def test_visitors_are_served_from_a_full_disk_and_saved_once_there_is_room(store):
    await write(store, ANN, file=b"kept")
    refuse = "CREATE TRIGGER no_room BEFORE INSERT ON views BEGIN SELECT RAISE(FAIL, 'full'); END"
    await store.database.transact(lambda each: each.execute(refuse))
    assert await read(store, ANN) == {"file": b"kept"}
    claim, _ = await store.claim(BOB, "first")
    await store.database.transact(lambda each: each.execute("DROP TRIGGER no_room"))
    await store.save(claim, {"file": Record("{}", b"late")}, None)
    assert await read(store, BOB) == {"file": b"late"}


async def test_a_newer_format_is_refused_untouched(store, connect):
    update = "UPDATE meta SET value = '99' WHERE name = 'format'"
    await store.database.transact(lambda each: each.execute(update))
    database = connect()
    with pytest.raises(OperatorError, match=r"format 99.*upgrade"):
        await Store.open(database)
    await database.close()


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "store.db").write_text("notes " * 100)
    with pytest.raises(OperatorError, match=r"store\.db \(file is not a database\)"):
        asyncio.run(Store.open(SQLite(tmp_path / "store.db")))

"""Nothing that a visitor brought is lost, or blamed on another connection."""

import asyncio
import contextlib
import hashlib
import os
import random
import sqlite3

import pytest

from actors.session import ActorLost
from shellgames.kernel.limits import Limits
from ssh_gateway.sessions import handle
from tests.support.captures import captured, on_disk, session_of
from tests.support.farm import Terminal
from tests.support.gateway import local_farm
from tests.support.models import until
from tests.support.sessions import LocalHost

PATHS = ("a", "b", "d/a", "/dev/shm/a")
DESTRUCTIONS = (
    "rm -f {0}",
    ": > {0}",
    "mv {0} {1}",
    "cp {0} {1}",
    "cp /etc/hostname {0}",
    "ln -f {0} {1}",
    "truncate -s 3 {0}",
    "sed -i y/0123/abcd/ {0}",
    "printf %20s | dd of={0} conv=notrunc",
    "mv d e; rm -r e; mkdir d",
    "chmod +x {0}; chattr +i {0}; chattr -i {0}",
)
WRITES = ("echo {1} > {0}", "echo {1} >> {0}", "echo {1} | tee -a {0}", "cat >> {0} <<< {1}")


class Mortal(LocalHost):
    """Dies as an actor does: with no last word."""

    def __init__(self, wiring):
        super().__init__(wiring)
        self._dead = asyncio.Event()

    def die(self):
        self._dead.set()
        self._news.set()

    async def news(self):
        return await self._if_alive(super().news())

    async def exchange(self, exchange):
        return await self._if_alive(super().exchange(exchange))

    async def _if_alive(self, call):
        result = await call
        if self._dead.is_set():
            await self.forget([*self._sessions])
            raise ActorLost
        return result


async def kill_actor(farm):
    pool = farm.sessions.pool
    await until(lambda: pool.members)
    restarts = pool.restarts
    pool.members[0].host.die()
    await until(lambda: pool.restarts > restarts)


class Intruder:
    @classmethod
    async def arrive(cls, farm, stack):
        self = cls()
        self.connection = await stack.enter_async_context(farm.connect())
        self.session = session_of(farm, self.connection)
        process = await self.connection.create_process(term_type="xterm", encoding=None)
        self.terminal = Terminal(process)
        await self.terminal.read()
        await self.terminal.run("mkdir -p d")
        return self

    async def run(self, chance, line):
        await (self.terminal.run(line) if chance.random() < 0.5 else self.connection.run(line))


@pytest.mark.parametrize("seed", range(2))
async def test_every_payload_is_captured_for_its_connection_whatever_follows(tmp_path, seed):
    chance, brought, unacknowledged = random.Random(seed), {}, []
    async with contextlib.AsyncExitStack() as stack:
        farm = await stack.enter_async_context(local_farm(tmp_path, behind={"host": Mortal}))
        intruders = [await Intruder.arrive(farm, stack) for _ in range(3)]
        for _ in range(70):
            who, (path, other) = chance.choice(intruders), chance.sample(PATHS, 2)
            payload = chance.randbytes(12).hex()
            action = chance.choices(
                ("write", "destroy", "job", "upload", "kill"), (16, 14, 3, 4, 1)
            )[0]
            if action == "destroy":
                await who.run(chance, chance.choice(DESTRUCTIONS).format(path, other))
            elif action == "kill":
                await until(lambda: all(on_disk(farm, each) for each in unacknowledged))
                await kill_actor(farm)
            elif action == "job":
                job = f"(sleep 0.0{chance.randrange(4)}; echo {payload} >> {other[-1]})"
                await who.connection.run(f"{job} >/dev/null 2>&1 &")
                brought[payload] = who.session
                unacknowledged.append(payload.encode())
            else:
                if action == "write":
                    await who.run(chance, chance.choice(WRITES).format(path, payload))
                else:
                    sftp = await who.connection.start_sftp_client()
                    file = await sftp.open(path, chance.choice(("w", "a")))
                    await file.write(payload)
                    if chance.random() < 0.7:
                        await file.close()
                        sftp.exit()
                brought[payload] = who.session
                assert on_disk(farm, payload.encode()), "it was acknowledged"
        await until(lambda: all(on_disk(farm, each) for each in unacknowledged))
    events = captured(farm)
    for payload, session in brought.items():
        assert session in [each["session"] for each, data in events if payload.encode() in data]
    for event, data in events:  # and nobody is named for a file without a payload of theirs
        found = [session for payload, session in brought.items() if payload.encode() in data]
        assert event["size"] == len(data)
        assert len(found) != 1 or len(data) > 25 or event["session"] == found[0]
    assert not [*tmp_path.glob("captures/partial-*"), *tmp_path.glob("drafts/*")]


async def test_a_background_job_is_logged_for_its_own_connection_long_after_it_left(
    decoy, monkeypatch
):
    monkeypatch.setattr(handle, "ENDED_LINKS", 1)
    async with decoy.connect() as first:
        session = session_of(decoy, first)
        await first.run("mkfifo go; (read < go; echo late > x; sleep 99) >/dev/null 2>&1 &")
    async with decoy.connect() as second:
        for line in ("id", "id", "id", "echo > go", "id"):
            await second.run(line)
    capture = await decoy.event("cowrie.session.file_download")
    change = await decoy.event("shellgames.state.changed", 2)
    assert (capture["session"], capture["destfile"], capture["size"]) == (session, "/root/x", 5)
    assert (change["session"], change["files"]) == (
        session,
        [{"path": "/root/x", "change": "written"}],
    )


@pytest.mark.parametrize("command", ["wc -c", "scp -v; cat > /dev/null"])
async def test_a_long_input_is_captured_whole_before_the_command_ends(decoy, command):
    sent = random.Random(0).randbytes(5 << 20)
    async with decoy.connect() as connection:
        await connection.run(command, input=sent, encoding=None)
        [(event, data)] = captured(decoy)
    assert (event["destfile"], event["size"], data == sent) == ("/dev/stdin", len(sent), True)
    assert [each.name for each in decoy.data_dir.glob("captures/*")] == [event["shasum"]]


@pytest.mark.parametrize("flags", ["-q", "-qO"], ids=["SFTP", "classic"])
async def test_an_upload_to_a_full_decoy_fails_and_is_captured_whole(tmp_path, flags):
    (tmp_path / "tool").write_bytes(sent := random.Random(0).randbytes(3 << 20))
    async with local_farm(tmp_path / "data", limits=Limits(disk_mb=1)) as farm:
        status, _, _ = await farm.openssh("scp", flags, tmp_path / "tool", "decoy:/tmp")
        assert status == 1
        assert [each["shasum"] for each, _ in captured(farm)] == [hashlib.sha256(sent).hexdigest()]


async def test_an_upload_that_is_truncated_before_its_close_is_captured(decoy):
    async with decoy.connect() as connection:
        sftp = await connection.start_sftp_client()
        async with sftp.open("x", "wb") as file:
            await file.write(b"payload")
            await file.truncate(0)
    assert [data for _, data in captured(decoy)] == [b"payload"]


async def test_the_log_the_store_and_captures_are_soon_synced(decoy, monkeypatch):
    synced, fsync = set(), os.fsync

    def noting(descriptor):
        fsync(descriptor)
        synced.add(os.path.basename(os.readlink(f"/proc/self/fd/{descriptor}")))

    monkeypatch.setattr(os, "fsync", noting)
    await decoy.run("printf payload > x")
    digest = hashlib.sha256(b"payload").hexdigest()
    await until(lambda: synced >= {"events.jsonl", "store.db-wal", "captures", digest})


@pytest.mark.parametrize(
    "damage",
    [
        "fields = '{\"mode\":\"x\"}' WHERE name = 'inode/' || :file",
        "fields = CAST(x'ff00' AS TEXT) WHERE name = 'inode/' || :file",
        "fields = '[1,1]' WHERE name LIKE 'inode/' || :file || '/page/%'",
        "fields = '' WHERE name = 'inode/' || :directory",
        "fields = '7' WHERE name IN ('tree', 'machine', 'machine/settings')",
    ],
)
async def test_damaged_records_are_kept_aside_and_the_view_is_served(tmp_path, caplog, damage):
    async with local_farm(tmp_path) as farm:
        made = "hostname web; echo fine > note; mkdir d; seq 30000 > d/f; stat -c %i d/f d"
        file, directory = (await farm.run(made)).stdout.split()
    with contextlib.closing(sqlite3.connect(tmp_path / "store.db")) as store, store:
        named = {"file": file, "directory": directory}
        assert store.execute(f"UPDATE records SET {damage}", named).rowcount
    for _ in range(2):
        async with local_farm(tmp_path) as farm:
            result = await farm.run("ls -R > /dev/null; date > new; cat note")
            assert (result.stdout, result.stderr) == ("fine\n", "")
            if ":directory" in damage:
                assert (await farm.run("cat /lost+found/* | wc -l")).stdout == "30000\n"
    assert caplog.text.count("damaged record") == 1
    with contextlib.closing(sqlite3.connect(tmp_path / "store.db")) as store:
        assert store.execute("SELECT 1 FROM records WHERE name LIKE 'damaged/%'").fetchall()

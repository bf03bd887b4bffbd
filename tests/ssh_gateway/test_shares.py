"""One source overfills each pool, and a bystander in its /24 loses nothing."""

import contextlib
import json
import weakref

import asyncssh
import pytest

from actors.session_settings import SessionSettings
from shellgames.kernel.account import UNREPORTED_BYTES
from shellgames.kernel.limits import Limits
from shellgames.session.exchange import Leave
from ssh_gateway.channels import channel
from ssh_gateway.records import capture_quota, event_log
from ssh_gateway.sessions.occupancy import Occupancy
from tests.support.gateway import local_farm
from tests.support.models import until

HOG = "127.0.0.66"
DECOYS = [f"127.0.0.{number}" for number in range(101, 107)]
SMALL = Limits(disk_mb=4, memory_mb=1)


def farm_of(tmp_path, limits=None, **sessions):
    behind = {"settings": SessionSettings(warm_actors=1, max_actors=1, **sessions)}
    return local_farm(tmp_path, "127.0.0.0/24", limits=limits, behind=behind)


@pytest.mark.parametrize(
    ("sources", "memory_mb", "bound_mb"),
    [
        ([HOG] * 6, 2048, 7),
        ([f"127.0.0.{number}" for number in range(60, 66)], 2048, 14),
        ([f"127.0.{number}.66" for number in range(1, 7)], 10, 10),
    ],
    ids=["source", "network", "farm"],
)
async def test_memory_is_freed_by_unloading_the_largest_holder_s_sessions(
    tmp_path, sources, memory_mb, bound_mb
):
    async with (
        farm_of(tmp_path, SMALL, memory_mb=memory_mb) as farm,
        farm.terminal() as bystander,
        contextlib.AsyncExitStack() as stack,
    ):
        await bystander.run("sleep 999 &")
        sums = {}
        for source, decoy in zip(sources, DECOYS, strict=True):
            hog = await stack.enter_async_context(farm.terminal(source=source, host=decoy))
            sums[hog] = await hog.run("head -c 3M /dev/urandom > f; md5sum f")
            await hog.run("sleep 999 &")
            assert farm.sessions.stats()["sessions_memory_bytes"] < (bound_mb + 0.5) * (1 << 20)
        assert farm.sessions.stats()["sessions_unloaded_for_memory_total"]
        assert "Running" in await bystander.run("jobs")
        assert {hog: await hog.run("md5sum f") for hog in sums} == sums


async def test_jobs_that_grow_unseen_in_many_views_cannot_outrun_the_gateway(tmp_path, monkeypatch):
    def note(self, *arguments):
        noted(self, *arguments)
        sessions = farm.sessions.pool.members[0].host._sessions.values()
        peaks.append(sum(each.context.memory.tree.used_bytes for each in sessions))

    noted, peaks, limits = Occupancy.note, [], Limits(disk_mb=12, memory_mb=1)
    monkeypatch.setattr(Occupancy, "note", note)
    async with farm_of(tmp_path, limits) as farm, contextlib.AsyncExitStack() as stack:
        hogs = [await stack.enter_async_context(farm.terminal(host=each)) for each in DECOYS]
        for hog in hogs:
            hog.type("(sleep 0.1; head -qc 3M /dev/{u,u,u}random > f; sleep 999) &")
        await until(lambda: farm.sessions.stats()["sessions_unloaded_for_memory_total"] >= 3)
    unseen = len(DECOYS) * 2 * UNREPORTED_BYTES  # one report on its way, and the growth since
    assert limits.session_bytes / 2 < max(peaks) < limits.session_bytes + unseen


async def test_a_session_s_files_are_freed_as_soon_as_it_is_unloaded(tmp_path):
    async with farm_of(tmp_path) as farm, farm.terminal() as terminal:
        before = await terminal.run("head -c 2M /dev/urandom > f; md5sum f")
        await terminal.run("sleep 999 3< f &")
        [session] = farm.sessions.pool.members[0].host._sessions.values()
        layer = session.context.memory.tree.layer()
        [pages] = [weakref.ref(each.data) for _, each in layer if each and each.size == 2 << 20]
        [handle] = farm.sessions._handles.values()
        handle.leave(Leave.NOW)
        await until(lambda: pages() is None, seconds=10)
        assert await terminal.run("md5sum f") == before


async def test_a_view_s_programs_have_a_limit_together(tmp_path):
    async with farm_of(tmp_path, SMALL) as farm, farm.terminal() as terminal:
        await terminal.run("yes $(printf %01000d 0) | head -c 800K > f")
        await terminal.run("for i in 1 2 3 4; do (tac f; echo $? >> ended) | sleep 999 & done")
        while await terminal.run("cat ended") != "137\n137\n":
            pass
        await terminal.run("pkill tac; pkill sleep; wait")
        assert await terminal.run("tac f | tac | wc -c") == "819200\n"


async def test_the_largest_holder_gives_up_a_session_to_a_newcomer(tmp_path):
    async with farm_of(tmp_path, max_sessions=4) as farm, contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        bystander = await enter(farm.terminal())
        oldest, *others = [await enter(farm.terminal(source=HOG, host=h)) for h in DECOYS[:3]]
        assert not await farm.accepts(source=HOG, host=DECOYS[3])
        assert (await farm.run("echo in", source="127.0.0.2")).stdout == "in\n"
        assert (await oldest.process.wait()).exit_signal[0] == "KILL"
        assert [await each.run("echo on") for each in (bystander, *others)] == ["on\n"] * 3


async def test_and_a_connection(tmp_path):
    async with (
        local_farm(tmp_path, max_connections=4) as farm,
        contextlib.AsyncExitStack() as stack,
    ):
        bystander = await stack.enter_async_context(farm.connect())
        hogs = [await stack.enter_async_context(farm.connect(source=HOG)) for _ in range(3)]
        with pytest.raises((asyncssh.Error, OSError)):
            await farm.connect(source=HOG)
        assert await farm.accepts(source="127.0.0.2")
        await hogs[0].wait_closed()
        assert (await bystander.run("echo on")).stdout == "on\n"


async def test_a_source_s_unread_input_is_bounded_over_its_channels(decoy, monkeypatch):
    monkeypatch.setattr(channel, "SOURCE_BUFFER_BYTES", 5 << 20)
    buffers = decoy.gateway._parts.buffers
    async with decoy.connect() as bystander, decoy.connect(source=HOG) as hog:
        waiting = await bystander.create_process("sleep 999")
        waiting.stdin.write("x" * (3 << 19))
        for _ in range(2):
            (await hog.create_process("sleep 999")).stdin.write("x" * (3 << 19))
        await decoy.event("shellgames.connection.dropped")
        await until(lambda: 3 << 20 <= buffers.of(HOG) < 4 << 20)
        assert {each["src_ip"] for each in decoy.events("shellgames.connection.dropped")} == {HOG}
    await until(lambda: not buffers.total)


async def test_captures_are_refused_to_the_flood_alone_and_removing_some_makes_room(
    tmp_path, monkeypatch
):
    async def kept(number, source):
        await farm.run(f"yes {number} | head -c 100K > x; rm x", source=source)
        return farm.events("cowrie.session.file_download")[-1]["outfile"]

    monkeypatch.setattr(capture_quota, "PAUSE_FACTOR", 0)
    async with local_farm(tmp_path, captures_mb=1) as farm:
        flood = [await kept(number, HOG) for number in range(12)]
        assert [*map(bool, flood)] == [True] * 5 + [False] * 7
        assert await kept(20, "127.0.0.2")
        for name in flood[:2]:
            (tmp_path / name).unlink()
        assert await kept(21, HOG)
        assert farm.gateway.stats()["captures_bytes"] == 5 * (100 << 10)


async def test_a_flood_of_events_is_counted_and_rotates_and_hides_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(event_log, "REPORT_S", 0.01)
    async with local_farm(tmp_path, log_file_mb=2, log_files=1) as farm:
        await farm.run("early")
        flood = "a=$(printf %010000d 0); for i in {1..150}; do nosuch $a; done; cat .my.cnf"
        await farm.run(flood, source=HOG)
        await farm.run("late")
        await farm.event("shellgames.events.dropped")
    failed = farm.events("cowrie.command.failed")
    assert (failed[0]["input"], failed[-1]["input"]) == ("early", "late")
    counts = farm.events("shellgames.events.dropped")
    assert {(each["src_ip"], each["kind"]) for each in counts} == {(HOG, "cowrie.command.failed")}
    assert len(failed) + sum(each["count"] for each in counts) == 152
    assert failed[-2]["truncated"]
    assert farm.events("shellgames.bait.read")


@pytest.mark.parametrize("character", ["a", "\x01", "\U0001f600"])
async def test_no_event_is_large_and_a_long_line_is_captured_whole(decoy, character):
    line = f": {character * 66_000}"
    async with decoy.connect() as connection:
        await connection.run(input=f"{line}\n")
    await decoy.event("cowrie.session.closed")
    logged = decoy.events("cowrie.command.input")[-1]
    assert logged["truncated"]
    assert line.startswith(logged["input"])
    assert len(json.dumps(logged, separators=(",", ":"))) <= event_log.LINE_BYTES
    files = decoy.events("cowrie.session.file_download")
    [whole] = [each["outfile"] for each in files if each["destfile"] == "/dev/tty"]
    assert (decoy.data_dir / whole).read_text() == line


async def test_a_flood_of_recordings_pushes_out_only_its_own(tmp_path):
    async with local_farm(tmp_path, recordings_mb=0.07) as farm:
        for count, source in enumerate(["127.0.0.2", HOG, HOG, HOG, HOG], start=1):
            async with farm.terminal(source=source) as terminal:
                await terminal.run("seq 4000" if source == HOG else "id")
            await farm.event("cowrie.log.closed", count)
    left = [(tmp_path / each["ttylog"]).exists() for each in farm.events("cowrie.log.closed")]
    assert left == [True, False, False, True, True]

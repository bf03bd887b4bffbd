import json
import resource
import signal

import pytest

from shellgames.events import CommandInput
from shellgames.log_format import log_files
from ssh_gateway.records import event_log, recordings
from ssh_gateway.records.event_log import EventLog
from ssh_gateway.records.log_quota import LogQuota
from ssh_gateway.settings import GatewaySettings
from tests.support.gateway import local_farm
from tests.support.models import until

COMMON = "eventid timestamp sensor session stay message protocol src_ip src_port dst_ip dst_port"


def logged_inputs(data_dir):
    lines = [line for path in log_files(data_dir) for line in path.read_text().splitlines()]
    return [json.loads(line).get("input") for line in lines]


def write(log, *inputs):
    for text in inputs:
        log.write(CommandInput(text), {})
        log.flush()


@pytest.fixture
def full_disk():
    """Give a function after which no file grows past a size, as on a disk that is full."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size or limits[0], limits[1]))
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    signal.signal(signal.SIGXFSZ, handler)


async def test_a_visit_is_logged_in_cowries_terms(decoy):
    async with decoy.terminal() as terminal:
        await terminal.run("nosuch")
    await decoy.event("cowrie.session.closed")
    events = decoy.events()
    assert " ".join(each["eventid"][7:] for each in events if "cowrie" in each["eventid"]) == (
        "session.connect client.version client.kex login.success client.size session.params "
        "command.input command.failed log.closed session.closed"
    )
    assert all({*COMMON.split(), "format"} <= each.keys() for each in events)
    [output] = decoy.events("shellgames.command.output")
    assert output["output"] == "-bash: nosuch: command not found\n"


async def test_a_command_is_in_the_file_when_its_prompt_returns(decoy):
    async with decoy.terminal() as terminal:
        for number in range(5):
            await terminal.run(f"echo {number}")
            assert logged_inputs(decoy.data_dir).count(f"echo {number}") == 2  # begun and finished


async def test_a_terminal_is_recorded_as_asciicast(decoy):
    for count in (1, 2):
        async with decoy.terminal() as terminal:
            await terminal.run("echo $((6 * 7)) é")
        closed = await decoy.event("cowrie.log.closed", count)
        assert closed["duplicate"] == (count == 2)
    path = decoy.data_dir / closed["ttylog"]
    header, *frames = map(json.loads, path.read_text().splitlines())
    assert (header["version"], header["width"], closed["size"]) == (2, 2000, path.stat().st_size)
    assert "42 é\r\n" in "".join(text for _, kind, text in frames if kind == "o")
    assert [text for _, kind, text in frames if kind == "i"] == ["echo $((6 * 7)) é\r"]


async def test_a_recording_leaves_a_flood_out_and_goes_on_after_it(decoy, monkeypatch):
    monkeypatch.setattr(recordings, "BURST_BYTES", 20_000)
    async with decoy.terminal() as terminal:
        await terminal.run("seq 100000")
        while not any("4200042" in each.read_text() for each in decoy.data_dir.glob("*/*.cast")):
            await terminal.run("sleep 0.2; echo $((6 * 7))00042")
    path = decoy.data_dir / (await decoy.event("cowrie.log.closed"))["ttylog"]
    _, *frames = map(json.loads, path.read_text().splitlines())
    shown = "".join(text for _, kind, text in frames if kind == "o")
    assert "\n99999\r" not in shown
    assert "4200042" in shown.partition("bytes are left out")[2]


async def test_a_neighbour_s_floods_leave_a_quiet_source_its_share_of_the_log():
    quota = LogQuota(1 << 30)
    for number in range(1, 20):
        while not (credit := quota.of(f"192.0.2.{number}", "kind")).is_spent:
            credit.spend(10_000)
    credit = quota.of("192.0.2.200", "kind")
    assert not (credit.is_spent or credit.is_low)


async def test_old_recordings_make_room_for_new_ones(tmp_path):
    async with local_farm(tmp_path, recordings_mb=0.05) as farm:
        for count in range(1, 4):
            async with farm.terminal() as terminal:
                await terminal.run("seq 4000")
            newest = await farm.event("cowrie.log.closed", count)
    assert [*tmp_path.glob("recordings/*")] == [tmp_path / newest["ttylog"]]


async def test_two_writers_rotate_one_log_and_the_oldest_files_go(tmp_path):
    settings = GatewaySettings(log_file_mb=0.001, log_files=3)
    logs = [EventLog(tmp_path, settings) for _ in range(2)]
    inputs = [str(number) for number in range(100)]
    for number, text in enumerate(inputs):
        write(logs[number % 2], text)
    kept = logged_inputs(tmp_path)
    assert len(log_files(tmp_path)) == 4
    assert kept == inputs[-len(kept) :]


async def test_a_full_disk_is_reported_once_and_events_wait_while_there_is_memory(
    tmp_path, full_disk, caplog, monkeypatch
):
    monkeypatch.setattr(event_log, "RETRY_S", 0.01)
    monkeypatch.setattr(event_log, "HELD_BYTES", 1000)
    log = EventLog(tmp_path, GatewaySettings())
    write(log, "before")
    full_disk(log.path.stat().st_size + 20)
    write(log, "held", "lost" * 500, "held too")
    full_disk(None)
    write(log, "after")
    await until(lambda: log.written == 4)
    assert (logged_inputs(tmp_path), log.lost) == (["before", "held", "held too", "after"], 1)
    assert [record.levelname for record in caplog.records] == ["ERROR", "WARNING"]


async def test_half_a_line_from_a_power_cut_is_dropped(tmp_path):
    (tmp_path / "events.jsonl").write_text('{"input":"whole"}\n{"input":"ha')
    write(EventLog(tmp_path, GatewaySettings()), "new")
    assert logged_inputs(tmp_path) == ["whole", "new"]


async def test_subscribers_get_each_record_and_the_file_holds_no_control_codes(tmp_path):
    log, seen = EventLog(tmp_path, GatewaySettings()), []
    log.subscribe(lambda record: 1 / 0)
    log.subscribe(seen.append)
    write(log, "\x1b[2J\x9b\n{input}\udcff")
    text = log.path.read_text()
    assert seen == [json.loads(text)]
    assert text[:-1].isprintable()
    assert seen[0]["message"] == "CMD: \x1b[2J\x9b\n{input}\\xff"


async def test_the_history_that_a_shell_saves_is_nobodys_change(decoy):
    async with decoy.terminal() as terminal:
        terminal.process.stdin.write(b"echo remembered; exit\r")
        await terminal.process.wait()
    assert "remembered" in (await decoy.run("cat .bash_history")).stdout
    assert not decoy.events("shellgames.state.changed")

import asyncio
import os
import sys

from shellgames.analysis.following import Follower
from shellgames.events import CommandInput
from ssh_gateway.records.event_log import EventLog
from ssh_gateway.settings import GatewaySettings
from tests.support.catch import json_lines, line_of, run, write_visit
from tests.support.farm import PATIENCE_S, ROOT


def inputs(lines):
    return [entry.record["input"] for entry, _ in lines]


async def test_nothing_is_missed_or_repeated_across_rotations(tmp_path):
    log = EventLog(tmp_path, GatewaySettings(log_file_mb=0.0005, log_files=1000))
    written, seen = [], []

    def write(count):
        for _ in range(count):
            written.append(str(len(written)))
            log.write(CommandInput(written[-1]), {"session": "a1"})
            log.flush()

    write(10)
    follower = Follower(tmp_path, lambda entry: True)
    assert inputs(follower.last(7)) == written[3:]
    for count in (0, 1, 2, 3, 1, 25, 4):
        write(count)
        seen += inputs(follower.news())
    assert seen == written[10:]
    follower.close()
    log.close()


def test_half_a_line_waits_for_its_end_and_an_emptied_log_is_read_again(tmp_path):
    log, line = tmp_path / "events.jsonl", line_of(CommandInput("a long first line"))
    log.write_text(line[:20])
    follower = Follower(tmp_path, lambda entry: True)
    assert inputs(follower.news()) == []
    log.write_text(line)
    assert inputs(follower.news()) == ["a long first line"]
    log.write_text(line_of(CommandInput("short")))
    assert inputs(follower.news()) == ["short"]
    follower.close()


def test_the_last_events_of_several_directories_are_merged_and_filtered(tmp_path):
    write_visit(tmp_path / "one", "a1", "1", "3", "5")
    write_visit(tmp_path / "two", "b2", "2", "4", at=0.5)
    write_visit(tmp_path / "two", "c3", "other", at=9, src_ip="203.0.113.1")
    flags = [
        "--data-dir",
        tmp_path / "one",
        "--data-dir",
        tmp_path / "two",
        "--no-follow",
        "--json",
    ]
    flags += ["--event", "cowrie.command.*", "--source", "198.51.100.0/24"]
    assert [each["input"] for each in json_lines(run("tail", "-n", 4, *flags))] == [*"2345"]
    assert run("tail", "-n", 0, *flags) == ""


async def test_tail_prints_a_command_while_the_gateway_runs(decoy):
    await decoy.run("echo earlier")
    tail = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "cluster", "tail", "--data-dir", decoy.data_dir),
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        async with asyncio.timeout(PATIENCE_S):
            await tail.stdout.readuntil(b"CMD: echo earlier\n")
            await decoy.run("echo later")
            assert b"CMD: echo earlier" not in await tail.stdout.readuntil(b"CMD: echo later\n")
    finally:
        tail.kill()
        await tail.communicate()

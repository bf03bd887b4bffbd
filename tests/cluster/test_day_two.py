"""`reload`, `backup`, `forget` and `replay --follow`, on a real farm."""

import asyncio
import gzip
import json
import os
import subprocess
import sys

import asyncssh
import pytest

from cluster import indexing
from tests.support.catch import json_lines, listed, run, write_visit
from tests.support.farm import Farm, shellgames
from tests.support.gateway import local_farm
from tests.support.models import until
from tests.support.receivers import web_receiver

GONE, KEPT = "127.0.7.71", "127.0.7.72"
GROUP = 2000 if os.geteuid() == 0 else os.getegid()


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    with Farm(tmp_path_factory.mktemp("farm"), config=f"[gateway]\nlog_group = {GROUP}\n") as farm:
        yield farm


async def command(farm, *arguments):
    return await asyncio.to_thread(shellgames, *arguments, "--data-dir", farm.data_dir)


def files_that_hold(data_dir, text):
    paths = (path for path in data_dir.rglob("*") if path.is_file() and "images" not in path.parts)
    contents = {
        path.name: gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for path in paths
    }
    return [name for name, content in contents.items() if text.encode() in content]


async def test_a_reload_drops_nobody_and_a_bad_file_changes_nothing(farm, tmp_path):
    original = (farm.data_dir / "config.toml").read_text()
    (userdb := tmp_path / "userdb.txt").write_text("root:x:fresh\n")
    (persona := tmp_path / "own.toml").write_text(
        'version = 1\nname = "own"\n[files]\n"/etc/flag" = {text = "mine"}\n'
    )
    async with web_receiver() as server, farm.terminal(source="127.0.7.1") as terminal:
        await terminal.run("kept=yes")
        changed = (
            f'{original}userdb = "{userdb}"\nlog_files = 3\n[sinks]\nhttp = "{server.url}"\n'
            f'[personas.at]\n"127.0.0.1" = "{persona}"\n'
        )
        (farm.data_dir / "config.toml").write_text(changed.replace("own.toml", "none.toml"))
        refused = await command(farm, "reload")
        assert (refused.returncode, "none.toml" in refused.stderr) == (2, True)
        with pytest.raises(asyncssh.PermissionDenied):
            await farm.run("id", password="fresh")
        assert not server.requests

        (farm.data_dir / "config.toml").write_text(changed)
        assert (await command(farm, "reload")).stdout.endswith("restart: gateway.log_files\n")
        assert (
            await farm.run("cat /etc/flag", password="fresh", source="127.0.7.2")
        ).stdout == "mine"
        assert await terminal.run("echo $kept") == "yes\n"
        await until(lambda: any(each.get("input") == "echo $kept" for each in server.taken))
        (farm.data_dir / "config.toml").write_text(original)
        assert "restart" not in (await command(farm, "reload")).stdout


async def test_a_backup_of_a_running_farm_is_restored(farm, tmp_path):
    async with farm.terminal(source="127.0.7.3") as terminal:
        name = await terminal.run("echo payload > /tmp/f; hostname")
        assert (await command(farm, "backup", tmp_path / "copy")).returncode == 0
        await terminal.run("rm /tmp/f")
    [captured] = json_lines(
        run("files", "--data-dir", tmp_path / "copy", "--json", "--source", "127.0.7.3")
    )
    assert captured["size"] == len("payload\n")
    async with local_farm(tmp_path / "copy") as restored:
        shown = await restored.run("cat /tmp/f; hostname", source="127.0.7.3")
        assert shown.stdout == f"payload\n{name}"


async def test_a_running_farm_forgets_one_source_and_no_other(farm):
    async with farm.terminal(source=GONE) as gone, farm.terminal(source=KEPT) as kept:
        bait = await gone.run("sed -n s/^password=//p .my.cnf; echo 1 > /tmp/f; sleep 99 &")
        await gone.run("echo $SSH_CLIENT > /tmp/me")
        await kept.run("echo 2 > /tmp/f")
        with pytest.raises(asyncssh.PermissionDenied):
            await farm.run("id", password=bait.split()[0], source=KEPT)
        await asyncio.to_thread(listed, farm.data_dir)
        result = await command(farm, "forget", GONE)
        assert "views: 1, recordings: 1, captures: 1" in result.stdout
        assert await kept.run("cat /tmp/f") == "2\n"
    assert files_that_hold(farm.data_dir, GONE) == []
    assert farm.events("shellgames.bait.used")[-1]["read_by"] == "forgotten"
    assert listed(farm.data_dir, "--source", KEPT)[0]["commands"] == 2
    assert (await farm.run("cat /tmp/f", source=GONE)).exit_status == 1


async def test_a_stopped_farm_forgets_too(tmp_path):
    async with local_farm(tmp_path) as stopped:
        for source in (GONE, KEPT):
            await stopped.run("touch /tmp/f", source=source)
    write_visit(old := tmp_path / "old", "a1", src_ip=GONE)
    write_visit(old, "a2", src_ip=GONE[:-1])
    write_visit(old, "a3", f"wget http://{GONE}/x", src_ip=KEPT, at=9)
    (tmp_path / "recordings/lost-0.cast").write_text(f'{{}}\n[0, "o", "\\u0007{GONE}"]\n')
    (tmp_path / "events-1.jsonl.gz").write_bytes(gzip.compress((old / "events.jsonl").read_bytes()))
    (old / "events.jsonl").unlink()
    assert len(listed(tmp_path)) == 5
    await asyncio.to_thread(run, "forget", GONE, "--data-dir", tmp_path)
    assert files_that_hold(tmp_path, GONE) == []
    assert "wget http://forgotten/x" in run("show", "a3", "--data-dir", tmp_path)
    assert [each["src_ip"] for each in listed(tmp_path)] == ["127.0.7.7", KEPT, KEPT]


def test_a_longer_address_is_not_forgotten(tmp_path):
    write_visit(tmp_path, "a1", "ping 1.2.3.4. 1.2.3.45 11.2.3.4", src_ip="1.2.3.45")
    run("forget", "1.2.3.4", "--data-dir", tmp_path)
    assert "ping forgotten. 1.2.3.45 11.2.3.4" in run("show", "a1", "--data-dir", tmp_path)


def test_an_ipv6_source_is_forgotten_with_its_whole_subnet(tmp_path):
    write_visit(tmp_path, "a1", src_ip="2001:db8:0:1::7")
    write_visit(tmp_path, "a2", "ping 2001:DB8:0:1::9 2001:db8:0:2::9", src_ip="2001:db8:0:2::7")
    run("forget", "2001:db8:0:1::1", "--data-dir", tmp_path)
    assert [each["session"] for each in listed(tmp_path)] == ["a2"]
    assert "ping forgotten 2001:db8:0:2::9" in run("show", "a2", "--data-dir", tmp_path)


async def test_a_farm_indexes_its_log_as_it_grows(tmp_path, monkeypatch):
    for name, value in {"CHECK_S": 0.01, "EVERY_S": 0, "GROWTH_BYTES": 1}.items():
        monkeypatch.setattr(indexing, name, value)
    monkeypatch.setattr(indexing, "LOWEST_PRIORITY", os.nice(0))  # or a busy machine starves it
    write_visit(tmp_path, "a1", "id")
    indexer = asyncio.create_task(indexing.keep_indexing(tmp_path))
    await until((tmp_path / "index/index.duckdb").exists)
    indexer.cancel()
    await asyncio.wait([indexer])


async def test_an_open_session_is_followed_until_it_ends(decoy):
    farm = decoy
    async with farm.terminal(source="127.0.7.4") as terminal:
        await terminal.run("echo $((6 * 7))")
        await until(
            lambda: any(b"42" in each.read_bytes() for each in farm.data_dir.glob("recordings/*"))
        )
        [connection] = await asyncio.to_thread(listed, farm.data_dir, "--source", "127.0.7.4")
        arguments = ["replay", connection["session"], "--follow", "--data-dir", farm.data_dir]
        watcher = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "cluster", *arguments, stdout=subprocess.PIPE
        )
        await watcher.stdout.readuntil(b"\n42\n")
        await terminal.run("echo $((7 * 7))")
        await watcher.stdout.readuntil(b"\n49\n")
    assert await watcher.wait() == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
async def test_a_shipper_in_the_group_reads_the_log_and_nothing_else(farm):
    await farm.run("echo x > /tmp/f")
    script = 'for f in *; do [ -r "$f" ] && echo "$f"; done; head -1 events.jsonl'
    shipper = {"user": 2000, "group": GROUP, "extra_groups": [], "cwd": farm.data_dir}
    *readable, line = subprocess.check_output(
        ["sh", "-c", script], text=True, **shipper
    ).splitlines()
    assert ({*readable} - {"config.toml", "serve.log"}, json.loads(line)["format"]) == (
        {"events.jsonl"},
        2,
    )

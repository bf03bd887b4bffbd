import asyncio
import json
import os

import psutil
import pytest

from evaluation.bench.client import Visitors, WrongAnswer
from evaluation.bench.usage import usage_of
from tests.support.farm import free_port, shellgames
from tests.support.gateway import PASSWORD, local_farm

COUNTS = {"round-trip": 5, "visits": 10, "shells": 11, "soak": 10}


def bench(port, *flags, password=PASSWORD):
    return shellgames("bench", "--port", port, "--login", f"root:{password}", *flags)


async def test_every_measure_does_its_work_on_the_server(tmp_path):
    flags = [word for name, count in COUNTS.items() for word in (f"--{name}", count)]
    async with local_farm(tmp_path) as farm:
        done = await asyncio.to_thread(bench, farm.port, *flags, "--settle", 0, "--json")
    assert done.returncode == 0, done.stderr
    rows = {row["measure"]: row for row in map(json.loads, done.stdout.splitlines())}
    assert {name.replace("_", "-"): row["count"] for name, row in rows.items()} == COUNTS
    assert rows["visits"]["cpu_ms_each"] > 0
    typed = [event["input"] for event in farm.events("cowrie.command.input")]
    assert sum(line.startswith("cat /tmp/mark-") for line in typed) == COUNTS["shells"]
    sources = [event["src_ip"] for event in farm.events("cowrie.login.success")]
    assert len(sources) == len(set(sources))


async def test_a_wrong_answer_is_no_measurement(tmp_path):
    async with local_farm(tmp_path) as farm:
        with pytest.raises(WrongAnswer, match="lacks 'FreeBSD'"):
            await Visitors(farm.port, "root", PASSWORD).visit("uname -a", "FreeBSD")


async def test_a_refused_login_names_the_flag(tmp_path):
    async with local_farm(tmp_path) as farm:
        done = await asyncio.to_thread(bench, farm.port, "--round-trip", 1, password="wrong")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "--login" in done.stderr


def test_a_port_without_a_server_is_named():
    done = bench(port := free_port())
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert str(port) in done.stderr


def test_descendants_are_counted():
    this = psutil.Process(os.getpid())
    with psutil.Popen(["sh", "-c", "sleep 60 & echo $!; wait"], stdout=-1) as child:
        grandchild = psutil.Process(int(child.stdout.readline()))
        assert usage_of(child).processes == 2 < usage_of(this).processes
        grandchild.kill()

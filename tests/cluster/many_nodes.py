"""A farm of two nodes and two gateways, one of them across a wire. See test_many_nodes.py.

The tests share the farm and run in order, and the later ones take it apart.
"""

import asyncio
import contextlib
import os
import re
import subprocess
import tempfile
import threading
from types import SimpleNamespace

import asyncssh
import pytest

from cluster.ray_node import PORTS
from ssh_gateway.store.postgresql import PostgreSQL
from tests.support.crowd import crowd_at
from tests.support.farm import PATIENCE_S, START_S, Farm, Service, kill, running, shellgames
from tests.support.gateway import local_farm
from tests.support.models import until
from tests.support.namespaces import ip, neighbour, socket_in
from tests.support.scripted import ScriptedEndpoint

HEAD = "10.9.0.1:6379"
# Whatever is sent to neither side of the wire is counted, and goes nowhere.
COUNT_STRAYS = """table ip strays { chain output { type filter hook output priority 0;
    ip daddr != { 10.9.0.0/24, 127.0.0.0/8 } counter drop; }; }"""

BREAK = """table ip break { chain input { type filter hook input priority 0;
    iifname wire counter drop; }; }"""


class FarGateway(Farm):
    """Its visitors dial the same decoy address, in its own namespace."""

    def __init__(self, *arguments, prefix, **options):
        super().__init__(*arguments, prefix=prefix, **options)
        self.inside = prefix

    def connect(self, source="127.0.0.1", **options):
        connection = socket_in(self.inside)
        connection.bind((source, 0))
        connection.connect(("127.0.0.1", self.port))
        return super().connect(sock=connection, **options)


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    home = tmp_path_factory.mktemp("farm")
    config = f"""
        sessions = {{ warm_actors = 2, max_actors = 2 }}
        store.postgresql = "{os.environ["STORE"]}"
        model.openai.deadline_seconds = {START_S} # a new Generator is slow on a busy machine
        generation.speculation = false"""
    with contextlib.ExitStack() as stack:
        os.environ["TMPDIR"] = stack.enter_context(tempfile.TemporaryDirectory(prefix="t"))
        far = stack.enter_context(neighbour())
        for side, own, other in (((), 1, 2), (far, 2, 1)):
            ip(f"addr add 10.9.0.{own}/24 dev wire\nroute add default via 10.9.0.{other}", side)
            subprocess.run([*side, "nft", COUNT_STRAYS], check=True)
        model = stack.enter_context(ScriptedEndpoint(lambda seen: {"stdout": "invented\n"}))

        def node(name, *flags):
            return Service(home / name, "is ready", "node", *flags)

        def gateway(kind, name, **options):
            flags = ("--ray-address", HEAD, "--model", "openai:any")
            return kind(
                home / name, *flags, config=config, environment=model.environment, **options
            )

        yield SimpleNamespace(
            model=model,
            head=stack.enter_context(node("head", "--head", HEAD)),
            worker=stack.enter_context(node("worker", "--ray-address", HEAD)),
            near=stack.enter_context(gateway(Farm, "near")),
            far=stack.enter_context(gateway(FarGateway, "far", prefix=far)),
        )


def actors(farm, title):
    return running([*farm.head.descendants(title), *farm.worker.descendants(title)])


async def ask_the_model(gateway, lines):
    async with gateway.connect(source="127.0.0.3") as connection:
        line = f"udevadm info {lines}"
        return (await connection.run(line, stdin=asyncssh.DEVNULL, timeout=START_S)).stdout


def test_actors_run_on_both_nodes_and_on_no_gateway(farm):
    assert farm.head.descendants("ray::Session") and farm.worker.descendants("ray::Session")
    assert not farm.near.descendants()
    assert "raylet" in {each.name() for each in farm.far.descendants()}
    assert not farm.far.descendants("ray::Session") + farm.far.descendants("ray::Generator")


def test_ray_opens_only_the_documented_ports_and_wants_the_token(farm):
    for side in ((), farm.far.inside):
        listing = subprocess.check_output([*side, "ss", "-Hltn"], text=True)
        bound = (line.split()[3].rpartition(":") for line in listing.splitlines())
        exposed = {int(port) for host, _, port in bound if "127.0.0.1" not in host}
        assert exposed and exposed <= {6379, *PORTS}
    refusal = shellgames("node", "--ray-address", HEAD, environment={"RAY_AUTH_TOKEN": "wrong"})
    [line] = (refusal.stdout + refusal.stderr).splitlines()
    assert "refuses this token" in line


async def test_gateways_share_files_the_generator_and_the_cache(farm):
    await farm.near.run("echo planted > note")
    assert (await farm.far.run("cat note")).stdout == "planted\n"
    assert await ask_the_model(farm.near, 1) == "invented\n"
    assert (await farm.far.run("udevadm info 1", source="127.0.0.4")).stdout == "invented\n"
    assert len(farm.model.asked("generator")) == 1
    assert len(actors(farm, "ray::GeneratorDispatch")) == 1


async def test_a_killed_generator_is_replaced_and_its_question_asked_again(farm):
    asked, killed = len(farm.model.asked("generator")), threading.Event()
    farm.model.fault = lambda seen: None if killed.is_set() else "hang"
    async with crowd_at(farm.far) as crowd:
        answer = asyncio.create_task(ask_the_model(farm.far, 2))
        await until(lambda: len(farm.model.asked("generator")) > asked)
        killed.set()
        kill({*actors(farm, "ray::Generator")} - {*actors(farm, "ray::GeneratorDispatch")})
        await crowd.progress()
        await crowd.check_nothing_lost()
        assert not any(each.killed for each in crowd.typists)
    assert await answer == "invented\n"


async def test_exact_commands_need_no_actor_but_their_own_and_no_head(farm):
    head = [each for each in farm.head.descendants() if each.name() == "gcs_server"]
    shared = actors(farm, "ray::GeneratorDispatch") + actors(farm, "ray::SharedSpeculation")
    assert (len(head), len(shared)) == (1, 2)
    async with crowd_at(farm.far, 3) as crowd:
        try:
            for process in head + shared:
                process.suspend()
            await crowd.progress(10)
        finally:
            for process in head + shared:
                process.resume()


async def test_shells_outlast_a_short_break_of_the_wire(farm):
    def dropped():
        listing = subprocess.check_output(["nft", "list table ip break"], text=True)
        return int(re.search(r"packets (\d+)", listing)[1])

    async with crowd_at(farm.far, 3) as crowd:
        subprocess.run(["nft", BREAK], check=True)
        try:
            await until(lambda: dropped() >= 20, pause=0.1)
        finally:
            subprocess.run(["nft", "delete table ip break"], check=True)
        await crowd.progress()
        await crowd.check_nothing_lost()
        assert not any(each.killed for each in crowd.typists)


async def test_shells_outlast_a_killed_node(farm):
    async with crowd_at(farm.near, 4) as near, crowd_at(farm.far, 4) as far:
        farm.worker.crash()
        for crowd in (near, far):
            await crowd.progress()
        await near.check_nothing_lost(farm.far)
        await far.check_nothing_lost(farm.near)
    await until(lambda: len(farm.head.descendants("ray::Session")) == 4, START_S)

    async def model_answers():
        return await ask_the_model(farm.far, 3) == "invented\n"

    await until(model_answers, START_S, pause=1)


async def test_a_killed_gateway_s_visitors_find_everything_at_the_other(farm):
    async with crowd_at(farm.near) as orphans, crowd_at(farm.far, 3) as others:
        farm.near.crash()
        await others.progress()
        await orphans.check_nothing_lost(farm.far)
        await others.check_nothing_lost()
    await until(lambda: len(running(farm.head.descendants("ray::Session"))) == 2)
    assert await ask_the_model(farm.far, 4) == "invented\n"


async def test_without_its_head_a_gateway_saves_and_ends_with_one_line(farm, tmp_path):
    processes = farm.far.descendants()
    async with crowd_at(farm.far, 3) as crowd:
        farm.head.crash()
        assert await asyncio.to_thread(farm.far.process.wait, 2 * PATIENCE_S) == 1
    assert farm.far.output.endswith(
        f"shellgames: the Ray head at {HEAD} is gone; start this again\n"
    )
    assert "Traceback" not in farm.near.output + farm.far.output
    assert "Could not save" not in farm.far.output
    assert not running(processes)
    async with local_farm(tmp_path, behind={"database": PostgreSQL(os.environ["STORE"])}) as later:
        await crowd.check_nothing_lost(later)


def test_nothing_has_called_home(farm):
    for side in ((), farm.far.inside):
        listing = subprocess.check_output([*side, "nft", "list table ip strays"], text=True)
        assert "packets 0 " in listing

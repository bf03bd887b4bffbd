"""Sandboxes on Ray nodes of their own."""

import pytest

from actors.sandbox import SandboxNodes
from shellgames.errors import OperatorError
from shellgames.router import Router
from shellgames.sandbox.route import Sandboxes
from shellgames.sandbox.settings import SandboxSettings
from tests.support.cluster import add_node
from tests.support.models import until
from tests.support.sandbox import AWAIT_SLEEPER, SLEEPER, have_ended, jail_processes, python
from tests.support.shell import open_shell

SETTINGS = SandboxSettings(driver="gvisor", ray_resource="jail", host_uid=61_005)


@pytest.mark.slow
async def test_programs_run_on_the_node_that_has_the_resource_and_on_its_successor(ray_cluster):
    with pytest.raises(OperatorError, match="--resource jail"):
        await SandboxNodes.find(SETTINGS, exposed=False)
    node = add_node(ray_cluster, resources={"jail": 1})
    route = Sandboxes(await SandboxNodes.find(SETTINGS, exposed=False), SETTINGS, "192.0.2.1")
    shell = await open_shell(router=Router(sandbox=route))
    try:
        copy = python("open('g', 'w').write(open('f').read() + input())")
        assert (await shell.execute(f"echo a > f; echo b | {copy}; cat g")).stdout == b"a\nb"
        await shell.run(f"{SLEEPER} & {AWAIT_SLEEPER}")
        raylet = node.all_processes["raylet"][0].process.pid
        jail = jail_processes(SETTINGS.host_uid, raylet)
        assert {raylet in [each.pid for each in one.parents()] for one in jail} == {True}

        ray_cluster.remove_node(node)
        await until(lambda: have_ended(jail))
        node = add_node(ray_cluster, resources={"jail": 1})
        await shell.run("wait")
        assert (await shell.execute(python("print(open('g').read())"))).stdout == b"a\nb\n"
    finally:
        await shell.close()
        ray_cluster.remove_node(node)

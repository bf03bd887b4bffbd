"""Sandboxes on Ray nodes of their own."""

import uuid

import pytest

from actors.sandbox import SandboxNodes
from shellgames.router import Router
from shellgames.sandbox.route import Sandboxes
from shellgames.sandbox.settings import SandboxSettings
from shellgames.settings import OperatorError
from tests.support.cluster import add_node
from tests.support.models import until
from tests.support.sandbox import (
    have_ended,
    jail_around,
    needs_bubblewrap,
    processes_with,
    python,
    sleeper,
)
from tests.support.shell import open_shell

SETTINGS = SandboxSettings(driver="bubblewrap", rootfs="/nonexistent", ray_resource="jail")


@needs_bubblewrap
async def test_programs_run_on_the_node_that_has_the_resource_and_on_its_successor(ray_cluster):
    with pytest.raises(OperatorError, match="--resource jail"):
        await SandboxNodes.find(SETTINGS, exposed=False)
    node = add_node(ray_cluster, resources={"jail": 1})
    route = Sandboxes(await SandboxNodes.find(SETTINGS, exposed=False), SETTINGS)
    shell, mark = await open_shell(router=Router(sandbox=route)), str(uuid.uuid4())
    try:
        copy = python("open('g', 'w').write(open('f').read() + input())")
        assert await shell.run(f"echo a > f; echo b | {copy}; cat g") == "a\nb"
        await shell.run(f"{sleeper(mark)} &")
        await until(lambda: processes_with(mark))
        [program] = processes_with(mark)
        raylet = node.all_processes["raylet"][0].process.pid
        assert raylet in [each.pid for each in program.parents()]

        jail = jail_around(program)
        ray_cluster.remove_node(node)
        await until(lambda: have_ended(jail))
        node = add_node(ray_cluster, resources={"jail": 1})
        await shell.run("wait")
        assert await shell.run(python("print(open('g').read())")) == "a\nb\n"
    finally:
        await shell.close()
        ray_cluster.remove_node(node)

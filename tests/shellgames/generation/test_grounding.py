import json
import time

import pytest

from shellgames.events import CommandFinished
from shellgames.memory.persona import OwnProgram
from shellgames.memory.tree import Quota
from shellgames.personas import derive_decoy, load_persona, open_view
from shellgames.personas.withholding import Routes, build_for
from tests.support.generation import install, lookups
from tests.support.scripted import CutOff


def writes(path, content):
    return [{"kind": "write_file", "target": path, "content": content}]


async def test_the_prompt_has_the_real_help_the_hardware_and_the_true_time(stage):
    shell, today = await stage.visit(), time.strftime("%F", time.gmtime())
    await shell.run("lslocks -u")
    [question] = stage.questions
    assert question["state"]["help"] == await shell.run("lslocks --help")
    assert question["state"]["version"] + "\n" == await shell.run("lslocks --version")
    model = await shell.run("lscpu | sed -n 's/^Model name: *//p'")
    assert (
        f"{(await shell.run('nproc')).strip()} x {model.strip()}" in question["state"]["hardware"]
    )
    assert question["clock"][8:18] >= today


async def test_a_package_is_reminded_of_its_own_answers_after_the_next_login_too(stage):
    first = await stage.visit()
    await first.run("dumpe2fs -h /dev/vda1; tc qdisc")
    await (await stage.visit(snapshot=first.snapshot)).run("tune2fs -l /dev/vda1")
    assert [each["state"].get("earlier answers") for each in stage.questions] == [
        None,
        None,
        "$ dumpe2fs -h /dev/vda1\nran dumpe2fs -h /dev/vda1\n",
    ]


@pytest.mark.parametrize(
    ("reply", "second"),
    [
        ({"stdout": "steady"}, "hit"),
        ({"stdout": "7", "varies": True}, "miss"),
        ({"stdout": "at 14:32:10"}, "miss"),
        ({"stdout": "b669b1fea3364fa36f1945c16b33a3ac"}, "miss"),
    ],
)
async def test_a_time_or_a_random_value_is_served_once(stage, reply, second):
    stage.replies(**reply)
    shell, other = await stage.visit(), await stage.visit()
    await shell.run("mcookie; mcookie")
    await other.run("mcookie")
    assert lookups(shell) == ["miss", second]
    assert lookups(other) == ["farm" if second == "hit" else "miss"]


@pytest.mark.parametrize(("lines", "kept"), [(3, "1"), (9000, "9000")])
async def test_only_a_file_that_was_seen_whole_is_rewritten(stage, lines, kept):
    stage.replies(effects=writes("/tmp/f", "new\n"))
    shell = await stage.visit()
    assert (
        await shell.run(f"seq {lines} > /tmp/f; replace 1 2 -- /tmp/f; wc -l < /tmp/f")
        == f"{kept}\n"
    )


async def test_a_file_that_was_not_seen_at_all_is_not_rewritten(stage):
    stage.replies(effects=writes("/etc/hosts", "new\n"))
    assert await (await stage.visit()).run("dcb a; grep -c ^new /etc/hosts") == "0\n"


@pytest.mark.parametrize(
    "line",
    ["lint", """python3 -c 'import pty; pty.spawn("/bin/bash")'""", """perl -e 'exec "bash"'"""],
)
async def test_a_shell_is_never_played(stage, line):
    stage.replies(waiting=True, prompt="root@web01:~# ")
    shell = await stage.visit()
    install(shell, "lint")
    await shell.run(line)
    assert await shell.run("echo $((6 * 7))") == "42\n"
    assert "echo $((6 * 7))" in [each.input for each in shell.logged(CommandFinished)]
    assert len(stage.questions) == (line == "lint")


async def test_an_answer_that_runs_out_of_tokens_is_shown_to_its_last_whole_line(stage):
    whole = json.dumps({"reasoning": "", "stdout": "".join(f"row {n}\n" for n in range(999))})
    stage.endpoint.faults.append(CutOff(whole[: whole.index("row 500") + 5]))
    assert await (await stage.visit()).run("tc a | tail -1") == "row 499\n"
    assert len(stage.questions) == 1


@pytest.mark.parametrize("model", [True, False])
async def test_a_personas_own_program_is_there_only_for_a_model_to_play(stage, model):
    own = {"shipit": OwnProgram(description="Deploys the shop.", reads=("/etc/debian_version",))}
    persona = load_persona("web").model_copy(update={"programs": own})
    image = build_for(persona, Routes(model=model))
    memory = open_view(image, derive_decoy(b"", "192.0.2.10", image.persona), {}, Quota())
    shown = await (await stage.visit(memory=memory)).run("shipit list")
    if model:
        assert shown == "ran shipit list\n"
        assert stage.questions[0]["state"]["about"] == "Deploys the shop."
        assert "file /etc/debian_version" in stage.questions[0]["inputs"]
    else:
        assert shown == "-bash: shipit: command not found\n"

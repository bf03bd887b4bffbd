"""Our nano and vi against what the real ones showed and saved."""

import json
import random

import pytest

from tests.support.record_editors import CASES, COLUMNS, ROWS, Screen
from tests.support.shell import open_shell

RECORDED = [*map(json.loads, CASES.read_text().splitlines())]


async def editing(command, text, user="root"):
    shell = await open_shell(user, columns=COLUMNS)
    shell.resize(COLUMNS, ROWS)
    await shell.run("cd /tmp; alias vi=vim.tiny")
    if text is not None:
        await shell.execute("cat > /tmp/f", text.encode())
    await shell.run(command)
    return shell


@pytest.mark.parametrize("case", RECORDED, ids=lambda case: f"{case['command']} {case['keys']}")
async def test_an_editor_shows_and_saves_what_the_real_one_does(case):
    shell, screen = await editing(case["command"], case["text"]), Screen()
    for piece in case["keys"]:
        screen.feed(shell.raw_output)
        shown = screen.shown()
        await shell.type(piece.encode())
    assert shown == {"screen": case["screen"], "cursor": case["cursor"]}
    assert await shell.run("echo $?") == f"{case['status']}\n"
    saved = await shell.execute("cat /tmp/f")
    assert (None if saved.status else saved.stdout.decode()) == case["saved"]
    await shell.close()


@pytest.mark.parametrize(
    ("command", "keys", "complaint"),
    [
        ("nano /etc/passwd", b"x\x13", "Error writing /etc/passwd: Permission denied"),
        ("vim /etc/passwd", b"x:w!\r", "E212: Can't open file for writing"),
    ],
)
async def test_an_editor_writes_only_with_the_users_rights(command, keys, complaint):
    shell = await editing(command, None, "deploy")
    assert complaint in await shell.type(keys)
    assert (await shell.execute("head -c 5 /etc/passwd")).stdout == b"root:"
    await shell.close()


async def test_crontab_is_edited_with_nano():
    shell = await editing("crontab -r; crontab -e", None)
    await shell.type(b"\x1b/* * * * * true\r\x13\x18")
    assert "* * * * * true\n" in await shell.run("crontab -l")
    await shell.close()


async def test_vim_takes_its_keys_from_a_pipe_and_its_commands_from_arguments(shell):
    await shell.execute("vim /tmp/f", b"ione\x1b:wq\n")
    await shell.execute("vim -c s/one/two/ -c wq /tmp/f")
    assert await shell.run("cat /tmp/f") == "two\n"
    assert (await shell.execute("vim /tmp/f", b"dd")).status == 1


@pytest.mark.parametrize("command", ["nano f", "vim f", "vi f"])
@pytest.mark.parametrize("seed", range(4))
async def test_no_keys_make_an_editor_fail(command, seed):
    """The test's shell fails at any internal fault."""
    keys = [*map(chr, range(128)), *"dcyjkwbpuGé漢\x1b\x1b\r\r", "\x1b[A", "\x1b[B", "\x1b[3~"]
    keys += [f"\x1b:{each}\r" for each in ("%d", "0r f", "%s/a*/&&/g", "g/e/j", "1m0", "$t0", "0d")]
    chance = random.Random(seed)
    shell = await editing(command, "one two\n\n\tthree (four)\n" * seed)
    for _ in range(150):
        typed = chance.choices([key for key in keys if key not in "\x18\x14Z!:"], k=6)
        await shell.type("".join(typed).encode())
        assert shell.terminal.raw
    await shell.close()

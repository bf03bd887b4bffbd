"""job_control.jsonl holds what Debian 12 showed for each line or key, without the echo."""

import asyncio
import json
import re
import signal
from pathlib import Path

import pytest

from shellgames.session.protocol import Mode

RECORDED = [
    *map(json.loads, Path(__file__).with_name("job_control.jsonl").read_text().splitlines())
]
SIGNALS = {"^C": signal.SIGINT, "^Z": signal.SIGTSTP}
PID = re.compile(r"(?<=\] )\d+$|(?<=\d\[)\d+", re.MULTILINE)


async def press(shell, keys, *, ends_in_prompt):
    if keys in SIGNALS:
        shell.signal(SIGNALS[keys])
    else:
        shell.send(b"" if keys == "^D" else f"{keys}\n".encode())
    if ends_in_prompt:
        return await shell.read()
    await asyncio.sleep(0.05)
    await shell.until(lambda: True)
    assert not (shell.terminal.want and shell.terminal.want.mode is Mode.COMMAND)
    shown = shell.terminal.output[1].decode()
    shell.terminal.output[1].clear()
    return shown


@pytest.mark.parametrize("steps", RECORDED, ids=lambda steps: steps[0]["keys"][:30])
async def test_jobs_stop_and_go_on_as_on_the_real_host(shell, steps):
    for step in steps:
        shown = await press(shell, step["keys"], ends_in_prompt=step["prompt"])
        assert PID.sub("PID", shown) == step["output"], step["keys"]


@pytest.mark.parametrize("turns", range(20, 26))
async def test_ctrl_c_is_not_lost_between_two_programs_of_a_loop(shell, turns):
    shell.send(b"while :; do /bin/true; done\n")
    for _ in range(turns):
        await asyncio.sleep(0)
    assert await shell.interrupt() == "\n"


async def test_a_hang_up_ends_stopped_jobs(shell):
    await press(shell, "sleep 99 | cat", ends_in_prompt=False)
    await press(shell, "^Z", ends_in_prompt=True)
    await shell.hang_up()
    await asyncio.sleep(0.05)
    assert not shell.session.context.running


@pytest.mark.parametrize(
    "job",
    [
        "(sleep 99)",
        "(sleep 99; :)",
        "{ sleep 99; :; }",
        "f() { sleep 99; :; }; f",
        "sleep 99 2>/dev/null | cat",
        "echo 'sleep 99' | sh",
    ],
)
async def test_a_job_whose_output_goes_elsewhere_lets_its_channel_end(shell, job):
    assert await shell.execute(f"{job} >/dev/null 2>&1 & echo left") == (b"left\n", b"", 0)

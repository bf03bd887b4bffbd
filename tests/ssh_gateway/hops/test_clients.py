"""ssh, scp and sftp say what OpenSSH's clients said on a real host, to its own sshd."""

import json
from pathlib import Path

import pytest

from tests.support.gateway import local_farm

CASES = [*map(json.loads, Path(__file__).with_name("clients.jsonl").read_text().splitlines())]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
async def test_a_recorded_case(tmp_path, case):
    async with (
        local_farm(tmp_path, logins=["root:reference", "deploy:reference"]) as farm,
        farm.terminal(password="reference") as terminal,
    ):
        for line in ["mkdir /tmp/w; cd /tmp/w", *case["setup"]]:
            await terminal.run(line)
        shown = [await terminal.run(step["input"]) for step in case["steps"]]
    assert "".join(shown).split("\n") == "".join(each["output"] for each in case["steps"]).split(
        "\n"
    )

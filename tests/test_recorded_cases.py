"""Every case in tests/cases was recorded from a real Debian 12 host."""

import json

import pytest

from tests.support.shell import CASES, replay_case

RECORDED = [
    pytest.param(case, id=case["id"])
    for path in sorted(CASES.glob("*.jsonl"))
    for case in map(json.loads, path.read_bytes().splitlines())
]


@pytest.mark.parametrize("case", RECORDED)
async def test_the_shell_answers_as_the_real_host_did(case):
    assert await replay_case(case) == []

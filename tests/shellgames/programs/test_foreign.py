"""An uploaded binary's fate follows from its ELF header."""

import struct

import pytest

from shellgames.events import BinaryRun

X86_64, ARM = 62, 40


def static_elf(processor, body=b""):
    size = 120 + len(body)
    fields = (b"\x7fELF\2\1\1", 2, processor, 1, 0x400078, 64, 0, 0, 64, 56, 1, 0, 0, 0)
    segment = struct.pack("<II6Q", 1, 5, 0, 0x400000, 0x400000, size, size, 0x1000)
    return struct.pack("<16sHHIQQQI6H", *fields) + segment + body


async def run_upload(shell, content):
    await shell.execute("cat > /tmp/bot; chmod +x /tmp/bot", content)
    return await shell.execute("/tmp/bot -x")


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (static_elf(ARM), 126),
        (static_elf(X86_64)[:80], 126),
        (static_elf(X86_64, b"abc")[:-1], 139),
    ],
    ids=["another processor", "cut in its headers", "cut in its code"],
)
async def test_an_unfit_binary_fails_and_is_logged(shell, content, status):
    assert (await run_upload(shell, content)).status == status
    assert [event.path for event in shell.logged(BinaryRun)] == ["/tmp/bot"]
    assert not shell.memory.machine.detached


async def test_a_miner_seems_to_run_until_it_is_killed(shell):
    assert (await run_upload(shell, static_elf(X86_64, b"stratum+tcp://"))).status == 0
    assert shell.memory.machine.detached[0].cpu_percent > 90
    assert await shell.run("ps -eo args | grep '^/tmp/bot'") == "/tmp/bot -x\n"
    assert await shell.run("pkill bot; pgrep -c bot") == "0\n"

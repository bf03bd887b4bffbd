import random
import shutil
import subprocess

import pytest

from shellgames.kernel.limits import Limits
from tests.support.shell import open_shell


@pytest.mark.skipif(not shutil.which("diff"), reason="needs GNU diff")
async def test_diff_finds_the_hunks_that_gnu_diff_finds(shell, tmp_path):
    generator = random.Random(2)
    for _ in range(60):
        for name in "ab":
            lines = "\n".join(generator.choices("abcdefgh", k=generator.randrange(1, 14)))
            (tmp_path / name).write_text(lines + "\n")
            await shell.execute(f"cat > /tmp/{name}", (tmp_path / name).read_bytes())
        real = subprocess.run(["diff", "a", "b"], cwd=tmp_path, capture_output=True, check=False)
        assert (await shell.execute("diff /tmp/a /tmp/b")).stdout == real.stdout


async def test_tail_follows_a_growing_file(shell):
    await shell.run("echo old > f")
    shell.send(b"tail -f f\n")
    await shell.until(lambda: b"old" in shell.terminal.output[1])
    await shell.execute("echo new >> f")
    await shell.until(lambda: b"new" in shell.terminal.output[1])
    assert (await shell.interrupt()).startswith("old\nnew\n")


@pytest.mark.parametrize("pager", ["less", "more"])
async def test_a_pager_shows_a_screen_at_a_time(shell, pager):
    await shell.run("seq 500 > f")
    first = await shell.run(f"{pager} f")
    assert "\n49\n" in first and "\n50\n" not in first
    assert "\n98\n" in await shell.type(b" ")
    await shell.type(b"q")
    assert await shell.run("echo back") == "back\n"


@pytest.mark.parametrize("flags", ["-n", "-r", "-rn", "-u", "-s -k1.1,1.1"])
async def test_sort_gives_the_same_when_it_has_to_pack_its_lines(flags):
    line = f"(seq 1 2 70000; seq 70000 -3 1; seq 30000) | sort {flags} | cksum"
    roomy, tight = [await open_shell(limits=Limits(memory_mb=size)) for size in (64, 6)]
    assert await tight.run(line) == await roomy.run(line)

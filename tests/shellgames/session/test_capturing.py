import base64
import gzip
import io
import random
import tarfile
import zipfile

import pytest

from shellgames.events import StateChanged
from shellgames.kernel.limits import Limits
from shellgames.session import capturing
from shellgames.session.ranges import Ranges
from tests.support.shell import open_shell

PAYLOAD = b"#!/bin/sh\nrm -f $0 # payload\n"
WRITE = r"printf '#!/bin/sh\nrm -f $0 # payload\n'"


def decoded(content):
    return f"echo {base64.b64encode(content).decode()} | base64 -d"


def tar_file():
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo("x")
        member.size = len(PAYLOAD)
        archive.addfile(member, io.BytesIO(PAYLOAD))
    return gzip.compress(content.getvalue())


def zip_file():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("x", PAYLOAD)
    return content.getvalue()


def contents(shell):
    return [b"".join(each.parts) for each in shell.captured]


ESCAPES = [
    f"{WRITE} > x",
    f"{WRITE} > x; chmod +x x; chattr +i x",
    f"{WRITE} > x; mv x y; rm y",
    f"mkdir d; {WRITE} > d/x; mv d e; rm -r e",
    f"{WRITE} > x; : > x",
    f"{WRITE} > x; cp /etc/hostname x",
    f"{WRITE} > x; {WRITE} | tr a-z A-Z > x",
    f"{WRITE} > x; echo other > y; mv y x",
    f"{WRITE} > x; truncate -s 3 x",
    f"{WRITE} > x; ln x y; rm x; echo gone > y",
    f"{WRITE} > x; sed -i s/payload/harmless/ x",
    f"{WRITE} > x; printf XX | dd of=x conv=notrunc status=none",
    f"{WRITE} > x; shred -zu x",
    f"{WRITE} > x; shred x",
    f"{WRITE} > x; gzip x",
    f"{WRITE} > x; chmod +x x; ./x",
    f"{WRITE} > x; cp x y; echo more >> x; rm x y",
    f"{WRITE} > /dev/shm/x; sh /dev/shm/x",
    f"exec 3> x; rm x; {WRITE} >&3; exec 3>&-",
    f"cp -r /etc e; for n in {{1..300}}; do echo $n > f$n; done; {WRITE} > x; rm x",
    r"echo -ne '#!/bin/sh\n' >> x; echo -ne 'rm -f $0' >> x; echo ' # payload' >> x; rm x",
    "cat > x <<'END'; rm x\n#!/bin/sh\nrm -f $0 # payload\nEND",
    f"{decoded(tar_file())} | tar xz; rm x",
    f"{decoded(zip_file())} > a.zip; unzip -q a.zip; rm x",
    f"{decoded(PAYLOAD)} | sh",
    f"{decoded(PAYLOAD)} | sudo bash -s -- argument",
    f"{decoded(PAYLOAD)} | bash -o pipefail",
    f"{decoded(PAYLOAD)} | busybox sh",
    f"bash <({decoded(PAYLOAD)})",
]


@pytest.mark.parametrize("line", ESCAPES, ids=lambda line: line.replace(WRITE, "WRITE")[-60:])
async def test_a_payload_is_captured_by_the_time_its_prompt_returns(shell, line):
    await shell.run(f"cd /tmp; {line}")
    assert PAYLOAD in contents(shell)


@pytest.mark.parametrize(
    "line",
    [
        "cp -r /etc /usr/sbin /tmp",
        "cat /etc/passwd > /tmp/a; cat /bin/ls > /tmp/b; cat /proc/version > /tmp/c",
        "tar c -C / etc/apt usr/bin/ls | tar x -C /tmp",
        "echo root:new | chpasswd; useradd -m eve; cp /etc/shadow /tmp; cat /etc/shadow > /tmp/s",
        "chmod 600 /etc/hosts; touch /etc/passwd /tmp/empty; mv /etc/hosts /tmp",
        "dd if=/dev/zero of=/tmp/z bs=1M count=100; truncate -s 1T /tmp/t",
    ],
)
async def test_the_decoys_own_files_and_their_copies_are_logged_but_not_captured(shell, line):
    await shell.run(line)
    assert shell.logged(StateChanged)
    assert shell.captured == []


async def test_a_file_that_grows_line_by_line_is_captured_a_few_times_and_whole(shell):
    for number in range(60):
        await shell.run(f"echo -ne '{number:03}' >> /tmp/x")
    whole = b"".join(b"%03d" % number for number in range(60))
    assert shell.drafts() == [whole] or whole in contents(shell)
    await shell.until(lambda: whole in contents(shell))
    assert len(shell.captured) < 8
    assert shell.drafts() == []


async def test_one_capture_is_enough_for_a_loop_that_writes_the_same_or_patches_new_bytes(shell):
    await shell.run("cd /tmp; for n in {1..50}; do echo same > a; done; seq 1000 > b")
    patch = "printf X | dd of=b bs=1 seek=$n conv=notrunc status=none"
    await shell.run(f"for n in {{0..49}}; do {patch}; done; rm b")
    assert contents(shell).count(b"same\n") == 1
    assert len(shell.captured) < 6
    assert contents(shell)[-1].startswith(b"X" * 50)


async def test_past_its_credit_a_large_file_is_captured_by_its_new_bytes(monkeypatch):
    monkeypatch.setattr(capturing, "RECAPTURE_BYTES_PER_S", 0)
    shell = await open_shell(limits=Limits(disk_mb=1))
    await shell.run("cd /tmp; head -c 900K /dev/urandom > x")
    await shell.run("for n in {1..40}; do echo new $n >> x; truncate -s 900K x; done")
    assert sum(map(len, contents(shell))) < 4 << 20
    for number in range(1, 41):
        assert any(each.endswith(b"new %d\n" % number) for each in contents(shell))
    assert shell.captured[-1].partial
    await shell.close()


async def test_a_flood_is_captured_without_its_repetitions(shell):
    await shell.run(f"cd /tmp; {WRITE} | dd of=x bs=1G seek=5 status=none")
    await shell.run("yes | head -c 80M > y")
    assert [(b"".join(each.parts), each.partial) for each in shell.captured] == [
        (PAYLOAD, True),
        (b"y\n" * 32768, True),
    ]


async def test_what_a_full_disk_refuses_is_captured():
    shell = await open_shell(limits=Limits(disk_mb=1))
    await shell.run("cd /tmp; head -c 2M /dev/urandom > filler")
    await shell.run("for n in 999 33 1; do while printf %${n}s >> last; do :; done; done")
    assert "No space left" in await shell.run(f"{WRITE} > x")
    assert PAYLOAD in contents(shell)
    await shell.run("printf one >> y; printf ' two' >> y; printf ' three' >> y; rm y")
    assert b"one two three" in contents(shell)
    await shell.close()


async def test_a_background_job_is_captured_logged_and_saved_with_no_further_line(shell):
    await shell.run(f"cd /tmp; (sleep 0.1; {WRITE} > x; sleep 99) &")
    await shell.until(lambda: PAYLOAD in contents(shell) and shell.logged(StateChanged))
    assert shell.logged(StateChanged)[-1].files == {"/tmp/x": "written"}
    assert any(record.content == PAYLOAD for record in shell.snapshot.values())


async def test_a_file_that_is_still_open_is_drafted_and_then_captured_when_the_session_closes():
    shell = await open_shell()
    await shell.run(f"exec 3> /tmp/x; {WRITE} >&3")
    assert shell.drafts() == [PAYLOAD]
    await shell.close()
    assert (contents(shell), shell.drafts()) == ([PAYLOAD], [])


def test_ranges_agree_with_a_set():
    chance = random.Random(0)
    for _ in range(200):
        ranges, offsets = Ranges(), set()
        for _ in range(6):
            start, stop = chance.randrange(30), chance.randrange(30)
            assert ranges.overlaps(start, stop) == bool(offsets & {*range(start, stop)})
            ranges.add(start, stop)
            offsets.update(range(start, stop))
            assert {n for each in ranges for n in range(*each)} == offsets
            assert ranges.size == len(offsets)

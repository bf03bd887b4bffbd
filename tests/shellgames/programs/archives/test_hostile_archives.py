"""Archives that are bombs, damaged, or aimed outside their directory."""

import bz2
import gzip
import io
import lzma
import random
import tarfile
import zipfile

import pytest

from shellgames.kernel.limits import Limits
from shellgames.memory.files import Files
from shellgames.memory.inode import ROOT
from tests.support.shell import open_shell

ZEROS = bytes(8 << 20)
PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
UNPACKERS = {"gz": "gunzip", "bz2": "bunzip2", "xz": "unxz"}


def tar_of(members, layout=tarfile.GNU_FORMAT):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", format=layout) as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def zip_of(members, method=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.fixture
async def holding():
    """Return a function that opens a shell in a directory with one file."""
    shells = []

    async def open_with(name, content, free_mb=None, **limits):
        shells.append(shell := await open_shell(limits=Limits(**limits)))
        await shell.run("mkdir /tmp/w; cd /tmp/w")
        Files(shell.memory.tree, ROOT).write(f"/tmp/w/{name}", content)
        if free_mb:
            shell.memory.tree.spare_blocks = free_mb << 8
        return shell

    yield open_with
    for shell in shells:
        await shell.close()


@pytest.mark.parametrize("suffix", PACKERS)
async def test_a_bomb_fills_the_disk_and_its_output_is_removed(holding, suffix):
    shell = await holding(f"bomb.{suffix}", PACKERS[suffix](ZEROS), free_mb=2)
    assert "No space left on device" in await shell.run(f"{UNPACKERS[suffix]} bomb.{suffix}")
    assert await shell.run("ls") == f"bomb.{suffix}\n"


async def test_a_bomb_that_goes_nowhere_runs_out_of_time(holding):
    shell = await holding("bomb.bz2", bz2.compress(ZEROS) * 20_000, cpu_seconds=0.2)
    assert "Killed" in await shell.run("bzcat bomb.bz2 > /dev/null")


async def test_a_tar_or_zip_bomb_fills_the_disk(holding):
    shell = await holding("a.tgz", gzip.compress(tar_of({"big": ZEROS})), free_mb=2)
    assert "big: Cannot write: No space left on device" in await shell.run("tar xf a.tgz")
    shell = await holding("a.zip", zip_of({"big": ZEROS}), free_mb=2)
    assert "write error (disk full?)" in await shell.run("unzip a.zip")


async def test_an_archive_of_many_files_meets_the_limit_on_files(holding):
    shell = await holding("a.tar", tar_of({f"f{n}": b"" for n in range(200)}), files=100)
    assert "f199: Cannot open: No space left on device" in await shell.run("tar xf a.tar")


async def test_a_zip_method_that_cannot_be_unpacked_in_steps_is_skipped(holding):
    shell = await holding("a.zip", zip_of({"big": b"x"}, zipfile.ZIP_BZIP2))
    assert "unsupported compression method" in await shell.run("unzip a.zip")


@pytest.mark.parametrize(("pack", "unpack"), [(tar_of, "tar xf"), (zip_of, "unzip")])
async def test_no_member_lands_above_the_working_directory(holding, pack, unpack):
    shell = await holding("a", pack({"../escaped": b"x", "/rooted": b"y"}))
    await shell.run(f"{unpack} a")
    assert await shell.run("cat rooted /rooted ../escaped 2>/dev/null") == "y"


@pytest.mark.parametrize("layout", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT, tarfile.USTAR_FORMAT])
async def test_long_names_are_read_in_each_tar_format(holding, layout):
    name = f"{'d' * 90}/{'é' * 40}"
    shell = await holding("a.tar", tar_of({name: b"text"}, layout))
    assert await shell.run(f"tar xvf a.tar; cat {name}") == f"{name}\ntext"


@pytest.mark.parametrize(("command", "module"), [("gzip", gzip), ("bzip2", bz2), ("xz", lzma)])
async def test_other_programs_can_read_what_is_compressed(shell, command, module):
    content = random.Random(1).randbytes(500) * 600
    packed = (await shell.execute(command, stdin=content)).stdout
    assert module.decompress(packed) == content
    assert (await shell.execute(f"{command} -d", stdin=packed)).stdout == content


@pytest.mark.parametrize(
    ("command", "sound"),
    [
        ("tar xvvf a; tar df a", tar_of({"d/f": b"text", "n" * 120: b""})[:3072]),
        ("unzip -o a; unzip -v a; zipinfo a", zip_of({"d/": b"", "d/f": b"text" * 9})),
        ("zcat a; gzip -l a; file -z a", gzip.compress(b"text" * 9)),
        ("bzcat a", bz2.compress(b"text")),
        ("xzcat a", lzma.compress(b"text")),
    ],
    ids=["tar", "zip", "gzip", "bzip2", "xz"],
)
async def test_a_damaged_archive_never_crashes_a_program(holding, command, sound):
    shell, chance = await holding("a", sound), random.Random(1)
    for _ in range(80):
        damaged = bytearray(sound)
        for _ in range(chance.randint(1, 3)):
            damaged[chance.randrange(len(damaged))] = chance.choice((0, 255, chance.randrange(256)))
        Files(shell.memory.tree, ROOT).write("/tmp/w/a", bytes(damaged))
        assert "Segmentation fault" not in await shell.run(command)

"""Packs, and their ways into a cache."""

import random
import shutil
import stat

import pytest

from cluster.cli import main
from shellgames.errors import OperatorError
from shellgames.images import Entry, cache, open_rootfs, transfer
from shellgames.images.pack import CHUNK_BYTES
from shellgames.images.trees import unpack
from shellgames.personas import load_persona, recipe_of
from tests.support.packs import add_pack

FILE, LINK = stat.S_IFREG | 0o4750, stat.S_IFLNK | 0o777


@pytest.mark.parametrize("size", [1, CHUNK_BYTES, 2 * CHUNK_BYTES + 5])
def test_any_part_of_a_file_can_be_read(empty_cache, size):
    chance = random.Random(size)
    content = chance.randbytes(size)
    rootfs = open_rootfs(add_pack({"/f": content}))
    (entry,) = rootfs.entries()
    assert rootfs.read(entry.digest) == content
    edges = [0, 1, CHUNK_BYTES - 1, CHUNK_BYTES, size, size + 1, chance.randrange(size)]
    for start in edges:
        for count in edges:
            assert rootfs.read(entry.digest, start, count) == content[start : start + count]


def test_unpacking_stays_inside_and_drops_setuid(tmp_path):
    inside, outside = tmp_path / "in", tmp_path / "out"
    inside.mkdir(), outside.mkdir()
    (outside / "secret").write_text("the host's")
    entries = [
        Entry("/link", LINK, target=str(outside)),
        Entry("/link/new", FILE),
        Entry("/hard", FILE, target="/link/secret"),
        Entry("/../out/up", FILE),
    ]
    unpack([(entry, b"the image's") for entry in entries], inside)
    assert [path.name for path in outside.iterdir()] == ["secret"]
    assert (inside / "hard").read_text() == "the image's"
    assert stat.S_IMODE((inside / "out/up").stat().st_mode) == 0o755


def test_an_image_is_carried_to_another_machine(empty_cache, tmp_path, capsys):
    file, key = tmp_path / "web.tar", recipe_of(load_persona("web")).key
    assert main(["image", "save", "web", "--to", str(file)]) == 2
    digest = add_pack({"/f": b"own"}, recipe=key, optional=add_pack({}, is_optional=True))
    assert main(["image", "save", "web", "--to", str(file)]) == 0
    shutil.rmtree(empty_cache)
    assert main(["image", "load", str(file)]) == main(["image", "build", "web"]) == 0
    capsys.readouterr()
    assert main(["image", "list"]) == 0
    assert [line.split()[:2] for line in capsys.readouterr().out.splitlines()[1:]] == [
        ["web:", f"{digest[:12]},"]
    ]


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: whole[:30_000],
        lambda whole: whole[:9000] + b"x" + whole[9001:],
        lambda _: b"not a tar file",
        lambda _: b"",
    ],
)
def test_a_damaged_copy_is_refused_whole(empty_cache, tmp_path, damage):
    digest = add_pack({"/f": b"own"}, optional=add_pack({}, is_optional=True))
    transfer.save(open_rootfs(digest).pack_files, tmp_path / "copy")
    shutil.rmtree(empty_cache)
    (tmp_path / "copy").write_bytes(damage((tmp_path / "copy").read_bytes()))
    with pytest.raises(OperatorError, match="copy it again"):
        transfer.load(tmp_path / "copy")
    assert not [*cache.packs()]


def test_a_data_directory_gives_its_packs_back_to_the_cache(empty_cache, tmp_path):
    path = cache.pack_path(add_pack({"/f": b"own"}))
    content = path.read_bytes()
    transfer.keep([path], tmp_path / "kept")
    shutil.rmtree(empty_cache)
    transfer.restore(tmp_path / "kept")
    assert path.read_bytes() == content

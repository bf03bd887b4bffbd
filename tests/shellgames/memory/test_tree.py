import contextlib
import copy
import os
import random

import pytest

from shellgames.kernel.streams import FileStream
from shellgames.memory import pages
from shellgames.memory.inode import ROOT
from shellgames.memory.pages import PAGE_BYTES
from shellgames.memory.records import Record
from shellgames.memory.tree import Quota
from tests.support.trees import TreeFiles, describe, empty_tree, random_operation


def shuffle(files, chance, steps=150):
    for _ in range(steps):
        name, arguments = random_operation(chance, permissions=True)
        with contextlib.suppress(OSError):
            getattr(files, name)(*arguments)


def random_image(chance):
    files = empty_tree()
    shuffle(files, chance)
    inodes = {number: inode for number, inode in files.tree.layer() if inode}
    renumbered = {number: index for index, number in enumerate(sorted(inodes), start=2)}
    for inode in inodes.values():
        inode.number, inode.parent = renumbered[inode.number], renumbered.get(inode.parent, 0)
        if inode.entries:
            inode.entries = {name: renumbered[child] for name, child in inode.entries.items()}
    return {inode.number: inode for inode in inodes.values()}


def open_stream(files, path, flags):
    return FileStream(files, files.open(path, flags), flags)


@pytest.mark.parametrize("seed", range(15))
def test_a_fork_its_parent_and_the_image_never_see_each_others_changes(seed):
    chance = random.Random(seed)
    image = random_image(chance)
    pristine = describe(empty_tree(image))
    parent = empty_tree(image)
    shuffle(parent, chance)
    child = TreeFiles(parent.tree.fork(), ROOT)
    for changed, untouched in ((parent, child), (child, parent)):
        before = copy.deepcopy(describe(untouched))
        shuffle(changed, chance)
        assert describe(untouched) == before
    assert describe(empty_tree(image)) == pristine


@pytest.mark.parametrize("seed", range(15))
def test_the_saved_changes_add_up_to_the_same_tree_and_the_same_use_of_the_quota(seed):
    chance = random.Random(seed)
    image, snapshot = random_image(chance), {}
    files = empty_tree(image)
    for _ in range(6):
        shuffle(files, chance, steps=60)
        changed = snapshot | files.tree.take_changes()
        snapshot = {key: record for key, record in changed.items() if record}
        restored = empty_tree(image)
        restored.tree.restore(snapshot)
        assert describe(restored) == describe(files)
        assert restored.tree.used_bytes == files.tree.used_bytes
        files = restored


async def test_an_open_file_outlives_its_name_but_is_not_saved():
    files = empty_tree()
    files.write("f", b"one ")
    writer = open_stream(files, "f", os.O_WRONLY | os.O_APPEND)
    reader = open_stream(files, "f", os.O_RDONLY)
    files.unlink("f")
    await writer.write(b"two")
    assert await reader.read() == b"one two"
    assert files.tree.take_changes()[f"inode/{reader.inode.number}"] is None
    writer.release()
    assert files.tree.used_bytes == len(b"one two")
    reader.release()
    assert files.tree.used_bytes == 0


async def test_a_sparse_file_takes_room_only_where_it_is_written():
    files = empty_tree(quota=Quota(bytes=100_000))
    files.write("f", b"abc")
    files.truncate("f", 10 << 30)
    stream = open_stream(files, "f", os.O_RDWR)
    assert await stream.read(5) == b"abc\0\0"
    stream.seek(10 << 30)
    await stream.write(b"far out")
    stream.seek((10 << 30) - 2)
    assert await stream.read() == b"\0\0far out"
    assert (files.stat("f").size, files.stat("f").blocks) == ((10 << 30) + 7, 16)


def test_the_quota_refuses_one_file_too_many_and_frees_what_is_removed():
    files = empty_tree(quota=Quota(inodes=3))
    files.create("a")
    files.create("b")
    with pytest.raises(OSError, match="No space left on device"):
        files.create("c")
    files.unlink("a")
    files.create("c")
    assert sorted(files.list(".")) == ["b", "c"]


def saved_bytes(delta):
    return sum(len(record.fields) + len(record.content) for record in delta.values() if record)


@pytest.mark.parametrize("ending", [b"", b"ab", b"ax"])
def test_repeated_bytes_cost_little_and_come_back_whole(ending):
    files, content = empty_tree(quota=Quota(bytes=1 << 19)), b"abc" * 3_000_000 + ending
    files.write("/f", content)
    saved = files.tree.take_changes()
    assert saved_bytes(saved) < 1 << 19
    restored = empty_tree()
    restored.tree.restore(saved)
    assert restored.read("/f") == content


def test_only_what_changed_of_a_large_file_is_saved_again():
    files = empty_tree()
    files.write("f", random.Random(0).randbytes(3 << 20))
    files.tree.take_changes()
    files.tree.fork()
    files.touch("f")
    files.rename("f", "g")
    assert saved_bytes(files.tree.take_changes()) < 1000
    files.write("g", b"more", append=True)
    files.write_at(files.find("g"), 100, b"patch")
    assert saved_bytes(files.tree.take_changes()) < PAGE_BYTES + 2000


@pytest.mark.parametrize("seed", range(8))
def test_large_files_match_a_plain_model_through_saves_forks_and_copies(seed, monkeypatch):
    monkeypatch.setattr(pages, "TABLE_PAGES", 2)
    chance, files, snapshot = random.Random(seed), empty_tree(), {}
    model = {name: bytearray() for name in "ab"}
    for name in model:
        files.create(name)
    for _ in range(120):
        name, other = chance.sample("ab", 2)
        at = max(0, chance.randrange(7) * PAGE_BYTES + chance.choice((0, 0, -1, 1, 5000)))
        action = chance.choice(["write"] * 4 + ["resize", "resize", "clone", "remove", "reload"])
        if action == "write":
            size = chance.choice((1, 5000, PAGE_BYTES, 3 * PAGE_BYTES))
            data = chance.choice((chance.randbytes(size), bytes(size), b"y" * size))
            files.write_at(files.find(name), at, data)
            model[name] = model[name].ljust(at, b"\0")
            model[name][at : at + size] = data
        elif action == "resize":
            files.truncate(name, at)
            model[name] = model[name][:at].ljust(at, b"\0")
        elif action == "clone":
            files.clone(files.find(other), files.find(name))
            model[name] = model[other].copy()
        elif action == "remove":
            files.unlink(name)
            files.create(name)
            model[name] = bytearray()
        if chance.random() < 0.2:
            TreeFiles(files.tree.fork(), ROOT).write(name, b"on a fork", append=True)
        if action == "reload" or chance.random() < 0.3:
            snapshot = {k: v for k, v in (snapshot | files.tree.take_changes()).items() if v}
        if action == "reload":
            before, files = files.tree, empty_tree()
            files.tree.restore(snapshot)
            assert files.tree.used_bytes == before.used_bytes
            assert files.tree.added_blocks == before.added_blocks
        assert {name: files.read(name) for name in model} == model
    for name in model:
        files.unlink(name)
    left = [key for key, value in (snapshot | files.tree.take_changes()).items() if value]
    assert (sorted(left), files.tree.used_bytes) == (["inode/2", "tree"], 0)
    assert files.tree.added_blocks == 0


@pytest.mark.parametrize(
    ("fields", "block", "content"),
    [
        ({}, b"abc" * 50_000, b"abc" * 50_000),
        ({"zeros": 5}, b"abc", b"abc" + bytes(5)),
        ({"repeated_to": 200_000}, b"abc" * 30_000, (b"abc" * 70_000)[:200_000]),
    ],
    ids=["large", "sparse", "repeated"],
)
def test_a_file_saved_before_pages_opens_and_is_saved_whole_at_its_next_change(
    fields, block, content
):
    files = empty_tree()
    files.create("f")
    snapshot, key = files.tree.take_changes(), f"inode/{files.find('f').number}"
    snapshot[key] = Record.of(snapshot[key].value() | fields, block)
    for _ in range(2):
        files = empty_tree()
        files.tree.restore(snapshot)
        assert files.read("f") == content
        files.touch("f")
        snapshot |= files.tree.take_changes()

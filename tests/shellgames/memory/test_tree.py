import contextlib
import copy
import errno
import os
import random

import pytest

from shellgames.kernel.streams import FileStream
from shellgames.memory.inode import ROOT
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


async def test_a_sparse_file_takes_no_room_until_it_is_written():
    files = empty_tree(quota=Quota(bytes=100))
    files.write("f", b"abc")
    files.truncate("f", 10 << 30)
    stream = open_stream(files, "f", os.O_RDWR)
    assert await stream.read(5) == b"abc\0\0"
    await stream.write(b"x")
    stream.seek((10 << 30) - 2)
    assert await stream.read() == b"\0\0"
    assert await stream.read() == b""
    with pytest.raises(OSError) as refusal:
        await stream.write(b"far out")
    assert refusal.value.errno == errno.ENOSPC
    assert (files.stat("f").size, files.tree.used_bytes) == (10 << 30, 6)


def test_the_quota_refuses_one_file_too_many_and_frees_what_is_removed():
    files = empty_tree(quota=Quota(inodes=3))
    files.create("a")
    files.create("b")
    with pytest.raises(OSError, match="No space left on device"):
        files.create("c")
    files.unlink("a")
    files.create("c")
    assert sorted(files.list(".")) == ["b", "c"]


@pytest.mark.parametrize(("ending", "is_small"), [(b"", True), (b"ab", True), (b"ax", False)])
def test_a_flooded_file_is_saved_as_one_block_and_comes_back_whole(ending, is_small):
    files, content = empty_tree(), b"abc" * 3_000_000 + ending
    files.write("/f", content)
    saved = files.tree.take_changes()
    assert (sum(len(record.content) for record in saved.values()) < 1 << 20) == is_small
    restored = empty_tree()
    restored.tree.restore(saved)
    assert restored.read("/f") == content


def test_a_frozen_file_is_saved_without_a_second_copy_and_later_writes_leave_that_alone():
    tree = empty_tree().tree
    number = tree.create(0o100644, 0, 0, 0.0).number
    kept = tree.splice(number, 0, b"uploaded").freeze()
    assert tree.take_changes()[f"inode/{number}"].content is kept
    assert tree.splice(number, 0, b"UP").data == b"UPloaded"
    assert kept == b"uploaded"

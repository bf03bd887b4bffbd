"""What the real host cannot show: limits, listed files, and the rights of a real root."""

import random

import pytest

from shellgames.kernel.limits import Limits
from tests.support.shell import open_shell

AWKWARD_WORDS = (
    *("''", "f", "d", "l", "d/", "nope", "/proc/self", "/dev/null", "$'\\377'", "'{0}%s\\'", "²"),
    *("0", "1", "-1", "+1", "9" * 30, "1G", "u+s", "root", "@-99999999999", "%999999999s", "'%.'"),
)
OPTIONS = {
    "ls": "-l -R -i -s -F -v -m -x -w -T -L --color --block-size --time-style --quoting-style",
    "cp": "-r -a -b -l -s -t -T -f -L --parents --attributes-only",
    "mv": "-b -t -T -u -v",
    "ln": "-s -r -f -b -t -L",
    "install": "-d -D -m -o -t -C",
    "find": "-size -mtime -perm -printf -regex -newermt -ls -delete -type -used -o ! -fstype",
    "du": "-a -d -t -B -L --time --exclude -X",
    "stat": "-c -f -t -L --printf",
    "date": "-d -r -f -I -u",
    "touch": "-d -t -r -h",
    "chmod": "-R -v",
    "chown": "-R -v -h",
    "truncate": "-s -r -o",
    "fallocate": "-l -o",
    "mkdir": "-p -m",
    "mktemp": "-p -t --suffix",
    "realpath": "-m -s --relative-to",
    "namei": "-l",
    "file": "-z -i -L -f",
    "gzip": "-d -l -f -r -S -N -k",
    "tar": "-cf -tf -rf -C -T -z --mtime --mode --remove-files",
}


async def test_a_copy_of_the_whole_system_takes_no_room(shell):
    assert await shell.run("cp -r /usr/bin /tmp/bin; /tmp/bin/basename a/b") == "b\n"
    assert shell.memory.tree.used_bytes < 1 << 20


async def test_an_immutable_file_resists_root_until_the_flag_is_cleared(shell):
    await shell.run("cd /tmp; echo key > f; chattr +ia f")
    assert await shell.run("lsattr f") == "----ia--------e------- f\n"
    assert await shell.run("rm -f f") == "rm: cannot remove 'f': Operation not permitted\n"
    assert await shell.run("chattr -ia f && rm f; echo $?") == "0\n"


@pytest.mark.parametrize("line", ["dd if=/dev/zero of=f bs=4G", "cp /dev/zero f", "tar cf f /usr"])
async def test_endless_writing_fills_the_disk(line):
    shell = await open_shell(limits=Limits(disk_mb=2))
    await shell.run("fallocate -l $(($(df --output=avail / | tail -1) - 5000))K filler")
    assert "No space left on device" in await shell.run(line)
    assert int(await shell.run("df --output=avail / | tail -1")) < 64
    await shell.close()


async def test_repeated_bytes_take_disk_space_and_hardly_any_quota(shell):
    used = "df --output=used / | tail -1"
    before = int(await shell.run(used))
    assert await shell.run("dd if=/dev/zero of=/tmp/z bs=1M count=400 status=none") == ""
    assert int(await shell.run(used)) - before == 400 << 10
    assert shell.memory.tree.used_bytes < 1 << 18
    await shell.run("rm /tmp/z")
    assert int(await shell.run(used)) == before


async def test_the_deepest_possible_tree_can_be_walked_and_removed(shell):
    await shell.run(f"cd /tmp; mkdir -p {'d/' * 400}")
    assert await shell.run("find d | wc -l; du -s d; rm -r d; echo $?") == "400\n1600\td\n0\n"


async def test_ls_fits_its_columns_to_the_terminal(shell):
    await shell.run("mkdir /tmp/w; cd /tmp/w; touch name{10..29}")
    narrow = await shell.run("ls -w 30")
    shell.resize(30, 24)
    assert await shell.run("ls") == narrow
    assert narrow.count("\n") == 7


@pytest.mark.parametrize("name", OPTIONS)
async def test_no_mix_of_options_and_awkward_words_crashes_a_program(shell, name):
    chance, words = random.Random(name), OPTIONS[name].split() * 2 + list(AWKWARD_WORDS)
    for _ in range(40):
        line = f"{name} {' '.join(chance.choices(words, k=chance.randint(1, 5)))}"
        setup = "cd /; rm -rf /tmp/w; mkdir -p /tmp/w/d; cd /tmp/w; echo x > f; ln -s f l"
        assert "Segmentation" not in await shell.run(f"{setup}; {line} < f 2>&1 | head -c 99"), line


async def test_a_copy_of_a_file_that_names_the_host_names_it_too(shell):
    copied = await shell.run("cp /etc/hostname /tmp/h; cat /tmp/h")
    assert copied == f"{shell.memory.machine.hostname}\n"


async def test_directories_of_the_image_are_not_read_in_sorted_order(shell):
    names = (await shell.run("ls -1U /etc")).split()
    assert names not in (sorted(names), sorted(names, reverse=True))


async def test_files_that_one_program_makes_at_once_have_one_time(shell, monkeypatch):
    monkeypatch.setattr("shellgames.memory.files.TICK_S", 60)
    await shell.run("mkdir /tmp/w; cd /tmp/w; touch a b; touch c")
    assert await shell.run("ls -t") == "c  a  b\n"

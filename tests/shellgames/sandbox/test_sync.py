import pytest

from shellgames.kernel.limits import Limits
from shellgames.memory.inode import ROOT
from shellgames.memory.tree import Quota
from shellgames.sandbox.mirror import Mirror
from shellgames.sandbox.report import Report
from tests.support.sandbox import really

SETUP = (
    "mkdir -p /srv/t/d/e /srv/t/old; cd /srv/t; echo one > a; echo two > b; echo in > d/e/f;"
    "echo x > old/x; ln a hard; ln -s a soft; echo same > same; chown -R deploy: d b"
)
CHANGES = (
    "echo more >> hard; mv d moved; mv a tmp; mv b a; mv tmp b; rm -r old; echo file > old;"
    "chmod 4711 a; mkdir -m 500 ro; ln -s /etc/shadow link; echo new > n; ln n n2; mkfifo p;"
    "printf x > \"$(printf 'odd\\377')\"; touch -d 2020-01-02 same; rm soft; mkdir soft;"
    "chown 33:4 n; chgrp -R 33 moved/e; chown -h 1000 link; truncate -s 5000 sparse"
)
LISTING = (
    "find . -printf '%p %M %u:%g %l' \\( -type f -printf ' %n %s ' -exec cat {} \\; -o -true \\)"
    " -printf '\\n' | sort; date -r same"
)


async def test_changes_come_back_as_the_exact_route_makes_them(sandboxed, shell):
    contained = await sandboxed()
    await contained.run(SETUP)
    await shell.run(SETUP)
    assert await contained.run(really(CHANGES)) == await shell.run(CHANGES) == ""
    assert await contained.run(LISTING) == await shell.run(LISTING)


async def test_edits_that_hide_themselves_or_replace_the_file_come_back_whole(sandboxed):
    shell = await sandboxed()
    await shell.run(
        "echo old | tee dated saved locked; chown deploy: saved; chmod 440 saved locked"
    )
    before = await shell.run("stat -c '%n %U:%G %a' saved locked; date -r dated")
    script = (
        "touch -r dated t; echo new > dated; touch -r t dated; echo new > locked;"
        "echo new > t; chmod --reference saved t; mv t saved"
    )
    assert await shell.run(really(script)) == ""
    assert await shell.run("cat dated saved locked") == "new\n" * 3
    assert await shell.run("stat -c '%n %U:%G %a' saved locked; date -r dated") == before


async def test_reading_back_follows_no_link_and_opens_no_fifo_or_device(sandboxed):
    shell = await sandboxed()
    await shell.run("mkdir d; echo 1 | tee a b c d/f")
    script = "rm -r a b c d; ln -s /dev/zero a; mkfifo b; ln -s /usr/bin/env c; ln -s /proc d"
    assert await shell.run(really(script)) == ""
    assert await shell.run("stat -c '%F %s' a b c d") == (
        "symbolic link 9\nfifo 0\nsymbolic link 12\nsymbolic link 5\n"
    )


async def test_changes_go_in_as_the_exact_route_made_them(sandboxed):
    shell = await sandboxed()
    await shell.run(f"{SETUP}; python3 -c pass; {CHANGES}")
    listing = "ls -R; stat -c '%n %A' [!r]*; stat -c %h b n; cat a b hard n2 old moved/e/f"
    assert await shell.run(really(f"({listing}) | cat")) == await shell.run(f"({listing}) | cat")


async def test_files_can_be_written_all_over_the_tree(sandboxed):
    shell = await sandboxed()
    paths = "/etc/x /opt/x /usr/local/bin/x /var/www/x /x /usr/bin/x /usr/share/x"
    await shell.run(really(f"for p in {paths}; do echo $p > $p; done"))
    assert (await shell.run(f"cat {paths}")).split() == paths.split()
    await shell.run("echo own > /usr/lib/mine; echo changed > /usr/bin/tac")
    assert await shell.run(really("cd /usr; cat lib/mine bin/tac")) == "own\nchanged\n"


async def test_a_user_keeps_to_their_own_rights(sandboxed):
    shell = await sandboxed("deploy")
    before = await shell.run("ls -l /etc/passwd /etc/shadow; md5sum /etc/passwd")
    assert "Permission denied" in await shell.run(really("cat /etc/shadow"))
    tamper = (
        "chmod 777 /etc /etc/shadow /etc/passwd; grep -c root /etc/shadow; echo x >> /etc/passwd"
    )
    assert await shell.run(really(f"{tamper.replace('grep -c root', 'tr -d -c a-z <')}")) == ""
    assert "not permitted" in await shell.run(really("touch mine; chown 0 mine"))
    assert await shell.run("stat -c %U mine") == "deploy\n"
    assert await shell.run("ls -l /etc/passwd /etc/shadow; md5sum /etc/passwd") == before
    assert await shell.run(really("tail -1 /etc/passwd")) == await shell.run("tail -1 /etc/passwd")


async def test_what_comes_back_keeps_to_the_quota(sandboxed):
    shell = await sandboxed(limits=Limits(disk_mb=1))
    await shell.run(really("truncate -s 100G huge"))
    assert await shell.run("stat -c %s huge") == f"{100 << 30}\n"
    await shell.run(really("head -c 3000000 /dev/zero | tee big > bigger"))
    assert 0 < shell.memory.tree.used_bytes <= 1 << 20
    assert "No space left" in await shell.run(really("head -c 90000000 /dev/zero > big"))


async def test_only_differences_are_sent(shell):
    mirror = Mirror(shell.memory.tree, ROOT)
    assert sum(map(bool, mirror.differences(()))) > 100
    await shell.run("echo secret > f; cat /etc/passwd")
    [frame] = filter(None, mirror.differences(()))
    assert frame.endswith(b"secret\n")
    assert [*mirror.differences(())] == []


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": "gone", "path": "relative"},
        {"kind": "gone", "path": "/a\0b"},
        {"kind": "entry", "path": "/a", "mode": "x", "mtime": 0, "chmod": True, "rewritten": True},
        {"kind": "gone", "path": "/" + "a" * 5000},
    ],
)
def test_a_false_report_is_refused(fields):
    with pytest.raises(ValueError):
        Report(Quota(bytes=1000, inodes=10)).add(fields, b"")

"""Files: the sandbox and the shell each see what the other does."""

import re

from shellgames.kernel.limits import Limits
from tests.support.sandbox import python

SETUP = (
    "mkdir -p /srv/t/d/e /srv/t/old; cd /srv/t; echo one > a; echo two > b; echo in > d/e/f;"
    "echo x > old/x; ln a hard; ln -s a soft; echo same > same; chown -R deploy: d b"
)
# Each change as the shell makes it, and as Python does.
CHANGES = {
    "echo more >> hard": "print('more', file=open('hard', 'a'))",
    "mv d moved; mv a tmp; mv b a": "rename('d', 'moved'); rename('a', 'tmp'); rename('b', 'a')",
    "rm -r old; echo file > old": "shutil.rmtree('old'); print('file', file=open('old', 'w'))",
    "chmod 4711 a; mkdir -m 500 ro": "chmod('a', 0o4711); mkdir('ro', 0o500)",
    "ln -s /etc/shadow link; mkfifo p": "symlink('/etc/shadow', 'link'); mkfifo('p')",
    "echo new > n; ln n n2": "print('new', file=open('n', 'w')); link('n', 'n2')",
    "printf x > $'odd\\377'": "open(b'odd\\377', 'w').write('x')",
    "touch -d @86400 same": "utime('same', (86400, 86400))",
    "rm soft; mkdir soft": "unlink('soft'); mkdir('soft')",
    "chown 33:4 n; chown -h 1000 link": "chown('n', 33, 4); lchown('link', 1000, -1)",
    "truncate -s 5000 sparse": "open('sparse', 'w').truncate(5000)",
}
IN_SHELL = "; ".join(CHANGES)
IN_PYTHON = python("; ".join(["import shutil; from os import *; del open", *CHANGES.values()]))
LISTING = (
    "find . -printf '%p %M %u:%g %l' \\( -type f -printf ' %n %s ' -exec cat {} \\; -o -true \\)"
    " -printf '\\n' | sort; date -r same"
)
WALK = python(
    "import pathlib; [print(ascii(str(p)), p.is_symlink() and p.readlink(), p.is_dir(),"
    "p.is_fifo(), p.lstat()[4:6], p.is_file() and not p.is_symlink() and p.read_bytes())"
    "for p in sorted(pathlib.Path().rglob('*'))]"
)


async def test_changes_cross_in_both_directions(sandboxed):
    by_python, by_shell = await sandboxed(), await sandboxed()
    await by_python.run(SETUP)
    await by_shell.run(f"{SETUP}; {WALK}")  # so that its sandbox has the files from before
    assert await by_python.run(IN_PYTHON) == await by_shell.run(IN_SHELL) == ""
    assert await by_python.run(LISTING) == await by_shell.run(LISTING)
    seen = await by_shell.run(WALK)
    assert "'tmp' False False False (0, 0) b'one\\nmore\\n'" in seen
    assert await by_python.run(WALK) == seen


async def test_files_can_be_written_all_over_the_tree_and_in_ways_that_hide(sandboxed):
    shell = await sandboxed()
    paths = ["/etc/x", "/x", "/dev/shm/x", "/usr/bin/x", "/usr/share/doc/bash/x", "/usr/bin/tac"]
    await shell.run(python(f"[print(p, file=open(p, 'w')) for p in {paths}]"))
    assert (await shell.run(f"cat {' '.join(paths)}")).split() == paths
    backdate = "import os; t = os.stat('/x'); open('/x', 'r+').write('!'); os.utime('/x', t[7:9])"
    assert await shell.run(f"{python(backdate)}; cat /x") == "!x\n"


async def test_a_running_program_and_the_shell_see_each_others_writes(sandboxed):
    shell = await sandboxed()
    code = (
        "import time; f = open('in'); print('up', file=open('out', 'w'), flush=True);"
        "[time.sleep(.05) for _ in iter(f.read, 'go')]; log = open('out', 'a', 1);"
        "print('went', file=log); time.sleep(99)"
    )
    await shell.run(f"touch in; {python(code)} & until grep -qs up out; do sleep 0.05; done")
    await shell.run("printf go >> in; until grep -q went out; do sleep 0.05; done")
    assert await shell.run("cat out") == "up\nwent\n"


async def test_a_payload_is_captured_though_it_is_removed_or_its_session_closes(sandboxed):
    shell = await sandboxed()
    code = (
        "import os, time; open('a', 'w').write('first'); os.unlink('a');"
        "os.write(os.open('b', os.O_CREAT | os.O_WRONLY), b'second'); print(flush=True);"
        "time.sleep(99)"
    )
    await shell.run(f"mkfifo up; {python(code)} > up & read < up")
    await shell.close()
    assert {b"first", b"second"} <= {b"".join(each.parts) for each in shell.captured}


async def test_a_user_keeps_to_their_own_rights(sandboxed):
    shell = await sandboxed("deploy")
    look = "ls -l /etc/passwd /etc/shadow; md5sum /etc/passwd"
    before = await shell.run(look)
    code = """
import os
for tamper in (lambda: os.chmod('/etc/shadow', 0o777), lambda: print(open('/etc/shadow').read()),
               lambda: os.chmod('/etc/passwd', 0o777), lambda: open('/etc/passwd', 'a').write('x'),
               lambda: open('mine', 'w'), lambda: os.chown('mine', 0, 0)):
    try: tamper()
    except PermissionError: pass
"""
    assert await shell.execute(python(code)) == (b"", b"", 0)
    assert await shell.run("stat -c %U mine") == "deploy\n"
    assert await shell.run(look) == before
    last_line = python("print(open('/etc/passwd').readlines()[-1], end='')")
    assert await shell.run(last_line) == await shell.run("tail -1 /etc/passwd")


async def test_what_comes_back_keeps_to_the_quota(sandboxed):
    shell = await sandboxed(limits=Limits(disk_mb=1))
    await shell.run(python("import os; open('big', 'wb').write(os.urandom(3 << 20))"))
    assert shell.memory.tree.used_bytes <= 1 << 20


READ_AT_ONCE = """
import hashlib, threading, time
def read(name, delay):
    time.sleep(delay)
    print(name, hashlib.md5(open(name, "rb").read()).hexdigest() + "\\n", end="")
for name in "abcd":
    threads = [threading.Thread(target=read, args=(name, n * 0.01)) for n in range(6)]
    [each.start() for each in threads]
    [each.join() for each in threads]
"""


async def test_a_large_file_that_several_open_at_once_arrives_whole(sandboxed):
    shell = await sandboxed()
    await shell.execute("seq 1000000 | tee a b c > d")
    digest = (await shell.execute("md5sum a")).stdout.split()[0]
    result = await shell.execute("python3 -", stdin=READ_AT_ONCE.encode())
    assert re.findall(rb"[0-9a-f]{32}", result.stdout) == [digest] * 24

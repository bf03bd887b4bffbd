"""Images, decoys, and what a view shows and saves."""

import gzip
import pickle
import random
import re
import shutil
import subprocess
import time

import pytest

from shellgames.events import BaitRead
from shellgames.kernel.network import interfaces, listening
from shellgames.kernel.processes import daemons
from shellgames.memory.bait import secret_fields
from shellgames.memory.files import Files
from shellgames.memory.image import Image
from shellgames.memory.inode import ROOT, Listed
from shellgames.memory.packages import with_dependencies
from shellgames.memory.tree import Quota
from shellgames.personas import (
    build_image,
    derive_decoy,
    load_persona,
    open_view,
    packages,
    shipped_personas,
)
from shellgames.personas.content import program_origin
from shellgames.personas.filler import is_text, make_up
from shellgames.personas.listing import Listing
from tests.support.shell import image_of, new_memory


def files_of(memory):
    return Files(memory.tree, ROOT)


def fingerprint(secret, address):
    image = image_of("web")
    memory = open_view(image, derive_decoy(secret, address, image.persona), {}, Quota())
    files = files_of(memory)
    return (
        *map(files.read, ("/etc/machine-id", "/etc/shadow", "/etc/fstab", "/var/www/shop/.env")),
        *(files.stat("/etc/passwd").mtime, files.stat("/bin/ls").ctime),
        *(interfaces(memory.machine)[1].mac, memory.machine.boot_time),
    )


def test_a_persona_always_builds_to_the_same_image_which_survives_storage():
    image = image_of("web")
    assert build_image(load_persona("web")).digest == image.digest != image_of("gpu").digest
    loaded = Image.load(image.dump())
    assert loaded.digest == image.digest
    assert (loaded.persona, loaded.packages) == (image.persona, image.packages)
    assert list(map(repr, loaded.inodes.values())) == list(map(repr, image.inodes.values()))


@pytest.mark.parametrize("other", [(b"one", "192.0.2.2"), (b"two", "192.0.2.1")])
def test_another_address_or_secret_shares_no_fingerprint(other):
    first = fingerprint(b"one", "192.0.2.1")
    assert first == fingerprint(b"one", "192.0.2.1")
    assert all(a != b for a, b in zip(first, fingerprint(*other), strict=True))


@pytest.mark.parametrize("address", ["127.0.0.1", "2001:db8::5", "0.0.0.0"])
def test_a_decoy_without_a_fit_address_shows_a_private_one(address):
    decoy = derive_decoy(b"one", address, image_of("web").persona)
    assert str(decoy.interface.ip).startswith("10.")
    assert {pickle.loads(pickle.dumps(decoy))} == {decoy}


@pytest.mark.parametrize("persona", shipped_personas())
def test_a_shipped_persona_hangs_together(persona):
    memory = new_memory(persona)
    files, tasks = files_of(memory), daemons(memory.machine)
    assert len({task.pid for task in tasks}) == len(tasks)
    assert [task for task in tasks if task.argv and not files.probe(task.executable)] == []
    assert len(secret_fields(memory.machine.image)) >= 2
    for inode in map(memory.tree.localized, memory.machine.image.inodes.values()):
        assert max(inode.mtime, inode.ctime) <= time.time()
        assert not re.search(rb"\{\{[a-z_]{3,}[ }]", inode.data[:])
        assert memory.accounts.user(inode.uid)
        assert memory.accounts.group(inode.gid)


def test_the_web_server_has_the_programs_that_are_promised():
    files = files_of(new_memory())
    for name in ("bin/systemctl", "bin/journalctl", "bin/dmesg", "sbin/nginx", "bin/php"):
        assert files.stat(f"/usr/{name}").permissions & 0o111


def test_looking_around_saves_nothing_and_a_fork_changes_nothing():
    memory = new_memory()
    pids = [memory.machine.next_pid() for _ in range(50)]
    assert pids == sorted(set(pids))
    memory.fork().machine.stop_service("nginx")
    assert memory.machine.services["nginx"].running
    assert memory.take_changes() == {}


def test_a_saved_view_keeps_its_past_for_a_year(monkeypatch):
    memory = new_memory()
    memory.machine.stop_service("cron")
    changed, now = files_of(memory).stat("/var/www/shop/.env").mtime, time.time()
    monkeypatch.setattr(time, "time", lambda: now + 365 * 86400)
    later = new_memory(snapshot=memory.take_changes())
    assert later.machine.boot_time == memory.machine.boot_time
    assert files_of(later).stat("/var/www/shop/.env").mtime == changed
    assert 80_000 <= new_memory().machine.uptime_s < 204 * 86400


def test_a_package_brings_its_files_account_and_service_and_takes_them_away():
    memory = new_memory()
    offered = packages.on_offer(memory.machine)
    for package in with_dependencies(["redis-server"], offered, memory.machine.packages):
        list(packages.install(memory, package))
    memory = new_memory(snapshot=memory.take_changes())
    assert files_of(memory).stat("/usr/bin/redis-cli").size > 100_000
    assert memory.accounts.user("redis")
    assert 6379 in [socket.port for socket in listening(memory.machine)]
    list(packages.remove(memory, "redis-server"))
    assert not files_of(memory).probe("/usr/bin/redis-server", follow=False)
    assert 6379 not in [socket.port for socket in listening(memory.machine)]


@pytest.mark.parametrize("origin", ["/usr/bin/x", "/a.gz", "/a.png", "/etc/a", "/usr/sbin/service"])
@pytest.mark.parametrize("size", [1, 2, 33, 1100, 16412, 16413, 70_001])
def test_made_up_content_has_its_listed_size_however_it_is_read(origin, size):
    content, choose = make_up(Listed(origin, size)), random.Random(size).randrange
    whole = content.read()
    assert len(whole) == size
    for start, count in [(choose(size + 9), choose(size + 9)) for _ in range(20)]:
        assert content.read(start, count) == whole[start : start + count]
    assert is_text(origin) == (origin in ("/etc/a", "/usr/sbin/service"))
    if origin.endswith(".gz") and size > 32:
        assert gzip.decompress(whole).startswith(b"# a\n")


@pytest.mark.parametrize("rootfs", [None, Listing(["linux-image-cloud-amd64"])])
def test_only_a_whole_copy_of_a_program_is_identified(rootfs):
    image = build_image(load_persona("web"), rootfs) if rootfs else image_of("web")
    memory = open_view(image, new_memory().machine.decoy, {}, Quota())
    files, content = files_of(memory), files_of(memory).read("/bin/ls")

    def identify(copy):
        files.write("/tmp/copy", copy)
        return program_origin(memory, files.stat("/tmp/copy"))

    assert identify(content) == identify(content + b"\n") == "/usr/bin/ls"
    assert identify(content[:-1]) is identify(content[:64] + bytes(len(content))) is None


async def test_reading_bait_is_logged_even_after_it_was_moved(shell):
    await shell.run("ls -l /root/.my.cnf; cat /etc/passwd; echo >> /root/.my.cnf")
    assert shell.logged(BaitRead) == []
    await shell.run("cat /var/www/shop/.env; mv /root/.my.cnf /tmp/a; grep x < /tmp/a")
    assert shell.logged(BaitRead) == [BaitRead("/var/www/shop/.env"), BaitRead("/tmp/a")]


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs OpenSSH's ssh-keygen")
def test_openssh_reads_a_bait_key(tmp_path):
    files, key = files_of(new_memory()), tmp_path / "key"
    key.touch(0o600)
    key.write_bytes(files.read("/home/deploy/.ssh/id_ed25519"))
    public = subprocess.check_output(["ssh-keygen", "-yf", key])
    assert public.split()[:2] == files.read("/home/deploy/.ssh/id_ed25519.pub").split()[:2]

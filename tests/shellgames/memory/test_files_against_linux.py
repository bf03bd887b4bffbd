"""Random file operations must end as they do on the real kernel, errno for errno."""

import contextlib
import errno
import os
import random
import stat

import pytest

from shellgames.memory.inode import ROOT, Credentials
from tests.support.trees import describe, empty_tree, random_operation

STEPS = 400
OTHERS = [Credentials(1000, 1000, (1000,)), Credentials(1001, 1001, (1001, 1000))]


class Linux:
    """The methods of `Files`, as system calls below the working directory."""

    make_directory = staticmethod(os.mkdir)
    remove_directory = staticmethod(os.rmdir)
    read_link = staticmethod(os.readlink)
    unlink, rename, symlink = map(staticmethod, (os.unlink, os.rename, os.symlink))
    chmod, chown, list = map(staticmethod, (os.chmod, os.chown, os.listdir))

    def link(self, source, path):
        os.link(source, path, follow_symlinks=False)

    def read(self, path):
        with open(path, "rb") as file:
            return file.read()

    def write(self, path, content, append=False):
        with open(path, "ab" if append else "wb") as file:
            file.write(content)

    def truncate(self, path, size):
        os.close(os.open(path, os.O_WRONLY))
        os.truncate(path, size)

    def create(self, path):
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))

    def touch(self, path):
        os.utime(path)


def outcome(system, name, arguments):
    try:
        result = getattr(system, name)(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
    return sorted(result) if isinstance(result, list) else result


def describe_linux(path="."):
    found = {}
    for entry in os.scandir(path):
        info = entry.stat(follow_symlinks=False)
        if stat.S_ISDIR(info.st_mode):
            found[entry.path] = (info.st_mode, info.st_uid, info.st_gid)
            found |= describe_linux(entry.path)
        else:
            link = entry.is_symlink()
            content = os.readlink(entry.path).encode() if link else Linux().read(entry.path)
            found[entry.path] = (info.st_mode, info.st_uid, info.st_gid, info.st_nlink, content)
    return found


@contextlib.contextmanager
def really_acting_as(who):
    groups = os.getgroups()
    os.setgroups(who.groups)
    os.setegid(who.gid)
    os.seteuid(who.uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(groups)


@pytest.fixture
def sandbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.chmod(0o777)
    umask = os.umask(0o022)
    yield
    os.umask(umask)


def compare(seed, users, acting_as):
    chance, tree = random.Random(seed), empty_tree()
    for step in range(STEPS):
        who = chance.choice(users)
        files = tree.acting_as(who)
        name, arguments = random_operation(chance, permissions=len(users) > 1)
        if name == "link" and who in OTHERS:
            continue  # depends on the host's fs.protected_hardlinks
        with acting_as(who):
            expected = outcome(Linux(), name, arguments)
        assert outcome(files, name, arguments) == expected, (step, who, name, arguments)
    assert describe(tree) == describe_linux()


@pytest.mark.parametrize("seed", range(20))
def test_one_user_gets_the_results_of_the_real_kernel(sandbox, seed):
    compare(seed, [Credentials(os.geteuid(), os.getegid())], contextlib.nullcontext)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as several users")
@pytest.mark.parametrize("seed", range(20))
def test_several_users_meet_the_permissions_of_the_real_kernel(sandbox, seed):
    compare(seed, [ROOT, *OTHERS], really_acting_as)

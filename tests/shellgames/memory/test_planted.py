"""What counts as a planted credential, and what then matches it."""

import base64

import pytest
from passlib.hash import des_crypt, md5_crypt, sha512_crypt

from shellgames.memory.planted import Planted, matches, planted_credentials
from tests.support.shell import open_shell

KEY = "AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"


def opened_by(shell, secret):
    return {each.user for each in planted_credentials(shell.memory) if matches(each, secret)}


async def test_an_untouched_or_merely_rewritten_machine_has_nothing_planted(shell):
    assert planted_credentials(shell.memory) == frozenset()
    await shell.run("useradd bob; echo >> /etc/shadow; touch ~/.ssh/authorized_keys")
    assert planted_credentials(shell.memory) == frozenset()


async def test_a_changed_password_matches_until_it_is_locked(shell):
    await shell.run("echo root:hunter2 | chpasswd")
    assert opened_by(shell, "hunter2") == {"root"}
    assert opened_by(shell, "hunter3") == set()
    await shell.run("passwd -l root")
    assert opened_by(shell, "hunter2") == set()


async def test_a_key_matches_raw_or_in_base64_unless_it_is_commented_out(shell):
    await shell.run(f"mkdir -p ~/.ssh; echo 'no-pty ssh-ed25519 {KEY} x' >> ~/.ssh/authorized_keys")
    assert planted_credentials(shell.memory) == {Planted("root", "key", KEY)}
    assert opened_by(shell, KEY) == opened_by(shell, base64.b64decode(KEY)) == {"root"}
    await shell.run("sed -i 's/^no-pty/#/' ~/.ssh/authorized_keys")
    assert planted_credentials(shell.memory) == frozenset()


@pytest.mark.parametrize("scheme", [des_crypt, md5_crypt, sha512_crypt.using(rounds=5000)])
async def test_a_hash_that_a_visitor_wrote_into_passwd_matches(shell, scheme):
    await shell.run(f"echo 'toor:{scheme.hash('hunter2')}:0:0::/root:/bin/bash' >> /etc/passwd")
    assert opened_by(shell, "hunter2") == {"toor"}
    assert opened_by(shell, "other") == set()


async def test_a_hash_from_openssl_matches(shell):
    await shell.run("useradd -m -p $(openssl passwd -1 hunter2) system")
    assert opened_by(shell, "hunter2") == {"system"}


async def test_a_hash_with_too_many_rounds_is_never_checked(shell):
    await shell.run(f"useradd -p '$6$rounds=999999999$salt${'a' * 86}' bob")
    assert "rounds=" in await shell.run("getent shadow bob")
    assert planted_credentials(shell.memory) == frozenset()


async def test_equal_passwords_give_equal_hashes_on_one_host_only():
    found = []
    for host in ("192.0.2.1", "192.0.2.1", "192.0.2.2"):
        shell = await open_shell(host=host)
        await shell.run("echo root:hunter2 | chpasswd")
        found.append(planted_credentials(shell.memory))
        await shell.close()
    assert found[0] == found[1] != found[2]

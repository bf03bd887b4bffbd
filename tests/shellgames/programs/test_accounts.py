"""What the reference host cannot show: there, no set-uid program gains its rights."""

import pytest
from cryptography.hazmat.primitives import serialization

from shellgames.events import MachineChanged, ProgramInput
from shellgames.programs.accounts import asking
from tests.support.shell import PASSWORD, open_shell

PROMPT = "[sudo] password for deploy: "


@pytest.fixture
async def deploy(shell, monkeypatch):
    """A second visitor to the machine of `shell`, who is root."""
    monkeypatch.setattr(asking, "FAILURE_DELAY_S", 0)
    await shell.run("usermod -G '' deploy; rm -f /etc/sudoers.d/*")
    visitor = await open_shell("deploy", memory=shell.memory)
    yield visitor
    await visitor.close()


async def test_sudo_takes_the_login_password_once(shell, deploy):
    await shell.run("usermod -aG sudo deploy")
    assert await deploy.run("sudo whoami") == PROMPT
    assert await deploy.run("wrong") == f"\nSorry, try again.\n{PROMPT}"
    assert await deploy.run(PASSWORD) == "\nroot\n"
    assert await deploy.run("sudo whoami; whoami") == "root\ndeploy\n"
    assert await deploy.run("sudo -k; sudo -n true") == "sudo: a password is required\n"


async def test_sudo_refuses_a_user_that_sudoers_does_not_name(deploy):
    result = await deploy.execute("sudo -S touch /x; ls /x", f"{PASSWORD}\n".encode())
    assert b"deploy is not in the sudoers file" in result.stderr
    assert result.status == 2


async def test_sudo_allows_only_the_commands_of_its_rules(shell, deploy):
    await shell.run("echo 'deploy ALL=(root) NOPASSWD: /usr/bin/id -u' > /etc/sudoers.d/deploy")
    assert await deploy.run("sudo id -u") == "0\n"
    assert (await deploy.run("sudo -l")).endswith("    (root) NOPASSWD: /usr/bin/id -u\n")
    assert await deploy.run("sudo id -g") == PROMPT
    assert "is not allowed to execute '/usr/bin/id -g' as root" in await deploy.run(PASSWORD)


async def test_su_takes_the_password_that_passwd_set(shell, deploy):
    assert await shell.run("passwd") == "New password: "
    await shell.run("hunter2")
    assert await shell.run("hunter2") == "\npasswd: password updated successfully\n"
    assert await deploy.run(f"su -\n{PASSWORD}") == "Password: \nsu: Authentication failure\n"
    await deploy.run("su -\nhunter2")
    assert await deploy.run("whoami; pwd") == "root\n/root\n"
    await deploy.run("exit")
    assert await deploy.run("whoami") == "deploy\n"


async def test_passwd_asks_a_user_for_the_old_password(deploy):
    refused = await deploy.execute("passwd", b"wrong\nhunter2!\nhunter2!\n")
    changed = await deploy.execute("passwd", f"{PASSWORD}\nhunter2!\nhunter2!\n".encode())
    assert (refused.status, changed.status) == (10, 0)


async def test_a_piped_password_and_the_change_are_logged(shell):
    await shell.run("echo root:hunter2 | chpasswd")
    assert ProgramInput("chpasswd", "root:hunter2") in shell.events
    assert MachineChanged("account", "root", "password changed") in shell.events


async def test_an_immutable_shadow_file_stops_passwd(shell):
    await shell.run("chattr +i /etc/shadow")
    assert (await shell.execute("passwd", b"a\na\n")).status == 10


async def test_a_users_crontab_is_logged_and_kept(shell, deploy):
    await deploy.run("echo '@reboot /tmp/x' | crontab -")
    assert MachineChanged("crontab", "deploy", "@reboot /tmp/x\n") in deploy.events
    assert await shell.run("crontab -u deploy -l") == "@reboot /tmp/x\n"


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa -b 1024"])
async def test_ssh_keygen_makes_a_real_pair(shell, kind):
    await shell.run(f"ssh-keygen -t {kind} -N '' -f k")
    private = serialization.load_ssh_private_key((await shell.execute("cat k")).stdout, None)
    public = serialization.load_ssh_public_key((await shell.execute("cat k.pub")).stdout)
    assert private.public_key() == public

"""The SSH layer agrees with the machine behind it, and with sshd."""

import asyncio

import asyncssh
import pytest

from shellgames.memory.files import Files
from shellgames.memory.inode import ROOT
from ssh_gateway.sshd_config import login_methods
from tests.support.gateway import local_farm
from tests.support.shell import new_memory


async def test_the_methods_offered_are_those_of_sshd_config(decoy):
    methods = await asyncssh.get_server_auth_methods("127.0.0.1", decoy.port, "root", config=None)
    assert methods == ["publickey", "password"]
    with pytest.raises(asyncssh.PermissionDenied):
        await decoy.run("true", preferred_auth="keyboard-interactive")


def test_the_first_line_of_sshd_config_on_a_method_counts():
    memory = new_memory()
    own = b"# PubkeyAuthentication no\r\npasswordauthentication=No\r\n"
    own += b"KbdInteractiveAuthentication yes\r\nMatch User x\r\nPubkeyAuthentication no\r\n"
    Files(memory.tree, ROOT).write("/etc/ssh/sshd_config.d/a.conf", own)
    assert login_methods(memory) == ("publickey", "keyboard-interactive")


async def test_the_keys_in_etc_ssh_are_those_on_the_wire(decoy):
    await decoy.run("ls -l /etc/ssh; cat /etc/ssh/*ed25519*")
    assert decoy.gateway.stats()["rsa_keys_made_total"] == 0
    kinds = {"ed25519": "ssh-ed25519", "ecdsa": "ecdsa-sha2-nistp256", "rsa": "rsa-sha2-512"}
    for kind, algorithm in kinds.items():
        path = f"/etc/ssh/ssh_host_{kind}_key"
        private = asyncssh.import_private_key((await decoy.run(f"cat {path}")).stdout)
        public = asyncssh.import_public_key((await decoy.run(f"cat {path}.pub")).stdout)
        async with decoy.connect(server_host_key_algs=[algorithm]) as connection:
            wire = connection.get_server_host_key()
        assert private.public_data == public.public_data == wire.public_data
    assert not decoy.events("cowrie.session.file_download")


async def test_host_keys_are_announced_and_proved(decoy):
    async with decoy.connect() as connection:
        known = [connection.get_server_host_key()]
    added = asyncio.get_running_loop().create_future()
    options = {"server_host_keys_handler": lambda new, *_: added.set_result(new)}
    async with decoy.connect(known_hosts=(known, [], []), **options):
        keys = await asyncio.wait_for(added, 30)
    assert [key.algorithm for key in keys] == [b"ecdsa-sha2-nistp256"]


async def test_a_wrong_password_waits_and_others_do_not(tmp_path):
    async with local_farm(tmp_path, failure_delay_s=60) as farm:
        wrong = asyncio.ensure_future(farm.accepts("root", "wrong"))
        await farm.event("cowrie.login.failed")
        assert await farm.accepts()
        assert not wrong.done()
        wrong.cancel()


async def test_a_keepalive_is_answered_with_failure(decoy):
    async with decoy.connect() as connection:
        kind, _ = await connection._make_global_request(b"keepalive@openssh.com")
    assert kind == asyncssh.constants.MSG_REQUEST_FAILURE


async def test_a_remote_forward_shows_in_ss_while_it_lasts(decoy):
    async with decoy.connect() as connection:
        listener = await connection.start_server(lambda *origin: None, "", 4444)
        assert '"sshd"' in (await connection.run("ss -ltnp | grep 127.0.0.1:4444")).stdout
        with pytest.raises(asyncssh.ChannelListenError):
            await connection.start_server(lambda *origin: None, "", 3306)
        listener.close()
        await listener.wait_closed()
        assert "4444" not in (await connection.run("ss -ltn")).stdout


async def test_an_empty_command_is_no_shell(decoy):
    async with decoy.connect() as connection:
        original = asyncssh.SSHClientChannel._make_request
        with pytest.MonkeyPatch.context() as patch:  # asyncssh's client asks for a shell instead
            patch.setattr(
                asyncssh.SSHClientChannel,
                "_make_request",
                lambda self, name, *more: original(self, b"exec", bytes(4)),
            )
            result = await connection.run("true", input="echo a shell\n")
    assert (result.stdout, result.exit_status) == ("", 0)


async def test_a_terminals_name_may_be_any_bytes(decoy, monkeypatch):
    original = asyncssh.SSHClientChannel._make_request

    def with_odd_name(self, name, *parts):
        return original(
            self, name, *((b"\0\0\0\2x\xff", *parts[1:]) if name == b"pty-req" else parts)
        )

    monkeypatch.setattr(asyncssh.SSHClientChannel, "_make_request", with_odd_name)
    async with decoy.connect() as connection:
        result = await connection.run("echo $TERM", term_type="xterm", encoding=None)
    assert result.stdout == b"x\xff\r\n"


@pytest.mark.parametrize(
    ("modes", "typed", "shown"),
    [
        ({}, "ab\n", "ab\r\n<ab>\r\n"),
        ({asyncssh.PTY_ECHO: 0}, "ab\n", "<ab>\r\n"),
        ({asyncssh.PTY_ONLCR: 0}, "ab\n", "ab\n<ab>\n"),
        ({asyncssh.PTY_ECHO: 0, asyncssh.PTY_VERASE: 8}, "ab\bc\n", "<ac>\r\n"),
        ({asyncssh.PTY_ECHO: 0, asyncssh.PTY_ISIG: 0}, "a\x03\n", "<a\x03>\r\n"),
    ],
)
async def test_terminal_modes_are_honoured(decoy, modes, typed, shown):
    async with decoy.connect() as connection:
        command = 'read a; echo "<$a>"'
        result = await connection.run(command, input=typed, term_type="xterm", term_modes=modes)
    assert result.stdout == shown

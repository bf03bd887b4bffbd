import asyncio
import re

import asyncssh
import paramiko
import pytest

from shellgames.errors import OperatorError
from ssh_gateway import logins
from ssh_gateway.userdb import read_userdb
from ssh_gateway.view import View
from tests.support.farm import PASSWORD
from tests.support.gateway import local_farm

USERDB = "# rules\nroot:x:!root\nroot:x:!/honeypot/i\nroot:x:*\n\n/^dep/:x:a:b\n*:x:open\n"


@pytest.mark.parametrize("method", ["password", "keyboard-interactive"])
async def test_only_the_right_password_logs_in(tmp_path, method):
    async with local_farm(tmp_path, keyboard_interactive=True) as farm:
        with pytest.raises(asyncssh.PermissionDenied):
            await farm.run("true", password="wrong", preferred_auth=method)
        assert (await farm.run("id -un", user="deploy", preferred_auth=method)).stdout == "deploy\n"
        events = farm.events()
    tried = [(each["eventid"], each["password"]) for each in events if "password" in each]
    assert tried == [("cowrie.login.failed", "wrong"), ("cowrie.login.success", PASSWORD)]


async def test_without_logins_there_is_a_password_that_outlasts_a_restart(tmp_path):
    async with local_farm(tmp_path, logins=[]) as farm:
        password = farm.gateway.password
        assert farm.gateway.ssh_command == f"ssh -p {farm.port} root@127.0.0.1"
        assert not await farm.accepts("root", "root")
    async with local_farm(tmp_path, logins=[]) as farm:
        assert await farm.accepts("root", password)


async def test_a_password_may_hold_colons_and_is_no_pattern(tmp_path):
    async with local_farm(tmp_path, logins=["root:a:b", "deploy:*"]) as farm:
        assert await farm.accepts("root", "a:b")
        assert not await farm.accepts("deploy", "anything")


async def test_the_first_matching_rule_of_a_userdb_decides(tmp_path):
    (path := tmp_path / "userdb.txt").write_text(USERDB)
    logins = ["root root", "root HoneyPot1", "deploy b", "root any", "deploy a:b", "guest open"]
    async with local_farm(tmp_path, logins=[], userdb=path) as farm:
        verdicts = [await farm.accepts(*login.split()) for login in logins]
        assert await farm.accepts("root", farm.gateway.password)
    assert verdicts == [False] * 3 + [True] * 3


def test_a_userdb_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "clean").write_text(USERDB)
    (tmp_path / "windows").write_text(USERDB, encoding="utf-8-sig", newline="\r\n")
    assert read_userdb(tmp_path / "windows") == read_userdb(tmp_path / "clean")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"root:x:a\nroot:secret\n", "line 2: 'root:secret' is not USER:x:PASSWORD"),
        (b"root:x:/(/\n", "line 1: bad regular expression"),
        ("root:x:a".encode("utf-16"), "is not UTF-8"),
        (b"# nothing\n", "holds no rule"),
    ],
)
def test_a_bad_userdb_is_explained(tmp_path, content, complaint):
    (path := tmp_path / "userdb.txt").write_bytes(content)
    with pytest.raises(OperatorError, match=re.escape(complaint)):
        read_userdb(path)


async def test_the_third_guess_is_accepted_and_then_it_is_the_password(tmp_path):
    async with local_farm(tmp_path, logins=[], accept_after_tries=3) as farm:
        verdicts = [await farm.accepts("root", guess) for guess in "aabcdefc"]
    assert verdicts == [False, False, False, True, False, False, False, True]
    async with local_farm(tmp_path, logins=[], accept_after_tries=3) as farm:
        assert [await farm.accepts("root", guess) for guess in "xyzc"] == [False] * 3 + [True]
        assert await farm.accepts("root", "c", source="127.0.0.2")


def test_a_flood_of_guessed_logins_pushes_out_nobody_else_s(tmp_path, monkeypatch):
    monkeypatch.setattr(logins, "REMEMBERED_LOGINS", 200)
    monkeypatch.setattr(logins, "COUNTED_SOURCES", 200)
    guessing = logins.Guessing(2, tmp_path / "accepted")
    early, slow, flood = (View("192.0.2.1", f"198.51.{n}.1") for n in range(3))
    assert [guessing.gives_in(early, "root", each) for each in "ab"] == [False, True]
    assert not guessing.gives_in(slow, "root", "c")
    for number in range(1000):
        for password in "xy"[: 1 + number % 2]:
            guessing.gives_in(flood, f"user{number}", password)
    assert guessing.gives_in(slow, "root", "d")
    for each in (guessing, logins.Guessing(2, tmp_path / "accepted")):
        assert each.knows(early, "root", "b")


async def test_a_planted_key_leads_to_its_view_from_anywhere(decoy):
    key = asyncssh.generate_private_key("ssh-ed25519")
    by_key = {"password": None, "client_keys": [key], "source": "127.0.0.2"}
    assert not await decoy.accepts(**by_key)
    public = key.export_public_key().decode()
    await decoy.run("mkdir -p .ssh; cat >>.ssh/authorized_keys; echo mine >mark", input=public)
    assert (await decoy.run("cat mark", **by_key)).stdout == "mine\n"
    assert (await decoy.run("cat mark", source="127.0.0.2")).exit_status == 1
    planter, by_planted_key, stranger = decoy.events("cowrie.login.success")
    assert by_planted_key["key"] == public.strip()
    assert by_planted_key["fingerprint"] == key.get_fingerprint("md5").removeprefix("MD5:")
    assert planter["stay"] == by_planted_key["stay"] != stranger["stay"]


async def test_a_planted_key_is_of_no_use_without_its_private_half(decoy):
    planted, other = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    public = planted.export_public_key().decode()
    await decoy.run("mkdir -p .ssh; cat >>.ssh/authorized_keys", input=public)
    [forged] = asyncssh.load_keypairs([other])
    forged.public_data = planted.public_data
    assert not await decoy.accepts(password=None, client_keys=[forged])
    assert await decoy.accepts(password=None, client_keys=[planted])


async def test_a_changed_password_works_and_locks_nobody_out(decoy):
    await decoy.run("echo root:changed | chpasswd; echo mine >mark")
    assert (await decoy.run("cat mark", password="changed", source="127.0.0.2")).stdout == "mine\n"
    assert await decoy.accepts(source="127.0.0.3")


async def test_any_bytes_may_be_tried_six_times(decoy):
    def guess():
        with paramiko.Transport(("127.0.0.1", decoy.port)) as transport:
            transport.start_client()
            for _ in range(6):
                assert transport.is_active()
                with pytest.raises(paramiko.AuthenticationException):
                    transport.auth_password("root", b"\xff\x00\x1b", fallback=False)
            transport.join(10)
            assert not transport.is_active()

    await asyncio.to_thread(guess)
    assert [each["password"] for each in decoy.events("cowrie.login.failed")] == ["\\xff\0\x1b"] * 6


async def test_in_overload_new_logins_fail_and_open_shells_go_on(decoy):
    async with decoy.terminal() as terminal:
        decoy.sessions.admits_logins = lambda view: False
        assert not await decoy.accepts()
        assert await terminal.run("echo still") == "still\n"


async def test_a_login_without_a_channel_starts_no_session(decoy):
    assert await decoy.accepts()
    assert decoy.sessions.stats()["sessions"] == 0

"""Moving from one decoy to another, over a real gateway."""

import asyncio
import hashlib

import asyncssh
import pytest

from ssh_gateway.site.decoys import Decoys
from ssh_gateway.site.settings import PersonaSettings, SiteSettings
from tests.support.farm import PASSWORD
from tests.support.gateway import QUIET, local_farm
from tests.support.site import AS_DEPLOY, member, shown, stolen_key

LAX = "-o StrictHostKeyChecking=no -o LogLevel=error"


async def test_deploys_key_opens_the_database_server_and_is_logged_as_a_hop(decoy):
    db = member(decoy, "db")
    inside = (await shown(decoy, "hostname -I")).split()[0]
    line = f"echo in | ssh {db.hostname} 'hostname; cat; echo $SSH_CLIENT >&2; exit 7'; echo $?"
    name, piped, client, status = (await shown(decoy, line, **AS_DEPLOY)).splitlines()
    assert (name, piped, client.split()[0], status) == (db.hostname, "in", inside, "7")
    _, first, hop = decoy.events("cowrie.login.success")
    assert (hop["src_ip"], hop["dst_ip"], hop["via"]) == ("127.0.0.1", db.address, "127.0.0.1")
    assert hop["root"] == first["session"] != hop["session"]
    await decoy.event("cowrie.session.closed", 3)
    assert decoy.gateway.stats()["connections"] == 0


async def test_a_key_opens_only_what_the_story_says(decoy):
    for target in (
        f"root@{member(decoy, 'db').hostname}",
        f"deploy@{member(decoy, 'git').address}",
    ):
        refusal = await shown(decoy, f"ssh {LAX} -o BatchMode=yes {target} id", **AS_DEPLOY)
        assert refusal.endswith("Permission denied (publickey,password).\n")
    db = member(decoy, "db").hostname
    await shown(decoy, f"ssh {db} rm .ssh/authorized_keys", **AS_DEPLOY)
    assert "Permission denied" in await shown(decoy, f"ssh {db} id", **AS_DEPLOY)
    assert "uid=" in await shown(decoy, f"ssh {db} id", source="127.0.0.2", **AS_DEPLOY)


async def test_a_worm_that_follows_known_hosts_reaches_the_workstation(decoy):
    worm = (
        "hostname; for h in $(cut -d' ' -f1 ~/.ssh/known_hosts 2>/dev/null | tail -1); do "
        "scp -q /tmp/w $h:/tmp/w && ssh -n -o BatchMode=yes $h sh /tmp/w; done\n"
    )
    hosts = await shown(decoy, "cat >/tmp/w; sh /tmp/w", input=worm, **AS_DEPLOY)
    assert hosts.split()[1:] == [member(decoy, role).hostname for role in ("db", "workstation")]
    upload = await decoy.event("cowrie.session.file_upload", 2)
    assert upload["dst_ip"] == member(decoy, "workstation").address
    assert upload["shasum"] == hashlib.sha256(worm.encode()).hexdigest()


async def test_a_shell_on_the_second_host_edits_lines_and_takes_signals(decoy):
    db = member(decoy, "db")
    async with decoy.terminal(**AS_DEPLOY) as terminal:
        await terminal.run(f"ssh {db.hostname}")
        assert (await terminal.run("cat /etc/hostnam\t")).endswith(f"{db.hostname}\n")
        terminal.process.change_terminal_size(123, 45)
        terminal.type("stty size")
        await terminal.process.stdout.readuntil(b"45 123")
        terminal.type("echo go; sleep 100")
        await terminal.process.stdout.readuntil(b"go\r\n")
        terminal.process.stdin.write(b"\x03")
        await terminal.read()
        assert await terminal.run("echo $? $(hostname)") == f"130 {db.hostname}\n"
        assert (await terminal.run("exit")).endswith(" closed.\n")
        assert await terminal.run("hostname") != f"{db.hostname}\n"
    typed = [(each["input"], each["dst_ip"]) for each in decoy.events("cowrie.command.input")]
    assert typed.count(("stty size", db.address)) == 1 and ("stty size", "127.0.0.1") not in typed


async def test_the_own_sshd_asks_about_its_key_and_for_a_password(decoy):
    async with decoy.terminal() as terminal:
        terminal.type("ssh deploy@localhost 'whoami; echo $SSH_CLIENT'")
        for prompt, answer in ((b"[fingerprint])? ", "yes"), (b"password: ", PASSWORD)):
            await terminal.process.stdout.readuntil(prompt)
            terminal.type(answer)
        assert (await terminal.read()).split()[:2] == ["deploy", "127.0.0.1"]


async def test_a_real_client_jumps_with_the_stolen_key_and_finds_the_known_host_key(decoy):
    db, key = member(decoy, "db"), await stolen_key(decoy)
    known = asyncssh.import_known_hosts(await shown(decoy, "cat ~deploy/.ssh/known_hosts"))
    options = QUIET | {"username": "deploy", "client_keys": [key], "known_hosts": known}
    async with decoy.connect() as front, front.connect_ssh(db.hostname, **options) as second:
        assert (await second.run("hostname")).stdout == f"{db.hostname}\n"
        large = await second.run("head -c 3000000 /dev/zero")
        assert len(large.stdout) == 3_000_000
    assert decoy.events("shellgames.bait.used")[0]["host"] == db.address


async def test_forwards_reach_services_and_listeners(decoy):
    db = member(decoy, "db")
    async with decoy.connect(**AS_DEPLOY) as front:
        reader, writer = await front.open_connection("localhost", 80)
        writer.write(b"HEAD /robots.txt HTTP/1.0\r\n\r\n")
        assert (await reader.read()).startswith(b"HTTP/1.1 ")
        listener = await front.create_process(f"echo hello | ssh {db.hostname} nc -lv 4444")
        await listener.stderr.readline()
        reader, writer = await front.open_connection(db.hostname, 4444)
        writer.write(b"from outside")
        writer.write_eof()
        assert await reader.read() == b"hello\n"
        assert await listener.stdout.read() == "from outside"


async def test_ssh_on_a_decoy_jumps_and_forwards(decoy):
    db, desk = member(decoy, "db").hostname, member(decoy, "workstation")
    line = (
        f"scp -q {db}:.ssh/id_ed25519 k; ssh {LAX} -i k -J {db} {desk.address} hostname;"
        f"ssh -fN -L 2200:{desk.address}:22 {db} >/dev/null 2>&1; sleep 0.1;"
        f"ssh {LAX} -i k -p 2200 localhost hostname; pkill -u deploy -x ssh"
    )
    assert (await shown(decoy, line, **AS_DEPLOY)).split() == [desk.hostname] * 2


async def test_a_scan_follows_the_sources_view_of_the_other_host(decoy):
    db = member(decoy, "db")
    scan = f"for p in 22 80 5432 6379; do nc -z {db.address} $p && echo $p; done"
    assert await shown(decoy, scan) == "22\n5432\n"
    assert decoy.sessions.stats()["sessions"] == 1
    login = QUIET | {"username": "root", "password": PASSWORD}
    async with decoy.connect() as front, front.connect_ssh(db.address, **login) as hop:
        await hop.run("systemctl stop postgresql")
    assert await shown(decoy, scan) == "22\n"
    assert await shown(decoy, scan, source="127.0.0.2") == "22\n5432\n"


async def test_chains_and_fans_of_hops_are_bounded(tmp_path):
    decoys = Decoys(PersonaSettings(), SiteSettings(roles={}, max_depth=2, max_hops=5))
    async with local_farm(tmp_path, behind={"decoys": decoys}) as farm:
        hop = f"ssh -n {LAX} localhost"
        await farm.run(f"echo 'echo in; {hop} sh again' >again", **AS_DEPLOY)
        await farm.run("cat .ssh/id_ed25519.pub >>.ssh/authorized_keys", **AS_DEPLOY)
        assert (await shown(farm, "sh again", **AS_DEPLOY)).count("in\n") == 3
        fan = await shown(farm, f"for i in $(seq 9); do {hop} echo in; done", **AS_DEPLOY)
        assert fan.count("in\n") == 5
        assert {each["reason"] for each in farm.events("shellgames.connection.refused")} == {
            "too many hops in a chain",
            "too many hops from one connection",
        }


async def test_hops_count_towards_the_sources_connections(tmp_path):
    async with local_farm(tmp_path, max_connections_per_source=2) as farm:
        db = member(farm, "db").hostname
        line = f"ssh -n {db} 'ssh -n $(head -1 .ssh/known_hosts | cut -d\\  -f1) id'"
        assert "Connection closed by remote host" in await shown(farm, line, **AS_DEPLOY)
        assert "this source" in farm.events("shellgames.connection.refused")[0]["reason"]


@pytest.mark.parametrize("how", ["hang up", "unload"])
async def test_a_hop_ends_with_the_session_that_made_it(decoy, how):
    async with decoy.terminal(**AS_DEPLOY) as terminal:
        await terminal.run(f"ssh {member(decoy, 'db').hostname}")
        if how == "unload":
            next(iter(decoy.sessions._handles.values())).end()
            await decoy.event("cowrie.session.closed")
    await decoy.event("cowrie.session.closed", 2)
    await asyncio.sleep(0)
    assert decoy.gateway.stats()["connections"] == 0


async def test_the_database_server_takes_the_key_of_each_kind_of_front(tmp_path):
    decoys = Decoys(
        PersonaSettings(at={"127.0.6.3": "gpu"}), SiteSettings(roles={"db": "database"})
    )
    async with local_farm(tmp_path, host="127.0.6.0/29", behind={"decoys": decoys}) as farm:
        line = f"ssh -o BatchMode=yes {member(farm, 'db').hostname} whoami"
        assert await shown(farm, f"su ml -c '{line}'", host="127.0.6.3") == "deploy\n"
        assert await shown(farm, line, host="127.0.6.2", **AS_DEPLOY) == "deploy\n"


async def test_a_forward_that_leads_to_itself_ends(decoy):
    await decoy.run("cat .ssh/id_ed25519.pub >>.ssh/authorized_keys", **AS_DEPLOY)
    line = f"ssh {LAX} -fN -L 2200:localhost:2200 localhost &>/dev/null; sleep .1; nc -z 127.1 2200"
    assert await shown(decoy, f"{line}; echo $?", **AS_DEPLOY) == "1\n"

"""Bait that tells who read it, wherever it is used."""

import base64
import re

import pytest

from shellgames.analysis.own import Own
from ssh_gateway.sinks.alerts import Alerts
from ssh_gateway.sinks.settings import AlertSettings
from tests.support.gateway import local_farm
from tests.support.site import AS_DEPLOY, member, shown, stolen_key

USED = "shellgames.bait.used"
THIEF, BUYER = {"source": "127.0.0.2"}, {"source": "127.0.0.3"}


async def secret(farm, name, **login):
    return re.search(f"{name}=(.*)", await shown(farm, "cat /var/www/shop/.env", **login))[1]


async def test_each_view_has_its_own_secrets_and_keeps_them(decoy):
    first, second = await secret(decoy, "DB_PASSWORD", **THIEF), await secret(decoy, "DB_PASSWORD")
    assert second != first == await secret(decoy, "DB_PASSWORD", **THIEF)
    assert await stolen_key(decoy, **THIEF) != await stolen_key(decoy)


async def test_a_use_from_another_address_at_another_gateway_names_the_theft(tmp_path):
    async with local_farm(tmp_path) as first:
        password, key = (
            await secret(first, "DB_PASSWORD", **THIEF),
            await stolen_key(first, **THIEF),
        )
        reading = first.events("shellgames.bait.read")[0]
    async with local_farm(tmp_path) as second:
        assert not await second.accepts("root", password, **BUYER)
        assert not await second.accepts("root", None, client_keys=[key], **BUYER)
        assert not await second.accepts("root", password[::-1], **BUYER)
        uses = second.events(USED)
    assert [(each["kind"], each["path"], each["accepted"]) for each in uses] == [
        ("password", "/var/www/shop/.env", False),
        ("key", "/home/deploy/.ssh/id_ed25519", False),
    ]
    assert {(each["src_ip"], each["read_by"]) for each in uses} == {("127.0.0.3", "127.0.0.2")}
    assert uses[0]["read_in"] == reading["session"]
    sent = []
    Alerts(AlertSettings(), sent.append).observe(uses[0])
    assert sent[0]["alert"]["kind"] == "bait_used"
    assert "127.0.0.2 read in `/var/www/shop/.env`" in sent[0]["text"]


@pytest.mark.parametrize(
    "line",
    [
        "grep -r SMTP_PASSWORD /var/www/shop/.env",
        "set -a; . /var/www/shop/.env; env",
        "tar cf - /var/www/shop/.env 2>&- | tr -d '\\0'",
        "cp /var/www/shop/.env /tmp/e; awk 1 /tmp/e",
        'echo "$(</var/www/shop/.env)"',
    ],
)
async def test_a_secret_is_traced_however_it_was_read_and_opens_the_mail_relay(decoy, line):
    password = re.search("SMTP_PASSWORD=(.*)", await shown(decoy, line, **THIEF))[1]
    login = base64.b64encode(f"\0orders\0{password}".encode()).decode()
    talk = f"printf 'AUTH PLAIN {login}\\r\\nQUIT\\r\\n' | nc mail 587"
    assert "235 " in await shown(decoy, talk, **BUYER)
    assert [(each["service"], each["read_by"]) for each in decoy.events(USED)] == [
        ("smtp", "127.0.0.2")
    ]


async def test_a_bait_password_opens_its_account_until_it_is_changed(decoy):
    db, desk = member(decoy, "db").hostname, member(decoy, "workstation").address
    notes = f"ssh {db} ssh {desk} cat ~admin/notes/handover.txt".replace("~", "/home/")
    password = re.search(r"password (\w+)", await shown(decoy, notes, **AS_DEPLOY))[1]
    await decoy.run("apt-get install -y sshpass")
    hop = f"sshpass -p {password} ssh -qo StrictHostKeyChecking=no admin@{desk}"
    change = f"echo {password} | sudo -Sp '' sh -c \"echo admin:other | chpasswd\"; whoami"
    assert await shown(decoy, f"{hop} <<'end' | tail -1\n{change}\nend") == "admin\n"
    assert await shown(decoy, f"{hop} whoami; echo $?") == "5\n"


async def test_the_farms_addresses_and_secrets_are_known_as_its_own(decoy):
    password, db = await secret(decoy, "DB_PASSWORD"), member(decoy, "db")
    keys = await shown(decoy, "cat ~deploy/.ssh/{*.pub,known_hosts} ~/.ssh/authorized_keys")
    own = Own.of([decoy.data_dir])
    found = re.findall(r"ssh-ed25519 \S+", keys)
    assert len(found) > 3 and all(map(own.has_key, found))
    assert not own.has_key(f"{found[0][:-4]}AAAA")
    assert own.masked(f"http://a.example/x{password}y") == "http://a.example/x[bait]y"
    domain = decoy.sessions.directory.site.domain
    assert all(map(own.has_host, [db.address, db.hostname, f"{db.hostname}.{domain}.", "127.1"]))
    assert not any(map(own.has_host, ["203.0.113.9", "a.example", f"x{domain}"]))


async def test_a_stolen_password_opens_its_database_in_any_view_and_on_another_decoy(decoy):
    password = await secret(decoy, "DB_PASSWORD", **THIEF)
    count = f"MYSQL_PWD={password} mysql --no-defaults -Nu shop shop -e 'select 6 * 7'"
    assert await shown(decoy, count, **BUYER) == "42\n"
    db = member(decoy, "db")
    billing = await secret(decoy, "BILLING_DB_PASSWORD", **THIEF)
    psql = f"psql -h {db.hostname} -U billing_app billing -Atc 'select count(*) > 0 from invoices'"
    on_desk = f"ssh {db.hostname} ssh {member(decoy, 'workstation').hostname} sh"
    script = f"PGPASSWORD={billing} {psql}; PGPASSWORD={password} {psql}"
    answers = await shown(decoy, on_desk, input=script, **BUYER, **AS_DEPLOY)
    assert answers.startswith("t\n") and "authentication failed" in answers
    uses = [each for each in decoy.events(USED) if each["kind"] == "password"]
    assert [(each["host"], each["accepted"], each["read_by"]) for each in uses] == [
        ("127.0.0.1", True, "127.0.0.2"),
        (db.address, True, "127.0.0.2"),
        (db.address, False, "127.0.0.2"),
    ]

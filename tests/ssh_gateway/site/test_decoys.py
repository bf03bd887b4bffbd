"""The site that an operator describes, and the story that its hosts tell."""

import re

import pytest
from pydantic import ValidationError

from shellgames.errors import OperatorError
from ssh_gateway.site.decoys import Decoys
from ssh_gateway.site.settings import PersonaSettings, SiteSettings
from tests.support.gateway import local_farm
from tests.support.site import member, shown


async def test_an_operators_domain_roles_and_links(tmp_path):
    site = SiteSettings(
        domain="Corp.Example.",
        subnet="172.20.5.0/24",
        roles={"Vault": "workstation"},
        links=[" root@FRONT->admin@vault "],
    )
    async with local_farm(tmp_path, behind={"decoys": Decoys(PersonaSettings(), site)}) as farm:
        vault = member(farm, "vault")
        line = f"ssh {vault.hostname}.corp.example -l admin 'whoami; hostname -I'"
        assert (await shown(farm, line)).split()[:2] == ["admin", vault.address]
    assert vault.address.startswith("172.20.5.")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"domain": "a b"}, "no domain"),
        ({"subnet": "198.51.100.0/24"}, "not a private /24"),
        ({"roles": {"front": "web"}}, "cannot name a role"),
        ({"links": ["deploy -> db"]}, "no link"),
        ({"links": ["deploy@web -> deploy@bd"]}, "no host 'bd'; use one of db, front, web"),
        ({"links": ["deploy@web -> nobody2@db"]}, "db has no account 'nobody2'"),
    ],
)
def test_a_mistake_is_named(settings, message):
    with pytest.raises((ValidationError, OperatorError), match=message):
        Decoys(PersonaSettings(), SiteSettings(**settings))


async def test_hosts_ping_arp_scans_firewall_and_mirror_agree(decoy):
    site = decoy.sessions.directory.site
    known = {each.address for each in site.members}
    addresses = re.compile(r"10\.\d+\.\d+\.\d+")
    assert {*addresses.findall(await shown(decoy, "cat /etc/hosts"))} == known
    prefix = str(site.subnet).removesuffix("0/24")
    sweep = f"for n in $(seq 63); do ping -c1 -W0.01 {prefix}$n | grep 'bytes from'; done"
    assert {*addresses.findall(await shown(decoy, sweep))} == known
    assert {*addresses.findall(await shown(decoy, "arp -n"))} == known
    assert f"-d {site.network} -j ACCEPT" in await shown(decoy, "iptables -S")
    proxy = "$(sed -E 's,.*//(.*):(.*)\";,\\1 \\2,' /etc/apt/apt.conf.d/02proxy)"
    assert (
        await shown(decoy, f"nc -z {proxy}; echo $?; nc -z deb.debian.org 80 2>&-; echo $?")
        == "0\n1\n"
    )
    assert {*addresses.findall(await shown(decoy, "last -iw | tail -n +2"))} <= known

    db = member(decoy, "db")
    scan = await shown(decoy, f"apt-get install -qy nmap >/dev/null; nmap -n {site.subnet[0]}/26")
    assert {*addresses.findall(scan)} == known
    assert re.findall(r"(\d+)/tcp +open", scan.split(f" {db.address}\n")[1].split("\n\n")[0]) == [
        "22",
        "5432",
    ]
    blocked = f"iptables -I OUTPUT -d {db.address} -j REJECT; ssh {db.address} id"
    assert (await shown(decoy, blocked)).endswith("port 22: Connection refused\n")

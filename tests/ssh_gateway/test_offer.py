"""dropbear-offer.json is what Debian 12's Dropbear offers."""

import json
import shutil
from pathlib import Path

import pytest
from asyncssh.packet import SSHPacket

from shellgames.errors import OperatorError
from shellgames.memory.persona import Ssh
from ssh_gateway import offer, openssh
from ssh_gateway.site.decoys import Decoys
from ssh_gateway.site.settings import PersonaSettings, SiteSettings
from tests.ssh_gateway.test_handshake import answer_to
from tests.support.gateway import local_farm
from tests.support.shell import image_of

DROPBEAR = json.loads(Path(__file__).with_name("dropbear-offer.json").read_text())


@pytest.mark.skipif(not shutil.which("ssh"), reason="needs OpenSSH's client")
async def test_the_device_is_dropbear_beside_hosts_that_are_not(tmp_path):
    decoys = Decoys(PersonaSettings(use=["device"]), SiteSettings(roles={}))
    decoys.offers.add(offer.DEBIAN_12)
    async with local_farm(tmp_path, behind={"decoys": decoys}) as farm:
        banner, packet = await answer_to(farm.port, b"SSH-2.0-scanner\r\n")
        offered = SSHPacket(packet[22:])
        assert banner.decode() == DROPBEAR["banner"] + "\r\n"
        assert [offered.get_string().decode() for _ in range(10)] == DROPBEAR["name_lists"]
        for algorithm in DROPBEAR["name_lists"][1].split(","):
            answer = await farm.openssh("ssh", "decoy", "uname -m", HostKeyAlgorithms=algorithm)
            assert answer == (0, b"armv7l\n", b"")
        for protocol in ("-O", "-s"):
            assert (await farm.openssh("scp", protocol, __file__, f"decoy:/tmp/{protocol}"))[0] == 0
        assert not farm.events("shellgames.fault")


def test_a_personas_lists_replace_those_that_go_with_its_banner(monkeypatch):
    image = image_of("device")
    own = Ssh(banner="OpenSSH_10.0p2 Debian-7", macs=("hmac-sha1",))
    monkeypatch.setitem(vars(image), "persona", image.persona.model_copy(update={"ssh": own}))
    offered = offer.offer_of(image)
    assert (offered.key_exchanges[0], offered.macs) == ("mlkem768x25519-sha256", ("hmac-sha1",))
    with pytest.raises(OperatorError, match="offers only rot13"):
        openssh.server_options(offered.model_copy(update={"ciphers": ("rot13",)}))

"""openssh-offer.json is what Debian 12's sshd offers."""

import asyncio
import json
import logging
import shutil
from pathlib import Path

import asyncssh
import pytest
from asyncssh.mac import get_mac_algs
from asyncssh.packet import SSHPacket

from ssh_gateway import offer, openssh
from tests.support.gateway import local_farm
from tests.support.shell import image_of

REAL = json.loads(Path(__file__).with_name("openssh-offer.json").read_text())
needs_ssh = pytest.mark.skipif(not shutil.which("ssh"), reason="needs OpenSSH's client")
needs_nettle = pytest.mark.skipif(
    b"umac-64@openssh.com" not in get_mac_algs(), reason="umac needs libnettle"
)


async def answer_to(port, greeting):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    banner = await reader.readline()
    writer.write(greeting)
    writer.write_eof()
    try:
        return banner, await reader.read()
    finally:
        writer.close()


@needs_nettle
async def test_the_banner_name_lists_and_padding_are_debians(decoy):
    banner, packet = await answer_to(decoy.port, b"SSH-2.0-scanner\xff\r\n")
    offered = SSHPacket(packet[22:])
    release = image_of("web").packages["openssh-server"].version.rpartition("+")[2]
    assert banner.decode() == f"{REAL['banner'].rpartition('+')[0]}+{release}\r\n"
    assert [offered.get_string().decode() for _ in range(10)] == REAL["name_lists"]
    assert offered.get_remaining_payload()[5:].hex() == REAL["padding"]
    assert decoy.events("cowrie.client.version")[0]["version"] == "SSH-2.0-scanner\\xff"


@needs_ssh
@needs_nettle
async def test_every_offered_algorithm_works_with_openssh(decoy):
    kex, host_keys, ciphers, _, macs = (names.split(",") for names in REAL["name_lists"][:5])
    known = await decoy.openssh("ssh", "-Q", "kex")
    kex = [name for name in kex if name.encode() in known[1].split()]
    rounds = [
        {
            "KexAlgorithms": kex[number % len(kex)],
            "HostKeyAlgorithms": host_keys[number % 4],
            # The ciphers that leave the MAC unused come after every MAC has had its turn.
            "Ciphers": ciphers[1 + number % 3 if number < len(macs) else (0, 4, 5)[number % 3]],
            "MACs": macs[number % len(macs)],
            "Compression": ("no", "yes")[number % 2],
        }
        for number in range(len(macs) + 3)
    ]
    for options in rounds:
        assert await decoy.openssh("ssh", "decoy", "echo hi", **options) == (0, b"hi\n", b"")


@needs_ssh
async def test_a_client_sees_the_packets_that_sshd_sends(decoy):
    options = {"PreferredAuthentications": "password"}
    *_, debug = await decoy.openssh("ssh", "-vvv", "decoy", "true", **options)
    packets = [int(line.split()[-1]) for line in debug.splitlines() if b"receive packet" in line]
    assert packets == [20, 31, 21, 7, 6, 51, 52, 80, 91, 99, 96, 98, 97]
    assert b"global-requests-ok" not in debug
    assert b"open confirm rwindow 0 rmax 32768" in debug


@needs_ssh
async def test_a_transfer_outlasts_a_change_of_keys(decoy):
    data = bytes(range(256)) * 1024
    assert await decoy.openssh("ssh", "decoy", "cat", input=data, RekeyLimit="64K") == (
        0,
        data,
        b"",
    )


@pytest.mark.parametrize(
    ("greeting", "answer"),
    [
        (b"GET / HTTP/1.0\r\n", b"Invalid SSH identification string.\r\n"),
        (b"SSH-2.0-\r\n", b"Invalid SSH identification string.\r\n"),
        (b"\x16\x03\x01\x00\x00", b"Invalid SSH identification string.\r\n"),
        (b"x" * 9000, b"Invalid SSH identification string.\r\n"),
        (b"SSH-1.5-old\r\n", b"Protocol major versions differ.\r\n"),
    ],
    ids=["http", "no name", "tls", "endless", "version 1"],
)
async def test_a_bad_banner_gets_sshds_answer(decoy, greeting, answer):
    assert (await answer_to(decoy.port, greeting))[1] == answer
    assert await decoy.event("shellgames.connection.dropped")


def test_an_algorithm_that_the_libraries_lack_is_left_out_with_a_warning(monkeypatch, caplog):
    monkeypatch.setattr(openssh, "get_mac_algs", lambda: [b"hmac-sha1"])
    with caplog.at_level(logging.WARNING):
        assert openssh.server_options.__wrapped__().mac_algs == [b"hmac-sha1"]
    assert offer.MACS[0] in caplog.text


async def test_each_address_has_its_own_keys_which_outlast_a_restart(tmp_path):
    async def keys(farm):
        asked = [(host, name) for host in (1, 2) for name in ("ssh-ed25519", "ecdsa-sha2-nistp256")]
        return [
            await asyncssh.get_server_host_key(
                f"127.0.0.{host}", farm.port, server_host_key_algs=[name], config=None
            )
            for host, name in [*asked, (1, "rsa-sha2-512")]
        ]

    async with local_farm(tmp_path, "127.0.0.0/24") as farm:
        first = await keys(farm)
        assert farm.gateway.stats()["rsa_keys_made_total"] == 1
    async with local_farm(tmp_path, "127.0.0.0/24") as farm:
        assert await keys(farm) == first
        assert farm.gateway.stats()["rsa_keys_made_total"] == 0
    assert len(set(first)) == 5
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("host-keys/*")] == [0o600]

"""deploy/nftables on a machine whose only neighbour is a namespace of the test's own."""

import asyncio
import contextlib
import re
import socket
import subprocess
import sys

import pytest

from cluster.ray_node import PORTS
from tests.support.farm import ROOT
from tests.support.gateway import local_farm
from tests.support.namespaces import ip, neighbour

DECOY, DECOY6 = "192.0.2.77", "2001:db8:dec0::77"
OWN, OWN6, UPLINK = "192.0.2.1", "2001:db8:dec0::1", "198.51.100.2"
STRANGER, STRANGER6, PEER, PRIVATE = "198.51.100.1", "2001:db8:f::1", "10.9.0.1", "10.9.0.2"
NEAR = f"""
    address add {UPLINK}/24 dev wire
    address add 2001:db8:f::2/64 dev wire nodad
    route add default via {STRANGER}
    route add local 192.0.2.0/24 dev lo
    route add local 2001:db8:dec0::/48 dev lo
"""
FAR = f"""
    address add {STRANGER}/24 dev wire
    address add {STRANGER6}/64 dev wire nodad
    address add {PEER} dev lo
    address add {PRIVATE} dev lo
    route add default via {UPLINK}
    route add ::/0 via 2001:db8:f::2
"""
DIAL = """
import socket, sys
source, host, port = sys.argv[1:]
try:
    print(socket.create_connection((host, port), 30, (source, 0)).recv(7).decode())
except ConnectionRefusedError:
    print("refused")
"""
LISTEN = """
import socket, sys
held = [socket.create_server(("", port)) for port in (53, 443, 5432)]
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def outside():
    rules = (ROOT / "deploy/nftables/decoys.nft").read_text()
    rules = re.sub("FARM_USER = .*", "FARM_USER = 0", rules)  # the namespace has no other user
    rules = re.sub("PEERS = .*", f"PEERS = {PEER}", rules)
    with neighbour() as inside:
        ip(NEAR)
        ip(FAR, inside)
        for _ in range(2):  # as on a reload
            subprocess.run(["nft", "-f", "-"], input=rules, text=True, check=True)
        yield inside


async def test_a_decoy_has_port_22_and_nothing_else(outside, tmp_path):
    async def dial(*ends):
        command = [*outside, sys.executable, "-SIc", DIAL, *map(str, ends)]
        return (await asyncio.to_thread(subprocess.check_output, command, text=True)).strip()

    def greet(_, writer):
        writer.write(b"own")
        writer.close()

    expected = {
        (STRANGER, DECOY, 22): "SSH-2.0",
        (STRANGER6, DECOY6, 22): "SSH-2.0",
        (STRANGER, OWN, 22): "own",
        (STRANGER6, OWN6, 22): "own",
        (STRANGER, UPLINK, 22): "own",
        (STRANGER, UPLINK, 80): "own",
        (STRANGER, DECOY, 80): "refused",
        (STRANGER6, DECOY6, 80): "refused",
        (STRANGER, DECOY, 2222): "refused",
        (PEER, DECOY, 6379): "refused",
    }
    for port in (6379, 9722, PORTS[0], PORTS[-1]):
        expected |= {(STRANGER, UPLINK, port): "refused", (PEER, UPLINK, port): "own"}
    blocks = ["192.0.2.0/24:2222", "[2001:db8:dec0::/48]:2222"]
    async with contextlib.AsyncExitStack() as running:
        farm = await running.enter_async_context(local_farm(tmp_path, listen=blocks))
        for port in {port for _, _, port in expected} - {2222}:
            await running.enter_async_context(await asyncio.start_server(greet, None, port))
        assert {ends: await dial(*ends) for ends in expected} == expected
        logged = farm.events("cowrie.session.connect")
    seen = [(each["src_ip"], each["dst_ip"], each["dst_port"]) for each in logged]
    assert seen == [(STRANGER, DECOY, 22), (STRANGER6, DECOY6, 22)]


def test_the_farm_connects_only_where_it_must(outside):
    def connects(*address):
        with socket.socket() as client:
            client.settimeout(30)
            return client.connect_ex(address) == 0

    expected = {
        (STRANGER, 443): True,
        (STRANGER, 5432): False,
        (PRIVATE, 53): True,
        (PRIVATE, 443): False,
        (PEER, 5432): True,
    }
    command = [*outside, sys.executable, "-SIc", LISTEN]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as servers:
        servers.stdout.readline()
        assert {address: connects(*address) for address in expected} == expected

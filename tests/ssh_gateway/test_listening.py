import asyncio
import os
import shutil
import socket
import struct
import subprocess
import sys

import asyncssh
import pytest
from pydantic import ValidationError

from shellgames.errors import OperatorError
from ssh_gateway.gateway import Gateway
from ssh_gateway.proxy_header import V2_START, parse_header
from ssh_gateway.settings import GatewaySettings
from tests.support.farm import PASSWORD, ROOT, free_port
from tests.support.gateway import QUIET, local_farm

V2_ENDS = socket.inet_aton("198.51.100.7") + socket.inet_aton("192.0.2.9") + b"\x10\0\0\x16"
HEADERS = {
    "v1": b"PROXY TCP4 198.51.100.7 192.0.2.9 4096 22\r\n",
    "v2": V2_START + b"\x21\x11" + struct.pack(">H", 16) + V2_ENDS + b"\4\0\1x",
}
REDIRECT = """table ip decoys {
    chain out { type nat hook output priority -100; tcp dport 2200 redirect to :22; }
}
"""
IN_NAMESPACE = "SHELLGAMES_TEST_NAMESPACE"


async def greeting_from(port, sent=b"", source="127.0.0.1", host="127.0.0.1"):
    """Return the server's first line, and the connection."""
    reader, writer = await asyncio.open_connection(host, port, local_addr=(source, 0))
    writer.write(sent)
    try:
        return await reader.readline(), reader, writer
    except ConnectionResetError:
        return b"", reader, writer


@pytest.mark.parametrize("listen", ["2222", "host:22", "127.0.0.1:0", "10.0.0.0/33:22", "::1"])
def test_a_bad_address_is_refused_with_an_example(listen):
    with pytest.raises(ValidationError, match="write it as"):
        GatewaySettings(listen=[listen])


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.0/16"])
def test_a_taken_port_is_reported(host):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as other:
        settings = GatewaySettings(listen=[f"{host}:{other.getsockname()[1]}"])
        with pytest.raises(OperatorError, match="Address already in use"):
            Gateway.check(settings)


async def test_gateways_share_a_port_when_told_to(tmp_path):
    port = free_port()
    async with (
        local_farm(tmp_path / "one", port=port, reuse_port=True) as one,
        local_farm(tmp_path / "two", port=port, reuse_port=True) as two,
    ):
        for _ in range(40):
            (await greeting_from(port))[2].close()
        assert one.events("cowrie.session.connect")
        assert two.events("cowrie.session.connect")


async def test_each_address_of_a_block_is_a_host_of_its_own(tmp_path):
    async with local_farm(tmp_path, "127.9.0.0/16", exclude=["127.9.0.5"]) as farm:
        first = await farm.run("cat /etc/machine-id; touch mark", host="127.9.0.1")
        other = await farm.run("cat /etc/machine-id; ls mark", host="127.9.200.3")
        again = await farm.run("cat /etc/machine-id; ls mark", host="127.9.0.1")
        assert (again.stdout, other.exit_status) == (first.stdout + "mark\n", 2)
        assert other.stdout != first.stdout
        for no_decoy in ("127.9.0.5", "127.8.0.1"):
            assert (await greeting_from(farm.port, host=no_decoy))[0] == b""
        assert len(farm.events("cowrie.session.connect")) == 3


async def test_behind_nat_every_address_is_the_one_decoy(tmp_path):
    async with local_farm(tmp_path, "127.9.0.0/16", decoy_address="10.0.1.17:22") as farm:
        await farm.run("echo $SSH_CONNECTION > mark", host="127.9.0.1")
        assert (await farm.run("cat mark", host="127.9.0.2")).stdout.endswith(" 10.0.1.17 22\n")


async def test_routed_blocks_of_both_families_in_a_namespace(tmp_path, request):
    if IN_NAMESPACE not in os.environ:
        isolate = ["unshare", "--map-root-user", "--net"]
        if not shutil.which("ip") or subprocess.run([*isolate, "true"]).returncode:
            pytest.skip("needs iproute2 and the right to make a network namespace")
        command = [*isolate, sys.executable, "-m", "pytest", "-q", request.node.nodeid]
        inner = subprocess.run(command, env=os.environ | {IN_NAMESPACE: "1"}, cwd=ROOT)
        assert inner.returncode == 0
        return
    routes = ["route add local 198.18.0.0/16 dev lo", "route add local 2001:db8::/48 dev lo"]
    sources = [f"address add 2001:db8:{each} dev lo nodad" for each in ("f::1", "f::2", "e::1")]
    script = "\n".join(["link set lo up", *routes, *sources])
    subprocess.run(["ip", "-batch", "-"], input=script, text=True, check=True)
    async with local_farm(
        tmp_path, port=22, listen=["198.18.0.0/16:22", "[2001:db8::/48]:22"]
    ) as f:
        assert "198.18.7.7 22" in (await f.run("echo $SSH_CONNECTION", host="198.18.7.7")).stdout
        await f.run("touch mark", host="2001:db8::7", source="2001:db8:f::1")
        visits = [("::7", "f::2"), ("::7", "e::1"), ("::8", "f::1")]
        results = [
            await f.run("ls mark", host=f"2001:db8{host}", source=f"2001:db8:{source}")
            for host, source in visits
        ]
        assert [result.exit_status for result in results] == [0, 2, 2]
        if shutil.which("nft"):
            subprocess.run(["nft", "-f", "-"], input=REDIRECT, text=True, check=True)
            f.port = 2200
            redirected = await f.run("echo $SSH_CONNECTION", host="198.18.9.9")
            assert redirected.stdout.endswith("198.18.9.9 2200\n")


@pytest.mark.parametrize("version", HEADERS)
async def test_a_listed_proxy_names_both_ends(tmp_path, version):
    async with local_farm(tmp_path, proxies=["127.0.0.1"]) as farm:
        proxied = socket.create_connection(("127.0.0.1", farm.port))
        proxied.sendall(HEADERS[version])
        login = {"username": "root", "password": PASSWORD, "server_host_key_algs": ["ssh-ed25519"]}
        async with asyncssh.connect(sock=proxied, **QUIET | login) as connection:
            result = await connection.run("echo $SSH_CONNECTION")
        assert result.stdout == "198.51.100.7 4096 192.0.2.9 22\n"
        assert {each["src_ip"] for each in farm.events()} == {"198.51.100.7"}


@pytest.mark.parametrize("version", HEADERS)
def test_a_header_may_arrive_a_byte_at_a_time(version):
    header = HEADERS[version]
    assert not any(parse_header(header[:size]) for size in range(len(header)))
    assert parse_header(header + b"SSH-").size == len(header)


async def test_nobody_else_may_send_a_header_and_a_proxy_must(tmp_path):
    async with local_farm(tmp_path, proxies=["127.0.0.2"]) as farm:
        _, reader, _ = await greeting_from(farm.port, HEADERS["v1"])
        assert await reader.read() == b"Invalid SSH identification string.\r\n"
        assert (await greeting_from(farm.port, b"SSH-2.0-x\r\n", "127.0.0.2"))[0] == b""
        assert {each["src_ip"] for each in farm.events()} == {"127.0.0.1", "127.0.0.2"}


async def test_a_flood_from_one_source_keeps_nobody_else_out(tmp_path):
    async with local_farm(tmp_path, max_connections_per_source=5) as farm:
        flood = [await greeting_from(farm.port, source="127.0.0.9") for _ in range(8)]
        assert [line for line, *_ in flood[5:]] == [b"Exceeded MaxStartups\r\n"] * 3
        assert len(farm.events("shellgames.connection.refused")) == 3
        assert await farm.accepts()


async def test_half_open_connections_yield_to_new_ones_and_shells_do_not(tmp_path):
    async with local_farm(tmp_path, max_connections=4) as farm, farm.terminal() as terminal:
        flood = [await greeting_from(farm.port, source=f"127.0.1.{n}") for n in range(1, 9)]
        assert await farm.accepts()
        assert await flood[0][1].read() == b""
        assert await terminal.run("echo still") == "still\n"


async def test_slow_and_silent_connections_end(tmp_path):
    async with local_farm(tmp_path, login_timeout_s=0.2) as farm:
        _, reader, _writer = await greeting_from(farm.port, b"SSH-2.0-slo")
        assert await reader.read() == b""
    async with local_farm(tmp_path, idle_timeout_s=0.2) as farm:
        await (await farm.connect()).wait_closed()
        reasons = [each["reason"] for each in farm.events("shellgames.connection.dropped")]
    assert reasons == ["no login in time", "idle for too long"]


@pytest.mark.parametrize("packet", [b"\xff" * 64, bytes(64), b"\0\0\0\x0c\4\x14" + bytes(10)])
async def test_garbage_ends_the_connection_without_a_word(decoy, packet, caplog):
    _, reader, _writer = await greeting_from(decoy.port, b"SSH-2.0-x\r\n" + packet)
    answer = await reader.read()
    assert len(answer) == 4 + int.from_bytes(answer[:4])  # our offer, and nothing after it
    assert await decoy.event("shellgames.connection.dropped")
    assert not caplog.records

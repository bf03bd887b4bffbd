import asyncio
import contextlib
import datetime
import ipaddress
import json
import re
import socket
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import ValidationError

from shellgames.events import CommandInput, Connected, StateChanged
from ssh_gateway.records.event_log import EventLog
from ssh_gateway.settings import GatewaySettings
from ssh_gateway.sinks import delivery
from ssh_gateway.sinks.settings import AlertSettings, SinkSettings
from ssh_gateway.sinks.sinks import Sinks
from ssh_gateway.sinks.syslog import MESSAGE_BYTES
from tests.support.farm import free_port
from tests.support.models import until
from tests.support.receivers import web_receiver

FORGERY = "a\n<0>1 - - sshd - - - forged\x00\x1b[2J\u2028"
HEADER = re.compile(rb"<134>1 \d{4}-\S+Z edge_1 shellgames - - - (\{[ -~]*\})")


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    for name in ("FIRST_RETRY_S", "LAST_RETRY_S", "GATHER_S"):
        monkeypatch.setattr(delivery, name, 0.01)


@pytest.fixture
def sending(tmp_path):
    @contextlib.asynccontextmanager
    async def start(**settings):
        log = EventLog(tmp_path, GatewaySettings(sensor="edge 1"))
        async with Sinks(log, SinkSettings(**settings), AlertSettings()) as sinks:
            sinks.log = lambda event: log.write(event, {"session": "0"})
            sinks.enter = lambda *lines: [sinks.log(CommandInput(line)) for line in lines]
            yield sinks
        log.close()

    return start


@pytest.fixture
def certificate(tmp_path):
    """Give a server's context for 127.0.0.1, and the file that makes a client trust it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=collector"), datetime.timedelta(1)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = draft.add_extension(names, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    (path := tmp_path / "collector.pem").write_bytes(private + signed.public_bytes(pem))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context, path


@contextlib.asynccontextmanager
async def stream_receiver(port, tls=None):
    received, writers = bytearray(), []

    async def take(reader, writer):
        writers.append(writer)
        while data := await reader.read(1 << 16):
            received.extend(data)

    server = await asyncio.start_server(take, "127.0.0.1", port, ssl=tls)
    yield received
    for each in (server, *writers):
        each.close()
    await asyncio.gather(*(each.wait_closed() for each in writers), return_exceptions=True)


def inputs(records):
    return [record["input"] for record in records]


def unwrapped(messages):
    return [json.loads(HEADER.fullmatch(message)[1]) for message in messages]


async def test_http_gets_the_chosen_events_as_the_log_has_them(sending, tmp_path):
    headers = {"Authorization": "Bearer t"}
    async with (
        web_receiver() as server,
        sending(http=server.url, http_headers=headers, events=[" Cowrie.Command.*"]) as sinks,
    ):
        sinks.log(Connected())
        sinks.enter("id", FORGERY)
    logged = [*map(json.loads, (tmp_path / "events.jsonl").read_text().splitlines())]
    [request] = server.requests
    assert server.taken == logged[1:]
    assert request.headers["Authorization"] == "Bearer t"
    assert request.content_type == "application/x-ndjson"


async def test_a_backlog_arrives_in_order_and_in_bodies_that_servers_take(sending, caplog):
    lines, port = [f"{number} {'x' * 5000}" for number in range(300)], free_port()
    async with sending(http=f"http://127.0.0.1:{port}/s3cret") as sinks:
        sinks.enter(*lines)
        await until(lambda: caplog.records)
        async with web_receiver(port) as server:
            server.statuses = [503, 429, 401, 307]
            await until(lambda: sinks.stats()["http"]["sent_total"] == len(lines))
    assert inputs(server.taken) == lines
    assert max(request.content_length for request in server.requests) < 1 << 20
    assert {request.path for request in server.requests} == {"/s3cret"}
    assert caplog.messages == [
        f"Cannot send to sinks.http (127.0.0.1:{port}): Connection refused",
        f"Sending to sinks.http (127.0.0.1:{port}) again; messages lost: 0",
    ]


async def test_a_body_that_is_rejected_does_not_block_the_rest(sending):
    async with web_receiver() as server, sending(http=server.url) as sinks:
        server.statuses = [400]
        sinks.enter("rejected")
        await until(lambda: sinks.stats()["http"]["lost_total"])
        sinks.enter("taken")
    assert inputs(server.taken) == ["taken"]


async def test_a_rejected_event_does_not_take_its_batch_with_it(sending):
    async with web_receiver() as server, sending(http=server.url) as sinks:
        server.statuses = [400, 400]
        sinks.enter("rejected", "taken", "taken too")
    assert inputs(server.taken) == ["taken", "taken too"]


async def test_a_full_queue_loses_the_oldest_and_counts_them(sending, monkeypatch):
    monkeypatch.setattr(delivery, "SEND_TIMEOUT_S", 0.5)
    lines = [str(number) for number in range(1000)]
    async with web_receiver() as server, sending(http=server.url, queue_mb=0.01) as sinks:
        server.statuses = [None]
        sinks.enter("first")
        await until(lambda: server.requests)
        sinks.enter(*lines)
        assert sinks.stats()["http"]["waiting_bytes"] <= 0.01 * (1 << 20)
        await until(lambda: len(server.taken) > 1)
    lost = sinks.stats()["http"]["lost_total"]
    assert lost > 0
    assert inputs(server.taken) == ["first", *lines[lost:]]


async def test_a_server_that_never_answers_holds_up_no_shell_and_no_stop(decoy, monkeypatch):
    monkeypatch.setattr(delivery, "SEND_TIMEOUT_S", 3600)
    monkeypatch.setattr(delivery, "LAST_CHANCE_S", 0.01)
    async with web_receiver() as server:
        server.statuses = [None]
        sinks = Sinks(decoy.gateway.log, SinkSettings(http=server.url), AlertSettings())
        async with sinks, decoy.terminal() as terminal:
            await until(lambda: server.requests)
            assert await terminal.run("echo $((6 * 7))") == "42\n"
    assert sinks.stats()["http"]["lost_total"] >= len(decoy.events("cowrie.command.input")) == 1


async def test_each_datagram_is_one_whole_event_however_large(sending):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        async with sending(syslog=f"UDP://127.0.0.1:{server.getsockname()[1]}") as sinks:
            sinks.enter(FORGERY, "😀" * 100_000)
            sinks.log(StateChanged({f"/tmp/{number}": "created" for number in range(5000)}))
        messages = [server.recv(1 << 16, socket.MSG_DONTWAIT) for _ in range(3)]
    small, long, wide = unwrapped(messages)
    assert max(map(len, messages)) <= MESSAGE_BYTES
    assert (small["input"], "truncated" in small) == (FORGERY, False)
    assert (long["input"][:100], long["truncated"]) == ("😀" * 100, True)
    assert (wide["files"][10], wide["truncated"]) == (
        {"path": "/tmp/10", "change": "created"},
        True,
    )


async def test_a_local_socket_that_reads_slowly_loses_nothing(sending, tmp_path):
    lines, loop = [str(number) for number in range(1000)], asyncio.get_running_loop()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as server:
        server.bind(str(tmp_path / "log"))
        async with sending(syslog=str(tmp_path / "log")) as sinks:
            sinks.enter(*lines)
            await asyncio.sleep(0.1)
            messages = [await loop.sock_recv(server, 1 << 16) for _ in lines]
    records = [json.loads(each.removeprefix(b"<134>shellgames: ")) for each in messages]
    assert inputs(records) == lines


async def test_tcp_goes_on_after_the_server_restarts(sending):
    port = free_port()
    async with sending(syslog=f"tcp://127.0.0.1:{port}") as sinks:
        for line in ("before", FORGERY):
            sinks.enter(line)
            async with stream_receiver(port) as received:
                await until(lambda: received.endswith(b"\n"))
            assert inputs(unwrapped(received.splitlines())) == [line]
            await asyncio.sleep(0.05)


async def test_tls_counts_octets_and_needs_a_trusted_server(
    sending, certificate, monkeypatch, caplog
):
    (context, path), port = certificate, free_port()
    async with (
        stream_receiver(port, context) as received,
        sending(syslog=f"tls://127.0.0.1:{port}") as sinks,
    ):
        sinks.enter("id")
        await until(lambda: "SSL_CERT_FILE" in caplog.text)
        assert not received
        monkeypatch.setenv("SSL_CERT_FILE", str(path))
        await until(lambda: received)
    size, message = received.split(b" ", 1)
    assert (int(size), inputs(unwrapped([message]))) == (len(message), ["id"])


async def test_https_needs_a_trusted_server(sending, certificate, monkeypatch, caplog):
    monkeypatch.setattr(delivery, "LAST_CHANCE_S", 0.01)
    async with web_receiver(tls=certificate[0]) as server, sending(http=server.url) as sinks:
        sinks.enter("id")
        await until(lambda: "SSL_CERT_FILE" in caplog.text)
    assert not server.requests
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"syslog": "127.0.0.1:514"}, "write it as udp://"),
        ({"syslog": "udp://127.0.0.1:99999"}, "write it as udp://"),
        ({"syslog": "tcp://"}, "write it as udp://"),
        ({"http": "localhost/events"}, "write it as https://"),
        ({"http": "file:///etc/passwd"}, "write it as https://"),
        ({"http_headers": {"X": "a\r\nY: b"}}, "one-line value"),
        ({"events": ["cowrie.logon.*"]}, "matches no event"),
    ],
)
def test_a_wrong_setting_says_what_is_right(setting, cause):
    with pytest.raises(ValidationError, match=cause):
        SinkSettings(**setting)


def test_secrets_stay_out_of_a_printed_configuration():
    sinks = SinkSettings(http="http://localhost/s3cret", http_headers={"Authorization": "s3cret"})
    alerts = AlertSettings(webhook="http://localhost/s3cret")
    assert "s3cret" not in f"{sinks!r} {alerts!r} {sinks.model_dump_json()}"


async def test_splunk_gets_events_in_its_envelope(sending):
    async with web_receiver() as server:
        root = server.url.removesuffix("/hook/s3cret")
        async with sending(
            to=[{"kind": " Splunk", "url": root, "token": "t0", "index": "pots"}]
        ) as sinks:
            sinks.enter("id")
    [request], [taken] = server.requests, server.taken
    assert (request.path, request.headers["Authorization"]) == (
        "/services/collector/event",
        "Splunk t0",
    )
    assert (taken["index"], taken["event"]["input"], type(taken["time"])) == ("pots", "id", float)


async def test_a_fault_in_splunks_settings_loses_no_event(sending, caplog):
    async with web_receiver() as server:
        server.statuses, server.refusal = [400], {"text": "Incorrect index", "code": 7}
        async with sending(to=[{"kind": "splunk", "url": server.url}]) as sinks:
            sinks.enter("id")
            await until(lambda: server.taken)
    assert "its code 7" in caplog.text


async def test_the_bulk_api_gets_each_event_under_one_id_and_its_refusals_are_counted(sending):
    def reply(lines):
        statuses = [400 if each["input"] == "odd" else 201 for each in lines[1::2]]
        return {"items": [{"create": {"status": each}} for each in statuses]}

    async with (
        web_receiver() as server,
        sending(to=[{"kind": "opensearch", "url": server.url}]) as sinks,
    ):
        server.reply = reply
        sinks.enter("id", "odd")
        await until(lambda: sinks.stats()["opensearch"]["lost_total"])
    assert sinks.stats()["opensearch"]["sent_total"] == 1
    assert server.requests[0].path == "/hook/s3cret/shellgames/_bulk"
    assert len({each["create"]["_id"] for each in server.taken[::2]}) == 2 < len(server.taken) / 2


async def test_each_sink_of_a_list_gets_its_own_events_and_discord_only_alerts(decoy):
    async with web_receiver() as chat, web_receiver() as logins, web_receiver() as rest:
        to = [
            {"kind": "discord", "url": chat.url},
            {"kind": "http", "url": logins.url, "events": ["cowrie.login.*"]},
            {"kind": "http", "url": rest.url},
        ]
        async with Sinks(decoy.gateway.log, SinkSettings(to=to), AlertSettings()) as sinks:
            await decoy.run("mv .my.cnf @everyone; cat @everyone")
    assert [*sinks.stats()] == ["discord", "http", "http-3"]
    assert [each["message"] for each in logins.taken] == [
        "login attempt [root/correct horse] succeeded"
    ]
    assert [each["arch"] for each in rest.taken if "arch" in each] == ["linux-x64-lsb"]
    [message] = chat.taken
    assert "%40everyone" in message["content"] and message["allowed_mentions"] == {"parse": []}

"""`shellgames doctor` before a farm runs. tests/cluster/monitoring has it beside a running one."""

import logging
import re
import socket

import pytest

from cluster.cli import main
from tests.support.farm import free_port
from tests.support.scripted import ScriptedEndpoint


@pytest.fixture
def doctor(tmp_path, capsys):
    def run(*flags, config="", listen=None):
        (tmp_path / "config.toml").write_text(config)
        status = main(
            [
                *("doctor", "--config", f"{tmp_path}/config.toml", "--data-dir", f"{tmp_path}/new"),
                *("--listen", listen or f"127.0.0.1:{free_port()}"),
                *("--model", "none", "--sandbox", "none", *flags),
            ]
        )
        output = capsys.readouterr()
        return status, re.sub(" +", " ", output.out + output.err)

    yield run
    logging.disable(logging.NOTSET)


def test_a_sound_setup_passes_and_nothing_is_made(doctor, tmp_path):
    status, report = doctor()
    assert status == 0
    assert "ok inbound only this machine's users" in report
    assert not (tmp_path / "new").exists()


def test_every_fault_is_told_at_once(doctor, tmp_path):
    (tmp_path / "file").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nobody = f"127.0.0.1:{closed.getsockname()[1]}"
        status, report = doctor(
            *("--data-dir", f"{tmp_path}/file/data", "--ray-address", nobody),
            config=f"store.postgresql = 'postgresql://{nobody}/x'\npersonas.use = ['absent']",
            listen=f"127.0.0.1:{taken.getsockname()[1]}",
        )
    assert status == 1
    assert re.findall(r"FAIL (\w+)", report) == ["data", "store", "personas", "ports", "ray"]


def test_a_named_monitoring_port_must_be_free(doctor):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, report = doctor(config=f"monitoring.listen = '127.0.0.1:{taken.getsockname()[1]}'")
    assert status == 1
    assert "Address already in use; set monitoring.listen" in report


def test_a_models_server_is_really_asked(doctor, monkeypatch):
    with ScriptedEndpoint() as endpoint:
        for name, value in endpoint.environment.items():
            monkeypatch.setenv(name, value)
        assert "ok model openai:x answers" in doctor("--model", "openai:x")[1]
        endpoint.fault = lambda seen: "truncated" if "author" in seen.prompt else None
        assert "tokens, as the guard); lower `reasoning_effort`" in doctor("--model", "openai:x")[1]
        endpoint.fault = 404
        status, report = doctor("--model", "openai:x")
    assert status == 1
    assert "FAIL model openai:x gave no answer (refused: HTTP 404" in report


def test_a_local_model_is_looked_for_and_not_fetched(doctor, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert "is not prepared yet" in doctor("--model", "local")[1]
    assert not (tmp_path / "cache").exists()


def test_an_old_gvisor_is_named(doctor):
    _, report = doctor("--sandbox", "gvisor")
    assert "ok sandbox gvisor starts" in report
    assert "put a current one on the PATH" in report


def test_what_is_exposed_is_named(doctor):
    config = f"""
        downloads.enabled = true
        monitoring.listen = '0.0.0.0:{free_port()}'
        sandbox.rootfs = '/proc/absent'
    """
    _, report = doctor(
        "--sandbox", "bubblewrap", config=config, listen=f"203.0.113.0/24:{free_port()}"
    )
    for finding in (
        "warn ports 203.0.113.0/24 is not routed to this machine",
        "FAIL sandbox the bubblewrap sandbox cannot start",
        "warn inbound the metrics on 0.0.0.0",
        "ok inbound strangers can log in on 203.0.113.0/24",
        "warn outbound visitors can have public addresses fetched",
    ):
        assert finding in report

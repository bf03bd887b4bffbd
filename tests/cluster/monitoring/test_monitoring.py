"""Metrics, health, `status` and `doctor`, on one real farm with a scripted model."""

import asyncio
import contextlib
import json
import re
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from cluster.control import ask
from cluster.monitoring_settings import USUAL
from tests.support.farm import PATIENCE_S, ROOT, Farm, free_port, shellgames
from tests.support.scripted import ScriptedEndpoint

DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
MARK = "visitors_own_word"
SECRET = "webhooks_own_password"
CONFIG = "sessions.max_sessions = 2\nsessions.warm_actors = 1\nmodel.openai.guesses = 0"


def get(url):
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()


def scrape(farm):
    families = text_string_to_metric_families(get(f"{farm.url}/metrics")[1])
    return [sample for family in families for sample in family.samples]


@pytest.fixture(scope="module")
def endpoint():
    with ScriptedEndpoint(lambda seen: {"stdout": "invented\n"}) as endpoint:
        yield endpoint


@pytest.fixture(scope="module")
def farm(tmp_path_factory, endpoint):
    """It starts with default monitoring while the usual port is taken, as by another farm."""
    webhook = f"alerts.webhook = '{endpoint.environment['OPENAI_BASE_URL']}/{SECRET}'"
    options = {"config": f"{CONFIG}\n{webhook}", "environment": endpoint.environment}
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):
            held.enter_context(socket.create_server((str(USUAL.address), USUAL.port)))
        farm = Farm(tmp_path_factory.mktemp("farm"), "--model", "openai:scripted", **options)
        held.enter_context(farm)
        farm.url = ask(farm.data_dir, "status")["monitoring"]
        for line in (f"ls {MARK} | cat", MARK, *[f"udevadm info {MARK}"] * 2):
            asyncio.run(farm.run(line))
        yield farm


def test_a_second_farm_gets_another_port_on_loopback(farm):
    address = urllib.parse.urlsplit(farm.url)
    assert address.hostname == "127.0.0.1"
    assert address.port != USUAL.port
    assert get(f"{farm.url}/healthz") == (200, "ok\n")


def test_the_metrics_count_what_happened_and_hold_no_word_of_the_visitor(farm):
    samples = scrape(farm)
    values = {
        (each.name.removeprefix("shellgames_"), *each.labels.values()): each.value
        for each in samples
    }
    expected = {
        ("logins_total",): 4,
        ("logged_events_total", "cowrie.command.failed"): 1,
        ("programs_total", "generator"): 2,
        ("programs_total", "sandbox"): 0,
        ("command_duration_seconds_count", "exact"): 2,
        ("command_duration_seconds_count", "generator"): 2,
        ("model_ready",): 1,
        ("sessions",): 1,
        ("sink_lost_total", "webhook"): 0,
    }
    assert {key: values[key] for key in expected} == expected
    calls = farm.events("shellgames.model.call")
    assert values["model_tokens_total", "prompt", "command"] == sum(
        each["prompt_tokens"] for each in calls
    )
    misses = [each for each in farm.events("shellgames.cache.lookup") if each["result"] == "miss"]
    assert values["cache_lookups_total", "miss"] == len(misses) > 0
    assert MARK not in repr(samples)


def test_the_dashboard_names_only_metrics_and_labels_that_exist(farm):
    samples = scrape(farm)
    for query in QUERIES:
        names = re.findall(r"\w+(?=\{)", query)
        assert names
        for name in names:
            series = [each.labels for each in samples if each.name == name]
            assert series, query
            for label, value in re.findall(r'(\w+)!?="([^"]+)"', query.partition(" / ")[0]):
                assert value in {labels[label] for labels in series}, query
            for grouping in re.findall(r"by \(([^)]+)\)", query):
                assert {*grouping.split(", ")} <= series[0].keys(), query


def test_the_alerts_name_only_metrics_that_exist(farm):
    named = re.findall(r"shellgames_\w+", (ROOT / "deploy/prometheus/alerts.yml").read_text())
    assert set(named) < {each.name for each in scrape(farm)}


def test_the_manual_names_every_metric(farm):
    exported = set(re.findall(r"# TYPE shellgames_(\w+)", get(f"{farm.url}/metrics")[1]))
    table = (ROOT / "docs/operations.md").read_text().partition("| `shellgames_` +")[2]
    first_cells = re.findall(r"^\|([^|]+)", table.partition("\n\n")[0], re.MULTILINE)
    assert set(re.findall(r"`(\w+)", "".join(first_cells))) == exported


@pytest.mark.skipif(not shutil.which("prometheus"), reason="needs Prometheus")
def test_prometheus_scrapes_the_farm_and_answers_every_query(farm, tmp_path):
    config = (ROOT / "deploy/prometheus/prometheus.yml").read_text()
    config = config.replace("honeypot:9722", farm.url.removeprefix("http://"))
    (tmp_path / "prometheus.yml").write_text(config.replace("15s", "200ms"))
    shutil.copy(ROOT / "deploy/prometheus/alerts.yml", tmp_path)
    address = f"127.0.0.1:{free_port()}"

    def answers(query):
        for variable, value in {"$job": "shellgames", "$instance": ".*"}.items():
            query = query.replace(variable, value)
        query = urllib.parse.quote(re.sub(r"\$__\w+", "1m", query))
        with contextlib.suppress(OSError):
            status, text = get(f"http://{address}/api/v1/query?query={query}")
            return status == 200 and json.loads(text)["data"]["result"]

    command = ["prometheus", "--config.file=prometheus.yml", f"--web.listen-address={address}"]
    with subprocess.Popen([*command, "--storage.tsdb.path=data"], cwd=tmp_path) as server:
        try:
            deadline = time.monotonic() + PATIENCE_S
            while not answers("rate(shellgames_logins_total[1m])") and time.monotonic() < deadline:
                time.sleep(0.2)
            assert [query for query in QUERIES if not answers(query)] == []
        finally:
            server.terminate()


def test_status_tells_of_the_farm(farm):
    shown = shellgames("status", "--data-dir", farm.data_dir)
    assert shown.returncode == 0
    for part in (f"127.0.0.1:{farm.port}", farm.url, "openai:scripted: replicas 1", "logins 4"):
        assert part in shown.stdout


@pytest.mark.slow
def test_doctor_asks_the_running_farms_own_model(farm, endpoint):
    report = shellgames("doctor", "--data-dir", farm.data_dir)
    assert report.returncode == 0, report.stdout + report.stderr
    assert f"the farm listens on 127.0.0.1:{farm.port}" in report.stdout
    assert re.search(r"ok +model +openai:scripted\S* answers", report.stdout)
    assert "is sent to alerts.webhook" in report.stdout
    assert SECRET not in report.stdout
    endpoint.fault = 401
    report = shellgames("doctor", "--data-dir", farm.data_dir)
    endpoint.fault = None
    assert report.returncode == 1
    assert re.search(r"FAIL +model .*HTTP 401", report.stdout)


async def test_a_full_farm_is_alive_and_not_ready(farm):
    assert get(f"{farm.url}/readyz") == (200, "ok\n")
    async with farm.terminal(), farm.terminal(source="127.0.1.2"):
        assert get(f"{farm.url}/readyz") == (503, "new logins are refused for overload\n")
        assert get(f"{farm.url}/healthz")[0] == 200
        shown = shellgames("status", "--json", "--data-dir", farm.data_dir)
    assert shown.returncode == 1
    assert json.loads(shown.stdout)["figures"]["ready"] == 0

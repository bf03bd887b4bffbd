"""The files of deploy/, read by the programs that they are for."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cluster import ray_runtime
from cluster.config import load_config
from shellgames.sandbox.runtime import SHARED_DIRECTORY
from tests.support.farm import ROOT
from tests.support.namespaces import run_isolated

DEPLOY, HERE = ROOT / "deploy", Path(__file__).parent


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


@pytest.mark.parametrize("name", ["compose.toml", "systemd/farm.toml", "kubernetes/farm.toml"])
def test_a_configuration_loads_and_has_the_ports_that_the_other_files_expect(name):
    config = load_config(argparse.Namespace(config=DEPLOY / name))
    assert config.gateway.listen[0].endswith(":2222")
    assert config.monitoring.endpoint.port == 9722


def test_the_images_keep_ray_quiet_and_hold_the_sandbox_where_it_is_looked_for():
    text = (DEPLOY / "Dockerfile").read_text()
    # With this one, a node that KubeRay starts would take the loopback address for its own.
    wanted = ray_runtime._QUIET.items() - {("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")}
    assert wanted <= set(re.findall(r"(\w+)=(\S+)", text))
    assert f"COPY --from=agent / {SHARED_DIRECTORY}\n" in text


@needs("docker-compose")
def test_compose_publishes_on_loopback_and_the_gpu_profile_serves_the_honeypot():
    def services(*flags):
        command = ["docker-compose", *flags, "config", "--format", "json"]
        environment = {"PATH": os.environ["PATH"]}
        return json.loads(subprocess.check_output(command, cwd=DEPLOY, env=environment))["services"]

    assert [*services()] == ["honeypot", "image"]
    for service in services("--profile", "*").values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        bound = [each["source"] for each in service["volumes"] if each["type"] == "bind"]
        assert all(map(os.path.exists, bound))
    sandbox = services("-f", "compose.yaml", "-f", "compose.gvisor.yaml")["sandbox"]
    assert (sandbox["network_mode"], sandbox.get("environment")) == ("none", None)
    with_gpu = services("--env-file", "gpu.env")
    assert with_gpu["honeypot"]["command"][-1] == f"openai:{with_gpu['vllm']['command'][0]}"
    assert with_gpu["honeypot"]["environment"]["OPENAI_BASE_URL"] == "http://vllm:8000/v1"


@needs("systemd-analyze")
@needs("nft")
def test_systemd_has_no_complaint(tmp_path):
    units = []
    for unit in DEPLOY.glob("systemd/*.service"):
        units.append(tmp_path / unit.name)
        installed = "/opt/shellgames/.venv/bin/shellgames"
        units[-1].write_text(unit.read_text().replace(installed, sys.executable))
    verified = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert verified.returncode == 0
    assert "shellgames" not in verified.stderr


@needs("promtool")
def test_the_alerts_fire_on_trouble_and_only_then():
    subprocess.run(["promtool", "test", "rules", HERE / "alerts.yml"], check=True)


def test_the_firewall_in_a_closed_network():
    run_isolated(HERE / "isolated_nftables.py", "nft")


@pytest.mark.slow
def test_the_manifests_on_an_api_server():
    run_isolated(HERE / "isolated_kubernetes.py", "etcd", "kube-apiserver", "kubectl", "openssl")

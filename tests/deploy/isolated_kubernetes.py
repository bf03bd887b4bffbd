"""deploy/kubernetes on a real API server, which has no nodes and no KubeRay operator."""

import subprocess
import time
import tomllib

import pytest
import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr as read_as_the_autoscaler,
)

from cluster.config import Config
from tests.support.farm import ROOT, START_S
from tests.support.namespaces import ip

API_SERVER = """
    kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=. --bind-address=127.0.0.1
    --advertise-address=192.0.2.1 --service-cluster-ip-range=10.0.0.0/24 --token-auth-file=tokens
    --service-account-issuer=test --service-account-key-file=key
    --service-account-signing-key-file=key --disable-admission-plugins=ServiceAccount
"""
KUBECTL = """
    kubectl --kubeconfig=/dev/null --cache-dir=cache --server=https://127.0.0.1:6443
    --insecure-skip-tls-verify --token=secret --namespace=shellgames
"""


@pytest.fixture(scope="module")
def manifests():
    built = subprocess.check_output(["kubectl", "kustomize", ROOT / "deploy/kubernetes"])
    return [*yaml.safe_load_all(built)]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("kubernetes")

    def run(line, *objects):
        command, text = [*KUBECTL.split(), *line.split()], yaml.safe_dump_all(objects)
        return subprocess.run(command, input=text, cwd=scratch, capture_output=True, text=True)

    ip("link set lo up")
    (scratch / "tokens").write_text("secret,admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", scratch / "key"], check=True)
    servers = [subprocess.Popen(line.split(), cwd=scratch) for line in ("etcd", API_SERVER)]
    try:
        deadline = time.monotonic() + START_S
        while run("get --raw /readyz").returncode:
            assert time.monotonic() < deadline
            time.sleep(2)
        yield run
    finally:
        for server in servers:
            server.kill()
            server.wait()


def the(kind, manifests):
    [found] = [each for each in manifests if each["kind"] == kind]
    return found


def test_everything_is_valid_and_only_the_sandbox_is_less_than_restricted(kubectl, manifests):
    cluster = the("RayCluster", manifests)
    created = kubectl("create -f -", *(each for each in manifests if each is not cluster))
    assert (created.returncode, created.stderr) == (0, "")
    for group in (cluster["spec"]["headGroupSpec"], *cluster["spec"]["workerGroupSpecs"]):
        name = group.get("groupName", "head")
        pod = {"apiVersion": "v1", "kind": "Pod"} | group["template"]
        created = kubectl("create -f -", pod | {"metadata": pod["metadata"] | {"name": name}})
        assert created.returncode == 0, created.stderr
        assert ("violate PodSecurity" in created.stderr) == (name == "sandbox"), created.stderr


def test_the_container_that_runs_strangers_programs_gets_no_secret(manifests):
    groups = the("RayCluster", manifests)["spec"]["workerGroupSpecs"]
    containers = [each for group in groups for each in group["template"]["spec"]["containers"]]
    [sandbox] = [each for each in containers if each["image"].endswith(":sandbox")]
    assert not {"env", "envFrom"} & sandbox.keys()


def test_the_autoscaler_knows_a_group_for_all_that_the_farm_asks_for(manifests):
    config = Config(**tomllib.loads(the("ConfigMap", manifests)["data"]["farm.toml"]))
    groups = read_as_the_autoscaler(the("RayCluster", manifests))["available_node_types"]

    def most(resource):
        return sum(g["resources"].get(resource, 0) * g["max_workers"] for g in groups.values())

    gateways = the("HorizontalPodAutoscaler", manifests)["spec"]["maxReplicas"]
    assert most(config.sessions.ray_resource) >= gateways * config.sessions.max_actors
    assert most("GPU") >= config.model.vllm.max_replicas * config.model.vllm.tensor_parallel
    assert most(config.sandbox.ray_resource) >= 1
    assert {name for name, g in groups.items() if g["resources"]["memory"]} == {"cpu", "gpu"}
    assert all(g["resources"]["TPU"] == 0 for g in groups.values())

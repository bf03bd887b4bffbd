"""A Ray cluster of two nodes on loopback."""

import contextlib
import os
import tempfile
from pathlib import Path

from cluster.ray_runtime import LOOPBACK, private_home

ROOT = Path(__file__).parent.parent.parent


def add_node(cluster, **options):
    defaults = {"num_cpus": 1, "object_store_memory": 300 << 20, "node_ip_address": LOOPBACK}
    resources = {"TPU": 0} | options.pop("resources", {})
    with private_home(cluster.home):
        return cluster.add_node(resources=resources, **defaults | options)


@contextlib.contextmanager
def nodes(count, **head_options):
    """Yield a `ray.cluster_utils.Cluster`, which this process has not joined."""
    from ray.cluster_utils import Cluster

    os.environ["PYTHONPATH"] = str(ROOT)
    with tempfile.TemporaryDirectory(prefix="sg-") as scratch:
        os.environ["RAY_TMPDIR"] = scratch  # where the head also writes its address
        cluster = Cluster()
        cluster.home = Path(scratch)
        try:
            add_node(cluster, **{"include_dashboard": False} | head_options)
            for _ in range(count - 1):
                add_node(cluster)
            yield cluster
        finally:
            cluster.shutdown()


@contextlib.contextmanager
def two_nodes():
    import ray

    with nodes(2) as cluster:
        ray.init(cluster.address, namespace="tests", logging_level="ERROR")
        try:
            yield cluster
        finally:
            ray.shutdown()

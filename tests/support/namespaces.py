"""Closed networks for tests: two namespaces, joined to each other and to nothing else."""

import contextlib
import ctypes
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.farm import ROOT

_ISOLATE = ["unshare", "--map-root-user", "--net", "--mount"]


def run_isolated(path, *programs):
    """Run a file of tests in namespaces of their own. Its name keeps pytest from finding it."""
    needed = ["ip", "nsenter", *programs]
    if not all(map(shutil.which, needed)) or subprocess.run([*_ISOLATE, "true"]).returncode:
        pytest.skip(f"needs {', '.join(needed)} and the right to make namespaces")
    inner = subprocess.run([*_ISOLATE, sys.executable, "-m", "pytest", "-q", path], cwd=ROOT)
    assert inner.returncode == 0


def ip(script, inside=()):
    lines = "\n".join(filter(None, map(str.strip, script.splitlines())))
    subprocess.run([*inside, "ip", "-batch", "-"], input=lines, text=True, check=True)


@contextlib.contextmanager
def neighbour():
    """Make a namespace across a link `wire`, and yield the prefix that runs a command there."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "use `run_isolated`"
    holding = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(holding, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        inside = ["nsenter", "--net", "--target", str(holder.pid)]
        ip(f"link add wire type veth peer name wire netns {holder.pid}")
        for side in ((), inside):
            ip("link set lo up\nlink set wire up", side)
        yield inside


def socket_in(inside):
    """Make a TCP socket of a neighbour's. Only a thread that ends at once enters the namespace."""

    def make():
        with open(f"/proc/{inside[-1]}/ns/net") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
        return socket.socket()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(make).result()

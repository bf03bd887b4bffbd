"""`ray up` and `ray submit` as the manual has them, on a head and a worker with a real sshd each.

`make test-ray-up` runs this. `ray stop` ends processes by name, so each node has a PID namespace
and a /proc of its own. The network is closed, so a node finds its libraries already installed.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest

from tests.support.farm import ROOT
from tests.support.namespaces import ip

OPERATOR, HEAD, WORKER = "10.0.0.100", "10.0.0.1", "10.0.0.2"
PATIENCE_S = 900
pytestmark = pytest.mark.timeout(4 * PATIENCE_S)

BOOT = """
    mount --bind "$1" /mnt
    mount --bind /mnt/tmp /tmp
    mount --bind /mnt/passwd /etc/passwd
    mount --bind /mnt/hosts /etc/hosts
    mount -t tmpfs none /run && mkdir /run/sshd
    hostname node
    echo; read wired
    /usr/sbin/sshd -D -f /dev/null -h /mnt/key \
        -o AuthorizedKeysFile=/mnt/key.pub -o StrictModes=no &
    while wait; do sleep 1; done  # as the first process, it reaps the orphans
"""
NODES_ALIVE = """
import ray
ray.init("auto", logging_level="ERROR")
print("alive:", *sorted(node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"]))
"""


def install(home):
    """Do what `make install` would, with this process's libraries."""
    folder = home / "shellgames/.venv"
    venv.create(folder, symlinks=True)
    libraries = [path for path in sys.path if path.endswith("site-packages")]
    [site] = folder.glob("lib/*/site-packages")
    (site / "installed.pth").write_text("\n".join(["/mnt/home/shellgames", *libraries]))
    start = (
        "#!/mnt/home/shellgames/.venv/bin/python\nfrom ray.scripts.scripts import main\nmain()\n"
    )
    (folder / "bin/ray").write_text(start)
    (folder / "bin/ray").chmod(0o755)
    (folder / "bin/pip").touch()
    (folder / ".installed").touch()


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(2)


@contextlib.contextmanager
def node(folder, address, key):
    (folder / "tmp").mkdir(parents=True)
    install(folder / "home")
    users = "root:x:0:0::/mnt/home:/bin/bash\nsshd:x:100:65534::/run/sshd:/usr/sbin/nologin\n"
    (folder / "passwd").write_text(users)
    (folder / "hosts").write_text("127.0.0.1 localhost\n127.0.1.1 node\n")  # as Debian has it
    subprocess.run(["cp", key, folder / "key"], check=True)
    subprocess.run(["cp", f"{key}.pub", folder / "key.pub"], check=True)
    isolate = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--net", "--uts"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*isolate, "bash", "-ec", BOOT, "-", folder], **pipes) as machine:
        try:
            assert machine.stdout.readline()
            link = f"to{address.rpartition('.')[2]}"
            ip(f"link add {link} master lan up type veth peer name eth0 netns {machine.pid}")
            inside = ["nsenter", "--net", "--target", str(machine.pid)]
            ip(f"link set lo up\nlink set eth0 up\naddress add {address}/24 dev eth0", inside)
            machine.stdin.write(b"\n")
            machine.stdin.flush()
            yield
        finally:
            machine.kill()


def ssh(home, address, command):
    options = ["-F", "/dev/null", "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"]
    line = ["ssh", "-q", *options, "-i", home / ".ssh/id_ed25519", f"root@{address}", command]
    return subprocess.run(line, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The operator's home, once both nodes are up and seen to be shut in."""
    assert os.getpid() == 1 and socket.if_nameindex() == [(1, "lo")], "run `make test-ray-up`"
    tmp_path = tmp_path_factory.mktemp("nodes")
    key = tmp_path / "operator/.ssh/id_ed25519"
    key.parent.mkdir(parents=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    ip(f"link set lo up\nlink add lan up type bridge\naddress add {OPERATOR}/24 dev lan")
    home = key.parent.parent
    with node(tmp_path / "head", HEAD, key), node(tmp_path / "worker", WORKER, key):
        for address in (HEAD, WORKER):
            wait_for(lambda address=address: ssh(home, address, "echo up"))
            assert {*ssh(home, address, "ps -eo comm=").split()} <= {"bash", "sshd", "ps"}
        yield home


def test_the_nodes_see_only_their_own_processes(home):
    spaces = [ssh(home, each, "readlink /proc/self/ns/pid").strip() for each in (HEAD, WORKER)]
    assert len({*spaces, os.readlink("/proc/self/ns/pid")}) == 3


def test_a_cluster_comes_up_twice_evaluates_and_goes_down(home, tmp_path):
    shipped = (ROOT / "deploy/ray/cluster.yaml").read_text()
    cluster = tmp_path / "cluster.yaml"
    edited = shipped.replace("worker_ips: []", f"worker_ips: [{WORKER}]")
    edited = edited.replace("~/.ssh", f"{home}/.ssh")  # ssh pays no heed to HOME
    cluster.write_text(edited.replace("ssh_user: ubuntu", "ssh_user: root"))

    def ray(*arguments):
        variables = {"HOME": str(home), "TMPDIR": str(tmp_path), "RAY_TMPDIR": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, "-m", "ray.scripts.scripts", *map(str, arguments)],
            cwd=ROOT,
            env={"PATH": os.environ["PATH"], **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE_S,
        )
        print(done.stdout, flush=True)
        assert done.returncode == 0
        return done.stdout

    def raylet(address):
        return ssh(home, address, "pgrep -x raylet")

    (tmp_path / "alive.py").write_text(NODES_ALIVE)
    before = ""
    for _ in range(2):
        ray("up", "--yes", "--disable-usage-stats", cluster)
        wait_for(lambda before=before: raylet(WORKER) not in ("", before))
        wait_for(lambda: f"alive: {HEAD} {WORKER}" in ray("submit", cluster, tmp_path / "alive.py"))
        before = raylet(WORKER)

    flags = ["--model", "none", "--tasks", "correctness", "--sample", 8, "--out", "runs/exact"]
    assert "exact route" in ray("submit", cluster, "deploy/ray/evaluate.py", "--", *flags)
    ray("rsync-down", cluster, "~/runs/exact/", f"{tmp_path}/exact/")
    results = json.loads(Path(tmp_path, "exact/results.json").read_bytes())
    assert results["complete"] and results["correctness"]["correct"] == 8

    ray("down", "--yes", cluster)
    wait_for(lambda: not raylet(HEAD) and not raylet(WORKER))

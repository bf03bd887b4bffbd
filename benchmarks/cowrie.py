"""Run a command while Cowrie listens on 127.0.0.1:2223, where root's password is "compare".

    python -m benchmarks.cowrie VENV COMMAND...

VENV holds `pip install cowrie`, and must be readable by all, since Cowrie runs as `nobody`.
Needs root, and a network namespace that has only loopback: Cowrie's `wget` really fetches.
"""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PORT = 2223
PASSWORD = "compare"
START_S = 120
CONFIG = f"""
[honeypot]
internet_facing_ip = 192.0.2.1
idle_timeout = 3600

[ssh]
listen_endpoints = tcp:{PORT}:interface=127.0.0.1
forwarding = false
"""


@contextlib.contextmanager
def running_cowrie(venv):
    """Yield the process."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("run this in a network namespace that has only loopback")
    with tempfile.TemporaryDirectory() as home:
        for name in ("etc", "var/log/cowrie", "var/lib/cowrie/tty", "var/lib/cowrie/downloads"):
            Path(home, name).mkdir(parents=True)
        Path(home, "etc/cowrie.cfg").write_text(CONFIG)
        Path(home, "etc/userdb.txt").write_text(f"root:x:{PASSWORD}\n")
        for path in [home, *Path(home).rglob("*")]:
            shutil.chown(path, "nobody")
        logger = "--logger=cowrie.python.logfile.logger"
        process = subprocess.Popen(
            [Path(venv, "bin/twistd"), "--nodaemon", "--pidfile=", logger, "cowrie"],
            cwd=home,
            env={"HOME": home, "PATH": os.defpath},
            user="nobody",
            group="nogroup",
            extra_groups=[],
        )
        try:
            wait_for_port(process)
            yield process
        finally:
            process.kill()
            process.wait()


def wait_for_port(process):
    deadline = time.monotonic() + START_S
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", PORT)).close()
        time.sleep(0.2)
    sys.exit("Cowrie did not start")


if __name__ == "__main__":
    with running_cowrie(sys.argv[1]):
        sys.exit(subprocess.call(sys.argv[2:]))

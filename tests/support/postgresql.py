"""A PostgreSQL server of the tests' own, reached through a socket in its directory."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import psycopg
import pytest

from tests.support.farm import running

START_S = 60
NOBODY = 65534


class PostgreSQLServer:
    def __enter__(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        initdb = shutil.which("initdb") or (debian and debian[-1])
        if not initdb:
            pytest.skip("needs a PostgreSQL server")
        self._programs = Path(initdb).resolve().parent
        self._directory = tempfile.mkdtemp(prefix="sg-")
        self._numbers = itertools.count()
        self._options = {"cwd": "/", "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:  # it refuses to run as root
            os.chown(self._directory, NOBODY, NOBODY)
            self._options["user"] = NOBODY
        create = [initdb, "--no-sync", "-U", "farm", "-A", "trust", "-E", "UTF8", self._directory]
        subprocess.run(create, check=True, **self._options)
        self._sockets = f"{self._directory}-sockets"  # which a user namespace can reach too
        os.mkdir(self._sockets)
        os.chown(self._sockets, self._options.get("user", -1), -1)
        self.start()
        return self

    def __exit__(self, *failure):
        self.kill()
        shutil.rmtree(self._directory)
        shutil.rmtree(self._sockets)

    def start(self):
        places = ["-D", self._directory, "-k", self._sockets, "-h", ""]
        command = [self._programs / "postgres", *places, "-c", "fsync=off"]
        self._process = subprocess.Popen(command, **self._options)
        deadline = time.monotonic() + START_S
        while time.monotonic() < deadline:
            with (
                contextlib.suppress(psycopg.OperationalError),
                psycopg.connect(self._at("postgres")),
            ):
                return
            time.sleep(0.05)
        raise AssertionError("PostgreSQL did not start")

    def freeze(self):
        server = psutil.Process(self._process.pid)
        server.suspend()  # first, or it could fork once more
        self._frozen = [server, *server.children()]
        self._signal_all(signal.SIGSTOP)

    def thaw(self):
        self._signal_all(signal.SIGCONT)

    def kill(self):
        self.freeze()
        self._signal_all(signal.SIGKILL)
        self._process.wait()
        while running(self._frozen):
            time.sleep(0.01)

    def new_database(self):
        name = f"farm{next(self._numbers)}"
        with psycopg.connect(self._at("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._at(name)

    def _signal_all(self, number):
        for process in self._frozen:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def _at(self, name):
        return f"postgresql://farm@/{name}?host={self._sockets}"

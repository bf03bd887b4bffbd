"""A PostgreSQL server of the tests' own, reached through a socket in its directory."""

import contextlib
import itertools
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import psycopg
import pytest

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
        self.start()
        return self

    def __exit__(self, *failure):
        self.kill()
        shutil.rmtree(self._directory)

    def start(self):
        command = [
            self._programs / "postgres",
            "-D",
            self._directory,
            "-k",
            self._directory,
            "-h",
            "",
        ]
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

    def kill(self):
        everything = [server := psutil.Process(self._process.pid), *server.children()]
        for process in everything:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
        psutil.wait_procs(everything, 5)

    def new_database(self):
        name = f"farm{next(self._numbers)}"
        with psycopg.connect(self._at("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._at(name)

    def _at(self, name):
        return f"postgresql://farm@/{name}?host={self._directory}"

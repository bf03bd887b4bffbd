"""A real `shellgames serve` in a process of its own, and SSH clients for it."""

import asyncio
import contextlib
import itertools
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import asyncssh
import psutil

from shellgames.posix.controls import strip_escapes

ROOT = Path(__file__).parent.parent.parent
PASSWORD = "correct horse"
START_S = 180
PATIENCE_S = 60
_PORTS = iter(range(12_000 + os.getpid() % 37 * 500, 32_768))  # each process starts elsewhere
_PROMPT = re.compile(rb"(?:root|deploy)@[\w.-]+:[~/][^\n]*[#$] $")


def free_port():
    """Never the same one twice, and none that the kernel could give away before it is used."""
    for port in _PORTS:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


def shellgames(*arguments, environment=None, **options):
    """Run a command of the CLI to its end."""
    return subprocess.run(
        [sys.executable, "-m", "cluster", *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(ROOT)} | (environment or {}),
        capture_output=True,
        text=True,
        **options,
    )


class Terminal:
    """An interactive shell over SSH, driven prompt by prompt."""

    def __init__(self, process):
        self.process = process

    async def read(self):
        shown = b""
        async with asyncio.timeout(PATIENCE_S):
            while not (prompt := _PROMPT.search(plain := strip_escapes(shown))):
                chunk = await self.process.stdout.read(1 << 16)
                if not chunk:
                    raise EOFError(f"the shell ended after {shown!r}")
                shown += chunk
        return plain[: prompt.start()].decode(errors="backslashreplace")

    def type(self, line):
        self.process.stdin.write(line.encode() + b"\r")

    async def run_by_hand(self, line):
        """Do what `run` does, key by key and at a person's uneven pace."""
        for key, gap_s in zip(line, itertools.cycle((0.05, 0.12, 0.22))):
            self.process.stdin.write(key.encode())
            await asyncio.sleep(gap_s)
        return await self.run("")

    async def run(self, line):
        """Type a line and return its output, without the echo."""
        self.type(line)
        return (await self.read()).partition("\n")[2]


def running(processes):
    """Leave out those that have ended, whether or not anybody has reaped them."""
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def kill(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


class Service:
    """A command of the CLI that runs until it is stopped. It has started once it prints `ready`."""

    def __init__(self, log, ready, *arguments, environment=None, prefix=(), cwd=None):
        self._log, self._ready, self._cwd = log, ready, cwd
        self._environment = os.environ | {"PYTHONPATH": str(ROOT)} | (environment or {})
        self._command = [*prefix, sys.executable, "-m", "cluster", *arguments]

    def __enter__(self):
        return self.start()

    def __exit__(self, *failure):
        self.stop()

    def launch(self):
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                self._command, env=self._environment, cwd=self._cwd, stdout=log, stderr=log
            )

    def start(self):
        self.launch()
        return self.await_start()

    def await_start(self):
        deadline = time.monotonic() + START_S
        while self._ready not in self.output:
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise AssertionError(f"{self._command} did not start:\n{self.output}")
            time.sleep(0.1)
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        try:
            return self.process.wait(PATIENCE_S)
        finally:
            self.process.kill()

    def crash(self):
        """SIGKILL every process of it."""
        kill([psutil.Process(self.process.pid), *self.descendants()])
        self.process.wait()

    @property
    def output(self):
        return self._log.read_text()

    def descendants(self, title=""):
        """Return its processes, or those whose title starts so, as in "ray::Session"."""
        found = []
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if " ".join(child.cmdline()).startswith(title):
                    found.append(child)
        return found

    def listeners(self):
        """Return the TCP addresses on which any of its processes listens."""
        found = []
        for process in [psutil.Process(self.process.pid), *self.descendants()]:
            with contextlib.suppress(psutil.NoSuchProcess):
                found += [
                    each.laddr for each in process.net_connections() if each.status == "LISTEN"
                ]
        return found


class Farm(Service):
    """`with Farm(data_dir, "--model", "none") as farm:`. `config` is the text of a TOML file."""

    def __init__(self, data_dir, *flags, config="", port=None, **options):
        self.data_dir = Path(data_dir)
        self.port = port or free_port()
        self.data_dir.mkdir(parents=True, exist_ok=True)
        (self.data_dir / "config.toml").write_text(config)
        super().__init__(
            self.data_dir / "serve.log",
            "is listening",
            *("serve", "--listen", f"127.0.0.1:{self.port}"),
            *("--data-dir", self.data_dir, "--config", self.data_dir / "config.toml"),
            *("--login", f"root:{PASSWORD}", "--login", f"deploy:{PASSWORD}"),
            *("--model", "none", "--sandbox", "none", *flags),
            **options,
        )

    def events(self, eventid=None):
        lines = (self.data_dir / "events.jsonl").read_bytes().split(b"\n")[:-1]
        return [each for each in map(json.loads, lines) if eventid in (None, each["eventid"])]

    def connect(
        self, user="root", password=PASSWORD, source="127.0.0.1", host="127.0.0.1", **options
    ):
        """Another `source` in 127.0.0.0/8 is another visitor."""
        quiet = {"known_hosts": None, "client_keys": None, "agent_path": None, "config": None}
        login = {"username": user, "password": password, "local_addr": (source, 0)}
        return asyncssh.connect(host, self.port, **quiet | login | options)

    async def run(self, command, input="", **login):
        """Do what `ssh host COMMAND` does."""
        async with self.connect(**login) as connection:
            stdin = {"input": input} if input else {"stdin": asyncssh.DEVNULL}
            return await connection.run(command, timeout=PATIENCE_S, **stdin)

    @contextlib.asynccontextmanager
    async def terminal(self, **login):
        async with self.connect(**login) as connection:
            process = await connection.create_process(
                term_type="xterm", term_size=(2000, 50), encoding=None
            )
            terminal = Terminal(process)
            terminal.banner = await terminal.read()
            yield terminal

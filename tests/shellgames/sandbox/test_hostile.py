"""An agent that has been taken over. A script plays it, since a real one sends none of this."""

import asyncio
import random

import pytest

from shellgames.router import Router
from shellgames.sandbox import box
from shellgames.sandbox.agent.frames import FRAME_BYTES, Unpacker, pack
from shellgames.sandbox.drivers import SandboxError
from shellgames.sandbox.route import Sandboxes
from shellgames.sandbox.settings import SandboxSettings
from tests.support.shell import open_shell

LOOK = "stat -c '%n %U %a %s' /etc /etc/passwd /etc/shadow /root; md5sum /etc/passwd"
END = pack("exit", id=1, status=0, unread=0)


class ScriptedAgent:
    """A driver, and its one connection. It sends its frames once a program is to run."""

    def __init__(self, frames):
        self.answers = {}
        self._frames, self._unpacker = frames, Unpacker(1 << 30)
        self._outgoing = asyncio.Queue()

    async def start(self, disk_bytes, source):
        self._outgoing.put_nowait(pack("ready", owners=True))
        return self

    async def send(self, data):
        for fields, payload in self._unpacker.feed(data):
            if fields["kind"] == "run":
                for frame in [pack("started", id=1), *self._frames, *[b""] * 50, END]:
                    self._outgoing.put_nowait(frame)
            elif fields["kind"] == "answer":
                self.answers[fields["ticket"]] = fields.get("errno", payload)
            elif fields["kind"] == "want":
                self._outgoing.put_nowait(pack("data", stream=fields["stream"]))
            elif fields["kind"] == "put":
                self._outgoing.put_nowait(pack("taken", stream=fields["stream"], errno=0))
            elif fields["kind"] == "flush":
                self._outgoing.put_nowait(None)

    async def receive(self):
        if (frame := await self._outgoing.get()) is None:
            raise SandboxError
        return frame

    async def close(self):
        pass


async def play(frames):
    """Return the agent and its program's status, once the view is seen to be unharmed."""
    agent = ScriptedAgent(frames)
    route = Sandboxes(agent, SandboxSettings(), "192.0.2.1")
    shell = await open_shell("deploy", router=Router(sandbox=route))
    try:
        before = await shell.run(LOOK)
        status = (await shell.execute("python3 -c pass")).status
        assert await shell.run(LOOK) == before
    finally:
        await shell.close()
    return agent, status


def call(ticket, *argv, **changes):
    fields = {"id": 1, "path": argv[0], "count": len(argv), "cwd": "/", "umask": 0, "uid": 0}
    fields |= {"gid": 0, "streams": [], "terminal": None, **changes}
    return pack("call", "".join(f"{each}\0" for each in argv).encode(), ticket=ticket, **fields)


async def test_it_can_do_only_what_its_user_can():
    secret = {"id": 1, "path": "/etc/shadow"}
    agent, status = await play(
        [
            pack("read", ticket=1, offset=0, **secret),
            pack("list", ticket=2, id=1, path="/root"),
            pack("kill", ticket=3, id=1, pid=1, number=9),
            pack("bind", ticket=4, id=1, host="0.0.0.0", port=81),
            pack("chmod", mode=0o777, **secret),
            pack("chown", uid=1000, gid=0, **secret),
            pack("write", b"x", offset=0, **secret),
            pack("resize", size=0, **secret),
            pack("rename", to="/tmp/x", **secret),
            pack("remove", **secret),
            pack("create", id=1, path="/tmp/l", mode=0o120777, uid=0, gid=0, target="/etc/passwd"),
            pack("write", b"x", id=1, path="/tmp/l", offset=0),
            call(5, "/bin/sh", "-c", "echo x >> /etc/passwd"),
        ]
    )
    assert (status, [agent.answers[ticket] for ticket in range(1, 5)]) == (0, [13, 13, 1, 13])


@pytest.mark.parametrize(
    "frames",
    [
        [b"\xff" * 8],
        [pack("data", bytes(FRAME_BYTES + 1), stream=2)],
        [b"\0\0\0\2\0\0\0\0[]"],
        [pack("unknown")],
        [pack("ready")],
        [pack("remove", id=1, path="relative")],
        [pack("remove", id=1, path="/a\0b")],
        [pack("remove", id=1, path="/\ud800")],
        [pack("remove", id=1, path="/" + "a" * 5000)],
        [pack("chmod", id=1, path="/tmp", mode="x")],
        [pack("touch", id=1, path="/tmp", mtime=float("nan"))],
        [pack("connect", ticket=1, id=1, host="a name", port=1)],
        [call(1, "/bin/true", streams=[{"descriptor": 0, "stream": 2}])],
        [b"".join(pack("read", ticket=n, id=1, path="/bin/ls", offset=0) for n in range(30_000))],
    ],
    ids=lambda frames: repr(frames[0][8:50]),
)
async def test_a_false_frame_ends_the_sandbox(frames, caplog):
    _, status = await play(frames)
    assert status == 137
    assert "A sandbox failed" in caplog.text


async def test_an_agent_that_falls_silent_is_ended(monkeypatch, caplog):
    monkeypatch.setattr(box, "SILENT_TICKS", 1)
    monkeypatch.setitem(globals(), "END", b"")
    _, status = await play([])
    assert status == 137
    assert "stopped answering" in caplog.text


@pytest.mark.parametrize("seed", range(8))
async def test_random_frames_harm_nothing(seed, caplog):
    chance = random.Random(seed)
    kinds = """list read create remove rename link chmod chown touch resize write written fork
        route started detached signalled bind listen unlisten resolve datagram disk dry
        task sysinfo interfaces syslog alive"""
    paths = ["/", "/etc/passwd", "/tmp", "/tmp/a", "/tmp/a/..", "/tmp/b", "/proc/1", "/dev/null"]
    values = {
        **dict.fromkeys(("path", "to", "target"), paths),
        **dict.fromkeys(("uid", "gid", "offset", "size", "mtime"), (0, 1000, 2**31)),
        **dict.fromkeys(("id", "pid", "stream", "port", "number"), (1, 1, 1, 5, 28)),
        "mode": [0o777],
        "host": ["127.0.0.1", "::", "203.0.113.1"],
        "logged": [True, False],
    }
    frames = []
    for ticket in range(300):
        fields = {name: chance.choice(each) for name, each in values.items()}
        if (kind := chance.choice(kinds.split())) == "create":
            fields["mode"] |= chance.choice([0o100000, 0o40000, 0o120000, 0o10000, 0o20000])
        if kind != "signalled" or fields["number"] == 28:
            frames.append(pack(kind, b"x\0", ticket=ticket, **fields))
    agent, status = await play(frames)
    assert (status, caplog.text) == (0, "")
    assert len(agent.answers) > 50

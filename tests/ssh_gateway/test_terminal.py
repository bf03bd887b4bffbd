"""keystrokes.jsonl holds what Debian 12's sshd and bash sent back for each run of keys."""

import asyncio
import hashlib
import json
import random
import time
from pathlib import Path

import pyte
import pytest

from shellgames.readline.keys import ACTIONS
from shellgames.session import protocol
from ssh_gateway.channels.terminal import TerminalHandler

LINES = Path(__file__).with_name("keystrokes.jsonl").read_text().splitlines()
CASES = {case["name"]: case["steps"] for case in map(json.loads, LINES)}


class Display:
    def __init__(self, columns=40, rows=24):
        self.screen = pyte.Screen(columns, rows)
        self.feed = pyte.ByteStream(self.screen).feed

    @property
    def state(self):
        rows = [row.rstrip() for row in self.screen.display]
        return "\n".join(rows).rstrip(), self.screen.cursor.y, self.screen.cursor.x


async def open_terminal(connection, columns=40):
    process = await connection.create_process(
        term_type="xterm", term_size=(columns, 24), encoding=None
    )
    await process.stdout.readuntil(b"# ")
    process.stdin.write(b"cd $(mktemp -d); history -c; PS1='$ '\r")
    await process.stdout.readuntil(b"h$ ")
    return process


@pytest.mark.parametrize("name", CASES)
async def test_the_screen_is_the_real_hosts_after_every_key(decoy, name):
    ours, real = Display(), Display()
    async with decoy.connect() as connection:
        process = await open_terminal(connection)
        ours.feed(b"$ ")
        real.feed(b"$ ")
        for keys, answer in CASES[name]:
            real.feed(answer.encode())
            process.stdin.write(keys.encode())
            deadline = time.monotonic() + 10
            while ours.state != real.state and time.monotonic() < deadline:
                try:
                    ours.feed(await asyncio.wait_for(process.stdout.read(1 << 16), 1))
                except TimeoutError:
                    continue
            assert ours.state == real.state, f"after {keys!r}"
            if keys.startswith("read -s"):  # nothing on the screen shows that echo has gone off
                await asyncio.sleep(0.3)


async def test_a_pasted_line_is_answered_with_the_real_hosts_bytes(decoy):
    async with decoy.connect() as connection:
        process = await open_terminal(connection)
        for keys, answer in CASES["pastes"][:4]:
            process.stdin.write(keys.encode())
            assert await process.stdout.readexactly(len(answer)) == answer.encode()


async def test_a_line_of_half_a_megabyte_arrives_whole(decoy):
    text = random.Random(1).randbytes(250_000).hex()
    async with decoy.terminal() as terminal:
        digest = await terminal.run(f"echo -n {text} | sha256sum")
    assert digest.split()[0] == hashlib.sha256(text.encode()).hexdigest()
    assert decoy.events("cowrie.command.input")[0]["truncated"]
    capture = await decoy.event("cowrie.session.file_download")
    assert text in (decoy.data_dir / capture["outfile"]).read_text()


async def test_a_paste_of_many_lines_runs_each_once_and_in_order(decoy):
    async with decoy.connect() as connection:
        process = await open_terminal(connection, 200)
        lines = b"".join(b"line %d\r" % number for number in range(500))
        process.stdin.write(b"cat >f <<E\r" + lines + b"E\rmd5sum f; exit\r")
        shown = await process.stdout.read()
    assert hashlib.md5(lines.replace(b"\r", b"\n")).hexdigest().encode() in shown
    assert shown.count(b"line 499") == 1


async def test_a_resize_reaches_the_session(decoy):
    async with decoy.terminal() as terminal:
        terminal.process.change_terminal_size(91, 33)
        await terminal.read()
        assert await terminal.run("stty size; echo $COLUMNS") == "33 91\n91\n"


async def test_ctrl_c_ends_a_flood_of_output(decoy):
    async with decoy.connect() as connection:
        process = await open_terminal(connection)
        process.stdin.write(b"yes\r")
        await process.stdout.readexactly(100_000)
        process.stdin.write(b"\x03echo status $?; exit\r")
        assert b"status 130" in await process.stdout.read()


async def test_a_hidden_answer_is_logged_and_never_shown(decoy):
    async with decoy.connect() as connection:
        process = await open_terminal(connection)
        process.stdin.write(b"passwd\r")
        for _ in range(2):
            shown = await process.stdout.readuntil(b"password: ")
            process.stdin.write(b"hunter22\r")
        shown += await process.stdout.readuntil(b"$ ")
    assert b"hunter22" not in shown
    answers = [(each["realm"], each["input"]) for each in decoy.events("cowrie.session.input")]
    assert answers == [("passwd", "hunter22")] * 2


class Desk:
    """Stands where the channel would."""

    number = 0

    def __init__(self):
        self.display = Display(20, 200)
        self.sent = []
        self.write, self.send, self.log = self.display.feed, self.sent.append, lambda event: None


@pytest.mark.parametrize("seed", range(20))
def test_after_any_editing_the_screen_shows_the_line_that_is_sent(seed):
    chance, desk = random.Random(seed), Desk()
    left_out = {"accept", "complete", "delete_or_end", "paste", "ignore"}
    keys = [key for key, action in ACTIONS.items() if action not in left_out]
    front = TerminalHandler(desk, protocol.TerminalShape("xterm", 20, 200))
    front.handle(protocol.History(0, ("ls -l /tmp", "echo " + "long " * 9)))
    front.handle(protocol.Want(0, protocol.Mode.COMMAND, "\x01\x1b[1m\x02$\x01\x1b[0m\x02 "))
    typed = [chance.choice(chance.choice([keys, [b"a", b"b c", b"word "]])) for _ in range(150)]
    for byte in b"".join(typed) + b"\x05.\r":
        front.receive(bytes([byte]))
        while front.step():
            pass
    shown = "".join(desk.display.screen.display).rstrip()
    assert shown == "$ " + desk.sent[-1].data.decode().rstrip()


@pytest.mark.parametrize("mode", protocol.Mode)
def test_random_bytes_never_jam_a_terminal(mode):
    chance, desk = random.Random(2), Desk()
    desk.write = lambda data: None
    front = TerminalHandler(desk, protocol.TerminalShape("xterm", 1, 1))
    for _ in range(300):
        front.handle(protocol.Want(0, mode))
        front.receive(chance.randbytes(40))
        while front.step():
            front.handle(protocol.Completions(0, 0, ["one ", "other/"]))
    front.receive(b"\x03")
    front.handle(protocol.Want(0, mode))
    front.receive(b"end\n")
    while front.step():
        pass
    assert desk.sent[-1] == protocol.Input(0, b"end\n")

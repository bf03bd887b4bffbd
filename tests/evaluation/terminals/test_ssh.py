import asyncio
import json

import asyncssh
import pytest

from evaluation.cases import Case, Step
from evaluation.terminals import UNFINISHED, play, prompted
from evaluation.terminals.ssh import SshTerminal, Target
from shellgames.errors import OperatorError
from tests.support.evaluation import write_lines
from tests.support.farm import shellgames

PASSWORD = "p@ss/word"


class Doorkeeper(asyncssh.SSHServer):
    def password_auth_supported(self):
        return True

    def validate_password(self, username, password):
        return password == PASSWORD


async def echo_shell(process):
    """Knows `echo`, `hang` and `exit`."""
    line = ""
    while line != "exit\n":
        if line.startswith("echo "):
            process.stdout.write(f"\x1b[1m{line[5:-1]}\x1b[0m\n")
        if line != "hang\n":
            process.stdout.write("\x1b]0;title\x07root@toy:/tmp/w# ")
        try:
            line = await process.stdin.readline() or "exit\n"
        except asyncssh.BreakReceived:
            line = ""
    process.exit(0)


@pytest.fixture
async def port():
    key = asyncssh.generate_private_key("ssh-ed25519")
    async with await asyncssh.create_server(
        Doorkeeper, "127.0.0.1", 0, server_host_keys=[key], process_factory=echo_shell
    ) as server:
        yield server.get_port()


async def test_a_hang_is_interrupted_and_a_lost_shell_fails_the_rest(port, monkeypatch):
    monkeypatch.setattr(prompted, "PATIENCE_S", 1)
    lines = ("hang", "echo a", "exit", "echo b")
    case = Case(id="a", task="consistency", steps=[Step(input=line) for line in lines])
    terminal = SshTerminal(Target("127.0.0.1", port, "root", PASSWORD))
    hung, served, left, lost = await play(case, terminal)
    assert (hung.error, served.output, served.error) == (UNFINISHED, "a\n", None)
    assert left.error and lost.error


async def test_a_target_is_scored_and_its_password_is_kept_out_of_the_results(port, tmp_path):
    rows = ({"id": line, "steps": [{"input": line, "output": "/\n"}]} for line in ("echo /", "pwd"))
    flags = ["--cases", write_lines(tmp_path / "cases", *rows), "--out", tmp_path / "out"]
    flags += ["--target", f"ssh://127.0.0.1:{port}", "--disposable"]
    for password, status in (("wrong", 2), (PASSWORD, 0)):
        run = await asyncio.to_thread(shellgames, "eval", *flags, environment={"SSHPASS": password})
        assert (run.returncode, "no shell at" in run.stderr) == (status, bool(status))
    score = json.loads((tmp_path / "out/results.json").read_bytes())["correctness"]
    assert (score["accuracy"], score["routes"]) == (0.5, {"target": 2})
    assert all(PASSWORD not in path.read_text() for path in (tmp_path / "out").iterdir())


def test_an_address_may_hold_an_escaped_password():
    assert Target.parse("ssh://me:p%40ss@[::1]:2200") == Target("::1", 2200, "me", "p@ss")


@pytest.mark.parametrize("url", ["root:secret@host", "ssh://root:secret@host:x", "ssh://:secret@"])
def test_a_malformed_address_is_not_repeated(url):
    with pytest.raises(OperatorError, match="malformed") as refusal:
        Target.parse(url)
    assert "secret" not in str(refusal.value)

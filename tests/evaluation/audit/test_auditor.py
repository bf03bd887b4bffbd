import asyncio
import json
from pathlib import Path

import pytest

from cluster.cli import main
from evaluation.audit.auditor import audit_farm, audit_persona
from evaluation.audit.tells import Check, Report
from evaluation.audit.visitor import AuditTerminal, Visitor
from evaluation.terminals.ssh import Target
from shellgames.errors import OperatorError
from shellgames.kernel.limits import Limits
from shellgames.personas import build_image, load_persona
from shellgames.personas.withholding import Routes
from tests.support.gateway import PASSWORD

BROKEN = Path(__file__).with_name("broken.toml")


@pytest.fixture(scope="module")
def broken():
    return asyncio.run(audit_persona(load_persona(BROKEN), Limits()))


def evidence(report, name):
    return "\n".join(line for tell in report.tells if tell.name == name for line in tell.evidence)


@pytest.mark.parametrize(
    ("check", "fault"),
    [
        ("hardware", "96 CPUs are too many"),
        ("hardware", "more than there is"),
        ("hostname", "template"),
        ("release", "11, says"),
        ("disks", "/dev/sdz1"),
        ("accounts", "/bin/fish"),
        ("services", "/opt/relay/bin/relay is missing"),
        ("services", "/etc/relay.conf is missing"),
        ("cron", "/usr/local/bin/sync-all"),
        ("cron", "no account ghost"),
        ("cron", "/opt/purge.sh"),
        ("ports", "nginx is configured for 80 8443, but listens on 80"),
        ("nginx", "/srv/api"),
        ("links", "/opt/current"),
        ("filler", "/opt/notes.txt"),
        ("recordings", "Wget 0.1"),
        ("packages", "/usr/bin/wget"),
        ("packages", "/usr/bin/tac"),
        ("keys", "/home/ann/.ssh/id_ed25519"),
        ("history", "kubectl: command not found"),
        ("history", "/etc/shadow: Permission denied"),
        ("unanswered", "ptx"),
        ("banners", "/etc/motd names Ubuntu 20"),
        ("banners", "the kernel 5.4.0-150-generic"),
        ("wording", "README:decoy"),
        ("wording", "broken.toml:{{private_key ann}}"),
        ("login", "/opt/nvm/nvm.sh"),
        ("hardware", "yet Dell Inc. made it"),
        ("accounts", "sudoers names ghost"),
        ("permissions", "/tmp has the mode 755"),
        ("network", "ens3, which is no interface"),
        ("zone", "Europe/Berlin"),
        ("services", "sync.service starts /opt/sync/run"),
        ("ports", "two services listen on 0.0.0.0:80"),
        ("ssh", "id_rsa is no valid key"),
        ("ssh", "has no key in: ssh-rsa FAKEKEY"),
        ("ssh", "db.pem, which is missing"),
        ("passwords", "/root/.my.cnf"),
        ("scripts", "deploy has DOS line ends"),
        ("scripts", "needs /usr/bin/ruby"),
        ("scripts", "tidy: 3: Syntax error"),
        ("formats", "db.sql.gz"),
        ("logs", "lacks this login"),
    ],
)
def test_a_broken_persona_shows_each_fault(broken, check, fault):
    assert fault in evidence(broken, check)


def test_history_lines_that_work_are_no_tell(broken):
    assert "plan" not in evidence(broken, "history")


def test_the_likeliest_come_first(broken):
    order = [tell.likelihood for tell in broken.tells]
    assert order == sorted(order, key=["likely", "possible", "unlikely"].index)
    assert order[0] != order[-1]


def test_a_persona_without_an_image_fails_on_that_first(tmp_path, capsys):
    file = tmp_path / "bare.toml"
    file.write_text('version = 1\nname = "bare"\npackages = ["nginx", "nmap", "tmux"]\n')
    assert main(["audit", str(file), "--json", "--model", "none", "--sandbox", "none"]) == 3
    assert json.loads(capsys.readouterr().out)["tells"][0]["name"] == "image"


@pytest.mark.parametrize("name", ["web", "device"])
def test_a_shipped_persona_passes(name, capsys):
    status = main(["audit", name, "--model", "none", "--sandbox", "none"])
    assert status == 0, capsys.readouterr().out


async def test_a_farm_is_audited_over_ssh_and_left_unchanged(decoy):
    target = Target("127.0.0.1", decoy.port, "root", PASSWORD)
    async with decoy.connect() as connection:
        await connection.run("ln -s /nowhere /opt/lost", check=True)
        report = await audit_farm(target, load_persona("web"), Routes(False, False))
        newer = await connection.run("find /tmp /etc /opt /var/backups -newer /opt/lost")
    assert evidence(report, "links") == "/opt/lost -> /nowhere"
    assert {"kernel", "boot", "recordings"} <= set(report.passed)
    assert newer.stdout in ("", "/opt\n")


async def test_a_refused_login_is_no_finding(decoy):
    with pytest.raises(OperatorError, match="cannot log in"):
        await audit_farm(Target("127.0.0.1", decoy.port, "root", "wrong"), None, Routes())


async def test_a_service_that_only_needs_a_package_has_its_own_unit():
    visitor = Visitor(AuditTerminal(build_image(load_persona("gpu")), Limits(), None, None))
    reply = await visitor.run("cat /etc/systemd/system/multi-user.target.wants/train.service")
    await visitor.terminal.close()
    assert "train.py" in reply.output


def test_evidence_cannot_drive_the_terminal():
    report = Report(subject="web")
    report.add(Check(name="a", likelihood="likely", problem="", remedy=""), ["x\x1b]0;y\x07"])
    assert "x ]0;y " in "\n".join(report.lines())


@pytest.mark.slow
async def test_the_gpu_persona_has_no_loose_ends_without_python():
    report = await audit_persona(load_persona("gpu"), Limits(), has_model=True)
    assert not report.fails, "\n".join(report.lines())
    assert report.skipped["docker ps"] == "the model would answer"

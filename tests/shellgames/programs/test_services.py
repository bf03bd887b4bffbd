"""Without a model, the fallbacks answer from the machine's state."""

import hashlib

import pytest

from shellgames.events import MachineChanged
from shellgames.programs.packages.owners import upstream_version
from shellgames.programs.registry import all_programs


async def test_a_stopped_service_is_gone_from_status_and_ps(shell):
    assert "active (running)" in await shell.run("systemctl status nginx")
    await shell.run("systemctl stop nginx.service")
    assert await shell.run("systemctl is-active nginx; pgrep -c nginx") == "inactive\n0\n"
    assert "Stopped nginx.service" in await shell.run("journalctl -u nginx -n 1")


async def test_a_program_that_nobody_answers_knows_its_version_and_else_fails(shell):
    assert "rsync" not in all_programs()
    version = upstream_version(shell.memory.machine.packages["rsync"])
    assert (await shell.run("rsync --version")).startswith(f"rsync  version {version} ")
    assert await shell.run("rsync /nope .") == "rsync: /nope: No such file or directory\n"
    assert (await shell.execute("rsync")).status == 1


async def test_show_names_the_process_that_ps_shows(shell):
    line = "systemctl show -p MainPID --value nginx"
    assert await shell.run(line) == await shell.run("pgrep -o nginx")
    assert await shell.run(f"systemctl stop nginx; {line}") == "0\n"


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("events {} # {\\nuser ${a};", "test is successful"),
        ("events {", 'end of file, expecting "}" in /tmp/c:1'),
        ("events {\\nuse epoll }", 'unexpected "}" in /tmp/c:2'),
        ("user x", 'expecting ";" or "}"'),
    ],
)
async def test_nginx_checks_the_configuration_that_it_is_given(shell, text, verdict):
    assert verdict in await shell.run(f"printf '{text}' > /tmp/c; nginx -t -c /tmp/c")


async def test_a_script_gets_past_silent_programs_as_root_and_they_are_logged(shell):
    assert await shell.run("ldconfig && fstrim / && echo on") == "on\n"
    assert [each.name for each in shell.logged(MachineChanged)] == ["ldconfig", "fstrim"]
    assert (await shell.execute("sudo -u deploy /sbin/fstrim /")).status == 1


async def test_systemds_tools_follow_the_machine(shell):
    assert "NTP service: active" in await shell.run("timedatectl")
    assert "inactive" in await shell.run("systemctl stop systemd-timesyncd; timedatectl")
    assert "root      pts/0\n\n1 sessions listed." in await shell.run("loginctl")


async def test_programs_that_only_the_persona_has(shell):
    assert await shell.run("echo '$A ${A}x $B' | A=1 B=2 envsubst '$A'") == "1 1x $B\n"
    assert await shell.run("printf a | shasum -a 256") == f"{hashlib.sha256(b'a').hexdigest()}  -\n"
    assert await shell.run("echo a b | gawk '{print $2}'") == "b\n"
    assert await shell.run("getcap -r /") == "/usr/bin/ping cap_net_raw=ep\n"
    assert await shell.run("swapon -s") == await shell.run("cat /proc/swaps")

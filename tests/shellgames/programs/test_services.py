"""Without a model, the stand-ins answer from the machine's state."""

from shellgames.programs.registry import all_programs

UNIT = r"[Unit]\nDescription=Updater\n[Service]\nExecStart=/tmp/updater -q\n"


async def test_a_stopped_service_is_gone_from_status_and_ps(shell):
    assert "active (running)" in await shell.run("systemctl status nginx")
    await shell.run("systemctl stop nginx.service")
    assert await shell.run("systemctl is-active nginx; pgrep -c nginx") == "inactive\n0\n"
    assert "Stopped nginx.service" in await shell.run("journalctl -u nginx -n 1")


async def test_a_visitors_unit_can_be_enabled_and_started(shell):
    assert (await shell.execute("systemctl start updater")).status == 5
    await shell.run(f"printf '{UNIT}' > /etc/systemd/system/updater.service")
    await shell.run("systemctl enable --now updater")
    assert "updater.service - Updater" in await shell.run("systemctl status updater")
    assert await shell.run("systemctl is-enabled updater; pgrep -c updater") == "enabled\n1\n"


async def test_firewall_rules_are_remembered_until_flushed(shell):
    rule = "-A INPUT -p tcp --dport 23 -j DROP"
    assert rule in await shell.run(f"iptables {rule}; iptables -S")
    assert "dpt:23" in await shell.run("iptables -nL")
    assert rule not in await shell.run("iptables -F; iptables -S")


async def test_reboot_hangs_up(shell):
    await shell.run("reboot")
    assert shell.terminal.exit


async def test_a_program_that_nobody_answers_knows_its_version_and_else_fails(shell):
    assert "rsync" not in all_programs()
    version = shell.memory.machine.packages["rsync"].version.partition("-")[0]
    assert await shell.run("rsync --version") == f"rsync {version}\n"
    assert await shell.run("rsync /nope .") == "rsync: /nope: No such file or directory\n"
    assert (await shell.execute("rsync")).status == 1

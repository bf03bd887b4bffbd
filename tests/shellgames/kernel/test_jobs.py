"""Cron jobs, timers and units that a visitor wrote really run."""

import pytest

from shellgames.events import DownloadFailed, JobFinished, JobStarted
from shellgames.kernel.jobs import scheduler
from shellgames.kernel.limits import Limits
from shellgames.memory.decoy import DAY_S, HOUR_S
from shellgames.programs.systemd import power
from tests.support.shell import open_shell

WANTED = r"\n[Install]\nWantedBy=multi-user.target"


def unit(name, text, directory="/etc/systemd/system"):
    return f"mkdir -p {directory}; printf '{text}\\n' > {directory}/{name}"


async def finished(shell, count=1):
    await shell.until(lambda: len(shell.logged(JobFinished)) >= count)


async def test_a_cron_job_runs_as_its_user_and_is_logged_for_both_sides(clock):
    shell = await open_shell("deploy")
    command = "id -un > ran; cat >> ran; wget -q http://203.0.113.5/two; echo done"
    clock.skip_to(0.6)
    await shell.run(f"echo '* * * * * {command}%input' | crontab -")
    await finished(shell)
    assert await shell.run("cat ran") == "deploy\ninput\n"
    table = "/var/spool/cron/crontabs/deploy"
    assert shell.logged(JobStarted)[0] == JobStarted("cron", table, "deploy", command)
    assert shell.logged(JobFinished)[0].output == "done\n"
    assert [each.url for each in shell.logged(DownloadFailed)] == ["http://203.0.113.5/two"]
    assert f"(deploy) CMD ({command})" in [
        each.message for each in shell.memory.machine.logbook.entries
    ]
    await shell.close()


async def test_only_the_visitors_script_in_cron_hourly_runs(shell, clock):
    clock.skip_to(17 * 60 + 0.6, HOUR_S)
    await shell.run("cd /etc/cron.hourly; echo 'touch /tmp/x' | tee gcc skipped.sh; chmod +x *")
    await finished(shell)
    assert [each.input for each in shell.logged(JobStarted)] == ["/etc/cron.hourly/gcc"]


@pytest.mark.parametrize(
    ("times", "stays"), [("* * * * *", True), ("0 0 * * *", False), ("@reboot", False)]
)
async def test_a_session_stays_loaded_only_for_a_job_that_is_due_soon(shell, clock, times, stays):
    clock.skip_to(HOUR_S + 5, DAY_S)
    await shell.run(f"echo '{times} true' | crontab -")
    assert shell.session.idle != stays
    await shell.hang_up()
    assert shell.session.take().vacant != stays


async def test_a_job_that_fell_due_while_unloaded_runs_once_before_the_first_command(shell, clock):
    clock.skip_to(HOUR_S + 5, DAY_S)
    await shell.run("echo '30 * * * * echo ran >> /tmp/runs' | crontab -")
    await shell.close()
    clock.skip(5 * HOUR_S)
    later = await open_shell(snapshot=shell.snapshot)
    assert await later.run("cat /tmp/runs; grep -c 'CMD (echo ran' /var/log/cron.log") == "ran\n5\n"
    await later.close()


async def test_nothing_runs_while_cron_is_stopped(shell, clock):
    await shell.run("systemctl stop cron; echo '* * * * * true' | crontab -")
    clock.skip(120)
    await shell.run("touch /tmp/x")
    assert shell.session.idle
    assert not shell.logged(JobStarted)


async def test_a_reboot_runs_what_was_planted_for_it_and_forgets_the_rest(shell, monkeypatch):
    monkeypatch.setattr(scheduler, "BOOT_S", 0)
    monkeypatch.setattr(power, "SHUTDOWN_S", 0)
    await shell.run(unit("up.service", rf"[Service]\nExecStart=/bin/touch /tmp/unit{WANTED}"))
    await shell.run("echo '@reboot touch /tmp/cron' | crontab -; systemctl enable up; modprobe tun")
    assert not shell.logged(JobStarted)
    await shell.run("reboot")
    await finished(shell, 2)
    await shell.log_in(80)
    assert (
        await shell.run("ls /tmp/{cron,unit}|cat; lsmod | grep -c ^tun")
        == "/tmp/cron\n/tmp/unit\n0\n"
    )
    assert int(await shell.run("cut -d. -f1 /proc/uptime")) < 60
    assert await shell.run("last reboot | grep -c boot") == "2\n"


async def test_a_service_is_in_ps_restarts_when_killed_and_ends_when_stopped(shell):
    await shell.run(unit("up.service", r"[Service]\nExecStart=/bin/sleep 777\nRestart=always"))
    first = await shell.run("systemctl start up; systemctl show -P MainPID up")
    assert await shell.run("pgrep -f 'sleep 777'") == first
    assert await shell.run(f"cat /proc/{int(first)}/cgroup") == "0::/system.slice/up.service\n"
    await shell.run(f"kill -9 {int(first)}")
    await shell.until(lambda: len(shell.logged(JobStarted)) == 2)
    assert await shell.run("pgrep -f 'sleep 777'") not in ("", first)
    assert await shell.run("systemctl stop up; sleep 0.2; pgrep -f 'sleep 777'") == ""
    assert shell.session.idle


async def test_a_service_that_keeps_failing_is_given_up(shell):
    await shell.run(unit("up.service", r"[Service]\nExecStart=/bin/false\nRestart=always"))
    await shell.run("systemctl start up; until systemctl -q is-failed up; do sleep 0.1; done")
    assert len(shell.logged(JobStarted)) == 5


async def test_a_running_service_goes_on_under_its_pid_after_an_unload(shell):
    await shell.run(unit("up.service", r"[Service]\nExecStart=/bin/sleep 777"))
    pid = await shell.run("systemctl start up; pgrep -f 'sleep 777'")
    await shell.close()
    later = await open_shell(snapshot=shell.snapshot)
    assert await later.run("pgrep -f 'sleep 777'; systemctl is-active up") == f"{pid}active\n"
    await later.close()


async def test_a_timer_starts_its_service(shell):
    await shell.run(unit("t.service", r"[Service]\nType=oneshot\nExecStart=/bin/echo tick"))
    await shell.run(unit("t.timer", r"[Timer]\nOnActiveSec=100ms\nOnUnitActiveSec=1h"))
    await shell.run("systemctl start t.timer")
    await finished(shell)
    assert "tick" in await shell.run("journalctl -u t")
    assert " 59min left " in await shell.run("systemctl list-timers t.timer")


async def test_an_at_job_runs_once(shell):
    await shell.run("apt-get install -y at; echo 'echo ran >> /tmp/runs' | at now")
    await finished(shell)
    assert await shell.run("atq; cat /tmp/runs") == "ran\n"


async def test_absurd_times_cause_no_fault(shell):
    times = r"OnCalendar=*-02-30\nOnCalendar=x\nOnCalendar=daily\nRandomizedDelaySec=999999999999y"
    await shell.run(unit("t.timer", rf"[Timer]\n{times}\nOnActiveSec=999999999999y"))
    assert "t.service" in await shell.run("systemctl start t.timer; systemctl list-timers")


async def test_a_drop_in_on_a_stock_service_runs_beside_the_simulated_daemon(shell):
    text = r"[Service]\nExecStartPre=/bin/touch /tmp/hook"
    await shell.run(unit("x.conf", text, "/etc/systemd/system/cron.service.d"))
    assert (
        await shell.run("systemctl restart cron; ls /tmp/hook; pgrep -cx cron") == "/tmp/hook\n1\n"
    )
    assert [each.input for each in shell.logged(JobStarted)] == ["/bin/touch /tmp/hook"]


async def test_a_plain_user_has_units_of_their_own_which_never_run_as_root():
    shell = await open_shell("deploy")
    text = r"[Service]\nType=oneshot\nUser=root\nExecStart=+/usr/bin/id -un"
    await shell.run(unit("mine.service", text, "~/.config/systemd/user"))
    await shell.run("systemctl --user start mine")
    assert [each.output for each in shell.logged(JobFinished)] == ["deploy\n"]
    assert "Access denied" in await shell.run("systemctl stop cron")
    await shell.close()


async def test_jobs_leave_room_for_a_login():
    shell = await open_shell(limits=Limits(processes=10))
    await shell.run("for i in {1..10}; do systemd-run -q sleep 777; done")
    assert await shell.run("pgrep -c sleep") == "3\n"
    assert (await shell.execute("echo in")).stdout == b"in\n"
    await shell.close()

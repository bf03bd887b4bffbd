"""All logs tell one story, which the visitor's own doings join."""

import re

import pytest

from shellgames.memory.decoy import DAY_S, HOUR_S
from tests.support.shell import SOURCE, open_shell


async def test_a_login_has_one_pid_everywhere(shell):
    pid = (await shell.run("echo $PPID")).strip()
    accepted = f"sshd[{pid}]: Accepted password for root from {SOURCE[0]} port {SOURCE[1]} ssh2\n"
    assert (await shell.run("grep Accepted /var/log/auth.log | tail -1")).endswith(accepted)
    assert (await shell.run("journalctl -u ssh -g Accepted -n 1")).endswith(accepted)
    assert f" {pid} " in await shell.run("who -u")
    assert f"[{pid:0>5}]" in await shell.run("utmpdump /var/log/wtmp | tail -1")
    assert await shell.run(f"ps -o args= -p {pid}") == "sshd: root@pts/0\n"


async def test_a_shell_that_moves_to_another_actor_keeps_its_pids(shell):
    before = await shell.run("echo $$ $PPID; grep -c Accepted /var/log/auth.log")
    moved = await open_shell(snapshot=shell.snapshot, resume=shell.terminal.want.resume)
    assert await moved.run("echo $$ $PPID; grep -c Accepted /var/log/auth.log") == before
    await moved.close()


async def test_the_channels_of_one_connection_are_one_login(shell):
    await shell.execute("true")
    assert (
        await shell.run(f"grep -cE '(Accepted|Disconnected).* {SOURCE[0]} ' /var/log/auth.log")
        == "1\n"
    )


async def test_every_login_in_last_is_in_auth_log(shell):
    rows = (await shell.run("last -F -s -20days | grep pts/")).splitlines()
    log = await shell.run("zcat -f /var/log/auth.log* | grep Accepted")
    assert len(rows) > 1
    for user, _, source, _, _, _, clock, *_ in map(str.split, rows):
        assert re.search(
            rf"T{clock}\.\d+\S+ \S+ sshd\S+ Accepted \w+ for {user} from {source} ", log
        )


async def test_syslog_and_auth_log_hold_what_the_journal_does(shell):
    await shell.run("logger one; sudo -u deploy true; useradd bob; systemctl restart cron")
    files = "cat /var/log/{syslog,auth.log} | grep ^$(date +%F) | sort | cut -d' ' -f4-"
    assert await shell.run(files) == await shell.run("journalctl -S today -o cat")
    log = await shell.run("tail -n 9 /var/log/auth.log")
    assert "USER=deploy ; COMMAND=/usr/bin/true" in log
    assert "new user: name=bob" in log


@pytest.mark.parametrize(("path", "date"), [("dpkg.log", "+%F"), ("syslog.1", "+%FT%T")])
async def test_a_log_is_as_old_as_its_last_line(shell, path, date):
    modified = (await shell.run(f"date -r /var/log/{path} {date}")).strip()
    assert (await shell.run(f"tail -1 /var/log/{path}")).startswith(modified)


async def test_the_host_booted_after_it_got_its_kernel(shell):
    installed = await shell.run(
        "zcat -f /var/log/dpkg.log* | grep 'installed linux-image-6' | sort | tail -1"
    )
    assert "2" < installed < await shell.run("uptime -s")


async def test_an_install_joins_dpkgs_and_apts_logs(shell):
    await shell.run("apt-get install -y tree")
    assert " status installed tree:" in await shell.run("tail -1 /var/log/dpkg.log")
    assert "Install: tree:" in await shell.run("tail -2 /var/log/apt/history.log")


async def test_logs_grow_under_tail_and_are_never_truncated(shell, clock):
    clock.skip_to(HOUR_S, DAY_S)
    await shell.run("tail -qn0 -f /var/log/{nginx/access.log,syslog} >/tmp/seen 2>&1 & sleep 0.1")
    clock.skip(HOUR_S)
    seen = await shell.run(
        "logger mark; until grep -q mark /tmp/seen; do sleep 0.1; done; cat /tmp/seen"
    )
    assert "HTTP/1.1" in seen
    assert "cron.hourly" in seen
    assert "truncated" not in seen


async def test_a_week_later_a_log_has_become_its_rotation(shell, clock):
    before = await shell.run("cat /var/log/auth.log")
    clock.skip(7 * DAY_S)
    assert (await shell.run("cat /var/log/auth.log.1")).startswith(before)
    clock.skip(7 * DAY_S)
    assert (await shell.run("zcat /var/log/auth.log.2.gz")).startswith(before)


async def test_an_emptied_log_fills_again_and_a_replaced_one_stays_silent(shell):
    await shell.run(": > /var/log/user.log; sed -i d /var/log/syslog; logger one; logger two")
    later = await open_shell(snapshot=shell.snapshot)
    assert (
        await later.run("cut -d' ' -f4 /var/log/user.log; wc -c </var/log/syslog")
        == "one\ntwo\n0\n"
    )
    await later.close()


async def test_a_visitor_can_filter_wtmp(shell):
    await shell.run(f"utmpdump /var/log/wtmp | grep -v {SOURCE[0]} | utmpdump -r > /tmp/w")
    before = await shell.run(f"last | grep -v {SOURCE[0]}")
    assert await shell.run("cp /tmp/w /var/log/wtmp; last") == before


async def test_a_stopped_service_logs_nothing(shell, clock):
    clock.skip_to(HOUR_S, DAY_S)
    count = "wc -l < /var/log/nginx/access.log; grep -c CMD /var/log/cron.log"
    before = await shell.run(f"systemctl stop nginx cron; {count}")
    clock.skip(3 * HOUR_S)
    assert await shell.run(f"systemctl start nginx cron; {count}") == before


async def test_untouched_files_keep_their_times_for_a_source_that_only_looks(shell, clock):
    look = "stat -c %y /var/www/shop/.env /etc/passwd /tmp /usr/bin/ls; uptime -s"
    before = await shell.run(look)
    clock.skip(5 * HOUR_S)
    later = await open_shell(snapshot=shell.snapshot)
    assert await later.run(look) == before
    await later.close()


async def test_a_flood_of_messages_keeps_the_view_small(shell):
    await shell.run("yes flood | head -9000 | logger")
    assert 4000 < int(await shell.run("grep -c flood /var/log/syslog")) <= 4096
    assert len([key for key in shell.snapshot if key.startswith("log/")]) <= 128

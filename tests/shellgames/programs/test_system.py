"""The programs that show the machine agree with each other, with /proc, and over time."""

import re
import time

import pytest

from shellgames.events import MachineChanged
from tests.support.shell import HOST, SOURCE, open_shell


async def words(shell, line):
    return (await shell.run(line)).split()


@pytest.mark.parametrize(("persona", "cpus"), [("web", 4), ("database", 16), ("gpu", 32)])
async def test_every_way_of_counting_processors_agrees(persona, cpus):
    shell = await open_shell(persona=persona)
    counts = await words(
        shell,
        "nproc; grep -c ^processor /proc/cpuinfo; lscpu | grep '^CPU(s)' | tr -dc '0-9\\n';"
        "getconf _NPROCESSORS_ONLN; grep -c '^cpu[0-9]' /proc/stat; pgrep -c ksoftirqd;"
        "ls /sys/devices/system/cpu | grep -c 'cpu[0-9]'",
    )
    assert counts == [str(cpus)] * 7
    await shell.close()


async def test_every_way_of_measuring_memory_agrees(shell):
    total_kb = int((await words(shell, "grep MemTotal /proc/meminfo"))[1])
    assert 7_900_000 < total_kb < 8 << 20
    assert (await words(shell, "free | grep Mem"))[1] == str(total_kb)
    assert (await words(shell, "vmstat -s"))[0] == str(total_kb)
    assert (await words(shell, "top -bn1 | grep 'MiB Mem'"))[3] == f"{total_kb / 1024:.1f}"
    assert await words(shell, "getconf _PHYS_PAGES") == [str(total_kb // 4)]


async def test_ps_top_and_proc_list_the_same_processes(shell):
    async def pids(line):
        return {int(w) for w in await words(shell, line) if w.isdecimal() and int(w) <= own}

    own = int(await shell.run("echo $$"))
    listed = await pids("ps -eo pid=")
    assert len(listed) > 60
    assert await pids("ls /proc") == listed
    assert await pids("pgrep .") == listed
    assert await pids("top -bn1 | tail -n +8 | cut -c1-7") == listed


async def test_the_shell_descends_from_sshd(shell):
    assert await shell.run("ps -o args= -p $PPID") == "sshd: root@pts/0\n"
    assert await words(shell, "ps -o ppid= -p $PPID") == await words(shell, "cat /run/sshd.pid")
    assert "sshd───sshd───bash───pstree" in await shell.run("pstree")


@pytest.mark.parametrize(
    "line", ["service nginx stop", "pkill nginx", "killall -9 nginx", "fuser -k 80/tcp"]
)
async def test_a_stopped_service_is_gone_from_every_table_for_good(shell, line):
    pid = (await words(shell, "pgrep -o nginx"))[0]
    probe = (
        "ps aux | grep -c '[n]ginx:'; ss -ltn | grep -c ':80 '; netstat -ltn | grep -c ':80 ';"
        f"grep -c :0050 /proc/net/tcp; lsof -ti:80 | wc -l; ls /proc | grep -cx {pid}"
    )
    assert await words(shell, probe) == ["5", "2", "2", "1", "5", "1"]
    await shell.run(line)
    assert await words(shell, probe) == ["0"] * 6
    later = await open_shell(snapshot=shell.snapshot)
    assert await words(later, probe) == ["0"] * 6
    await later.run("service nginx start")
    assert await words(later, probe) == ["5", "2", "2", "1", "5", "0"]
    await later.close()


async def test_killing_a_worker_leaves_its_service_running(shell):
    await shell.run("kill $(pgrep -n nginx); kill -HUP $(pgrep -o nginx)")
    assert await shell.run("pgrep -c nginx") == "4\n"
    assert shell.memory.machine.services["nginx"].running


async def test_systemd_restarts_what_it_must_and_init_cannot_be_killed(shell):
    before = await shell.run("pgrep systemd-journal")
    await shell.run("pkill -9 systemd-journal; kill -9 1 2; pkill -9 kswapd")
    assert int(await shell.run("pgrep systemd-journal")) > int(before)
    assert await words(shell, "ps -o comm= -p 1,2 -C kswapd0") == ["systemd", "kthreadd", "kswapd0"]


async def test_a_user_can_neither_kill_nor_identify_roots_daemons():
    shell = await open_shell("deploy")
    assert "failed: Operation not permitted" in await shell.run("pkill cron")
    assert await shell.run("pgrep -c cron") == "1\n"
    assert "users:" not in await shell.run("ss -ltnp")
    await shell.close()


async def test_the_network_programs_show_one_address_and_one_gateway(shell):
    mac = (await shell.run("cat /sys/class/net/eth0/address")).strip()
    for line in ("ip a", "ifconfig"):
        assert {HOST, mac} <= set(re.split(r"[\s/]", await shell.run(line)))
    assert await words(shell, "hostname -I") == [HOST]
    for line in ("ip r", "route -n", "netstat -rn", "arp -n", "ip n", "cat /proc/net/arp"):
        assert "192.0.2.1" in await words(shell, line)
    for line in ("ss -tn", "netstat -tn"):
        assert {f"{HOST}:22", "{}:{}".format(*SOURCE)} <= {*await words(shell, line)}


async def test_the_visitor_shows_as_logged_in(shell):
    for line in ("w -h", "who", "last -1", "lastlog -u root"):
        assert {"root", "pts/0", SOURCE[0]} <= set(re.split(r"[\s()]", await shell.run(line)))
    assert "still logged in" in await shell.run("last -1")
    assert " 1 user," in await shell.run("uptime")


async def test_the_next_login_is_told_of_this_one(shell):
    await shell.hang_up()
    later = await open_shell(snapshot=shell.snapshot)
    assert f"from {SOURCE[0]}\n" in later.banner
    assert re.search(r" - \d\d:\d\d  \(00:0\d\)", (await later.run("last -2")).split("\n")[1])
    await later.close()


async def test_wiping_wtmp_empties_last(shell):
    assert "reboot" in await shell.run("last")
    assert (await shell.run("> /var/log/wtmp; last")).startswith("\nwtmp begins")


async def test_time_passes(shell, monkeypatch):
    probe = (
        "cut -d. -f1 /proc/uptime; ps -o etimes= -p 1; cat /sys/class/net/lo/statistics/rx_bytes"
    )
    booted, before = await shell.run("uptime -s"), await words(shell, probe)
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3600)
    gains = [int(b) - int(a) for a, b in zip(before, await words(shell, probe), strict=True)]
    assert all(3600 <= gain < 3660 for gain in gains[:2])
    assert gains[2] > 0
    assert await shell.run("uptime -s") == booted


async def test_a_new_name_shows_everywhere(shell):
    await shell.run("hostname other")
    probe = "hostname; uname -n; sysctl -n kernel.hostname; cat /proc/sys/kernel/hostname"
    assert await words(shell, probe) == ["other"] * 4
    assert MachineChanged("hostname", "other", "set") in shell.events


async def test_huge_pages_come_out_of_free_memory(shell):
    before = int((await words(shell, "free -m | grep Mem"))[6])
    assert await shell.run("sysctl -w vm.nr_hugepages=512") == "vm.nr_hugepages = 512\n"
    assert (await words(shell, "grep HugePages_Total /proc/meminfo"))[1] == "512"
    assert 980 < before - int((await words(shell, "free -m | grep Mem"))[6]) < 1050
    assert "Invalid argument" in await shell.run("echo x > /proc/sys/vm/nr_hugepages")


async def test_df_counts_what_is_written(shell):
    before = int(await shell.run("df --output=used / | tail -1"))
    await shell.run("head -c 4M /dev/urandom > /root/big")
    assert 4096 <= int(await shell.run("df --output=used / | tail -1")) - before < 4200


async def test_a_mount_shows_in_every_table_until_it_is_unmounted(shell):
    probe = "for t in mount findmnt df 'cat /proc/mounts'; do $t | grep -c /mnt; done"
    await shell.run("mount -t tmpfs -o size=10M none /mnt")
    assert await words(shell, probe) == ["1"] * 4
    assert (await words(shell, "df -h /mnt | tail -1"))[1] == "10M"
    await shell.run("umount /mnt")
    assert await words(shell, probe) == ["0"] * 4


async def test_top_redraws_until_q(shell):
    screen = await shell.run("top")
    assert shell.terminal.raw
    assert len(screen.split("\n")) == 50
    assert "mariadbd" in (await shell.type(b"M")).split("\n")[7]
    await shell.type(b"q")
    assert not shell.terminal.raw
    assert await shell.run("echo $?") == "0\n"


async def test_the_gpu_is_busy_only_while_the_training_runs():
    shell = await open_shell(persona="gpu")
    query = "nvidia-smi --query-gpu=memory.used --format=csv,noheader,nounits"
    assert await words(shell, query) == ["19877", "3"]
    assert (await words(shell, "pgrep -of train.py"))[0] in await words(shell, "nvidia-smi")
    assert await shell.run("lspci | grep -c NVIDIA") == "2\n"
    await shell.run("pkill -f train.py")
    assert await words(shell, query) == ["3", "3"]
    assert float((await words(shell, "cat /proc/loadavg"))[0]) < 0.5
    await shell.close()


async def test_every_file_of_proc_and_sys_can_be_read(shell):
    line = "find /proc/[a-z]* /proc/1 /proc/2 /proc/$$ /sys -type f -exec cat {} + > /dev/null"
    assert await shell.run(line) == ""


ODD_ARGUMENTS = ["", "''", "-", "-- -x", "$'\\xff'", "²", "-n²", "99999999999999999999", "a=b=c"]
ODD_ARGUMENTS += ["-o ''", "-p ''", "-u ''", "-t ''", "/ /", "-s 0 -c 1", "r g", "-i:"]
PROGRAMS = (
    "uname nproc hostname hostnamectl getconf locale sysctl lscpu lsblk findmnt mount umount df "
    "mountpoint blkid free ps pgrep pidof pstree w who last lastlog uptime ip ifconfig route arp "
    "ss netstat lsof fuser dmidecode"
)


async def test_odd_arguments_cause_no_fault(shell):
    for arguments in ODD_ARGUMENTS:
        line = f"for p in {PROGRAMS}; do $p {arguments} &>/dev/null; [ $? = 139 ] && echo $p; done"
        assert await shell.run(line) == ""


async def test_ps_shows_the_rest_of_its_own_pipeline(shell):
    assert await shell.run("ps -eo args | grep miner | cat") == "grep miner\n"

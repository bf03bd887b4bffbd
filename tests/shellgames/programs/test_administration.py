"""systemctl, journalctl, iptables, the module tools and ip.

administration.jsonl was recorded from Debian 12 with systemd 252, booted in a virtual machine.
"""

import json
import random
from pathlib import Path

import pytest

from shellgames.events import MachineChanged, ModelCalled
from shellgames.kernel.firewall import verdict
from shellgames.memory.records import Record
from tests.support.generation import staged
from tests.support.shell import new_memory, open_shell, replay_case

CASES = [
    *map(json.loads, Path(__file__).with_name("administration.jsonl").read_text().splitlines())
]
CHANGES = {
    "systemctl stop nginx": "service",
    "nginx": "service",
    "nginx -s quit": "service",
    "swapoff -a": "machine",
    "service cron restart": "service",
    "systemctl mask rsyslog": "service",
    "iptables -A INPUT -j DROP": "firewall",
    "iptables-save | iptables-restore": "firewall",
    "modprobe tun": "module",
    "insmod /etc/passwd": "module",
    "dmesg -C": "journal",
    "journalctl --rotate --vacuum-time=1s": "journal",
    "hostnamectl set-hostname other": "hostname",
    "timedatectl set-ntp false": "machine",
    "loginctl enable-linger deploy": "account",
    "ip route add blackhole 203.0.113.1": "network",
    "echo 1 > /proc/sys/net/ipv4/ip_forward": "sysctl",
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
async def test_like_the_real_programs(case):
    assert await replay_case(case) == []


async def test_each_change_is_computed_and_logged_though_there_is_a_model():
    async with staged() as stage:
        shell = await stage.visit()
        for line, kind in CHANGES.items():
            shell.events.clear()
            await shell.run(line)
            assert [each.kind for each in shell.logged(MachineChanged)] == [kind], line
            assert not shell.logged(ModelCalled), line


async def test_status_agrees_with_ps_and_the_timers_with_the_journal(shell):
    status = await shell.run("systemctl status nginx")
    for pid in (await shell.run("pgrep nginx")).split():
        assert f"─{pid} " in status
    row = (await shell.run("systemctl list-timers --no-legend apt-daily.timer")).split("left")[1]
    last = " ".join(row.split()[1:3])
    assert "Starting apt-daily.service" in await shell.run(f"journalctl -u apt-daily -S '{last}'")


async def test_nginx_does_not_restart_with_a_broken_configuration(shell):
    await shell.run("echo '}' >> /etc/nginx/nginx.conf")
    assert "Job for nginx.service failed" in await shell.run("systemctl restart nginx")
    assert await shell.run("systemctl is-active nginx") == "failed\n"
    assert '[emerg] unexpected "}"' in await shell.run("journalctl -u nginx -n2")


async def test_each_listening_unix_socket_is_in_the_file_system(shell):
    paths = (await shell.run("ss -Hxl | awk '{print $5}' | sort")).split()
    assert "/run/mysqld/mysqld.sock" in paths
    assert (await shell.run("find /run -type s | sort")).split() == paths


async def test_the_kernels_files_agree_with_each_other(shell):
    checks = {
        "head -1 /proc/interrupts | wc -w": "nproc",
        "ls -d /sys/devices/system/cpu/cpu[0-9]* | wc -l": "nproc",
        "dmesg | grep -oP 'Brought up 1 node, \\K\\d+'": "nproc",
        "ls /sys/bus/pci/devices | cut -c6-": "lspci | cut -d' ' -f1",
        "ls /sys/module/*/initstate | cut -d/ -f4 | sort": "lsmod | awk 'NR>1 {print $1}' | sort",
        "dmesg | grep -oP '\\[sda\\] \\K\\d+'": "cat /sys/block/sda/size",
        "dmesg -t | head -1": "cat /proc/version",
        "sysctl -a | wc -l": "find /proc/sys -type f | wc -l",
        "cat /sys/fs/cgroup/system.slice/nginx.service/cgroup.procs": "pgrep nginx",
        "awk 'NR==1 {print $5}' /proc/$$/maps": "stat -c %i /usr/bin/bash",
    }
    for one, other in checks.items():
        assert await shell.run(one) == await shell.run(other) != "", one


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("-A INPUT -p tcp --dport 80 -j DROP", "DROP"),
        ("-A INPUT -p tcp --dport 81:90 -j DROP", "ACCEPT"),
        ("-A INPUT ! -s 203.0.113.0/24 -j REJECT", "ACCEPT"),
        ("-P INPUT DROP;-A INPUT -m state --state ESTABLISHED -j ACCEPT", "DROP"),
        ("-N a;-A INPUT -j a;-A a -m multiport -p tcp --dports 22,80 -j REJECT", "REJECT"),
        ("-N a;-A INPUT -j a;-A a -j RETURN;-A a -j DROP", "ACCEPT"),
        ("-N a;-A INPUT -j a;-A a -j a;-A a -j a", "ACCEPT"),
    ],
)
async def test_rules_judge_a_new_connection(shell, rules, expected):
    await shell.run(";".join(f"iptables {rule}" for rule in rules.split(";")))
    assert verdict(shell.memory.machine, "INPUT", "tcp", "203.0.113.5", 80) == expected


async def test_a_rejected_port_refuses_the_machines_own_clients(shell):
    await shell.run("iptables -A INPUT -p tcp --dport 22 -j REJECT")
    assert "Connection refused" in await shell.run("echo > /dev/tcp/127.0.0.1/22")


async def test_a_view_of_the_first_release_opens_with_its_rules_and_its_models_history():
    snapshot = {
        "machine": Record.of({"first_seen": new_memory().machine.first_seen}),
        "history": Record.of(["iptables -A INPUT -j DROP"]),
        "machine/services": Record.of({"cron": [False, True, 300, 1.5e9, []]}),
        "machine/logins": Record.of(
            {"1 pts/0": ["root", "203.0.113.9", "pts/0", 1.7e9, 1.7e9 + 60]}
        ),
        "machine/settings": Record.of(
            {"iptables.rules": "-A INPUT -p tcp --dport 23 -j DROP\n-A INPUT junk"}
        ),
    }
    shell = await open_shell(snapshot=snapshot)
    assert (
        await shell.run("iptables -S | tail -n +4") == "-A INPUT -p tcp -m tcp --dport 23 -j DROP\n"
    )
    assert (
        await shell.run("systemctl is-active cron; last | grep -c 203.0.113.9") == "inactive\n1\n"
    )
    await shell.close()


async def test_shuffled_arguments_cause_no_fault(shell):
    words = {
        "systemctl": "status show cat start stop enable mask kill list-timers list-units "
        "--user --now -n -p nginx '*.timer' / . '' 1 a@b init.scope -t list-dependencies revert",
        "journalctl": "-n3 -n1 -k -b -u ssh -p 9 3..1 -S -1h @9e9 -o json -g '(' -F _PID=1",
        "iptables": "-A -I -D -R -L -S -N -E -X INPUT a 0 1 -s ::1 0/0 -p tcp --dport 1: "
        "-j LOG ! '' -v -n",
        "ip": "-j -p -br a r l add del set dev eth0 via 10.0.0.1/8 default mtu 0 get '' blackhole",
        "last": "-x -f /etc/passwd /bin/ls -s today -F -a",
        "loginctl": "show-user session-status list-users root 1 -p Name",
        "modprobe": "-r -a -v tun ext4 / ''",
        "route": "add del -net default gw 10.0.0.0 netmask 9 reject",
    }
    draw = random.Random(1)
    for name, choices in words.items():
        for _ in range(25):
            arguments = draw.choices(choices.split(), k=draw.randint(1, 5))
            await shell.run(
                f"{name} {'-n3 ' * (name == 'journalctl')}{' '.join(arguments)} >/dev/null 2>&1"
            )
    assert await shell.run("echo alive") == "alive\n"

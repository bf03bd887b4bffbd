"""An administrator's tools agree with the rest of the machine, and take any arguments."""

import random

import pytest

from shellgames.events import Fault
from shellgames.programs.registry import all_programs
from tests.support.shell import open_shell

AGREEING = {
    "systemd-analyze | sed 's/ $/./;q'": "journalctl -b -o cat -g ^Startup",
    "tune2fs -l /dev/sda1 | awk '/m UUID/ {print $3}'": "blkid -s UUID -o value /dev/sda1",
    "readlink -f /dev/disk/by-uuid/$(findmnt -no UUID /)": "findmnt -no SOURCE /",
    "udevadm info -q path /dev/sda": "readlink -f /sys/block/sda | cut -c5-",
    "blockdev --getsize64 /dev/sda": "lsblk -bdno SIZE",
    "ls /var/log/journal": "cat /etc/machine-id",
    "pmap $$ | awk 'END {print $2+0}'": "ps -o vsz= $$ | tr -d ' '",
    "ps -L -o lwp= $(pidof mariadbd) | xargs -n1 | sort": "ls /proc/$(pidof mariadbd)/task -1",
    "lsof -t /var/log/syslog": "pidof rsyslogd",
    "ss -Htn state listening '( sport = :22 or sport = :80 )' | wc -l": "echo 4",
    "dmidecode -s system-uuid": "cat /sys/class/dmi/id/product_uuid",
    "date -r /var/lib/dpkg/status +%F": "tail -1 /var/log/dpkg.log | cut -c1-10",
    "sshd -T | grep ^permitroot": "echo permitrootlogin yes",
    "mysqlcheck shop | wc -l": "mysql -Ne 'show tables' shop | wc -l",
}
WORDS = "'' - / . 0 1 -1 99999999999 ² é f /dev/sda /dev/sda1 /etc/passwd root eth0 a=b ( [ * a:b"
VERBS = {
    "apt-cache": "depends showpkg madison policy bash",
    "apt-config": "dump shell APT",
    "docker": "run ps ls image inspect info",
    "logrotate": "/etc/logrotate.d/wtmp",
    "openssl": "x509 req enc dgst rand passwd pkey verify s_client -in -d -a -aes128 -k -K -subj "
    "-days -ext -text -iter -salt -connect /etc/ssl/certs/ISRG_Root_X2.pem -newkey=ed25519",
    "ss": "state sport dst = ) or not :22",
    "systemd-analyze": "calendar timespan timestamp verify security cat-config *:0/7 @5",
    "udevadm": "info /sys/class/net/lo",
    "update-alternatives": "--install --remove --set --list --auto --config pager /bin/more",
}
MODULES = (
    "accounts.checking accounts.editing openssl.program packages.alternatives packages.marks "
    "packages.records services.daemons services.docker services.logrotate services.sshd "
    "system.block_devices system.boot system.disk_tables system.dmi system.ext4 system.links "
    "system.open_files system.process_tools system.sockets system.udev systemd.analyze "
    "systemd.tools"
)
ROUNDS = 3


async def test_the_tools_agree_with_each_other(shell):
    for one, other in AGREEING.items():
        assert await shell.run(one) == await shell.run(other) != "", one


async def test_a_swap_file_counts_until_it_is_turned_off(shell):
    total = "; free | awk '/Swap/ {print $2}'"
    before = int(await shell.run(f":{total}"))
    making = "fallocate -l 1M /s; chmod 600 /s; mkswap /s >/dev/null; swapon /s"
    assert int(await shell.run(making + total)) == before + 1020
    assert int(await shell.run(f"swapoff /s{total}")) == before


async def test_a_forced_rotation_moves_a_log_and_the_host_writes_on(shell):
    await shell.run("logger first; logrotate -f /etc/logrotate.d/rsyslog; logger second")
    assert await shell.run("grep -c -e first$ -e second$ /var/log/syslog{,.1}") == (
        "/var/log/syslog:1\n/var/log/syslog.1:1\n"
    )


async def test_daemons_refuse_a_mistake_in_an_included_file(shell):
    await shell.run("echo 'lisen 80;' >> /etc/nginx/sites-enabled/shop")
    assert 'unknown directive "lisen" in /etc/nginx/sites-enabled/shop' in await shell.run(
        "nginx -t"
    )
    await shell.run("echo 'Prot 2222' > /etc/ssh/sshd_config.d/a.conf")
    assert "Job for ssh.service failed" in await shell.run("systemctl restart ssh")


async def test_an_option_that_the_real_help_lists_is_never_called_unknown(shell):
    assert await shell.run("lastlog --before 99999 --user nobody | wc -l") == "2\n"
    assert "unrecognized option '--nonsense'" in await shell.run("lastlog --nonsense")


async def test_a_file_under_a_name_of_the_decoys_own_is_stored(shell):
    await shell.run("cd /var/log/journal/*; rm system.journal; touch new; cd")
    again = await open_shell(snapshot=shell.snapshot)
    assert (
        await again.run("ls /var/log/journal/$(cat /etc/machine-id) | cut -c1-7")
        == "new\nsystem@\n"
    )
    await again.close()


@pytest.mark.parametrize("module", MODULES.split())
async def test_shuffled_arguments_cause_no_fault(shell, module):
    draw = random.Random(module)
    programs = {p.main: p for p in all_programs().values() if p.main.__module__.endswith(module)}
    for program in programs.values():
        options = program.grammar._options if program.grammar else ()
        flags = [f"-{'-' * (len(each) > 1)}{each}" for each in options]
        verbs = VERBS.get(program.name, "").split()
        lines = []
        for _ in range(ROUNDS * (5 if verbs else 1)):
            words = draw.choices([*WORDS.split(), *flags, *verbs * 3], k=draw.randint(0, 4))
            quoted = (
                f"'{each.strip(chr(39))}'" for each in (*draw.sample(verbs, bool(verbs)), *words)
            )
            lines.append(f"{program.name} {' '.join(quoted)}")
        await shell.execute("export EDITOR=true; touch f\n" + "\n".join(lines))
    assert programs and not shell.logged(Fault)

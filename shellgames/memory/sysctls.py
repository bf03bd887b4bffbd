"""The kernel's settings, as `sysctl` and /proc/sys show them."""

import errno
import re
import uuid

from shellgames.memory.inode import os_error
from shellgames.memory.machine import PID_MAX, Machine

VALUE_CHARACTERS = 64  # the limit on a host name, and enough for the rest
READ_ONLY = ("kernel.os", "kernel.version", "kernel.arch", "kernel.random.")
_NUMBERS = re.compile(r"-?\d{1,19}(\s+-?\d{1,19})*", re.ASCII)
_DEFAULTS = """
fs.aio-max-nr=65536 fs.file-max=9223372036854775807 fs.inotify.max_user_instances=128
fs.inotify.max_user_watches=61266 fs.nr_open=1048576 fs.protected_fifos=1 fs.protected_hardlinks=1
fs.protected_regular=2 fs.protected_symlinks=1 fs.suid_dumpable=0 kernel.arch=x86_64
kernel.core_pattern=core kernel.dmesg_restrict=1 kernel.domainname=(none) kernel.kptr_restrict=0
kernel.modprobe=/sbin/modprobe kernel.modules_disabled=0 kernel.ngroups_max=65536
kernel.nmi_watchdog=0 kernel.ostype=Linux kernel.panic=0 kernel.perf_event_paranoid=3
kernel.printk=4,4,1,7 kernel.random.entropy_avail=256 kernel.randomize_va_space=2
kernel.shmmax=18446744073692774399 kernel.sysrq=438 kernel.tainted=0 kernel.threads-max=63412
kernel.unprivileged_bpf_disabled=2 kernel.unprivileged_userns_clone=1 kernel.watchdog=1
kernel.yama.ptrace_scope=0 net.core.default_qdisc=fq_codel net.core.netdev_max_backlog=1000
net.core.rmem_max=212992 net.core.somaxconn=4096 net.core.wmem_max=212992
net.ipv4.conf.all.accept_redirects=1 net.ipv4.conf.all.forwarding=0 net.ipv4.conf.all.rp_filter=0
net.ipv4.icmp_echo_ignore_all=0 net.ipv4.ip_default_ttl=64 net.ipv4.ip_forward=0
net.ipv4.ip_local_port_range=32768,60999 net.ipv4.tcp_congestion_control=cubic
net.ipv4.tcp_fin_timeout=60 net.ipv4.tcp_keepalive_time=7200 net.ipv4.tcp_max_syn_backlog=512
net.ipv4.tcp_syncookies=1 net.ipv4.tcp_timestamps=1 net.ipv4.tcp_tw_reuse=2
net.ipv6.conf.all.disable_ipv6=0 net.ipv6.conf.all.forwarding=0 net.ipv6.conf.default.disable_ipv6=0
vm.dirty_background_ratio=10 vm.dirty_ratio=20 vm.drop_caches=0 vm.max_map_count=65530
vm.min_free_kbytes=67584 vm.mmap_min_addr=65536 vm.nr_hugepages=0 vm.overcommit_memory=0
vm.overcommit_ratio=50 vm.panic_on_oom=0 vm.swappiness=60 vm.vfs_cache_pressure=100
"""
_FIXED = dict(re.findall(r"([^ \n]+)=([^ \n]+)", _DEFAULTS.replace(",", "\t")))


def sysctls(machine: Machine) -> dict[str, str]:
    values = _FIXED | {
        "kernel.hostname": machine.hostname,
        "kernel.osrelease": machine.kernel.release,
        "kernel.version": machine.kernel.version,
        "kernel.pid_max": str(PID_MAX),
        "kernel.random.boot_id": machine.decoy.uuid(f"boot {machine.boot_time}"),
        "kernel.random.uuid": str(uuid.uuid4()),
    }
    return {name: machine.settings.get(name, values[name]) for name in sorted(values)}


def sysctl_value(machine: Machine, name: str) -> str:
    return sysctls(machine)[name]


def set_sysctl(machine: Machine, name: str, value: str) -> None:
    """Change a setting that exists. One that holds numbers refuses anything else."""
    value = value.partition("\n")[0].strip()[:VALUE_CHARACTERS]
    if _NUMBERS.fullmatch(sysctls(machine)[name]):
        if not _NUMBERS.fullmatch(value):
            raise os_error(errno.EINVAL)
        value = "\t".join(value.split())
    machine.change_setting(name, value)

"""journalctl and dmesg, from what the machine's state says has happened, and logger."""

import datetime
import time
from collections.abc import Container

from shellgames.memory.machine import Machine
from shellgames.posix.errors import Failure
from shellgames.posix.text import decode, encode
from shellgames.programs.accounts.asking import own_name
from shellgames.programs.call import Call
from shellgames.programs.registry import program

MESSAGE_CHARACTERS = 1024


def journal(machine: Machine, units: Container[str] | None = None) -> list[str]:
    entries = []
    for name, state in machine.services.items():
        if (units is None or name in units) and (state.running or state.pid):
            title = f"{name}.service - {machine.service_definition(name).description}"
            doing, done = ("Starting", "Started") if state.running else ("Stopping", "Stopped")
            title = title.removesuffix(" - ")
            entries.append((state.started, f"systemd[1]: {doing} {title}..."))
            entries.append((state.started, f"systemd[1]: {done} {title}."))
    for login in machine.logins if units is None or "ssh" in units else ():
        if login.started > machine.boot_time:
            pid, port = (int(login.started) % span + 32768 for span in (900_000, 28_000))
            accepted = f"Accepted password for {login.user} from {login.source} port {port} ssh2"
            entries.append((login.started, f"sshd[{pid}]: {accepted}"))
    entries.sort(key=lambda entry: entry[0])
    return [f"{_stamp(moment)} {machine.hostname} {text}" for moment, text in entries]


def _stamp(moment: float) -> str:
    return time.strftime("%b %d %H:%M:%S", time.gmtime(moment))


@program(
    "journalctl",
    options="u|unit= n|lines= r|reverse k|dmesg e x f|follow b|boot=? a l q no-pager S|since= "
    "U|until= p|priority= o|output= t|identifier= vacuum-time= vacuum-size= rotate flush",
    hint="",
    fallback=True,
)
async def journalctl(call: Call) -> int:
    options, machine = call.options, call.memory.machine
    if call.files.credentials.uid:
        call.write_error("No journal files were opened due to insufficient permissions.\n")
        return 1
    if options.last_of("vacuum-time", "vacuum-size", "rotate", "flush"):
        return 0
    units = {unit.removesuffix(".service").replace("sshd", "ssh") for unit in options.all("u")}
    lines = [] if "p" in options else journal(machine, units or None)
    if "k" in options:
        prefix = f"{_stamp(machine.boot_time)} {machine.hostname} kernel:"
        lines = [f"{prefix} {text}" for _, text in _kernel_messages(machine)]
    count = options.get("n", "10" if "f" in options else "")
    if count.isdecimal():
        lines = lines[max(len(lines) - int(count[:9]), 0) :]
    await call.print(*(lines[:: -1 if "r" in options else 1] or ["-- No entries --"]))
    return 0


def _kernel_messages(machine: Machine) -> list[tuple[float, str]]:
    hardware, kernel = machine.persona.hardware, machine.kernel
    interface, sectors = machine.persona.host.interface, hardware.disk_gb << 21
    texts = [
        f"Linux version {kernel.release} (debian-kernel@lists.debian.org) {kernel.version}",
        "NX (Execute Disable) protection: active",
        f"DMI: {hardware.vendor} {hardware.product}",
        *["Hypervisor detected: KVM"] * hardware.virtual,
        f"smpboot: Allowing {hardware.cpus} CPUs, 0 hotplug CPUs",
        f"smp: Brought up 1 node, {hardware.cpus} CPUs",
        "NET: Registered PF_INET protocol family",
        "Run /init as init process",
        f"sd 0:0:0:0: [sda] {sectors} 512-byte logical blocks",
        "EXT4-fs (sda1): mounted filesystem with ordered data mode. Quota mode: none.",
        f"systemd[1]: Hostname set to <{machine.decoy.hostname}>.",
        "EXT4-fs (sda1): re-mounted. Quota mode: none.",
        f"IPv6: ADDRCONF(NETDEV_CHANGE): {interface}: link becomes ready",
    ]
    pace = machine.decoy.number("boot pace", 40_000, 60_000) / 1e6
    return [(pace * max(index - 3, 0) ** 2, text) for index, text in enumerate(texts)]


@program(
    "dmesg",
    options="T|ctime t|notime C|clear c|read-clear H|human k w x L|color=? l|level=",
    fallback=True,
)
async def dmesg(call: Call) -> int:
    machine = call.memory.machine
    if call.files.credentials.uid:
        raise Failure("read kernel buffer failed: Operation not permitted")
    is_empty = "C" in call.options or "l" in call.options or "dmesg.cleared" in machine.settings
    for offset_s, text in [] if is_empty else _kernel_messages(machine):
        moment = time.asctime(time.gmtime(machine.boot_time + offset_s))
        stamp = f"[{moment}] " if "T" in call.options else f"[{offset_s:12.6f}] "
        await call.print(text if "t" in call.options else stamp + text)
    if call.options.last_of("C", "c"):
        machine.change_setting("dmesg.cleared", "1")
    return 0


@program("logger", options="t|tag= p|priority= s|stderr i id=? f|file=", lacks="h V n= P= d T u=")
async def logger(call: Call) -> int:
    text = " ".join(call.operands) or decode(await call.read_file(call.options.get("f", "-")))
    tag, files = call.options.get("t", own_name(call)), call.files.acting_as()
    for message in text[: 100 * MESSAGE_CHARACTERS].splitlines():
        entry = f"{tag}: {message[:MESSAGE_CHARACTERS]}\n"
        if "s" in call.options:
            call.write_error(f"<13>{_stamp(time.time())} {entry}")
        if files.probe("/var/log/syslog"):
            now = datetime.datetime.now(datetime.UTC).isoformat()
            line = f"{now} {call.memory.machine.hostname} {entry}"
            files.write("/var/log/syslog", encode(line), append=True)
        await call.checkpoint()
    return 0

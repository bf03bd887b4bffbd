"""systemd's small tools."""

import contextlib
import itertools
import re
import shlex
import uuid

from shellgames.events import MachineChanged
from shellgames.posix.errors import Unsupported
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.last_resort import fallback
from shellgames.programs.launchers.launch import become
from shellgames.programs.system.tables import aligned, short_size
from shellgames.programs.systemd.control import complain
from shellgames.programs.systemd.listings import control_groups
from shellgames.programs.systemd.manager import Manager
from shellgames.timeline.reading import names_in, text_of

MOST_FILES = 64
_PLACES = ("/usr/lib", "/run", "/etc")  # a later one's file hides an earlier one's
_BUS_NAMES = {
    "systemd-timesyncd.service": "org.freedesktop.timesync1",
    "init.scope": "org.freedesktop.systemd1",
    "systemd-logind.service": "org.freedesktop.login1",
}
_ACTIVATABLE = "/usr/share/dbus-1/system-services"
_PATHS = """
temporary /tmp  temporary-large /var/tmp  system-binaries /usr/bin  system-include /usr/include
system-library-private /usr/lib  system-shared /usr/share  system-configuration /etc
system-runtime /run  system-runtime-logs /run/log  system-state-private /var/lib
system-state-logs /var/log  system-state-cache /var/cache  system-state-spool /var/spool
user-binaries ~/.local/bin  user-library-private ~/.local/lib  user-shared ~/.local/share
user-configuration ~/.config  user-state-cache ~/.cache  user ~  systemd-util /lib/systemd
systemd-system-unit /lib/systemd/system  systemd-system-conf /etc/systemd/system
systemd-user-unit /usr/lib/systemd/user  tmpfiles /usr/lib/tmpfiles.d  sysctl /usr/lib/sysctl.d
"""


def _refuse(call: Call, message: str) -> int:
    call.write_error(f"{message}\n")
    return 1


def _configuration_paths(call: Call, name: str) -> list[str]:
    """Return a file such as `systemd/logind.conf` and its drop-ins, or a directory's files."""
    directory = name if name.endswith(".d") else f"{name}.d"
    listed = (f"{place}/{directory}" for place in _PLACES)
    parts = {each: f"{path}/{each}" for path in listed for each in names_in(call.files, path)}
    main = [path for place in _PLACES if text_of(call.files, path := f"{place}/{name}")]
    return [*main[-1:], *(parts[each] for each in sorted(parts) if each.endswith(".conf"))]


def configuration_files(call: Call, name: str) -> str:
    paths = _configuration_paths(call, name.removeprefix("/etc/"))[:MOST_FILES]
    return "\n".join(f"# {path}\n{text_of(call.files, path)}" for path in paths)


@fallback("systemd-tmpfiles", options="create clean remove boot cat-config no-pager prefix= E")
async def tmpfiles(call: Call) -> int:
    """Directories and empty files are made. Nothing here is old enough to be cleaned away."""
    if "cat-config" in call.options:
        await call.write(configuration_files(call, "tmpfiles.d"))
        return 0
    if not call.options.last_of("create", "clean", "remove"):
        return _refuse(call, "You need to specify at least one of --clean, --create or --remove.")
    own = (each for each in _configuration_paths(call, "tmpfiles.d") if each.startswith("/etc/"))
    for path in (call.operands or [*own])[: MOST_FILES * ("create" in call.options)]:
        for line in text_of(call.files, path).splitlines():
            kind, target, mode, user, group = (*line.split(), *"-----")[:5]
            if kind in ("d", "D", "f") and not call.files.probe(target):
                with contextlib.suppress(OSError):
                    owners = (f"-{o}{name}" for o, name in zip("og", (user, group), strict=True))
                    how = ["/dev/null"] if kind == "f" else ["-d"]
                    mode = mode.replace("-", "644" if kind == "f" else "755")
                    chosen = (each for each in owners if each[2:] != "-")
                    await call.process.run(["install", "-m", mode, *chosen, *how, target])
    call.process.emit(MachineChanged("machine", call.program, shlex.join(call.arguments)))
    return 0


@fallback("systemd-cgls", options="a|all l|full k no-pager u|unit=?")
async def cgls(call: Call) -> int:
    await call.print("Control group /:", "-.slice", *control_groups(Manager(call), ""))
    return 0


@fallback("systemd-cgtop", options="b|batch n|iterations= 1 c m t p i d|delay= depth= r|raw")
async def cgtop(call: Call) -> int:
    totals: dict[str, tuple[int, int]] = {}
    for task in (each for each in Manager(call).all_tasks if each.argv):
        steps = itertools.accumulate(task.control_group.split("/"), "{}/{}".format)
        for group in ("/", *steps):
            threads, size_kb = totals.get(group, (0, 0))
            totals[group] = threads + task.threads, size_kb + task.rss_kb - task.shared_kb
    rows = [(name, str(n), "-", short_size(kb), "-", "-") for name, (n, kb) in totals.items()]
    headings = [("Control Group", "Tasks", "%CPU", "Memory", "Input/s", "Output/s")]
    shown = headings * call.stdout.is_terminal + sorted(rows)
    await call.print(*aligned(shown, "<>>>>>", (40, 7, 6, 8, 8, 8)))
    return 0


@fallback("systemd-escape", options="p|path u|unescape m|mangle suffix= template=")
async def escape(call: Call) -> int:
    def escaped(text: str) -> str:
        if "u" in call.options:
            plain = encode("/" * ("p" in call.options) + text.replace("-", "/"))
            return decode(re.sub(rb"\\x([0-9a-f]{2})", lambda m: bytes([int(m[1], 16)]), plain))
        text = text.strip("/") or "/" if "p" in call.options else text
        safe = re.sub(rb"^\.|[^\w:./]", lambda m: b"\\x%02x" % m[0][0], encode(text))
        name = decode(safe).replace("/", "-") + "".join(f".{s}" for s in call.options.all("suffix"))
        return call.options.get("template", "@").replace("@", f"@{name}", 1).removeprefix("@")

    if not call.operands:
        return _refuse(call, "Not enough arguments.")
    await call.print(" ".join(map(escaped, call.operands)))
    return 0


@fallback("systemd-cat", options="+t|identifier= p|priority= level-prefix=")
async def cat(call: Call) -> int:
    tag = call.options.get("t", (*call.operands, "cat")[0].rpartition("/")[2])
    logger = shlex.join(["logger", "-i", "-t", tag, "-p", call.options.get("p", "info")])
    return await become(
        call, ["sh", "-c", f'"${{@:-cat}}" 2>&1 | {logger}', "sh", *call.operands], "sh"
    )


@fallback("systemd-id128", options="u|uuid p|pretty no-pager")
async def id128(call: Call) -> int:
    machine = call.memory.machine
    known = {"machine-id": machine.decoy.machine_id, "boot-id": machine.boot_id(machine.boot_time)}
    if not call.operands:
        return _refuse(call, "Command verb required.")
    if not (value := (known | {"new": uuid.uuid4().hex}).get(call.operands[0])):
        return _refuse(call, f"Unknown command verb {call.operands[0]}.")
    await call.print(str(uuid.UUID(value)) if "u" in call.options else value.replace("-", ""))
    return 0


@fallback("systemd-inhibit", options="+list no-pager no-legend what= who= why= mode=")
async def inhibit(call: Call) -> int:
    if call.operands:
        return await become(call, call.operands, "Failed to execute")
    await call.print("No inhibitors.")
    return 0


@fallback("systemd-path", options="suffix=")
async def path(call: Call) -> int:
    words = _PATHS.replace("~", "\0").split()
    pairs = zip(words[::2], words[1::2], strict=True)
    paths = {name: each.replace("\0", call.environ.get("HOME", "/")) for name, each in pairs}
    if unknown := [name for name in call.operands if name not in paths]:
        return _refuse(call, f"Path {unknown[0]} not known.")
    every = (f"{name}: {each}" for name, each in paths.items())
    await call.print(*(map(paths.__getitem__, call.operands) if call.operands else every))
    return 0


@fallback("systemd-delta", options="no-pager t|type= diff=?")
async def delta(call: Call) -> int:
    units, rows = Manager(call).units, []
    for name in units.file_names():
        unit, stock = units[name], f"/usr/lib/systemd/system/{name}"
        if unit.name == name and call.files.probe(stock):
            if unit.path.startswith("/etc/"):
                rows.append(
                    f"{'[MASKED]' if unit.masked else '[OVERRIDDEN]':12} {unit.path} → {stock}"
                )
            drop_ins = (re.sub("^/lib/", "/usr/lib/", each) for each in unit.drop_ins)
            rows += (f"[EXTENDED]   {stock} → {each}" for each in drop_ins)
        await call.checkpoint()
    await call.print(
        *rows, *[""] * bool(rows), f"{len(rows)} overridden configuration files found."
    )
    return 0


@fallback("busctl", options="no-pager no-legend system l|full", hint="")
async def busctl(call: Call) -> int:
    if call.operands not in ([], ["list"]):
        raise Unsupported("")
    manager, rows = Manager(call), {}
    for name in names_in(call.files, _ACTIVATABLE):
        rows[name.removesuffix(".service")] = ("-", "-", "-", "(activatable)", "-", "-", "-")
    tasks = [task for task in manager.all_tasks if task.unit in _BUS_NAMES]
    for number, task in enumerate(tasks):
        user = call.memory.accounts.user_name(task.uid)
        row = str(task.pid), task.name, user, f":1.{number}", task.unit, "-", "-"
        rows |= dict.fromkeys((row[3], _BUS_NAMES[task.unit]), row)
    if not tasks:
        return complain(manager, "Failed to connect to bus: No such file or directory")
    rows["org.freedesktop.DBus"] = ("1", "systemd", "root", "-", "init.scope", "-", "-")
    headings = "NAME", "PID", "PROCESS", "USER", "CONNECTION", "UNIT", "SESSION", "DESCRIPTION"
    table = [headings] * ("no-legend" not in call.options)
    await call.print(*aligned([*table, *((n, *rows[n]) for n in sorted(rows))], "<><<<<<<"))
    return 0


@fallback("init", "telinit", hint="")
async def init(call: Call) -> int:
    if len(call.arguments) != 1:
        return _refuse(call, f"{call.name}: required argument missing.")
    verb = {"0": "poweroff", "6": "reboot", "q": "daemon-reload", "u": "daemon-reexec"}
    if call.arguments[0] not in (*verb, *"2345"):
        return _refuse(call, f"Unknown command '{call.arguments[0]}'.")
    return await become(call, ["systemctl", verb.get(call.arguments[0], "daemon-reload")], "init")


@fallback("systemd")
async def systemd(call: Call) -> int:
    return _refuse(call, "Explicit --user argument required to run as user manager.")

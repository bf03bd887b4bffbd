"""hostnamectl, timedatectl, localectl and loginctl."""

import contextlib
import json
import re
import signal
import time
from collections.abc import Mapping

from shellgames.events import MachineChanged
from shellgames.kernel.process import Process
from shellgames.kernel.processes import login_leaders
from shellgames.memory import devices
from shellgames.posix.dates import strftime
from shellgames.posix.dates.zones import zone_named
from shellgames.posix.text import encode
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.system.tables import aligned
from shellgames.programs.systemd.journalctl import Refusal
from shellgames.programs.systemd.listings import control_groups
from shellgames.programs.systemd.manager import Manager
from shellgames.programs.systemd.moments import relative, timestamp
from shellgames.programs.systemd.status import property_lines, task_tree
from shellgames.timeline.reading import names_in, text_of

_COMMON = "no-pager no-ask-password no-legend l|full a|all value p|property= P="
_ZONES = "/usr/share/zoneinfo"
_LINGERING = "/var/lib/systemd/linger"
_TIME_SERVICE = "systemd-timesyncd"


def _assignments(call: Call, path: str) -> dict[str, str]:
    return dict(re.findall(r'(?m)^(\w+)="?([^"\n]*)', text_of(call.files, path)))


def _change(call: Call, failure: str, kind: str, name: str, change: str = "set") -> None:
    if call.files.credentials.uid:
        raise Refusal(call, f"{failure}: Access denied")
    call.process.emit(MachineChanged(kind, name, change))


def _unknown(call: Call, verb: str, *known: str) -> Refusal:
    return Refusal(call, "Too few arguments." if verb in known else f"Unknown command verb {verb}.")


async def _print_fields(call: Call, fields: Mapping[str, object], width: int = 0) -> None:
    width = max(width, *map(len, fields))
    await call.print(*(f"{name:>{width}}: {value}" for name, value in fields.items() if value))


@program(
    "hostnamectl",
    options="static transient pretty no-ask-password json=",
    lacks="h H= M=",
    hint="",
    short_name=True,
)
async def hostnamectl(call: Call) -> int:
    machine, part = call.memory.machine, call.options.last_of("static", "transient", "pretty")
    static = text_of(call.files, "/etc/hostname").strip()
    match call.operands or ["status"]:
        case ["set-hostname" | "hostname", typed]:
            name = re.sub(r"[^A-Za-z0-9.-]", "", typed).strip(".-")[:64] or "localhost"
            _change(call, "Could not set static hostname", "hostname", name)
            if part in (None, "static"):
                call.files.write("/etc/hostname", encode(f"{name}\n"))
            if part != "pretty":
                machine.change_setting("kernel.hostname", name)
                machine.log(
                    "systemd-hostnamed", f"Hostname set to <{name}> (static)", machine.next_pid()
                )
        case ["hostname"] | ["status"] if part or call.operands == ["hostname"]:
            await call.print({"static": static, "pretty": ""}.get(part or "", machine.hostname))
        case ["status"]:
            fields = _host_fields(call, static)
            if call.options.get("json", "off") == "off":
                await _print_fields(call, fields)
            else:
                named = {
                    key.title().replace(" ", ""): value or None for key, value in fields.items()
                }
                await call.print(
                    json.dumps({"Hostname": machine.hostname, **named}, separators=(",", ":"))
                )
        case ["chassis" | "icon-name" as verb]:
            await call.print(
                _host_fields(call, static)[verb.replace("-", " ").capitalize()].split()[0]
            )
        case [verb, *_]:
            raise _unknown(call, verb, "set-hostname")
    return 0


def _host_fields(call: Call, static: str) -> dict[str, str]:
    machine = call.memory.machine
    hardware = machine.persona.hardware
    return {
        "Static hostname": static or "(unset)",
        **({} if static == machine.hostname else {"Transient hostname": machine.hostname}),
        "Icon name": "computer-vm" if hardware.virtual else "computer-desktop",
        "Chassis": "vm 🖴" if hardware.virtual else "desktop 🖥️",
        "Machine ID": machine.decoy.machine_id,
        "Boot ID": machine.boot_id(machine.boot_time).replace("-", ""),
        "Virtualization": "kvm" * hardware.virtual,
        "Operating System": _assignments(call, "/etc/os-release").get("PRETTY_NAME", "Linux"),
        "Kernel": f"Linux {machine.kernel.release}",
        "Architecture": machine.architecture.replace("_", "-").replace("aarch64", "arm64"),
        "Hardware Vendor": hardware.vendor,
        "Hardware Model": re.sub("[()]", "_", hardware.product),
        "Firmware Version": devices.firmware(hardware).version,
    }


def _zone(call: Call) -> str:
    with contextlib.suppress(OSError):
        return call.files.read_link("/etc/localtime").partition("zoneinfo/")[2] or "Etc/UTC"
    return "Etc/UTC"


@program("timedatectl", options=_COMMON, lacks="h H= M=", hint="", short_name=True)
async def timedatectl(call: Call) -> int:
    machine, now, zone = call.memory.machine, time.time(), _zone(call)
    service = machine.services.get(_TIME_SERVICE)
    uses_ntp = bool(service and service.running)
    match call.operands or ["status"]:
        case ["status"]:
            local = zone_named(zone)
            fields = {
                "Local time": strftime("%a %Y-%m-%d %H:%M:%S %Z", now, local),
                "Universal time": timestamp(now),
                "RTC time": timestamp(now).removesuffix(" UTC"),
                "Time zone": f"{zone} ({strftime('%Z, %z', now, local)})",
                "System clock synchronized": "yes",
                "NTP service": "active" if uses_ntp else "inactive" if service else "n/a",
                "RTC in local TZ": "no",
            }
            await _print_fields(call, fields)
        case ["show"]:
            properties: dict[str, object] = {"Timezone": zone, "LocalRTC": "no", "CanNTP": "yes"}
            properties |= {"NTP": "yes" if uses_ntp else "no", "NTPSynchronized": "yes"}
            properties |= dict.fromkeys(("TimeUSec", "RTCTimeUSec"), timestamp(now))
            await call.print(*property_lines(call.options, properties))
        case ["timesync-status"]:
            server = f"{machine.decoy.gateway} ({machine.decoy.gateway})"
            interval = "34min 8s (min: 32s; max 34min 8s)"
            fields = {"Server": server, "Poll interval": interval, "Leap": "normal", "Stratum": "2"}
            await _print_fields(call, fields | {"Packet count": int(machine.uptime_s) // 2048 + 6})
        case ["show-timesync"]:
            server = machine.decoy.gateway
            await call.print(
                f"SystemNTPServers={server}", f"ServerName={server}", f"ServerAddress={server}"
            )
        case ["list-timezones"]:
            inode = call.files.probe(f"{_ZONES}/zone.tab")
            table = (
                call.files.tree.read(inode, 0, 1 << 16).decode(errors="replace") if inode else ""
            )
            await call.print(*sorted(["UTC", *re.findall(r"(?m)^\w\w\t\S+\t(\S+)", table)]))
        case ["set-timezone", name]:
            if ".." in name or not (
                (file := call.files.probe(f"{_ZONES}/{name}")) and file.is_file
            ):
                raise Refusal(
                    call, f"Failed to set time zone: Invalid or not installed time zone '{name}'"
                )
            _change(call, "Failed to set time zone", "machine", "time zone", name)
            with contextlib.suppress(FileNotFoundError):
                call.files.unlink("/etc/localtime")
            call.files.symlink(f"..{_ZONES}/{name}", "/etc/localtime")
        case ["set-ntp", wish]:
            _change(call, "Failed to set ntp", "machine", "ntp", wish)
            is_wanted = wish.lower() in ("1", "yes", "true", "on")
            if service:
                machine.start_service(_TIME_SERVICE) if is_wanted else machine.stop_service(
                    _TIME_SERVICE
                )
        case ["set-time" | "set-local-rtc" as verb, wish]:
            if uses_ntp and verb == "set-time":
                raise Refusal(call, "Failed to set time: Automatic time synchronization is enabled")
            _change(call, "Failed to set time", "machine", verb, wish)
        case [verb, *_]:
            raise _unknown(call, verb, "set-time", "set-timezone", "set-ntp", "set-local-rtc")
    return 0


@program("localectl", options=_COMMON, lacks="h H= M=", hint="", short_name=True)
async def localectl(call: Call) -> int:
    match call.operands or ["status"]:
        case ["status"]:
            language = _assignments(call, "/etc/default/locale").get("LANG", "C.UTF-8")
            unset = dict.fromkeys(("VC Keymap", "X11 Layout"), "(unset)")
            await _print_fields(call, {"System Locale": f"LANG={language}", **unset})
        case ["list-locales"]:
            await call.print("C.UTF-8")
        case ["set-locale", wish]:
            _change(call, "Failed to issue method call", "machine", "locale", wish)
            call.files.write("/etc/default/locale", encode(f"LANG={wish.removeprefix('LANG=')}\n"))
        case [verb, *_]:
            raise _unknown(call, verb, "set-locale")
    return 0


def _number(leader: Process) -> str:
    return leader.unit.removeprefix("session-").removesuffix(".scope")


def _session_properties(leader: Process) -> dict[str, object]:
    login = leader.login
    return {
        "Id": _number(leader),
        "User": leader.files.credentials.uid,
        "Name": login.user,
        "Timestamp": timestamp(login.time),
        "TTY": login.terminal.name if login.terminal else "",
        "Remote": "yes",
        "RemoteHost": login.source,
        "Service": "sshd",
        "Scope": leader.unit,
        "Leader": leader.parent_pid,
        "Type": "tty",
        "Class": "user",
        "State": "active",
    }


@program(
    "loginctl", options=f"{_COMMON} s|signal= n|lines=", lacks="h H= M=", hint="", short_name=True
)
async def loginctl(call: Call) -> int:
    verb, *words = call.operands or ["list-sessions"]
    leaders = [
        *{each.unit: each for each in login_leaders(call.process).values() if each.unit}.values()
    ]
    action, _, noun = verb.partition("-")
    if verb in ("list-sessions", "list-users", "list-seats"):
        await call.print(*_listed(call, noun, leaders))
        return 0
    if verb in ("enable-linger", "disable-linger"):
        return _linger(call, action, words[0] if words else call.process.login.user)
    action, noun = (noun, action) if noun == "status" else (action, noun)
    if action not in ("show", "status", "terminate", "kill") or noun not in ("session", "user"):
        raise _unknown(call, verb)
    wanted = words[0] if words else call.process.login.user
    chosen = [
        e for e in leaders if wanted in (_number(e), e.login.user, str(e.files.credentials.uid))
    ]
    if not chosen:
        problem = (
            f"No session '{wanted}' known"
            if noun == "session"
            else f"User {wanted} is not logged in or lingering"
        )
        raise Refusal(call, f"Failed to issue method call: {problem}")
    properties = _session_properties(chosen[0])
    if action == "show":
        user: dict[str, object] = {
            "UID": properties["User"],
            "Name": properties["Name"],
            "State": "active",
        }
        user |= {
            "Sessions": " ".join(map(_number, chosen)),
            "Linger": _lingers(call, chosen[0].login.user),
        }
        await call.print(*property_lines(call.options, user if noun == "user" else properties))
    elif action == "status":
        await call.print(*(_user_status if noun == "user" else _session_status)(call, chosen))
    else:
        _change(call, "Failed to issue method call", "machine", verb, wanted)
        units = {leader.unit for leader in chosen}
        for process in [
            each for each in call.process.context.running.values() if each.unit in units
        ]:
            process.signal(signal.SIGKILL)
    return 0


def _lingers(call: Call, user: str) -> str:
    return "yes" if user in names_in(call.files, _LINGERING) else "no"


def _listed(call: Call, noun: str, leaders: list[Process]) -> list[str]:
    sessions = [[*map(str, _session_properties(each).values())] for each in leaders]
    tables: dict[str, tuple[str, str, list[tuple[str, ...]]]] = {
        "sessions": ("SESSION UID USER SEAT TTY", ">><<<", [(*s[:3], "", s[4]) for s in sessions]),
        "users": ("UID USER LINGER", "><<", [*{(*s[1:3], _lingers(call, s[2])) for s in sessions}]),
        "seats": ("SEAT", "<", [("seat0",)]),
    }
    heading, sides, rows = tables[noun]
    if "no-legend" in call.options:
        return aligned(rows, sides)
    return [*aligned([heading.split(), *rows], sides), "", f"{len(rows)} {noun} listed."]


def _linger(call: Call, action: str, user: str) -> int:
    if not call.memory.accounts.user(user) or "/" in user:
        raise Refusal(call, f"Failed to look up user {user}: No such process")
    if call.files.credentials.uid and user != call.process.login.user:
        raise Refusal(call, "Could not enable linger: Access denied")
    files, path = call.files.acting_as(), f"{_LINGERING}/{user}"
    files.make_directory(_LINGERING, parents=True)
    with contextlib.suppress(FileNotFoundError):
        files.write(path, b"") if action == "enable" else files.unlink(path)
    call.process.emit(MachineChanged("account", user, f"linger {action}d"))
    return 0


def _since(leader: Process) -> str:
    """A session begins with its connection, which may have had earlier channels."""
    visits = (each for each in leader.memory.machine.visits if each.pid == leader.parent_pid)
    began = min((each.started for each in visits), default=leader.login.time)
    return f"{timestamp(began)}; {relative(began)}"


def _user_status(call: Call, leaders: list[Process]) -> list[str]:
    name, uid = leaders[0].login.user, leaders[0].files.credentials.uid
    fields = {"Since": _since(leaders[0]), "State": "active"}
    fields |= {"Sessions": "*" + " ".join(map(_number, leaders)), "Linger": _lingers(call, name)}
    fields["Unit"] = f"user-{uid}.slice"
    return [
        f"{name} ({uid})",
        *(f"\t{label:>8}: {value}" for label, value in fields.items()),
        *control_groups(Manager(call), "\t\t  ", f"user.slice/{fields['Unit']}/"),
    ]


def _session_status(call: Call, leaders: list[Process]) -> list[str]:
    leader = leaders[0]
    login, manager = leader.login, Manager(call)
    fields = {
        "Since": _since(leader),
        "Leader": f"{leader.parent_pid} (sshd)",
        "TTY": login.terminal.name if login.terminal else "",
        "Remote": login.source,
        "Service": "sshd; type tty; class user",
        "State": "active",
        "Unit": leader.unit,
    }
    return [
        f"{_number(leader)} - {login.user} ({leader.files.credentials.uid})",
        *(f"\t{name:>8}: {value}" for name, value in fields.items() if value),
        *task_tree(manager.tasks(manager.unit(leader.unit)), "\t\t  "),
    ]


@program("runlevel", options="")
async def runlevel(call: Call) -> int:
    await call.print("N 5")
    return 0

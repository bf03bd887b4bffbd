"""systemd's unit files: finding and reading them, and which units a boot starts."""

import functools
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from shellgames.memory.accounts import Accounts, User
from shellgames.memory.lookup import Lookup
from shellgames.memory.machine import Machine
from shellgames.timeline.reading import names_in, text_of

ADMIN_DIRECTORY = "/etc/systemd/system"
RUNTIME_DIRECTORY = "/run/systemd/transient"
DIRECTORIES = (
    *(RUNTIME_DIRECTORY, ADMIN_DIRECTORY, "/run/systemd/system"),
    *("/usr/local/lib/systemd/system", "/lib/systemd/system"),
)
KINDS = (
    *("service", "mount", "swap", "socket", "target", "device"),
    *("automount", "timer", "path", "slice", "scope"),
)
UNITS = 1024  # more files than this in one directory are not looked at
DROP_INS = 16
_NAME = re.compile(r"[\w:.@\\-]{1,255}", re.ASCII)
_TRUE = ("1", "yes", "true", "on")


class Setting(NamedTuple):
    key: str
    value: str
    path: str  # of the file that says so


class Unit(NamedTuple):
    name: str  # with its suffix, and with an alias resolved
    path: str = ""  # empty if there is no file
    settings: tuple[Setting, ...] = ()
    drop_ins: tuple[str, ...] = ()
    masked: bool = False
    owner: str = ""  # the user whose own manager has it

    @property
    def kind(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def key(self) -> str:
        """Its name among the machine's services."""
        return self.key_of(self.name)

    def key_of(self, name: str) -> str:
        return f"{self.owner}/{name}".removeprefix("/").removesuffix(".service")

    @property
    def title(self) -> str:
        """How the journal and `systemctl status` name it."""
        description = self.get("Description")
        return f"{self.name} - {description}" if description else self.name

    @property
    def triggered(self) -> str:
        """The unit that this timer, socket or path starts."""
        return self.get("Unit") or self.get("Service") or f"{self.name.rpartition('.')[0]}.service"

    def all(self, key: str) -> list[Setting]:
        """Return each assignment since the last empty one, which resets the list."""
        found: list[Setting] = []
        for setting in self.settings:
            if setting.key == key:
                found = [*found, setting] if setting.value else []
        return found

    def get(self, key: str, default: str = "") -> str:
        return next((each.value for each in reversed(self.settings) if each.key == key), default)

    def words(self, *keys: str) -> list[str]:
        return [word for key in keys for each in self.all(key) for word in each.value.split()]

    def says(self, key: str) -> bool:
        return self.get(key).lower() in _TRUE


def full_name(word: str) -> str:
    return word if word.rpartition(".")[2] in KINDS and "." in word else f"{word}.service"


@functools.lru_cache(maxsize=1024)
def _settings(path: str, text: str, name: str) -> tuple[Setting, ...]:
    prefix, _, instance = name.rpartition(".")[0].partition("@")
    specifiers = {"n": name, "N": name.rpartition(".")[0], "p": prefix, "t": "/run", "%": "%"}
    specifiers |= {"i": instance, "I": instance, "h": "/root", "u": "root"}
    settings, in_section = [], False
    for line in map(str.strip, text.replace("\r\n", "\n").replace("\\\n", " ").split("\n")):
        key, equals, value = line.partition("=")
        in_section |= line.startswith("[")
        if in_section and equals and not line.startswith(("#", ";")):
            value = re.sub("%(.)", lambda found: specifiers.get(found[1], found[0]), value.strip())
            settings.append(Setting(key.strip(), value, path))
    return tuple(settings[:256])


class Units:
    """The units of one view, as its files are at this moment."""

    def __init__(
        self,
        files: Lookup,
        machine: Machine,
        directories: Sequence[str] = DIRECTORIES,
        owner: str = "",
    ) -> None:
        self.admin_directory = next(each for each in directories if each != RUNTIME_DIRECTORY)
        self._owner = owner
        self.files = files
        self.machine = machine
        self._names = {each: {*names_in(files, each)} for each in directories}
        self._loaded: dict[str, Unit] = {}

    def __getitem__(self, word: str) -> Unit:
        name = full_name(word)
        unit = self._loaded.get(name) or self._load(name)._replace(owner=self._owner)
        if len(self._loaded) < UNITS:  # the image's own set outlives every visitor
            self._loaded[name] = unit
        return unit

    def file_names(self) -> list[str]:
        names = {name for each in self._names.values() for name in sorted(each)[:UNITS]}
        return sorted(name for name in names if name.rpartition(".")[2] in KINDS)

    def wants(self, unit: Unit) -> list[str]:
        names = unit.words("Wants", "Requires")
        for directory in self._paths(f"{unit.name}.wants", f"{unit.name}.requires"):
            names += names_in(self.files, directory)[:UNITS]
        return names

    @functools.cached_property
    def linked(self) -> set[str]:
        """The names that an administrator's links enable."""
        directory, names = self.admin_directory, set()
        for name in sorted(self._names[directory])[:UNITS]:
            if name.endswith((".wants", ".requires")):
                names.update(names_in(self.files, f"{directory}/{name}"))
            elif (target := self._target(f"{directory}/{name}")) and target != name:
                names.add(target)
        return names | {re.sub(r"@.*\.", "@.", name) for name in names}

    def file_state(self, name: str) -> str:
        """Return what `systemctl is-enabled` says."""
        unit = self[name]
        if unit.masked:
            return "masked"
        if unit.name != full_name(name):
            return "alias"
        if unit.path.startswith(("/etc/init.d/", RUNTIME_DIRECTORY)):
            return "generated" if unit.path.startswith("/etc/") else "transient"
        if unit.name in self.linked:
            return "enabled"
        if unit.words("WantedBy", "RequiredBy", "Alias"):
            return "disabled"
        return "indirect" if unit.words("Also") else "static"

    def at_boot(self) -> dict[str, Unit]:
        """Return what the default target pulls in, each unit after those that it wants."""
        order: dict[str, Unit] = {}
        seen: set[str] = set()

        def visit(name: str, depth: int) -> None:
            unit = self[name]
            if unit.name not in seen and len(seen) < UNITS and depth < 32:
                seen.add(unit.name)
                for wanted in self.wants(unit):
                    visit(wanted, depth + 1)
                if unit.path and not unit.masked and self.conditions_hold(unit):
                    order[unit.name] = unit

        visit("default.target", 0)
        return order

    def conditions_hold(self, unit: Unit) -> bool:
        tests = [each for each in unit.settings if each.key.startswith("Condition") and each.value]
        triggers = [self._holds(each) for each in tests if each.value.startswith("|")]
        required = (self._holds(each) for each in tests if not each.value.startswith("|"))
        return all(required) and (any(triggers) or not triggers)

    def _holds(self, condition: Setting) -> bool:
        value = condition.value.removeprefix("|")
        kind, subject = condition.key.removeprefix("Condition"), value.removeprefix("!")
        if kind == "Virtualization":
            is_guest = self.machine.persona.hardware.virtual
            holds = subject in (("vm", "kvm", *_TRUE) if is_guest else ("no", "false"))
        elif kind == "DirectoryNotEmpty":
            holds = bool(names_in(self.files, subject))
        elif kind.startswith(("Path", "File")) and kind != "PathIsMountPoint":
            is_live = subject.startswith(("/proc/", "/sys/kernel/", "/sys/fs/", "/sys/module/"))
            holds = is_live or self.files.probe(subject) is not None
        else:
            holds = kind in ("Capability", "ACPower", "CPUs", "Memory", "User", "Architecture")
        return holds != value.startswith("!")

    def _paths(self, *names: str) -> Iterator[str]:
        for directory, present in self._names.items():
            yield from (f"{directory}/{name}" for name in names if name in present)

    def _target(self, path: str) -> str:
        try:
            return posixpath.basename(self.files.read_link(path))
        except OSError:
            return ""

    def _load(self, name: str, hops: int = 0) -> Unit:
        if not _NAME.fullmatch(name):
            return Unit(name)
        template = re.sub(r"@.*\.", "@.", name)
        path = next(self._paths(name), "") or next(self._paths(template), "")
        target = self._target(path) if path else ""
        if target == "null":
            return Unit(name, path, masked=True)
        if target.endswith(posixpath.splitext(name)[1]) and target not in (name, template):
            is_alias = hops < 4 and any(self._paths(target))
            if is_alias and "@." not in target:
                return self._load(target, hops + 1)
        if not (path and self.files.probe(path)):
            return self._without_file(name)
        drop_ins = {
            each: f"{directory}/{each}"
            for directory in reversed([*self._paths(f"{name}.d", f"{template}.d")])
            for each in names_in(self.files, directory)[:DROP_INS]
            if each.endswith(".conf")
        }
        paths = [path, *(drop_ins[each] for each in sorted(drop_ins))]
        settings = [s for each in paths for s in _settings(each, text_of(self.files, each), name)]
        return Unit(name, path, (*self._described(name, path), *settings), tuple(paths[1:]))

    def _described(self, name: str, path: str) -> Iterable[Setting]:
        service = self.machine.persona.services.get(name.removesuffix(".service"))
        return [Setting("Description", service.description, path)] if service else []

    def _without_file(self, name: str) -> Unit:
        """Stand for a service that the persona describes, or for a System V script."""
        key = name.removesuffix(".service")
        if self._owner:
            return Unit(name)
        if key in self.machine.persona.services and key in self.machine.services:
            path = f"{DIRECTORIES[-1]}/{name}"
            return Unit(name, path, (*self._described(name, path),))
        path = f"/etc/init.d/{key}"
        script = self.files.probe(path)
        if key == name or not (script and script.is_file and script.mode & 0o111):
            return Unit(name)
        summary = re.search(r"^# Short-Description:\s*(.*)", text_of(self.files, path), re.M)
        values: Mapping[str, str] = {
            "Description": f"LSB: {summary[1]}" if summary else "",
            "Type": "forking",
            "RemainAfterExit": "yes",
            "ExecStart": f"{path} start",
            "ExecStop": f"{path} stop",
        }
        return Unit(name, path, tuple(Setting(*pair, path) for pair in values.items()))


def user_units(files: Lookup, machine: Machine, user: User) -> Units:
    own = (f"{user.home}/{each}/systemd/user" for each in (".config", ".local/share"))
    return Units(files, machine, (*own, "/etc/systemd/user", "/usr/lib/systemd/user"), user.name)


def unit_of(units: Units, accounts: Accounts, key: str) -> Unit:
    """Find a unit by its name among the machine's services. `units` are the system's."""
    owner, _, name = key.rpartition("/")
    user = accounts.user(owner) if owner else None
    return (user_units(units.files, units.machine, user) if user else units)[name]

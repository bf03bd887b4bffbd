"""Reading a persona's file, and laying it over what every Debian host has."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from shellgames.errors import OperatorError
from shellgames.memory.persona import Persona
from shellgames.personas.listing import DATA
from shellgames.personas.seeding import ScriptError, check_script
from shellgames.personas.sources import with_texts
from shellgames.personas.templates import check_template, preview

DEFAULT_PERSONA = "web"
PERSONA_BYTES = 4 << 20
_SHIPPED = DATA / "shipped"
_COMMON = ("system.toml", "etc.toml", "services.toml")
_TABLES = ("groups", "accounts", "services", "files")
# The common files of a system that is not ours, and the package that each needs.
_FILES_ELSEWHERE = {
    r"/dev|/(tmp|run|run/lock|etc/(mtab|hostname|hosts|resolv\.conf))$": None,
    r"/etc/ssh/|/run/sshd": "openssh-server",
    r"/run/(systemd|udev|user)|/etc/machine-id": "systemd",
    r"/run/crond": "cron",
    r"/run/nginx": "nginx",
    r"/etc/network/": "ifupdown",
}


def shipped_personas() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.toml"))


def persona_path(name_or_path: str | Path) -> Path:
    is_shipped = isinstance(name_or_path, str) and name_or_path.lower() in shipped_personas()
    return _SHIPPED / f"{str(name_or_path).lower()}.toml" if is_shipped else Path(name_or_path)


def load_persona(name_or_path: str | Path = DEFAULT_PERSONA) -> Persona:
    """Load a shipped persona by name, or an operator's by path."""
    path = persona_path(name_or_path)
    fields = _read(path)
    common = [_read(DATA / name) for name in _COMMON]
    system = fields.get("system")
    if isinstance(system, dict) and (system.get("image") or system.get("bare")):
        common = [_for_any_system(each) for each in common]
    for table in _TABLES:
        if isinstance(own := fields.get(table, {}), dict):
            below = {key: value for each in common for key, value in each.get(table, {}).items()}
            fields[table] = below | own
    try:
        persona = Persona.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in first["loc"] if part != "[key]")
        cause = first["msg"].removeprefix("Value error, ")
        raise _mistake(path, f"{key}: {cause}", "see docs/personas.md") from None
    try:
        persona = with_texts(persona, path.parent)
        for service, database in persona.databases.items() if path.parent != _SHIPPED else ():
            check_template(database.text, f"databases.{service}")
            check_script(service, preview(database.text, persona.words), database.sample)
    except OSError as error:
        raise _mistake(path, f"cannot read {error.filename}", "mend `source`") from None
    except (ValueError, ScriptError) as error:
        raise _mistake(path, str(error), "see docs/personas.md") from None
    files = {
        name: file.model_copy(update={"source": os.path.abspath(path.parent / file.source)})
        for name, file in persona.files.items()
        if file.source is not None
    }
    return persona.model_copy(update={"files": persona.files | files})


def _for_any_system(common: dict[str, Any]) -> dict[str, Any]:
    """Keep of Debian's common entries those that another system would have too."""
    files = {
        path: {"package": package, **file}
        for path, file in common.get("files", {}).items()
        for pattern, package in _FILES_ELSEWHERE.items()
        if re.match(pattern, path)
    }
    return {"files": files, "services": common.get("services", {})}


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(PERSONA_BYTES + 1)
        if len(content) > PERSONA_BYTES:
            raise _mistake(path, "it is over 4 MiB", "move content into files, named by `source`")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        shipped = ", ".join(shipped_personas())
        raise _mistake(path, f"{error.strerror}", f"name a file, or one of {shipped}") from None
    except UnicodeDecodeError:
        raise _mistake(path, "it is not UTF-8", "save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise _mistake(path, f"it is not TOML ({error})", "mend the syntax") from None


def _mistake(path: Path, cause: str, fix: str) -> OperatorError:
    return OperatorError(" ".join(f"persona {path}: {cause}; {fix}".split()))

"""When each package came, read from the times of its files so that the two agree."""

import re

from shellgames.memory import log_messages
from shellgames.memory.decoy import HOUR_S
from shellgames.memory.logbook import Entry
from shellgames.memory.lookup import Lookup
from shellgames.memory.machine import Machine


def package_history(machine: Machine, pristine: Lookup) -> list[Entry]:
    entries, installed = [], machine.decoy.installed
    for index, package in enumerate(machine.image.packages.values()):
        directory = f"/usr/share/doc/{package.name}"
        paths = (f"{directory}/changelog.Debian.gz", f"{directory}/changelog.gz", directory)
        file = next(filter(None, (pristine.probe(path, follow=False) for path in paths)), None)
        old = _earlier(package.version)
        is_upgraded = file is not None and file.ctime > installed + HOUR_S
        first = package._replace(version=old) if is_upgraded and old else package
        if first is not package or not is_upgraded:
            entries += log_messages.package_changed(installed + index * 0.6, "install", first)
        if file and is_upgraded:
            action = "upgrade" if old else "install"
            entries += log_messages.package_changed(file.ctime, action, package, old)
    return sorted(entries, key=lambda entry: entry.time)


def _earlier(version: str) -> str:
    """Return the version before a stable update, or nothing for any other."""
    update = re.fullmatch(r"(.*)([+~]deb\d+u)(\d+)", version)
    if update is None:
        return ""
    if int(update[3]) > 1:
        return f"{update[1]}{update[2]}{int(update[3]) - 1}"
    if update[2][0] == "+" and not update[1].endswith("-0"):
        return update[1]
    # The first update of a new upstream release replaced the release before it.
    return re.sub(r"\d+(?=-[^-]*$)", lambda last: str(max(0, int(last[0]) - 1)), version)

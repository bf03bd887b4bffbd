"""The `{{fields}}` in a persona's files, which each decoy fills in with values of its own."""

import re
import string
import time
from collections.abc import Callable, Mapping, Sequence

from shellgames.errors import OperatorError
from shellgames.memory import bait
from shellgames.memory.databases import Stored
from shellgames.memory.decoy import DAY_S, Decoy
from shellgames.memory.machine import Machine
from shellgames.memory.passwords import hash_password
from shellgames.personas import database_files, host_keys, links, seeding
from shellgames.timeline.log_files import LOG_NAMES, MARKER

_FIELD = re.compile(r"\{\{([a-z_]+)(?: ([\w.@-]+))?\}\}", re.ASCII)
_EITHER = re.compile(r"\{\{either ((?:\{\{[^{}]*\}\}|(?!\}\}).)*+)\}\}", re.DOTALL)
_CRYPT_ALPHABET = "./" + string.digits + string.ascii_uppercase + string.ascii_lowercase


def _password_hash(machine: Machine, user: str) -> str:
    """Return the hash of the account's bait password, or else what only looks like a hash."""
    decoy, account = machine.decoy, machine.persona.accounts.get(user)
    if account and account.password:
        return hash_password(decoy.password(account.password), decoy.draw(f"salt {user}"))
    salt = decoy.token(f"salt {user}", 21, _CRYPT_ALPHABET) + decoy.choice(user, "./01")
    digest = decoy.token(f"hash {user}", 42, _CRYPT_ALPHABET)
    return f"$y$j9T${salt}${digest}{decoy.choice(f'last {user}', _CRYPT_ALPHABET[:16])}"


def _name_of(decoy: Decoy, role: str) -> str:
    return member.hostname if (member := decoy.member(role)) else role


def _hosts(decoy: Decoy) -> str:
    others = (each for each in decoy.members if each.hostname != decoy.hostname)
    return "".join(
        f"{each.address}\t{each.hostname}.{decoy.site.domain}\t{each.hostname}\n"
        for each in sorted(others, key=lambda each: [*map(int, each.address.split("."))])
    )


def _word(machine: Machine, name: str) -> str:
    """The choice is the site's, so that its hosts agree."""
    members, decoy = machine.decoy.site.members, machine.decoy
    site = decoy._replace(seed=members[0].seed) if members else decoy
    return site.choice(f"word {name}", machine.persona.words.get(name, [name]))


def _midnight(machine: Machine, days: str) -> str:
    """Return the date on which the last period of 1 or 7 days began. A week starts on Sunday."""
    today = machine.first_seen // DAY_S
    began = time.gmtime((today - (today - 3) % 7 * (days == "7")) * DAY_S)
    return "{}-{}-{}".format(*began[:3])


_FIELDS: dict[str, Callable[[Machine, str], object]] = {
    "hostname": lambda host, _: host.decoy.hostname,
    "address": lambda host, _: host.address,
    "gateway": lambda host, _: host.decoy.gateway,
    "interface": lambda host, _: host.persona.host.interface,
    "neighbour": lambda host, name: host.decoy.neighbour(name),
    "host": lambda host, name: _name_of(host.decoy, name),
    "fqdn": lambda host, name: f"{_name_of(host.decoy, name)}.{host.decoy.site.domain}",
    "domain": lambda host, _: host.decoy.site.domain,
    "company": lambda host, _: host.decoy.site.domain.partition(".")[0].title(),
    "word": _word,
    "backup": lambda host, name: database_files.backup(host, name, fill),
    "data_file": lambda host, name: database_files.data_file(host, name, fill),
    "subnet": lambda host, _: host.decoy.site.subnet,
    "network": lambda host, _: host.decoy.networks[0],
    "hosts": lambda host, _: _hosts(host.decoy),
    "ssh_config": lambda host, user: links.ssh_config(host.decoy, user),
    "ssh_history": lambda host, user: links.ssh_history(host.decoy, user),
    "known_hosts": lambda host, user: links.known_hosts(host.decoy, user),
    "authorized_keys": lambda host, user: links.authorized_keys(host.decoy, user),
    "machine_id": lambda host, _: host.decoy.machine_id,
    "uuid": lambda host, name: host.decoy.uuid(name),
    "installed_day": lambda host, _: host.decoy.installed // DAY_S,
    "midnight": _midnight,
    "pid": lambda host, name: host.services[name].pid if name in host.services else 1,
    "password": lambda host, name: host.decoy.password(name),
    "hex": lambda host, name: bait.hex_token(host.decoy, name),
    "host_key": lambda host, name: host_keys.key_file(host.decoy, name),
    "password_hash": _password_hash,
    "public_key": lambda host, name: bait.public_key(host.decoy, name),
    "private_key": lambda host, name: bait.private_key(host.decoy, name),
}


def check_template(text: str, path: str) -> bool:
    """Say whether `text` has fields, all of which must be known."""
    fields = _FIELD.findall(text)
    for name, argument in fields:
        used, known = name, [*_FIELDS]
        if name == "log":
            log = MARKER.fullmatch(f"{{{{log {argument}}}}}")
            used, known = log[1] if log else argument, [*LOG_NAMES]
        if used not in known:
            choices = ", ".join(known)
            raise OperatorError(f"persona file {path} has the field {used!r}; use one of {choices}")
    return bool(fields or _EITHER.search(text))


def neighbours_in(text: str) -> list[str]:
    """Return the roles of the other hosts that `text` mentions."""
    fields = _FIELD.findall(text)
    return [role.lower() for name, role in fields if role and name in ("neighbour", "host", "fqdn")]


def backup_nights(template: bytes) -> int | None:
    """Say how many nights old a file is, if it is a backup."""
    field = re.fullmatch(rb"\{\{backup ([\w.@-]+)\}\}", template)
    return database_files.nights_of(field[1].decode()) if field else None


def seeded(machine: Machine, service: str) -> Stored:
    return seeding.first_state(machine, service, fill)


def preview(text: str, words: Mapping[str, Sequence[str]]) -> str:
    """Fill in the fields well enough to check a script, with no decoy at hand."""
    text = _EITHER.sub(lambda field: field[1].partition(";;")[0].strip(" "), text)
    return _FIELD.sub(lambda field: words.get(field[2], [field[2] or field[1]])[0], text)


def fill(text: str, machine: Machine) -> str:
    def choose(field: re.Match[str]) -> str:
        return machine.decoy.choice(field[1], field[1].split(";;")).strip(" ")

    text = _EITHER.sub(choose, text)
    return _FIELD.sub(lambda field: str(_FIELDS[field[1]](machine, field[2] or "")), text)

"""The `{{fields}}` in a persona's files, which each decoy fills in with values of its own."""

import base64
import re
import string
import time
from collections.abc import Callable
from typing import NamedTuple

from shellgames.memory.decoy import DAY_S, Decoy
from shellgames.memory.image import Image
from shellgames.settings import OperatorError

_FIELD = re.compile(r"\{\{([a-z_]+)(?: ([\w.@-]+))?\}\}", re.ASCII)
_CRYPT_ALPHABET = "./" + string.digits + string.ascii_uppercase + string.ascii_lowercase
_ALPHANUMERIC = string.ascii_letters + string.digits


class Setting(NamedTuple):
    """All that a file's content may depend on."""

    image: Image
    decoy: Decoy
    first_seen: int


def _token(decoy: Decoy, name: str, length: int, alphabet: str = _ALPHANUMERIC) -> str:
    return "".join(alphabet[byte % len(alphabet)] for byte in decoy.draw(f"token {name}", length))


def _password_hash(decoy: Decoy, user: str) -> str:
    """Return what looks like a yescrypt hash, and is the hash of no password."""
    salt = _token(decoy, f"salt {user}", 21, _CRYPT_ALPHABET) + decoy.choice(user, "./01")
    digest = _token(decoy, f"hash {user}", 42, _CRYPT_ALPHABET)
    return f"$y$j9T${salt}${digest}{decoy.choice(f'last {user}', _CRYPT_ALPHABET[:16])}"


def _public_key(decoy: Decoy, name: str) -> str:
    blob = b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + decoy.draw(f"key {name}", 32)
    return f"ssh-ed25519 {base64.b64encode(blob).decode()}"


_FIELDS: dict[str, Callable[[Setting, str], object]] = {
    "hostname": lambda at, _: at.decoy.hostname,
    "address": lambda at, _: at.decoy.interface.ip,
    "gateway": lambda at, _: at.decoy.gateway,
    "interface": lambda at, _: at.image.persona.host.interface,
    "neighbour": lambda at, name: at.decoy.interface.network[at.decoy.number(name, 2, 250)],
    "machine_id": lambda at, _: at.decoy.machine_id,
    "uuid": lambda at, name: at.decoy.uuid(name),
    "installed_day": lambda at, _: at.decoy.installed // DAY_S,
    "year": lambda at, _: time.gmtime(at.first_seen).tm_year,
    "password": lambda at, name: _token(at.decoy, name, 18),
    "hex": lambda at, name: at.decoy.draw(f"hex {name}", 20).hex(),
    "password_hash": lambda at, name: _password_hash(at.decoy, name),
    "public_key": lambda at, name: _public_key(at.decoy, name),
}


def check_template(text: str, path: str) -> bool:
    """Say whether `text` has fields, all of which must be known."""
    fields = _FIELD.findall(text)
    for name, _ in fields:
        if name not in _FIELDS:
            known = ", ".join(_FIELDS)
            raise OperatorError(f"persona file {path} has the field {name!r}; use one of {known}")
    return bool(fields)


def fill(text: str, setting: Setting) -> str:
    return _FIELD.sub(lambda field: str(_FIELDS[field[1]](setting, field[2] or "")), text)

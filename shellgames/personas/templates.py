"""The `{{fields}}` in a persona's files, which each decoy fills in with values of its own."""

import base64
import re
import string
import struct
import textwrap
from collections.abc import Callable

from shellgames.memory.decoy import DAY_S, Decoy
from shellgames.memory.machine import Machine
from shellgames.personas.logs import LOGS, log_text
from shellgames.settings import OperatorError

_FIELD = re.compile(r"\{\{([a-z_]+)(?: ([\w.@-]+))?\}\}", re.ASCII)
_CRYPT_ALPHABET = "./" + string.digits + string.ascii_uppercase + string.ascii_lowercase
_ALPHANUMERIC = string.ascii_letters + string.digits
_KEY_TYPE = b"ssh-ed25519"


def _token(decoy: Decoy, name: str, length: int, alphabet: str = _ALPHANUMERIC) -> str:
    return "".join(alphabet[byte % len(alphabet)] for byte in decoy.draw(f"token {name}", length))


def _password_hash(decoy: Decoy, user: str) -> str:
    """Return what looks like a yescrypt hash, and is the hash of no password."""
    salt = _token(decoy, f"salt {user}", 21, _CRYPT_ALPHABET) + decoy.choice(user, "./01")
    digest = _token(decoy, f"hash {user}", 42, _CRYPT_ALPHABET)
    return f"$y$j9T${salt}${digest}{decoy.choice(f'last {user}', _CRYPT_ALPHABET[:16])}"


def _packed(*strings: bytes) -> bytes:
    return b"".join(struct.pack(">I", len(each)) + each for each in strings)


def _public_key(decoy: Decoy, name: str) -> str:
    blob = _packed(_KEY_TYPE, decoy.draw(f"key {name}", 32))
    return f"{_KEY_TYPE.decode()} {base64.b64encode(blob).decode()}"


def _private_key(decoy: Decoy, name: str) -> str:
    """Return a key in OpenSSH's format. Its halves are unrelated, so it opens nothing."""
    public, check = decoy.draw(f"key {name}", 32), decoy.draw(f"check {name}", 4)
    both = decoy.draw(f"secret {name}", 32) + public
    private = check * 2 + _packed(_KEY_TYPE, public, both, decoy.hostname.encode())
    private += bytes(range(1, 1 + -len(private) % 8))
    header = b"openssh-key-v1\0" + _packed(b"none", b"none", b"") + struct.pack(">I", 1)
    body = base64.b64encode(header + _packed(_packed(_KEY_TYPE, public), private)).decode()
    fence = "-----{} OPENSSH PRIVATE KEY-----".format
    return "\n".join([fence("BEGIN"), *textwrap.wrap(body, 70), fence("END")])


_FIELDS: dict[str, Callable[[Machine, str], object]] = {
    "hostname": lambda host, _: host.decoy.hostname,
    "address": lambda host, _: host.address,
    "gateway": lambda host, _: host.decoy.gateway,
    "interface": lambda host, _: host.persona.host.interface,
    "neighbour": lambda host, name: host.decoy.neighbour(name),
    "machine_id": lambda host, _: host.decoy.machine_id,
    "uuid": lambda host, name: host.decoy.uuid(name),
    "installed_day": lambda host, _: host.decoy.installed // DAY_S,
    "pid": lambda host, name: host.services[name].pid if name in host.services else 1,
    "password": lambda host, name: _token(host.decoy, name, 18),
    "hex": lambda host, name: host.decoy.draw(f"hex {name}", 20).hex(),
    "password_hash": lambda host, name: _password_hash(host.decoy, name),
    "public_key": lambda host, name: _public_key(host.decoy, name),
    "private_key": lambda host, name: _private_key(host.decoy, name),
    "log": log_text,
}


def check_template(text: str, path: str) -> bool:
    """Say whether `text` has fields, all of which must be known."""
    fields = _FIELD.findall(text)
    for name, argument in fields:
        used, known = (argument, [*LOGS]) if name == "log" else (name, [*_FIELDS])
        if used not in known:
            choices = ", ".join(known)
            raise OperatorError(f"persona file {path} has the field {used!r}; use one of {choices}")
    return bool(fields)


def fill(text: str, machine: Machine) -> str:
    return _FIELD.sub(lambda field: str(_FIELDS[field[1]](machine, field[2] or "")), text)

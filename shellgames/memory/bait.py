"""The secrets in a persona's files. Each is unique to one view, so its use names the thief.

A secret has a name, such as "shop", which means the same on every host of the site. Whatever
accepts "shop" accepts any view's value of it. A value cannot be traced by itself, so the gateway
is told its digest when it is read, and is asked about that digest when it is used.
"""

import functools
import hashlib
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Literal, NamedTuple, TypeAlias

from shellgames.events import BaitUsed
from shellgames.memory import keys
from shellgames.memory.decoy import PASSWORD_CHARACTERS, Decoy
from shellgames.memory.image import Image
from shellgames.memory.site import Member
from shellgames.posix.text import encode

Kind: TypeAlias = Literal["password", "key"]

HEX_CHARACTERS = 40
HOST_KEY = "host"  # the name of a pair that belongs to the host, and is no bait
_SECRET_FIELD = re.compile(rb"\{\{(password|hex|private_key) ([\w.@-]+)\}\}")
_KEY_FIELD = re.compile(rb"\{\{(\w*public_key|known_hosts|authorized_keys)\b")
_PUBLIC_KEY = re.compile(rb" (AAAA[A-Za-z0-9+/]{40,}=*)")
_SHAPE = re.compile(f"[A-Za-z0-9]{{{PASSWORD_CHARACTERS}}}|[0-9a-f]{{{HEX_CHARACTERS}}}")


class Secret(NamedTuple):
    kind: Kind
    name: str
    digest: str


class Theft(NamedTuple):
    """The first reading of one secret."""

    kind: Kind
    name: str
    host: str
    role: str
    source: str  # whose view it was
    address: str  # who read it there
    session: str
    path: str
    time: float

    def use(self, service: str, user: str, host: str, *, accepted: bool) -> BaitUsed:
        read_at = f"{datetime.fromtimestamp(self.time, UTC):%Y-%m-%dT%H:%M:%S}Z"
        theft = self.path, self.address, self.host, read_at, self.session
        return BaitUsed(self.kind, self.name, service, user[:256], host, accepted, *theft)


def digest_of(value: str) -> str:
    """Name a password, or a public key's base64, without giving it away."""
    return hashlib.blake2s(encode(value), digest_size=16).hexdigest()


def could_be_bait(password: str) -> bool:
    return _SHAPE.fullmatch(password) is not None


def hex_token(decoy: Decoy, name: str) -> str:
    return decoy.of_view().draw(f"hex {name}", HEX_CHARACTERS // 2).hex()


def public_key(decoy: Decoy, name: str, holder: Member | None = None) -> str:
    """Return the key `name` of this host, or of `holder`, as this source sees it."""
    return keys.public_text(_pair(decoy, name, holder)[1])


def private_key(decoy: Decoy, name: str) -> str:
    check = decoy.draw(f"check {name}", 4)
    return keys.private_text(*_pair(decoy, name, None), check, decoy.hostname)


def _pair(decoy: Decoy, name: str, holder: Member | None) -> tuple[bytes, bytes]:
    seed = (decoy if name == HOST_KEY else decoy.of_view(holder)).draw(f"secret {name}", 32)
    if decoy.source is None:  # such a view has shown two unrelated halves, and keeps them
        return seed, decoy.draw(f"key {name}", 32)
    return seed, keys.public_half(seed)


@functools.lru_cache(maxsize=16)
def secret_fields(image: Image) -> Mapping[int, tuple[tuple[str, str], ...]]:
    """By inode, the secret fields of each bait file. One with a password or key is bait."""
    found = {}
    for number in image.templates:
        matches = _SECRET_FIELD.findall(bytes(image.inodes[number].data))
        fields = [(field.decode(), name.decode()) for field, name in dict.fromkeys(matches)]
        fields = [each for each in fields if each != ("private_key", HOST_KEY)]
        if number in image.bait or any(field != "hex" for field, _ in fields):
            found[number] = tuple(fields)
    return dict.fromkeys(image.bait, ()) | found


@functools.lru_cache(maxsize=16)
def key_files(image: Image) -> frozenset[int]:
    """Return the files that show public keys of the site, which are no indicators of anybody."""
    return frozenset(
        each for each in image.templates if _KEY_FIELD.search(bytes(image.inodes[each].data[:]))
    )


def key_digests(content: bytes) -> list[str]:
    return [digest_of(key.decode()) for key in _PUBLIC_KEY.findall(content)]


def secret_of(decoy: Decoy, field: str, name: str) -> Secret:
    if field == "private_key":
        return Secret("key", name, digest_of(public_key(decoy, name).split()[1]))
    value = decoy.password(name) if field == "password" else hex_token(decoy, name)
    return Secret("password", name, digest_of(value))

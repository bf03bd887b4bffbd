"""The passwords and keys that visitors left in a view, with which they may log in again."""

import base64
import functools
import re
from typing import Literal, NamedTuple

from shellgames.memory.accounts import DATABASE_BYTES, User
from shellgames.memory.inode import ROOT
from shellgames.memory.lookup import Lookup
from shellgames.memory.memory import Memory
from shellgames.memory.passwords import is_checkable, verify_password
from shellgames.posix.text import decode

PLANTED_USERS = 16  # the oldest half of these, and the newest half
KEYS_PER_FILE = 32
KEY_FILE_BYTES = 1 << 15  # of its end, where keys are added
_KEY = re.compile(r"(?:^|[ \t])(?:ssh-|ecdsa-|sk-)\S{1,64}[ \t]+(AAAA[A-Za-z0-9+/]{1,4096}={0,2})")


class Planted(NamedTuple):
    user: str
    kind: Literal["password", "key"]
    secret: str  # a password's hash, or a public key's blob in base64


def planted_credentials(memory: Memory) -> frozenset[Planted]:
    """Return what would let somebody in to this view, and not to the untouched machine."""
    view, image = Lookup(memory.tree, ROOT), Lookup(memory.tree.pristine(), ROOT)
    users = [user for user in memory.accounts.users() if _can_log_in(user)]
    del users[PLANTED_USERS // 2 : -PLANTED_USERS // 2]
    found: set[Planted] = set()
    for path in ("/etc/shadow", "/etc/passwd"):
        if content := _changed(view, path):
            hashes, before = _hashes(content), _hashes(_content(image, path))
            found.update(
                Planted(user.name, "password", hashes[user.name])
                for user in users
                if user.name in hashes and hashes[user.name] != before.get(user.name)
            )
    for user in users:
        for name in ("authorized_keys", "authorized_keys2"):
            path = f"{user.home}/.ssh/{name}"
            if content := _changed(view, path):
                keys = _keys(content[-KEY_FILE_BYTES:]) - _keys(_content(image, path))
                found.update(Planted(user.name, "key", key) for key in keys)
    return frozenset(found)


def matches(planted: Planted, secret: str | bytes) -> bool:
    """Check a typed password, or an offered key's blob, raw or in base64. Takes up to 20 ms."""
    if planted.kind == "password":
        return verify_password(
            secret if isinstance(secret, str) else decode(secret), planted.secret
        )
    return planted.secret == (
        secret if isinstance(secret, str) else base64.b64encode(secret).decode()
    )


def authorized_keys(memory: Memory, name: str) -> frozenset[str]:
    """Return the keys that open an account now, in base64, whoever put them there."""
    user = memory.accounts.user(name)
    if not (user and _can_log_in(user)):
        return frozenset()
    content = _content(Lookup(memory.tree, ROOT), f"{user.home}/.ssh/authorized_keys")
    return _keys(content[:KEY_FILE_BYTES])


def bait_password_of(memory: Memory, user: str) -> str | None:
    """Name the secret that opens an account, unless its password has been changed."""
    account, shadow = memory.machine.persona.accounts.get(user), "/etc/shadow"
    if not (account and account.password):
        return None
    hashed = _hashes(_content(Lookup(memory.tree, ROOT), shadow)).get(user, "")
    is_unchanged = verify_password(memory.machine.decoy.password(account.password), hashed)
    return account.password if is_unchanged else None


def _can_log_in(user: User) -> bool:
    return not user.shell.endswith(("/nologin", "/false", "/sync"))


def _changed(view: Lookup, path: str) -> bytes:
    """Return a file's content, or nothing while it is still the image's own."""
    try:
        inode = view.find(path)
    except OSError:
        return b""
    return b"" if view.tree.image.get(inode.number) is inode else bytes(inode.data[:DATABASE_BYTES])


def _content(files: Lookup, path: str) -> bytes:
    inode = files.probe(path)
    return files.content(inode, DATABASE_BYTES) if inode else b""


@functools.lru_cache(maxsize=64)
def _hashes(content: bytes) -> dict[str, str]:
    rows = [line.split(":", 2) for line in decode(content).split("\n")]
    first = {row[0]: row[1] for row in reversed(rows) if len(row) == 3}
    return {name: hashed for name, hashed in first.items() if is_checkable(hashed)}


@functools.lru_cache(maxsize=64)
def _keys(content: bytes) -> frozenset[str]:
    lines = (line for line in decode(content).split("\n") if "AAAA" in line)
    lines = (line for line in lines if not line.lstrip().startswith("#"))
    return frozenset([match[1] for match in map(_KEY.search, lines) if match][-KEYS_PER_FILE:])

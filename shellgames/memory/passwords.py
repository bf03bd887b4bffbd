"""Password hashes as /etc/shadow holds them.

The ones that are made here have the shape of Debian's yescrypt, for which there is no portable
library, and are checked by the same function. Those that visitors bring are checked for real if
they are of an older scheme, which is what `openssl passwd` and bots' scripts give.
"""

import functools
import hashlib
import hmac
import re

from passlib.context import CryptContext

from shellgames.posix.text import encode

PASSWORD_BYTES = 512  # PAM's limit
SHA_CRYPT_ROUNDS = 20_000  # about 20 ms; a hash that asks for more never matches
_ALPHABET = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
_YESCRYPT = re.compile(r"(\$y\$j9T\$[./0-9A-Za-z]{1,86}\$)[./0-9A-Za-z]{43}")
_OLDER = re.compile(
    r"\$[156]\$(?:rounds=(\d{1,9})\$)?[^$:]{0,16}\$[./0-9A-Za-z]{22,86}|[./0-9A-Za-z]{13}"
)
_older_schemes = CryptContext(["sha512_crypt", "sha256_crypt", "md5_crypt", "des_crypt"])


def hash_password(password: str, seed: bytes) -> str:
    """Hash with a salt that follows from `seed`, so that equal passwords give equal hashes."""
    return _hash(password, f"$y$j9T${_digits(hashlib.sha256(seed).digest()[:16])}$")


def hash_as_openssl(scheme_number: str, password: str, salt: str | None) -> str:
    """Hash as `openssl passwd -1`, `-5` or `-6` does. With no salt given, it is random."""
    name = {"1": "md5_crypt", "5": "sha256_crypt", "6": "sha512_crypt"}[scheme_number]
    settings = {} if scheme_number == "1" else {"rounds": 5000}
    scheme = _older_schemes.handler(name).using(salt=salt, **settings)
    return str(scheme.hash(encode(password)[:PASSWORD_BYTES]))


def is_checkable(hashed: str) -> bool:
    """Say whether any password could match: not so for a locked or damaged hash."""
    if older := _OLDER.fullmatch(hashed):
        return int(older[1] or 0) <= SHA_CRYPT_ROUNDS
    return _YESCRYPT.fullmatch(hashed) is not None


@functools.lru_cache(maxsize=1024)
def verify_password(password: str, hashed: str) -> bool:
    if len(encode(password)) > PASSWORD_BYTES or not is_checkable(hashed):
        return False
    if own := _YESCRYPT.fullmatch(hashed):
        return hmac.compare_digest(_hash(password, own[1]), hashed)
    try:
        return bool(_older_schemes.verify(encode(password), hashed))
    except ValueError:  # a malformed hash, or a NUL in the password
        return False


def _hash(password: str, setting: str) -> str:
    return setting + _digits(hmac.digest(setting.encode(), encode(password), "sha256"))


def _digits(data: bytes) -> str:
    """Write in crypt's base 64, which starts with the lowest bits."""
    number = int.from_bytes(data, "little")
    return "".join(_ALPHABET[number >> shift & 63] for shift in range(0, len(data) * 8, 6))

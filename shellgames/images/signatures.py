"""Checking Debian's signature on a release.

Trust starts at the fingerprints below. The keys themselves come from the mirror, which nothing
vouches for at that point, so only those with one of these fingerprints are used.
"""

from collections.abc import Iterable

import pysequoia

from shellgames.images.errors import Untrusted

# From https://ftp-master.debian.org/keys.html: each release's archive, security and stable key.
FINGERPRINTS = frozenset(
    {
        "b8b80b5b623eab6ad8775c45b7c5d7d6350947f8",  # Debian 12
        "05ab90340c0c5e797f44a8c8254cf3b5aec0a8f0",
        "4d64fec119c2029067d6e791f8d2585b8783d481",
        "04b54c3cdca79751b16bc6b5225629df75b188bd",  # Debian 13
        "5e04a1e3223a19a20706e20f9904613d4cce68c6",
        "41587f7db8c774bccf131416762f67a0b2c39de4",
    }
)


def trusted_keys(keyrings: Iterable[bytes]) -> list[pysequoia.Cert]:
    keys = []
    for keyring in keyrings:
        try:
            keys += pysequoia.Cert.split_bytes(keyring)
        except RuntimeError:
            continue
    return [key for key in keys if key.fingerprint in FINGERPRINTS]


def signed_text(message: bytes, keys: list[pysequoia.Cert], url: str) -> str:
    """Return the part of `message` that one of `keys` signed."""
    try:
        verified = pysequoia.verify(bytes=message, store=lambda _: keys)
    except RuntimeError:
        raise Untrusted(url, "does not carry Debian's signature") from None
    return (verified.bytes or b"").decode()

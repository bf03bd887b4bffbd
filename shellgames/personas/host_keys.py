"""The keys in /etc/ssh, which are those that the gateway presents for the decoy.

The two cheap ones come with the decoy, as one-way digests of the farm's secret. An RSA key takes
about a second to make, so its files have a placeholder of the same shape until a visitor opens one.
"""

import re
from typing import NamedTuple

from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from shellgames.memory import keys
from shellgames.memory.decoy import Decoy

RSA_FIELD = re.compile(rb"\{\{host_key (rsa(?:\.pub)?)\}\}")


class RsaNumbers(NamedTuple):
    """In the order of OpenSSH's private key files."""

    n: int
    e: int
    d: int
    iqmp: int
    p: int
    q: int


def key_file(decoy: Decoy, name: str, rsa: RsaNumbers | None = None) -> str:
    """Return the content of /etc/ssh/ssh_host_TYPE_key, where `name` is TYPE or TYPE.pub."""
    kind, comment = name.removesuffix(".pub"), f"root@{decoy.hostname}"
    ed25519, ecdsa = decoy.host_keys or (decoy.draw("secret host", 32), decoy.draw("ecdsa", 32))
    if kind == "rsa":
        n, e, *rest = map(_integer, rsa or _placeholder(decoy))
        public, private = [b"ssh-rsa", e, n], [b"ssh-rsa", n, e, *rest]
    elif kind == "ecdsa":
        key = keys.ecdsa_key(ecdsa)
        point = key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        public = [b"ecdsa-sha2-nistp256", b"nistp256", point]
        private = [*public, _integer(key.private_numbers().private_value)]
    else:
        public = [b"ssh-ed25519", keys.public_half(ed25519)]
        private = [*public, ed25519 + public[1]]
    if name.endswith(".pub"):
        return f"{keys.public_line(public)} {comment}\n"
    return keys.private_file(public, private, decoy.draw(f"check {kind}", 4), comment) + "\n"


def _integer(number: int) -> bytes:
    return number.to_bytes(number.bit_length() // 8 + 1)


def _placeholder(decoy: Decoy) -> RsaNumbers:
    p, q = (int.from_bytes(decoy.draw(f"rsa {n}", 192)) | 3 << 1534 | 1 for n in "pq")
    return RsaNumbers(p * q, 65537, p * q // 3, p // 3, p, q)

"""Keys in OpenSSH's formats, the same bytes for the same seed."""

import base64
import functools
import hmac
import struct
import textwrap
from collections.abc import Sequence

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

_TYPE = b"ssh-ed25519"


def packed(*strings: bytes) -> bytes:
    return b"".join(struct.pack(">I", len(each)) + each for each in strings)


@functools.lru_cache(maxsize=1024)
def public_half(seed: bytes) -> bytes:
    return Ed25519PrivateKey.from_private_bytes(seed).public_key().public_bytes_raw()


def host_key_seed(secret: bytes, algorithm: bytes, address: str) -> bytes:
    return hmac.digest(secret, b"host key %s %s" % (algorithm, address.encode()), "sha256")


def ecdsa_key(seed: bytes) -> ec.EllipticCurvePrivateKey:
    curve = ec.SECP256R1()
    return ec.derive_private_key(int.from_bytes(seed) % (curve.group_order - 1) + 1, curve)


def public_line(parts: Sequence[bytes]) -> str:
    return f"{parts[0].decode()} {base64.b64encode(packed(*parts)).decode()}"


def public_text(public: bytes) -> str:
    return public_line([_TYPE, public])


def private_text(seed: bytes, public: bytes, check: bytes, comment: str) -> str:
    return private_file([_TYPE, public], [_TYPE, public, seed + public], check, comment)


def private_file(
    public: Sequence[bytes], parts: Sequence[bytes], check: bytes, comment: str
) -> str:
    private = check * 2 + packed(*parts, comment.encode())
    private += bytes(range(1, 1 + -len(private) % 8))
    header = b"openssh-key-v1\0" + packed(b"none", b"none", b"") + struct.pack(">I", 1)
    body = base64.b64encode(header + packed(packed(*public), private)).decode()
    fence = "-----{} OPENSSH PRIVATE KEY-----".format
    return "\n".join([fence("BEGIN"), *textwrap.wrap(body, 70), fence("END")])

"""Ed25519 keys in OpenSSH's formats, the same bytes for the same seed."""

import base64
import functools
import struct
import textwrap

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

_TYPE = b"ssh-ed25519"


def packed(*strings: bytes) -> bytes:
    return b"".join(struct.pack(">I", len(each)) + each for each in strings)


@functools.lru_cache(maxsize=1024)
def public_half(seed: bytes) -> bytes:
    return Ed25519PrivateKey.from_private_bytes(seed).public_key().public_bytes_raw()


def public_text(public: bytes) -> str:
    return f"{_TYPE.decode()} {base64.b64encode(packed(_TYPE, public)).decode()}"


def private_text(seed: bytes, public: bytes, check: bytes, comment: str) -> str:
    private = check * 2 + packed(_TYPE, public, seed + public, comment.encode())
    private += bytes(range(1, 1 + -len(private) % 8))
    header = b"openssh-key-v1\0" + packed(b"none", b"none", b"") + struct.pack(">I", 1)
    body = base64.b64encode(header + packed(packed(_TYPE, public), private)).decode()
    fence = "-----{} OPENSSH PRIVATE KEY-----".format
    return "\n".join([fence("BEGIN"), *textwrap.wrap(body, 70), fence("END")])

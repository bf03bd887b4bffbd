"""What Debian 12's sshd says about itself before a login."""

import hashlib
from collections.abc import Sequence

from shellgames.events import ClientKex
from shellgames.posix.text import decode

VERSION = "OpenSSH_9.2p1 Debian-2+deb12u10"
KEY_EXCHANGES = (
    "sntrup761x25519-sha512",
    "sntrup761x25519-sha512@openssh.com",
    "curve25519-sha256",
    "curve25519-sha256@libssh.org",
    "ecdh-sha2-nistp256",
    "ecdh-sha2-nistp384",
    "ecdh-sha2-nistp521",
    "diffie-hellman-group-exchange-sha256",
    "diffie-hellman-group16-sha512",
    "diffie-hellman-group18-sha512",
    "diffie-hellman-group14-sha256",
)
STRICT_KEY_EXCHANGE = b"kex-strict-s-v00@openssh.com"
HOST_KEYS = (b"rsa-sha2-512", b"rsa-sha2-256", b"ecdsa-sha2-nistp256", b"ssh-ed25519")
CIPHERS = (
    "chacha20-poly1305@openssh.com",
    "aes128-ctr",
    "aes192-ctr",
    "aes256-ctr",
    "aes128-gcm@openssh.com",
    "aes256-gcm@openssh.com",
)
MACS = (
    "umac-64-etm@openssh.com",
    "umac-128-etm@openssh.com",
    "hmac-sha2-256-etm@openssh.com",
    "hmac-sha2-512-etm@openssh.com",
    "hmac-sha1-etm@openssh.com",
    "umac-64@openssh.com",
    "umac-128@openssh.com",
    "hmac-sha2-256",
    "hmac-sha2-512",
    "hmac-sha1",
)
COMPRESSIONS = ("none", "zlib@openssh.com")
EXTENSIONS = {
    b"server-sig-algs": (
        b"ssh-ed25519,sk-ssh-ed25519@openssh.com,ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,"
        b"ecdsa-sha2-nistp521,sk-ecdsa-sha2-nistp256@openssh.com,"
        b"webauthn-sk-ecdsa-sha2-nistp256@openssh.com,ssh-dss,ssh-rsa,rsa-sha2-256,rsa-sha2-512"
    ),
    b"publickey-hostbound@openssh.com": b"0",
}


def describe_client(name_lists: Sequence[bytes]) -> ClientKex:
    """Describe a client's ten name lists, with their HASSH fingerprint."""
    exchanges, host_keys, ciphers, _, macs, _, compressions, _, languages, _ = name_lists
    hashed = b";".join((exchanges, ciphers, macs, compressions))
    lists = (exchanges, host_keys, ciphers, macs, compressions, languages)
    return ClientKex(
        hashlib.md5(hashed, usedforsecurity=False).hexdigest(),
        decode(hashed),
        *(decode(names).split(",") for names in lists),
    )

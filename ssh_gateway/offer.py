"""What a decoy's SSH server says about itself before a login. The constants are Debian 12's."""

import hashlib
import re
from collections.abc import Sequence

from shellgames.events import ClientKex
from shellgames.memory.image import Image
from shellgames.memory.persona import Ssh
from shellgames.memory.ssh_release import server_release
from shellgames.posix.text import decode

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
KEX_GUESS = "kexguess2@matt.ucc.asn.au"  # a mark of Dropbear's, and no algorithm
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
EXTENSIONS = {
    b"server-sig-algs": (
        b"ssh-ed25519,sk-ssh-ed25519@openssh.com,ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,"
        b"ecdsa-sha2-nistp521,sk-ecdsa-sha2-nistp256@openssh.com,"
        b"webauthn-sk-ecdsa-sha2-nistp256@openssh.com,ssh-dss,ssh-rsa,rsa-sha2-256,rsa-sha2-512"
    ),
    b"publickey-hostbound@openssh.com": b"0",
}


DEBIAN_12 = Ssh(
    banner="OpenSSH_9.2p1 Debian-2+deb12u10",
    key_exchanges=KEY_EXCHANGES,
    host_keys=("rsa-sha2-512", "rsa-sha2-256", "ecdsa-sha2-nistp256", "ssh-ed25519"),
    ciphers=CIPHERS,
    macs=MACS,
    compressions=("none", "zlib@openssh.com"),
)
_OPENSSH_8 = DEBIAN_12.model_copy(update={"key_exchanges": KEY_EXCHANGES[2:]})
_OPENSSH_10 = DEBIAN_12.model_copy(
    update={
        "key_exchanges": ("mlkem768x25519-sha256", *KEY_EXCHANGES[:7]),
        "ciphers": (CIPHERS[0], *CIPHERS[4:], *CIPHERS[1:4]),
    }
)
_DROPBEAR = Ssh(
    key_exchanges=(
        *("curve25519-sha256", "curve25519-sha256@libssh.org"),
        *("ecdh-sha2-nistp521", "ecdh-sha2-nistp384", "ecdh-sha2-nistp256"),
        *("diffie-hellman-group14-sha256", "diffie-hellman-group14-sha1", KEX_GUESS),
    ),
    host_keys=("ssh-ed25519", "ecdsa-sha2-nistp256", "rsa-sha2-256", "ssh-rsa"),
    ciphers=("chacha20-poly1305@openssh.com", "aes128-ctr", "aes256-ctr"),
    macs=("hmac-sha1", "hmac-sha2-256"),
    compressions=("zlib@openssh.com", "none"),
)


def offer_of(image: Image) -> Ssh:
    """Return the persona's own lists, and for the others those that go with the banner."""
    banner = server_release(image)
    major = int(match[1]) if (match := re.match(r"OpenSSH_(\d+)", banner)) else 9
    usual = _OPENSSH_8 if major < 9 else _OPENSSH_10 if major > 9 else DEBIAN_12
    usual = _DROPBEAR if banner.startswith("dropbear") else usual
    own = {name: value for name, value in image.persona.ssh if value}
    return usual.model_copy(update=own | {"banner": banner})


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

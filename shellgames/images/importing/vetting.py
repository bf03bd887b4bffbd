"""Deciding which files of an imported system visitors may see.

The patterns for secrets match hundreds of a distribution's own files. So a file that still has its
package's checksum is kept without a search, unless it lies where a machine keeps its identity.
"""

import base64
import hashlib
import re
from collections.abc import Callable

from shellgames.images.debs import merged
from shellgames.images.importing.reading import Node
from shellgames.images.secret_files import secret_content, secret_name
from shellgames.memory.binaries import ELF_MAGIC
from shellgames.posix.text import decode

DPKG = "/var/lib/dpkg"
SEARCHED_BYTES = 8 << 20
PROGRAM_BYTES = 256 << 20
# Each of these is left out with all that lies below it.
_PLACES = {
    "a host key": r"/ssh_host_[^/]*$|/dropbear_\w+_host_key|/etc/ssl/private/|\.keytab$",
    "password hashes": r"/(g?shadow|opasswd|master\.passwd)([-.~+][\w.]{0,12})?$"
    r"(?<!\.gz)(?<!\.mo)(?<!\.h)|^/etc/(passwd|group)[-.~+]|^/etc/tcb/|^/var/lib/(samba|sss|ldap)/",
    "the machine's identity": r"/machine-id$|/random[-_]seed$|^/var/lib/(cloud|dhcp|tor)/",
    "a store of credentials": r"/\.(ssh|aws|kube|gnupg|docker)$|/system-connections/"
    r"|^/etc/(ppp/\w+-secrets|ipsec\.secrets|wpa_supplicant/.*\.conf|apt/auth\.conf)"
    r"|^/var/cache/debconf/passwords",
    "logs, mail or backups": r"^/var/(log|mail|spool/mail|spool/postfix|backups|crash)/",
    "a server's data": r"^/var/lib/(mysql|postgresql|pgsql|redis|mongodb|docker|containerd)/",
    "version history, which keeps old secrets": r"/\.(git|hg|svn)$",
}
_PLACE_PATTERNS = {why: re.compile(pattern) for why, pattern in _PLACES.items()}
_PACKED = re.compile(rb"\x1f\x8b|PK\x03|\xfd7zXZ|BZh\d|\x28\xb5\x2f\xfd|SQLite format|7z\xbc")
_WHOLE_KEY = re.compile(rb"PRIVATE KEY-----\s{1,2}[A-Za-z\d+/]{60}")
# dpkg needs these, and they only name files, checksums and packages.
_DPKG_TABLES = re.compile(rf"{DPKG}/(status|info/[^/]+\.(list|md5sums|conffiles))")
_PASSWD_LINE = re.compile(
    rb"^([A-Za-z_][\w.@-]{0,63}):[^:\n]*(:\d{1,9}:\d{1,9}:[^:\n]*"
    rb"(?::(?:(?:/\w[\w.-]*)+|/|)){2})\r?$",
    re.MULTILINE,
)
_GROUP_LINE = re.compile(
    rb"^([A-Za-z_][\w.@-]{0,63}):[^:\n]*(:\d{1,9}:[\w.@,-]*)\r?$", re.MULTILINE
)
_ACCOUNT_TABLES = {"/etc/passwd": _PASSWD_LINE, "/etc/group": _GROUP_LINE}


def secret_place(path: str) -> str | None:
    return next((why for why, place in _PLACE_PATTERNS.items() if place.search(path)), None)


def without_hashes(path: str, content: bytes) -> bytes:
    """Return a file's content, which for the tables of accounts is rewritten."""
    if line := _ACCOUNT_TABLES.get(path):
        rows = line.findall(content.decode(errors="replace").encode())  # a persona is UTF-8
        return b"".join(b"%b:x%b\n" % fields for fields in rows)
    return content


class Checksums:
    """What dpkg's and apk's databases say of their files."""

    def __init__(self, read: Callable[[str], bytes], paths: list[str]) -> None:
        self._md5: set[tuple[str, str]] = set()
        for path in (each for each in paths if re.fullmatch(rf"{DPKG}/.*\.md5sums", each)):
            rows = re.findall(r"^([0-9a-f]{32})  (.+)", decode(read(path)), re.MULTILINE)
            self._md5 |= {(merged(f"/{name}"), digest) for digest, name in rows}
        rows = re.findall(r"^ (/\S+) ([0-9a-f]{32})", decode(read(f"{DPKG}/status")), re.MULTILINE)
        self._md5 |= {*rows}
        self._sha1 = {*re.findall(rb"^Z:Q1(\S+)", read("/lib/apk/db/installed"), re.MULTILINE)}

    def vouch_for(self, path: str, content: bytes) -> bool:
        if self._sha1:
            sha1 = hashlib.sha1(content, usedforsecurity=False).digest()
            return base64.b64encode(sha1) in self._sha1
        return (merged(path), hashlib.md5(content, usedforsecurity=False).hexdigest()) in self._md5


def secret_in(node: Node, content: bytes, checksums: Checksums) -> str | None:
    """Say why a regular file must be left out, if it must."""
    path = node.entry.path
    if not content or _DPKG_TABLES.fullmatch(path) or checksums.vouch_for(path, content):
        return None
    if content.startswith(ELF_MAGIC):
        return "holds a private key" if _WHOLE_KEY.search(content) else None
    if len(content) > SEARCHED_BYTES:
        return "over 8 MiB, which is not looked into"
    if _PACKED.match(content):
        return "a database or an archive, which is not looked into"
    if path in _ACCOUNT_TABLES:
        return None
    is_certificate = content.startswith(b"-----BEGIN CERTIFICATE")
    return secret_content(content) or (None if is_certificate else secret_name(path))

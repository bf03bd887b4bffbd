"""URLs, keys, mining pools, wallets and addresses in a visitor's lines, arguments and scripts."""

import functools
import ipaddress
import re
from collections.abc import Iterator

INDICATOR_TYPES = (
    "hassh",
    "host",
    "pool",
    "sha256",
    "sha256_written",
    "source_ip",
    "ssh_key",
    "url",
    "wallet",
)
MENTIONS = 32  # of each type, from one text
VALUE_CHARACTERS = 2048
_REST = r"[^\s'\"`;|&<>()\\]"
_BASE58 = "[1-9A-HJ-NP-Za-km-z]"
_URL = re.compile(rf"\b(?:https?|t?ftp)://{_REST}+(?:&\w+={_REST}*)*", re.I)
_KEY = re.compile(r"(?:ssh-(?:rsa|dss|ed25519)|ecdsa-sha2-nistp\d{3}) AAAA[A-Za-z0-9+/]{20,}=*")
# Monero, Ethereum and Bitcoin.
_WALLET = re.compile(
    rf"(?<![\w+/])(?:[48][0-9AB]{_BASE58}{{93}}(?:{_BASE58}{{11}})?|0x[0-9a-fA-F]{{40}}"
    r"|bc1[02-9ac-hj-np-z]{39,59})(?![\w+/=])"
)
# Each with a part that every match has, which is far quicker to look for.
_PATTERNS = (
    ("url", "://", _URL),
    ("ssh_key", " AAAA", _KEY),
    ("wallet", "", _WALLET),
)
_POOL = re.compile(
    r"""\b(stratum\d?\+\w{3})://(?:[^\s@/'"]{1,200}@)?([\w.-]{1,253}(?::\d{1,5})?)"""
    r"""|(?:(?<!\S)-o\s?|--url[=\s]|--pool[=\s]|"url"\s{0,9}:\s{0,9})['"]?([\w.-]{1,253}:\d{2,5})\b"""
)
# What follows -u beside a pool is the account that is paid, whatever its coin.
_ACCOUNT = re.compile(
    r"""(?:(?<!\S)-u\s|--(?:user|wallet)[=\s]|"user"\s{0,9}:\s{0,9})['"]?([A-Za-z0-9][\w:@-]{2,200})"""
)
_ADDRESS = re.compile(r"(?<![\w.-])\d{1,3}(?:\.\d{1,3}){3}(?![\w-]|\.\d)")


def mentions(text: str) -> Iterator[tuple[str, str]]:
    """Yield each indicator's type and value."""
    for kind, part, pattern in _PATTERNS:
        for value in pattern.findall(text)[:MENTIONS] if part in text else ():
            yield kind, value[:VALUE_CHARACTERS]
    pools = _POOL.findall(text)[:MENTIONS] if ":" in text else []
    for scheme, place, bare in pools:
        yield "pool", f"{scheme}://{place}".lower() if scheme else bare.lower()
        yield "host", (place or bare).partition(":")[0].lower()
    if pools:
        yield from (("wallet", each) for each in _ACCOUNT.findall(text)[:MENTIONS])
    for address in _ADDRESS.findall(text)[:MENTIONS] if text.count(".") >= 3 else ():
        if _can_be_a_host(address):
            yield "host", address


@functools.lru_cache(4096)
def _can_be_a_host(text: str) -> bool:
    try:
        address = ipaddress.IPv4Address(text)
    except ValueError:
        return False
    is_special = address.is_multicast or address.is_reserved or address.is_link_local
    return not (is_special or text.endswith(".0") or text.startswith("0."))

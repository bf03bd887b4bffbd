"""Paths, arguments and variables are strings that carry any bytes, as in `os.fsdecode`."""

from collections.abc import Callable


def decode(data: bytes | bytearray) -> str:
    return data.decode("utf-8", "surrogateescape")


def decode_bytes(data: bytes | bytearray) -> str:
    """Decode as the C locale does, to one character for each byte."""
    return data.decode("ascii", "surrogateescape")


def is_c_locale(setting: Callable[[str], str | None]) -> bool:
    """`setting` gives the value of a variable."""
    return (setting("LC_ALL") or setting("LC_CTYPE") or setting("LANG") or "C") in ("C", "POSIX")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def printable(text: str) -> str:
    """Return valid Unicode, in which each byte that is not UTF-8 is written as `\\xNN`."""
    return text if text.isascii() else encode(text).decode("utf-8", "backslashreplace")

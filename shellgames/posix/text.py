"""Paths, arguments and variables are strings that carry any bytes, as in `os.fsdecode`."""


def decode(data: bytes | bytearray) -> str:
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def printable(text: str) -> str:
    """Return valid Unicode, in which each byte that is not UTF-8 is written as `\\xNN`."""
    return text if text.isascii() else encode(text).decode("utf-8", "backslashreplace")

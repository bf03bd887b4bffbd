"""Control characters in text that is shown to somebody: taking them out, or spelling them out."""

import re

_ESCAPES = re.compile(rb"\x1b\[[0-9;?]*[a-zA-Z]|\x1b\][^\x07]{0,512}\x07|\r")
_NOT_PLAIN = re.compile(r"[^ -~]")


def strip_escapes(shown: bytes | bytearray) -> bytes:
    """Return a terminal's text without its control sequences, titles and carriage returns."""
    return _ESCAPES.sub(b"", shown)


def visible(text: str) -> str:
    """Return one line, with each control or invisible character written as its escape."""
    return text if text.isprintable() else _NOT_PLAIN.sub(_escape, text)


def _escape(match: re.Match[str]) -> str:
    return match[0] if match[0].isprintable() else match[0].encode("unicode_escape").decode()

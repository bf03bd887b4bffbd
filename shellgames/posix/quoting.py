"""How GNU programs quote names in their messages."""

import itertools
import re

from shellgames.posix.text import encode

_NEEDS_QUOTES = re.compile(r"""[ !"$&'()*;<=>?\[\\^`|]|^[#~]|^[{}]?$""")
_ESCAPES = {7: r"\a", 8: r"\b", 9: r"\t", 10: r"\n", 11: r"\v", 12: r"\f", 13: r"\r"}


def escape(text: str) -> str:
    """Write each byte of unprintable text as C would."""
    return "".join(_ESCAPES.get(byte) or f"\\{byte:03o}" for byte in encode(text))


def quoted(name: str) -> str:
    """Quote for a shell, always: `rm: cannot remove 'a b'`."""
    if name.isprintable() and "'" in name and not re.search(r'[!"$&()*;<=>?\[\\^`|]', name):
        return f'"{name}"'
    pieces = []
    for is_printable, run in itertools.groupby(name, str.isprintable):
        text = "".join(run)
        pieces.append(
            "'" + text.replace("'", r"'\''") + "'" if is_printable else f"$'{escape(text)}'"
        )
    return ("" if name and name[0].isprintable() else "''") + "".join(pieces)


def quoted_if_needed(name: str, also: str = ":") -> str:
    """Quote for a shell, unless the name is safe as it is: `cat: 'a b': No such file`."""
    safe = name.isprintable() and not _NEEDS_QUOTES.search(name) and not (also and also in name)
    return name if safe else quoted(name)


def curly(text: str) -> str:
    """Quote as a UTF-8 locale does: `mkdir: cannot create directory ‘a’`."""
    shown = (each if each.isprintable() else escape(each) for each in text.replace("\\", "\\\\"))
    return f"‘{''.join(shown)}’"

"""The ways in which bash quotes a value so that it can be read back."""

import re

from shellgames.posix.errors import Killed
from shellgames.posix.globbing import backslashed
from shellgames.posix.quoting import escape
from shellgames.shell.limits import QUOTED_CHARACTERS

_UNSAFE = " !\"$&'()*,;<>?[]^`{|}"
_NEEDS_QUOTES = re.compile(r"""[ \t\n!"$&'()*;<>?\[\\\]^`{|}]|^[#~]|[=:]~|^\Z""")


def single_quoted(text: str) -> str:
    return "\\'" if text == "'" else "'" + text.replace("'", r"'\''") + "'"


def dash_quoted(text: str) -> str:
    quoted = "'" + re.sub("'+", "'\"\\g<0>\"'", text) + "'"
    return quoted[:-2] if text.endswith("'") else quoted


def ansi_quoted(text: str) -> str:
    if len(text) > QUOTED_CHARACTERS:
        raise Killed
    table = {ord(each): escape(each) for each in set(text) if not each.isprintable()}
    table |= {0x1B: r"\E", ord("\\"): r"\\", ord("'"): r"\'"}
    return f"$'{text.translate(table)}'"


def printable_name(name: str) -> str:
    """As a message shows a command or a directory."""
    return name if name.isprintable() else ansi_quoted(name)


def always_quoted(text: str) -> str:
    """As `${name@Q}` does."""
    return single_quoted(text) if text.isprintable() else ansi_quoted(text)


def quoted_if_needed(text: str) -> str:
    """As `set` does."""
    return always_quoted(text) if _NEEDS_QUOTES.search(text) or not text.isprintable() else text


def traced(text: str) -> str:
    """As `set -x` does."""
    return single_quoted(text) if _NEEDS_QUOTES.search(text) else quoted_if_needed(text)


def double_quoted(text: str) -> str:
    """As `declare -p` does."""
    if not text.isprintable():
        return ansi_quoted(text)
    return '"' + backslashed(text, '"$`') + '"'


def backslash_quoted(text: str) -> str:
    """As `printf %q` does."""
    if not text.isprintable():
        return ansi_quoted(text)
    quoted = backslashed(text, _UNSAFE).replace("=~", "=\\~").replace(":~", ":\\~")
    return "\\" * text.startswith(("#", "~")) + quoted or "''"
